"""Vector autoregression, fitted by least squares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.base import (
    ForecastSpec,
    Model,
    ModelInput,
    Prediction,
    ValidationSplit,
    require_option,
)
from stationcast.models.regressors import (
    build_centered_dummies,
    build_harmonic_terms,
    build_month_dummies,
)
from stationcast.models.settings import (
    Range,
    VariableNames,
)
from stationcast.numerics.arrays import Array, compute_nanmean, has_any_value
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.numerics.unit_root import has_unit_root
from stationcast.numerics.var_filter import VarProcess, VarState
from stationcast.numerics.var_fit import (
    INFORMATION_CRITERIA,
    VarData,
    compute_information_criteria,
    solve_least_squares,
)
from stationcast.numerics.var_imputer import constrain_spectral_radius, fit_var_imputer
from stationcast.utils.errors import InsufficientDataError
from stationcast.utils.notes import Option

MAX_STATE_SIZE = 600
DEFAULT_MAX_STATE_SIZE = 250


@dataclass(frozen=True)
class VarLayout:
    """Which channels are endogenous, which are exogenous, and which are differenced."""

    endogenous_channels: Array
    exogenous_channels: Array
    differenced_mask: Array  # for each of `channels`
    epoch_seconds: int  # the time, in seconds, of the first modelled row

    @property
    def channels(self) -> Array:
        return np.concatenate([self.endogenous_channels, self.exogenous_channels])


@dataclass(frozen=True)
class VarParameters:
    """A VAR in levels of `layout.channels`. `deterministic_coefficients` is term × channel."""

    layout: VarLayout
    lag_count: int
    information_criteria: Array
    process: VarProcess
    deterministic_coefficients: Array
    horizon: int

    @cached_property
    def forecast_weights_and_variances(self) -> tuple[Array, Array]:
        """The process's forecast weights, and the lead × channel variances without gaps."""
        forecast_weights = self.process.compute_forecast_weights(self.horizon)
        noise_covariance = self.process.noise_covariance
        responses = np.concatenate(
            [np.eye(len(noise_covariance))[None], forecast_weights[:-1, :, : len(noise_covariance)]]
        )
        return forecast_weights, np.cumsum(
            (responses @ noise_covariance * responses).sum(axis=2), axis=0
        )


