"""Inference of a file's clock from the phase of a station's diurnal cycle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.flags import FIRST_REMOVED
from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.data.station_clock import StationClock
from stationcast.numerics.arrays import Array
from stationcast.numerics.diurnal_phase import compute_daily_phasors, estimate_phase, wrap_hours
from stationcast.utils.errors import AmbiguousInputError, format_list
from stationcast.utils.notes import Note, Option
from stationcast.utils.timezones import find_timezone, parse_timezone, to_local_seconds

_HOUR = 3600
# Hours from solar noon to the daily maximum, and their standard deviation among 240 stations.
# Humidity's is widened from 0.67, since fog and saturation distort its cycle.
_PEAK_LAGS = {"radiation": (0.3, 0.45), "temperature": (2.65, 0.75), "humidity": (14.65, 0.9)}
_MAX_SAMPLE_DAYS = 366
_MIN_SAMPLE_DAYS = 10
_TARGET_ERROR_HOURS = 0.25
_MAX_ERROR_HOURS = 2.5  # above this standard error, the diurnal cycle is no evidence
_LOCAL_PRIOR_LOG_ODDS = 1.5  # timestamps without an offset are more often local than UTC
_MAX_MISFIT_HOURS = 3.0
# Civil clocks show solar noon from about 11:00 to 14:00, and it seems earlier on a shaded slope.
_CIVIL_NOON_HOUR = 12.0
_CIVIL_NOON_HALF_WIDTH_HOURS = 2.2
_NON_LOCAL_DAYS_KIND = "clock_not_local"
_SIGN_ADVICE = "Check the coordinates, in which west and south are negative."


class SolarNoon(NamedTuple):
    """Hour of solar noon on the file's clock. `std`, in hours, includes variation among sites."""

    hour: float
    std: float
    kind: str  # of the variable that it was estimated from
    utc_seconds: Array  # the starts of the sampled days

    @property
    def max_misfit_hours(self) -> float:
        """The largest difference from the expected hour that sampling error can explain."""
        return max(_MAX_MISFIT_HOURS, 3.5 * self.std)


