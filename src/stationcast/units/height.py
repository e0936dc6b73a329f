"""The height above ground at which a variable is measured."""

from stationcast.data.header_parser import parse_sensor_height
from stationcast.data.variable import Variable

# Metres: a thermometer screen's, and a farm or garden anemometer's (FAO-56). Weather models and
# most agencies put their wind's height in its name.
DEFAULT_HEIGHT = 2


def get_sensor_height(variable: Variable) -> int:
    """Return the metres that the column's name gives, or else `DEFAULT_HEIGHT`."""
    return parse_sensor_height(variable.name) or DEFAULT_HEIGHT