@dataclass(frozen=True, kw_only=True)
class Var(Model[VarParameters | None, VarState | None]):
    """A vector autoregression of the variables to be forecast, fitted by least squares.

    Parameters
    ----------
    lags : int, optional
        The order, from 1 to 500. By default `criterion` chooses it. An order that the rows cannot
        support is lowered.
    max_lags : int, optional
        The highest order that selection tries. The default depends on the step and the data.
    criterion : {"aic", "hq", "sc", "fpe"}, default "aic"
        The information criterion of order selection.
    constant : bool, default True
        Include a constant in each equation.
    trend : bool, default False
        Include a linear trend.
    months : bool, default False
        Include a dummy for each calendar month.
    season : int, optional
        Include R's centered seasonal dummies of this period, from 2 to 400 rows.
    regressors : str or sequence of str, optional
        Exogenous variables, which follow a VAR of their own.
    difference : str or sequence of str, optional
        Variables to difference, or "adf" for those with a unit root. Forecasts are in levels.
    portmanteau_lags, arch_lags : int, default 16 and 5
        Lags of the Portmanteau and ARCH-LM residual tests.
    plain, adapt, yearly, daily, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> model = sc.Var(lags=2, difference="temp_min", plain=True)
    >>> tests = sc.fit(observations, model).summary()["Granger causality"]
    """

    name = "var"
    is_multivariate = True
    search_space: ClassVar[dict[str, Any]] = {
        "lags": [None, 1, 2, 3, 5, 8, 14, 26],
        "criterion": ["aic", "hq", "sc"],
        "trend": [False, True],
        "yearly": [None, 1, 2, 4],
    }

    lags: Annotated[int, Range(1, 500)] | None = None
    max_lags: Annotated[int, Range(1, 500)] | None = None
    criterion: Literal["aic", "hq", "sc", "fpe"] = "aic"
    constant: bool = True
    trend: bool = False
    months: bool = False
    season: Annotated[int, Range(2, 400)] | None = None
    regressors: VariableNames = ()
    difference: VariableNames = ()
    portmanteau_lags: Annotated[int, Range(2, 1000)] = 16
    arch_lags: Annotated[int, Range(1, 50)] = 5

    @property
    def is_centered(self) -> bool:
        return self.constant

    def select_input_variables(
        self, variable_names: Sequence[str], target_names: Sequence[str]
    ) -> Sequence[str]:
        return self.regressors

    def build_deterministic_terms(
        self, grid: Grid, row_indices: Array, epoch_seconds: int
    ) -> dict[str, Array]:
        """Return the constant, trend, dummies and harmonics at `row_indices`, by name."""
        row_offsets = row_indices - grid.find_rows(epoch_seconds)
        terms = {}
        if self.constant:
            terms["const"] = np.ones(row_indices.shape)
        if self.trend:
            terms["trend"] = row_offsets + 1.0
        if self.months:
            terms |= build_month_dummies(grid, row_indices)
        if self.season:
            terms |= build_centered_dummies(row_offsets, self.season)
        if self.plain:  # otherwise preprocessing removed the cycles
            terms |= build_harmonic_terms(grid, row_indices, self.yearly or 0, self.daily or 0)
        return terms

    def _build_term_matrix(self, grid: Grid, row_indices: Array, epoch_seconds: int) -> Array:
        terms = list(self.build_deterministic_terms(grid, row_indices, epoch_seconds).values())
        return np.stack(terms, axis=-1) if terms else np.empty((*row_indices.shape, 0))

    def _make_layout(self, spec: ForecastSpec, model_input: ModelInput) -> VarLayout:
        values = model_input.values[0]
        observed_channels = np.flatnonzero(has_any_value(values, 0))
        exogenous = np.intersect1d(spec.find_channels(self.regressors), observed_channels)
        endogenous = np.setdiff1d(
            np.intersect1d(spec.target_channels, observed_channels), exogenous
        )
        require_option(
            len(endogenous) or not len(exogenous),
            f"The setting regressors cannot be {self.regressors}: it includes every variable to be "
            "forecast, and a VAR needs at least one other.",
        )
        if [name.lower() for name in self.difference] == ["adf"]:
            differenced_channels = np.array(
                [
                    channel
                    for channel in endogenous
                    if has_unit_root(values[:, channel], has_trend=True)
                ]
            )
        else:
            differenced_channels = spec.find_channels(self.difference)
        is_differenced = np.isin(np.r_[endogenous, exogenous], differenced_channels)
        return VarLayout(
            endogenous,
            exogenous,
            is_differenced,
            int(model_input.grid.to_seconds(int(is_differenced.any()))),
        )

    def build_regression_data(
        self, layout: VarLayout, model_input: ModelInput
    ) -> tuple[VarData, VarData]:
        """Return the regression data of the endogenous channels, and of the exogenous ones.

        Missing values are imputed causally for use as lags. Incomplete rows are not fitted, unless
        they are more than half of the observed rows.
        """
        values = model_input.values[0][:, layout.channels]
        skipped_row_count = int(layout.differenced_mask.any())
        is_observed = ~np.isnan(values)
        series = values
        if not is_observed.all():
            mean = compute_nanmean(values, 0)
            series = fit_var_imputer(values - mean).run_filter(values - mean).imputed + mean
        series = (
            series[skipped_row_count:]
            - layout.differenced_mask * series[: len(series) - skipped_row_count]
        )
        is_complete = is_observed[skipped_row_count:].all(axis=1)
        has_observation = is_observed[skipped_row_count:].any(axis=1)
        row_indices = np.flatnonzero(
            is_complete if is_complete.sum() >= has_observation.sum() / 2 else has_observation
        )
        terms = self._build_term_matrix(
            model_input.grid, np.arange(skipped_row_count, len(values)), layout.epoch_seconds
        )
        endogenous, exogenous = np.hsplit(series, [len(layout.endogenous_channels)])
        return VarData(endogenous, np.hstack([terms, exogenous]), row_indices), VarData(
            exogenous, terms, row_indices
        )

    def _choose_lag_count(self, data: VarData, channel_count: int, grid: Grid) -> tuple[int, Array]:
        """Return the order to fit, and the lag × criterion array of information criteria."""
        row_count = len(data.row_indices)
        term_count = data.exogenous.shape[1]
        max_lag_count = min(
            (row_count - term_count - channel_count - 1) // (channel_count + 1),
            MAX_STATE_SIZE // channel_count,
        )
        if max_lag_count < 1:
            raise InsufficientDataError(
                f"A VAR of {channel_count} series needs at least "
                f"{term_count + 2 * channel_count + 2} complete rows, and there are {row_count}.",
                "Name fewer {}, or give a longer record.",
                Option("variables"),
            )
        default_max_lags = (
            max(10, min(2 * grid.rows_per_day + 2, 50)) if not grid.is_monthly else 13
        )
        default_max_lags = max(
            min(
                default_max_lags,
                DEFAULT_MAX_STATE_SIZE // channel_count,
                row_count // (4 * channel_count),
            ),
            self.lags or 1,
        )
        criteria = compute_information_criteria(
            data, min(self.max_lags or default_max_lags, max_lag_count)
        )
        best_lag_count = int(criteria[:, INFORMATION_CRITERIA.index(self.criterion)].argmin()) + 1
        return min(self.lags or best_lag_count, max_lag_count), criteria

    def _solve_system(
        self,
        layout: VarLayout,
        regressions: Sequence[VarData],
        grams: Sequence[Array],
        row_count: int,
        lag_count: int,
    ) -> tuple[VarProcess, Array]:
        """Solve both `regressions`, and combine them into one reduced-form VAR in levels.

        Return the process, and the term × channel coefficients of the deterministic terms.
        """
        endogenous_count = len(layout.endogenous_channels)
        channel_count = len(layout.channels)
        term_count = regressions[1].exogenous.shape[1]
        term_coefficients = np.zeros((term_count, channel_count))
        lag_coefficients = np.zeros((channel_count, lag_count, channel_count))
        covariance = np.zeros((channel_count, channel_count))
        mixing = np.eye(channel_count)
        for block, data, gram in zip(
            (slice(endogenous_count), slice(endogenous_count, channel_count)), regressions, grams
        ):
            block_size = data.endogenous.shape[1]
            first_lag_index = data.exogenous.shape[1]
            if block_size:
                fit = solve_least_squares(gram, block_size, row_count)
                block_coefficients = fit.coefficients[first_lag_index:].T
                block_coefficients = (
                    block_coefficients
                    if self.plain
                    else constrain_spectral_radius(block_coefficients)
                )
                term_coefficients[:, block] = fit.coefficients[:term_count]
                covariance[block, block] = fit.noise_covariance
                lag_coefficients[block, :, block] = block_coefficients.reshape(
                    block_size, lag_count, block_size
                )
                mixing[block, endogenous_count:][:, : first_lag_index - term_count] += (
                    fit.coefficients[term_count:first_lag_index].T
                )
        lag_coefficients = np.einsum("ij,jlk->ilk", mixing, lag_coefficients)
        if layout.differenced_mask.any():
            difference_coefficients = lag_coefficients
            lag_coefficients = np.pad(lag_coefficients, ((0, 0), (0, 1), (0, 0)))
            lag_coefficients[:, 1:] -= difference_coefficients * layout.differenced_mask
            lag_coefficients[:, 0] += np.diag(layout.differenced_mask)
        covariance = mixing @ covariance @ mixing.T + 1e-12 * np.eye(channel_count)
        return VarProcess(
            lag_coefficients.reshape(channel_count, -1), covariance
        ), term_coefficients @ mixing.T

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[VarParameters | None, Prediction]:
        folds, origins = validation
        layout = self._make_layout(spec, model_input)
        out_of_fold = self.predict(spec, None, None, model_input, origins)[0]
        if not len(layout.endogenous_channels):
            return None, out_of_fold
        regressions = self.build_regression_data(layout, model_input)
        lag_count, criteria = self._choose_lag_count(
            regressions[0], len(layout.channels), model_input.grid
        )
        row_indices = regressions[0].row_indices[regressions[0].row_indices >= lag_count]
        total_grams = [data.compute_gram(row_indices, lag_count) for data in regressions]

        def fit_without_rows(excluded_rows: Array) -> VarParameters:
            grams = [
                total_gram - data.compute_gram(excluded_rows, lag_count)
                for total_gram, data in zip(total_grams, regressions)
            ]
            system = self._solve_system(
                layout, regressions, grams, len(row_indices) - len(excluded_rows), lag_count
            )
            return VarParameters(layout, lag_count, criteria, *system, spec.horizon)

        parameters = fit_without_rows(row_indices[:0])
        for fold in range(FOLD_COUNT):
            excluded_rows = row_indices[
                folds.get_excluded_mask(fold)[row_indices + int(layout.differenced_mask.any())]
            ]
            should_refit = not self.plain and len(row_indices) - len(excluded_rows) > len(
                total_grams[0]
            )
            fold_parameters = fit_without_rows(excluded_rows) if should_refit else parameters
            is_in_fold = folds.fold_ids[origins] == fold
            prediction = self.predict(
                spec, fold_parameters, None, model_input, origins[is_in_fold]
            )[0]
            out_of_fold.location[:, is_in_fold] = prediction.location
            out_of_fold.scale[:, is_in_fold] = prediction.scale
        return parameters, out_of_fold

    def predict(
        self,
        spec: ForecastSpec,
        parameters: VarParameters | None,
        state: VarState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, VarState | None]:
        shape = (1, len(origins), spec.horizon, len(spec.channel_names))
        location = np.zeros(shape)
        variance = np.ones(shape)
        if parameters:
            layout = parameters.layout
            process = parameters.process
            forecast_weights, base_variance = parameters.forecast_weights_and_variances

            def compute_offsets(row_indices: Array) -> Array:
                return (
                    self._build_term_matrix(model_input.grid, row_indices, layout.epoch_seconds)
                    @ parameters.deterministic_coefficients
                )

            filtered = process.run_filter(
                model_input.values[0][:, layout.channels],
                state,
                origins=origins,
                forecast_weights=forecast_weights,
                offsets=compute_offsets(np.arange(model_input.grid.length)),
            )
            states = filtered.origin_states
            state = filtered.state
            for lead, offset in enumerate(compute_offsets(spec.leads[:, None] + origins)):
                location[0, :, lead][:, layout.channels] = lead_mean = (
                    states @ process.coefficients.T + offset
                )
                states = np.hstack([lead_mean, states])[:, : states.shape[1]]
            excess_variance = np.maximum(filtered.excess_variances, 0).reshape(
                len(origins), *base_variance.shape
            )
            variance[..., layout.channels] = base_variance + excess_variance
        targets = spec.target_channels
        return Prediction(location[..., targets], np.sqrt(variance[..., targets])), state
