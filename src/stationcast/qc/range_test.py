"""The physical range check, which needs no history."""

from collections.abc import Sequence

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel

_FIRST_REMOVED = int(FIRST_REMOVED)
_OUT_OF_RANGE = Flag.OUT_OF_RANGE
_CLIPPED = Flag.CLIPPED


def compute_max_rainfall(duration_seconds: float) -> float:
    """Return 1.2 times Jennings' envelope of the world's rainfall records, in mm."""
    return float(1.2 * 422 * (max(duration_seconds, 600) / 3600) ** 0.475)


def compute_range_limits(variables: Sequence[Variable], step: int) -> Array:
    """Return variable × (min plausible, min possible, max possible, max plausible)."""
    limits = []
    for variable in variables:
        min_plausible, max_plausible = variable.plausible_range
        min_possible, max_possible = variable.get_step_bounds(step)
        if variable.kind == "precipitation":
            max_rainfall = variable.convert_difference(compute_max_rainfall(step))
            max_plausible = (
                max_rainfall * (10 if "snow" in variable.name.lower() else 1)
                if max_rainfall
                else max_plausible
            )
        limits.append((min_plausible, min_possible, max_possible, max_plausible))
    return np.array(limits)


@compile_kernel
def check_ranges(values: Array, flags: Array, limits: Array) -> None:
    """Remove implausible and rejected values, and clip impossible ones such as 102%, in place."""
    for row in range(len(values)):
        for index in range(values.shape[1]):
            value = values[row, index]
            if flags[row, index] >= _FIRST_REMOVED:
                values[row, index] = np.nan
            elif value < limits[index, 0] or value > limits[index, 3]:
                values[row, index], flags[row, index] = np.nan, _OUT_OF_RANGE
            elif value < limits[index, 1] or value > limits[index, 2]:
                values[row, index], flags[row, index] = (
                    min(max(value, limits[index, 1]), limits[index, 2]),
                    _CLIPPED,
                )
