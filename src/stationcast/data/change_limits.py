"""Physical limits on the change of a variable between two readings."""

import numpy as np

from stationcast.data.grid import DAY
from stationcast.numerics.arrays import Array

# Seconds between readings. Each limit has a value for each of these, and none beyond the last.
INTERVAL_BOUNDS = np.array([20 * 60, 70 * 60, 200 * 60, 3 * DAY])

# In the kind's metric unit. Only the most violent fronts and cyclones exceed these, and those show
# in the next reading, in other sensors or at other stations.
_MAX_CHANGES = {
    "temperature": (12, 15, 25, 30),
    "dew_point": (18, 25, 35, 42),
    "surface_temperature": (25, 30, 45, 60),
    "pressure": (12, 15, 30, 100),
    "wind_speed": (30, 30, 35, 40),
    "wind_gust": (60, 60, 60, 70),
}


def get_max_changes(kind: str) -> Array:
    """Return the limit for each of `INTERVAL_BOUNDS`, and then infinity for longer intervals."""
    return np.array([*_MAX_CHANGES.get(kind, [np.inf] * len(INTERVAL_BOUNDS)), np.inf])
