"""The tables of `explore`, against pandas, statsmodels and known series."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa import stattools
from synthetic_data import make_weather_table

import stationcast as sc


@pytest.fixture(scope="module")
def table():
    return make_weather_table(1200)


@pytest.fixture(scope="module")
def exploration(table):
    return sc.explore(sc.read(table), plain=True)


def test_summary_agrees_with_pandas(table, exploration):
    actual = exploration.summary.set_index("variable")
    expected = table.pressure.describe()
    assert_allclose(
        actual.loc["pressure", ["n", "mean", "sd", "min", "q25", "median", "q75", "max"]].astype(
            float
        ),
        expected,
    )
    assert abs((actual.loc["wind_direction", "mean"] + 180) % 360 - 180) < 5


def test_correlations_agree_with_statsmodels(table, exploration):
    actual = exploration.autocorrelation.query("variable == 'humidity'")
    assert_allclose(actual.acf, stattools.acf(table.humidity, nlags=30)[1:], atol=1e-7)
    assert_allclose(actual.pacf, stattools.pacf(table.humidity, 30, "ldb")[1:], atol=1e-7)
    cross_correlation = exploration.cross_correlation.query(
        "variable == 'pressure' and other == 'humidity'"
    )
    assert_allclose(
        cross_correlation.correlation,
        stattools.ccf(table.humidity, table.pressure, False)[:8],
        atol=0.02,
    )
    assert cross_correlation.correlation.argmin() == 1


def test_decomposition_sums_to_observations_and_recovers_yearly_cycle(exploration):
    components = exploration.decomposition
    assert_allclose(
        components[["trend", "yearly", "daily", "remainder"]].sum(axis=1),
        components.observed,
        atol=1e-9,
    )
    seasonality = exploration.seasonality.set_index("variable")
    assert seasonality.yearly_range["temperature"] == pytest.approx(14, abs=1.5)
    assert (
        seasonality.yearly_strength["temperature"]
        > 0.8
        > 0.1
        > seasonality.yearly_strength["pressure"]
    )


def test_gaps_are_located(table):
    table = table.drop(range(100, 110))
    table.loc[500:529, "rain"] = np.nan
    gaps = sc.explore(sc.read(table), variables="rain").gaps
    assert gaps.steps.tolist() == [30, 10]
    assert (gaps["first"][0], gaps["last"][0]) == (table.time[500], table.time[529])


def test_random_walk_is_not_stationary(table):
    walk = table[["time", "pressure"]].assign(
        walk=np.random.default_rng(1).normal(size=1200).cumsum(), flat=1.0
    )
    tests = sc.explore(sc.read(walk), trend=False).stationarity.query("series == 'readings'")
    assert tests.verdict.tolist()[:2] == ["stationary", "not stationary"]
    assert "constant" in tests.verdict.iloc[2]


def test_explore_command_prints_and_writes_tables(run_cli, table, tmp_path):
    table.to_csv(tmp_path / "a.csv", index=False)
    status, stdout, _ = run_cli("explore", tmp_path / "a.csv")
    assert status == 0 and "constant, trend" in stdout and "kpss lags" in stdout
    options = ("--table", "decomposition", "--out", tmp_path / "b.csv")
    assert run_cli("explore", tmp_path / "a.csv", *options)[0] == 0
    assert (tmp_path / "b.csv").read_text().startswith("station,variable,time,observed,trend")
