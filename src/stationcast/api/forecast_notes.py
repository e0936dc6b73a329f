"""The notes and failures that accompany a live forecast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stationcast.data.formatting import format_age
from stationcast.data.grid import DAY, format_duration
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.pipeline.short_record_warnings import make_short_record_notes
from stationcast.providers.guidance_loader import make_attribution_notes
from stationcast.qc.variable_selection import make_exclusion_notes
from stationcast.utils.errors import StaleDataError
from stationcast.utils.notes import Note, Option


def find_stale_stations(
    groups: Sequence[FittedGroup], stations: Sequence[str], max_age_seconds: int
) -> dict[str, Note]:
    """Return a failure for each of `stations` whose last observation is too old."""
    grid = groups[0].observations.grid
    last_rows = {
        name: row for group in groups for name, row in group.get_last_observation_rows().items()
    }
    failures = {}
    for name in stations:
        if (age_seconds := grid.compute_age_seconds(last_rows[name])) > max_age_seconds:
            failures[name] = Note(
                StaleDataError.kind,
                f"The data is stale: {name}'s last reading, {grid.label(last_rows[name])}, "
                f"is {format_age(age_seconds)} old.",
                "That age exceeds {}. Fetch newer rows.",
                Option("max_age", format_duration(max_age_seconds)),
            )
    return failures


def iterate_forecast_notes(
    groups: Sequence[FittedGroup], forecast: ForecastArrays
) -> Iterator[Note]:
    """Yield the notes for the stations of `forecast`, which `groups` made, in display order."""
    for group in groups:
        yield from group.describe_changes(forecast.stations)
    yield from forecast.notes
    stations = set(forecast.stations)
    yield from make_short_record_notes([group for group in groups if stations & {*group.stations}])
    first_group = groups[0]
    yield from make_attribution_notes(first_group.guidance)
    if not first_group.guidance and _can_fetch_guidance(first_group):
        text = (
            "Weather models have cut temperature's error by a quarter or more at the stations "
            "tried."
        )
        yield Note("no_guidance", text, "{} fetches them.", Option("guidance", "open-meteo"))
    yield from make_exclusion_notes(
        first_group.recent_observations.variables, first_group.config.variables
    )


def _can_fetch_guidance(group: FittedGroup) -> bool:
    return (
        group.pipeline_config.uses_guidance
        and group.observations.grid.step <= DAY
        and group.observations.station().has_coordinates
    )
