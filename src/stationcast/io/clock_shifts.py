"""Detection, from the readings, of a clock jump that leaves the rows in time order."""

from __future__ import annotations

import numpy as np

from stationcast.data.clock_inference import compute_station_phasors
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.io.clock_jumps import format_approximate_duration, format_clock_name, format_time
from stationcast.numerics.arrays import Array
from stationcast.numerics.diurnal_phase import estimate_phase, wrap_hours
from stationcast.utils.notes import Note

_MAX_CHECKED_DAYS = 400
_MAX_NOTE_COUNT = 3
_WINDOW_DAYS = 20
_MIN_WINDOW_DAYS = 7  # five days of fronts can move the peak by five hours
_WEATHER_SHIFT_HOURS = 2.0  # weather, the season and daylight saving can move the cycle this far
_MIN_Z_SCORE = 3.5
_MIN_GAP_SECONDS = DAY
_MAX_GAP_COUNT = 5  # with more gaps than this, a further one is presumed to be an outage
# Groups that vary almost independently. One variable of each is used.
_CONTINUOUS_KINDS = (("temperature",), ("pressure",), ("dew_point", "humidity"))
_MAX_COINCIDENCE_PROBABILITY = 1e-3


def _find_phase_shift(days: Array, phasors: Array) -> tuple[int, float] | None:
    """Return the first day and the hours of the clearest lasting shift in the daily cycle."""
    splits = np.arange(_MIN_WINDOW_DAYS, len(days) - _MIN_WINDOW_DAYS + 1)
    if not len(splits):
        return None
    sums = np.r_[0, phasors.cumsum()]
    starts = np.maximum(splits - _WINDOW_DAYS, 0)
    stops = np.minimum(splits + _WINDOW_DAYS, len(days))
    before = estimate_phase(sums[splits] - sums[starts], splits - starts)
    after = estimate_phase(sums[stops] - sums[splits], stops - splits)
    shifts = wrap_hours(after.hour - before.hour)
    errors = np.hypot(before.standard_error, after.standard_error)
    z_scores = (np.abs(shifts) - _WEATHER_SHIFT_HOURS) / errors
    best = z_scores.argmax()
    return (int(days[splits[best]]), float(shifts[best])) if z_scores[best] > _MIN_Z_SCORE else None


def _describe_phase_shift(observations: Observations, station_index: int) -> str | None:
    for kind in ("radiation", "temperature"):
        if phase_shift := _find_phase_shift(
            *compute_station_phasors(observations, station_index, kind)
        ):
            day, hours = phase_shift
            return (
                f"seems to jump {'forward' if hours > 0 else 'back'} around "
                f"{format_time(day * DAY)[:10]}: the daily cycle of {kind} then comes about "
                f"{abs(hours):.0f} hours {'later' if hours > 0 else 'earlier'}"
            )
    return None


def _compute_coincidence_probability(values: Array, before: int, after: int) -> float:
    """Estimate the probability that weather changes so little between two rows so far apart."""
    change = abs(values[after] - values[before])
    lag = min(after - before, before // 2)
    long_changes, step_changes = (
        np.abs(values[rows : before + 1] - values[: before + 1 - rows]) for rows in (lag, 1)
    )
    long_changes = long_changes[~np.isnan(long_changes)]
    if np.isnan(change) or np.isnan(step_changes).all():
        return 1.0
    if change > np.nanquantile(step_changes, 0.99):
        return np.inf
    return float(((long_changes <= change + 1e-9).sum() + 1) / (len(long_changes) + 1))


def _describe_false_gap(observations: Observations, station_index: int) -> str | None:
    """Find a gap of days across which the readings continue as if one step had passed."""
    grid = observations.grid
    kinds = [
        None if variable.exclusion_reason else variable.kind for variable in observations.variables
    ]
    groups = ([kinds.index(kind) for kind in group if kind in kinds] for group in _CONTINUOUS_KINDS)
    values = observations.values[station_index][:, [group[0] for group in groups if group]]
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    gaps = np.flatnonzero(np.diff(rows) * grid.step > _MIN_GAP_SECONDS)
    for gap in gaps if len(gaps) <= _MAX_GAP_COUNT else ():
        before, after = rows[gap : gap + 2].tolist()
        # A logger that restarts may repeat its last row.
        if before * grid.step < 4 * DAY or (values[before] == values[after]).all():
            continue
        probability = np.prod(
            [_compute_coincidence_probability(column, before, after) for column in values.T]
        )
        if probability < _MAX_COINCIDENCE_PROBABILITY:
            duration = format_approximate_duration((after - before - 1) * grid.step)
            return (
                f"may jump forward by {duration}: from {grid.label(before)} to "
                f"{grid.label(after)} the readings continue as if no time had passed"
            )
    return None


def describe_clock_shifts(observations: Observations) -> list[Note]:
    """Report stations whose weather shows a clock jump in the last 400 days. No row is changed.

    Parameters
    ----------
    observations : Observations
        On a grid without daylight saving.

    Returns
    -------
    list of Note
        Of kind ``clock_jump``, at most one for each station.
    """
    grid = observations.grid
    if not grid.is_subdaily:
        return []
    first_row = max(grid.length - _MAX_CHECKED_DAYS * DAY // grid.step, 0)
    recent = observations.cut(first_row, grid.length)
    notes = []
    for index, name in enumerate(recent.stations):
        if finding := _describe_phase_shift(recent, index) or _describe_false_gap(recent, index):
            advice = "The times are used as they are. If they are wrong, correct them in the file."
            notes.append(Note("clock_jump", f"{format_clock_name(name)} {finding}.", advice))
        if len(notes) == _MAX_NOTE_COUNT:
            break
    return notes
