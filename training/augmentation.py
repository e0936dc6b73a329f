"""Random changes to a record that imitate other climates, sensors and loggers.

Each change is independent of the weather or causal, so that none reveals later rows.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from stationcast.models.pretrained.layout import SECONDS_PER_YEAR, Layout

RESOLUTIONS = {
    "temperature": (0.1, 0.5, 5 / 9, 1),
    "dew_point": (0.1, 5 / 9, 1),
    "humidity": (1,),
    "pressure": (0.1, 0.34, 1),
    "wind_speed": (0.1, 0.28, 0.45, 0.51, 1),
    "wind_gust": (0.1, 0.45, 0.51),
    "wind_direction": (10, 22.5, 45),
}
NOISE_STDS = {"temperature": 0.3, "dew_point": 0.4, "humidity": 2, "pressure": 0.2}


def select_quantity(layout: Layout, values: np.ndarray, quantity: str) -> np.ndarray:
    """Return a view of the rows of `values` whose variable names start with `quantity`."""
    indices = [i for i, name in enumerate(layout.variable_names) if name.startswith(quantity)]
    return values[indices[0] : indices[-1] + 1]


def simulate_gusts(random: Generator, wind_speed: np.ndarray) -> np.ndarray:
    """Return a proxy for hourly gusts: a noisy multiple of the speeds at the hour's two ends."""
    previous = np.concatenate([wind_speed[:1], wind_speed[:-1]])
    peak = wind_speed + random.uniform(0.2, 1) * np.fmax(previous - wind_speed, 0)
    noise = np.exp(random.uniform(0.04, 0.2) * random.standard_normal(len(peak), np.float32))
    gusts = (random.uniform(1.2, 2.1) * peak + max(random.uniform(-0.5, 1.2), 0)) * noise
    return np.maximum(gusts, wind_speed)


def perturb_climate(
    random: Generator,
    layout: Layout,
    values: np.ndarray,
    solar_seconds: np.ndarray,
    latitude: float,
) -> None:
    """Change the levels, amplitudes and cycles of variable × time `values`, in place."""

    def select(quantity: str) -> np.ndarray:
        return select_quantity(layout, values, quantity)

    year_angle = (solar_seconds % SECONDS_PER_YEAR).astype("f4") * (2 * np.pi / SECONDS_PER_YEAR)
    summer = -np.cos(year_angle - random.normal(0.35, 0.15)) * float(np.clip(latitude / 30, -1, 1))
    day_angle = (solar_seconds % 86_400).astype("f4") * (2 * np.pi / 86_400)
    # A continental or monsoon climate: hot, humid summers with low pressure.
    continentality = random.uniform(-0.4, 1) * (random.random() < 0.4)

    temperature, dew_point, humidity = map(select, ("temperature", "dew_point", "humidity"))
    typical_temperature = float(np.clip(36 - 0.55 * abs(latitude), 0, 26))
    gain = random.lognormal(0, 0.15)
    shift = random.normal(0, 2.5) + 3 * continentality * summer
    depression = temperature[:1] - dew_point
    for series in (temperature, dew_point):
        series += (gain - 1) * (series - typical_temperature) + shift
    dryness = random.lognormal(0, 0.2) * np.exp(-0.4 * continentality * summer)
    humidity[:] = 100 * (np.clip(humidity, 1, 100) / 100) ** (gain * dryness)
    pressure = select("pressure")
    # Station pressure varies about its own level, which the gain then shifts as well.
    pressure += (random.lognormal(0, 0.15) - 1) * (pressure - 1014) - 9 * continentality * summer
    pressure += random.choice(
        [random.normal(0, 1.5), random.normal(-5, 10), -random.uniform(0, 200)], p=[0.7, 0.15, 0.15]
    )
    if layout.steps_per_day == 1:
        dew_point -= random.normal(0, 1) - 2 * continentality * summer
        range_change = random.uniform(-0.5, 1.5)
        temperature[0] -= range_change
        temperature[1] += range_change
    else:
        dew_point[:] = temperature - gain * dryness * depression
        if random.random() < 0.3:  # a poorly ventilated screen warms in the sun
            heating = np.maximum(-np.cos(day_angle - random.normal(0.2, 0.5)), 0)
            sunshine = select("radiation") / 600
            temperature += random.uniform(0, 2.5) * np.where(np.isnan(sunshine), heating, sunshine)
        if random.random() < 0.3:
            pressure += random.uniform(0, 1.2) * np.cos(day_angle - random.normal(1.2, 0.5))
        # The features derive the other of the two, which keeps them consistent.
        humidity[np.isfinite(dew_point)] = np.nan

    is_sheltered = random.random() < 0.25
    wind_gain = random.uniform(0.15, 0.7) if is_sheltered else random.lognormal(0, 0.2)
    stall_speed = random.uniform(0, 0.5) * (is_sheltered and random.random() < 0.6)
    for series, factor in (
        (select("wind_speed"), wind_gain),
        (select("wind_gust"), wind_gain**0.8),
    ):
        series[:] = np.maximum(factor * series - stall_speed, 0)
    direction = select("wind_direction")
    direction += random.uniform(0, 360) if random.random() < 0.15 else random.normal(0, 15)
    select("precipitation")[:] *= random.lognormal(0, 0.3) * np.exp(0.5 * continentality * summer)
    select("radiation")[:] *= random.lognormal(-0.03, 0.12)


