"""The workflow's request, its progress callbacks and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stationcast.api.fitted import Fitted
from stationcast.api.partitioned_output import PartitionedOutput
from stationcast.data.grid import StepsOrDuration
from stationcast.data.observations import Observations
from stationcast.evaluation.results import Backtest
from stationcast.evaluation.tuning import Tuning
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.io.containers import Source
from stationcast.models.base import Model
from stationcast.models.hybrid.model import Hybrid
from stationcast.models.registry import create_models
from stationcast.providers.guidance_loader import make_attribution_notes
from stationcast.utils.display import NameSelection
from stationcast.utils.notes import Note


@dataclass(frozen=True)
class WorkflowRequest:
    """The options of one command, under the names that the Python calls give them."""

    # The observations
    sources: Sequence[Source] = ()
    read_options: Mapping[str, Any] = field(default_factory=dict)  # options for `read`
    start: str | None = None
    end: str | None = None
    stations: NameSelection = None
    variables: NameSelection = None
    units: str = "native"
    remove_suspect: bool = False

    # The models
    model: str | None = None  # comma-separated names
    settings: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    device: str | None = None
    tune: bool = False
    budget: float = 60
    guidance: Sequence[Source] = ()
    match: Mapping[str, str] = field(default_factory=dict)
    load: Path | None = None  # a saved model to continue from
    partitioned_output: PartitionedOutput | None = None  # where the workers write forecasts
    saves_model: bool = False  # a saved model keeps its files' units
    writes_report: bool = False  # a report needs the observations in memory

    # The forecast
    horizon: StepsOrDuration | None = None
    daily: bool = False  # whether to compute each day's low, high, mean and total
    events: Sequence[str] = ()
    max_age: str | None = None

    # The holdout or the backtest
    verify: bool = True
    test: StepsOrDuration | None = None
    train_until: str | None = None
    every: StepsOrDuration | None = None
    refit: int | None = None
    compare: Sequence[Source] = ()  # tables of external forecasts
    tolerances: Mapping[str, float] = field(default_factory=dict)

    jobs: int | None = None
    scheduler: Any = None

    @property
    def common_options(self) -> dict[str, Any]:
        """The options that `fit`, `backtest` and `tune` share."""
        names = ("horizon", "stations", "variables", "remove_suspect", "jobs", "scheduler")
        return {name: getattr(self, name) for name in names}

    def build_models(self) -> list[Model]:
        """Create the models that `model` names, with `settings`, `seed` and `device` applied."""
        seed = {} if self.seed is None else {"seed": str(self.seed)}
        models = create_models(self.model or Hybrid.name, {**self.settings, **seed})
        device = {"device": self.device} if self.device else {}
        return [
            model.with_settings(device) if "device" in model.list_setting_names() else model
            for model in models
        ]


class WorkflowListener:
    """Callbacks for results that are ready before the workflow ends. The defaults are no-ops."""

    def on_observations_read(self, observations: Observations) -> None:
        """Receive the observations, after variable selection and before unit conversion."""

    def on_note(self, note: Note) -> None:
        pass

    def on_tuning_complete(self, tuning: Tuning) -> None:
        pass


@dataclass(frozen=True)
class WorkflowResult:
    """What a command computed. Any `forecasts` correspond to `fitted_models` by index."""

    observations: Observations | None  # None if a saved model was updated
    fitted_models: Sequence[Fitted] = ()
    forecasts: Sequence[ForecastArrays] = ()
    daily_forecasts: Sequence[ForecastArrays] = ()  # one for each forecast, with `daily`
    backtest: Backtest | None = None
    # The result that answers each event, in the request's order. One mapping for each model.
    event_forecasts: Sequence[Mapping[str, ForecastArrays]] = ()
    event_backtests: Mapping[str, Backtest] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, Note]:
        results: list[Fitted | ForecastArrays | Backtest] = [
            *(forecast for by_event in self.event_forecasts for forecast in by_event.values()),
            *(self.event_backtests.values() if self.backtest else ()),
            *self.fitted_models,
            *self.forecasts,
            *filter(None, [self.backtest]),
        ]
        return {name: reason for result in results for name, reason in result.failures.items()}

    @property
    def notes(self) -> list[Note]:
        """The notes, except failures and those that the listener received with the observations."""
        results: list[ForecastArrays | Backtest] = [*self.forecasts, *filter(None, [self.backtest])]
        result_notes = (
            note
            for result in results
            for note in result.notes
            if note.kind not in ("failed", "aside")
        )
        update_notes = (note for fitted in self.fitted_models for note in fitted.update_notes)
        attribution_notes = (
            note
            for fitted in self.fitted_models
            for note in make_attribution_notes(fitted.groups[0].guidance)
        )
        reported_notes = self.observations.notes if self.observations else ()
        notes = dict.fromkeys([*update_notes, *result_notes, *attribution_notes])
        return [note for note in notes if note not in reported_notes]
