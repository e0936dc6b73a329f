"""External forecast tables, user-defined models, rankings and scores by season."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc

VARIABLE_NAMES = ["temperature", "pressure"]


@pytest.fixture(scope="module")
def observations():
    return sc.read(make_weather_table(900)[["time", *VARIABLE_NAMES]])


@pytest.fixture(scope="module")
def external_backtest(observations):
    return sc.backtest(
        observations, {"external": "var"}, horizon=3, train_until="2022-09-30", every=2
    )


def test_table_scores_equal_those_of_its_model(observations, external_backtest):
    result = sc.backtest(observations, "arima", compare=external_backtest.to_frame())
    assert result.models == ("arima", "external")
    assert_allclose(result.primary_forecast.origins, external_backtest.primary_forecast.origins)
    columns = ["n", "mse", "mae", "crps", "cover80", "skill_climatology"]
    assert_allclose(
        *(
            backtest.scores().query("model == 'external'")[columns]
            for backtest in (result, external_backtest)
        )
    )
    assert {"arima", "climatology"} <= set(
        result.significance().query("model == 'external'").baseline
    )


def test_localized_csv_gives_same_ranking(observations, external_backtest, run_cli, tmp_path):
    table = external_backtest.to_frame().query("variable == 'temperature'")
    observations.to_frame().to_csv(tmp_path / "a.csv", index=False)
    table.to_csv(tmp_path / "plain.csv", index=False)
    value_columns = table.filter(regex="^(mean|q)").columns
    localized = table.assign(
        unit="F", origin=table.origin.dt.strftime("%d.%m.%Y"), **table[value_columns] * 1.8 + 32
    )
    localized = (
        localized.drop(columns=["station", "time"])
        .rename(columns=str.upper)
        .sample(frac=1, random_state=0)
    )
    (tmp_path / "localized.csv").write_text(
        "Our forecasts\n\n" + localized.to_csv(sep=";", decimal=",", index=False)
    )
    rankings = []
    for name in ("plain.csv", "localized.csv"):
        arguments = (
            "--compare",
            tmp_path / name,
            "--table",
            "ranking",
            "--out",
            tmp_path / "out.csv",
        )
        status, output, _ = run_cli(
            "backtest", tmp_path / "a.csv", "--model", "mine=persistence", *arguments
        )
        assert status == 0 and "external is best. It is significantly better than mine" in " ".join(
            output.split()
        )
        rankings.append(pd.read_csv(tmp_path / "out.csv"))
    pd.testing.assert_frame_equal(*rankings, rtol=1e-6)


def test_normalizes_whitespace_and_reports_unknown_variable(observations, external_backtest):
    renamed = sc.read(observations.to_frame().rename(columns={"temperature": "air temperature"}))
    table = (
        external_backtest.to_frame().query("variable == 'temperature'").astype({"variable": str})
    )
    table["variable"] = ["tempratur", *["Air\xa0 temperature"] * (len(table) - 1)]
    result = sc.backtest(renamed, "persistence", compare=table)
    assert set(result.scores().n) == {table.observed[1:].count()}
    assert [note for note in result.notes if note.kind == "not_compared" and "tempratur" in note]


def test_point_forecast_is_ranked_by_mae_on_shared_cases(observations, external_backtest):
    table = external_backtest.to_frame()[["variable", "origin", "lead", "mean"]].sample(
        frac=0.7, random_state=0
    )
    result = sc.backtest(observations, "arima", compare=table)
    scores = result.scores().query("variable == 'pressure'").set_index("model")
    ranking = result.ranking()
    assert scores.n.nunique() == 1 and set(ranking.measure) == {"mae"}
    behind = ranking.query("variable == 'pressure'").set_index("model").behind
    assert_allclose(behind, scores.mae[behind.index] / scores.mae.min() - 1)


@pytest.mark.parametrize(
    ("corrupt_table", "expected_kind", "named_value"),
    [
        (lambda table: table.assign(lead=table.lead - 1), "mismatch", "lead"),
        (lambda table: table.assign(variable="snow"), "mismatch", "snow"),
        (lambda table: table.assign(unit="mm"), "mismatch", "mm"),
        (lambda table: pd.concat([table, table]), "ambiguous", "external"),
        (lambda table: table.drop(columns="origin"), "unreadable", "origin"),
        (
            lambda table: table.drop(columns="time").assign(
                origin=table.origin + pd.Timedelta("4000D")
            ),
            "mismatch",
            "2033",
        ),
    ],
)
def test_rejects_invalid_table(
    observations, external_backtest, corrupt_table, expected_kind, named_value
):
    with pytest.raises(sc.InputError, match=named_value) as raised:
        sc.backtest(
            observations, "persistence", compare=corrupt_table(external_backtest.to_frame())
        )
    assert raised.value.kind == expected_kind


class LastValue:
    label = "hybrid"

    def __init__(self):
        self.origin_times = []

    def fit(self, history):
        self.trained_until = history.index[-1]

    def predict(self, history, horizon, levels):
        self.origin_times.append(history.index[-1])
        last_values = history.iloc[-1].to_numpy(copy=True)
        history.iloc[:] = 0  # must not affect later calls
        return np.tile(last_values[:, None] + 4 * (np.array(levels) - 0.5), (horizon, 1, 1))


def test_forecaster_receives_only_rows_up_to_origin(observations):
    forecaster = LastValue()
    result = sc.backtest(
        observations,
        [forecaster, sc.Arima(label="small")],
        horizon=2,
        train_until="2023-01-31",
        every=5,
    )
    assert result.models == ("hybrid", "small") and forecaster.trained_until == pd.Timestamp(
        "2023-01-31"
    )
    assert forecaster.origin_times == list(result.primary_forecast.origin_times)
    assert_allclose(
        result.primary_forecast.quantiles([0.5])[0, :, 1, :, 0],
        observations.values[0, result.primary_forecast.origins],
    )
    forecaster.predict = lambda *_: np.zeros(3)
    with pytest.raises(sc.InputError, match=r"\(3,\)") as raised:
        sc.backtest(observations, forecaster, horizon=2)
    assert raised.value.kind == "bad_option"


@pytest.mark.parametrize("model_class", [sc.Arima, LastValue])
def test_rejects_model_class_instead_of_instance(observations, model_class):
    with pytest.raises(sc.InputError, match=model_class.__name__) as raised:
        sc.backtest(observations, model_class)
    assert raised.value.kind == "bad_option"


def test_labels_distinguish_two_instances_of_one_model(observations, run_cli, tmp_path):
    observations.to_frame().to_csv(tmp_path / "a.csv", index=False)
    arguments = "--model", "one=var,climatology=var", "--set", "one.lags=1", "--by", "season,year"
    status, output, _ = run_cli(
        "backtest", tmp_path / "a.csv", *arguments, "--out", tmp_path / "b.csv"
    )
    scores = pd.read_csv(tmp_path / "b.csv")
    assert (
        status == 0
        and "Ranking" in output
        and {"one", "climatology-2", "climatology"} < set(scores.model)
    )
    assert {"season", "year"} < set(scores)


def test_scores_by_season_and_year_match_their_cases(external_backtest):
    table = external_backtest.to_frame().query("variable == 'temperature'")
    winter = table[table.time.dt.month.isin([1, 2, 12]) & (table.time.dt.year == 2023)]
    row = (
        external_backtest.scores(["season", "year"])
        .query("season == 'DJF' and year == 2023")
        .iloc[0]
    )
    assert (row.n, row.mae) == (
        len(winter),
        pytest.approx((winter.q50 - winter.observed).abs().mean()),
    )


def test_missing_value_sentinel_is_not_scored(observations, external_backtest):
    table = external_backtest.to_frame()[["variable", "origin", "lead", "mean"]]
    table.loc[::20, "mean"] = -9999
    table.loc[5::20, "mean"] = -999
    assert (
        sc.backtest(observations, "persistence", compare=table)
        .scores()
        .query("model == 'outside'")
        .mae.max()
        < 4
    )
