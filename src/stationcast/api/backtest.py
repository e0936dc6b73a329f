"""The public `backtest` and its result."""

from dataclasses import replace
from typing import Any, Self

from stationcast.api.facade import PublicObject, wrap_result
from stationcast.api.forecast import Forecast
from stationcast.evaluation import results
from stationcast.evaluation.backtest import backtest as run_backtest


class Backtest(PublicObject, results.Backtest):
    """Forecasts from many past origins, with the observations and their scores.

    Attributes
    ----------
    models : tuple of str
        The labels of the requested models and external tables.
    forecasts : dict of str to Forecast
        By label, their forecasts and then those of the baselines.
    observed : ndarray
        Station × origin × lead × variable. Gaps are NaN, and are never imputed or scored.
    tolerances : ndarray
        For each variable, the largest absolute error that the `accuracy` score accepts.
    failures : dict of str to Note
        By station, why it has no forecasts.
    notes : tuple of Note
        Warnings and remarks.

    Examples
    --------
    >>> result = sc.backtest(sc.sample(), ["arima", "var"])
    >>> result.scores(), result.ranking()
    """

    @classmethod
    def from_data(cls, data: Any) -> Self:
        forecasts = {label: Forecast.from_data(arrays) for label, arrays in data.forecasts.items()}
        return super().from_data(replace(data, forecasts=forecasts))


backtest = wrap_result(Backtest, run_backtest)
