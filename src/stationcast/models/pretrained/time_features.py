"""Features of the calendar, the station's location and the lead time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stationcast.models.pretrained.layout import SECONDS_PER_DAY, SECONDS_PER_YEAR, Layout

CALENDAR_FEATURE_COUNT = 16
LEAD_TIME_FEATURE_COUNT = 8


@dataclass(frozen=True)
class Location:
    """What is known of a station's position. Each attribute is optional.

    Attributes
    ----------
    latitude, longitude : float or None
        Degrees north and east. The longitude is used only for solar time.
    elevation : float or None
        Metres above sea level.
    utc_offset_hours : float or None
        The offset of the clock that the times are on, without daylight saving. Solar time
        requires it, the latitude and the longitude.
    """

    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    utc_offset_hours: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not np.isfinite(value):
                raise ValueError(f"{name} must be finite or None, but is {value}.")
        if self.latitude is not None and abs(self.latitude) > 90:
            raise ValueError(f"latitude must be from -90 to 90, but is {self.latitude}.")

    @property
    def hemisphere_sign(self) -> int:
        return -1 if self.latitude is not None and self.latitude < 0 else 1


def compute_calendar_features(
    layout: Layout, location: Location, seconds: np.ndarray
) -> np.ndarray:
    """Encode the time of day, the season and the location.

    Parameters
    ----------
    seconds : ndarray of int
        Times since 1970-01-01 on the station's clock, in any shape.

    Returns
    -------
    ndarray
        … × `CALENDAR_FEATURE_COUNT`. Features that the location does not determine are zero.
    """
    features = np.zeros((CALENDAR_FEATURE_COUNT, *seconds.shape), np.float32)
    year_angle = (seconds % SECONDS_PER_YEAR).astype(np.float32) * (2 * np.pi / SECONDS_PER_YEAR)
    day_angle = (seconds % SECONDS_PER_DAY).astype(np.float32) * (2 * np.pi / SECONDS_PER_DAY)
    season = np.sin(year_angle), np.cos(year_angle)
    if layout.steps_per_day > 1:
        features[0:2] = np.sin(day_angle), np.cos(day_angle)
    if location.elevation is not None:
        features[2] = 1
        features[3] = np.sqrt(np.clip(location.elevation, 0, 4000) / 1000)
    if location.latitude is None:
        features[4:6] = season
        return np.moveaxis(features, 0, -1)

    latitude = np.float32(np.radians(location.latitude))
    declination = -0.409 * np.cos(year_angle + 0.172)
    constant_term = np.sin(latitude) * np.sin(declination)
    hour_term = np.maximum(np.cos(latitude) * np.cos(declination), 1e-6)
    sunset_angle = np.arccos(np.clip(-constant_term / hour_term, -1, 1))
    features[6] = 1
    features[7] = min(abs(location.latitude), 65) / 20 - 1.5
    features[8:10] = season
    features[8:10] *= location.hemisphere_sign
    # The day's mean irradiance at the top of the atmosphere.
    features[10] = 3 * (sunset_angle * constant_term + hour_term * np.sin(sunset_angle)) - 2.5
    if layout.steps_per_day > 1 and not (
        location.longitude is None or location.utc_offset_hours is None
    ):
        equation_of_time = -0.0334 * np.sin(year_angle - 0.05)
        equation_of_time -= 0.0431 * np.sin(2 * year_angle + 0.344)
        clock_error = np.float32(np.radians(location.longitude - 15 * location.utc_offset_hours))
        solar_angle = day_angle + equation_of_time + clock_error
        # Radiation covers the step that ends at the timestamp, so use the middle of that step.
        sun_height = constant_term - hour_term * np.cos(solar_angle - np.pi / layout.steps_per_day)
        features[0:2] = 0
        features[11] = 1
        features[12:14] = np.sin(solar_angle), np.cos(solar_angle)
        features[14] = 2 * np.maximum(sun_height, 0)
        features[15] = np.tanh(6 * sun_height)
    return np.moveaxis(features, 0, -1)


def compute_lead_time_features(layout: Layout, leads: np.ndarray) -> np.ndarray:
    """Encode lead times, given in steps, as … × `LEAD_TIME_FEATURE_COUNT`."""
    steps = leads.astype(np.float32)
    fraction = steps / layout.max_lead
    day_angle = (leads % layout.steps_per_day).astype(np.float32) * 2 * np.pi / layout.steps_per_day
    features = (
        np.log(steps) * np.float32(3 / np.log(layout.max_lead)) - 2,
        2 * fraction - 1,
        2 / steps,
        2 * np.exp(-30 * fraction),
        2 * np.exp(-10 * fraction),
        2 * np.exp(-4 * fraction),
        np.sin(day_angle),
        np.cos(day_angle),
    )
    return np.stack(features, axis=-1)
