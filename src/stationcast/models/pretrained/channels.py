"""Conversion of observations to the channels that the network reads."""

from __future__ import annotations

import numpy as np

from stationcast.models.pretrained.layout import Layout


def derive_moisture(layout: Layout, values: np.ndarray) -> np.ndarray:
    """Fill a missing dew point or humidity from the other and the temperature, row by row.

    Parameters
    ----------
    values : ndarray
        Variable × time. A layout without ``temperature``, ``dew_point`` and ``humidity``
        returns it unchanged.
    """
    names = ("temperature", "dew_point", "humidity")
    if not set(names) <= set(layout.variable_names):
        return values
    values = values.copy()
    temperature, dew_point, humidity = (values[layout.variable_names.index(n)] for n in names)
    slope, offset = layout.magnus_coefficients
    with np.errstate(all="ignore"):
        log_saturation = slope * temperature / (offset + temperature)
        log_vapor = log_saturation + np.log(np.clip(humidity, 1, 100) / 100)
        derived_dew_point = offset * log_vapor / (slope - log_vapor)
        log_humidity = slope * dew_point / (offset + dew_point) - log_saturation
        derived_humidity = 100 * np.exp(np.minimum(log_humidity, 0))
    np.copyto(dew_point, derived_dew_point, where=np.isnan(dew_point))
    np.copyto(humidity, derived_humidity, where=np.isnan(humidity))
    return values


def encode_channels(layout: Layout, values: np.ndarray, hemisphere_sign: int) -> np.ndarray:
    """Transform variable × time observations to channel × time. Non-finite values become NaN.

    A direction's cosine is multiplied by `hemisphere_sign`, so that it points poleward.
    """
    values = derive_moisture(layout, np.where(np.isfinite(values), values, np.nan))
    channels = np.empty((len(layout.channel_variables), values.shape[1]), np.float32)
    for variable, index, series in zip(layout.variables, layout.first_channels, values):
        if variable.transform == "direction":
            angle = np.radians(series)
            channels[index] = np.sin(angle)
            channels[index + 1] = hemisphere_sign * np.cos(angle)
        elif variable.transform == "sqrt":
            channels[index] = np.sqrt(np.maximum(series, 0))
        else:
            channels[index] = series
    return channels