def compute_station_phasors(
    observations: Observations, station_index: int, kind: str
) -> tuple[Array, Array]:
    """Return `compute_daily_phasors` of the station's first outdoor variable of this `kind`."""
    grid = observations.grid
    rows = np.s_[:: max(_HOUR // 2 // grid.step, 1)]
    for index, variable in enumerate(observations.variables):
        if variable.kind == kind and not variable.exclusion_reason:
            is_accepted = observations.flags[station_index, rows, index] < FIRST_REMOVED
            values = np.where(is_accepted, observations.values[station_index, rows, index], np.nan)
            days, phasors = compute_daily_phasors(grid.to_seconds()[rows], values)
            if len(days):
                return days, phasors
    return np.empty(0, int), np.empty(0, complex)


def _estimate_solar_noon(
    observations: Observations, station_name: str, from_start: bool
) -> SolarNoon | None:
    """Estimate solar noon from the fewest first or last days that give the target precision."""
    length = observations.grid.length
    row_count = min(_MAX_SAMPLE_DAYS * DAY // observations.grid.step, length)
    if not from_start:
        observations = observations.cut(length - row_count, length)
    station_index = observations.stations.index(station_name)
    estimates: list[SolarNoon] = []
    for kind, (lag, site_std) in _PEAK_LAGS.items():
        if kind == "humidity" and estimates:  # its cycle only mirrors that of temperature
            break
        sample = compute_station_phasors(observations, station_index, kind)
        days, phasors = (array[:: 1 if from_start else -1] for array in sample)
        day_counts = np.arange(1, len(days) + 1)
        hours, errors = estimate_phase(phasors.cumsum(), day_counts)
        is_precise = (day_counts >= _MIN_SAMPLE_DAYS) & (errors <= _TARGET_ERROR_HOURS)
        last = int(is_precise.argmax()) if is_precise.any() else len(days) - 1
        if len(days) and errors[last] <= _MAX_ERROR_HOURS:
            std = float(np.hypot(errors[last], site_std))
            estimates.append(SolarNoon((hours[last] - lag) % 24, std, kind, days[: last + 1] * DAY))
    return min(estimates, key=lambda estimate: estimate.std, default=None)


def _describe_cycle(station: Station, noon: SolarNoon) -> str:
    peak_hour = round(noon.hour + _PEAK_LAGS[noon.kind][0]) % 24
    return (
        f"{station.display_name} has its highest {noon.kind} at about {peak_hour:02}:00 in the file"
    )


def _get_regional_zone(grid: Grid) -> str | None:
    """Return the grid's time zone if it names a region, as `Europe/Berlin` does."""
    zone = grid.zone or ""
    return zone if "/" in zone and not zone.startswith("Etc/") else None


def _check_clock_is_civil(station: Station, noon: SolarNoon, has_stated_offset: bool) -> None:
    """Raise `AmbiguousInputError` if no civil clock has solar noon at the hour of `noon`."""
    distance = abs(wrap_hours(noon.hour - _CIVIL_NOON_HOUR))
    if distance > _CIVIL_NOON_HALF_WIDTH_HOURS + 1.5 * noon.std:
        zone_advice = (
            "Or name its time zone"
            if has_stated_offset
            else "If the times are local, name their zone"
        )
        raise AmbiguousInputError(
            "Days and hours need the station's time zone, and the file's times are not local: "
            f"{_describe_cycle(station, noon)}.",
            "Give the station's place, as in {} (for several stations, {}). "
            + zone_advice
            + ", as in {}.",
            Option("at", "38.5,-122.5"),
            Option("sites"),
            Option("timezone", "Europe/Berlin"),
        )


def _check_cycle_matches_longitude(station: Station, grid: Grid, noon: SolarNoon) -> None:
    """Raise `AmbiguousInputError` unless `noon` fits the longitude and the grid's UTC offset."""
    assert station.longitude is not None and grid.utc_offset is not None
    expected_hour = 12 - station.longitude / 15 + grid.utc_offset / _HOUR
    if abs(wrap_hours(noon.hour - expected_hour)) > noon.max_misfit_hours:
        raise AmbiguousInputError(
            f"The place {station.format_coordinates()} contradicts the daily cycle: "
            f"{_describe_cycle(station, noon)}, and that place would have it at about "
            f"{round(expected_hour + _PEAK_LAGS[noon.kind][0]) % 24:02}:00.",
            _SIGN_ADVICE + " If they are right, check the file's times and {}.",
            Option("timezone"),
        )


def _compute_zone_distance_hours(zone: str, other_zone: str, seconds: int) -> float:
    """Compute the largest difference between two zones, at `seconds` and 6 months earlier."""
    times = np.array([seconds - YEAR // 2, seconds])
    differences = to_local_seconds(times, zone) - to_local_seconds(times, other_zone)
    return float(np.abs(wrap_hours(differences / _HOUR)).max())


def _check_zone_matches_coordinates(station: Station, grid: Grid, has_cycle: bool) -> None:
    """Raise `AmbiguousInputError` if the coordinates contradict a stated time zone or offset.

    A file may validly be on another region's clock. So a different zone is an error only if
    negating a coordinate gives the stated zone, or if the clocks are hours apart and neither
    a diurnal cycle nor the station's own `zone` resolves the conflict.
    """
    latitude, longitude = station.latitude, station.longitude
    assert latitude is not None and longitude is not None
    coordinate_zone = find_timezone(latitude, longitude)
    stated_zone = station.zone or _get_regional_zone(grid)
    if not stated_zone and grid.utc_offset:
        stated_zone = format_utc_offset(grid.utc_offset)
    if not stated_zone or not coordinate_zone or stated_zone == coordinate_zone:
        return
    distance = _compute_zone_distance_hours(
        stated_zone, coordinate_zone, grid.get_end_time(grid.length - 1)
    )
    negated_pairs = (latitude, -longitude), (-latitude, longitude), (-latitude, -longitude)
    has_sign_error = distance > 0 and any(
        find_timezone(*pair) == stated_zone for pair in negated_pairs
    )
    if has_sign_error or (distance > _MAX_MISFIT_HOURS and not has_cycle and not station.zone):
        raise AmbiguousInputError(
            f"The place {station.format_coordinates()} is in the time zone {coordinate_zone}, "
            f"which contradicts the stated {stated_zone}.",
            _SIGN_ADVICE + " If they are right, name the station's zone in the timezone column "
            "of {}.",
            Option("sites"),
        )


def format_utc_offset(offset_seconds: float) -> str:
    """Format an offset from UTC as `+05:30`."""
    hours, minutes = divmod(round(abs(offset_seconds)) // 60, 60)
    return f"{'-' if offset_seconds < 0 else '+'}{hours:02}:{minutes:02}"


def _is_utc(station: Station, zone: str, noon: SolarNoon) -> bool:
    """Return whether `noon` fits UTC better than the standard or civil time of `zone`."""
    standard_offset = parse_timezone(zone, noon.utc_seconds[-1]).utc_offset or 0
    civil_offset = np.mean(to_local_seconds(noon.utc_seconds, zone) - noon.utc_seconds)
    if station.longitude is None:
        noon_in_utc = _CIVIL_NOON_HOUR - standard_offset / _HOUR
    else:
        noon_in_utc = 12 - station.longitude / 15
    offsets = np.array([0, standard_offset, civil_offset]) / _HOUR
    utc_misfit, *local_misfits = np.abs(wrap_hours(noon.hour - noon_in_utc - offsets))
    local_misfit = min(local_misfits)
    if min(utc_misfit, local_misfit) > noon.max_misfit_hours:
        raise AmbiguousInputError(
            f"The file's times fit neither UTC nor {zone}, the time zone of the place: "
            f"{_describe_cycle(station, noon)}.",
            _SIGN_ADVICE + " If they are right, give the zone of the times with {}.",
            Option("timezone"),
        )
    return bool((local_misfit**2 - utc_misfit**2) / (2 * noon.std**2) > _LOCAL_PRIOR_LOG_ODDS)


def infer_station_clock(
    observations: Observations, station_name: str, *, from_start: bool = False
) -> StationClock:
    """Relate the file's timestamps to one station's local time.

    Call this only where a result depends on local time, and only with rows that the result may
    use. No timestamp is changed.

    Parameters
    ----------
    observations : Observations
        The rows whose diurnal cycle is the evidence.
    station_name : str
        One of ``observations.stations``.
    from_start : bool
        Sample the first days instead of the latest, so that later rows cannot change the result.

    Returns
    -------
    StationClock
        Timestamps without an offset are local unless the diurnal cycle shows that they are UTC.

    Raises
    ------
    AmbiguousInputError
        If the timestamps are not local and the station has neither coordinates nor a time zone, if
        they fit neither its time zone nor UTC, or if its coordinates contradict the diurnal cycle
        or a stated time zone.
    """
    grid = observations.grid
    stated_station = observations.station_metadata.get(station_name, Station(station_name))
    station = stated_station.resolve_timezone()
    clock = StationClock(grid, station.zone)
    has_offset = grid.utc_offset is not None
    if not grid.is_subdaily or grid.is_naive:
        return clock
    if has_offset and not station.has_coordinates and (station.zone or _get_regional_zone(grid)):
        return clock
    noon = _estimate_solar_noon(observations, station_name, from_start)
    if station.has_coordinates:
        _check_zone_matches_coordinates(stated_station, grid, has_cycle=noon is not None)
    if noon is None:
        return clock
    if has_offset and station.has_coordinates:
        _check_cycle_matches_longitude(station, grid, noon)
    elif not station.zone:
        _check_clock_is_civil(station, noon, has_offset and not observations.read_options.timezone)
    elif _is_utc(station, station.zone, noon):
        return StationClock(grid, station.zone, inferred_offset=0)
    return clock


def describe_inferred_clocks(clocks: Sequence[StationClock]) -> list[Note]:
    """Return a note for each assumption that relates the timestamps to local time."""
    clocks = [clock for clock in clocks if clock.grid.is_subdaily]
    notes = []
    for offset, template in (
        (None, "are taken as local time in {}"),
        (0, "their daily cycle shows that they are UTC. Days and hours are those of {}"),
    ):
        zones = dict.fromkeys(
            clock.zone
            for clock in clocks
            if clock.zone and clock.grid.utc_offset is None and clock.inferred_offset == offset
        )
        if zones:
            text = f"The times state no zone, and {template.format(format_list(zones, 3))}."
            advice = "If that is wrong, give the zone of the times with {}."
            notes.append(Note("clock_inferred", text, advice, Option("timezone")))
    if any(
        not clock.zone and clock.grid.utc_offset == 0 and not _get_regional_zone(clock.grid)
        for clock in clocks
    ):
        text = "Days and hours are in UTC, as the times are, since the station's place is unknown."
        advice = "For local ones, give {} (for several stations, {})."
        notes.append(Note("clock_inferred", text, advice, Option("at"), Option("sites")))
    return notes


def align_local_days(observations: Observations, *, strict: bool) -> tuple[Observations, Array]:
    """Find where each station's local days begin, for resampling to a day or longer.

    Parameters
    ----------
    observations : Observations
        The observations to be resampled.
    strict : bool
        If false, a station with an ambiguous clock silently gets the file's dates. If true, it
        raises `AmbiguousInputError`. But if it has no zone or coordinates, and its times are in
        UTC or state no offset, it gets the file's dates and a note, and `check_days_are_local`
        raises the error.

    Returns
    -------
    observations : Observations
        With a note on any inferred clock, which later files for the same model then inherit.
    seconds_ahead : ndarray
        For each station, its standard time minus the grid's time.
    """
    clocks = []
    ambiguity_notes = []
    for name in observations.stations:
        try:
            clocks.append(infer_station_clock(observations, name, from_start=True))
        except AmbiguousInputError as error:
            clocks.append(StationClock(observations.grid))
            if not strict:
                continue
            station = observations.station_metadata.get(name, Station(name))
            if observations.grid.utc_offset or station.resolve_timezone().zone:
                raise
            text = f"{error.note.text} The days are the file's own dates."
            ambiguity_notes.append(
                Note(_NON_LOCAL_DAYS_KIND, text, error.note.advice, *error.note.options)
            )
    if all(clock.inferred_offset == 0 for clock in clocks):
        observations = replace(
            observations, read_options=replace(observations.read_options, timezone="UTC")
        )
    return (
        observations.with_notes(*describe_inferred_clocks(clocks), *ambiguity_notes[:1]),
        np.array([clock.shift_seconds for clock in clocks]),
    )


def check_days_are_local(observations: Observations) -> None:
    """Raise `AmbiguousInputError` if `observations` were resampled to days of a non-local clock."""
    for note in observations.notes:
        if note.kind == _NON_LOCAL_DAYS_KIND:
            raise AmbiguousInputError(note.text, note.advice, *note.options)
