"""Inference of the observations' time zone from guidance that states its own."""

from __future__ import annotations

import numpy as np

from stationcast.data.clock_inference import format_utc_offset, infer_station_clock
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import AmbiguousInputError, MismatchError
from stationcast.utils.notes import Option
from stationcast.utils.timezones import parse_timezone, to_local_seconds

_HOUR = 3600
_UTC = "+00:00"
_WINDOW_DAYS = 400
_MIN_RELATIVE_AMPLITUDE = 0.25  # of the diurnal harmonic, over the within-day standard deviation
_MAX_PHASE_ERROR_HOURS = 3.0  # a shaded station may peak earlier than its NWP model
_TIE_TOLERANCE_HOURS = 0.4  # within this, the clock with the higher prior probability is chosen
_MIN_CHECKED_DAYS = 10


def has_stated_timezone(grid: Grid) -> bool:
    return grid.utc_offset is not None and not grid.is_naive


def compute_diurnal_harmonic(seconds: Array, temperatures: Array) -> complex:
    """Return the first diurnal harmonic, whose angle is the warmest time, or 0 if it is weak."""
    is_observed = ~np.isnan(temperatures)
    seconds = seconds[is_observed]
    temperatures = temperatures[is_observed]
    if len(np.unique(seconds % DAY // (4 * _HOUR))) < 6:
        return 0
    day_indices = np.unique((seconds - seconds.min()) // DAY, return_inverse=True)[1]
    anomalies = (
        temperatures
        - (np.bincount(day_indices, temperatures) / np.bincount(day_indices))[day_indices]
    )
    harmonic = complex(np.mean(anomalies * np.exp(2j * np.pi * (seconds % DAY) / DAY)))
    return harmonic if 2 * abs(harmonic) > _MIN_RELATIVE_AMPLITUDE * anomalies.std() > 0 else 0


def _compute_station_harmonic(observations: Observations) -> complex:
    """Return `compute_diurnal_harmonic` of a single station's recent air temperature."""
    indices = [
        index
        for index, variable in enumerate(observations.variables)
        if variable.kind == "temperature"
    ]
    if not indices or not observations.grid.is_subdaily:
        return 0
    recent_rows = slice(-_WINDOW_DAYS * DAY // observations.grid.step, None)
    return compute_diurnal_harmonic(
        observations.grid.to_seconds()[recent_rows],
        observations.accepted_values[0, recent_rows, indices[0]],
    )


def _compute_lag_hours(station_harmonic: complex, nwp_harmonic: complex) -> float:
    return float(np.angle(station_harmonic / nwp_harmonic) / (2 * np.pi) * 24)


def find_daily_offset(observations: Observations) -> int | None:
    """Return the UTC offset of the days of a daily record's one station, if its place is known.

    Daily rows that state another offset may be days of either clock. The one whose days end first
    is taken, so that no run from the target day is used.
    """
    grid = observations.grid
    zone = None if grid.is_subdaily else _resolve_station(observations).zone
    if not zone:
        return None
    local_offset = parse_timezone(zone, grid.get_end_time(grid.length - 1)).utc_offset or 0
    is_resampled = any(variable.derived_from for variable in observations.variables)
    if is_resampled or not has_stated_timezone(grid):
        return local_offset
    return max(local_offset, grid.utc_offset or 0)


def _resolve_station(observations: Observations) -> Station:
    name = observations.stations[0]
    return observations.station_metadata.get(name, Station(name)).resolve_timezone()


def infer_timezone(
    observations: Observations, utc_seconds: Array, temperatures: Array | None
) -> str:
    """Infer the zone or offset of a single station's timestamps from NWP `temperatures`.

    Raise `AmbiguousInputError` if neither UTC nor the station's zone aligns the diurnal cycles.
    """
    station = _resolve_station(observations)
    station_harmonic = _compute_station_harmonic(observations)
    nwp_harmonic = (
        0 if temperatures is None else compute_diurnal_harmonic(utc_seconds, temperatures)
    )
    candidates = []  # in descending order of prior probability
    if station.zone:
        standard_offset = parse_timezone(station.zone, float(utc_seconds.max())).utc_offset or 0
        candidates = [station.zone, format_utc_offset(standard_offset), _UTC]
        if observations.grid.is_naive:
            return station.zone
        if not (station_harmonic and nwp_harmonic):
            is_utc = infer_station_clock(observations, station.name).inferred_offset == 0
            return _UTC if is_utc else station.zone
    hint = ""
    timezone_option = Option("timezone", "Europe/Berlin")
    if station_harmonic and nwp_harmonic and temperatures is not None:
        harmonics = [
            compute_diurnal_harmonic(to_local_seconds(utc_seconds, candidate), temperatures)
            for candidate in candidates
        ]
        phase_errors = [
            abs(_compute_lag_hours(station_harmonic, harmonic)) if harmonic else 12
            for harmonic in harmonics
        ]
        if candidates and min(phase_errors) <= _MAX_PHASE_ERROR_HOURS:
            return next(
                candidate
                for candidate, phase_error in zip(candidates, phase_errors)
                if phase_error <= min(phase_errors) + _TIE_TOLERANCE_HOURS
            )
        offset = format_utc_offset(
            round(_compute_lag_hours(station_harmonic, nwp_harmonic)) * _HOUR
        )
        hint = f" Its daily cycle suggests about {offset}."
        timezone_option = Option("timezone", offset)
    raise AmbiguousInputError(
        f"The guidance states its time zone, and {station.name}'s record does not.{hint}",
        "Give the zone of the record's times, as in {}, or the station's place with {}.",
        timezone_option,
        Option("at"),
    )


def check_time_alignment(observations: Observations, seconds: Array, temperatures: Array) -> None:
    """Raise `MismatchError` if NWP `temperatures` and the station's peak hours apart.

    `seconds` are the valid times, on the clock of the single station in `observations`.
    """
    if observations.grid.length * observations.grid.step < _MIN_CHECKED_DAYS * DAY:
        return
    station_harmonic = _compute_station_harmonic(observations)
    nwp_harmonic = compute_diurnal_harmonic(seconds, temperatures)
    if not (station_harmonic and nwp_harmonic) or np.ptp(seconds) < _MIN_CHECKED_DAYS * DAY:
        return
    if (
        abs(lag_hours := _compute_lag_hours(station_harmonic, nwp_harmonic))
        > _MAX_PHASE_ERROR_HOURS
    ):
        raise MismatchError(
            f"{observations.stations[0]}'s days are warmest about {abs(lag_hours):.0f} hours "
            f"{'after' if lag_hours > 0 else 'before'} the guidance's, so one clock is wrong.",
            "Check the place, and give the zone of the record's times with {}.",
            Option("timezone"),
        )
