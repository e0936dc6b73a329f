"""Daily reference evapotranspiration, in mm, by FAO Irrigation and Drainage Paper 56.

Equation numbers refer to that paper. Temperatures are in °C, pressures in kPa, wind in m/s,
radiation in MJ/m² per day, and heights in metres.
"""

from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array

_MM_PER_MJ = 0.408
_ALBEDO = 0.23
_STEFAN_BOLTZMANN = 4.903e-9


class Daylight(NamedTuple):
    extraterrestrial_radiation: Array  # at the top of the atmosphere
    hours: Array

    @classmethod
    def from_day_of_year(cls, day_of_year: Array, latitude: float) -> "Daylight":
        """Compute equations 21 to 25 and 34. `latitude` is in degrees north."""
        year_angle = 2 * np.pi * day_of_year / 365
        latitude_radians = np.radians(latitude)
        declination = 0.409 * np.sin(year_angle - 1.39)
        sunset_angle = np.arccos(np.clip(-np.tan(latitude_radians) * np.tan(declination), -1, 1))
        elevation_integral = sunset_angle * np.sin(latitude_radians) * np.sin(declination)
        elevation_integral += np.cos(latitude_radians) * np.cos(declination) * np.sin(sunset_angle)
        return cls(
            24 * 60 / np.pi * 0.082 * (1 + 0.033 * np.cos(year_angle)) * elevation_integral,
            24 / np.pi * sunset_angle,
        )

    def compute_surface_radiation(self, sunshine_hours: Array) -> Array:
        """Estimate solar radiation from sunshine duration (equation 35)."""
        return (
            0.25 + 0.5 * sunshine_hours / np.maximum(self.hours, 1e-9)
        ) * self.extraterrestrial_radiation


def compute_saturation_pressure(temperature: Array) -> Array:
    """Return the saturation vapour pressure (equation 11)."""
    return 0.6108 * np.exp(17.27 * temperature / (temperature + 237.3))


def convert_wind_to_2_metres(wind_speed: Array, height_metres: float) -> Array:
    """Apply the logarithmic wind profile (equation 47)."""
    return (
        wind_speed
        if height_metres == 2
        else wind_speed * 4.87 / np.log(67.8 * height_metres - 5.42)
    )


def compute_hargreaves(min_temperature: Array, max_temperature: Array, daylight: Daylight) -> Array:
    """Estimate evapotranspiration from temperature alone (equation 52)."""
    temperature_term = ((min_temperature + max_temperature) / 2 + 17.8) * np.sqrt(
        np.maximum(max_temperature - min_temperature, 0)
    )
    return np.maximum(
        0.0023 * temperature_term * _MM_PER_MJ * daylight.extraterrestrial_radiation, 0
    )


def _compute_net_radiation(
    min_temperature: Array,
    max_temperature: Array,
    vapour_pressure: Array,
    solar_radiation: Array,
    clear_sky_radiation: Array,
) -> Array:
    """Return net shortwave minus net longwave radiation (equations 38 to 40)."""
    blackbody_radiation = (
        _STEFAN_BOLTZMANN * ((min_temperature + 273.16) ** 4 + (max_temperature + 273.16) ** 4) / 2
    )
    clear_sky_ratio = np.clip(solar_radiation / np.maximum(clear_sky_radiation, 1e-3), 0.3, 1)
    return (1 - _ALBEDO) * solar_radiation - blackbody_radiation * (
        0.34 - 0.14 * np.sqrt(vapour_pressure)
    ) * (1.35 * clear_sky_ratio - 0.35)


def compute_penman_monteith(
    min_temperature: Array,
    max_temperature: Array,
    daylight: Daylight,
    *,
    vapour_pressure: Array,
    wind_speed: Array,
    solar_radiation: Array,
    elevation: float,
) -> Array:
    """Estimate evapotranspiration by equation 6, with zero soil heat flux.

    `vapour_pressure` is the actual vapour pressure, and `wind_speed` is measured at 2 m.
    """
    mean_temperature = (min_temperature + max_temperature) / 2
    saturation_slope = (
        4098 * compute_saturation_pressure(mean_temperature) / (mean_temperature + 237.3) ** 2
    )
    psychrometric_constant = 0.000665 * 101.3 * (1 - 0.0065 * elevation / 293) ** 5.26
    vapour_pressure_deficit = (
        compute_saturation_pressure(min_temperature) + compute_saturation_pressure(max_temperature)
    ) / 2 - vapour_pressure
    clear_sky_radiation = (0.75 + 2e-5 * elevation) * daylight.extraterrestrial_radiation
    radiation_term = (
        _MM_PER_MJ
        * saturation_slope
        * _compute_net_radiation(
            min_temperature, max_temperature, vapour_pressure, solar_radiation, clear_sky_radiation
        )
    )
    aerodynamic_term = (
        psychrometric_constant
        * 900
        / (mean_temperature + 273)
        * wind_speed
        * vapour_pressure_deficit
    )
    return np.maximum(
        (radiation_term + aerodynamic_term)
        / (saturation_slope + psychrometric_constant * (1 + 0.34 * wind_speed)),
        0,
    )
