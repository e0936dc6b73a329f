"""The public `read` and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta

from stationcast.api.facade import PublicObject
from stationcast.data import observations
from stationcast.io.containers import Source
from stationcast.io.reader import ReadReference, read_observations
from stationcast.io.station_locations import LocationInput, SitesInput
from stationcast.providers.geocoding import resolve_place_name


class Observations(PublicObject, observations.Observations):
    """Stations and variables on one regular grid, as station × time × variable arrays.

    Attributes
    ----------
    stations, names : tuple of str
        The labels of the station and variable axes.
    variables : tuple of Variable
        Each variable's name, kind and unit.
    grid : Grid
        The time axis.
    notes : tuple of Note
        What reading inferred or changed.

    Examples
    --------
    >>> sc.sample().select(variables="temp_min", start="2015-01-01").to_frame()
    """


def read(
    *sources: Source | Sequence[Source],
    timezone: str | None = None,
    step: str | timedelta | None = None,
    day_ends: str | None = None,
    at: LocationInput | None = None,
    sites: SitesInput | None = None,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    like: ReadReference | None = None,
) -> Observations:
    """Read files or DataFrames, and join them by time, variable or station.

    Parameters
    ----------
    *sources : path or DataFrame
    timezone : str, optional
        The zone of timestamps that state none.
    step : str or timedelta, optional
        A longer step to resample to.
    day_ends : str, optional
        When a day ends on the station's standard time, such as "09:00".
    at : str or sequence of float, optional
        A single station's latitude, longitude and optional elevation in metres, or a place name.
        Geocoding a name is the only network access in this call.
    sites : path or DataFrame, optional
        A table of stations' coordinates.
    columns : mapping, optional
        What a column holds: "time", "station", "ignore", or KIND[:UNIT].
    dates, decimal, encoding : str, optional
        The date order (dmy, mdy or ymd), decimal mark and text encoding, where they are ambiguous.
    like : Fitted or Observations, optional
        Its read options serve as the defaults.

    Returns
    -------
    Observations
        On the axes station × time × variable.

    Examples
    --------
    >>> sc.read("station.csv", at=(42.29, 18.84), columns={"T2": "temperature:°F"})
    """
    coordinates, notes = resolve_place_name(at)
    parsed = read_observations(
        *sources,
        timezone=timezone,
        step=step,
        day_ends=day_ends,
        at=coordinates,
        sites=sites,
        columns=columns,
        dates=dates,
        decimal=decimal,
        encoding=encoding,
        like=like,
    )
    return Observations.from_data(parsed.with_notes(*notes))
