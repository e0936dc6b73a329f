"""Significance tests against references, and the holdout scores."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.evaluation.significance import compute_skill_interval, run_diebold_mariano_test


def test_diebold_mariano_matches_hac_regression():
    difference = 0.2 + simulate_ar1(np.random.default_rng(0), 300, 0.6)
    regression = sm.OLS(difference, np.ones(300)).fit(cov_type="HAC", cov_kwds={"maxlags": 8})
    assert run_diebold_mariano_test(difference, lag_count=8) == pytest.approx(
        (regression.tvalues[0], regression.pvalues[0])
    )


def test_bootstrap_interval_covers_true_skill():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(150):
        baseline = 10 + simulate_ar1(rng, 400, 0.6)
        low, high = compute_skill_interval(
            0.9 * baseline + simulate_ar1(rng, 400, 0.6), baseline, block_length=12
        )
        covered.append(low < 0.1 < high)
    assert 0.85 < np.mean(covered) < 0.995


def test_holdout_scores_equal_backtest_on_last_fifth(run_cli, tmp_path):
    table = make_weather_table(700)
    verdict = sc.forecast(sc.read(table), "var").verdict
    assert_allclose(
        verdict.crps, sc.backtest(sc.read(table), "var").scores().query("model == 'var'").crps
    )
    assert (verdict.skill_persistence_low < verdict.skill_persistence).all()
    assert sc.forecast(sc.read(table[:22]), "var", variables="pressure").verdict is None
    table.to_csv(tmp_path / "a.csv", index=False)
    stdout = run_cli("forecast", tmp_path / "a.csv", "--model", "var", "--event", "sum(rain)")[1]
    assert "skill over" in stdout and "8 times in 10," in stdout
