"""The saved format outlives the code: its tags, its fields and its constants."""

import dataclasses
import inspect
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from schema_snapshot import SNAPSHOT_PATH, describe_schema
from synthetic_data import SMALL_LSTM_SETTINGS, get_forecast_values, make_weather_table

import stationcast as sc
from stationcast.models import lead_interpolation
from stationcast.models.hybrid import feature_config, lag_features
from stationcast.serialization import converter, keys
from stationcast.serialization.archive import read_archive
from stationcast.serialization.migrations.format_1 import migrate_format_1
from stationcast.serialization.migrations.format_2 import migrate_format_2
from stationcast.utils.errors import InvalidModelFileError

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    observations = sc.read(make_weather_table(700, "h"))
    path = tmp_path_factory.mktemp("saved") / "model"
    fitted = sc.fit(
        observations.cut(0, 690), sc.Hybrid(**SMALL_LSTM_SETTINGS), horizon=30, verify=False
    )
    fitted.save(path)
    return path


def rewrite_document(path, target, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, change(old.read(name).decode()) if name.endswith("json") else old.read(name)
            )
    return target


def test_schema_matches_snapshot():
    assert describe_schema() == json.loads(SNAPSHOT_PATH.read_text())


def test_tags_are_unique():
    assert len(set(keys.TAGS.values())) == len(keys.TAGS)


def test_renamed_attribute_keeps_its_stored_key(monkeypatch):
    class Renamed(NamedTuple):
        candidate_units: tuple[str, ...]

    monkeypatch.setitem(keys.TAGS, Renamed, "renamed")
    monkeypatch.setitem(converter._CLASSES_BY_TAG, "renamed", Renamed)
    monkeypatch.setitem(keys.RENAMED_FIELDS, Renamed, {"candidate_units": "doubt"})
    tree = converter.to_tree(Renamed(("°C", "°F")), object)
    assert tree == {"tag": "renamed", "doubt": ["°C", "°F"]}
    assert converter.from_tree(tree, object) == Renamed(("°C", "°F"))


def test_file_holds_no_class_name(model_path):
    text = zipfile.ZipFile(model_path).read("model.json").decode()
    assert not [cls.__name__ for cls in keys.TAGS if f'"{cls.__name__}"' in text]


def make_guided_inputs():
    """Return hourly observations with rain and calms, and the runs of two NWP sources."""
    table = make_weather_table(700, "h")
    table["wind"] = table.wind_speed.where(table.wind_speed > table.wind_speed.quantile(0.1), 0)
    rng = np.random.default_rng(0)
    guidance = pd.concat(
        table[["time"]].assign(
            source=source,
            issued=table.time.dt.floor("D") - pd.Timedelta(days=age_days),
            **{
                name: table[name] * rng.lognormal(0, 0.2, len(table))
                for name in ("temperature", "wind", "rain")
            },
        )
        for source in ("gfs", "icon")
        for age_days in (1, 2)
    )
    return sc.read(table[["time", "temperature", "wind", "rain"]]), guidance


def change_processing_constants(monkeypatch):
    """Change each numeric constant and field default of preprocessing and postprocessing."""

    def change_value(value):
        if type(value) is int:
            return value // 2 + 1
        return 0.3 * value if isinstance(value, float | np.ndarray) else value

    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith(("stationcast.preprocessing", "stationcast.postprocessing")):
            continue
        source = inspect.getsource(module)
        for name, value in list(vars(module).items()):
            if name.isupper() and re.search(rf"^{name} = ", source, re.MULTILINE):
                monkeypatch.setattr(module, name, change_value(value))
            elif dataclasses.is_dataclass(value) and value.__module__ == module_name:
                defaults = tuple(map(change_value, value.__init__.__defaults__ or ()))
                monkeypatch.setattr(value.__init__, "__defaults__", defaults)


