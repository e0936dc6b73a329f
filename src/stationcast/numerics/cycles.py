"""Harmonic regression for the yearly and daily cycles of a series' mean and standard deviation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.numerics.jit import compile_kernel
from stationcast.numerics.ridge import RIDGE_STRENGTHS, fit_ridge_cv

YEARLY_RIDGE_STRENGTH = 0.02
SHORT_RECORD_ROW_COUNT = 1000
STD_PRIOR_ROW_COUNT = 200  # sample size of the prior that the std has no cycle
_MAX_YEARLY_INTERACTION_COUNT = 2
_MAX_DAILY_INTERACTION_COUNT = 3


@compile_kernel
def _write_harmonics(
    phases: Array,
    yearly_count: int,
    daily_count: int,
    yearly_interaction_count: int,
    daily_interaction_count: int,
    out: Array,
) -> None:
    """Write the design matrix into `out` (time × term), from `phases` (time × 2)."""
    for t in range(len(phases)):
        row = out[t]
        row[0] = 1.0
        column = 1
        for axis in range(2):
            harmonic_count = daily_count if axis else yearly_count
            if harmonic_count:
                angle = 2 * np.pi * phases[t, axis]
                cos = np.cos(angle)
                sin = np.sin(angle)
                real = 1.0
                imaginary = 0.0
                for _ in range(harmonic_count):
                    real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos
                    row[column], row[column + 1] = real, imaginary
                    column += 2
        for i in range(2 * yearly_interaction_count):
            for j in range(2 * daily_interaction_count):
                row[column] = row[1 + i] * row[1 + 2 * yearly_count + j]
                column += 1


class Harmonics(NamedTuple):
    """The number of harmonics of each cycle, and how many of the first enter interaction terms."""

    yearly_count: int
    daily_count: int
    yearly_interaction_count: int = 0
    daily_interaction_count: int = 0

    @classmethod
    def with_interactions(cls, yearly_count: int, daily_count: int) -> "Harmonics":
        """Include interaction terms, which let the daily cycle change with the season."""
        return cls(
            yearly_count,
            daily_count,
            min(yearly_count, _MAX_YEARLY_INTERACTION_COUNT),
            min(daily_count, _MAX_DAILY_INTERACTION_COUNT),
        )

    @property
    def term_count(self) -> int:
        interaction_count = 4 * self.yearly_interaction_count * self.daily_interaction_count
        return 1 + 2 * self.yearly_count + 2 * self.daily_count + interaction_count

    def build_design_matrix(self, phases: Array) -> Array:
        """Return … × term: an intercept, yearly and daily cosines and sines, and their products.

        `phases` is … × 2: the fraction of the year, and the fraction of the day.
        """
        design_matrix = np.empty((phases.size // 2, self.term_count))
        _write_harmonics(np.ascontiguousarray(phases.reshape(-1, 2)), *self, design_matrix)
        return design_matrix.reshape(*phases.shape[:-1], self.term_count)

    @property
    def seasonal_mask(self) -> Array:
        """Whether each column of the design matrix varies with the time of year."""
        term_counts = (
            1,
            2 * self.yearly_count,
            2 * self.daily_count,
            4 * self.yearly_interaction_count * self.daily_interaction_count,
        )
        return np.repeat([False, True, False, True], term_counts)

    def build_periodic_terms(self, phases: Array) -> Array:
        """Return the design matrix without its intercept."""
        return self.build_design_matrix(phases)[..., 1:]


def _compute_roughness_penalty(
    yearly_count: int, daily_count: int, year_power: float, day_weight: float
) -> Array:
    """Return each term's ridge penalty, which grows with the order of its harmonic."""
    yearly_penalty = np.repeat(np.arange(1, yearly_count + 1) ** year_power, 2)
    daily_penalty = np.repeat(np.arange(1, daily_count + 1) ** 2.0, 2) * day_weight
    interaction_penalty = np.outer(
        yearly_penalty[: 2 * _MAX_YEARLY_INTERACTION_COUNT],
        daily_penalty[: 2 * _MAX_DAILY_INTERACTION_COUNT],
    ).ravel()
    return np.concatenate([[0], yearly_penalty, daily_penalty, interaction_penalty])


