"""Robust fitting of each sensor's relation to its references, on data that may hold faults."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.aggregation import MIN_DEFAULT_COVERAGE
from stationcast.data.station_similarity import (
    compute_correlations,
    count_overlaps,
    rank_neighbours,
    scale_changes,
)
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import (
    Array,
    compute_nanmean,
    compute_nanmedian,
    fill_nan_with_zero,
    has_any_value,
)
from stationcast.numerics.quantiles import wrap_angle
from stationcast.numerics.ridge import solve_ridge
from stationcast.qc.health.comparison import (
    NO_REFERENCE,
    DailySeries,
    ReferenceComparison,
    compute_seasonal_terms,
    is_saturated,
)
from stationcast.qc.health.cusum import find_episodes
from stationcast.qc.health.faults import FAULT_PROFILES, FaultProfile

NEIGHBOUR_COUNT = 5
_MIN_DAY_COUNT = 20
_MIN_SIMILARITY = 0.45  # the correlation of two sensors' daily changes
_MIN_DAYS_BY_HARMONIC = (300, 700)
_SATURATION_FRACTION = 0.94
_FLAT_PERSISTENCE_FACTORS = np.array([3, 12])  # unsaturated, saturated
_RAIN_WEIGHT = 2.0  # wet days are few, and nearly independent
_RAIN_FLOOR_MM = 1.0
_STD_PER_MAD = 1.483  # for a normal distribution
_MIN_SHIFT_STDS = 2.5  # the smallest fault size, in residual standard deviations


def _compute_similarity(error_type: str, means: Array) -> Array:
    """Return the station × station correlation of the daily changes of day × station `means`."""
    if error_type == "turn":
        angles = np.radians(means.T)
        changes = np.hstack([np.diff(np.sin(angles)), np.diff(np.cos(angles))])
    else:
        changes = np.diff(np.cbrt(means.T) if error_type == "rain" else means.T)
    changes = scale_changes(changes, axis=1)
    similarity = compute_correlations(changes, changes)
    similarity[count_overlaps(changes, changes) < _MIN_DAY_COUNT] = 0
    np.fill_diagonal(similarity, 0)
    return similarity


def _select_references(error_type: str, means: Array, nwp_means: Array) -> Array:
    """Return `ReferenceComparison.reference_indices` for day × station `means`.

    A station needs two similar neighbours. Otherwise it gets its NWP series, which counts as two.
    """
    station_count = means.shape[1]
    references = np.full((station_count, NEIGHBOUR_COUNT), NO_REFERENCE)
    if station_count > 2:
        for station_index, similarity in enumerate(_compute_similarity(error_type, means)):
            neighbours = rank_neighbours(similarity, NEIGHBOUR_COUNT, _MIN_SIMILARITY)
            if len(neighbours) >= 2:
                references[station_index, : len(neighbours)] = neighbours
    has_nwp = (~np.isnan(means + nwp_means)).sum(axis=0) >= _MIN_DAY_COUNT
    uses_nwp = has_nwp & (references[:, 0] == NO_REFERENCE)
    references[uses_nwp, :2] = station_count + np.flatnonzero(uses_nwp)[:, None]
    return references


def _fit_offsets(comparison: ReferenceComparison, series: DailySeries) -> Array:
    """Fit `offset_coefficients` by ridge regression with winsorized residuals."""
    differences, references = comparison.compute_pairwise_differences(series)
    if comparison.is_ratio:
        means = comparison.select_complete_means(series)[..., None]
        floors = comparison.ratio_floors[:, None]
        is_above_floor = (means > floors) & (references > floors)
        with np.errstate(all="ignore"):
            differences = np.where(is_above_floor, np.log(means / references), np.nan)
    elif comparison.error_type == "turn":
        east = compute_nanmean(np.sin(np.radians(differences)), 0, default=0)
        north = compute_nanmean(np.cos(np.radians(differences)), 0, default=0)
        circular_mean = np.degrees(np.arctan2(east, north))
        differences = circular_mean + wrap_angle(differences - circular_mean)
    is_observed = ~np.isnan(differences)
    # Only a pair with data in at least ten calendar months gets a seasonal cycle.
    month_indicators = np.eye(12)[(series.year_phases * 12).astype(int)]
    is_seasonal = (np.tensordot(month_indicators, is_observed, (0, 0)) > 0).sum(axis=0) >= 10
    harmonic_count = int(np.searchsorted(_MIN_DAYS_BY_HARMONIC, len(differences)))
    terms = compute_seasonal_terms(series.year_phases, 1 + 2 * harmonic_count)
    is_harmonic = np.arange(terms.shape[1]) > 0
    penalties = np.where(is_harmonic, np.where(is_seasonal, 15, 1e9)[..., None], 1e-6)
    gram = np.tensordot(is_observed.astype("f4"), terms[:, :, None] * terms[:, None], (0, 0))
    coefficients = fill_nan_with_zero(compute_nanmedian(differences))[..., None] * ~is_harmonic
    for _ in range(2):
        residuals = differences - np.tensordot(terms, coefficients, (1, 2))
        limits = 2 * _STD_PER_MAD * fill_nan_with_zero(compute_nanmedian(np.abs(residuals)))
        moments = np.tensordot(fill_nan_with_zero(residuals.clip(-limits, limits)), terms, (0, 0))
        coefficients = coefficients + solve_ridge(gram, moments[..., None], penalties)[..., 0]
    return coefficients


def _fit_residual_statistics(
    comparison: ReferenceComparison, series: DailySeries, min_fault_sizes: Array
) -> ReferenceComparison:
    """Fit the residuals' median, variance and autocorrelation, and the fault sizes to test.

    `min_fault_sizes` has an entry for each of the first four faults, NaN if the unit is unknown.
    """
    uncentred = replace(comparison, residual_medians=0 * comparison.residual_medians)
    residuals, expected = uncentred.compute_residuals(series)
    residuals = np.where(comparison.is_informative(expected), residuals, np.nan)
    medians = fill_nan_with_zero(compute_nanmedian(residuals))
    residuals = residuals - medians
    robust_std = _STD_PER_MAD * compute_nanmedian(np.abs(residuals))
    # The wide limit keeps the long deviations that are normal at some sites, such as valleys.
    winsorized = residuals.clip(-4 * robust_std, 4 * robust_std)
    std = np.sqrt(compute_nanmean(winsorized**2, 0, default=np.inf)) + 1e-9
    day_counts = (~np.isnan(residuals)).sum(axis=0)
    autocorrelation = compute_nanmean(winsorized[1:] * winsorized[:-1], 0, default=0) / std**2
    autocorrelation = (autocorrelation + 5 / (day_counts + 1)).clip(0.1, 0.85)
    fault_sizes = np.tile(min_fault_sizes, (len(std), 1))
    if not comparison.is_ratio:
        sizes = np.nan_to_num(std, posinf=0)[:, None] * _MIN_SHIFT_STDS * np.array([1, 1, 1.6, 1.6])
        sizes = np.fmax(np.abs(fault_sizes), sizes * (2 if np.isnan(min_fault_sizes).any() else 1))
        if comparison.error_type == "turn":
            sizes = np.minimum(sizes, 180)
        fault_sizes = np.array([-1, 1, -1, 1]) * sizes
    day_weights = (1 - autocorrelation) / (1 + autocorrelation)
    if comparison.error_type == "rain":
        day_weights = np.full(len(std), _RAIN_WEIGHT)
    is_wet = expected >= 2 * comparison.ratio_floors
    missed_counts = (is_wet & (series.means == 0)).sum(axis=0)
    return replace(
        comparison,
        residual_medians=medians,
        residual_std=np.where(day_counts >= _MIN_DAY_COUNT / 2, std, np.inf),
        day_weights=day_weights,
        fault_sizes=fault_sizes,
        missed_rain_probability=(missed_counts + 1) / (is_wet.sum(axis=0) + 4),
    )


def _has_variation(means: Array) -> Array:
    """Return whether each station's `means` vary. A constant one is forecast at its level."""
    return np.asarray(np.fmax.reduce(means) > np.fmin.reduce(means) + 1e-6)


