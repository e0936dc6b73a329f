"""The workflow's steps for a request that continues from a saved model."""

from dataclasses import replace
from pathlib import Path

from stationcast.api.fitted import Fitted, load
from stationcast.api.request import WorkflowListener, WorkflowRequest
from stationcast.api.request_input import parse_guidance_option, read_sources
from stationcast.data.formatting import format_age
from stationcast.data.grid import parse_day_end
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.pipeline.config import parse_daily_horizon
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Note, Option


def update_saved_model(request: WorkflowRequest, path: Path, listener: WorkflowListener) -> Fitted:
    """Load the model at `path`, and update it with the request's sources and guidance."""
    saved = load(path)
    _check_saved_model_options(request, saved)
    read_options = dict(request.read_options)
    location_options = {name: read_options.pop(name, None) for name in ("at", "sites")}
    new_observations = None
    if request.sources:
        new_observations = read_sources(replace(request, read_options=read_options), like=saved)
    fitted = saved.update(
        new_observations, guidance=parse_guidance_option(request), **location_options
    )
    for note in new_observations.notes if new_observations else ():
        listener.on_note(note)
    grid = fitted.grid
    end_text = grid.label(grid.length - 1)
    if (age_seconds := grid.compute_age_seconds(grid.length - 1)) > 60:
        end_text += f", {format_age(age_seconds)} ago"
    text = (
        f"Loaded the {fitted.model.name} model, and added {grid.length - saved.grid.length:,} "
        f"new step(s). The data ends {end_text}."
    )
    listener.on_note(Note("continued", text))
    return fitted


def forecast_from_saved_model(request: WorkflowRequest, fitted: Fitted) -> ForecastArrays:
    """Forecast with `fitted`, and select the request's stations, variables and horizon."""
    forecast = fitted.forecast(request.max_age, stations=request.stations)
    horizon = parse_daily_horizon(request.horizon) if request.daily else request.horizon
    return forecast.select(variables=request.variables, horizon=horizon)


def _check_saved_model_options(request: WorkflowRequest, saved: Fitted) -> None:
    """Raise `InvalidOptionError` for an option that would need a new fit."""
    grid = saved.grid
    model = saved.model
    settings = {
        key.rpartition(".")[2].replace("-", "_"): text for key, text in request.settings.items()
    }
    day_ends = request.read_options.get("day_ends")
    conflicts = {
        "model": request.model and request.model.rpartition("=")[2].lower() != model.name,
        "settings": model.with_settings(settings) != model,
        "seed": request.seed not in (None, model.seed),
        "tune": request.tune,
        "remove_suspect": request.remove_suspect and not saved.config.remove_suspect,
        "guidance": request.guidance and not saved.groups[0].pipeline_config.uses_guidance,
        "day_ends": day_ends and parse_day_end(day_ends) != grid.day_ends,
    }
    for option_name, has_conflict in conflicts.items():
        if has_conflict:
            raise InvalidOptionError(
                f"The saved {model.name} model cannot be changed.",
                "Leave {} out, or fit again without {}.",
                Option(option_name),
                Option("load"),
            )
    if request.end and grid.locate_row(request.end, is_end=True) < grid.length - 1:
        raise InvalidOptionError(
            f"The model has already seen rows up to {grid.label(grid.length - 1)}.",
            "That time is after {}. Use a backtest for an earlier origin.",
            Option("end"),
        )
