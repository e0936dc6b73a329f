"""Fit the MOS model. Each stage starts from a prior, which is weighted by the amount of data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.models.base import ForecastSpec, Model, ValidationSplit
from stationcast.numerics.arrays import Array, compute_nanmean, has_any_value, select_at_leads
from stationcast.numerics.cycles import Harmonics
from stationcast.numerics.folds import FOLD_COUNT, make_folds
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.postprocessing.calibrator import Calibrator
from stationcast.postprocessing.distributions import (
    HurdleModel,
    NwpHurdleModel,
    PrecipitationPrior,
    PredictiveDistribution,
    QuantileRegression,
)
from stationcast.postprocessing.fit_calibrator import fit_distributions
from stationcast.postprocessing.location_scale import LocationScaleForecast
from stationcast.postprocessing.mos.fit_correction import (
    build_training_samples,
    fit_mos_corrections,
)
from stationcast.postprocessing.mos.model import MosModel, MosTargets
from stationcast.postprocessing.mos.multimodel_mean import (
    MultiModelCombiner,
    fit_multimodel_combiner,
    fit_source_weights,
)
from stationcast.postprocessing.mos.predictors import MosPrior
from stationcast.postprocessing.mos.regression import (
    CovariateScaler,
    LinearCorrection,
)
from stationcast.postprocessing.mos.residual_model import (
    ResidualForecast,
    ResidualModel,
    build_bias_filter,
)
from stationcast.postprocessing.mos.variable_mapping import VariableMapping
from stationcast.postprocessing.schaake_ranks import compute_error_ranks
from stationcast.preprocessing.seasonal_coverage import compute_seasonal_coverage
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import map_in_threads

MIN_TRAINING_DAYS = 4  # fewer cannot fill the cross-validation folds
# The residuals' std over the anomalies' std, and the sample size of that prior in days.
_PRIOR_RESIDUAL_STD_RATIO = 0.45
_PRIOR_PRESSURE_RESIDUAL_STD_RATIO = 0.15
_RESIDUAL_STD_PRIOR_DAYS = 3
_LEAD_DECAY_HOURS = 5
_MIN_RANK_ORIGIN_COUNT = 100
_CALIBRATION_PRIOR_DAYS = {False: 60, True: 25}  # by `Grid.is_subdaily`


def _make_prior_calibrator(
    unguided_calibrator: Calibrator, targets: Sequence[Variable], step_seconds: int
) -> Calibrator:
    """Replace one station's unguided distributions with the priors for a guided forecast."""

    def make_prior(
        distribution: PredictiveDistribution | None, variable: Variable
    ) -> PredictiveDistribution | None:
        if isinstance(distribution, QuantileRegression):
            return distribution.to_logistic_prior()
        is_hurdle = isinstance(distribution, HurdleModel | PrecipitationPrior)
        if is_hurdle and variable.kind == "precipitation":
            units_per_mm = variable.convert_difference(1) or 1
            return NwpHurdleModel.from_prior(step_seconds / DAY, units_per_mm)
        return distribution

    return replace(
        unguided_calibrator,
        distributions=tuple(map(make_prior, unguided_calibrator.distributions, targets)),
        scale_inflation=np.ones_like(unguided_calibrator.scale_inflation),
    )


def make_prior_mos_model(
    targets: MosTargets,
    spec: ForecastSpec,
    calibrators: Sequence[Calibrator],
    ranks: Array,
    observations: Observations,
    guidance: Guidance,
) -> MosModel:
    """Return the unfitted model, from the unguided forecast's `calibrators` and `ranks`."""
    station_count = len(targets.stations)
    channel_count = len(spec.target_channels)
    std_ratios = np.where(
        targets.channel_masks.is_pressure,
        _PRIOR_PRESSURE_RESIDUAL_STD_RATIO,
        _PRIOR_RESIDUAL_STD_RATIO,
    )
    climatological_stds = np.stack(
        [transformer.climatology.std_coefficients[0] for transformer in targets.transformers]
    )
    spec = replace(
        spec,
        channel_names=spec.channel_names[:channel_count],
        intermittent_mask=np.zeros(channel_count, bool),
        has_yearly_cycle=False,
    )
    lead_hours = (spec.leads - 1) * observations.grid.step / 3600
    lead_decay = np.exp(-lead_hours / max(_LEAD_DECAY_HOURS, observations.grid.step / 3600))
    mapping = VariableMapping.from_guidance(guidance, observations, targets.variables)
    return MosModel(
        variable_mapping=mapping,
        multimodel_combiner=MultiModelCombiner.from_prior(station_count, channel_count),
        residual_model=ResidualModel(
            build_bias_filter(targets.channel_variables, observations.grid.step),
            std_ratios * climatological_stds,
            spec,
        ),
        prior=MosPrior(),
        calendar_harmonics=Harmonics(0, 2 if spec.has_daily_cycle else 0),
        lead_terms=np.column_stack(
            [
                np.ones(spec.horizon),
                lead_decay,
                2 * (lead_hours - lead_hours.mean()) / (lead_hours[-1] + 1),
            ]
        ),
        covariate_scaler=CovariateScaler(
            np.zeros(len(mapping.covariate_names)), np.full(len(mapping.covariate_names), np.inf)
        ),
        corrections=(LinearCorrection.from_prior(),) * channel_count,
        covariate_only_mask=np.zeros(channel_count, bool),
        mlp=None,
        calibrators=tuple(
            _make_prior_calibrator(calibrator, targets.variables, observations.grid.step)
            for calibrator in calibrators
        ),
        ranks=ranks,
        training_days=0,
        available_run_days=0,
    )