def _estimate_flat_persistence(series: DailySeries, saturation_limits: Array) -> Array:
    """Estimate `flat_persistence` from how often runs of constant days start.

    Where constant days are common, as at a calm or foggy site, so are long runs of them. Runs are
    counted, and not days, so that one long fault does not raise the estimate.
    """
    is_run_start = series.is_flat & ~np.roll(series.is_flat, 1, axis=0)
    saturated_mask = is_saturated(series.means, saturation_limits)
    day_counts = (series.counts > 0).sum(axis=0)[:, None]
    run_counts = np.column_stack(
        [(is_run_start & mask).sum(axis=0) for mask in (~saturated_mask, saturated_mask)]
    )
    persistence = _FLAT_PERSISTENCE_FACTORS * (run_counts + 0.5) / (day_counts + 60)
    return np.where(_has_variation(series.means)[:, None], persistence.clip(0.05, 0.95), 1)


def _create_unreferenced_comparison(
    variable: Variable, profile: FaultProfile, series: DailySeries
) -> ReferenceComparison:
    """Create a comparison without references, which can detect only a stuck sensor."""
    station_count = series.means.shape[1]
    median_counts = compute_nanmedian(np.where(series.counts > 0, series.counts, np.nan))
    lower_bound, upper_bound = variable.bounds
    saturation_limits = np.array(
        [-np.inf, np.inf]
        if variable.is_circular
        else [lower_bound, _SATURATION_FRACTION * upper_bound]
    )
    floors = 0.15 * np.abs(fill_nan_with_zero(compute_nanmedian(series.means))) + 1e-9
    if profile.error_type == "rain":
        wet_day_median = compute_nanmedian(np.where(series.means > 0, series.means, np.nan))
        floors[:] = (
            variable.convert_difference(_RAIN_FLOOR_MM) or np.nan_to_num(wet_day_median, nan=1) / 2
        )
    return ReferenceComparison(
        error_type=profile.error_type,
        min_reading_counts=MIN_DEFAULT_COVERAGE * np.nan_to_num(median_counts, nan=1),
        reference_indices=np.full((station_count, NEIGHBOUR_COUNT), NO_REFERENCE),
        offset_coefficients=np.zeros((station_count, NEIGHBOUR_COUNT, 1)),
        ratio_floors=floors,
        residual_medians=np.zeros(station_count),
        residual_std=np.full(station_count, np.inf),
        day_weights=np.zeros(station_count),
        fault_sizes=np.ones((station_count, 4)),
        missed_rain_probability=np.ones(station_count),
        saturation_limits=saturation_limits,
        flat_persistence=_estimate_flat_persistence(series, saturation_limits)
        if profile.detects_stuck_values
        else np.ones((station_count, 2)),
    )


