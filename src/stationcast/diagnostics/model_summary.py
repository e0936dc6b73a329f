"""The tables that describe a fitted model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from stationcast.data.observations import Observations
from stationcast.diagnostics import arima_summary
from stationcast.diagnostics.mos_summary import iterate_mos_tables
from stationcast.models.arima import WHITE_NOISE, Arima
from stationcast.models.base import ForecastSpec, ModelInput
from stationcast.models.hybrid.model import Hybrid
from stationcast.models.lstm.ensemble import LstmEnsemble
from stationcast.models.registry import get_ensemble
from stationcast.models.var import Var
from stationcast.numerics.arrays import Array
from stationcast.numerics.var_fit import VarData, factorize_gram
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.predict import Pipeline

Tables = Iterator[tuple[str, pd.DataFrame]]
_CORRECTION_COLUMNS = ("toward_normal", "direct", "iterated", "neighbours", "lstm")


def get_channel_names(spec: ForecastSpec) -> list[str]:
    """Return each channel's name, with "sin" or "cos" appended for a direction."""
    names = spec.channel_names
    return [
        name
        if names.count(name) == 1
        else f"{name} {'sin' if names.index(name) == channel_index else 'cos'}"
        for channel_index, name in enumerate(names)
    ]


def _insert_key_columns(table: pd.DataFrame, **keys: Any) -> pd.DataFrame:
    return table.assign(**keys)[[*keys, *table]]


def _iterate_variable_tables(pipeline: Pipeline) -> Tables:
    for station, transformer in zip(
        pipeline.stations[: pipeline.spec.station_count], pipeline.transformers
    ):
        table = pd.DataFrame(
            {
                "variable": [variable.name for variable in pipeline.targets],
                "taken_as": [variable.format_description() for variable in pipeline.targets],
                "form": transformer.transform_types[: len(pipeline.targets)],
                "yearly_harmonics": transformer.climatology.harmonics.yearly_count,
                "daily_harmonics": transformer.climatology.harmonics.daily_count,
            }
        )
        yield "Variables", _insert_key_columns(table, station=station)


def _get_scaling(pipeline: Pipeline) -> tuple[Array, Array]:
    """Return each channel's mean and std, to undo a plain model's standardization, or 0 and 1."""
    climatology = pipeline.transformers[0].climatology
    mean = climatology.mean_coefficients[0]
    std = climatology.std_coefficients[0]
    return (mean, std) if pipeline.model.plain else (0 * mean, 0 * std + 1)


def _iterate_var_tables(model: Var, pipeline: Pipeline, model_input: ModelInput) -> Tables:
    from stationcast.diagnostics import var_summary

    parameters = pipeline.parameters
    names = np.array(get_channel_names(pipeline.spec))
    layout = parameters.layout
    lag_count = parameters.lag_count
    (mean, std) = _get_scaling(pipeline)
    data = model.build_regression_data(layout, model_input)[0]
    endogenous_count = len(layout.endogenous_channels)
    term_names = np.array(
        [
            *model.build_deterministic_terms(model_input.grid, np.arange(1), layout.epoch_seconds),
            *names[layout.exogenous_channels],
        ]
    )
    is_independent = factorize_gram(data.compute_gram(data.row_indices, 0))[1]
    term_mask = is_independent[:-endogenous_count]
    series_mask = is_independent[-endogenous_count:]
    mean = mean[layout.channels] * ~layout.differenced_mask
    std = std[layout.channels]
    columns = np.hstack(
        [data.endogenous, data.exogenous[:, len(term_names) - len(layout.exogenous_channels) :]]
    )
    endogenous, regressors = np.hsplit(columns * std + mean, [endogenous_count])
    exogenous = np.hstack(
        [data.exogenous[:, : len(term_names) - len(layout.exogenous_channels)], regressors]
    )
    notes = [
        *(f"{name} is differenced." for name in names[layout.channels[layout.differenced_mask]]),
        *(
            f"{name} is collinear with the columns before it, and left out of these tables."
            for name in np.r_[term_names, names[layout.endogenous_channels]][~is_independent]
        ),
        *(
            f"{name} is constant or has no readings, and stays outside the system."
            for name in names[np.setdiff1d(pipeline.spec.target_channels, layout.channels)]
        ),
    ]
    for requested_count, actual_count in (
        (model.lags, lag_count),
        (model.max_lags, len(parameters.information_criteria)),
    ):
        if requested_count and actual_count < requested_count:
            notes.append(
                f"{requested_count} lags are more than the rows or the size limit allow: "
                f"{actual_count} are used."
            )
    yield "Notes", pd.DataFrame({"note": notes})
    criteria = (
        parameters.information_criteria + 2 * np.log(std[:endogenous_count][series_mask]).sum()
    )
    yield "Order selection", var_summary.build_order_table(criteria)
    if series_mask.any():
        yield from var_summary.iterate_var_tables(
            VarData(endogenous[:, series_mask], exogenous[:, term_mask], data.row_indices),
            lag_count,
            names[layout.endogenous_channels][series_mask].tolist(),
            term_names[term_mask].tolist(),
            min(pipeline.spec.horizon, 48),
            model.portmanteau_lags,
            model.arch_lags,
        )


