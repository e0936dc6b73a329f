"""Ridge regression from Gram matrices, and cross-validated generalised linear models."""

from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.folds import FOLD_COUNT

RIDGE_STRENGTHS = 10.0 ** np.arange(-4, 2.1, 0.75)
# Keeps the system nonsingular when an unpenalised feature is all zero.
_DIAGONAL_JITTER = 1e-9


def solve_ridge(
    gram: Array, cross: Array, penalty: Array | float, prior_mean: Array | None = None
) -> Array:
    """Minimise ‖y − Xβ‖² + Σ penalty × (β − prior_mean)². Leading axes are broadcast as a batch.

    Parameters
    ----------
    gram : ndarray
        X'X, as … × feature × feature.
    cross : ndarray
        X'y, as … × feature × output. One factorisation serves all outputs.
    penalty : ndarray or float
        … × feature, or one value for all features. A feature with 0 is unpenalised.
    prior_mean : ndarray, optional
        … × feature × output: the coefficients to shrink toward. The default is 0.

    Returns
    -------
    ndarray
        The coefficients β, as … × feature × output.
    """
    penalty_column = np.asarray(penalty)[..., None]
    if prior_mean is not None:
        cross = cross + penalty_column * prior_mean
    return np.linalg.solve(gram + penalty_column * np.eye(gram.shape[-1]), cross)


class RidgePath(NamedTuple):
    """The solutions of `solve_ridge` for many scalar penalties, from one eigendecomposition.

    With 12 penalties and 80 to 350 features, this takes half the time of separate solves.
    """

    eigenvectors: Array  # feature × component
    inverse_eigenvalues: Array  # penalty × component: 1 / (eigenvalue + penalty)
    rotated_cross: Array  # component × output

    @classmethod
    def from_moments(cls, gram: Array, cross: Array, penalties: Array) -> "RidgePath":
        """Decompose `gram` (feature × feature). `cross` is feature × output."""
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        inverse_eigenvalues = 1 / (np.maximum(eigenvalues, 0) + penalties[:, None])
        return cls(eigenvectors, inverse_eigenvalues, eigenvectors.T @ cross)

    def compute_errors(self, gram: Array, cross: Array) -> Array:
        """Return the squared error minus y'y (penalty × output) on rows with these moments."""
        solutions = self.inverse_eigenvalues[:, :, None] * self.rotated_cross
        rotated_gram = self.eigenvectors.T @ gram @ self.eigenvectors
        return (solutions * (rotated_gram @ solutions - 2 * self.eigenvectors.T @ cross)).sum(
            axis=1
        )

    def average_coefficients(self, weights: Array) -> Array:
        """Return the solutions' mean (feature × output) under `weights` (penalty × output)."""
        return self.eigenvectors @ (self.inverse_eigenvalues.T @ weights * self.rotated_cross)


class RidgeFit(NamedTuple):
    coefficients: Array  # feature × output
    fold_coefficients: Array  # fold × feature × output, each fitted without that fold


def _compute_fold_moments(x: Array, y: Array, fold_ids: Array) -> tuple[Array, Array]:
    """Return X'X (fold × output × feature × feature) and X'y (fold × output × feature).

    Each output skips the rows where it is NaN. If `y` has no NaN, X'X has one shared output.
    """
    is_missing = np.isnan(y)
    gram_count = y.shape[1] if is_missing.any() else 1
    gram = np.empty((FOLD_COUNT, gram_count, x.shape[1], x.shape[1]))
    cross = np.empty((FOLD_COUNT, y.shape[1], x.shape[1]))
    for fold_id in range(FOLD_COUNT):
        row_indices = np.flatnonzero(fold_ids == fold_id)
        fold_x = x.take(row_indices, axis=0)
        fold_is_missing = is_missing.take(row_indices, axis=0)
        gram[fold_id] = fold_x.T @ fold_x
        cross[fold_id] = fill_nan_with_zero(y.take(row_indices, axis=0)).T @ fold_x
        for output_index in np.flatnonzero(fold_is_missing.any(axis=0)):
            skipped_x = fold_x[fold_is_missing[:, output_index]]
            gram[fold_id, output_index] -= skipped_x.T @ skipped_x
    return gram, cross