def fit_comparison(variable: Variable, series: DailySeries) -> ReferenceComparison | None:
    """Fit the comparison for `variable`, then refit it without the faults that it detects.

    Return None if `variable` is not outdoor weather with a `FaultProfile`, or has no readings.
    """
    profile = FAULT_PROFILES.get(variable.kind)
    if variable.exclusion_reason or not profile or not has_any_value(series.means, None):
        return None
    comparison = _create_unreferenced_comparison(variable, profile, series)
    references = _select_references(
        profile.error_type, comparison.select_complete_means(series), series.nwp_means
    )
    if (references == NO_REFERENCE).all():
        return comparison
    comparison = replace(comparison, reference_indices=references)
    min_fault_sizes = np.array(profile.fault_sizes, float)
    if profile.error_type == "difference":
        min_fault_sizes = np.array(
            list(map(variable.convert_difference, profile.fault_sizes)), float
        )

    def fit_series(series: DailySeries) -> ReferenceComparison:
        with_offsets = replace(comparison, offset_coefficients=_fit_offsets(comparison, series))
        return _fit_residual_statistics(with_offsets, series, min_fault_sizes)

    # Faults inflate the first fit's noise, so the search for them gives each day more weight.
    first_fit = fit_series(series)
    sensitive_fit = replace(first_fit, day_weights=np.maximum(first_fit.day_weights, 0.4))
    clean_means = series.means.copy()
    for episode in find_episodes(sensitive_fit.compute_evidence(series)):
        clean_means[episode.start_day : episode.stop_day, episode.station_index] = np.nan
    if np.array_equal(clean_means, series.means, equal_nan=True):
        return first_fit
    return fit_series(series._replace(means=clean_means))
