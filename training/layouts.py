"""The layouts that new networks are trained with. Inference reads them from the weights file."""

from dataclasses import replace

from stationcast.models.pretrained.layout import Layout, VariableSpec

PERCENT_LEVELS = (0.1, 1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99, 99.9)

TEMPERATURE = VariableSpec("temperature", "°C", center=14, extent=12, prior_scale=2.8)
DEW_POINT = VariableSpec("dew_point", "°C", center=8, extent=12, prior_scale=3.2)
HUMIDITY = VariableSpec("humidity", "%", 70, 20, prior_scale=11, minimum=0, maximum=100)
PRESSURE = VariableSpec("pressure", "hPa", center=1014, extent=12, prior_scale=4.5)
WIND_SPEED = VariableSpec("wind_speed", "m/s", 3, 3, prior_scale=1.4, has_zero_mass=True, minimum=0)
WIND_GUST = replace(WIND_SPEED, name="wind_gust", center=6, extent=6, prior_scale=2.4)
WIND_DIRECTION = VariableSpec(
    "wind_direction", "degrees", 0, 0.7, 0.6, transform="direction", has_fixed_scale=True
)
PRECIPITATION = VariableSpec(
    "precipitation", "mm", 0, 1, 0.6, "sqrt", has_fixed_scale=True, has_zero_mass=True, minimum=0
)
RADIATION = VariableSpec("radiation", "W/m²", 170, 200, 80, has_zero_mass=True, minimum=0)

HOURLY = Layout(
    steps_per_day=24,
    max_lead=168,
    variables=(
        TEMPERATURE,
        DEW_POINT,
        HUMIDITY,
        PRESSURE,
        WIND_SPEED,
        WIND_GUST,
        WIND_DIRECTION,
        PRECIPITATION,
        RADIATION,
    ),
    levels=tuple(round(level / 100, 4) for level in PERCENT_LEVELS),
    mean_days=(0.6, 2.5, 9, 30, 100),
    scale_days=(3, 30),
    profile_days=(4, 20),
    fast_profile_taps=(0.1, 0.4, 1, 0.4, 0.1),
    slow_profile_taps=(0.01, 0.1, 1, 0.1, 0.01),
    prior_scale_days=0.5,
    climatology_taps=(1, 0.6),
    climatology_retention=0.95,
    feature_limit=10,
    log_gap_limit=7,
    direction_scale=60,
    magnus_coefficients=(17.625, 243.04),
)


def _name_statistics(variable: VariableSpec, *statistics: str) -> list[VariableSpec]:
    return [replace(variable, name=f"{variable.name}_{statistic}") for statistic in statistics]


DAILY = replace(
    HOURLY,
    steps_per_day=1,
    max_lead=15,
    variables=(
        *_name_statistics(TEMPERATURE, "min", "max", "mean", "morning", "afternoon"),
        *_name_statistics(DEW_POINT, "mean"),
        *_name_statistics(HUMIDITY, "min", "max", "mean", "morning", "afternoon"),
        *_name_statistics(PRESSURE, "mean", "morning", "afternoon"),
        *_name_statistics(WIND_SPEED, "mean", "morning", "afternoon"),
        *_name_statistics(replace(WIND_GUST, center=10, prior_scale=3), "max"),
        *_name_statistics(WIND_DIRECTION, "mean", "morning", "afternoon"),
        *_name_statistics(replace(PRECIPITATION, extent=2, prior_scale=1.4), "sum"),
        *_name_statistics(replace(RADIATION, extent=100, prior_scale=50), "mean"),
    ),
    mean_days=(2, 6, 16, 50, 250),
    scale_days=(12, 70),
    profile_days=(10, 25),
    prior_scale_days=2,
)

LAYOUTS = {"hourly": HOURLY, "daily": DAILY}
