"""Fit the stages after quality control: climatology, model, calibration and NWP correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.data.name_resolution import get_default_variable_indices, resolve_variable_indices
from stationcast.data.observations import Observations
from stationcast.data.station_similarity import compute_spatial_similarity
from stationcast.models.base import ForecastSpec, Model, ModelInput, ValidationSplit
from stationcast.numerics.arrays import Array, has_any_value, select_at_leads
from stationcast.numerics.folds import make_folds
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.config import ForecastConfig, PipelineConfig
from stationcast.pipeline.predict import Pipeline
from stationcast.pipeline.record_extension import extend_from_donor
from stationcast.postprocessing.adaptive_coverage import CoverageController
from stationcast.postprocessing.calibrator import Calibrator
from stationcast.postprocessing.fit_calibrator import fit_calibrator
from stationcast.postprocessing.location_scale import (
    LocationScaleForecast,
    compute_observation_ages,
    make_location_scale,
)
from stationcast.postprocessing.mos.fit import fit_mos_model, get_nwp_availability_mask
from stationcast.postprocessing.schaake_ranks import compute_error_ranks, subsample_by_timestamp
from stationcast.postprocessing.shrinkage import Shrinkage, fit_model_weights, predict_from_prior
from stationcast.preprocessing.anomalies import compute_anomalies
from stationcast.preprocessing.climatology import FittedClimatology, fit_climatology
from stationcast.preprocessing.standardization import AnomalyTransformer, compute_harmonic_counts
from stationcast.utils.errors import LimitExceededError
from stationcast.utils.limits import MAX_JOINT_VARIABLE_COUNT
from stationcast.utils.notes import Option
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import map_in_threads

# Origins × leads for calibration. Guided samples also train the NWP correction, which needs more.
_CALIBRATION_SAMPLE_COUNT = 24_000
_GUIDED_CALIBRATION_SAMPLE_COUNT = 72_000
# Days of observations that weigh as much as the calibration's prior.
_DAILY_CALIBRATION_PRIOR_DAYS = 400
_SUBDAILY_CALIBRATION_PRIOR_DAYS = 50


def fit_pipeline(
    model: Model,
    observations: Observations,
    config: ForecastConfig,
    guidance: Guidance | None = None,
    ranks: Array | None = None,
) -> Pipeline:
    """Fit `model` and the stages around it.

    Parameters
    ----------
    model : Model
    observations : Observations
        Training rows that have passed quality control. Stations that `config` does not name
        serve only as predictors.
    config : ForecastConfig
    guidance : Guidance, optional
        NWP runs. They are ignored unless `model` supports guidance.
    ranks : ndarray, optional
        Station × path × lead × variable Schaake ranks of an earlier fit, to reuse.
    """
    pipeline_config = PipelineConfig.from_model(model)
    guidance = pipeline_config.select_guidance(guidance, config.stations)
    station_count = len(config.stations)
    target_count = len(config.variables)

    # 1. Select the training data. The stations and variables to forecast come first.
    inputs = _select_inputs(model, observations, config, pipeline_config.is_multivariate)
    extended = extend_from_donor(
        inputs, station_count if pipeline_config.extends_short_records else 0
    )
    training, active_mask = _select_training_rows(
        extended.observations, config, pipeline_config.max_training_years
    )

    # 2. Preprocessing: fit each station's climatology, on every training row.
    fold_ids = make_folds(active_mask, config.horizon).fold_ids
    climatologies = map_in_threads(
        partial(fit_climatology, pipeline_config.climatology, fold_ids), training.split_by_station()
    )
    transformers = tuple(climatology.transformer for climatology in climatologies)
    adaptive_climatologies = tuple(
        filter(None, (climatology.adaptive_climatology for climatology in climatologies))
    )
    spec = _make_forecast_spec(config, training, transformers, active_mask)
    target_climatologies = climatologies[:station_count]

    # 3. Model: fit it to the anomalies of the latest rows, and predict those out of fold.
    if pipeline_config.limits_training_rows:
        max_row_count = model.get_max_training_row_count(
            len(training.stations), len(spec.channel_names), spec.horizon
        )
        window_start = int(np.flatnonzero(active_mask)[-max_row_count:][0])
        training = training.cut(window_start, len(active_mask))
        active_mask = active_mask[window_start:]
    validation = _make_validation_split(training.grid, active_mask, config.horizon, guidance)
    origins = validation.origins
    model_input, adjustment, _ = compute_anomalies(
        spec, transformers, adaptive_climatologies, training, (), origins
    )
    model_input = model_input._replace(spatial_similarity=compute_spatial_similarity(training))
    parameters, prediction = model.fit(spec, model_input, validation)

    # 4. Postprocessing: shrink a short record's predictions towards the prior, then calibrate.
    log_progress("Calibrating")
    target_values = training.values[:station_count, :, :target_count]
    observation_ages = compute_observation_ages(target_values, 0)[:, origins]
    first_channels = [channels[0] for channels in transformers[0].channel_indices[:target_count]]
    prior_weight = np.stack(
        [climatology.prior_weight[first_channels] for climatology in target_climatologies]
    )
    shrinkage = None
    if prior_weight.any():
        phases = training.grid.compute_phases(origins[:, None] + spec.leads)
        prior_location = predict_from_prior(transformers, adjustment, phases)
        shrinkage = _fit_shrinkage(
            spec, target_climatologies, model_input, origins, prediction.location, prior_location
        )
        channel_ages = observation_ages[..., transformers[0].variable_indices[spec.target_channels]]
        prediction = shrinkage.shrink_prediction(prediction, prior_location, channel_ages)
    out_of_fold = make_location_scale(prediction, adjustment, observation_ages)
    sample_weight = _compute_sample_weight(target_values, training.grid, prior_weight)
    calibrators, ranks = _fit_calibrators(
        pipeline_config,
        spec,
        target_climatologies,
        training,
        validation,
        out_of_fold,
        sample_weight,
        ranks,
    )
    coverage_controller = None
    if adaptive_climatologies:
        donor_fractions = extended.donor_fractions[:station_count, :target_count]
        coverage_controller = CoverageController.from_grid(
            training.grid, config.horizon, np.maximum(prior_weight, donor_fractions)
        )
    pipeline = Pipeline(
        model=model,
        spec=spec,
        stations=training.stations,
        variables=training.variables,
        training_grid=training.grid,
        transformers=transformers,
        parameters=parameters,
        calibrators=calibrators,
        ranks=ranks,
        adaptive_climatologies=adaptive_climatologies,
        donor_stations=extended.donor_stations,
        shrinkage=shrinkage,
        coverage_controller=coverage_controller,
    )
    if guidance is None:
        return pipeline

    # 5. Postprocessing with guidance: fit the NWP correction (MOS), starting from its prior.
    mos_model = fit_mos_model(
        model,
        pipeline.make_mos_prior(guidance, observations.select(config.stations)),
        pipeline.mos_targets,
        training,
        guidance,
        origins,
        out_of_fold,
        pipeline_config.mos_mlp_seed,
    )
    return replace(pipeline, mos_model=mos_model)


def _select_inputs(
    model: Model, observations: Observations, config: ForecastConfig, is_multivariate: bool
) -> Observations:
    """Select the variables that `model` reads, with the forecast stations and targets first."""
    default_names = [
        observations.names[index] for index in get_default_variable_indices(observations.variables)
    ]
    requested = [*config.variables, *model.select_input_variables(default_names, config.variables)]
    names = [
        observations.names[index]
        for index in resolve_variable_indices(requested, observations.variables)
    ]
    if is_multivariate:
        if len(config.variables) > MAX_JOINT_VARIABLE_COUNT:
            raise LimitExceededError(
                f"The {model.name} model's limit is {MAX_JOINT_VARIABLE_COUNT} variables, "
                f"and there are {len(config.variables):,}.",
                "Name fewer {}, or use {}, which fits each variable separately.",
                Option("variables"),
                Option("model", "arima"),
            )
        names = names[:MAX_JOINT_VARIABLE_COUNT]
    stations = list(dict.fromkeys([*config.stations, *observations.stations]))
    return observations.select_names(stations, names)


def _select_training_rows(
    observations: Observations, config: ForecastConfig, max_years: int | None
) -> tuple[Observations, Array]:
    """Return the rows from the first observed target on, and a mask of those that have one."""
    target_values = observations.values[: len(config.stations), :, : len(config.variables)]
    active_mask = has_any_value(target_values, (0, 2))
    start = int(active_mask.argmax())
    if max_years:
        stop = np.flatnonzero(active_mask)[-1] + 1
        start = max(start, stop - max_years * YEAR // observations.grid.step)
    return observations.cut(start, len(active_mask)), active_mask[start:]


def _make_forecast_spec(
    config: ForecastConfig,
    training: Observations,
    transformers: Sequence[AnomalyTransformer],
    active_mask: Array,
) -> ForecastSpec:
    channel_variables = transformers[0].variable_indices
    yearly_count, daily_count = compute_harmonic_counts(training.grid, active_mask)
    intermittent_mask = [
        any(transformer.transform_types[index] == "intermittent" for transformer in transformers)
        for index in channel_variables
    ]
    return ForecastSpec(
        horizon=config.horizon,
        station_count=len(config.stations),
        channel_names=tuple(training.names[index] for index in channel_variables),
        target_channels=np.flatnonzero(channel_variables < len(config.variables)),
        intermittent_mask=np.array(intermittent_mask),
        has_yearly_cycle=bool(yearly_count),
        has_daily_cycle=bool(daily_count),
    )


def _make_validation_split(
    grid: Grid, active_mask: Array, horizon: int, guidance: Guidance | None
) -> ValidationSplit:
    """Sample origins from all the training rows, and more densely where NWP runs exist."""
    candidates = np.flatnonzero(active_mask[:-1])
    guided_mask = (
        get_nwp_availability_mask(guidance, grid) if guidance else np.zeros(grid.length, bool)
    )
    origins = subsample_by_timestamp(
        grid, candidates[len(candidates) // 50 :], max(_CALIBRATION_SAMPLE_COUNT // horizon, 300)
    )
    guided_origins = subsample_by_timestamp(
        grid,
        candidates[guided_mask[candidates]],
        max(_GUIDED_CALIBRATION_SAMPLE_COUNT // horizon, 450),
    )
    return ValidationSplit(make_folds(active_mask, horizon), np.union1d(origins, guided_origins))


def _fit_shrinkage(
    spec: ForecastSpec,
    climatologies: Sequence[FittedClimatology],
    model_input: ModelInput,
    origins: Array,
    model_location: Array,
    prior_location: Array,
) -> Shrinkage:
    """Fit the weights between two station × origin × lead × target out-of-fold forecasts."""
    observed = [
        select_at_leads(values[:, spec.target_channels], origins, spec.leads)
        for values in model_input.values[: spec.station_count]
    ]
    prior_weight = np.stack(
        [climatology.prior_weight[spec.target_channels] for climatology in climatologies]
    )
    origin_spacing = (np.ptp(origins) + 1) / len(origins)
    prior_scales = [
        climatology.adaptive_climatology.compute_forecast_std(model_input.grid.step, spec.leads)
        for climatology in climatologies
        if climatology.adaptive_climatology
    ]
    model_weights = fit_model_weights(
        model_location, prior_location, np.stack(observed), origin_spacing, prior_weight
    )
    return Shrinkage(model_weights, np.stack(prior_scales)[..., spec.target_channels])


def _compute_sample_weight(target_values: Array, grid: Grid, prior_weight: Array) -> Array:
    """Return the station × variable weight, 0 to 1, of calibration samples against the prior."""
    day_count = (~np.isnan(target_values)).sum(axis=1) * min(grid.step / DAY, 1)
    prior_days = (
        _SUBDAILY_CALIBRATION_PRIOR_DAYS if grid.is_subdaily else _DAILY_CALIBRATION_PRIOR_DAYS
    )
    return np.asarray(1 - prior_weight * prior_days / (day_count + prior_days))


def _fit_calibrators(
    pipeline_config: PipelineConfig,
    spec: ForecastSpec,
    climatologies: Sequence[FittedClimatology],
    training: Observations,
    validation: ValidationSplit,
    out_of_fold: LocationScaleForecast,
    sample_weight: Array,
    ranks: Array | None,
) -> tuple[tuple[Calibrator, ...], Array]:
    """Return each forecast station's calibrator, and `ranks` or else new Schaake ranks."""
    training_by_station = training.split_by_station()

    def calibrate_station(index: int) -> tuple[Calibrator, Array]:
        station_forecast = out_of_fold.select_station(index)
        calibrator = fit_calibrator(
            spec,
            climatologies[index].transformer,
            training_by_station[index],
            validation,
            station_forecast,
            climatologies[index].fold_mean_coefficients,
            sample_weight[index],
            has_fixed_location=pipeline_config.has_fixed_location,
            is_gaussian=pipeline_config.is_gaussian,
            uses_precipitation_prior=pipeline_config.uses_precipitation_prior,
        )
        if ranks is not None:
            return calibrator, ranks[index]
        return calibrator, compute_error_ranks(
            calibrator, spec, training_by_station[index], validation.origins, station_forecast
        )

    calibrators, station_ranks = zip(*map_in_threads(calibrate_station, range(spec.station_count)))
    return calibrators, np.stack(station_ranks)