def perturb_sensors(random: Generator, layout: Layout, values: np.ndarray) -> None:
    """Add noise and rounding to variable × time `values`, in place."""
    has_noise = random.random() < 0.25
    is_rounded = random.random() < 0.4
    for quantity, resolutions in RESOLUTIONS.items():
        series = select_quantity(layout, values, quantity)
        if has_noise and quantity in NOISE_STDS:
            std = random.random() * NOISE_STDS[quantity]
            series += std * random.standard_normal(series.shape, np.float32)
        if is_rounded:
            resolution = float(random.choice(resolutions))
            series[:] = np.round(series / resolution) * resolution
    humidity = select_quantity(layout, values, "humidity")
    np.clip(humidity, 1, 100, out=humidity)
    if is_rounded:  # a tipping bucket carries its remainder over
        rain = select_quantity(layout, values, "precipitation")[0]
        bucket = random.choice([0.1, 0.2, 0.254, 0.3, 0.5])
        tips = np.diff(np.nancumsum(rain, dtype=np.float64) // bucket, prepend=0)
        rain[:] = np.where(np.isnan(rain), np.nan, tips * bucket)


def sample_input_mask(random: Generator, layout: Layout, row_count: int) -> np.ndarray:
    """Return variable × time flags of the values that the logger recorded."""
    mask = np.ones((len(layout.variables), row_count), bool)
    if layout.steps_per_day > 1 and random.random() < 0.08:
        interval = random.choice([2, 3, 3, 3, 6])
        mask[:, np.arange(row_count) % interval != random.integers(interval)] = False
    if random.random() < 0.15:
        mask[:, random.random(row_count) < random.uniform(0, 0.3)] = False
    if random.random() < 0.35:
        for _ in range(random.poisson(row_count / (150 * layout.steps_per_day**0.5))):
            start = random.integers(row_count)
            length = int(random.lognormal(np.log(2 * layout.steps_per_day**0.6), 1.7)) + 1
            variables = slice(None) if random.random() < 0.6 else random.integers(len(mask))
            mask[variables, start : start + length] = False
    return mask


def sample_variables(random: Generator, layout: Layout, has_fixed_hours: bool) -> np.ndarray:
    """Return a flag for each variable that a file has."""
    names = layout.variable_names
    if layout.steps_per_day > 1:
        if random.random() < 0.12:
            probabilities = np.array([0.6 if name == "temperature" else 0.25 for name in names])
        else:
            rare = {
                "wind_gust": 0.35,
                "wind_direction": 0.6,
                "precipitation": 0.7,
                "radiation": 0.6,
            }
            probabilities = np.array(
                [rare.get(name, 0.97 if name == names[0] else 0.88) for name in names]
            )
    elif random.random() < 0.1:
        probabilities = np.full(len(names), random.uniform(0.05, 0.6))
    else:
        richness = (
            random.uniform(0.2, 1.2) if has_fixed_hours else max(random.uniform(-0.3, 1.2), 0)
        )
        is_fixed_hour = np.array([name.endswith(("morning", "afternoon")) for name in names])
        probabilities = richness * np.where(
            is_fixed_hour, has_fixed_hours, 1 - 0.7 * has_fixed_hours
        )
        is_common = np.isin(names, ["temperature_min", "temperature_max", "precipitation_sum"])
        probabilities[is_common] = 0.92
    return random.random(len(names)) < probabilities
