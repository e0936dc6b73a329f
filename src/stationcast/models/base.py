"""The protocol of every model: `fit` estimates parameters, and `predict` forecasts.

A model's inputs are channels: standardized anomalies, one for each variable and two (sine and
cosine) for a direction. Its outputs are a location and a scale. The pipeline does all preprocessing
and post-processing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from stationcast.data.grid import Grid
from stationcast.data.name_resolution import resolve_variable_indices
from stationcast.data.variable import Variable
from stationcast.models.settings import (
    Range,
    get_setting_types,
    parse_setting,
    validate_setting,
)
from stationcast.numerics.arrays import Array
from stationcast.numerics.folds import Folds
from stationcast.utils.errors import InvalidOptionError, find_name_index

Parameters = TypeVar("Parameters")
State = TypeVar("State")
HarmonicCount = Annotated[int, Range(0, 12)]


@dataclass(frozen=True)
class ForecastSpec:
    """What to forecast. The first `station_count` stations are targets, and the rest inputs."""

    horizon: int
    station_count: int
    channel_names: tuple[str, ...]  # the variable behind each channel
    target_channels: Array  # the channels to forecast
    intermittent_mask: Array  # for each channel: is it mostly one value, like rain?
    has_yearly_cycle: bool  # whether the record is long enough to estimate each cycle
    has_daily_cycle: bool

    @cached_property
    def leads(self) -> Array:
        return np.arange(1, self.horizon + 1)

    def find_channels(self, variable_names: Sequence[str]) -> Array:
        """Return the indices of the channels of the variables in `variable_names`."""
        variables = [Variable(name) for name in dict.fromkeys(self.channel_names)]
        resolved_names = (
            [variables[index].name for index in resolve_variable_indices(variable_names, variables)]
            if variable_names
            else []
        )
        return np.flatnonzero(np.isin(self.channel_names, resolved_names))


class ModelInput(NamedTuple):
    """Observations as standardized anomalies."""

    values: Array  # station × time × channel, with NaN for gaps
    grid: Grid
    spatial_similarity: Array | None = None  # station × station; passed to `fit` only


@dataclass(frozen=True)
class Prediction:
    """Arrays of station × origin × lead × target. `base_location` excludes any correction."""

    location: Array
    scale: Array
    base_location: Array | None = None


class ValidationSplit(NamedTuple):
    """The folds of the training rows, and the origins that need out-of-fold forecasts."""

    folds: Folds
    origins: Array


@dataclass(frozen=True, kw_only=True)
class Model(ABC, Generic[Parameters, State]):
    """A model's immutable settings. `Parameters` and `State` are passed in and returned.

    Each field is a setting, which `models.settings` validates and parses by its annotation.

    Parameters
    ----------
    plain : bool, default False
        Fit the textbook model to the values as given, with Gaussian intervals: no quality control,
        transform, automatic harmonics, calibration or bounds.
    adapt : bool, default True
        If False, freeze the model at its first fit: no adaptive climatology, prior, coverage
        correction or refit.
    yearly, daily : int, optional
        Numbers of harmonics, from 0 to 12. By default up to 4 and 6 are chosen. In a plain ARIMA or
        VAR they are regressors.
    seed : int, default 0
        The random seed. Results do not depend on the number of cores.
    label : str, optional
        The name to show in tables, in place of `name`.
    tuned_until : int, optional
        Set by `tune`: the time, in seconds, of the last row that was used to choose the settings.

    Examples
    --------
    >>> sc.fit(sc.sample(), sc.Arima(plain=True, label="textbook"))
    """

    name: ClassVar[str]
    has_fixed_location: ClassVar[bool] = False  # calibration may set the spread only
    is_multivariate: ClassVar[bool] = False  # whether it relates its variables to one another
    is_baseline: ClassVar[bool] = False  # a reference forecast, which is never adapted
    climatology_years: ClassVar[int | None] = None  # the maximum length of its training period
    supports_guidance: ClassVar[bool] = False  # whether NWP guidance may correct it
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}  # candidate values for `tune`

    plain: bool = False
    adapt: bool = True
    yearly: HarmonicCount | None = None
    daily: HarmonicCount | None = None
    seed: Annotated[int, Range(0, 2**31)] = 0

    label: str | None = field(default=None, compare=False)
    tuned_until: int | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, annotation in get_setting_types(type(self)).items():
            if (value := getattr(self, name)) is not getattr(type(self), name):  # not the default
                object.__setattr__(self, name, validate_setting(name, annotation, value))

    @property
    def display_name(self) -> str:
        return self.label or self.name

    @classmethod
    def list_setting_names(cls) -> list[str]:
        return list(get_setting_types(cls))

    def with_settings(self, setting_texts: Mapping[str, str]) -> Self:
        """Return a copy with the settings in `setting_texts`, which are spelled as for --set."""
        annotations = get_setting_types(type(self))
        names = list(annotations)
        changes = {}
        for key, text in setting_texts.items():
            name = names[find_name_index(key, names, f"{self.name} setting")]
            changes[name] = parse_setting(name, annotations[name], text)
        return replace(self, **changes)

    def format_constructor_call(self) -> str:
        """Return the Python call that creates this model, without its default settings."""
        default_model = type(self)()
        arguments = (
            f"{name}={getattr(self, name)!r}"
            for name in self.list_setting_names()
            if getattr(self, name) != getattr(default_model, name)
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    @property
    def refits_on_update(self) -> bool:
        """Whether the model is refitted as observations accumulate."""
        return self.adapt and not self.plain

    @property
    def uses_adaptive_climatology(self) -> bool:
        """Whether the climatology and the interval widths adapt to recent observations."""
        return self.refits_on_update and not self.is_baseline

    @property
    def uses_drift(self) -> bool:
        """Whether the climatology adapts to recent months and years on a long record too."""
        return True

    @property
    def uses_neural_networks(self) -> bool:
        return False

    @property
    def uses_station_pooling(self) -> bool:
        """Whether one fit spans several stations."""
        return False

    @property
    def is_centered(self) -> bool:
        """Whether a plain model's series may be centered, which needs a constant in the model."""
        return True

    def select_input_variables(
        self, variable_names: Sequence[str], target_names: Sequence[str]
    ) -> Sequence[str]:
        """Return the names of the variables that the model reads besides its targets."""
        return ()

    def get_max_training_row_count(
        self, station_count: int, channel_count: int, horizon: int
    ) -> int:
        """Return the maximum number of latest rows to train on."""
        return 100_000

    @abstractmethod
    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[Parameters, Prediction]:
        """Return the fitted parameters, and out-of-fold forecasts from `validation.origins`."""

    @abstractmethod
    def predict(
        self,
        spec: ForecastSpec,
        parameters: Parameters,
        state: State | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, State]:
        """Return forecasts from `origins`, and the state after the last row of `model_input`.

        `origins` are sorted row indices of `model_input`. `state` is None if no row precedes it.
        """


def require_option(condition: object, message: str) -> None:
    """Raise `InvalidOptionError` with `message` unless `condition` is true."""
    if not condition:
        raise InvalidOptionError(message)
