"""A site's forecast: from its own model if it has enough readings, or else from raw NWP."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stationcast.api.fit import fit
from stationcast.api.fitted import Fitted, load
from stationcast.data.accumulation import HOUR
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.data.reindex import reindex_rows
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.pipeline.config import get_min_row_count
from stationcast.pipeline.raw_guidance import build_raw_guidance_forecast
from stationcast.providers.guidance_loader import (
    load_guidance,
    make_attribution_notes,
    parse_guidance_request,
)
from stationcast.sites.config import Site
from stationcast.sites.sources.merge import build_empty_observations
from stationcast.utils.atomic_write import AtomicWriter
from stationcast.utils.errors import InvalidModelFileError, MismatchError
from stationcast.utils.notes import Note
from stationcast.utils.progress import log_progress

HORIZON_SECONDS = 7 * DAY
MAX_SILENCE_SECONDS = 10 * DAY  # older readings carry no information on current weather


class SiteForecastResult(NamedTuple):
    forecast: ForecastArrays | None
    fitted: Fitted | None  # None for a forecast from raw NWP
    notes: list[Note]


def count_available_and_required_rows(observations: Observations | None) -> tuple[int, int]:
    """Return the number of steps with a reading, and the number that a model needs."""
    if observations is None:
        return 0, get_min_row_count(HORIZON_SECONDS // HOUR)
    available_count = int((~np.isnan(observations.values[0])).sum(axis=0).max())
    return available_count, get_min_row_count(HORIZON_SECONDS // observations.grid.step)


def _pad_to_now(now: float, observations: Observations) -> Observations:
    """Append empty rows up to `now`, so that a silent station is forecast from the present."""
    grid = observations.grid
    silent_seconds = int(now) + (grid.utc_offset or 0) - grid.get_end_time(grid.length - 1)
    if not max(3 * HOUR, grid.step) <= silent_seconds <= MAX_SILENCE_SECONDS:
        return observations
    return reindex_rows(observations, grid.slice_rows(0, grid.length + silent_seconds // grid.step))


def _compute_model_cache_key(site: Site, observations: Observations) -> str:
    """Return the settings and record layout that a saved model depends on, as JSON."""
    settings = site.model_dump(
        include={"latitude", "longitude", "elevation", "timezone", "guidance", "files", "watch"}
    )
    return json.dumps(
        [settings, observations.names, observations.grid.start, observations.grid.step]
    )


def _update_saved_model(
    site_directory: Path, site: Site, observations: Observations
) -> Fitted | None:
    """Update the site's saved model, or return None if it must be fitted again."""
    with suppress(FileNotFoundError, InvalidModelFileError, MismatchError):
        if (site_directory / "model.json").read_text(encoding="utf-8") == _compute_model_cache_key(
            site, observations
        ):
            log_progress("Adding the new readings")
            return load(site_directory / "model.stationcast").update(observations)
    return None


def _forecast_from_model(
    site_directory: Path, site: Site, observations: Observations
) -> SiteForecastResult:
    fitted = _update_saved_model(site_directory, site, observations)
    if fitted is None:
        log_progress("Learning from the readings")
        fitted = fit(
            observations,
            horizon=HORIZON_SECONDS // observations.grid.step,
            guidance=site.guidance or None,
        )
        (site_directory / "model.json").unlink(missing_ok=True)
    with AtomicWriter() as writer:
        fitted.write_to(writer, site_directory / "model.stationcast")
        with writer.open_file(site_directory / "model.json") as file:
            file.write(_compute_model_cache_key(site, observations).encode())
    forecast = fitted.forecast()
    return SiteForecastResult(forecast, fitted, list(forecast.notes))


def _forecast_from_raw_guidance(
    site: Site, observations: Observations | None, now: float
) -> SiteForecastResult:
    """Fetch the NWP runs, and forecast their uncorrected mean."""
    template = build_empty_observations(site, now)
    guidance, notes = load_guidance(
        parse_guidance_request(site.guidance), template, [DEFAULT_STATION_NAME]
    )
    if not guidance or not guidance.live:
        return SiteForecastResult(None, None, notes)
    horizon = HORIZON_SECONDS // HOUR
    forecast = build_raw_guidance_forecast(guidance, template, observations, horizon)
    return SiteForecastResult(forecast, None, [*notes, *make_attribution_notes(guidance.with_live)])


def forecast_site(
    site_directory: Path, site: Site, observations: Observations | None, now: float
) -> SiteForecastResult:
    """Forecast from the site's model or from raw NWP.

    A record that ended long ago is forecast from its end, but only if there is no NWP forecast.
    """
    available_count, required_count = count_available_and_required_rows(observations)
    if observations is not None and available_count >= required_count:
        grid = observations.grid
        if now + (grid.utc_offset or 0) - grid.get_end_time(grid.length - 1) <= MAX_SILENCE_SECONDS:
            return _forecast_from_model(site_directory, site, _pad_to_now(now, observations))
    result = (
        _forecast_from_raw_guidance(site, observations, now)
        if site.guidance
        else SiteForecastResult(None, None, [])
    )
    if result.forecast is None and observations is not None and available_count >= required_count:
        return _forecast_from_model(site_directory, site, observations)
    return result
