"""Forecast tables and user-defined models, aligned to the cases of a backtest."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stationcast.data import units
from stationcast.data.observations import Observations
from stationcast.evaluation.metrics import DECILES
from stationcast.evaluation.origins import find_first_origin
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.io.containers import Source
from stationcast.io.forecast_table import AlignedForecasts, read_forecasts
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.numerics.quantiles import (
    MEDIAN_INDEX,
    interpolate_to_standard_levels,
    unwrap_angles,
)
from stationcast.utils.errors import InvalidOptionError, MismatchError, format_list
from stationcast.utils.notes import Note
from stationcast.utils.progress import log_progress

ComparisonSources: TypeAlias = Source | Sequence[Source | AlignedForecasts] | None
_MIN_TRAINING_FRACTION = 0.4  # of the rows, which by default precede the first external origin


@runtime_checkable
class Forecaster(Protocol):
    """A user-defined model for `backtest`.

    It may also have a `label`, and a method `fit(history)`, which is called once for each station
    with its training rows, before that station's forecasts.

    Examples
    --------
    >>> class LastValue:
    ...     def predict(self, history, horizon, levels):
    ...         return [history.ffill().iloc[-1]] * horizon
    >>> sc.backtest(sc.sample(), LastValue()).scores()
    """

    def predict(self, history: pd.DataFrame, horizon: int, levels: Sequence[float]) -> ArrayLike:
        """Forecast one station from one origin.

        Parameters
        ----------
        history : pandas.DataFrame
            Checked observations up to the origin, as time × variable, with NaN for gaps.
            ``history.attrs["station"]`` names the station.
        horizon : int
            The number of steps to forecast.
        levels : sequence of float
            The probabilities of the quantiles to return.

        Returns
        -------
        array_like
            Lead × variable × level quantiles, or lead × variable point forecasts.
        """


def to_list(value: object) -> list[Any]:
    """Convert an argument that is None, one item, or a list or tuple of items."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


class ExternalForecasts(NamedTuple):
    """The tables given as `compare`. By default a backtest covers the cases that they cover."""

    tables: tuple[AlignedForecasts, ...]

    @classmethod
    def read_tables(
        cls, compare: ComparisonSources, observations: Observations
    ) -> ExternalForecasts:
        tables = []
        for source in to_list(compare):
            if isinstance(source, AlignedForecasts):
                tables.append(source)
            else:
                tables.extend(read_forecasts(source, observations))
        return cls(tuple(tables))

    def __bool__(self) -> bool:
        return bool(self.tables)

    @property
    def horizon(self) -> int | None:
        return max((int(table.leads.max()) for table in self.tables), default=None)

    @property
    def origins(self) -> Array:
        return np.unique(np.concatenate([table.origins for table in self.tables]))

    def _collect_names(self, column: str) -> set[str]:
        return {name for table in self.tables for name in getattr(table, column)}

    def filter_names(self, names: Sequence[str], column: str) -> list[str] | None:
        """Return the `names` in any table's `column`, "stations" or "variables", or else None."""
        table_names = self._collect_names(column)
        return [name for name in names if name in table_names] or None

    def describe_unknown_names(
        self, stations: Collection[str], variables: Collection[str]
    ) -> list[Note]:
        """Return a note on the names that only the tables have, which may be typos."""
        unknown_names = self._collect_names("stations") - set(stations)
        unknown_names |= self._collect_names("variables") - set(variables)
        if not unknown_names:
            return []
        listing = format_list(sorted(map(repr, unknown_names)), 5)
        text = f"The record has no {listing}, so those outside forecasts are not scored."
        return [Note("not_compared", text)]

    def find_first_origin(self, observations: Observations) -> int:
        """Return the tables' first origin that leaves enough training rows."""
        grid = observations.grid
        origins = self.origins
        min_origin = find_first_origin(observations, training_fraction=_MIN_TRAINING_FRACTION)
        usable_origins = origins[origins >= min_origin]
        if not len(usable_origins) or usable_origins[0] >= grid.length - 1:
            raise MismatchError(
                f"The outside forecasts' origins run from {grid.label(origins[0])} to "
                f"{grid.label(origins[-1])}, and the record from {grid.label(0)} to "
                f"{grid.label(grid.length - 1)}. Training needs rows before those origins, "
                "and scoring needs rows after them."
            )
        return int(usable_origins[0])


