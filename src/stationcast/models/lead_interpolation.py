"""Anchor leads: the leads that are fitted for a long horizon. The rest are interpolated."""

from __future__ import annotations

from functools import cache

import numpy as np

from stationcast.numerics.arrays import Array, compute_interpolation_weights

MAX_ANCHOR_COUNT = 12
# Anchors are closer together at short leads, where forecasts change fastest.
_SPACING_EXPONENT = 1.5


def select_anchor_leads(horizon: int) -> tuple[int, ...]:
    """Return up to `MAX_ANCHOR_COUNT` leads from 1 to `horizon`."""
    if horizon <= MAX_ANCHOR_COUNT:
        return tuple(range(1, horizon + 1))
    leads = (
        np.linspace(1, horizon ** (1 / _SPACING_EXPONENT), MAX_ANCHOR_COUNT) ** _SPACING_EXPONENT
    )
    return tuple(np.unique(leads.round().astype(int)).tolist())


@cache
def build_lead_interpolation_matrix(anchor_leads: tuple[int, ...]) -> Array:
    """Return the lead × anchor weights of linear interpolation, up to the last anchor."""
    return compute_interpolation_weights(np.arange(1, anchor_leads[-1] + 1), np.array(anchor_leads))
