"""Episodes: random stretches of a station's record, as a user might supply them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from stationcast.models.pretrained.channels import derive_moisture
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.time_features import Location
from training import augmentation
from training.corpus import Station
from training.daily_series import aggregate_days, sample_convention
from training.layouts import HOURLY

HALF_YEAR_DAYS = 183


class Episode(NamedTuple):
    """Variable × time observations, their first time on the episode's clock, and a location."""

    values: np.ndarray
    first_seconds: int
    location: Location


def extract_episode(
    random: Generator, layout: Layout, station: Station, first_day: int, day_count: int
) -> Episode:
    """Cut days from a record, on local time, with the variables of a random kind of file."""
    has_fixed_hours = random.random() < 0.4
    first_seconds = station.first_seconds + 86_400 * first_day
    utc_offset = round(station.longitude / 15)
    if station.step == "daily":
        values = station.values[:, first_day : first_day + day_count].copy()
    else:
        values = station.values[:, 24 * first_day : 24 * (first_day + day_count)].copy()
        first_seconds += 3600 * utc_offset
        gusts = values[HOURLY.variable_names.index("wind_gust")]
        if np.isnan(gusts).all():
            wind_speed = values[HOURLY.variable_names.index("wind_speed")]
            gusts[:] = augmentation.simulate_gusts(random, wind_speed)
        if layout.steps_per_day == 1:
            convention = sample_convention(random, station.longitude, has_fixed_hours)
            values, first_seconds = aggregate_days(values, first_seconds, convention)
    is_kept = augmentation.sample_variables(random, layout, has_fixed_hours)
    if layout.steps_per_day > 1:  # either one gives the other
        is_kept[1] = is_kept[2]
    if np.isfinite(values[is_kept]).any():
        values[~is_kept] = np.nan
    elevation = station.elevation if np.isfinite(station.elevation) else None
    location = Location(station.latitude, station.longitude, elevation, utc_offset)
    return Episode(values, first_seconds, location)


def augment_episode(
    random: Generator, layout: Layout, station: Station, episode: Episode
) -> Episode:
    """Perturb the values, move the station, and hide parts of its location."""
    values, first_seconds, _ = episode
    if random.random() < 0.85:
        seconds = first_seconds + layout.step_seconds * np.arange(values.shape[1])
        augmentation.perturb_climate(random, layout, values, seconds, station.latitude)
        if layout.steps_per_day > 1 and random.random() < 0.5:  # round humidity, not dew point
            values = derive_moisture(layout, values)
            values[1, np.isfinite(values[0])] = np.nan
    augmentation.perturb_sensors(random, layout, values)

    # Jitter keeps the date and the position from identifying a station's weather.
    first_seconds += 86_400 * round(random.normal(0, 5))
    latitude = np.copysign(
        min(abs(abs(station.latitude) + random.normal(0, 2)), 90), station.latitude
    )
    if (random.random() < 0.62) != (station.latitude >= 0):
        latitude = -latitude
        first_seconds += 86_400 * HALF_YEAR_DAYS
        direction = augmentation.select_quantity(layout, values, "wind_direction")
        direction[:] = 180 - direction
    utc_offset = round(station.longitude / 15)
    if layout.steps_per_day > 1:
        clock_shift = random.integers(24) if random.random() < 0.55 else random.integers(-1, 2)
        first_seconds += 3600 * int(clock_shift)
        utc_offset += int(clock_shift)
    if random.random() < 0.45:
        return Episode(values, first_seconds, Location())
    elevation = station.elevation * random.lognormal(0, 0.3) + random.normal(0, 30)
    location = Location(
        float(latitude),
        station.longitude + random.normal(0, 3),
        elevation if np.isfinite(elevation) and random.random() < 0.7 else None,
        utc_offset if random.random() < 0.85 else None,
    )
    return Episode(values, first_seconds, location)
