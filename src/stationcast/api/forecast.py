"""The public `Forecast`: its arrays, and the summaries that are computed from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from stationcast.api.facade import PublicObject
from stationcast.events.daily import compute_daily_forecast
from stationcast.events.evaluate import evaluate_events
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.scenarios import build_scenario_dataset

if TYPE_CHECKING:
    import xarray


class Forecast(PublicObject, ForecastArrays):
    """Forecast distributions on the axes station × origin × lead × variable.

    Attributes
    ----------
    mean : ndarray
        Station × origin × lead × variable, with NaN where there is no forecast.
    verdict : pandas.DataFrame or None
        The model's holdout scores, one row for each variable.
    notes : tuple of Note
        Warnings and remarks.
    failures : mapping of str to Note
        By station, why it has no forecast.

    Examples
    --------
    >>> forecast = sc.forecast(sc.sample())
    >>> forecast.events("any(temp_min<0, 3d)")
    """

    def paths(self, count: int = 500, *, seed: int = 0) -> xarray.Dataset:
        """Draw equally likely sample paths.

        A path is joint over times, variables and stations, so totals over any of them are valid.

        Parameters
        ----------
        count : int
            The number of paths.
        seed : int
            The same seed gives the same paths.

        Returns
        -------
        xarray.Dataset
            One station × path × time array for each variable.

        Examples
        --------
        >>> sc.demo().paths(100)["precipitation"].sum("time")
        """
        return build_scenario_dataset(self, count, seed)

    def daily(self) -> Forecast:
        """Aggregate to each day's low, high, mean and total. Today's include its observations.

        Returns
        -------
        Forecast
            On the axes station × origin × day × daily variable.

        Examples
        --------
        >>> sc.forecast(sc.read("hourly.csv"), daily=True).daily().to_frame()
        """
        return Forecast.from_data(compute_daily_forecast(self))

    def events(self, *events: str) -> pd.DataFrame:
        """Compute the probability of each binary event, or the distribution of each quantity.

        Parameters
        ----------
        *events : str
            Expressions such as `MinTemp<0`, `any(MinTemp<0, 3d)` or `sum(Rainfall)`.

        Returns
        -------
        pandas.DataFrame
            One row for each event, station, origin and period.

        Examples
        --------
        >>> sc.demo().events("any(temp_min<0, 3d)", "sum(precipitation)")
        """
        return evaluate_events(self, *events)
