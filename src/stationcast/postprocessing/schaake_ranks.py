"""Ranks of past forecast errors, from which the Schaake shuffle builds joint sample paths."""

from __future__ import annotations

import numpy as np

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.data.observations import Observations
from stationcast.models.base import ForecastSpec
from stationcast.numerics.arrays import Array, fill_forward, select_at_leads
from stationcast.numerics.quantiles import MEDIAN_INDEX, compute_pit, unwrap_angles
from stationcast.postprocessing.calibrator import Calibrator, StationLocationScale

PATH_COUNT = 500
_CHUNK_SAMPLE_COUNT = 300_000
# Correlation time of the AR(1) noise that breaks rank ties between dry steps. Chosen by daily
# rain's CRPS and Brier score on the training periods of Budva and Beijing. Without guidance, values
# from one to three days score alike.
_TIE_CORRELATION_SECONDS = 2 * DAY
_GUIDED_TIE_CORRELATION_SECONDS = DAY // 3
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
_PATH_HISTORY_YEARS = {False: 4, True: 1}  # by `Grid.is_subdaily`


def subsample_by_timestamp(grid: Grid, row_indices: Array, max_count: int) -> Array:
    """Return at most `max_count` of `row_indices`, evenly spread without aliasing a cycle.

    The choice depends on the timestamps, so separately fitted stations choose the same rows.
    """
    if len(row_indices) <= max_count:
        return row_indices
    sort_keys = (grid.to_seconds(row_indices) // grid.step * _INVERSE_GOLDEN_RATIO) % 1
    return np.sort(row_indices[np.argpartition(sort_keys, max_count)[:max_count]])


def _select_path_origins(grid: Grid, origins: Array, horizon: int) -> Array:
    """Return each path's index into `origins`. Path k has the same age at every station."""
    history_row_count = max(_PATH_HISTORY_YEARS[grid.is_subdaily] * YEAR // grid.step, PATH_COUNT)
    last_row = max(grid.length - 1 - horizon, int(origins[0]))
    ages = ((np.arange(PATH_COUNT) * _INVERSE_GOLDEN_RATIO) % 1 * history_row_count).astype(int)
    # Wrap around a shorter record. Round its length, so that records of similar length agree.
    usable_row_count = int(2 ** (np.floor(4 * np.log2(last_row + 1 - origins[0])) / 4))
    row_indices = last_row - ages % usable_row_count
    return np.rint(np.interp(row_indices, origins, np.arange(len(origins)))).astype(int)


def _draw_autocorrelated_uniforms(
    shape: tuple[int, ...], step_seconds: int, is_guided: bool, rng: np.random.Generator
) -> Array:
    """Draw path × lead × variable uniforms, autocorrelated over leads, to break ties at zero.

    Independent draws would scatter rain through every dry spell, and one draw per path would make a
    wet forecast either all wet or all dry.
    """
    correlation_seconds = (
        max(_GUIDED_TIE_CORRELATION_SECONDS, step_seconds)
        if is_guided
        else max(_TIE_CORRELATION_SECONDS, 3 * step_seconds)
    )
    autocorrelation = np.exp(-step_seconds / correlation_seconds)
    normal_draws = rng.normal(size=shape)
    for lead in range(1, shape[1]):
        normal_draws[:, lead] = (
            autocorrelation * normal_draws[:, lead - 1]
            + np.sqrt(1 - autocorrelation**2) * normal_draws[:, lead]
        )
    return np.asarray((normal_draws.argsort(0).argsort(0) + 0.5) / len(normal_draws))


def _fill_missing_levels(levels: Array, rng: np.random.Generator) -> Array:
    """Fill NaN in path × lead × variable `levels` from an adjacent lead, or else another path."""
    levels = fill_forward(fill_forward(levels, axis=1)[:, ::-1], axis=1)[:, ::-1]
    for variable_levels in levels.transpose(2, 0, 1):
        is_missing = np.isnan(variable_levels[:, 0])
        donor_paths = (
            variable_levels[~is_missing]
            if not is_missing.all()
            else rng.random(variable_levels.shape)
        )
        variable_levels[is_missing] = donor_paths[
            rng.integers(len(donor_paths), size=is_missing.sum())
        ]
    return levels


def compute_error_ranks(
    calibrator: Calibrator,
    spec: ForecastSpec,
    training: Observations,
    origins: Array,
    out_of_fold: StationLocationScale,
    is_guided: bool = False,
) -> Array:
    """Return the PIT values' ranks (path × lead × variable) for the one station in `training`.

    Each of the `PATH_COUNT` paths is one past origin.
    """
    variables = training.variables[: len(calibrator.distributions)]
    origin_indices = _select_path_origins(training.grid, origins, spec.horizon)
    observed = select_at_leads(
        training.values[0][:, : len(variables)], origins[origin_indices], spec.leads
    )
    # Discard paths that are mostly unobserved, or whose nearest origin serves too many paths.
    observed_counts = (~np.isnan(observed)).sum(axis=1, keepdims=True)
    observed = np.where(
        observed_counts >= 0.5 * np.quantile(observed_counts, 0.9, axis=0), observed, np.nan
    )
    repeat_counts = np.bincount(origin_indices)[origin_indices]
    observed[repeat_counts > 4 * np.median(repeat_counts) + 4] = np.nan
    is_circular = np.array([variable.is_circular for variable in variables])
    rng = np.random.default_rng(0)
    tie_breakers = _draw_autocorrelated_uniforms(observed.shape, training.grid.step, is_guided, rng)
    levels = np.empty(observed.shape)
    for path_indices in np.array_split(
        np.arange(PATH_COUNT), 1 + levels.size // _CHUNK_SAMPLE_COUNT
    ):
        chunk_origins = origin_indices[path_indices]
        marginals = calibrator.predict_marginals(
            training.grid.compute_phases(origins[chunk_origins, None] + spec.leads),
            out_of_fold.select_origins(chunk_origins),
        )
        unwrapped = unwrap_angles(
            observed[path_indices], marginals.quantile_values[..., MEDIAN_INDEX], is_circular
        )
        levels[path_indices] = compute_pit(
            marginals.quantile_values,
            marginals.nonzero_probability,
            unwrapped,
            tie_breakers[path_indices],
        )
    return (
        (_fill_missing_levels(levels, rng) + 1e-6 * tie_breakers)
        .argsort(0)
        .argsort(0)
        .astype(np.uint16)
    )
