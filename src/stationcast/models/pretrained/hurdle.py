"""Unconditional quantiles of a forecast that has a point mass at zero."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from stationcast.models.pretrained.inference import Prediction
from stationcast.models.pretrained.layout import Layout


def compute_quantiles(layout: Layout, prediction: Prediction, levels: ArrayLike) -> np.ndarray:
    """Interpolate the quantiles linearly in the logit of the level, including the mass at zero.

    Parameters
    ----------
    levels : array_like
        Probabilities. Those beyond ``layout.levels`` get the outermost quantile.

    Returns
    -------
    ndarray
        Origin × lead × variable × level.
    """
    knots = np.array(layout.levels)
    probability = np.fmax(prediction.nonzero_probability[..., None], 1e-9)
    conditional_levels = 1 - (1 - np.asarray(levels)) / probability
    clipped = np.clip(conditional_levels, knots[0], knots[-1])
    position = np.interp(
        np.log(clipped / (1 - clipped)), np.log(knots / (1 - knots)), np.arange(len(knots))
    )
    index = np.minimum(position.astype(int), len(knots) - 2)
    low, high = (np.take_along_axis(prediction.quantiles, index + k, axis=-1) for k in (0, 1))
    return (low + (position - index) * (high - low)) * (conditional_levels > 0)
