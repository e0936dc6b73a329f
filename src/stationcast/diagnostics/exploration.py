"""Exploratory tables: statistics, gaps, cycles, correlations, stationarity and trends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stationcast.data.observations import Observations, check_observations_type
from stationcast.diagnostics.correlation import compute_autocorrelations, compute_cross_correlations
from stationcast.diagnostics.decomposition import (
    Components,
    compute_component_strength,
    decompose_series,
)
from stationcast.diagnostics.trend import Trend, fit_linear_trend
from stationcast.numerics.arrays import (
    Array,
    find_true_runs,
    has_any_value,
)
from stationcast.qc.cleaning import clean
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import InsufficientDataError, InvalidOptionError, find_name_index
from stationcast.utils.limits import MIN_ROW_COUNT
from stationcast.utils.notes import Option

TABLE_NAMES = (
    "summary",
    "gaps",
    "seasonality",
    "decomposition",
    "autocorrelation",
    "cross_correlation",
    "stationarity",
    "trends",
)


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(DisplayMixin):
    """Exploratory tables, each computed on first access. `explore` creates this.

    Directions appear in `summary` and `gaps` only.

    Attributes
    ----------
    observations : Observations
        The values that are explored.
    lags : int
        The longest lag of the correlations, in steps.
    adf_lags : int or None
        The number of lags in the ADF test, or None for the default.
    trend : bool
        Whether the stationarity tests include a linear trend.
    """

    observations: Observations
    lags: int
    adf_lags: int | None = None
    trend: bool = True

    @cached_property
    def noncircular_observations(self) -> Observations:
        observations = self.observations
        variable_indices = [
            variable_index
            for variable_index, variable in enumerate(observations.variables)
            if not variable.is_circular
        ]
        return observations.select_indices(range(len(observations.stations)), variable_indices)

    @cached_property
    def components(self) -> list[Components]:
        return [
            decompose_series(values, self.observations.grid)
            for values in self.noncircular_observations.values
        ]

    def _build_table(
        self, observations: Observations, build_columns: Callable[[int, int], dict[str, Any]]
    ) -> pd.DataFrame:
        """Concatenate `build_columns(station_index, variable_index)` over the non-empty series."""
        column_groups = [
            {
                "station": observations.stations[station_index],
                "variable": observations.names[variable_index],
                **build_columns(station_index, variable_index),
            }
            for station_index, variable_index in zip(
                *np.nonzero(has_any_value(observations.values, 1))
            )
        ]
        return _concat_columns(column_groups)

    def _get_series(self, station_index: int, variable_index: int) -> dict[str, Array]:
        values = self.noncircular_observations.values[station_index, :, variable_index]
        components = self.components[station_index]
        return {
            "readings": values,
            "anomalies": values
            - components.yearly[:, variable_index]
            - components.daily[:, variable_index],
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each series' count, missing fraction, mean, standard deviation and quartiles."""

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            values = self.observations.values[station_index, :, variable_index]
            variable = self.observations.variables[variable_index]
            observed = values[~np.isnan(values)]
            row = {
                "unit": variable.unit,
                "n": len(observed),
                "missing": 1 - len(observed) / len(values),
            }
            quantiles = dict(
                zip(
                    ("min", "q25", "median", "q75", "max"),
                    np.percentile(observed, range(0, 101, 25)),
                )
            )
            if variable.is_circular:
                mean = np.angle(np.exp(1j * np.radians(observed)).mean(), deg=True) % 360
                return row | {"mean": mean, "sd": np.nan} | dict.fromkeys(quantiles, np.nan)
            return (
                row
                | {"mean": observed.mean(), "sd": observed.std(ddof=min(len(observed) - 1, 1))}
                | quantiles
            )

        return self._build_table(self.observations, build_columns)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Every gap, longest first."""

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            start_rows, stop_rows = find_true_runs(
                np.isnan(self.observations.values[station_index, :, variable_index])
            )
            return {"first": start_rows, "last": stop_rows - 1, "steps": stop_rows - start_rows}

        gaps = self._build_table(self.observations, build_columns)
        to_timestamps = self.observations.grid.to_timestamps
        gaps = gaps.assign(
            **{column: to_timestamps(gaps[column].to_numpy()) for column in ("first", "last")}
        )
        return gaps.sort_values("steps", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def seasonality(self) -> pd.DataFrame:
        """Each component's strength from 0 to 1, and each cycle's range."""

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            trend, yearly, daily, remainder = (
                component[:, variable_index] for component in self.components[station_index]
            )
            components = {"yearly": yearly, "daily": daily, "trend": trend}
            strengths = {
                f"{name}_strength": float(compute_component_strength(component, remainder))
                for name, component in components.items()
            }
            return strengths | {"yearly_range": np.ptp(yearly), "daily_range": np.ptp(daily)}

        return self._build_table(self.noncircular_observations, build_columns)

    @cached_property
    def decomposition(self) -> pd.DataFrame:
        """Each observation's trend, yearly, daily and remainder components."""

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            components = {
                name: component[:, variable_index]
                for name, component in self.components[station_index]._asdict().items()
            }
            row_indices = np.arange(self.observations.grid.length)
            return {
                "time": row_indices,
                "observed": self.noncircular_observations.values[station_index, :, variable_index],
                **components,
            }

        frame = self._build_table(self.noncircular_observations, build_columns)
        if not len(frame):
            return frame
        return frame.assign(time=self.observations.grid.to_timestamps(frame["time"].to_numpy()))

    @cached_property
    def autocorrelation(self) -> pd.DataFrame:
        """The ACF and PACF of observations and anomalies, with the 95% bound of white noise."""
        from statsmodels.tsa.stattools import levinson_durbin

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            columns: dict[str, Any] = {"lag": np.arange(1, self.lags + 1)}
            for prefix, series in zip(
                ("", "anomaly_"), self._get_series(station_index, variable_index).values()
            ):
                acf = compute_autocorrelations(series, self.lags)
                with np.errstate(all="ignore"):
                    pacf = levinson_durbin(acf, self.lags, isacov=True)[2]
                columns |= {f"{prefix}acf": acf[1:], f"{prefix}pacf": np.clip(pacf[1:], -1, 1)}
            return columns | {"bound": 1.96 / np.sqrt((~np.isnan(series)).sum())}

        return self._build_table(self.noncircular_observations, build_columns)

    @cached_property
    def cross_correlation(self) -> pd.DataFrame:
        """The correlation of `variable`'s anomaly with that of `other`, `lag` steps later."""
        max_lag = min(self.lags, 7)
        names = np.array(self.noncircular_observations.names, object)
        anomalies = (components.trend + components.remainder for components in self.components)
        correlations = [compute_cross_correlations(values, max_lag) for values in anomalies]

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            other_indices = np.flatnonzero(np.arange(len(names)) != variable_index)
            return {
                "other": np.repeat(names[other_indices], max_lag + 1),
                "lag": np.tile(np.arange(max_lag + 1), len(other_indices)),
                "correlation": correlations[station_index][
                    :, variable_index, other_indices
                ].T.ravel(),
            }

        return self._build_table(self.noncircular_observations, build_columns).dropna()

    @cached_property
    def stationarity(self) -> pd.DataFrame:
        """The ADF and KPSS tests of observations and anomalies."""
        from stationcast.diagnostics.stationarity import run_stationarity_tests

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            series_by_name = self._get_series(station_index, variable_index)
            rows = [
                run_stationarity_tests(series, self.adf_lags, self.trend)
                for series in series_by_name.values()
            ]
            return {"series": list(series_by_name)} | {
                key: [row[key] for row in rows] for key in rows[0]
            }

        return self._build_table(self.noncircular_observations, build_columns)

    @cached_property
    def trends(self) -> pd.DataFrame:
        """The change per decade with its 95% interval, for series of three years or more."""

        def build_columns(station_index: int, variable_index: int) -> dict[str, Any]:
            trend = fit_linear_trend(
                self._get_series(station_index, variable_index)["anomalies"], self.observations.grid
            )
            values = trend._asdict() if trend else dict.fromkeys(Trend._fields, np.nan)
            return {"unit": self.noncircular_observations.variables[variable_index].unit} | values

        trends = self._build_table(self.noncircular_observations, build_columns)
        return trends.dropna(subset="per_decade", ignore_index=True) if len(trends) else trends

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the table `name`, which is one of `TABLE_NAMES`."""
        name = "trends" if name.lower() == "trend" else name.replace("-", "_")
        return getattr(self, TABLE_NAMES[find_name_index(name, TABLE_NAMES, "table")])

    def select_stations(self, stations: Sequence[str]) -> Exploration:
        return (
            self
            if tuple(stations) == self.observations.stations
            else replace(self, observations=self.observations.select(stations))
        )

    def _build_overview_table(self) -> pd.DataFrame:
        return self.summary

    def __repr__(self) -> str:
        return f"<Exploration of {self.observations.describe()}>"


def explore(
    observations: Observations,
    *,
    stations: NameSelection = None,
    variables: NameSelection = None,
    lags: int | None = None,
    adf_lags: int | None = None,
    trend: bool = True,
    plain: bool = False,
) -> Exploration:
    """Compute tables of statistics, gaps, cycles, correlations, stationarity and trends.

    Parameters
    ----------
    observations : Observations
        The result of `read`.
    stations, variables : str or sequence of str, optional
        What to explore. By default, all.
    lags : int, optional
        The longest lag of the correlations, from 1 to 2000 steps. The default is two days of steps,
        limited to between 30 and 300.
    adf_lags : int, optional
        The number of lags in the ADF test, up to 200. The default is the cube root of the number of
        observations.
    trend : bool, default True
        Whether the stationarity tests include a linear trend besides the constant.
    plain : bool, default False
        Explore the values as given. Otherwise quality control first removes wrong values.

    Returns
    -------
    Exploration
        Its attributes `summary`, `gaps`, `seasonality`, `decomposition`, `autocorrelation`,
        `cross_correlation`, `stationarity` and `trends` are DataFrames, keyed by the columns
        `station` and `variable`.

    Examples
    --------
    >>> import stationcast as sc
    >>> exploration = sc.explore(sc.read("seattle.csv"), variables="temp_max")
    >>> verdicts = exploration.stationarity[["series", "verdict"]]
    """
    check_observations_type(observations)
    if lags is None:
        lags = int(np.clip(2 * observations.grid.rows_per_day, 30, 300))
    if not (1 <= lags <= 2000 and 0 <= (adf_lags or 0) <= 200):
        raise InvalidOptionError(
            f"The lags are out of range: lags={lags}, adf_lags={adf_lags}.",
            "{} runs from 1 to 2000, and {} from 0 to 200.",
            Option("lags"),
            Option("adf_lags"),
        )
    if not plain:
        observations = clean(
            observations, stations=stations, variables=variables, fill="none"
        ).checked
    selected = observations.select(stations, variables)
    selected = replace(selected, values=selected.accepted_values)
    if has_any_value(selected.values, (0, 2)).sum() < MIN_ROW_COUNT:
        raise InsufficientDataError(f"Too few rows to explore: give at least {MIN_ROW_COUNT}.")
    return Exploration(selected, min(lags, selected.grid.length // 2), adf_lags, trend)


def _concat_columns(column_groups: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Concatenate dictionaries of columns into one table, broadcasting scalar values."""
    columns: dict[str, list[Array]] = {"station": [], "variable": []}
    for column_group in column_groups:
        row_count = next((len(value) for value in column_group.values() if np.ndim(value)), 1)
        for name, value in column_group.items():
            array = np.asarray(value, object if isinstance(value, str) else None)
            columns.setdefault(name, []).append(np.broadcast_to(array, row_count))
    return pd.DataFrame(
        {name: np.concatenate(arrays) if arrays else [] for name, arrays in columns.items()}
    )