def _iterate_arima_tables(model: Arima, pipeline: Pipeline, model_input: ModelInput) -> Tables:
    spec = pipeline.spec
    names = get_channel_names(pipeline.spec)
    mean, std = _get_scaling(pipeline)
    epoch_seconds = pipeline.parameters.epoch_seconds
    for channel_index, fit in zip(spec.target_channels, pipeline.parameters.target_fits):
        if fit.observation_count == WHITE_NOISE.observation_count:
            continue
        series, design = model.build_regression_data(
            spec, model_input, channel_index, fit.orders, epoch_seconds
        )
        deterministic_names = list(
            model.build_deterministic_terms(
                fit.orders, model_input.grid, np.arange(1), epoch_seconds
            )
        )
        regressor_channels = model.get_regressor_channels(spec, channel_index)
        arma_coefficients = fit.get_arma_coefficients()
        term_names = [
            *arma_coefficients,
            *deterministic_names,
            *(names[channel] for channel in regressor_channels),
        ]
        scales = np.r_[
            np.ones(len(arma_coefficients)),
            std[channel_index] / np.r_[np.ones(len(deterministic_names)), std[regressor_channels]],
        ]
        unit_transform = np.diag(scales)
        shift = np.zeros(len(term_names))
        if "intercept" in deterministic_names:
            shift[len(arma_coefficients)] = mean[channel_index]
            first_regressor_index = len(term_names) - len(regressor_channels)
            unit_transform[len(arma_coefficients), first_regressor_index:] = (
                -mean[regressor_channels] * scales[first_regressor_index:]
            )
        estimates = (
            unit_transform @ np.r_[list(arma_coefficients.values()), fit.regression_coefficients]
            + shift
        )
        standard_errors = np.sqrt(
            np.diag(
                unit_transform
                @ arima_summary.compute_coefficient_covariance(fit, series, design)
                @ unit_transform.T
            )
        )
        residuals = fit.predict(
            series - fit.regression_coefficients @ design, None, np.empty(0), np.ones(1, int)
        ).standardized_innovations
        tables = {
            "ARIMA fits": pd.DataFrame(
                [arima_summary.summarize_fit_criteria(fit, std[channel_index])]
            ),
            "Coefficients": arima_summary.build_coefficient_table(
                term_names, estimates, standard_errors
            ),
            "Residual tests": arima_summary.run_residual_tests(
                fit, residuals, model_input.grid.rows_per_day
            ),
        }
        for title, table in tables.items():
            yield (
                title,
                _insert_key_columns(
                    table, station=pipeline.stations[0], variable=names[channel_index]
                ),
            )


def _iterate_learning_curve_tables(pipeline: Pipeline, ensemble: LstmEnsemble) -> Tables:
    for member_index, curve in enumerate(ensemble.learning_curves):
        if len(curve.update_counts):
            best_index = curve.validation_losses.argmin()
            row = {
                "updates": int(curve.update_counts[-1]),
                "kept_at": int(curve.update_counts[best_index]),
                "validation_loss_at_start": curve.validation_losses[0],
                "validation_loss": curve.validation_losses[best_index],
                "training_loss": curve.training_losses[best_index],
            }
            station = pipeline.stations[0] if pipeline.spec.station_count == 1 else "pooled"
            yield (
                "Learning curves",
                _insert_key_columns(pd.DataFrame([row]), station=station, network=member_index + 1),
            )


def _iterate_hybrid_tables(pipeline: Pipeline) -> Tables:
    spec = pipeline.spec
    parameters = pipeline.parameters
    for station, station_fit in zip(pipeline.stations, parameters.station_fits):
        weights = np.dstack(
            [parameters.linear_weights, station_fit.neighbour_weights, parameters.lstm_weights]
        )
        table = pd.DataFrame(
            {
                "variable": get_channel_names(spec)[: len(spec.target_channels)],
                "base": [str(fit.orders) for fit in station_fit.first_stage.arima_fits],
                **dict(zip(_CORRECTION_COLUMNS, weights.mean(axis=0).T)),
            }
        )
        yield (
            "The hybrid's base, and the weight of each correction",
            _insert_key_columns(table, station=station),
        )
        if station_fit.neighbour_model and station_fit.neighbour_weights.any():
            shares = station_fit.neighbour_model.cell_weights.reshape(
                len(pipeline.stations), -1
            ).sum(axis=1)
            table = pd.DataFrame({"neighbour": pipeline.stations, "share": shares / shares.sum()})
            yield (
                "Neighbours that tell most",
                _insert_key_columns(table.nlargest(5, "share").query("share > 0"), station=station),
            )


def _iterate_pipeline_tables(
    pipeline: Pipeline, observations: Observations, guidance: Guidance | None
) -> Tables:
    model = pipeline.model
    yield from _iterate_variable_tables(pipeline)
    if pipeline.mos_model and guidance:
        yield from iterate_mos_tables(
            pipeline.mos_model, pipeline.mos_targets, observations, guidance
        )
    if isinstance(model, Arima):
        yield from _iterate_arima_tables(
            model, pipeline, pipeline.build_training_input(observations)
        )
    elif isinstance(model, Var) and pipeline.parameters:
        for title, table in _iterate_var_tables(
            model, pipeline, pipeline.build_training_input(observations)
        ):
            yield title, _insert_key_columns(table, station=pipeline.stations[0])
    elif isinstance(model, Hybrid):
        yield from _iterate_hybrid_tables(pipeline)
    if ensemble := get_ensemble(pipeline.parameters):
        yield from _iterate_learning_curve_tables(pipeline, ensemble)


def summarize_pipelines(
    pipelines: Iterable[tuple[Pipeline, Observations, Guidance | None]],
) -> dict[str, pd.DataFrame]:
    """Return the summary tables by title, each concatenated over the stations."""
    tables_by_title = defaultdict(list)
    for pipeline, observations, guidance in pipelines:
        for title, table in _iterate_pipeline_tables(pipeline, observations, guidance):
            if len(table):
                tables_by_title[title].append(table)
    return {
        title: pd.concat(tables, ignore_index=True) for title, tables in tables_by_title.items()
    }
