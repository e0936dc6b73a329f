"""Validation, parsing and saving of model settings."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import stationcast as sc
from stationcast.models.base import Model
from stationcast.models.registry import MODEL_CLASSES, create_models
from stationcast.models.settings import get_setting_types, validate_setting
from stationcast.serialization.converter import from_tree, to_tree


@pytest.mark.parametrize(
    ("model_name", "key", "text", "expected"),
    [
        ("arima", "order", "(2, 0, 1)", (2, 0, 1)),
        ("arima", "order", "[2 0 1]", (2, 0, 1)),
        ("arima", "order", "Auto", None),
        ("arima", "seasonal", "1,1,0,24", (1, 1, 0, 24)),
        ("arima", "seasonal", "none", None),
        ("arima", "constant", "off", False),
        ("arima", "plain", " YES ", True),
        ("arima", "criterion", "BIC", "bic"),
        ("var", "regressors", "wind speed, rain,", ("wind speed", "rain")),
        ("lstm", "features", "auto", None),
        ("lstm", "device", "auto", "auto"),
        ("hybrid", "learning_rate", "1e-3", 0.001),
        ("hybrid", "seed", "2147483648", 2**31),
    ],
)
def test_text_is_parsed_and_survives_saving(model_name, key, text, expected):
    (model,) = create_models(model_name, {key: text})
    assert getattr(model, key) == expected
    assert repr(from_tree(to_tree(model, Model), Model)) == repr(model)


def test_setting_applies_to_every_model_that_has_it_unless_prefixed():
    models = create_models("ARIMA,lstm", {"learning-rate": "0.5", "arima.plain": "1", "seed": "3"})
    assert models == [sc.Arima(plain=True, seed=3), sc.Lstm(learning_rate=0.5, seed=3)]
    with pytest.raises(sc.InputError, match="units") as raised:
        create_models("arima,lstm", {"unit": "3"})
    assert raised.value.kind == "unknown_name"


@pytest.mark.parametrize(
    ("key", "text", "allowed_values"),
    [
        ("order", "31,0,0", "p from 0 to 30"),
        ("order", "1,3,0", "d from 0 to 2"),
        ("order", "1,2", "q from 0 to 30"),
        ("seasonal", "1,0,0,1", "m from 2 to 400"),
        ("seed", "-1", "from 0 to 2147483648"),
        ("units", "8.5", "from 1 to 1024"),
        ("learning_rate", "nan", "from 0.000001 to 1"),
        ("plain", "maybe", "true or false"),
        ("criterion", "hq", "aic, aicc, bic"),
    ],
)
def test_error_names_setting_value_and_allowed_values(key, text, allowed_values):
    with pytest.raises(sc.InputError) as raised:
        create_models("arima,lstm", {key: text})
    assert raised.value.kind == "bad_option"
    assert all(part in str(raised.value) for part in (key, text, allowed_values))


@pytest.mark.parametrize(
    ("model_class", "key", "value"),
    [
        (sc.Hybrid, "units", True),
        (sc.Hybrid, "units", 8.0),
        (sc.Hybrid, "units", "8"),
        (sc.Hybrid, "units", None),
        (sc.Hybrid, "lstm", 1),
        (sc.Hybrid, "features", 3),
        (sc.Arima, "order", "101"),
        (sc.Arima, "order", (1, 0, 1, 0)),
        (sc.Arima, "seasonal", (2, 0, 0, 365)),
    ],
)
def test_invalid_python_value_is_rejected(model_class, key, value):
    with pytest.raises(sc.InputError) as raised:
        model_class(**{key: value})
    assert raised.value.kind == "bad_option"
    assert key in str(raised.value) and repr(value) in str(raised.value)


def test_python_values_are_normalized():
    arima = sc.Arima(order=[np.int64(1), 0, 1], regressors="rain")
    assert arima.format_constructor_call() == "Arima(order=(1, 0, 1), regressors=('rain',))"
    assert sc.Hybrid(dropout=0).format_constructor_call() == "Hybrid(dropout=0.0)"


@pytest.mark.parametrize("model_class", MODEL_CLASSES)
def test_defaults_and_search_space_are_valid(model_class):
    model = model_class()
    for name, annotation in get_setting_types(model_class).items():
        assert validate_setting(name, annotation, getattr(model, name)) == getattr(model, name)
    for name, candidates in model.search_space.items():
        for candidate in candidates:
            replace(model, **{name: candidate})


def test_saved_model_with_invalid_choice_raises_value_error():
    with pytest.raises(ValueError, match="hq"):
        from_tree(to_tree(sc.Arima(), Model) | {"criterion": "hq"}, Model)


def test_default_model_does_not_import_cattrs():
    code = "import sys, stationcast as sc; sc.Persistence(); sys.exit('cattrs' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
