"""Blocked cross-validation for time series."""

from dataclasses import dataclass

import numpy as np

from stationcast.numerics.arrays import Array

FOLD_COUNT = 4


@dataclass(frozen=True)
class Folds:
    """Each row's fold. Blocks of time alternate between folds, so each fold covers all seasons."""

    fold_ids: Array
    horizon: int

    def get_excluded_mask(self, fold_id: int) -> Array:
        """Mask the rows that a model validated on `fold_id` must not train on.

        These are the fold's origins and the target rows of their forecasts.
        """
        return self._mask_rows_near_fold(fold_id, preceding_row_count=0)

    def get_training_origin_mask(self, fold_id: int) -> Array:
        """Mask the origins whose forecasts share no target row with those of `fold_id`."""
        return ~self._mask_rows_near_fold(fold_id, preceding_row_count=self.horizon)

    def _mask_rows_near_fold(self, fold_id: int, preceding_row_count: int) -> Array:
        """Mask the fold, `preceding_row_count` rows before its blocks and `horizon` rows after."""
        row_indices = np.arange(len(self.fold_ids))
        row_count = len(self.fold_ids)
        cumulative_counts = np.concatenate([[0], np.cumsum(self.fold_ids == fold_id)])
        return (
            cumulative_counts[np.minimum(row_indices + preceding_row_count + 1, row_count)]
            > cumulative_counts[np.maximum(row_indices - self.horizon, 0)]
        )


def make_folds(active_mask: Array, horizon: int) -> Folds:
    """Make folds with equal numbers of active rows, in blocks much longer than `horizon`."""
    active_count = max(int(active_mask.sum()), 1)
    round_count = int(np.clip(active_count // (FOLD_COUNT * max(12 * horizon, 40)), 1, 5))
    block_ids = (
        np.maximum(np.cumsum(active_mask) - 1, 0) * (FOLD_COUNT * round_count) // active_count
    )
    # Each round starts one fold later, so that no fold aligns with the yearly cycle.
    return Folds((block_ids + block_ids // FOLD_COUNT) % FOLD_COUNT, horizon)