def fit_ridge_cv(
    x: Array,
    y: Array,
    fold_ids: Array,
    penalty: Array,
    strengths: Array = RIDGE_STRENGTHS,
    min_improvement: float = 0,
) -> RidgeFit:
    """Regress each column of `y` on `x`, choosing the penalty's strength by cross-validation.

    Parameters
    ----------
    x : ndarray
        Row × feature. The first feature's sum of squares scales the penalty, so it should be the
        intercept.
    y : ndarray
        Row × output, with NaN for missing values.
    fold_ids : ndarray
        Each row's fold.
    penalty : ndarray
        Each feature's relative penalty. A feature with 0 is unpenalised.
    strengths : ndarray
        The candidate multipliers of `penalty`.
    min_improvement : float
        The fraction by which a strength must lower the error to beat the preceding one.
    """
    gram, cross = _compute_fold_moments(x, y, fold_ids)
    total_gram = gram.sum(axis=0, keepdims=True)
    total_cross = cross.sum(axis=0, keepdims=True)
    row_counts = np.maximum(total_gram[0, :, 0, 0], 1e-9)
    # Each fold's system omits that fold, and the last system has every row.
    grams = np.concatenate([total_gram - gram, total_gram])
    crosses = np.concatenate([total_cross - cross, total_cross])
    grams += _DIAGONAL_JITTER * row_counts[:, None, None] * np.eye(x.shape[1])
    penalties = strengths[:, None, None, None] * (row_counts[:, None] * penalty)
    # `solutions` is strength × system × output × feature.
    if gram.shape[1] == 1:  # one factorisation serves every output
        solutions = solve_ridge(grams[:, 0], crosses.swapaxes(1, 2), penalties[:, 0]).swapaxes(2, 3)
    else:
        solutions = solve_ridge(grams, crosses[..., None], penalties)[..., 0]
    fold_solutions = solutions[:, :FOLD_COUNT]
    fitted_cross = (gram @ fold_solutions[..., None])[..., 0]
    errors = (fold_solutions * (fitted_cross - 2 * cross)).sum(axis=(1, 3))
    errors += (fill_nan_with_zero(y) ** 2).sum(axis=0)
    errors *= (1 + min_improvement) ** np.arange(len(errors))[:, None]
    # Averaging near-ties keeps the result continuous in the data.
    error_scale = 2 * np.maximum(errors.min(axis=0), 1e-12) / len(x)
    weights = np.exp((errors.min(axis=0) - errors) / error_scale)
    coefficients = np.einsum("so,skof->kfo", weights / weights.sum(axis=0), solutions)
    return RidgeFit(coefficients[FOLD_COUNT], coefficients[:FOLD_COUNT])


def expit(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def logit(probability: Array) -> Array:
    return np.log(probability / (1 - probability))


def _compute_log_loss(log_odds: Array, y: Array) -> float:
    return float(np.mean(np.logaddexp(0, log_odds) - y * log_odds))


def fit_logistic_cv(
    x: Array,
    y: Array,
    fold_ids: Array,
    penalty: Array,
    strengths: Array = RIDGE_STRENGTHS,
    max_iterations: int = 8,
) -> Array:
    """Return a logistic regression's coefficients, by iteratively reweighted `fit_ridge_cv`."""
    coefficients = np.zeros(x.shape[1])
    coefficients[0] = logit((y.sum() + 0.5) / (len(y) + 1))
    if y.all() or not y.any():
        return coefficients
    for _ in range(max_iterations):
        log_odds = x @ coefficients
        probability = expit(log_odds)
        root_weights = np.sqrt(np.maximum(probability * (1 - probability), 1e-4))
        response = root_weights * log_odds + np.clip((y - probability) / root_weights, -30, 30)
        fit = fit_ridge_cv(
            x * root_weights[:, None], response[:, None], fold_ids, penalty, strengths
        )
        step = fit.coefficients[:, 0] - coefficients
        log_odds_step = x @ step
        # A full Newton step diverges when events are rare and nearly separable.
        max_loss = 1.01 * _compute_log_loss(log_odds, y)
        while _compute_log_loss(log_odds + log_odds_step, y) > max_loss:
            step = step / 2
            log_odds_step = log_odds_step / 2
        coefficients = coefficients + step
        if np.abs(log_odds_step).mean() < 0.01:
            break
    return coefficients


def fit_gamma_regression_cv(
    x: Array, y: Array, fold_ids: Array, penalty: Array, iteration_count: int = 2
) -> Array:
    """Return β of the gamma regression E[y] = exp(xβ), by iteratively reweighted `fit_ridge_cv`."""
    log_mean = np.log(max(y.mean(), 1e-12))
    coefficients = np.zeros(x.shape[1])
    for _ in range(iteration_count):
        log_ratio = x @ coefficients
        response = log_ratio + np.minimum(y / np.exp(log_mean + log_ratio), 8) - 1
        coefficients = fit_ridge_cv(x, response[:, None], fold_ids, penalty).coefficients[:, 0]
    coefficients[0] += np.log(np.mean(y / np.exp(x @ coefficients)) + 1e-300)
    return coefficients
