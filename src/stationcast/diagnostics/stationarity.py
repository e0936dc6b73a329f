"""The ADF and KPSS stationarity tests, whose null hypotheses are opposite."""

import warnings
from typing import Any

import numpy as np
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import kpss

from stationcast.diagnostics.hypothesis_tests import SIGNIFICANCE_LEVEL
from stationcast.numerics.arrays import Array
from stationcast.numerics.unit_root import compute_adf_statistic, get_default_lag_count

# Keyed by (ADF rejects a unit root, KPSS does not reject stationarity).
_VERDICTS = {
    (True, True): "stationary",
    (False, False): "not stationary",
    (True, False): "no unit root, but the level wanders",
    (False, True): "undecided: neither test rejects",
}


def run_stationarity_tests(series: Array, lag_count: int | None, has_trend: bool) -> dict[str, Any]:
    """Return both tests' statistics and p-values, and a verdict, as one table row.

    ADF skips rows that involve a gap, and KPSS joins the observed values. KPSS's p-value is clipped
    to its table's range, 0.01 to 0.1. `lag_count` is ADF's, and None selects the default.
    """
    observed = series[~np.isnan(series)]
    regression = "ct" if has_trend else "c"
    lag_count = get_default_lag_count(len(observed)) if lag_count is None else lag_count
    adf_statistic = compute_adf_statistic(series, lag_count, has_trend, max_row_count=100_000)
    row = {
        "terms": "constant, trend" if has_trend else "constant",
        "adf_lags": lag_count,
        "adf": adf_statistic,
    }
    kpss_lags = int(12 * (len(observed) / 100) ** 0.25)
    if np.isnan(adf_statistic) or kpss_lags >= len(observed):
        empty_columns = {"adf_p": np.nan, "kpss_lags": kpss_lags, "kpss": np.nan, "kpss_p": np.nan}
        return row | empty_columns | {"verdict": "constant, or too few readings in a row"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns whenever the p-value is outside its table
        kpss_statistic, kpss_p, *_ = kpss(observed, regression, kpss_lags)
    adf_p = mackinnonp(adf_statistic, regression)
    row |= {"adf_p": adf_p, "kpss_lags": kpss_lags, "kpss": kpss_statistic, "kpss_p": kpss_p}
    return row | {
        "verdict": _VERDICTS[bool(adf_p < SIGNIFICANCE_LEVEL), bool(kpss_p >= SIGNIFICANCE_LEVEL)]
    }
