"""A hypothesis test as a table row, with a verdict in plain words."""

from typing import Any

import numpy as np

SIGNIFICANCE_LEVEL = 0.05


def make_test_row(
    test_name: str,
    statistic: float,
    degrees_of_freedom: Any,
    p_value: float,
    rejected_text: str,
    not_rejected_text: str,
) -> dict[str, Any]:
    """Return a test's row, with the verdict that applies at `SIGNIFICANCE_LEVEL`."""
    if np.isnan(p_value):
        verdict = "too few rows or too many series"
    else:
        verdict = rejected_text if p_value < SIGNIFICANCE_LEVEL else not_rejected_text
    return {
        "test": test_name,
        "statistic": statistic,
        "df": degrees_of_freedom,
        "p_value": p_value,
        "verdict": verdict,
    }
