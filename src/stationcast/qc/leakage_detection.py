"""Detection of columns that hold another column's values, shifted in time."""

import numpy as np

from stationcast.data.header_parser import split_words
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import fill_nan_with_zero

MAX_ROW_COUNT = 2000
_MIN_COPY_CORRELATION = 0.97
_LAG_KEYWORDS = {
    "lag",
    "lagged",
    "prev",
    "previous",
    "yesterday",
    "last",
    "past",
    "prior",
    "before",
}


def find_shifted_copies(training: Observations) -> dict[str, str]:
    """Return the exclusion reason of each shifted copy, by the column's name.

    If one column's changes recur in another some steps later, one of the two is a copy: the one
    whose name has a lag keyword, or whose kind is unknown, or else the later in the file.
    """
    variables = training.variables
    changes = np.diff(training.values[:8, -MAX_ROW_COUNT:], axis=1)
    is_observed = (~np.isnan(changes)).astype("f4")
    changes = fill_nan_with_zero(changes)
    changes = (changes / (np.abs(changes).max(axis=(0, 1), initial=0) + 1e-300)).astype("f4")

    def compute_correlations(lead: int) -> np.ndarray:
        """Return at [i, j] the correlation of i's change with j's change `lead` steps later."""
        early, late = np.s_[:, : changes.shape[1] - lead], np.s_[:, lead:]

        def sum_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return (left[early].swapaxes(1, 2) @ right[late]).sum(axis=0)

        is_changing = (changes != 0).astype("f4")
        norms = (
            np.sqrt(sum_products(changes**2, is_observed) * sum_products(is_observed, changes**2))
            + 1e-20
        )
        return (
            np.abs(sum_products(changes, changes))
            / norms
            * (sum_products(is_changing, is_changing) >= 10)
        )

    def rank_as_copy(index: int) -> tuple[bool, bool, int]:
        has_lag_keyword = bool(_LAG_KEYWORDS & set(split_words(variables[index].name)))
        return has_lag_keyword, variables[index].kind == "other", index

    reasons: dict[str, str] = {}
    simultaneous = compute_correlations(0)
    for lead in sorted({1, 2, 3, 4, 5, 6, 7, 12, training.grid.rows_per_day}):
        lagged = compute_correlations(lead) if lead < changes.shape[1] - 10 else 0 * simultaneous
        # Two series that merely repeat each day match themselves as well as each other.
        competing = np.maximum(simultaneous, np.diag(lagged)[:, None])
        for leading_index, lagging_index in zip(
            *np.nonzero((lagged > _MIN_COPY_CORRELATION) & (1 - lagged < 0.2 * (1 - competing)))
        ):
            if rank_as_copy(leading_index) > rank_as_copy(lagging_index):
                reasons[variables[leading_index].name] = (
                    f"it holds the future of {variables[lagging_index].name}"
                )
            elif (
                rank_as_copy(lagging_index)[:2] > rank_as_copy(leading_index)[:2]
                or variables[lagging_index].kind != "other"
            ):
                reasons[variables[lagging_index].name] = (
                    f"it repeats the past of {variables[leading_index].name}"
                )
            else:
                reasons[variables[leading_index].name] = (
                    f"it holds the future of {variables[lagging_index].name}"
                )
    return reasons
