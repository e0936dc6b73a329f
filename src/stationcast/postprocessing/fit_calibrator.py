"""Fit a `Calibrator` to the out-of-fold forecasts of one station, guided or unguided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.data.order_constraints import (
    find_ordered_pairs,
)
from stationcast.data.variable import Variable
from stationcast.models.base import ForecastSpec, ValidationSplit
from stationcast.models.regressors import select_calendar_harmonics
from stationcast.numerics.arrays import Array, compute_nanmean, select_at_leads
from stationcast.numerics.cycles import Harmonics
from stationcast.postprocessing.calibrator import (
    CalibrationSampleBuilder,
    Calibrator,
    StationLocationScale,
)
from stationcast.postprocessing.calms import CalmCensoring
from stationcast.postprocessing.distributions import (
    MIN_SAMPLE_COUNT,
    CalibrationContext,
    CircularDistribution,
    HurdleModel,
    NwpHurdleModel,
    PrecipitationPrior,
    PredictiveDistribution,
    QuantileRegression,
)
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.utils.threads import map_in_threads

_MAX_PRECIPITATION_PRIOR_DAYS = 180
_NWP_HURDLE_PRIOR_WET_DAYS = 3
_DISTRIBUTIONS_BY_TRANSFORM_TYPE: dict[str, type[HurdleModel | CircularDistribution]] = {
    "intermittent": HurdleModel,
    "circular": CircularDistribution,
}


def _compute_scale_inflation(
    sample_builder: CalibrationSampleBuilder,
    fold_mean_coefficients: Array,
    transformed: Array,
    fold_ids: Array,
) -> Array:
    """Return the ratio (lead × channel) of the RMSE with an out-of-fold climatology to the RMSE.

    The climatology was fitted to the calibration rows. That understates the error, to the extent
    that the model's autoregression would not have compensated for it.
    """
    climatology = sample_builder.transformer.climatology
    design_matrix = climatology.harmonics.build_design_matrix(sample_builder.phases)
    mean_change = np.empty_like(transformed)
    for fold_id, coefficient_change in enumerate(
        fold_mean_coefficients - climatology.mean_coefficients
    ):
        mean_change[fold_ids == fold_id] = (
            design_matrix[fold_ids == fold_id] @ coefficient_change[:, : mean_change.shape[2]]
        )
    errors = (transformed - sample_builder.transformed_mean) / sample_builder.climatological_std
    in_sample_mse = compute_nanmean(errors**2, 0, default=1)
    out_of_fold_errors = errors - mean_change / sample_builder.climatological_std * np.minimum(
        in_sample_mse, 1
    )
    out_of_fold_mse = compute_nanmean(out_of_fold_errors**2, 0, default=1)
    return np.sqrt(np.clip(out_of_fold_mse / (in_sample_mse + 1e-12), 1, 4))


def _infer_bounds(
    variable: Variable, observed_values: Array, step_seconds: int
) -> tuple[float, float]:
    """Return the physical bounds. A variable of kind "other" with a floor at zero keeps it."""
    is_nonnegative = (
        variable.kind == "other"
        and not (observed_values < 0).any()
        and (observed_values == 0).mean() > 0.02
    )
    return (0, np.inf) if is_nonnegative else variable.get_step_bounds(step_seconds)


def _make_precipitation_prior(
    variable: Variable, observed_values: Array, step_seconds: int
) -> PrecipitationPrior | None:
    """Return the prior for a short precipitation record that is all zero, and otherwise None."""
    observed_days = (~np.isnan(observed_values)).sum() * step_seconds / DAY
    if (
        variable.kind != "precipitation"
        or np.nanmax(observed_values) > 0
        or observed_days > _MAX_PRECIPITATION_PRIOR_DAYS
    ):
        return None
    return PrecipitationPrior.from_dry_days(
        observed_days, step_seconds / DAY, variable.convert_difference(1) or 1
    )


def fit_distributions(
    prior_calibrator: Calibrator,
    training: Observations,
    validation: ValidationSplit,
    out_of_fold: StationLocationScale,
    sample_weight: Array,
    fold_mean_coefficients: Array | None = None,
) -> Calibrator:
    """Fit each variable's distribution and calm censoring to out-of-fold forecasts.

    Guided and unguided forecasts differ only in their priors and weights.

    Parameters
    ----------
    prior_calibrator : Calibrator
        A variable with under `MIN_SAMPLE_COUNT` samples keeps its distribution from here. One
        that has no prior distribution is fitted to any samples that exist.
    training : Observations
        One station's observations.
    validation : ValidationSplit
        The folds, and the origins of `out_of_fold`.
    out_of_fold : StationLocationScale
        The forecasts, with a NaN location where there is none.
    sample_weight : ndarray
        For each variable, the weight of the samples against the prior, from 0 to 1.
    fold_mean_coefficients : ndarray, optional
        The climatological mean's coefficients without each fold, to fit `scale_inflation`.
    """
    transformer = prior_calibrator.transformer
    _, horizon, channel_count = out_of_fold.location.shape
    leads = np.arange(1, horizon + 1)
    target_rows = validation.origins[:, None] + leads
    phases = training.grid.compute_phases(target_rows)
    observed = select_at_leads(training.values[0], validation.origins, leads)
    transformed = transformer.transform(observed, phases)[..., :channel_count]
    is_missing = np.isnan(transformed + out_of_fold.location)
    origin_fold_ids = validation.folds.fold_ids[validation.origins]
    sample_builder = prior_calibrator.make_sample_builder(phases, leads, out_of_fold)

    def fit_variable(variable_index: int) -> PredictiveDistribution | None:
        prior = prior_calibrator.distributions[variable_index]
        channels = transformer.channel_indices[variable_index]
        row_indices = np.flatnonzero(~is_missing[..., channels].any(axis=-1))
        if len(row_indices) < (MIN_SAMPLE_COUNT if prior else 1):
            return prior
        samples = sample_builder.build_samples(variable_index).select_rows(row_indices)
        values = observed[..., variable_index].ravel()[row_indices]
        fold_ids = origin_fold_ids[row_indices // horizon]
        if isinstance(prior, NwpHurdleModel):  # only wet days inform it
            wet_rows = target_rows.ravel()[row_indices[values > 0]]
            wet_day_count = len(np.unique(training.grid.to_seconds(wet_rows) // DAY))
            weight = wet_day_count / (wet_day_count + _NWP_HURDLE_PRIOR_WET_DAYS)
            return prior.fit(samples, values, fold_ids, weight)
        weight = sample_weight[variable_index]
        transform_type = transformer.transform_types[variable_index]
        if distribution_class := _DISTRIBUTIONS_BY_TRANSFORM_TYPE.get(transform_type):
            return distribution_class.fit(samples, values, fold_ids, weight)
        transformed_values = transformed[..., channels[0]].ravel()[row_indices]
        return QuantileRegression.fit(samples, transformed_values, fold_ids, weight)

    distributions = map_in_threads(fit_variable, range(len(prior_calibrator.distributions)))
    calibrator = replace(prior_calibrator, distributions=tuple(distributions))
    if fold_mean_coefficients is not None:
        scale_inflation = _compute_scale_inflation(
            sample_builder, fold_mean_coefficients, transformed, origin_fold_ids
        )
        calibrator = replace(calibrator, scale_inflation=scale_inflation)
    return calibrator.fit_calm_censoring(sample_builder, observed)


def fit_calibrator(
    spec: ForecastSpec,
    transformer: AnomalyTransformer,
    training: Observations,
    validation: ValidationSplit,
    out_of_fold: StationLocationScale,
    fold_mean_coefficients: Array,
    sample_weight: Array,
    *,
    has_fixed_location: bool,
    is_gaussian: bool,
    uses_precipitation_prior: bool,
) -> Calibrator:
    """Build the priors for one station's unguided forecast, and pass them to `fit_distributions`.

    With `is_gaussian`, return the model's own normal distribution, without bounds. With
    `uses_precipitation_prior`, a gauge that has recorded no rain gets a `PrecipitationPrior`.
    """
    values = training.values[0]
    variables = training.variables[: out_of_fold.observation_ages.shape[1]]
    step_seconds = training.grid.step
    context = CalibrationContext.from_horizon(
        spec.horizon, Harmonics(0, 0) if has_fixed_location else select_calendar_harmonics(spec)
    )

    def make_prior(variable_index: int) -> PredictiveDistribution | None:
        transform_type = transformer.transform_types[variable_index]
        if transform_type == "constant" and uses_precipitation_prior:
            return _make_precipitation_prior(
                variables[variable_index], values[:, variable_index], step_seconds
            )
        location = out_of_fold.location[..., transformer.channel_indices[variable_index][0]]
        is_continuous = transform_type not in ("absent", "constant", "intermittent", "circular")
        if is_continuous and not np.isnan(location).all():
            return QuantileRegression.make_gaussian(context)
        return None

    prior_calibrator = Calibrator(
        transformer=transformer,
        context=context,
        distributions=tuple(map(make_prior, range(len(variables)))),
        calm_censorings=(None,) * len(variables),
        bounds=np.tile([-np.inf, np.inf], (len(variables), 1)),
        scale_inflation=np.ones(out_of_fold.location.shape[1:]),
        ordered_pairs=np.empty((0, 2), int),
        has_fixed_location=has_fixed_location,
        uses_location_as_mean=has_fixed_location or is_gaussian,
    )
    if is_gaussian:
        return prior_calibrator
    bounds = [
        _infer_bounds(variable, column, step_seconds)
        for variable, column in zip(variables, values.T)
    ]
    calm_censorings = [
        CalmCensoring.from_observed(variable, column)
        if isinstance(prior, QuantileRegression)
        else None
        for variable, column, prior in zip(variables, values.T, prior_calibrator.distributions)
    ]
    prior_calibrator = replace(
        prior_calibrator,
        calm_censorings=tuple(calm_censorings),
        bounds=np.array(bounds),
        ordered_pairs=find_ordered_pairs(variables, values),
    )
    return fit_distributions(
        prior_calibrator, training, validation, out_of_fold, sample_weight, fold_mean_coefficients
    )
