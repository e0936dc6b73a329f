"""No event changes another event's answer or the forecast table."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from synthetic_data import make_weather_table

EVENTS = {
    "10min": ["any(wind>3, 6h)", "any(temp<8, tonight)", "sum(rain)", "max(temp, daily)"],
    "h": ["sum(rain, 8d)", "wind>3", "min(temp, tonight)", "hours(rain>0, 3d)"],
    "D": ["sum(rain)", "gdd(20d)", "any(temp<10, 10d)"],
}
ROW_COUNTS = {"10min": 144 * 20, "h": 24 * 70, "D": 400}
COLUMNS = ["time", "temperature", "wind_speed", "rain"]
COMMANDS = {"forecast": ["--no-verify"], "backtest": ["--every", "5d"]}


@pytest.fixture
def table_builder(run_cli, tmp_path):
    def build_table(command, step, events, *options):
        make_weather_table(ROW_COUNTS[step], step)[COLUMNS].to_csv(tmp_path / "in.csv", index=False)
        event_options = [argument for event in events for argument in ("--event", event)]
        status, _, messages = run_cli(
            command, tmp_path / "in.csv", "--model", "arima", "--jobs", 1, *COMMANDS[command],
            *event_options, *options, "--out", tmp_path / "out.csv",
        )  # fmt: skip
        assert status == 0, messages
        return pd.read_csv(tmp_path / "out.csv", dtype=str)

    return build_table


@pytest.mark.parametrize(
    ("command", "step"),
    [*(("forecast", step) for step in EVENTS), ("backtest", "h"), ("backtest", "D")],
)
def test_answers_are_identical_alone_and_in_any_order(table_builder, command, step):
    events = EVENTS[step]
    separate_tables = {
        event: table_builder(command, step, [event], "--table", "events") for event in events
    }
    for order, options in (events, []), (events[::-1], ["--daily"]):
        expected = pd.concat([separate_tables[event] for event in order], ignore_index=True)
        assert_frame_equal(
            table_builder(command, step, order, "--table", "events", *options), expected
        )


@pytest.mark.parametrize(
    ("command", "step", "options"),
    [
        ("forecast", "10min", []),
        ("forecast", "10min", ["--paths", 20]),
        ("forecast", "h", ["--daily"]),
        ("backtest", "D", []),
    ],
)
def test_events_do_not_change_forecast_table(table_builder, command, step, options):
    expected = table_builder(command, step, [], *options)
    assert_frame_equal(table_builder(command, step, EVENTS[step], *options), expected)


def test_daily_does_not_change_answer_at_given_horizon(table_builder):
    arguments = "forecast", "10min", ["any(wind>3, 6h)"], "--table", "events", "--horizon", "2d"
    assert_frame_equal(table_builder(*arguments, "--daily"), table_builder(*arguments))


def test_partitioned_output_has_every_events_answer(run_cli, tmp_path):
    rows = pd.concat(
        make_weather_table(24 * 30, "h", seed)[COLUMNS].assign(station=name)
        for seed, name in enumerate("AB")
    )
    rows.to_parquet(tmp_path / "in", partition_cols=["station"], index=False)
    arguments = "forecast", tmp_path / "in", "--model", "arima", "--no-verify", "--jobs", 1
    arguments += "--event", "sum(rain, 3d)", "--event", "sum(rain, 9d)"
    for output, table in ("events", "events"), ("events.parquet", "events"), ("table", "forecasts"):
        assert run_cli(*arguments, "--table", table, "--out", tmp_path / output)[0] == 0
    partitioned, gathered = (
        pd.read_parquet(tmp_path / name).set_index(["event", "station"])["mean"].sort_index()
        for name in ("events", "events.parquet")
    )
    assert len(partitioned) == 4 and partitioned.tolist() == pytest.approx(
        gathered.tolist(), rel=1e-5
    )
    assert pd.read_parquet(tmp_path / "table").lead.max() == 24


def test_calm_hours_are_counted_at_logging_interval(run_cli, tmp_path):
    """Few hourly means are 0, though 40% of the observations are."""
    rows = make_weather_table(144 * 30, "10min")[["time", "wind_speed"]]
    rows["wind_speed"] = rows.wind_speed.where(rows.wind_speed >= 2.5, 0)
    rows.to_csv(tmp_path / "in.csv", index=False)
    status, _, _ = run_cli(
        "forecast", tmp_path / "in.csv", "--model", "arima", "--no-verify", "--table", "events",
        "--event", "hours(wind==0, 48h)", "--out", tmp_path / "out.csv",
    )  # fmt: skip
    expected_hours = 48 * (rows.wind_speed == 0).mean()
    assert status == 0
    assert pd.read_csv(tmp_path / "out.csv")["mean"][0] == pytest.approx(expected_hours, rel=0.15)
