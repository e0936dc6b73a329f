"""A fitted VAR's coefficients, tests, impulse responses and variance decomposition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.tsa.vector_ar.var_model import VARResults

from stationcast.diagnostics.hypothesis_tests import make_test_row
from stationcast.numerics.arrays import Array
from stationcast.numerics.var_filter import VarProcess
from stationcast.numerics.var_fit import INFORMATION_CRITERIA, VarData, factorize_gram
from stationcast.numerics.var_imputer import build_lag_matrix

MAX_COEFFICIENT_COUNT = 5000  # statsmodels' Granger test holds their whole covariance matrix
MAX_ARCH_REGRESSOR_COUNT = 2000
Tables = Iterator[tuple[str, pd.DataFrame]]


def build_order_table(criteria: Array) -> pd.DataFrame:
    """Tabulate `criteria`, which is lag × `INFORMATION_CRITERIA` with FPE as a logarithm."""
    names = [name.upper() for name in INFORMATION_CRITERIA]
    best_indices = criteria.argmin(axis=0)
    table = pd.DataFrame(criteria, columns=names).assign(
        FPE=np.exp(np.minimum(criteria[:, 3], 700))
    )
    chosen_by = [
        ", ".join(name for name, best_index in zip(names, best_indices) if best_index == lag_index)
        for lag_index in table.index
    ]
    return table.assign(lags=table.index + 1, chosen_by=chosen_by)[["lags", *names, "chosen_by"]]


def run_arch_lm_test(residuals: Array, lag_count: int) -> tuple[float, int, float]:
    """Return the statistic, df and p-value of Lütkepohl's multivariate ARCH-LM test.

    It regresses the residuals' pairwise products on their own lags.
    """
    standardized = (residuals - residuals.mean(axis=0)) / residuals.std(axis=0)
    left_indices, right_indices = np.tril_indices(residuals.shape[1])
    product_count = len(left_indices)
    row_indices = np.arange(lag_count, len(residuals))
    degrees_of_freedom = lag_count * product_count**2
    if (lag_count + 1) * product_count + 1 >= min(len(row_indices), MAX_ARCH_REGRESSOR_COUNT):
        return np.nan, degrees_of_freedom, np.nan
    products = VarData(
        standardized[:, left_indices] * standardized[:, right_indices],
        np.ones((len(standardized), 1)),
        row_indices,
    )
    factor = factorize_gram(products.compute_gram(row_indices, lag_count))[0][-product_count:]
    total_covariance = factor[:, 1:] @ factor[:, 1:].T
    residual_covariance = factor[:, -product_count:] @ factor[:, -product_count:].T
    statistic = len(row_indices) * (
        product_count - np.trace(np.linalg.lstsq(total_covariance, residual_covariance)[0])
    )
    return statistic, degrees_of_freedom, stats.chi2.sf(statistic, degrees_of_freedom)


def _run_residual_tests(results: VARResults, portmanteau_lags: int, arch_lags: int) -> pd.DataFrame:
    residuals = results.resid
    rows = []
    row_count, series_count = residuals.shape
    test_values: tuple[float, int, float]
    lag_count = (
        portmanteau_lags if portmanteau_lags > results.k_ar else results.k_ar + portmanteau_lags
    )
    for adjusted in (False, True):
        test = (
            results.test_whiteness(lag_count, adjusted=adjusted) if lag_count < row_count else None
        )
        test_values = (test.test_statistic, test.df, test.pvalue) if test else (np.nan, 0, np.nan)
        name = f"Portmanteau{', adjusted' * adjusted}, {lag_count} lags"
        rows.append(
            make_test_row(
                name, *test_values, "some autocorrelation is left", "no autocorrelation found"
            )
        )
    test_values = run_arch_lm_test(residuals, arch_lags)
    rows.append(
        make_test_row(
            f"ARCH-LM, {arch_lags} lags",
            *test_values,
            "large errors come in spells",
            "steady variance",
        )
    )
    test = results.test_normality()
    test_values = test.test_statistic, test.df, test.pvalue
    rows.append(
        make_test_row("Jarque-Bera", *test_values, "errors are not normal", "errors look normal")
    )
    centered = residuals - residuals.mean(axis=0)
    whitened = np.linalg.solve(np.linalg.cholesky(centered.T @ centered / row_count), centered.T)
    for name, excess, rejected_text in (
        ("Skewness", (whitened**3).mean(axis=1) / np.sqrt(6), "errors are lopsided"),
        ("Kurtosis", ((whitened**4).mean(axis=1) - 3) / np.sqrt(24), "tails are not normal"),
    ):
        statistic = row_count * excess @ excess
        rows.append(
            make_test_row(
                name,
                statistic,
                series_count,
                stats.chi2.sf(statistic, series_count),
                rejected_text,
                "as for a normal",
            )
        )
    return pd.DataFrame(rows)


def _run_granger_tests(results: VARResults, names: Sequence[str]) -> pd.DataFrame:
    rows = []
    for cause_index, name in enumerate(names):
        test = results.test_causality(
            [index for index in range(len(names)) if index != cause_index], [cause_index]
        )
        test_values = test.test_statistic, f"{test.df[0]}, {test.df[1]}", test.pvalue
        rows.append(
            make_test_row(name, *test_values, "helps to predict the others", "adds nothing clear")
        )
    return pd.DataFrame(rows).rename(columns={"test": "cause", "statistic": "F"})


def _to_long_table(values: Array, name: str, **axes: Sequence[object]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({name: values.ravel()}, index).reset_index()


def iterate_var_tables(
    data: VarData,
    lag_count: int,
    series_names: Sequence[str],
    term_names: Sequence[str],
    step_count: int,
    portmanteau_lags: int,
    arch_lags: int,
) -> Tables:
    """Refit `data` by least squares and yield its titled tables. No column may be collinear."""
    row_indices = data.row_indices[data.row_indices >= lag_count]
    series_count = len(series_names)
    x = np.hstack(
        [data.exogenous[row_indices], build_lag_matrix(data.endogenous, row_indices, lag_count)]
    )
    y = data.endogenous[row_indices]
    column_norms = np.linalg.norm(x, axis=0)
    pseudoinverse = np.linalg.pinv(x / column_norms) / column_norms[:, None]
    coefficients = pseudoinverse @ y
    degrees_of_freedom = len(row_indices) - x.shape[1]
    residuals = y - x @ coefficients
    noise_covariance = residuals.T @ residuals / degrees_of_freedom
    term_count = len(term_names)
    spectral_radius = np.abs(
        np.linalg.eigvals(
            VarProcess(coefficients[term_count:].T, noise_covariance).companion_matrix
        )
    ).max()
    # statsmodels' own fit cannot skip gaps, so its results object is built from these rows.
    padded, exogenous = (
        np.vstack([array[:1]] * lag_count + [array]) for array in (y, x[:, :term_count])
    )
    model_stub = SimpleNamespace(
        data=SimpleNamespace(orig_exog=exogenous), endog_names=list(series_names)
    )
    results = VARResults(
        padded,
        x,
        coefficients,
        noise_covariance,
        lag_count,
        model_stub,
        "n",
        list(series_names),
        exog=exogenous if term_count else None,
    )
    is_exact_fit = (np.diag(noise_covariance) < 1e-12 * y.var(axis=0)).any() or not factorize_gram(
        noise_covariance
    )[1].all()
    stability = (
        "stable: shocks die away" if spectral_radius < 1 else "unstable: consider differencing"
    )
    fit_row = {
        "lags": lag_count,
        "n": len(row_indices),
        "log_likelihood": np.nan if is_exact_fit else results.llf,
    }
    yield (
        "VAR fit",
        pd.DataFrame([fit_row | {"largest_root": spectral_radius, "verdict": stability}]),
    )

    labels = [
        *term_names,
        *(f"{name}.l{lag + 1}" for lag in range(lag_count) for name in series_names),
    ]
    standard_errors = (
        np.sqrt(np.outer(np.diag(noise_covariance), (pseudoinverse**2).sum(axis=1))).ravel()
        + 1e-300
    )
    table = _to_long_table(coefficients.T, "estimate", equation=series_names, term=labels)
    p_values = 2 * stats.t.sf(
        np.abs(table["estimate"]) / np.maximum(standard_errors, 1e-150), degrees_of_freedom
    )
    yield "Coefficients", table.assign(standard_error=standard_errors, p_value=p_values)
    if is_exact_fit:
        yield (
            "Notes",
            pd.DataFrame({"note": ["A series is predicted exactly, so no test applies."]}),
        )
        return
    yield "Residual tests", _run_residual_tests(results, portmanteau_lags, arch_lags)
    if coefficients.size > MAX_COEFFICIENT_COUNT:
        note = (
            f"Granger tests take up to {MAX_COEFFICIENT_COUNT:,} coefficients. "
            "Name fewer variables."
        )
        yield "Notes", pd.DataFrame({"note": [note]})
    elif series_count > 1:
        yield "Granger causality", _run_granger_tests(results, series_names)
    responses = results.orth_ma_rep(step_count).transpose(2, 1, 0)
    yield (
        "Orthogonal impulse responses",
        _to_long_table(
            responses,
            "response",
            impulse=series_names,
            variable=series_names,
            step=range(step_count + 1),
        ),
    )
    shares = results.fevd(step_count).decomp.transpose(0, 2, 1)
    yield (
        "Variance decomposition",
        _to_long_table(
            shares,
            "share",
            variable=series_names,
            impulse=series_names,
            step=range(1, step_count + 1),
        ),
    )
