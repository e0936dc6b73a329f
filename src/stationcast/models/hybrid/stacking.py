"""Stacking: the weight of each correction, fitted to out-of-fold forecasts."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero, subsample_evenly
from stationcast.numerics.folds import FOLD_COUNT

MAX_FOLD_ROW_COUNT = 3000  # of each fold
MAX_WEIGHT = 1.2
_ANCHOR_SMOOTHING_DECAY = 0.6
_PRIOR_SAMPLE_COUNT = 2  # the ridge penalty that shrinks weights toward zero


def _solve_bounded_least_squares(gram: Array, cross: Array) -> Array:
    """Solve normal equations by coordinate descent, with weights from 0 to `MAX_WEIGHT`."""
    weights = np.zeros_like(cross)
    for _ in range(30):
        for k in range(cross.shape[-1]):
            step = (cross[..., k] - (gram[..., k, :] * weights).sum(axis=-1)) / gram[..., k, k]
            weights[..., k] = np.clip(weights[..., k] + step, 0, MAX_WEIGHT)
    return weights


def _compute_fold_moments(terms: Array, residuals: Array, fold_ids: Array) -> Array:
    """Return one station's sums of products of `terms`, with `residuals` as the last term.

    The result is fold × anchor × target × term × term, in units of the residuals' mean square.
    """
    rmse = np.sqrt(compute_nanmean(residuals**2, 0, default=1)).astype("f4") + 1e-6
    fold_moments = []
    for fold in range(FOLD_COUNT):
        fold_rows = subsample_evenly(np.flatnonzero(fold_ids == fold), MAX_FOLD_ROW_COUNT)
        columns = np.concatenate([terms[fold_rows], residuals[fold_rows][..., None]], axis=-1)
        scaling = np.where(np.isnan(residuals[fold_rows]), 0, 1 / rmse)
        columns = np.ascontiguousarray(
            fill_nan_with_zero(columns * scaling[..., None]).transpose(1, 2, 3, 0)
        )
        fold_moments.append(columns @ columns.swapaxes(2, 3))
    return np.array(fold_moments, float)


def _solve_smoothed_weights(gram: Array, cross: Array) -> Array:
    """Solve for each anchor's weights, pooling the moments of nearby anchors."""
    anchor_indices = np.arange(cross.shape[-3])
    kernel = _ANCHOR_SMOOTHING_DECAY ** np.abs(anchor_indices[:, None] - anchor_indices)
    gram = np.einsum("ab,...bcij->...acij", kernel, gram) + _PRIOR_SAMPLE_COUNT * np.eye(
        gram.shape[-1]
    )
    return _solve_bounded_least_squares(gram, np.einsum("ab,...bci->...aci", kernel, cross))


def fit_stacking_weights(terms: Iterable[Array], residuals: Array, fold_ids: Array) -> Array:
    """Return the anchor × target × term weights that best fit `residuals` by `terms`.

    `residuals` is station × origin × anchor × target, and `terms` has an origin × anchor × target ×
    term array for each station. A target's weights are zero unless they reduce the squared error in
    cross-validation.
    """
    moments = np.sum(
        [
            _compute_fold_moments(*terms_and_residuals, fold_ids)
            for terms_and_residuals in zip(terms, residuals)
        ],
        axis=0,
    )
    gram = moments[..., :-1, :-1]
    cross = moments[..., :-1, -1]
    fold_weights = _solve_smoothed_weights(gram.sum(axis=0) - gram, cross.sum(axis=0) - cross)
    gain = (fold_weights * (2 * cross - (gram @ fold_weights[..., None])[..., 0])).sum(
        axis=(0, 1, 3)
    )
    return _solve_smoothed_weights(gram.sum(axis=0), cross.sum(axis=0)) * (gain > 0)[:, None]


def fit_correction_weight(correction: Array, residuals: Array, fold_ids: Array) -> Array:
    """Return the anchor × target weights of one `correction`, which is shaped like `residuals`."""
    return fit_stacking_weights(correction[..., None], residuals, fold_ids)[..., 0]