@pytest.mark.parametrize("is_guided", [False, True])
def test_changed_constants_leave_a_saved_forecast_alone(is_guided, tmp_path, monkeypatch):
    observations, guidance = make_guided_inputs()

    def fit_model():
        return sc.fit(
            observations.cut(0, 650), sc.Hybrid(**SMALL_LSTM_SETTINGS), horizon=30, verify=False,
            guidance=guidance if is_guided else None, jobs=1,
        )  # fmt: skip

    def forecast_after_update(fitted):
        return get_forecast_values(fitted.update(observations).forecast())

    fitted = fit_model()
    assert not is_guided or fitted.groups[0].pipeline.mos_model.mlp
    fitted.save(tmp_path / "model")
    expected = forecast_after_update(fitted)
    monkeypatch.setattr(lead_interpolation, "MAX_ANCHOR_COUNT", 5)
    monkeypatch.setattr(lag_features, "LAG_COUNT", 2)
    monkeypatch.setattr(lag_features, "_DIURNAL_FILTERS", ((1, 3.0),))
    monkeypatch.setattr(feature_config, "MAX_INTERACTION_CHANNEL_COUNT", 2)
    assert not np.allclose(forecast_after_update(fit_model()), expected)
    change_processing_constants(monkeypatch)
    assert_array_equal(forecast_after_update(sc.load(tmp_path / "model")), expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (', "relearned": 0.5', "", "relearned"),
        ('"relearned": 0.5', '"relearned": "half"', "float"),
        ('"relearned": 0.5', '"relearned": 0.5, "more": 1', "more"),
        ('"seconds_in_year": 31556952', '"seconds_in_year": 31536000', "year"),
    ],
)
def test_rejects_missing_mistyped_and_extra_fields(model_path, tmp_path, old, new, cause):
    with pytest.raises(sc.InputError, match=cause) as error:
        sc.load(rewrite_document(model_path, tmp_path / "m", lambda text: text.replace(old, new)))
    assert error.value.kind == InvalidModelFileError.kind


@pytest.mark.parametrize(
    "path", sorted(SAVED_DIRECTORY.glob("*/*.stationcast")), ids=lambda path: path.stem
)
def test_migrated_model_round_trips(path, tmp_path):
    old = sc.load(path)
    old.save(tmp_path / "m")
    reloaded = sc.load(tmp_path / "m")
    assert reloaded.model == old.model and reloaded.failures == old.failures
    assert reloaded.verdict.equals(old.verdict)
    assert_array_equal(reloaded.forecast().samples(), old.forecast().samples())
    assert_array_equal(reloaded.groups[0].observations.values, old.groups[0].observations.values)


@pytest.mark.parametrize(("number", "migrate"), [(1, migrate_format_1), (2, migrate_format_2)])
def test_migration_does_not_mutate_its_input(number, migrate):
    tree = read_archive(
        SAVED_DIRECTORY / f"format-{number}-wide/daily-network.stationcast", number
    ).model
    before = repr(tree)
    assert repr(migrate(tree)) == repr(migrate(tree)) and repr(tree) == before


def test_user_names_do_not_collide_with_format_keys(tmp_path):
    table = make_weather_table(60).rename(columns={"pressure": "float"}).assign(station="map")
    observations = sc.read(table, columns={"float": "pressure"}, at="1,2")
    sc.fit(observations, "climatology").save(tmp_path / "m")
    loaded = sc.load(tmp_path / "m")
    assert loaded.read_options.columns == {"float": "pressure"} and loaded.station().name == "map"


def test_save_advances_checkpoint_and_preserves_forecast(tmp_path):
    observations = sc.read(make_weather_table(400))
    fitted = sc.fit(observations.cut(0, 300), sc.Arima(adapt=False), verify=False)
    updated = fitted.update(observations)
    updated.save(tmp_path / "m")
    loaded = sc.load(tmp_path / "m")
    assert updated.groups[0].checkpoint.row_count == 260
    assert loaded.groups[0].checkpoint.row_count == 360
    assert_allclose(*(get_forecast_values(model.forecast()) for model in (loaded, updated)), 1e-6)
