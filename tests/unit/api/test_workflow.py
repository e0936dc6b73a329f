"""The workflow and the Python calls agree, and each interface names options in its own syntax."""

import ast
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.api import workflow
from stationcast.api.request import WorkflowListener, WorkflowRequest
from stationcast.io.training_rows import infer_from_training_rows


def test_verdict_excludes_tuning_rows():
    observations = sc.read(make_weather_table(500))
    default_start = sc.fit(observations, "arima").verdict.start[0]
    assert (
        sc.fit(observations, sc.tune(observations, "arima", trials=2).model).verdict.start[0]
        == default_start
    )
    tuned_model = sc.tune(observations, "arima", trials=2, train_until="2022-04-01").model
    assert (
        sc.fit(observations, tuned_model, test="200d").verdict.start[0]
        == "2022-04-01"
        > default_start
    )
    assert (
        str(sc.backtest(observations, tuned_model).to_frame().origin.min().date()) == "2022-04-01"
    )
    assert [note.kind for note in sc.backtest(observations, tuned_model, test="200d").notes] == [
        "tuned_on_test"
    ]
    fitted = sc.fit(
        observations, sc.tune(observations, "arima", trials=2, train_until="2030").model
    )
    assert fitted.verdict is None and fitted.untried.kind == "tuned_on_test"


def test_stale_station_fails_without_affecting_others():
    table = make_weather_table(100, start=pd.Timestamp.now().normalize() - pd.Timedelta("100D"))
    observations = sc.read(
        pd.concat([table.assign(station="Live"), table[:90].assign(station="Dead")])
    )
    forecast = sc.forecast(observations, "arima", max_age="2d", verify=False)
    assert forecast.stations == ("Live",) and forecast.failures["Dead"].kind == "stale"
    with pytest.raises(sc.InputError) as raised:
        sc.fit(observations, "arima", verify=False).forecast("2d", stations="Dead")
    assert raised.value.kind == "stale"


def test_workflow_matches_python_calls():
    table = make_weather_table(200)
    result = workflow.run_forecast(
        WorkflowRequest([table], model="arima", units="imperial"), WorkflowListener()
    )
    expected = sc.forecast(sc.read(table).in_units("imperial"), "arima")
    pd.testing.assert_frame_equal(result.forecasts[0].to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(result.forecasts[0].verdict, expected.verdict)


@pytest.mark.parametrize(
    ("run_workflow", "options", "expected_row_counts"),
    [
        (workflow.run_forecast, {"verify": False}, [None]),
        (workflow.run_forecast, {}, [None, 160]),
        (workflow.run_backtest, {"train_until": "2021-05-30"}, [150]),
        (workflow.run_backtest, {"test": 50, "tune": True, "budget": 0.3}, [150, 90]),
        (workflow.run_health, {}, [None]),
    ],
)
def test_infers_variables_once_per_training_period_from_raw_observations(
    monkeypatch, run_workflow, options, expected_row_counts
):
    row_counts = []

    def record_call(observations, training_row_count, requested_names):
        assert observations.variables[0].unit == "°C"  # as read, not as converted
        row_counts.append(training_row_count)
        return infer_from_training_rows(observations, training_row_count, requested_names)

    monkeypatch.setattr("stationcast.parallel.preparation.infer_from_training_rows", record_call)
    table = make_weather_table(200)[["time", "temperature"]]
    request = WorkflowRequest([table], model="var", units="imperial", jobs=1, **options)
    run_workflow(request, WorkflowListener())
    assert row_counts == expected_row_counts


def test_errors_name_options_in_each_interface_syntax(tmp_path, run_cli):
    (tmp_path / "{a}.csv").write_text("when,{0}\nx,1\ny,2\n")
    with pytest.raises(sc.InputError) as raised:
        sc.read(tmp_path / "{a}.csv")
    error = pickle.loads(pickle.dumps(raised.value))  # as it comes from a worker
    assert "columns={'NAME': 'time'}" in str(error) and "{a}.csv" in str(error)
    assert error.kind == pickle.loads(pickle.dumps(error.note)).kind == "no_readings"
    assert "--column NAME=time" in run_cli("clean", tmp_path / "{a}.csv")[2]


def test_library_messages_contain_no_cli_flags():
    package = Path(sc.__file__).parent
    for path in set(package.rglob("*.py")) - {*package.glob("cli/*"), *package.glob("web/*")}:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(^|\s)--[a-z]", node.value), path
