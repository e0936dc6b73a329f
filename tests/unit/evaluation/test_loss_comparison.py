"""Skill intervals and multiple-comparison corrections."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from stationcast.evaluation.formatting import format_skill
from stationcast.evaluation.significance import apply_holm_correction, compare_losses


def test_holm_correction_matches_statsmodels():
    p_values = np.random.default_rng(0).random(6) ** 3
    assert_allclose(
        apply_holm_correction(np.r_[np.nan, p_values])[1:],
        multipletests(p_values, method="holm")[1],
    )


@pytest.mark.parametrize("dry_loss", [0, 1e-9])
def test_omits_interval_when_baseline_loss_is_in_one_block(dry_loss):
    baseline_losses = np.full(240, dry_loss, float)
    baseline_losses[100:104] = 5
    comparison = compare_losses(0.9 * baseline_losses + 0.002, baseline_losses, overlap_count=2)
    assert format_skill(*comparison[:3]) == "+8%"
    assert 0 < comparison.p_value < 1


def test_keeps_interval_when_rain_is_rare_but_recurrent():
    baseline_losses = np.where(np.arange(240) % 20 == 0, 5.0, 0)
    comparison = compare_losses(0.9 * baseline_losses + 0.002, baseline_losses, overlap_count=2)
    assert 0 < comparison.skill_low < comparison.skill < comparison.skill_high < 0.1
