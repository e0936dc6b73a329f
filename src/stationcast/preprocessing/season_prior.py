"""A prior for the seasonal amplitude at a station whose record is too short to estimate it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.climate_prior import compute_annual_cosine, compute_temperature_prior
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array, compute_nanmean

_LATITUDES = np.arange(-55.0, 71, 3)
# A location's seasonal amplitude over the mean for its latitude.
_CONTINENTALITY_FACTORS = np.array([0.5, 0.75, 1.0, 1.3, 1.7])
_BLOCK_SECONDS = 6 * DAY  # means over this duration are nearly independent
_STATISTIC_OFFSETS_CELSIUS = {"max": 5.0, "min": -5.0, "": 0.0}
# Each kind's amplitude in its metric unit, per °C of the temperature's amplitude.
_AMPLITUDE_RATIOS = {
    "temperature": 1.0,
    "surface_temperature": 1.2,
    "dew_point": 0.9,
    "pressure": -0.5,
}
_UNINFORMED_AMPLITUDE_STD = 7.0  # °C, without coordinates or temperature observations
_MIN_RELATIVE_STD = 0.45


class SeasonPrior(NamedTuple):
    """Each array has one value per variable."""

    amplitudes: Array  # the northern midsummer value minus the yearly mean
    relative_stds: Array  # of the amplitude, over `_UNINFORMED_AMPLITUDE_STD`


def _compute_block_means(observations: Observations) -> tuple[Array, Array]:
    """Return the mean air temperature in °C and the mean annual cosine of each block of days."""
    block_ids = (observations.grid.to_seconds() - observations.grid.start) // _BLOCK_SECONDS
    row_counts = np.bincount(block_ids)
    series = []
    for variable, values in zip(observations.variables, observations.values[0].T):
        if variable.kind == "temperature" and variable.has_convertible_unit:
            celsius = units.convert_values(values, variable.unit, "°C")
            is_observed = ~np.isnan(celsius)
            observed_counts = np.bincount(block_ids, is_observed)
            means = np.bincount(block_ids, np.where(is_observed, celsius, 0)) / np.maximum(
                observed_counts, 1
            )
            daily_means = means - _STATISTIC_OFFSETS_CELSIUS[variable.statistic]
            series.append(np.where(observed_counts > row_counts.max() / 2, daily_means, np.nan))
    means = compute_nanmean(np.reshape(series, (-1, len(row_counts))), 0)
    cosines = np.bincount(
        block_ids, compute_annual_cosine(observations.grid.compute_phases()[:, 0])
    ) / np.maximum(row_counts, 1)
    return means[~np.isnan(means)], cosines[~np.isnan(means)]


def _estimate_seasonal_amplitude(observations: Observations) -> tuple[float, float]:
    """Return the amplitude's posterior mean and standard deviation in °C, over a grid of climates.

    For example, frost in January or warming in March indicates the northern hemisphere.
    """
    station = observations.station()
    latitudes = _LATITUDES if station.latitude is None else np.array([station.latitude])
    mean, latitude_amplitude, mean_std = compute_temperature_prior(
        latitudes[:, None], station.elevation or 0
    )
    amplitudes = latitude_amplitude * _CONTINENTALITY_FACTORS
    log_weights = np.zeros_like(amplitudes)
    block_means, cosines = _compute_block_means(observations)
    if len(block_means):
        residuals = block_means - (mean[..., None] + amplitudes[..., None] * cosines)
        mean_residual = residuals.mean(axis=-1)
        block_std = 0.45 * mean_std  # of a block's anomaly
        # All blocks share an error of `mean_std`, and each adds an independent `block_std`.
        mean_variance = mean_std**2 + block_std**2 / len(block_means)
        log_weights -= mean_residual**2 / mean_variance / 2 + np.log(mean_variance) / 2
        sum_of_squares = ((residuals - mean_residual[..., None]) ** 2).sum(axis=-1)
        log_weights -= sum_of_squares / block_std**2 / 2 + (len(block_means) - 1) * np.log(
            block_std
        )
    weights = np.exp(log_weights - log_weights.max())
    posterior_mean = float(np.average(amplitudes, weights=weights))
    return posterior_mean, float(
        np.average((amplitudes - posterior_mean) ** 2, weights=weights) ** 0.5
    )


def estimate_season_prior(observations: Observations) -> SeasonPrior:
    """Estimate the prior for the one station in `observations`."""
    amplitude, amplitude_std = _estimate_seasonal_amplitude(observations)
    amplitude_ratios = [
        variable.convert_difference(_AMPLITUDE_RATIOS.get(variable.kind)) or 0.0
        for variable in observations.variables
    ]
    relative_std = np.clip(amplitude_std / _UNINFORMED_AMPLITUDE_STD, _MIN_RELATIVE_STD, 1)
    # Pressure is only weakly related to temperature, so it keeps the uninformed variance.
    tracks_temperature = np.array(amplitude_ratios) > 0
    return SeasonPrior(
        amplitude * np.array(amplitude_ratios), np.where(tracks_temperature, relative_std, 1.0)
    )
