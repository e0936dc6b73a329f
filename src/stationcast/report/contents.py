"""The inputs of a report, which are all computed before it is rendered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.diagnostics.exploration import Exploration
from stationcast.evaluation.results import Backtest
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.models.base import Model
from stationcast.models.lstm.ensemble import LearningCurve
from stationcast.qc.cleaning import Cleaned
from stationcast.qc.health.results import Health


@dataclass(frozen=True)
class ModelDiagnostics:
    """One fitted model's summary tables and learning curves, for one station."""

    model: Model
    station: str
    variables: Sequence[Variable]
    tables: Mapping[str, pd.DataFrame]
    learning_curves: Sequence[LearningCurve]


@dataclass(frozen=True)
class ReportContents:
    observations: Observations  # the whole input; the other fields may cover a subset
    cleaned: Cleaned  # its first station is plotted
    cleaning_results: Sequence[Cleaned]  # these cover every station in the report
    health: Health | None
    exploration: Exploration | None
    model_diagnostics: Sequence[ModelDiagnostics]
    forecasts: Sequence[ForecastArrays]  # parallel to `model_diagnostics`, if neither is empty
    daily_forecasts: Sequence[ForecastArrays]  # aggregated from `forecasts`, if requested
    backtest: Backtest | None
    event_forecasts: Sequence[Mapping[str, ForecastArrays]]  # for each model, by event
    event_backtests: Mapping[str, Backtest]
    command: str
    credit: str

    @property
    def subject(self) -> tuple[str, Sequence[str]]:
        """The report's main subject, such as "forecast", and the stations that it covers."""
        if self.forecasts:
            return "forecast", self.forecasts[0].stations
        if self.backtest:
            return "backtest", self.backtest.primary_forecast.stations
        stations = [name for cleaned in self.cleaning_results for name in cleaned.observed.stations]
        return "sensors" if self.health else "record", stations
