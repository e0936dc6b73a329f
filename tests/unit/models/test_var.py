"""VAR against R and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.tsa.api import VAR
from synthetic_data import (
    VALUE_COLUMNS,
    get_forecast_values,
    load_r_reference,
    load_seattle_table,
    make_weather_table,
    with_gaps,
)

import stationcast as sc

CASES = {
    "var_levels": {},
    "var_differenced_season_12": {"difference": ["temp_min"], "season": 12},
}
VARIABLES = ["temperature", "pressure", "humidity"]


def assert_close(actual, expected):
    assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=1e-5, atol=1e-12)


@pytest.fixture(scope="module")
def r_reference():
    return load_r_reference()


def test_adf_agrees_with_r(r_reference):
    table = sc.explore(sc.read(load_seattle_table()), plain=True).stationarity.query(
        "series == 'readings'"
    )
    expected = pd.DataFrame(r_reference["adf_constant_and_trend"]).T.loc[table.variable]
    assert_close(table[["adf", "adf_lags"]], expected[["statistic", "lags"]])
    assert table.variable[table.adf_p > 0.05].tolist() == ["temp_max", "temp_min"]


@pytest.mark.parametrize("case", CASES)
def test_summary_tables_agree_with_r(r_reference, case):
    r_reference = r_reference[case]
    model = sc.Var(plain=True, lags=2, max_lags=10, **CASES[case])
    tables = sc.fit(sc.read(load_seattle_table()), model).summary()
    orders = tables["Order selection"].set_index("lags")[["AIC", "HQ", "SC", "FPE"]]
    assert_close(orders, pd.DataFrame(r_reference["criteria"]))
    assert orders.idxmin().tolist() == list(r_reference["selected"].values())
    actual = tables["Coefficients"].pivot(index="term", columns="equation", values="estimate")
    expected = pd.DataFrame(r_reference["coefficients"])
    assert actual.shape == expected.shape
    assert_close(actual.loc[expected.index, expected.columns], expected)
    assert_close(tables["VAR fit"].log_likelihood, r_reference["loglik"])
    names = "portmanteau_16 portmanteau_16_adjusted arch_lm_5 jarque_bera skewness kurtosis"
    assert_close(
        tables["Residual tests"][["statistic", "df", "p_value"]],
        pd.DataFrame([r_reference[name] for name in names.split()]),
    )
    granger = tables["Granger causality"].set_index("cause").loc["wind"]
    assert_close(
        [granger.F, *granger.df.split(", "), granger.p_value],
        np.hstack(list(r_reference["granger_wind"].values())),
    )
    responses = tables["Orthogonal impulse responses"].query(
        "impulse == 'wind' and variable == 'temp_max'"
    )
    assert_close(responses.response, r_reference["orthogonal_irf_wind_to_temp_max"])
    shares = tables["Variance decomposition"].query("variable == 'temp_max'")
    assert_close(shares.share, pd.DataFrame(r_reference["fevd_temp_max"]).T.to_numpy().ravel())


@pytest.mark.parametrize("case", CASES)
def test_forecasts_agree_with_r(r_reference, case):
    settings = {"plain": True, "lags": 2, "season": CASES[case].get("season")}
    table = (
        load_seattle_table().assign(temp_min=load_seattle_table().temp_min.diff())[1:]
        if CASES[case]
        else load_seattle_table()
    )
    forecast = sc.forecast(sc.read(table), sc.Var(**settings))
    actual = np.concatenate([forecast.mean[..., None], forecast.quantiles([0.025, 0.975])], axis=-1)
    assert_close(
        actual[0, 0].swapaxes(0, 1),
        [pd.DataFrame(rows) for rows in r_reference[case]["forecast_95"].values()],
    )
    if CASES[case]:
        model = sc.Var(**settings, difference="temp_min")
        other_indices = [0, 2, 3]
        levels = sc.forecast(sc.read(load_seattle_table()), model).mean[0, 0]
        assert_close(
            levels[:, 1],
            load_seattle_table().temp_min.iloc[-1] + forecast.mean[0, 0, :, 1].cumsum(),
        )
        assert_close(levels[:, other_indices], forecast.mean[0, 0][:, other_indices])


def test_difference_adf_selects_same_variables_as_r(r_reference):
    unit_root_names = [
        name for name, test in r_reference["adf_constant_and_trend"].items() if test["p"] > 0.05
    ]
    automatic, explicit = (
        sc.forecast(
            sc.read(load_seattle_table()), sc.Var(plain=True, lags=2, difference=difference)
        ).mean
        for difference in ("adf", unit_root_names)
    )
    assert_close(automatic, explicit)


def test_differenced_variable_has_intervals_in_levels():
    table = make_weather_table(400)[["time", *VARIABLES]]
    model = sc.Var(plain=True, lags=2, difference=["pressure"])
    rows = sc.forecast(sc.read(table), model).to_frame().query("variable == 'pressure'")
    oracle = VAR(table[VARIABLES].assign(pressure=table.pressure.diff())[1:].to_numpy()).fit(2)
    cumulative_responses = oracle.ma_rep(6).cumsum(axis=0)[:, 1]
    variance = np.cumsum([row @ oracle.sigma_u @ row for row in cumulative_responses])
    assert_close(rows.q95 - rows["mean"], norm.ppf(0.95) * np.sqrt(variance))


@pytest.mark.parametrize(
    ("settings", "trend"), [({"trend": True}, "ct"), ({"constant": False}, "n")]
)
def test_trends_and_regressors_agree_with_statsmodels(settings, trend):
    table = make_weather_table(300)
    model = sc.Var(plain=True, lags=3, regressors=["wind_speed"], **settings)
    fitted = sc.fit(sc.read(table), model, variables=VARIABLES, horizon=4)
    oracle = VAR(table[VARIABLES].to_numpy(), table[["wind_speed"]].to_numpy()).fit(3, trend=trend)
    assert_close(fitted.summary()["Coefficients"].estimate, oracle.params.T.ravel())
    assert_close(fitted.summary()["Coefficients"].standard_error, oracle.stderr.T.ravel())
    wind = sc.forecast(sc.read(table), model, variables=[*VARIABLES, "wind_speed"], horizon=4).mean[
        0, 0, :, 3:
    ]
    assert_close(
        fitted.forecast().mean[0, 0], oracle.forecast(table[VARIABLES].to_numpy(), 4, wind)
    )


def test_month_dummies_follow_the_calendar():
    table = make_weather_table(1100)[["time", "pressure"]]
    table["pressure"] += 50 * (table.time.dt.month == 2)
    rows = sc.forecast(
        sc.read(table), sc.Var(plain=True, months=True, lags=1), horizon=90
    ).to_frame()
    by_month = rows.groupby(rows.time.dt.month)["mean"].median()
    assert by_month[2] - by_month[3] == pytest.approx(50, abs=4)


@pytest.mark.parametrize("plain", [True, False])
def test_constant_and_collinear_columns_are_reported(plain):
    table = make_weather_table(800)[["time", *VARIABLES]].assign(level=3.0)
    table["double"] = 2 * table.temperature + 1
    fitted = sc.fit(sc.read(table), sc.Var(plain=plain), variables=list(table)[1:])
    notes = " ".join(fitted.summary()["Notes"].note)
    assert "double is collinear" in notes and "level is constant" in notes
    forecast = fitted.forecast().to_frame().set_index("variable")[VALUE_COLUMNS]
    assert_allclose(forecast.loc["double"], 2 * forecast.loc["temperature"] + 1, atol=1e-3)


def test_excess_lags_are_reduced_and_reported():
    fitted = sc.fit(
        sc.read(with_gaps(make_weather_table(60))), sc.Var(lags=40), variables=VARIABLES
    )
    assert "40 lags are more than the rows" in " ".join(fitted.summary()["Notes"].note)
    assert np.isfinite(get_forecast_values(fitted.forecast())).all()
