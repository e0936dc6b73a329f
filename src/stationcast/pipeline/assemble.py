"""Assemble `ForecastArrays`, for live forecasts, backtests and sites without a model alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.quantiles import QUANTILE_LEVELS
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.config import ForecastConfig
from stationcast.pipeline.guidance_notes import iterate_guidance_notes
from stationcast.pipeline.predict import Pipeline, PipelineOutput
from stationcast.postprocessing.calibrator import Calibrator, Marginals
from stationcast.postprocessing.location_scale import (
    LocationScaleForecast,
    concat_location_scales,
    predict_marginals,
)
from stationcast.postprocessing.mos.horizon_blend import blend_after_nwp_horizon


class ForecastContext(NamedTuple):
    """What a forecast holds besides its distributions."""

    observations: Observations  # supplies the grid and the station metadata
    origins: Array  # row indices on that grid
    recent: RecentObservations  # the checked rows up to the origins, for events and plots
    guidance: Guidance | None = None  # supplies the time zones that were inferred from it


def assemble_forecast(
    pipeline: Pipeline,
    output: PipelineOutput,
    level_offsets: Array,
    context: ForecastContext,
    *,
    keeps_unguided: bool = False,
) -> ForecastArrays:
    """Calibrate `output` into distributions in the variables' units.

    Parameters
    ----------
    pipeline : Pipeline
    output : PipelineOutput
        What `pipeline` predicted from `context.origins`.
    level_offsets : ndarray
        Station × origin × variable shifts that quality control removed, to be added back.
    context : ForecastContext
    keeps_unguided : bool
        Whether a guided forecast holds its unguided counterpart, as a backtest's baseline.
    """
    forecast = _calibrate_forecast(pipeline, pipeline.calibrators, output.unguided, context)
    if output.guided and pipeline.mos_model:
        guided = _merge_guided_forecast(pipeline, output, forecast, context)
        forecast = replace(guided, unguided=forecast) if keeps_unguided else guided
    return forecast.add_offsets(level_offsets)


def assemble_point_forecast(
    model_name: str, mean: Array, context: ForecastContext
) -> ForecastArrays:
    """Wrap `mean`, station × origin × lead × variable of `context.observations`, with no spread."""
    observations = context.observations
    quantile_values = np.repeat(mean[..., None], len(QUANTILE_LEVELS), axis=-1)
    forecast = _make_forecast_arrays(
        model_name,
        observations.stations,
        observations.variables,
        Marginals(mean, np.ones_like(mean), quantile_values),
        ranks=np.zeros(mean[:, :1].shape, np.uint16),
        ordered_pairs=(np.empty((0, 2), int),) * len(mean),
        context=context,
    )
    return replace(forecast, is_probabilistic=False)


def select_target_offsets(checked: Observations, offsets: Array, config: ForecastConfig) -> Array:
    """Select the forecast stations and variables from `offsets`, whose axes follow `checked`."""
    station_indices = [checked.stations.index(name) for name in config.stations]
    variable_indices = [checked.names.index(name) for name in config.variables]
    return offsets[station_indices][..., variable_indices]


def _calibrate_forecast(
    pipeline: Pipeline,
    calibrators: Sequence[Calibrator],
    location_scale: LocationScaleForecast,
    context: ForecastContext,
) -> ForecastArrays:
    """Convert a location and a scale, and any uncorrected base location, to distributions."""
    target_rows = context.origins[:, None] + pipeline.spec.leads
    phases = context.observations.grid.compute_phases(target_rows)
    if location_scale.base_location is None:
        marginals = predict_marginals(calibrators, phases, location_scale)
        base_mean = None
    else:
        base = replace(location_scale, location=location_scale.base_location)
        if len(context.origins) > 1:
            marginals = predict_marginals(calibrators, phases, location_scale)
            base_mean = predict_marginals(calibrators, phases, base).mean
        else:  # call overhead dominates for one origin, so `base` goes in as a second origin
            stacked = predict_marginals(
                calibrators,
                np.concatenate([phases, phases]),
                concat_location_scales([location_scale, base]),
            )
            marginals = Marginals(*(array[:, :1] for array in stacked))
            base_mean = stacked.mean[:, 1:]
    forecast = _make_forecast_arrays(
        pipeline.model.display_name,
        pipeline.target_stations,
        pipeline.targets,
        marginals,
        ranks=pipeline.ranks,
        ordered_pairs=tuple(calibrator.ordered_pairs for calibrator in pipeline.calibrators),
        context=context,
    )
    return replace(forecast, base_mean=base_mean)


def _merge_guided_forecast(
    pipeline: Pipeline, output: PipelineOutput, unguided: ForecastArrays, context: ForecastContext
) -> ForecastArrays:
    """Use the guided forecast where the runs reach, and decay to `unguided` beyond their end."""
    assert output.guided and pipeline.mos_model
    spec = pipeline.spec
    mos_model = pipeline.mos_model
    location_scale, raw_guidance = output.guided
    fallback = unguided
    if pipeline.adaptive_climatologies:
        autocorrelations = [
            climatology.compute_autocorrelation(unguided.grid.step, spec.leads)
            for climatology in pipeline.adaptive_climatologies[: spec.station_count]
        ]
        if blended := blend_after_nwp_horizon(
            output.unguided, location_scale, np.stack(autocorrelations)[..., spec.target_channels]
        ):
            fallback = _calibrate_forecast(pipeline, pipeline.calibrators, blended, context)
    channel_indices = pipeline.mos_targets.transformers[0].channel_indices
    is_guided = np.logical_and.reduceat(
        ~np.isnan(location_scale.location), [channels[0] for channels in channel_indices], axis=3
    )
    location_scale = replace(location_scale, location=fill_nan_with_zero(location_scale.location))
    guided = _calibrate_forecast(pipeline, mos_model.calibrators, location_scale, context)
    is_guided &= ~np.isnan(guided.mean)
    return replace(
        fallback.merge_where(guided, is_guided),
        ranks=mos_model.ranks if is_guided.any() else pipeline.ranks,
        raw_guidance=raw_guidance,
        notes=tuple(iterate_guidance_notes(mos_model, pipeline.targets, is_guided)),
    )


def _make_forecast_arrays(
    model_name: str,
    stations: tuple[str, ...],
    variables: tuple[Variable, ...],
    marginals: Marginals,
    *,
    ranks: Array,
    ordered_pairs: tuple[Array, ...],
    context: ForecastContext,
) -> ForecastArrays:
    return ForecastArrays(
        model=model_name,
        stations=stations,
        variables=variables,
        grid=context.observations.grid,
        origins=context.origins,
        mean=marginals.mean,
        nonzero_probability=marginals.nonzero_probability,
        quantile_values=marginals.quantile_values,
        ranks=ranks,
        ordered_pairs=ordered_pairs,
        recent=(context.recent,),
        station_metadata=context.observations.station_metadata,
        file_timezones=context.guidance.inferred_timezones if context.guidance else {},
    )
