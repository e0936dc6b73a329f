"""Forecast distributions as arrays, with selection, concatenation and export."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stationcast.data.clock_inference import infer_station_clock
from stationcast.data.grid import Grid, StepsOrDuration
from stationcast.data.name_resolution import resolve_name_indices, resolve_target_indices
from stationcast.data.order_constraints import (
    enforce_order_by_averaging,
    enforce_order_by_maximum,
    split_pairs,
)
from stationcast.data.station import Station
from stationcast.data.station_clock import StationClock
from stationcast.data.variable import UnitSystem, Variable, compute_unit_conversion
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.forecasts.sampling import Ranks, sample_paths
from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import MEAN_WEIGHTS, interpolate_quantiles, wrap_angle
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import InvalidOptionError, format_list
from stationcast.utils.notes import Note, Option
from stationcast.utils.timezones import parse_timezone

if TYPE_CHECKING:
    import xarray

DEFAULT_PERCENTILES = (5, *range(10, 100, 10), 95)
_ARRAY_FIELDS = ("mean", "nonzero_probability", "quantile_values", "base_mean", "raw_guidance")


@dataclass(frozen=True, eq=False, repr=False)
class ForecastArrays(DisplayMixin):
    """Forecast distributions, as station × origin × lead × variable, with NaN where missing.

    A value is nonzero with `nonzero_probability`. Given that, its distribution is
    `quantile_values`, whose extra last axis has one entry for each of `QUANTILE_LEVELS`.
    """

    model: str
    stations: tuple[str, ...]
    variables: tuple[Variable, ...]
    grid: Grid
    origins: Array  # grid rows
    mean: Array
    nonzero_probability: Array
    quantile_values: Array
    ranks: Array  # station × path × lead × variable: the Schaake shuffle's template
    ordered_pairs: tuple[Array, ...]  # by station: variable pairs that must stay in order
    base_mean: Array | None = None  # the hybrid's mean without its correction
    raw_guidance: Array | None = None  # the uncorrected NWP multi-model mean
    notes: tuple[Note, ...] = ()
    verdict: pd.DataFrame | None = None  # the fitted model's holdout scores
    untried: Note | None = None  # why the requested holdout backtest did not run
    failures: Mapping[str, Note] = field(default_factory=dict)  # why each station is missing
    recent: tuple[RecentObservations, ...] = ()
    unguided: ForecastArrays | None = None  # in a guided backtest, the forecast without guidance
    station_metadata: Mapping[str, Station] = field(default_factory=dict)  # by name, where known
    issue_times: pd.DatetimeIndex | None = None  # the origins' times, where they lie within a step
    is_probabilistic: bool = True  # false for a point forecast
    # By station, the zone or offset of naive timestamps, as inferred from guidance.
    file_timezones: Mapping[str, str] = field(default_factory=dict)

    @property
    def horizon(self) -> int:
        return int(self.mean.shape[2])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def circular_mask(self) -> Array:
        return np.array([variable.is_circular for variable in self.variables])

    @property
    def target_rows(self) -> Array:
        """The grid row that each forecast is valid for, as origin × lead."""
        return self.origins[:, None] + np.arange(1, self.horizon + 1)

    @property
    def chance_of_any(self) -> Array:
        """P(value > 0) for intermittent variables such as rain, and NaN for the others."""
        is_intermittent = [variable.is_intermittent for variable in self.variables]
        # A gauge that has never recorded rain has all-zero quantiles, and so probability 0.
        return np.where(
            is_intermittent, self.nonzero_probability * (self.quantile_values[..., -1] > 0), np.nan
        )

    @property
    def nonzero_mean(self) -> Array:
        """The expected value, given that it is nonzero.

        This is not `mean / nonzero_probability`, since a baseline's `mean` is its point forecast.
        """
        return np.asarray(self.quantile_values @ MEAN_WEIGHTS)

    @property
    def origin_times(self) -> pd.DatetimeIndex:
        """The time of the last observation that each forecast used."""
        return (
            self.grid.to_timestamps(self.origins) if self.issue_times is None else self.issue_times
        )

    @property
    def origin_label(self) -> str:
        if self.issue_times is None:
            return self.grid.label(self.origins[-1])
        return str(self.issue_times[-1].isoformat(" ", "minutes"))

    @cached_property
    def _recent_by_station(self) -> dict[str, RecentObservations]:
        return {
            name: recent for recent in self.recent[::-1] for name in recent.observations.stations
        }

    def get_recent_observations(self, station: str) -> RecentObservations | None:
        """Return the observations of `station` that precede the origins, if any were kept."""
        return self._recent_by_station.get(station)

    def get_station(self, name: str) -> Station:
        """Return the station's location and time zone, as far as they are known."""
        return self.station_metadata.get(name, Station(name)).resolve_timezone()

    def infer_clock(self, name: str) -> StationClock:
        """Return a station's local clock, inferred from the rows up to the first origin.

        Raise `AmbiguousInputError` as `infer_station_clock` does.
        """
        zone = self.get_station(name).zone
        recent = self.get_recent_observations(name)
        if name in self.file_timezones:
            offset, file_zone, _ = parse_timezone(self.file_timezones[name], self.grid.start)
            return StationClock(self.grid, zone, None if file_zone else offset)
        if recent is None or not self.grid.is_subdaily:
            return StationClock(self.grid, zone)
        history = recent.observations
        if recent.full_history is not None and recent.full_history.variables:
            history = recent.full_history
        last_row = history.grid.find_rows(self.grid.to_seconds(self.origins[0]))
        history = history.cut(0, int(np.clip(last_row + 1, 1, history.grid.length)))
        clock = infer_station_clock(replace(history, station_metadata=self.station_metadata), name)
        return replace(clock, grid=self.grid)

    def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """Compute quantiles of each forecast distribution.

        Parameters
        ----------
        levels : array_like
            Probabilities strictly between 0 and 1, such as ``[0.01, 0.5, 0.99]``.

        Returns
        -------
        ndarray
            Station × origin × lead × variable × level. A direction's quantiles run clockwise,
            through north.

        Raises
        ------
        InvalidOptionError
            If a level is outside that range, as a percentage is.

        Examples
        --------
        >>> bounds = forecast.quantiles([0.1, 0.9])
        """
        values = interpolate_quantiles(
            self.quantile_values, self.nonzero_probability, _validate_levels(levels)
        )
        for station_index, pairs in enumerate(self.ordered_pairs):
            enforce_order_by_maximum(
                values[station_index],
                split_pairs(pairs, self.nonzero_probability[station_index])[1],
                axis=2,
            )
        values[..., self.circular_mask, :] %= 360
        return values

    def add_offsets(self, offsets: Array) -> ForecastArrays:
        """Return a copy with `offsets` (station × origin × variable) added at every lead."""
        if not offsets.any():
            return self
        offsets = offsets[:, :, None]
        mean = self.mean + offsets
        quantile_values = self.quantile_values + offsets[..., None]
        for station_index, pairs in enumerate(self.ordered_pairs):
            enforce_order_by_averaging(mean[station_index], pairs, axis=2)
            enforce_order_by_averaging(
                quantile_values[station_index],
                split_pairs(pairs, self.nonzero_probability[station_index])[0],
                axis=2,
            )
        return replace(
            self,
            mean=mean,
            quantile_values=quantile_values,
            base_mean=None if self.base_mean is None else self.base_mean + offsets,
            unguided=self.unguided and self.unguided.add_offsets(offsets[:, :, 0]),
        )

    def merge_where(self, other: ForecastArrays, mask: Array) -> ForecastArrays:
        """Return a copy that takes its values from `other` where `mask` is true."""
        mean = np.where(mask, other.mean, self.mean)
        nonzero_probability = np.where(mask, other.nonzero_probability, self.nonzero_probability)
        quantile_values = np.where(mask[..., None], other.quantile_values, self.quantile_values)
        for station_index, pairs in enumerate(self.ordered_pairs):
            enforce_order_by_averaging(mean[station_index], pairs, axis=2)
            enforce_order_by_averaging(
                quantile_values[station_index],
                split_pairs(pairs, nonzero_probability[station_index])[0],
                axis=2,
            )
        base_mean = (
            None
            if self.base_mean is None or other.base_mean is None
            else np.where(mask, other.base_mean, self.base_mean)
        )
        return replace(
            self,
            mean=mean,
            nonzero_probability=nonzero_probability,
            quantile_values=quantile_values,
            base_mean=base_mean,
        )

    def to_raw_guidance_forecast(self) -> ForecastArrays:
        """Return the uncorrected NWP multi-model mean as a point forecast."""
        raw_mean = (
            np.full(self.mean.shape, np.nan) if self.raw_guidance is None else self.raw_guidance
        )
        quantile_values = np.broadcast_to(raw_mean[..., None], self.quantile_values.shape)
        return replace(
            self,
            mean=raw_mean,
            nonzero_probability=np.ones_like(raw_mean),
            quantile_values=quantile_values,
            base_mean=None,
            notes=(),
            is_probabilistic=False,
        )

    def insert_empty_origins(self, origins: Array) -> ForecastArrays:
        """Return a copy with the earlier `origins` prepended, and NaN forecasts for them."""
        empty_arrays: dict[str, Any] = {
            name: np.full((len(array), len(origins), *array.shape[2:]), np.nan)
            for name in _ARRAY_FIELDS
            if (array := getattr(self, name)) is not None
        }
        empty_arrays["nonzero_probability"][:] = 1
        return concat_forecast_origins(
            [replace(self, origins=origins, unguided=None, **empty_arrays), self]
        )

    def select_origins(self, origin_indices: Array) -> ForecastArrays:
        """Return the forecasts from the origins at `origin_indices`."""
        arrays: dict[str, Any] = {
            name: array[:, origin_indices]
            for name in _ARRAY_FIELDS
            if (array := getattr(self, name)) is not None
        }
        issue_times = None if self.issue_times is None else self.issue_times[origin_indices]
        return replace(
            self,
            origins=self.origins[origin_indices],
            issue_times=issue_times,
            unguided=None,
            **arrays,
        )

    def select_by_index(
        self,
        station_indices: Sequence[int],
        variable_indices: Sequence[int] | None = None,
        horizon: int | None = None,
    ) -> ForecastArrays:
        """Return the stations and variables at these indices, up to `horizon` steps ahead."""
        selected_indices = list(
            range(len(self.variables)) if variable_indices is None else variable_indices
        )
        arrays = {
            name: array[list(station_indices), :, :horizon].take(selected_indices, axis=3)
            for name in (*_ARRAY_FIELDS, "ranks")
            if (array := getattr(self, name)) is not None
        }
        pairs = [
            [
                list(map(selected_indices.index, pair))
                for pair in self.ordered_pairs[station_index].tolist()
                if set(pair) <= set(selected_indices)
            ]
            for station_index in station_indices
        ]
        names = [self.names[variable_index] for variable_index in selected_indices]
        verdict = self.verdict
        if verdict is not None:
            verdict = verdict[verdict["variable"].isin(names)]
        return replace(
            self,
            stations=tuple(self.stations[station_index] for station_index in station_indices),
            variables=tuple(self.variables[variable_index] for variable_index in selected_indices),
            ordered_pairs=tuple(
                np.array(station_pairs, int).reshape(-1, 2) for station_pairs in pairs
            ),
            verdict=verdict,
            unguided=self.unguided
            and self.unguided.select_by_index(station_indices, variable_indices, horizon),
            **arrays,
        )

    def select(
        self,
        stations: NameSelection = None,
        variables: NameSelection = None,
        horizon: StepsOrDuration | None = None,
    ) -> ForecastArrays:
        """Select stations, variables and leads.

        Parameters
        ----------
        stations, variables : str or sequence of str, optional
            Names, or kinds of variable such as ``"rain"``. The default is all.
        horizon : int or str, optional
            A step count or a duration, up to the forecast's own horizon.

        Returns
        -------
        Forecast
            A copy with the same axes, each limited to the selection.

        Examples
        --------
        >>> frost_forecast = forecast.select(variables="temperature", horizon="2d")
        """
        step_count = self.horizon if horizon is None else self.grid.count_steps(horizon, "horizon")
        if step_count > self.horizon:
            raise InvalidOptionError(
                f"The model was fitted for {self.horizon} steps ahead, not {step_count}.",
                "Fit it again with that {}.",
                Option("horizon"),
            )
        return self.select_by_index(
            resolve_name_indices(stations, self.stations, "station"),
            None if variables is None else resolve_target_indices(variables, self.variables),
            step_count,
        )

    def sample_origin_paths(
        self,
        station_index: int,
        origin_index: int,
        variable_indices: list[int],
        ranks: Ranks | None = None,
    ) -> Array:
        """Return the sample paths of one station and origin, as variable × path × lead."""
        quantile_values = self.quantile_values[station_index, origin_index]
        nonzero_probability = self.nonzero_probability[station_index, origin_index]
        ranks = ranks or Ranks(self.ranks[station_index], self.ranks.shape[1])
        paths = sample_paths(
            quantile_values,
            nonzero_probability,
            ranks,
            self.ordered_pairs[station_index],
            variable_indices,
        )
        paths[self.circular_mask[variable_indices]] %= 360
        return paths

    def samples(self) -> Array:
        """Draw equally likely sample paths, joint across leads, variables and stations.

        Returns
        -------
        ndarray
            Station × origin × path × lead × variable, in each variable's unit.

        Examples
        --------
        >>> totals = forecast.samples().sum(axis=3)
        """
        shape = self.mean.shape
        variable_indices = list(range(len(self.variables)))
        paths = [
            self.sample_origin_paths(station_index, origin_index, variable_indices).transpose(
                1, 2, 0
            )
            for station_index, origin_index in np.ndindex(shape[:2])
        ]
        return np.reshape(paths, (*shape[:2], -1, *shape[2:]))

    def in_units(self, system: UnitSystem) -> ForecastArrays:
        """Convert the forecast and its verdict to a system of units.

        Parameters
        ----------
        system : {"native", "metric", "imperial"}
            A variable whose unit is unknown is unchanged.

        Returns
        -------
        Forecast
            The converted forecast, with the same axes.

        Examples
        --------
        >>> table = forecast.in_units("imperial").to_frame()
        """
        variables, factor, shift = compute_unit_conversion(system, self.variables)
        if variables == self.variables:
            return self
        verdict = self.verdict
        if verdict is not None:
            variable_indices = [self.names.index(name) for name in verdict["variable"]]
            scaled_scores = {
                name: verdict[name] * factor[variable_indices]
                for name in ("rmse", "mae", "crps", "tolerance")
            }
            verdict = verdict.assign(
                unit=[variables[index].unit for index in variable_indices],
                mse=scaled_scores["rmse"] ** 2,
                **scaled_scores,
            )
        return replace(
            self,
            verdict=verdict,
            variables=variables,
            mean=self.mean * factor + shift,
            quantile_values=self.quantile_values * factor[:, None] + shift[:, None],
            base_mean=None if self.base_mean is None else self.base_mean * factor + shift,
            raw_guidance=None if self.raw_guidance is None else self.raw_guidance * factor + shift,
            unguided=self.unguided and self.unguided.in_units(system),
        )

    def to_frame(self, details: bool = False, **extra_columns: Array) -> pd.DataFrame:
        """Return the forecast table.

        Parameters
        ----------
        details : bool
            Add the `chance` of any rain and, for the hybrid, the two parts of the mean: `arima`
            and `correction`.
        **extra_columns : ndarray
            Further columns, each as station × origin × lead × variable.

        Returns
        -------
        DataFrame
            One row for each station, variable, origin and lead that has a forecast, with its
            `mean` and the quantiles `q5` to `q95`.

        Examples
        --------
        >>> forecast.to_frame().to_csv("forecast.csv", index=False)
        """
        quantiles = np.moveaxis(self.quantiles(np.array(DEFAULT_PERCENTILES) / 100), -1, 0)
        columns = (
            {"mean": self.mean}
            | {
                f"q{percentile}": quantile
                for percentile, quantile in zip(DEFAULT_PERCENTILES, quantiles)
            }
            | extra_columns
        )
        if details:
            columns["chance"] = self.chance_of_any
        if details and self.base_mean is not None:
            correction = self.mean - self.base_mean
            columns["arima"] = self.base_mean
            columns["correction"] = np.where(self.circular_mask, wrap_angle(correction), correction)
        station_indices, variable_indices, origin_indices, lead_indices = np.nonzero(
            ~np.isnan(self.mean).transpose(0, 3, 1, 2)
        )
        values = {
            name: array[station_indices, origin_indices, lead_indices, variable_indices]
            for name, array in columns.items()
        }
        return pd.DataFrame(
            self.build_key_columns(station_indices, variable_indices, origin_indices, lead_indices)
            | values
        )

    def build_key_columns(
        self,
        station_indices: Array,
        variable_indices: Array,
        origin_indices: Array,
        lead_indices: Array,
    ) -> dict[str, Any]:
        """Return a table's key columns, given each row's index along each axis."""
        return {
            "station": np.array(self.stations, object)[station_indices],
            "variable": np.array(self.names, object)[variable_indices],
            "unit": np.array([variable.unit for variable in self.variables], object)[
                variable_indices
            ],
            "model": self.model,
            "origin": self.origin_times[origin_indices],
            "time": self.grid.to_timestamps(self.target_rows)[
                origin_indices * self.horizon + lead_indices
            ],
            "lead": lead_indices + 1,
        }

    def to_xarray(self) -> xarray.Dataset:
        """Return the forecast as an xarray Dataset.

        Returns
        -------
        Dataset
            `mean` is station × origin × lead × variable, and `quantiles` adds a `level` axis.
            The `clock` attribute says whether times are in UTC or on the file's clock.

        Examples
        --------
        >>> medians = forecast.to_xarray()["quantiles"].sel(level=0.5)
        """
        import xarray

        axes = ("station", "origin", "lead", "variable")
        levels = np.array(DEFAULT_PERCENTILES) / 100
        times = self.grid.to_timestamps(self.target_rows).to_numpy("datetime64[ns]")
        return xarray.Dataset(
            {"mean": (axes, self.mean), "quantiles": ((*axes, "level"), self.quantiles(levels))},
            {
                "station": list(self.stations),
                "origin": self.origin_times.to_numpy("datetime64[ns]"),
                "lead": np.arange(1, self.horizon + 1),
                "variable": list(self.names),
                "level": levels,
                "time": (("origin", "lead"), times.reshape(-1, self.horizon)),
                "unit": ("variable", [variable.unit for variable in self.variables]),
            },
            {
                "model": self.model,
                "clock": "UTC" if self.grid.display_timezone else "the file's own",
            },
        )

    def _build_overview_table(self) -> pd.DataFrame:
        return self.select_by_index([0]).to_frame()[
            ["station", "variable", "unit", "time", "mean", "q10", "q90"]
        ]

    def __repr__(self) -> str:
        return (
            f"<Forecast by {self.model} from {self.origin_label}, {self.horizon} steps ahead: "
            f"{format_list(self.stations, 4)}; {format_list(self.names)}>"
        )


