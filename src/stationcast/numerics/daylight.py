"""A clear-sky model fitted to radiation observations, for stations without coordinates."""

from dataclasses import dataclass

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.numerics.ridge import fit_logistic_cv

_DARK_LOG_ODDS = -3.0  # log odds of nonzero radiation


def _build_solar_terms(phases: Array) -> Array:
    """Return … × 4 terms in which the sine of the solar elevation is linear at any location."""
    year_angle = 2 * np.pi * phases[..., 0]
    declination = -0.409 * np.cos(year_angle + 0.172)
    equation_of_time = -0.0334 * np.sin(year_angle - 0.05) - 0.0431 * np.sin(2 * year_angle + 0.344)
    hour_angle = 2 * np.pi * phases[..., 1] + equation_of_time
    cos_declination = np.cos(declination)
    return np.stack(
        [
            np.ones_like(year_angle),
            np.sin(declination),
            cos_declination * np.cos(hour_angle),
            cos_declination * np.sin(hour_angle),
        ],
        axis=-1,
    )


@dataclass(frozen=True)
class ClearSkyModel:
    """A station's clear-sky brightness, from a logistic regression for nonzero radiation."""

    coefficients: Array  # of the log odds of light, on `_build_solar_terms`
    max_log_odds: float  # over the training rows
    night_log_odds: float = _DARK_LOG_ODDS / 2  # below it, the brightness is 0
    twilight_fraction: float = 0.1  # diffuse light at sunrise, as a fraction of the maximum

    def compute_brightness(self, phases: Array) -> Array:
        """Return the relative clear-sky brightness: about 1 at its maximum, and 0 at night."""
        log_odds = _build_solar_terms(phases) @ self.coefficients
        brightness = np.maximum(log_odds, 0) / self.max_log_odds + self.twilight_fraction
        return np.where(log_odds > self.night_log_odds, brightness, 0)


def fit_clear_sky_model(radiation: Array, phases: Array) -> ClearSkyModel | None:
    """Fit the model, or return None if `radiation` has too few values or no nights.

    NaN counts as dark, because some providers omit night-time values.
    """
    values = fill_nan_with_zero(radiation)
    is_light = values > 0.005 * np.quantile(values, 0.99)
    terms = _build_solar_terms(phases)
    # A day without any light is a sensor outage, and does not locate the night.
    day_indices = np.cumsum(np.diff(phases[:, 1], prepend=0) < 0)
    day_has_light = np.bincount(day_indices, is_light)[day_indices] > 0
    if day_has_light.sum() < 12:
        return None
    is_light = is_light[day_has_light]
    terms = terms[day_has_light]
    fold_ids = np.arange(len(is_light)) % FOLD_COUNT
    penalty = np.array([0, 1, 1, 1.0])
    coefficients = fit_logistic_cv(
        terms, is_light, fold_ids, penalty, np.array([1e-4]), max_iterations=10
    )
    log_odds = terms @ coefficients
    if (log_odds < _DARK_LOG_ODDS).mean() < 0.02 or log_odds.max() <= 0:
        return None
    return ClearSkyModel(coefficients, float(log_odds.max()))
