"""Comparison of one variable at every station with the value that its references imply.

A sensor's references are its most similar neighbours, or else NWP. Each reference plus its usual
offset is an estimate, and their median is the expected value. So one broken neighbour cannot make
a working sensor suspect.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.quantiles import wrap_angle
from stationcast.qc.health.faults import Fault

NO_REFERENCE = -1
_MAX_DAILY_EVIDENCE = 2.5  # in absolute value, so that no storm can cause or hide a detection
_DAILY_EVIDENCE_DECAY = 0.05  # per day, so that old evidence does not add to new


class DailySeries(NamedTuple):
    """One variable's `DailySummaries` as day × station, with the daily means of NWP."""

    means: Array
    counts: Array
    is_flat: Array
    nwp_means: Array
    year_phases: Array


def compute_seasonal_terms(year_phases: Array, term_count: int) -> Array:
    """Return the day × term design matrix: a constant, then annual cosines and sines."""
    angles = 2 * np.pi * year_phases[:, None] * np.arange(1, term_count // 2 + 1)
    return np.column_stack([np.ones(len(year_phases)), np.cos(angles), np.sin(angles)])


def is_saturated(means: Array, saturation_limits: Array) -> Array:
    return np.asarray((means <= saturation_limits[0]) | (means >= saturation_limits[1]))


def _compute_conservative_median(differences: Array) -> Array:
    """Return the median over the last axis, or NaN for fewer than two values.

    For an even count it is the point between the two middle values that is closest to zero.
    """
    ordered = np.sort(differences, axis=-1)
    counts = (~np.isnan(differences)).sum(axis=-1, keepdims=True)
    lower, upper = (
        np.take_along_axis(ordered, indices, -1)[..., 0]
        for indices in ((counts - 1) // 2, counts // 2 % ordered.shape[-1])
    )
    return np.where(counts[..., 0] < 2, np.nan, np.clip(0, lower, upper))


@dataclass(frozen=True)
class ReferenceComparison:
    """The fitted relation of one variable's sensors to their references.

    Attributes
    ----------
    error_type : str
        As in `FaultProfile`.
    min_reading_counts : ndarray, station
        The readings that a day needs to be compared.
    reference_indices : ndarray, station × reference
        A station's index, that plus the station count for its NWP series, or `NO_REFERENCE`.
    offset_coefficients : ndarray, station × reference × term
        The usual difference from each reference, on `compute_seasonal_terms`.
    ratio_floors : ndarray, station
        Added before a ratio is taken, so that light wind or drizzle has little weight.
    residual_medians, residual_std : ndarray, station
        Of the difference from the references' median.
    day_weights : ndarray, station
        The effective sample size of one day.
    fault_sizes : ndarray, station × 4
        Of the first four `Fault`s.
    missed_rain_probability : ndarray, station
        The probability that a working gauge is dry when its references are wet.
    saturation_limits : ndarray, 2
        The values at and beyond which real weather can stay constant, as in a calm or fog.
    flat_persistence : ndarray, station × (unsaturated, saturated)
        The probability that a constant day follows another.
    """

    error_type: str
    min_reading_counts: Array
    reference_indices: Array
    offset_coefficients: Array
    ratio_floors: Array
    residual_medians: Array
    residual_std: Array
    day_weights: Array
    fault_sizes: Array
    missed_rain_probability: Array
    saturation_limits: Array
    flat_persistence: Array

    @property
    def is_ratio(self) -> bool:
        return self.error_type in ("ratio", "rain")

    def select_complete_means(self, series: DailySeries) -> Array:
        return np.where(series.counts >= self.min_reading_counts, series.means, np.nan)

    def compute_pairwise_differences(self, series: DailySeries) -> tuple[Array, Array]:
        """Return the differences from the references before offsets, and the references' means.

        Both are day × station × reference. If `is_ratio`, the differences are log ratios.
        """
        means = self.select_complete_means(series)
        missing = np.full((len(means), 1), np.nan)  # the column that `NO_REFERENCE` selects
        candidates = np.hstack([means, series.nwp_means, missing], dtype="f4")
        references = candidates[:, self.reference_indices]
        means = means[..., None].astype("f4")
        if self.is_ratio:
            floors = self.ratio_floors[:, None].astype("f4")
            ratios = (np.maximum(means, 0) + floors) / (np.maximum(references, 0) + floors)
            return np.log(ratios), references
        return means - references, references

    def compute_residuals(self, series: DailySeries) -> tuple[Array, Array]:
        """Return the residuals and the expected daily means, both day × station."""
        differences, references = self.compute_pairwise_differences(series)
        terms = compute_seasonal_terms(series.year_phases, self.offset_coefficients.shape[2])
        offsets = np.tensordot(terms, self.offset_coefficients, (1, 2))
        if self.is_ratio:  # the floor shrinks the usual ratio too
            floors = self.ratio_floors[:, None]
            references = np.maximum(references, 0)
            offsets = np.log((references * np.exp(offsets) + floors) / (references + floors))
        differences = differences - offsets.astype("f4")
        if self.error_type == "turn":
            differences = wrap_angle(differences)
        residuals = _compute_conservative_median(differences)
        means = self.select_complete_means(series)
        if not self.is_ratio:
            return residuals - self.residual_medians, means - residuals
        expected = np.maximum(
            (np.maximum(means, 0) + self.ratio_floors) * np.exp(-residuals) - self.ratio_floors, 0
        )
        return residuals - self.residual_medians * (expected > 0), expected

    def is_informative(self, expected: Array) -> Array:
        """Return the mask of the days that can reveal a fault: for rain, only wet days."""
        return expected >= (self.ratio_floors if self.error_type == "rain" else -np.inf)

    def compute_evidence(self, series: DailySeries) -> Array:
        """Return the day × station × fault log likelihood ratios against a working sensor."""
        evidence = np.zeros((*series.means.shape, len(Fault)))
        means = self.select_complete_means(series)
        persistence = np.where(
            is_saturated(means, self.saturation_limits),
            self.flat_persistence[:, 1],
            self.flat_persistence[:, 0],
        )
        stuck_evidence = np.where(series.is_flat, -np.log(persistence), -np.inf)
        evidence[..., Fault.STUCK] = np.where(np.isnan(means), 0, stuck_evidence)
        if (self.reference_indices == NO_REFERENCE).all():
            return evidence
        residuals, expected = self.compute_residuals(series)
        shifts = self.fault_sizes
        if self.is_ratio:
            levels = expected[..., None]
            floors = self.ratio_floors[:, None]
            shifts = np.log((self.fault_sizes * levels + floors) / (levels + floors))
        null_residuals = residuals[..., None]
        fault_residuals = null_residuals - shifts
        if self.error_type == "turn":
            fault_residuals = wrap_angle(fault_residuals)
        precisions = (self.day_weights / self.residual_std**2)[:, None]
        log_ratios = (null_residuals**2 - fault_residuals**2) / 2 * precisions
        evidence[..., : Fault.NO_RAIN] = (
            fill_nan_with_zero(log_ratios.clip(-_MAX_DAILY_EVIDENCE, _MAX_DAILY_EVIDENCE))
            - _DAILY_EVIDENCE_DECAY
        )
        if self.error_type == "rain":
            no_rain_evidence = np.where(
                expected >= 2 * self.ratio_floors,
                np.minimum(-np.log(self.missed_rain_probability), 3),
                0,
            )
            evidence[..., Fault.NO_RAIN] = np.where(series.means > 0, -np.inf, no_rain_evidence)
        return evidence
