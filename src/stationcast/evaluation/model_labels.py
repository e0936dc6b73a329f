"""Unique labels for the models and external forecast tables in a backtest."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from stationcast.evaluation.external_forecasts import Forecaster, to_list
from stationcast.evaluation.results import ALL_BASELINES, DEFAULT_BASELINES
from stationcast.io.forecast_table import AlignedForecasts
from stationcast.models.base import Model
from stationcast.models.registry import resolve_model
from stationcast.utils.errors import InvalidOptionError

ModelLike: TypeAlias = Model | Forecaster | str
ModelsLike: TypeAlias = ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike] | None


def _make_unique_label(label: str, used_labels: Collection[str], is_baseline: bool = False) -> str:
    """Number a repeated label, as in `arima-2`. Only a baseline may take a baseline's label."""
    unique_label = label
    suffix = 1
    while unique_label in used_labels or (not is_baseline and unique_label in ALL_BASELINES):
        suffix += 1
        unique_label = f"{label}-{suffix}"
    return unique_label


def assign_model_labels(models: ModelsLike) -> dict[str, Model | Forecaster]:
    """Resolve the `models` argument of `backtest` into models by unique label."""
    entries: list[tuple[str | None, Any]]
    if isinstance(models, Mapping):
        entries = list(models.items())
    else:
        entries = [(None, model) for model in to_list(models)]
    models_by_label: dict[str, Model | Forecaster] = {}
    for label, model in entries or [(None, None)]:
        # `Forecaster` comes last: a Model and any class with a `predict` method also match it.
        if isinstance(model, type):
            raise InvalidOptionError(
                f"models holds the class {model.__name__}. Pass an instance: {model.__name__}()."
            )
        if model is None or isinstance(model, Model | str):
            model = resolve_model(model)
            label = label or model.display_name
            is_baseline = label == model.name and label in DEFAULT_BASELINES
            models_by_label[_make_unique_label(label, models_by_label, is_baseline)] = model
        elif isinstance(model, Forecaster):
            label = label or getattr(model, "label", None) or type(model).__name__
            models_by_label[_make_unique_label(label, models_by_label)] = model
        else:
            raise InvalidOptionError(
                f"models holds a {type(model).__name__}, which is not a model: "
                "it has no predict(history, horizon, levels)."
            )
    return models_by_label


def assign_table_labels(
    tables: Sequence[AlignedForecasts], used_labels: Collection[str]
) -> dict[str, AlignedForecasts]:
    """Return `tables` by labels that differ from `used_labels` and from one another."""
    tables_by_label: dict[str, AlignedForecasts] = {}
    for table in tables:
        label = _make_unique_label(table.label, [*used_labels, *tables_by_label])
        tables_by_label[label] = table._replace(label=label)
    return tables_by_label