def _validate_levels(levels: Sequence[float] | Array) -> Array:
    advice = "Give a list of fractions, such as [0.01, 0.5, 0.99] for 1%, 50% and 99%."
    try:
        fractions = np.atleast_1d(np.asarray(levels, float))
    except (TypeError, ValueError):
        raise InvalidOptionError(
            f"Quantile levels must be numbers, not {levels!r}.", advice
        ) from None
    if fractions.ndim != 1 or not len(fractions):
        raise InvalidOptionError(
            f"Quantile levels must be a non-empty flat list, not {levels!r}.", advice
        )
    if len(invalid := fractions[~((fractions > 0) & (fractions < 1))]):
        raise InvalidOptionError(
            "Quantile levels must lie strictly between 0 and 1, "
            f"not {format_list(f'{level:g}' for level in invalid)}.",
            advice,
        )
    return fractions


def _concat_fields(parts: Sequence[ForecastArrays], axis: int) -> dict[str, Any]:
    def get_array_or_nan(part: ForecastArrays, name: str) -> Array:
        array = getattr(part, name)
        return np.full(part.mean.shape, np.nan) if array is None else array

    field_names = [
        name for name in _ARRAY_FIELDS if any(getattr(part, name) is not None for part in parts)
    ]
    arrays = {
        name: np.concatenate([get_array_or_nan(part, name) for part in parts], axis)
        for name in field_names
    }
    return arrays | {"notes": tuple(dict.fromkeys(note for part in parts for note in part.notes))}


