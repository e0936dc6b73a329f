"""Distributions stored as quantiles at fixed levels, interpolated linearly in logit(level)."""

from statistics import NormalDist

import numpy as np

from stationcast.numerics.arrays import Array, compute_interpolation_weights
from stationcast.numerics.ridge import logit

QUANTILE_LEVELS = (
    np.array([0.1, 1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99, 99.9]) / 100
)
MEDIAN_INDEX = len(QUANTILE_LEVELS) // 2
STANDARD_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in QUANTILE_LEVELS])
_LEVEL_LOGITS = logit(QUANTILE_LEVELS)
MEAN_WEIGHTS = compute_interpolation_weights(
    logit((np.arange(4000) + 0.5) / 4000), _LEVEL_LOGITS
).mean(axis=0)


def interpolate_quantiles(
    quantile_values: Array, nonzero_probability: Array, levels: Array
) -> Array:
    """Return the quantiles at `levels` of a distribution with a point mass at zero.

    `quantile_values` is … × `QUANTILE_LEVELS`, conditional on a nonzero value.
    `nonzero_probability` is …, and `levels` broadcasts against … × level.
    """
    if levels.ndim == 1:
        if np.isin(levels, QUANTILE_LEVELS).all():
            quantiles = quantile_values[..., np.searchsorted(QUANTILE_LEVELS, levels)]
        else:  # relative to the lowest quantile, so that a constant stays exact
            weights = compute_interpolation_weights(
                logit(np.clip(levels, 1e-9, 1 - 1e-9)), _LEVEL_LOGITS
            )
            quantiles = (
                quantile_values[..., :1] + (quantile_values - quantile_values[..., :1]) @ weights.T
            )
        if (has_point_mass := nonzero_probability < 1).any():
            quantiles[has_point_mass] = interpolate_quantiles(
                quantile_values[has_point_mass], nonzero_probability[has_point_mass], levels[None]
            )
        return quantiles
    conditional_levels = 1 - (1 - levels) / np.maximum(nonzero_probability[..., None], 1e-12)
    positions = np.interp(
        logit(np.clip(conditional_levels, 1e-9, 1 - 1e-9)),
        _LEVEL_LOGITS,
        np.arange(len(QUANTILE_LEVELS)),
    )
    lower_indices = np.clip(np.nan_to_num(positions).astype(int), 0, len(QUANTILE_LEVELS) - 2)
    low, high = (np.take_along_axis(quantile_values, lower_indices + k, axis=-1) for k in (0, 1))
    return np.where(
        conditional_levels <= 0, 0 * low, low + (positions - lower_indices) * (high - low)
    )


def interpolate_to_standard_levels(levels: Array, values: Array) -> Array:
    """Convert … × `levels` quantiles to … × `QUANTILE_LEVELS`, extrapolating linearly in logit."""
    if len(levels) == 1:
        return np.repeat(values, len(QUANTILE_LEVELS), axis=-1)
    logits = logit(levels)
    lower_indices = np.clip(logits.searchsorted(_LEVEL_LOGITS) - 1, 0, len(levels) - 2)
    fractions = (_LEVEL_LOGITS - logits[lower_indices]) / np.diff(logits)[lower_indices]
    return values[..., lower_indices] + fractions * (
        values[..., lower_indices + 1] - values[..., lower_indices]
    )


def compute_pit(
    quantile_values: Array, nonzero_probability: Array, observed: Array, uniform_draws: Array
) -> Array:
    """Return the probability integral transform of `observed`. `uniform_draws` randomise ties."""

    def interpolate_cdf(quantile_count: Array) -> Array:
        lower_indices = np.clip(quantile_count - 1, 0, len(QUANTILE_LEVELS) - 2)[..., None]
        low, high = (
            np.take_along_axis(quantile_values, lower_indices + k, axis=-1)[..., 0] for k in (0, 1)
        )
        fraction = np.clip((observed - low) / np.maximum(high - low, 1e-300), 0, 1)
        log_odds = (
            _LEVEL_LOGITS[lower_indices[..., 0]]
            + fraction * np.diff(_LEVEL_LOGITS)[lower_indices[..., 0]]
        )
        return np.where(
            quantile_count == 0,
            0,
            np.where(quantile_count == len(QUANTILE_LEVELS), 1, 1 / (1 + np.exp(-log_odds))),
        )

    cdf_below = interpolate_cdf((quantile_values < observed[..., None]).sum(axis=-1))
    cdf_at = interpolate_cdf((quantile_values <= observed[..., None]).sum(axis=-1))
    pit = (
        1
        - nonzero_probability
        + nonzero_probability * (cdf_below + uniform_draws * (cdf_at - cdf_below))
    )
    pit = np.where(
        (nonzero_probability < 1) & (observed <= 0), uniform_draws * (1 - nonzero_probability), pit
    )
    return np.where(np.isnan(observed), np.nan, pit)


def wrap_angle(degrees: Array) -> Array:
    """Wrap an angle to the interval from −180 to 180 degrees."""
    return (degrees + 180) % 360 - 180


def unwrap_angles(observed: Array, center: Array, is_circular: Array) -> Array:
    """Shift `observed` by multiples of 360° to within 180° of `center`, where `is_circular`."""
    return np.where(is_circular, center + wrap_angle(observed - center), observed)
