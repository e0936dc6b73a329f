"""The variables that a site stores from any source: the outdoor weather, in metric units."""

from stationcast.data.variable import Variable

SITE_VARIABLES = {
    variable.name: variable
    for variable in (
        Variable("temperature", "temperature", "°C"),
        Variable("min temperature", "temperature", "°C", "min"),
        Variable("max temperature", "temperature", "°C", "max"),
        Variable("rain", "precipitation", "mm"),
        Variable("gust", "wind_gust", "m/s", "max"),
        Variable("wind", "wind_speed", "m/s"),
        Variable("direction", "wind_direction", "°"),
        Variable("humidity", "humidity", "%"),
        Variable("dew point", "dew_point", "°C"),
        Variable("pressure", "pressure", "hPa"),
        Variable("radiation", "radiation", "W/m²"),
    )
}
# Rain is stored as intervals.
STEP_VARIABLE_NAMES = [name for name in SITE_VARIABLES if name != "rain"]
TEMPERATURE_EXTREME_NAMES = ("min temperature", "max temperature")
# The column for a counter's total over a gap, at the step where the gap ends.
RAIN_SINCE_GAP_COLUMN = "rain since gap"
