"""Look up models by name, and apply settings that are given as text."""

from collections.abc import Mapping, Sequence

from stationcast.models.arima import Arima
from stationcast.models.base import Model
from stationcast.models.baselines import Climatology, Persistence
from stationcast.models.hybrid.combination import HybridParameters
from stationcast.models.hybrid.model import Hybrid
from stationcast.models.lstm.ensemble import LstmEnsemble
from stationcast.models.lstm.model import Lstm, LstmParameters
from stationcast.models.var import Var
from stationcast.utils.errors import find_name_index

MODEL_CLASSES: tuple[type[Model], ...] = (Hybrid, Arima, Var, Lstm, Persistence, Climatology)


def _parse_labelled_model(text: str) -> Model:
    """Create a model from `NAME` or `LABEL=NAME`."""
    label, _, name = text.rpartition("=")
    model_names = [model_class.name for model_class in MODEL_CLASSES]
    model_class = MODEL_CLASSES[find_name_index(name, model_names, "model")]
    return model_class(label=label.strip() or None)


def create_models(
    names: str | Sequence[str], settings: Mapping[str, str] | None = None
) -> list[Model]:
    """Create the models in `names`, which is a sequence or a comma-separated string.

    A key of `settings` applies to every model that has it, or as `MODEL.KEY` to that model only.
    """
    model_texts = [
        text for text in (names.split(",") if isinstance(names, str) else names) if text.strip()
    ]
    models = {
        model.display_name: model for model in map(_parse_labelled_model, model_texts or [""])
    }
    settings_by_model: dict[str, dict[str, str]] = {model_name: {} for model_name in models}
    for key, text in (settings or {}).items():
        prefix, _, key = key.rpartition(".")
        model_names = list(models)
        if prefix:
            model_names = [model_names[find_name_index(prefix, model_names, "model")]]
        setting_names = list(
            dict.fromkeys(
                setting_name
                for model_name in model_names
                for setting_name in models[model_name].list_setting_names()
            )
        )
        key = setting_names[find_name_index(key.replace("-", "_"), setting_names, "setting")]
        for model_name in model_names:
            if key in models[model_name].list_setting_names():
                settings_by_model[model_name][key] = text
    return [
        model.with_settings(settings_by_model[model_name]) for model_name, model in models.items()
    ]


def resolve_model(model: Model | str | None) -> Model:
    return model if isinstance(model, Model) else create_models([model or Hybrid.name])[0]


def get_ensemble(parameters: object) -> LstmEnsemble | None:
    """Return the LSTM ensemble in a model's `parameters`, or None if there is none."""
    return (
        parameters.ensemble if isinstance(parameters, HybridParameters | LstmParameters) else None
    )