def _fit_multimodel_combiner(
    mos_model: MosModel,
    targets: MosTargets,
    training: Observations,
    guidance: Guidance,
    origins: Array,
) -> MosModel:
    """Return `mos_model` with each source's fitted bias and weight."""
    grid = training.grid
    row_indices = np.arange(training.grid.length)
    station_count = len(targets.stations)
    observed = targets.transform_observations(training)
    leads = mos_model.residual_model.spec.leads
    errors = [
        observed[station_index]
        - mos_model.transform_nwp_values(
            targets,
            station_index,
            guidance,
            grid,
            row_indices,
            get_cutoff_times(grid, row_indices - 1),
        ).values
        for station_index in range(station_count)
    ]
    harmonics = Harmonics(0, min(4, (grid.rows_per_day - 1) // 2))
    combiner = fit_multimodel_combiner(
        harmonics,
        errors,
        grid.compute_phases(),
        targets.channel_masks.is_additive,
        grid.rows_per_day,
    )
    mos_model = replace(mos_model, multimodel_combiner=combiner)
    if len(mos_model.variable_mapping.sources) == 1:
        return mos_model
    row_indices = origins[:, None] + leads
    errors = []
    run_ages = []
    for station_index in range(station_count):
        transformed = mos_model.transform_nwp_values(
            targets,
            station_index,
            guidance,
            grid,
            row_indices,
            get_cutoff_times(grid, origins)[:, None],
        )
        corrected = combiner.correct_bias(
            station_index, transformed.values, grid.compute_phases(row_indices)
        )
        station_errors = (
            select_at_leads(observed[station_index], origins, leads) - corrected
        ) / mos_model.residual_model.residual_stds[station_index]
        errors.append(station_errors.reshape(len(station_errors), row_indices.size, -1))
        run_ages.append(transformed.run_age_days.reshape(len(station_errors), -1))
    weighted_combiner = fit_source_weights(
        combiner, np.hstack(errors), np.hstack(run_ages), mos_model.training_days
    )
    return replace(mos_model, multimodel_combiner=weighted_combiner)


def _fit_residual_model(
    model: Model, mos_model: MosModel, residuals: Array, grid: Grid, validation: ValidationSplit
) -> tuple[ResidualModel, ResidualForecast]:
    """Fit the residuals' scale and `model` to them. Also return the out-of-fold forecasts."""
    prior_model = mos_model.residual_model
    no_origins = np.empty(0, int)
    fixed_variance_model = replace(
        prior_model,
        bias_filter=replace(
            prior_model.bias_filter, variance_weights=0 * prior_model.bias_filter.variance_weights
        ),
    )
    mean_squares = compute_nanmean(
        fixed_variance_model.run_bias_filter(residuals, grid, None, no_origins)[1].values ** 2,
        1,
        default=1,
    )
    observed_days = (~np.isnan(residuals)).sum(axis=1) / grid.rows_per_day
    variance = (observed_days * mean_squares + _RESIDUAL_STD_PRIOR_DAYS) / (
        observed_days + _RESIDUAL_STD_PRIOR_DAYS
    )
    scaled_model = replace(prior_model, residual_stds=prior_model.residual_stds * np.sqrt(variance))
    residual_forecast, model_input, _ = scaled_model.run_bias_filter(
        residuals, grid, None, validation.origins
    )
    parameters, prediction = model.fit(scaled_model.spec, model_input, validation)
    return replace(scaled_model, parameters=parameters), residual_forecast._replace(
        model_forecast=prediction.location * residual_forecast.std
    )


def fit_mos_model(
    model: Model,
    mos_model: MosModel,
    targets: MosTargets,
    training: Observations,
    guidance: Guidance,
    origins: Array,
    unguided: LocationScaleForecast,
    mlp_seed: int | None,
) -> MosModel:
    """Fit the prior `mos_model`, or keep it if too few rows have both runs and observations.

    `unguided` is the out-of-fold forecast from `origins`. If `mlp_seed` is None, no MLP is fitted.
    """
    grid = training.grid
    run_day_counts = guidance.count_run_days(get_cutoff_times(grid, np.array([grid.length - 1])))
    mos_model = replace(mos_model, available_run_days=int(run_day_counts.max(initial=0)))
    is_usable = has_any_value(
        targets.transform_observations(training), (0, 2)
    ) & get_nwp_availability_mask(guidance, grid)
    origin_indices = np.flatnonzero(is_usable[origins])
    if (
        is_usable.sum() < max(MIN_TRAINING_DAYS * grid.rows_per_day, 2 * FOLD_COUNT)
        or len(origin_indices) < 2 * FOLD_COUNT
    ):
        return mos_model

    # Start at the first row that has both a run and an observation.
    first_row = int(is_usable.argmax())
    training = training.cut(first_row, grid.length)
    is_usable = is_usable[first_row:]
    unguided = unguided.select_origins(origin_indices)
    grid = training.grid
    origins = origins[origin_indices] - first_row
    validation = ValidationSplit(
        make_folds(is_usable, mos_model.residual_model.spec.horizon), origins
    )
    training_days = is_usable.sum() * min(grid.step / DAY, 1)
    covers_full_year = not compute_seasonal_coverage(
        np.where(is_usable, 0, np.nan)[:, None], grid
    ).has_missing_seasons[0]
    calendar_harmonics = mos_model.calendar_harmonics._replace(yearly_count=int(covers_full_year))
    mos_model = replace(
        mos_model, training_days=int(np.ceil(training_days)), calendar_harmonics=calendar_harmonics
    )

    log_progress("Fitting the correction of the weather models")
    mos_model = _fit_multimodel_combiner(mos_model, targets, training, guidance, origins)
    residuals = mos_model.compute_residuals(targets, training, guidance)
    residual_model, residual_forecast = _fit_residual_model(
        model, mos_model, residuals, grid, validation
    )
    mos_model = replace(mos_model, residual_model=residual_model)
    nwp_forecast = mos_model.build_nwp_forecast(targets, guidance, grid, origins)
    is_unmatched = ~has_any_value(nwp_forecast.mean, (0, 1, 2))
    mos_model = replace(
        mos_model,
        covariate_scaler=CovariateScaler.fit(nwp_forecast.covariates),
        covariate_only_mask=is_unmatched,
    )
    samples = build_training_samples(
        mos_model, targets, training, validation, nwp_forecast, residual_forecast, unguided
    )
    mos_model, out_of_fold = fit_mos_corrections(
        mos_model, targets, samples, unguided, training_days, grid.is_subdaily, mlp_seed
    )
    return _calibrate_mos_model(mos_model, targets, training, validation, out_of_fold, unguided)


def get_nwp_availability_mask(guidance: Guidance, grid: Grid) -> Array:
    """Return whether a run became available within two days, or one step, before each row."""
    run_days = np.unique(
        np.concatenate(
            [
                [-np.inf],
                *(
                    runs.available_days
                    for station_runs in guidance.past.values()
                    for runs in station_runs
                ),
            ]
        )
    )
    cutoff_times = get_cutoff_times(grid, np.arange(grid.length))
    return np.asarray(
        cutoff_times - run_days[run_days.searchsorted(cutoff_times, "right") - 1]
        <= max(2 * DAY, grid.step) + DAY
    )


def _calibrate_mos_model(
    mos_model: MosModel,
    targets: MosTargets,
    training: Observations,
    validation: ValidationSplit,
    out_of_fold: LocationScaleForecast,
    unguided: LocationScaleForecast,
) -> MosModel:
    """Return `mos_model` with each station's fitted calibrator and error ranks."""
    first_channels = [channels[0] for channels in targets.transformers[0].channel_indices]
    guided_fractions = has_any_value(out_of_fold.location[..., first_channels], 2).mean(axis=1)
    sample_days = guided_fractions * mos_model.training_days
    sample_weights = sample_days / (
        sample_days + _CALIBRATION_PRIOR_DAYS[training.grid.is_subdaily]
    )
    station_observations = training.split_by_station()
    # Where there is no guidance, sample paths use the unguided forecast's errors.
    is_guided = ~np.isnan(out_of_fold.location)
    combined = replace(
        out_of_fold,
        location=np.where(is_guided, out_of_fold.location, unguided.location),
        scale=np.where(is_guided, out_of_fold.scale, unguided.scale),
    )

    def calibrate_station(station_index: int) -> tuple[Calibrator, Array]:
        calibrator = fit_distributions(
            mos_model.calibrators[station_index],
            station_observations[station_index],
            validation,
            out_of_fold.select_station(station_index),
            sample_weights[station_index],
        )
        if len(validation.origins) < _MIN_RANK_ORIGIN_COUNT:
            return calibrator, mos_model.ranks[station_index]
        return calibrator, compute_error_ranks(
            calibrator,
            mos_model.residual_model.spec,
            station_observations[station_index],
            validation.origins,
            combined.select_station(station_index),
            is_guided=True,
        )

    calibrators, ranks = zip(*map_in_threads(calibrate_station, range(len(targets.stations))))
    return replace(mos_model, calibrators=calibrators, ranks=np.stack(ranks))
