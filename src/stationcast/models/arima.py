"""ARIMA, fitted to each variable separately."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

from stationcast.data.grid import YEAR, Grid
from stationcast.models.base import (
    ForecastSpec,
    Model,
    ModelInput,
    Prediction,
    ValidationSplit,
    require_option,
)
from stationcast.models.regressors import build_harmonic_terms
from stationcast.models.settings import (
    Range,
    VariableNames,
)
from stationcast.numerics.arima import (
    ArimaFilterState,
    ArimaFit,
    ArimaOrders,
    fit_arima,
    refit_without_rows,
    search_orders,
)
from stationcast.numerics.arrays import Array
from stationcast.numerics.cycles import Harmonics
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.numerics.unit_root import estimate_differencing_order
from stationcast.utils.errors import InsufficientDataError
from stationcast.utils.threads import map_in_threads

MAX_STATE_SIZE = 400
CLIMATOLOGY_OFFSET_STD = 0.2  # the error of a fitted climatology, in standard deviations
_ORDER_SEARCH_OBSERVATION_COUNT = 30_000  # more would be slower, with no gain in skill
WHITE_NOISE = ArimaFit(ArimaOrders(0, 0, 0), np.empty(0), 1.0, 0.0, 0)

ArimaOrder = tuple[
    Annotated[int, Range(0, 30, "p")],
    Annotated[int, Range(0, 2, "d")],
    Annotated[int, Range(0, 30, "q")],
]
SeasonalOrder = tuple[
    Annotated[int, Range(0, MAX_STATE_SIZE // 2, "P")],
    Annotated[int, Range(0, 1, "D")],
    Annotated[int, Range(0, MAX_STATE_SIZE // 2, "Q")],
    Annotated[int, Range(2, MAX_STATE_SIZE, "m")],
]


def fit_auto_arima(
    series: Array, max_observation_count: int = _ORDER_SEARCH_OBSERVATION_COUNT
) -> ArimaFit:
    """Select and fit an ARIMA for an anomaly series, or return `WHITE_NOISE` if it is all NaN."""
    if np.isnan(series).all():
        return WHITE_NOISE
    return search_orders(
        series,
        ArimaOrders(0, estimate_differencing_order(series, max_order=1), 0),
        mean_offset=CLIMATOLOGY_OFFSET_STD,
        max_observation_count=max_observation_count,
    )


@dataclass(frozen=True)
class ArimaParameters:
    """A fit for each target, and one for each regressor, whose future values are unknown."""

    target_fits: tuple[ArimaFit, ...]
    regressor_fits: tuple[ArimaFit, ...]
    epoch_seconds: int  # the time, in seconds, from which a drift counts


class ArimaState(NamedTuple):
    """A Kalman filter state for each fit in `ArimaParameters`."""

    target_states: tuple[ArimaFilterState, ...]
    regressor_states: tuple[ArimaFilterState, ...]


@dataclass(frozen=True, kw_only=True)
class Arima(Model[ArimaParameters, ArimaState]):
    """Regression with seasonal ARIMA errors, fitted to each variable by exact maximum likelihood.

    Parameters
    ----------
    order : (int, int, int), optional
        (p, d, q), with p and q up to 30 and d up to 2. By default the augmented Dickey-Fuller test
        chooses d, and a stepwise search chooses p and q up to 5.
    seasonal : (int, int, int, int), optional
        (P, D, Q, m), with D up to 1 and m at least 2. The longest lag is limited to 400 steps.
    constant : bool, optional
        Include a mean, or a drift after one difference. By default only a plain, undifferenced
        model has one.
    regressors : str or sequence of str, optional
        Other variables to regress on. Each gets its own ARIMA forecast.
    criterion : {"aicc", "aic", "bic"}, default "aicc"
        The information criterion of the order search.
    plain, adapt, yearly, daily, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> fitted = sc.fit(observations, sc.Arima(order=(2, 0, 1)), variables="temp_max")
    >>> coefficients = fitted.summary()["Coefficients"]
    """

    name = "arima"
    search_space: ClassVar[dict[str, Any]] = {
        "order": [
            None,
            (1, 0, 0),
            (2, 0, 0),
            (1, 0, 1),
            (2, 0, 1),
            (3, 0, 2),
            (1, 1, 1),
            (2, 1, 2),
        ],
        "criterion": ["aicc", "bic"],
        "yearly": [None, 1, 2, 4],
    }

    order: ArimaOrder | None = None
    seasonal: SeasonalOrder | None = None
    constant: bool | None = None
    regressors: VariableNames = ()
    criterion: Literal["aic", "aicc", "bic"] = "aicc"

    def __post_init__(self) -> None:
        super().__post_init__()
        orders = ArimaOrders(*self.order or (0, 0, 0), *self.seasonal or ())
        max_lag = max(orders.P + orders.D, orders.Q) * orders.m
        require_option(
            max_lag <= MAX_STATE_SIZE,
            f"The setting seasonal cannot be {self.seasonal}: its longest lag, max(P + D, Q) × m, "
            f"is {max_lag} steps, and the limit is {MAX_STATE_SIZE}. Model long cycles with the "
            "yearly and daily harmonics.",
        )

    @property
    def is_centered(self) -> bool:
        return self.constant is not False

    def select_input_variables(
        self, variable_names: Sequence[str], target_names: Sequence[str]
    ) -> Sequence[str]:
        return self.regressors

    def build_deterministic_terms(
        self, orders: ArimaOrders, grid: Grid, row_indices: Array, epoch_seconds: int
    ) -> dict[str, Array]:
        """Return the intercept or drift and the harmonics at `row_indices`, by name."""
        terms = {}
        difference_count = orders.d + orders.D
        if self.constant or (self.constant is None and self.plain and not difference_count):
            require_option(
                difference_count < 2,
                f"A constant needs d + D below 2, not {difference_count}. Set constant=false.",
            )
            years = (grid.to_seconds(row_indices) - epoch_seconds) / YEAR
            terms["drift per year" if difference_count else "intercept"] = years**difference_count
        if self.plain and (self.yearly or self.daily):  # otherwise preprocessing removed them
            terms |= build_harmonic_terms(grid, row_indices, self.yearly or 0, self.daily or 0)
        return terms

    def build_regression_data(
        self,
        spec: ForecastSpec,
        model_input: ModelInput,
        channel_index: int,
        orders: ArimaOrders,
        epoch_seconds: int,
    ) -> tuple[Array, Array]:
        """Return a target's series and its regressor × time design matrix.

        The series is NaN, and the design zero, wherever a regressor is missing.
        """
        values = model_input.values[0]
        row_count = model_input.grid.length
        deterministic_terms = self.build_deterministic_terms(
            orders, model_input.grid, np.arange(row_count), epoch_seconds
        ).values()
        design = np.array(
            [*deterministic_terms, *values.T[self.get_regressor_channels(spec, channel_index)]]
        ).reshape(-1, row_count)
        is_missing = np.isnan(design).any(axis=0)
        return np.where(is_missing, np.nan, values[:, channel_index]), np.where(
            is_missing, 0, design
        )

    def get_regressor_channels(self, spec: ForecastSpec, channel_index: int) -> list[int]:
        """Return the regressors' channel indices, or none if `channel_index` is one of them."""
        channels = spec.find_channels(self.regressors).tolist() if self.regressors else []
        return [] if channel_index in channels else channels

    def _fit_channel(
        self, spec: ForecastSpec, model_input: ModelInput, channel_index: int
    ) -> ArimaFit:
        series = model_input.values[0][:, channel_index]
        if np.isnan(series).all():
            return WHITE_NOISE
        orders = ArimaOrders(*self.order or (0, 0, 0), *self.seasonal or ())
        if self.order is None:
            orders = orders._replace(
                d=self._choose_differencing_order(series, orders, model_input.grid)
            )
        series, design = self.build_regression_data(
            spec, model_input, channel_index, orders, model_input.grid.start
        )
        min_observation_count = (
            sum(orders.parameter_counts)
            + len(design)
            + orders.d
            + (orders.D + orders.P) * orders.m
            + 5
        )
        if (~np.isnan(series)).sum() < min_observation_count:
            description = f"{orders} and its regressors" if self.regressors else str(orders)
            raise InsufficientDataError(
                f"{spec.channel_names[channel_index]} has too few readings for {description}: "
                f"it needs at least {min_observation_count}."
            )
        if self.order is not None:
            return fit_arima(series, orders, design)
        if self.plain:
            return search_orders(series, orders, design, self.criterion)
        return search_orders(
            series,
            orders,
            design,
            self.criterion,
            CLIMATOLOGY_OFFSET_STD,
            _ORDER_SEARCH_OBSERVATION_COUNT,
        )

    def _choose_differencing_order(self, series: Array, orders: ArimaOrders, grid: Grid) -> int:
        if orders.D:
            return estimate_differencing_order(
                series[orders.m :] - series[: -orders.m], max_order=1
            )
        if self.plain:  # the series still has its cycles, which look like a unit root
            yearly_count = 2 if grid.length * grid.step >= YEAR else 0
            cycles = Harmonics(yearly_count, 3 if grid.is_subdaily else 0).build_design_matrix(
                grid.compute_phases()
            )
            is_observed = ~np.isnan(series)
            series = series - cycles @ np.linalg.lstsq(cycles[is_observed], series[is_observed])[0]
        return estimate_differencing_order(series, max_order=2 if self.plain else 1)

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[ArimaParameters, Prediction]:
        regressor_series = model_input.values[0].T[spec.find_channels(self.regressors)]
        regressor_fits = tuple(map_in_threads(fit_auto_arima, regressor_series))
        epoch_seconds = model_input.grid.start
        folds, origins = validation

        def fit_target(channel_index: int) -> tuple[ArimaFit, Array, Array]:
            fit = self._fit_channel(spec, model_input, channel_index)
            series, design = self.build_regression_data(
                spec, model_input, channel_index, fit.orders, epoch_seconds
            )
            location, scale = np.empty((2, len(origins), spec.horizon))
            for fold in range(FOLD_COUNT):
                fold_fit = refit_without_rows(fit, series, folds.get_excluded_mask(fold), design)
                is_in_fold = folds.fold_ids[origins] == fold
                fold_parameters = ArimaParameters((fold_fit,), regressor_fits, epoch_seconds)
                prediction, _ = self._predict_channels(
                    spec, fold_parameters, [channel_index], None, model_input, origins[is_in_fold]
                )
                location[is_in_fold] = prediction.location[0, ..., 0]
                scale[is_in_fold] = prediction.scale[0, ..., 0]
            return fit, location, scale

        fits, locations, scales = zip(*map_in_threads(fit_target, spec.target_channels.tolist()))
        out_of_fold = Prediction(
            np.stack(locations, axis=-1)[None], np.stack(scales, axis=-1)[None]
        )
        return ArimaParameters(fits, regressor_fits, epoch_seconds), out_of_fold

    def predict(
        self,
        spec: ForecastSpec,
        parameters: ArimaParameters,
        state: ArimaState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, ArimaState]:
        return self._predict_channels(
            spec, parameters, spec.target_channels.tolist(), state, model_input, origins
        )

    def _predict_channels(
        self,
        spec: ForecastSpec,
        parameters: ArimaParameters,
        target_channels: list[int],
        state: ArimaState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, ArimaState]:
        leads = spec.leads
        epoch_seconds = parameters.epoch_seconds
        regressor_channels = spec.find_channels(self.regressors).tolist() if self.regressors else []
        regressor_forecasts = [
            regressor_fit.predict(
                model_input.values[0][:, channel],
                state.regressor_states[index] if state else None,
                origins,
                leads,
            )
            for index, (regressor_fit, channel) in enumerate(
                zip(parameters.regressor_fits, regressor_channels)
            )
        ]
        means, variances = np.zeros((2, 1, len(origins), spec.horizon, len(target_channels)))
        target_states = []
        for index, (fit, channel_index) in enumerate(zip(parameters.target_fits, target_channels)):
            series = model_input.values[0][:, channel_index]
            mean = means[0, ..., index]
            variance = variances[0, ..., index]
            if len(fit.regression_coefficients):
                series, design = self.build_regression_data(
                    spec, model_input, channel_index, fit.orders, epoch_seconds
                )
                series = series - fit.regression_coefficients @ design
                deterministic_terms = self.build_deterministic_terms(
                    fit.orders, model_input.grid, origins[:, None] + leads, epoch_seconds
                )
                for coefficient, term in zip(
                    fit.regression_coefficients, deterministic_terms.values()
                ):
                    mean += coefficient * term
                for coefficient, regressor_forecast in zip(
                    fit.regression_coefficients[len(deterministic_terms) :], regressor_forecasts
                ):
                    mean += coefficient * regressor_forecast.means
                    variance += coefficient**2 * regressor_forecast.variances
            error_forecast = fit.predict(
                series, state.target_states[index] if state else None, origins, leads
            )
            mean += error_forecast.means
            variance += error_forecast.variances
            target_states.append(error_forecast.state)
        new_state = ArimaState(
            tuple(target_states),
            tuple(regressor_forecast.state for regressor_forecast in regressor_forecasts),
        )
        return Prediction(means, np.sqrt(variances)), new_state
