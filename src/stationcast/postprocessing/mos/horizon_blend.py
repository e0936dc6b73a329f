"""The transition from the guided to the unguided forecast after the NWP horizon."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.postprocessing.location_scale import LocationScaleForecast


def blend_after_nwp_horizon(
    unguided: LocationScaleForecast, guided: LocationScaleForecast, autocorrelation: Array
) -> LocationScaleForecast | None:
    """Add the last guided lead's decaying increment to the later leads of `unguided`.

    `autocorrelation` is station × lead × channel. Return None if no lead follows a guided one.
    """
    lead_indices = np.arange(unguided.location.shape[2])[:, None]
    last_guided_indices = np.maximum.accumulate(
        np.where(np.isnan(guided.location), -1, lead_indices), axis=2
    )
    is_after_horizon = (last_guided_indices >= 0) & (last_guided_indices < lead_indices)
    if not is_after_horizon.any():
        return None
    weights = is_after_horizon * np.take_along_axis(
        autocorrelation[:, None], np.maximum(lead_indices - last_guided_indices - 1, 0), axis=2
    )

    def select_last_guided(values: Array) -> Array:
        return fill_nan_with_zero(
            np.take_along_axis(values, np.maximum(last_guided_indices, 0), axis=2)
        )

    location = unguided.location + weights * select_last_guided(guided.location - unguided.location)
    variance_reduction = select_last_guided(np.maximum(1 - (guided.scale / unguided.scale) ** 2, 0))
    return replace(
        unguided,
        location=location,
        scale=unguided.scale * np.sqrt(1 - weights**2 * variance_reduction),
    )
