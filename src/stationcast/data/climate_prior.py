"""Climate estimates from latitude and elevation alone, and conversions of humidity."""

from __future__ import annotations

import numpy as np

from stationcast.data.station import Station
from stationcast.numerics.arrays import Array

_LAPSE_RATE = 0.0055  # °C per metre
WARMEST_PHASE = 0.55  # fraction of the year, in the northern hemisphere: late July


def compute_temperature_prior(
    latitude: Array | float, elevation: float
) -> tuple[Array, Array, Array]:
    """Return the annual mean, the seasonal amplitude and the deviation between sites, in °C.

    The amplitude is negative in the southern hemisphere. The values lie between those of maritime
    and continental climates, which differ most in winter at high latitudes.
    """
    degrees_from_tropics = np.maximum(np.abs(latitude) - 18, 0)
    mean = 26.5 - 0.55 * degrees_from_tropics - _LAPSE_RATE * elevation
    return mean, 0.21 * np.asarray(latitude), 3 + 0.12 * degrees_from_tropics


def compute_annual_cosine(year_phases: Array) -> Array:
    """Return a cosine that is 1 at the northern midsummer and -1 at the southern."""
    return np.cos(2 * np.pi * (year_phases - WARMEST_PHASE))


def estimate_daily_temperature(station: Station, year_phases: Array) -> tuple[Array, float]:
    """Return the prior daily mean at `year_phases`, and its deviation between sites, in °C."""
    mean, amplitude, deviation = compute_temperature_prior(
        station.latitude or 0.0, station.elevation or 0
    )
    return mean + amplitude * compute_annual_cosine(year_phases), float(deviation)


def compute_standard_pressure(elevation: float) -> float:
    """Return the International Standard Atmosphere's pressure in hPa at `elevation` metres."""
    return float(1013.25 * (1 - 2.25577e-5 * elevation) ** 5.25588)


def compute_relative_humidity(temperature: Array, dew_point: Array) -> Array:
    """Return per cent from °C, by the Magnus formula with Alduchov and Eskridge's constants."""

    def compute_exponent(celsius: Array) -> Array:
        return 17.625 * celsius / (243.04 + celsius)

    return 100 * np.exp(compute_exponent(dew_point) - compute_exponent(temperature))


def compute_dew_point(temperature: float, humidity: float) -> float:
    """Return the dew point in °C from °C and per cent, by the Magnus formula."""
    exponent = np.log(humidity / 100) + 17.625 * temperature / (243.04 + temperature)
    return float(243.04 * exponent / (17.625 - exponent))
