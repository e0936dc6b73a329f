"""The linear trend and its confidence interval."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.data.grid import MONTH, Grid
from stationcast.diagnostics.trend import fit_linear_trend


def test_trend_matches_least_squares_with_monthly_intercepts():
    table = make_weather_table(400, "MS", start="1980-04-01")[["time", "temperature"]]
    decades = np.arange(400) / 120
    table["temperature"] += 0.3 * decades
    design = np.column_stack([decades, pd.get_dummies(table.time.dt.month).astype(float)])
    expected_slope = sm.OLS(table.temperature, design).fit().params.iloc[0]
    (trend,) = sc.explore(sc.read(table)).trends.itertuples()
    assert trend.per_decade == pytest.approx(expected_slope, abs=0.002)


def test_short_record_has_no_trend():
    assert sc.explore(sc.read(make_weather_table(400))).trends.empty


@pytest.mark.parametrize(("month_count", "autocorrelation"), [(60, 0.4), (480, 0.0), (480, 0.8)])
def test_interval_covers_zero_despite_autocorrelation(month_count, autocorrelation):
    generator = np.random.default_rng(0)
    grid = Grid(0, MONTH, month_count)
    trends = [
        fit_linear_trend(simulate_ar1(generator, month_count, autocorrelation), grid)
        for _ in range(200)
    ]
    assert 0.91 <= np.mean([trend.low <= 0 <= trend.high for trend in trends]) <= 0.995