@dataclass(frozen=True)
class HarmonicClimatology:
    """A periodic mean and standard deviation. Coefficients are term × series."""

    harmonics: Harmonics
    mean_coefficients: Array
    std_coefficients: Array
    min_std: Array

    def compute_mean_and_std(self, phases: Array) -> tuple[Array, Array]:
        """Return the climatological mean and standard deviation at `phases`, as … × series."""
        design_matrix = self.harmonics.build_design_matrix(phases)
        return design_matrix @ self.mean_coefficients, np.maximum(
            design_matrix @ self.std_coefficients, self.min_std
        )


def fit_harmonic_climatology(
    values: Array,
    phases: Array,
    fold_ids: Array,
    yearly_count: int,
    daily_count: int,
    duration_years: float,
) -> tuple[HarmonicClimatology, Array]:
    """Fit the cycles of each column of `values` (time × series, with NaN for missing values).

    Also return the mean's coefficients fitted without each fold, as fold × term × series.
    """
    harmonics = Harmonics.with_interactions(yearly_count, daily_count)
    design_matrix = harmonics.build_design_matrix(phases)
    penalty = _compute_roughness_penalty(yearly_count, daily_count, 5, 1 / 30)
    overall_mean = compute_nanmean(values, 0, default=0)
    # With few years, cross-validation overfits the yearly cycle to weather, so a weaker penalty
    # must lower the error by 3%.
    cv_options = (
        (YEARLY_RIDGE_STRENGTH / max(duration_years, 1) / np.array([1, 8, 64]), 0.03)
        if yearly_count
        else (RIDGE_STRENGTHS, 0)
    )
    coefficients, fold_coefficients = fit_ridge_cv(
        design_matrix, values - overall_mean, fold_ids, penalty, *cv_options
    )
    anomalies = values - overall_mean - design_matrix @ coefficients
    if len(values) < SHORT_RECORD_ROW_COUNT:  # one outlier would distort the mean
        max_anomaly = 6 * compute_nanmean(np.abs(anomalies), 0, default=0)
        winsorized = design_matrix @ coefficients + anomalies.clip(-max_anomaly, max_anomaly)
        coefficients, fold_coefficients = fit_ridge_cv(
            design_matrix, winsorized, fold_ids, penalty, *cv_options
        )
        anomalies = values - overall_mean - design_matrix @ coefficients
    coefficients[0] += overall_mean
    fold_coefficients[:, 0] += overall_mean
    return fit_harmonic_std(
        harmonics, coefficients, anomalies, design_matrix, fold_ids
    ), fold_coefficients


def fit_harmonic_std(
    harmonics: Harmonics,
    mean_coefficients: Array,
    anomalies: Array,
    design_matrix: Array,
    fold_ids: Array,
) -> HarmonicClimatology:
    """Fit a periodic standard deviation to `anomalies` (time × series) about the given mean."""
    absolute_anomalies = np.abs(anomalies)
    mean_absolute = compute_nanmean(absolute_anomalies, 0, default=0)
    mean_absolute = np.where(
        mean_absolute > 1e-9 * np.abs(mean_coefficients[0]) + 1e-300, mean_absolute, 1.0
    )
    # One outlier can resemble a cycle in the std, and there are too few folds to detect that.
    strengths = RIDGE_STRENGTHS + STD_PRIOR_ROW_COUNT / len(anomalies)
    penalty = _compute_roughness_penalty(harmonics.yearly_count, harmonics.daily_count, 3, 1)
    coefficients = fit_ridge_cv(
        design_matrix,
        np.minimum(absolute_anomalies / mean_absolute, 4) - 1,
        fold_ids,
        penalty,
        strengths,
    ).coefficients
    coefficients[0] += 1
    standardized = anomalies / mean_absolute / np.maximum(design_matrix @ coefficients, 0.35)
    variance = compute_nanmean(standardized**2, 0, default=1)
    scale = mean_absolute * np.sqrt(np.where(variance > 1e-12, variance, 1))
    return HarmonicClimatology(harmonics, mean_coefficients, coefficients * scale, 0.35 * scale)
