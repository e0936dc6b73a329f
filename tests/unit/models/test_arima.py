"""ARIMA against R, statsmodels and known processes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.tsa.statespace.sarimax import SARIMAX
from synthetic_data import load_r_reference, load_seattle_table, make_weather_table

import stationcast as sc


def get_first_fit(fitted):
    return fitted.groups[0].pipeline.parameters.target_fits[0]


@pytest.mark.parametrize("case", range(5))
def test_plain_arima_agrees_with_r(case):
    reference = load_r_reference()["arima"][case]
    seasonal = (*reference["seasonal"], reference["period"]) if reference["period"] else None
    model = sc.Arima(plain=True, order=reference["order"], seasonal=seasonal)
    table = load_seattle_table().drop(reference["missing_rows"])
    fitted = sc.fit(sc.read(table), model, variables=[reference["variable"]], verify=False)
    summary = fitted.summary()
    assert summary["ARIMA fits"]["log_likelihood"].item() == pytest.approx(
        reference["loglik"], abs=0.01
    )
    estimates = summary["Coefficients"].set_index("term")["estimate"].to_dict()
    assert estimates == pytest.approx(reference["coefficients"], abs=0.02)
    forecast = fitted.forecast().to_frame()
    assert (
        np.abs(forecast["mean"] - reference["forecast"]) < 0.01 * np.array(reference["se"])
    ).all()
    assert_allclose(
        (forecast["q95"] - forecast["q50"]) / norm.ppf(0.95), reference["se"], rtol=0.002
    )


def test_regression_with_arima_errors_agrees_with_statsmodels():
    table = make_weather_table(400)[["time", "temperature", "pressure"]]
    model = sc.Arima(plain=True, order=(1, 0, 1), regressors=["pressure"])
    summary = sc.fit(sc.read(table), model, variables="temperature").summary()
    exog = np.column_stack([np.ones(400), table.pressure - 1013])
    oracle = SARIMAX(table.temperature.to_numpy(), exog, (1, 0, 1)).fit(disp=0, cov_type="approx")
    actual = summary["Coefficients"].set_index("term").loc[["pressure", "ar1", "ma1"]]
    assert summary["ARIMA fits"]["log_likelihood"].item() == pytest.approx(oracle.llf, abs=0.01)
    assert_allclose(actual["estimate"], oracle.params[1:4], atol=2e-3)
    assert_allclose(actual["standard_error"], oracle.bse[1:4], rtol=0.03)


def test_drift_extrapolates_trend():
    walk = np.cumsum(0.5 + np.random.default_rng(0).normal(0, 0.1, 200))
    table = pd.DataFrame({"time": pd.date_range("2020", periods=200), "level": walk})
    model = sc.Arima(plain=True, order=(0, 1, 0), constant=True)
    forecast = sc.forecast(sc.read(table), model).to_frame()
    assert_allclose(forecast["mean"], walk[-1] + np.diff(walk).mean() * np.arange(1, 8), rtol=1e-5)


def test_yearly_cycle_is_not_differenced():
    observations = sc.read(make_weather_table(900))
    for plain in (False, True):
        assert (
            get_first_fit(
                sc.fit(observations, sc.Arima(plain=plain), variables="temperature")
            ).orders.d
            == 0
        )