def _build_forecast_like(
    template: ForecastArrays, label: str, levels: Array, quantiles: Array, mean: Array | None = None
) -> ForecastArrays:
    """Build a forecast from `quantiles`, station × origin × lead × variable × `levels`.

    One level gives a point forecast. A missing `mean` is replaced by the median.
    """
    centres = quantiles[..., len(levels) // 2, None]
    quantiles = np.sort(unwrap_angles(quantiles, centres, template.circular_mask[:, None]), axis=-1)
    quantiles[np.isnan(quantiles).any(axis=-1)] = np.nan
    bounds = np.array(
        [
            (-np.inf, np.inf) if variable.is_circular else variable.bounds
            for variable in template.variables
        ]
    )
    # Extrapolated tails are clipped to the physical bounds. Given quantiles stay unchanged.
    quantile_values = interpolate_to_standard_levels(levels, quantiles).clip(
        np.fmin(bounds[:, :1], quantiles[..., :1]), np.fmax(bounds[:, 1:], quantiles[..., -1:])
    )
    median = quantile_values[..., MEDIAN_INDEX]
    return replace(
        template,
        model=label,
        mean=median if mean is None else np.where(np.isnan(mean + median), median, mean),
        nonzero_probability=np.ones(median.shape),
        quantile_values=quantile_values,
        base_mean=None,
        raw_guidance=None,
        unguided=None,
        notes=(),
        is_probabilistic=len(levels) > 1,
    )


def align_external_forecasts(
    template: ForecastArrays, external: AlignedForecasts
) -> ForecastArrays:
    """Put a table on the cases and units of `template`, with NaN where it has no forecast."""
    station_indices = pd.Index(template.stations).get_indexer(external.stations)
    variable_indices = pd.Index(template.names).get_indexer(external.variables)
    origin_indices = pd.Index(template.origins).get_indexer(external.origins)
    is_matched = (station_indices >= 0) & (variable_indices >= 0) & (origin_indices >= 0)
    is_matched &= external.leads <= template.horizon
    if not is_matched.any():
        grid = template.grid
        raise MismatchError(
            f"No forecast by {external.label} is for this backtest's stations, variables and "
            f"origins. Those run from {grid.label(template.origins[0])} to "
            f"{grid.label(template.origins[-1])}, and its own from "
            f"{grid.label(external.origins.min())} to {grid.label(external.origins.max())}."
        )
    table_values = np.column_stack([external.quantiles, external.mean])
    for index, unit in set(zip(variable_indices[is_matched].tolist(), external.units[is_matched])):
        variable = template.variables[index]
        if not (unit and variable.unit):
            continue
        if not units.is_convertible(unit, variable.unit):
            raise MismatchError(
                f"{external.label} gives {variable.name} in {unit}, "
                f"and the record has it in {variable.unit}."
            )
        row_mask = (variable_indices == index) & (external.units == unit)
        table_values[row_mask] = units.convert_values(table_values[row_mask], unit, variable.unit)
    # A missing-value sentinel, such as -999, lies far outside the plausible range.
    plausible_ranges = np.array([variable.plausible_range for variable in template.variables])
    low, high = plausible_ranges[variable_indices].T[..., None]
    margin = np.where(np.isfinite(high - low), high - low, 90)
    table_values[(table_values < low - margin) | (table_values > high + margin)] = np.nan
    values = np.full((*template.mean.shape, table_values.shape[1]), np.nan)
    case_indices = (station_indices, origin_indices, external.leads - 1, variable_indices)
    values[tuple(indices[is_matched] for indices in case_indices)] = table_values[is_matched]
    return _build_forecast_like(
        template, external.label, external.levels, values[..., :-1], values[..., -1]
    )


def _build_history_frame(template: ForecastArrays, station: str) -> pd.DataFrame:
    """Return the checked observations of `station` up to the last origin, as time × variable."""
    recent = template.get_recent_observations(station)
    assert recent is not None
    row_indices = np.arange(template.origins[-1] + 1)
    columns = {
        variable.name: recent.get_readings(station, variable, template.grid, row_indices)
        for variable in template.variables
    }
    history = pd.DataFrame(columns, template.grid.to_timestamps(row_indices).rename("time"))
    history.attrs["station"] = station
    return history


def run_forecaster(template: ForecastArrays, label: str, forecaster: Forecaster) -> ForecastArrays:
    """Call `forecaster` for each case of `template`, with a copy of the rows up to the origin."""
    point_shape = template.mean.shape[2:]
    quantile_shape = (*point_shape, len(DECILES))
    quantiles = np.full((*template.mean.shape, len(DECILES)), np.nan)
    is_probabilistic = False
    for station_index, station in enumerate(template.stations):
        history = _build_history_frame(template, station)
        first_row = int(has_any_value(history.to_numpy(), 1).argmax())
        origin_indices = np.flatnonzero(has_any_value(template.mean[station_index], (1, 2)))
        for origin_index in origin_indices:
            origin = template.origins[origin_index]
            log_progress(f"Backtesting {label} from {template.grid.label(origin)}")
            past_rows = history.iloc[first_row : origin + 1]
            if origin_index == origin_indices[0] and hasattr(forecaster, "fit"):
                forecaster.fit(past_rows.copy())
            prediction = np.asarray(
                forecaster.predict(past_rows.copy(), template.horizon, DECILES.tolist()), float
            )
            if prediction.shape not in (point_shape, quantile_shape):
                raise InvalidOptionError(
                    f"{label} returned an array of shape {prediction.shape}. It must be "
                    f"lead × variable × level, {quantile_shape}, or lead × variable, for: "
                    f"{format_list(template.names)}."
                )
            quantiles[station_index, origin_index] = prediction.reshape(*point_shape, -1)
            is_probabilistic |= prediction.ndim == 3
    if is_probabilistic:
        return _build_forecast_like(template, label, DECILES, quantiles)
    return _build_forecast_like(template, label, np.array([0.5]), quantiles[..., :1])
