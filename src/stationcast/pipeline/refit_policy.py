"""The refit schedule, which updates and backtests share."""

from __future__ import annotations

import numpy as np

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.config import PipelineConfig, StationGroup
from stationcast.preprocessing.standardization import MIN_OBSERVATION_COUNT

REFIT_GROWTH_FACTOR = 1.5
_SHORT_RECORD_SECONDS = 120 * DAY
_SHORT_RECORD_GROWTH_FACTOR = 1.2  # these fits are fast, and each gains much skill
_GUIDED_SHORT_RECORD_GROWTH_FACTOR = 1.1  # the NWP correction has many more parameters
_MIN_RUN_DAYS = 7
_MIN_REFIT_INTERVAL_SECONDS = 3 * DAY
_MAX_REFIT_INTERVAL_SECONDS = 10 * YEAR


def _has_run_archive_grown(
    guidance: Guidance, grid: Grid, last_training_row: int, candidate_rows: Array
) -> Array:
    """Return, for each candidate row, whether the days of runs doubled or a source was added."""
    cutoff_times = get_cutoff_times(grid, np.r_[last_training_row, candidate_rows])
    run_days = guidance.count_run_days(cutoff_times)  # row × source
    training_days = run_days[0]
    candidate_days = run_days[1:]
    threshold_days = max(2 * training_days.max(initial=0), _MIN_RUN_DAYS)
    has_doubled = candidate_days.max(axis=1, initial=0) > threshold_days
    is_new_source = (training_days < _MIN_RUN_DAYS) & (candidate_days >= 2 * _MIN_RUN_DAYS)
    return np.asarray(has_doubled | is_new_source.any(axis=1))


def _get_refit_spacing(grid: Grid) -> tuple[int, int]:
    """Return the steps from a fit to the first candidate row, and between candidate rows."""
    return max(_MIN_REFIT_INTERVAL_SECONDS // grid.step, 1), max(DAY // grid.step, 1)


def is_refit_possible(grid: Grid, last_training_row: int, first_new_row: int) -> bool:
    """Return whether any row from `first_new_row` on is a candidate, without counting values."""
    min_interval, stride = _get_refit_spacing(grid)
    first_candidate = last_training_row + min_interval
    skipped_count = max(-(-(first_new_row - first_candidate) // stride), 0)
    return first_candidate + skipped_count * stride < grid.length


def find_refit_rows(
    pipeline_config: PipelineConfig, group: StationGroup, last_training_row: int
) -> list[int]:
    """Return the last training row of each refit that is due after `last_training_row`.

    A refit is due when any target's observation count has grown by `REFIT_GROWTH_FACTOR`, so all
    the fits together cost about three times the last one. Refits are whole days apart.
    """
    observations, config, _ = group
    guidance = group.guidance if pipeline_config.uses_guidance else None
    grid = observations.grid
    min_interval, stride = _get_refit_spacing(grid)
    if not pipeline_config.refits_on_update or grid.length - 1 < last_training_row + min_interval:
        return []
    targets = observations.select_names(config.stations, config.variables)
    counts = (~np.isnan(targets.values)).sum(axis=0).cumsum(axis=0)  # row × variable
    first_observed_row = int(has_any_value(observations.values, (0, 2)).argmax())
    short_record_factor = (
        _GUIDED_SHORT_RECORD_GROWTH_FACTOR if guidance else _SHORT_RECORD_GROWTH_FACTOR
    )
    refit_rows: list[int] = []
    fit_row = last_training_row
    while True:
        is_short_record = (fit_row - first_observed_row) * grid.step < _SHORT_RECORD_SECONDS
        growth_factor = short_record_factor if is_short_record else REFIT_GROWTH_FACTOR
        required_counts = np.maximum(counts[fit_row] * growth_factor, MIN_OBSERVATION_COUNT)
        candidate_rows = np.arange(fit_row + min_interval, grid.length, stride)
        is_due = (counts[candidate_rows] >= required_counts).any(axis=1)
        is_due |= (candidate_rows - fit_row) * grid.step >= _MAX_REFIT_INTERVAL_SECONDS
        if guidance:
            is_due |= _has_run_archive_grown(guidance, grid, fit_row, candidate_rows)
        if not is_due.any():
            return refit_rows
        fit_row = int(candidate_rows[is_due.argmax()])
        refit_rows.append(fit_row)
