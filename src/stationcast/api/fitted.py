"""The public `Fitted` and `load`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stationcast.api.forecast import Forecast
from stationcast.api.forecast_notes import find_stale_stations, iterate_forecast_notes
from stationcast.data.grid import YEAR, Grid, parse_duration
from stationcast.data.observations import Observations, ReadOptions, check_observations_type
from stationcast.data.reindex import concat_stations
from stationcast.data.station import Station
from stationcast.evaluation.holdout import is_verdict_stale, run_holdout_backtest, summarize_holdout
from stationcast.evaluation.results import Backtest
from stationcast.forecasts.arrays import concat_forecast_stations
from stationcast.io.local_time import copy_reference_locations
from stationcast.io.station_locations import LocationInput, SitesInput, resolve_station_metadata
from stationcast.models.base import Model
from stationcast.numerics.quantiles import QUANTILE_LEVELS
from stationcast.nwp.reader import GuidanceSources
from stationcast.parallel.executor import Workers
from stationcast.parallel.partition import Job
from stationcast.parallel.sources import to_station_network
from stationcast.pipeline.config import ForecastConfig
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.pipeline.fitted_network import FittedNetwork
from stationcast.pipeline.update_batch import UpdateBatch, prepare_update_batch
from stationcast.providers.geocoding import resolve_place_name
from stationcast.providers.guidance_loader import (
    GuidanceRequest,
    load_guidance,
    parse_guidance_request,
)
from stationcast.serialization.model_file import read_model, write_model
from stationcast.serialization.saved_model import SavedModel
from stationcast.utils.atomic_write import AtomicWriter, resolve_path
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import InvalidOptionError, find_name_index, format_list, make_error
from stationcast.utils.notes import Note, make_failure_note
from stationcast.utils.threads import limit_threads

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class SourceFile(NamedTuple):
    """The file that a model was loaded from, for detecting and merging concurrent updates."""

    path: Path
    version: tuple[int, int, int]
    observation_sets: tuple[Observations, ...]  # as they were when loaded


def _get_file_version(path: Path) -> tuple[int, int, int]:
    file_stat = path.stat()
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(DisplayMixin):
    """A fitted model with its observations and holdout scores, from `fit` or `load`.

    Attributes
    ----------
    verdict : pandas.DataFrame or None
        The holdout scores: one row for each variable, over all stations and leads.
    untried : Note or None
        Why there is no `verdict`, if one was requested.
    failures : dict of str to Note
        By station, why it could not be fitted.

    Examples
    --------
    >>> fitted = sc.fit(sc.sample().select(end="2015-12-20"))
    >>> fitted.update(sc.sample()).forecast()
    """

    config: ForecastConfig
    groups: tuple[FittedGroup, ...]
    failures: dict[str, Note]
    pending_observations: Observations | None = None  # of stations with too few rows for a fit
    holdout_row: int | None = None  # the last row at the time of the last holdout backtest
    verdict: pd.DataFrame | None = None
    untried: Note | None = None
    holdout: Backtest | None = None  # the backtest behind `verdict`; it is not saved
    update_notes: tuple[Note, ...] = ()  # from the last fit, update or load
    source_file: SourceFile | None = None

    @property
    def model(self) -> Model:
        """The model's settings."""
        return self.groups[0].pipeline.model

    @property
    def grid(self) -> Grid:
        """The time axis of the stored observations."""
        return self.groups[0].observations.grid

    @property
    def origin(self) -> pd.Timestamp:
        """The time of the last row, from which `forecast` starts."""
        return self.grid.to_timestamps(np.array([self.grid.length - 1]))[0]

    @property
    def read_options(self) -> ReadOptions:
        """The options that `read` reuses when it is given this model as `like`."""
        return self.groups[0].observations.read_options

    @property
    def stations(self) -> tuple[str, ...]:
        """The stations that are forecast."""
        return self.config.sort_stations(name for group in self.groups for name in group.stations)

    def station(self, name: str | None = None) -> Station:
        """Get a station's coordinates and time zone.

        Parameters
        ----------
        name : str, optional
            By default the first station.

        Returns
        -------
        Station
            With None for whatever is unknown.

        Examples
        --------
        >>> fitted.station().latitude
        """
        name = self.stations[0 if name is None else find_name_index(name, self.stations, "station")]
        return next(
            group.observations.station(name) for group in self.groups if name in group.stations
        )

    def forecast(
        self, max_age: str | timedelta | None = None, *, stations: NameSelection = None
    ) -> Forecast:
        """Forecast from the last row.

        Parameters
        ----------
        max_age : str or timedelta, optional
            A station whose last observation is older than this goes in `Forecast.failures`.
        stations : str or sequence of str, optional
            By default all.

        Returns
        -------
        Forecast
            On the axes station × origin × lead × variable, with one origin.

        Raises
        ------
        InputError
            Of kind "stale", if every station exceeds `max_age`.

        Examples
        --------
        >>> sc.load("station.stationcast").forecast(max_age="6h").to_frame()
        """
        forecast = concat_forecast_stations([group.build_forecast() for group in self.groups])
        if stations is not None or forecast.stations != self.stations:
            forecast = forecast.select(self.stations if stations is None else stations)
        stale = {}
        if max_age is not None:
            stale = find_stale_stations(self.groups, forecast.stations, parse_duration(max_age))
        if len(stale) == len(forecast.stations):
            raise make_error(stale[forecast.stations[0]])
        if stale:
            forecast = forecast.select([name for name in forecast.stations if name not in stale])
        failures = self.failures | stale
        notes = (
            *self.update_notes,
            *iterate_forecast_notes(self.groups, forecast),
            *(make_failure_note(name, reason) for name, reason in failures.items()),
        )
        return replace(
            Forecast.from_data(forecast),
            notes=tuple(dict.fromkeys(notes)),
            failures=failures,
            verdict=self.verdict,
            untried=self.untried,
        )

    def update(
        self,
        observations: Observations | None = None,
        *,
        guidance: GuidanceSources | GuidanceRequest = None,
        match: Mapping[str, str] | None = None,
        at: LocationInput | None = None,
        sites: SitesInput | None = None,
    ) -> Fitted:
        """Add observations and NWP runs, and refit if the record has grown enough.

        A refit renews the verdict. A new station joins a network once it has enough rows.

        Parameters
        ----------
        observations : Observations, optional
            New, late or corrected rows. They may overlap the stored ones.
        guidance, match
            As for `fit`. A model that was fitted with a service fetches newer runs without them.
        at, sites
            Station coordinates, as for `read`.

        Returns
        -------
        Fitted
            A new object. This one is unchanged.

        Examples
        --------
        >>> fitted = sc.load("station.stationcast")
        >>> fitted.update(sc.read("today.csv", like=fitted)).save("station.stationcast")
        """
        batch = UpdateBatch(self._to_fitted_network(), [], [], [])
        with limit_threads(1):
            if observations is not None:
                check_observations_type(observations)
                batch = prepare_update_batch(
                    batch.network, copy_reference_locations(observations, self)
                )
            network, updates, station_metadata, notes = batch
            given_metadata = resolve_station_metadata(
                network.all_stations, resolve_place_name(at)[0], sites
            )
            network = network.with_station_metadata(station_metadata + given_metadata)
            guidance_request = parse_guidance_request(guidance, match)
            stored_runs = network.guidance
            runs = None
            if guidance_request or (stored_runs and stored_runs.service):
                runs, guidance_notes = load_guidance(
                    guidance_request,
                    network.merge_observations(updates),
                    list(dict.fromkeys([*self.config.stations, *network.pending_stations])),
                    previous_guidance=stored_runs,
                )
                notes = [*notes, *guidance_notes]
            network = network.apply_updates(updates, runs)
        return self._with_fitted_network(network, notes)

    def _to_fitted_network(self) -> FittedNetwork:
        if not self.groups[0].observations.variables:
            raise InvalidOptionError(
                "This model was fitted with forecast_only=True, so it has no observations. "
                "Fit it again with forecast_only=False."
            )
        return FittedNetwork(self.config, self.groups, self.pending_observations)

    def _with_fitted_network(self, network: FittedNetwork, notes: Sequence[Note]) -> Fitted:
        """Return a copy that uses `network`. Rerun a holdout backtest that is out of date."""
        notes = [*notes, *network.iterate_update_notes(self._to_fitted_network())]
        fitted_stations = {name for group in network.groups for name in group.stations}
        fitted = replace(
            self,
            config=network.config,
            groups=network.groups,
            pending_observations=network.pending_observations,
            failures={
                name: reason
                for name, reason in self.failures.items()
                if name not in fitted_stations
            },
            update_notes=tuple(dict.fromkeys(notes)),
        )
        if self.holdout_row is None or not self.groups[0].pipeline_config.refits_on_update:
            return fitted
        is_refitted = not network.groups[0].has_same_fit(self.groups[0])
        if not (is_refitted or is_verdict_stale(fitted.grid, self.holdout_row)):
            return fitted
        job = Job(
            to_station_network(concat_stations(network.observation_sets), Workers()),
            replace(network.config, stations=fitted.stations),
            network.guidance,
            fitted.grid.length,
            Workers(),
        )
        return fitted.attach_holdout_scores(run_holdout_backtest(self.model, job))

    def attach_holdout_scores(self, holdout: Backtest | Note) -> Fitted:
        """Return a copy with the verdict of `holdout`, or with the reason why there is none."""
        fitted = replace(self, holdout_row=self.grid.length - 1)
        if isinstance(holdout, Note):
            return replace(fitted, verdict=None, holdout=None, untried=holdout)
        return replace(fitted, verdict=summarize_holdout(holdout), holdout=holdout, untried=None)

    def save(self, path: str | Path) -> None:
        """Write the model and its observations to one file, atomically.

        Parameters
        ----------
        path : str or Path
            If the model was loaded from it, and another process has updated it since, that
            process's rows are kept too.

        Examples
        --------
        >>> sc.fit(sc.sample()).save("seattle.stationcast")
        """
        with AtomicWriter() as writer:
            self.write_to(writer, path)

    def write_to(self, writer: AtomicWriter, path: str | Path) -> None:
        """Save the model as one of the files that `writer` commits together."""
        network = self._to_fitted_network()
        target = resolve_path(path)
        fitted = self
        if self.source_file and self.source_file.path == target and target.exists():
            writer.acquire_lock(target)
            if _get_file_version(target) != self.source_file.version:
                with limit_threads(1):
                    network = network.merge_concurrent_update(
                        load(target)._to_fitted_network(), self.source_file.observation_sets
                    )
                fitted = self._with_fitted_network(network, ())
        with limit_threads(1):
            groups = tuple(group.advance_checkpoint() for group in fitted.groups)
        saved = SavedModel(
            config=fitted.config,
            groups=groups,
            failures=fitted.failures,
            pending_observations=fitted.pending_observations,
            holdout_row=fitted.holdout_row,
            verdict=fitted.verdict,
            untried=fitted.untried,
            quantile_levels=QUANTILE_LEVELS,
            seconds_per_year=YEAR,
        )
        with writer.open_file(path) as file:
            write_model(saved, file)

    def summary(self, station: str | None = None) -> dict[str, pd.DataFrame]:
        """Tabulate the fitted parameters and their diagnostics.

        Parameters
        ----------
        station : str, optional
            Include only the group that this station was fitted in. By default every group.

        Returns
        -------
        dict of str to pandas.DataFrame
            The tables by title. Which ones there are depends on the model.

        Examples
        --------
        >>> sc.fit(sc.sample(), "arima").summary()["Coefficients"]
        """
        from stationcast.diagnostics.model_summary import summarize_pipelines

        groups = [
            group
            for group in self._to_fitted_network().groups
            if station is None or station in group.stations
        ]
        with limit_threads(1):
            return summarize_pipelines(
                (group.pipeline, group.apply_quality_control(), group.guidance) for group in groups
            )

    def plot(self, station: str | None = None, variables: NameSelection = None) -> Figure:
        """Draw the forecast from the last row.

        Parameters
        ----------
        station, variables
            As for `Forecast.plot`.

        Returns
        -------
        plotly.graph_objects.Figure

        Examples
        --------
        >>> sc.fit(sc.sample()).plot(variables="temp_min")
        """
        return self.forecast().plot(station, variables)

    def _build_overview_table(self) -> pd.DataFrame:
        if self.verdict is None:
            table = self.groups[0].recent_observations._build_overview_table()
            return table.drop(columns="missing")
        return self.verdict[
            ["variable", "unit", "mae", "pit80", "skill_persistence", "skill_climatology"]
        ]

    def __repr__(self) -> str:
        return (
            f"<Fitted {self.model.name} up to {self.grid.label(self.grid.length - 1)}: "
            f"{format_list(self.config.stations, 4)}; {format_list(self.config.variables)}>"
        )


def load(path: str | Path) -> Fitted:
    """Read a model that `Fitted.save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Fitted
        What an older format lacks is estimated from the stored observations, and the next
        forecast's notes say so.

    Examples
    --------
    >>> sc.load("seattle.stationcast").forecast()
    """
    target = resolve_path(path)
    version = _get_file_version(target) if target.exists() else (0, 0, 0)
    saved, notes = read_model(path)
    with limit_threads(1):
        groups = tuple(map(FittedGroup.from_checkpoint, saved.groups))
    network = FittedNetwork(saved.config, groups, saved.pending_observations)
    return Fitted(
        config=saved.config,
        groups=groups,
        failures=saved.failures,
        pending_observations=network.pending_observations,
        holdout_row=saved.holdout_row,
        verdict=saved.verdict,
        untried=saved.untried,
        update_notes=notes,
        source_file=SourceFile(target, version, network.observation_sets),
    )