def _get_unguided_forecasts(parts: Sequence[ForecastArrays]) -> list[ForecastArrays]:
    return [part.unguided or part for part in parts]


def concat_forecast_stations(parts: Sequence[ForecastArrays]) -> ForecastArrays:
    if len(parts) == 1:
        return parts[0]
    stations = tuple(station for part in parts for station in part.stations)
    ranks = np.concatenate([part.ranks for part in parts])
    pairs = sum((part.ordered_pairs for part in parts), ())
    recent = sum((part.recent for part in parts), ())
    unguided = (
        concat_forecast_stations(_get_unguided_forecasts(parts))
        if any(part.unguided for part in parts)
        else None
    )
    return replace(
        parts[0],
        stations=stations,
        ranks=ranks,
        ordered_pairs=pairs,
        recent=recent,
        station_metadata={
            name: station for part in parts for name, station in part.station_metadata.items()
        },
        file_timezones={name: zone for part in parts for name, zone in part.file_timezones.items()},
        unguided=unguided,
        **_concat_fields(parts, 0),
    )


def concat_forecast_origins(parts: Sequence[ForecastArrays]) -> ForecastArrays:
    """Concatenate along origins. Use the first part's ranks, since later ones would leak data."""
    if len(parts) == 1:
        return parts[0]
    origins = np.concatenate([part.origins for part in parts])
    unguided = (
        concat_forecast_origins(_get_unguided_forecasts(parts))
        if any(part.unguided for part in parts)
        else None
    )
    return replace(parts[0], origins=origins, unguided=unguided, **_concat_fields(parts, 1))
