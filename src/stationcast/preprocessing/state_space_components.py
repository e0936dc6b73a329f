"""Prior state-space components of weather variables, independent of the station.

A variable is modelled as a sum of mean-reverting levels and cycles. The fast components are the
weather, and the slow ones the climatology. Their variances depend on the variable's kind.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from stationcast.data.climate_prior import WARMEST_PHASE
from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.numerics.arrays import Array

_DAYS_PER_YEAR = YEAR / DAY
_HARMONIC_AMPLITUDE_RATIO = 0.42  # of each daily harmonic to the preceding one


class ComponentStd(NamedTuple):
    """Each component's standard deviation, relative to the weather's total of about 1."""

    noise: float  # for steps shorter than a day
    daily_noise: float
    hours: float
    day: float
    days: float
    short_wave: float
    long_wave: float
    diurnal_anomaly: float  # one day's deviation from the mean daily cycle
    months: float
    daily_cycle: float
    season: float  # the yearly harmonic that peaks at midsummer or midwinter
    season_remainder: float
    level: float = 30.0  # a diffuse prior
    climate: float = 0.3


# From `benchmarks/priors.py`, which minimises the error on short segments of seven records.
COMPONENT_STD_BY_KIND = {
    "temperature": ComponentStd(0.057, 0.18, 0.17, 0.7, 0.6, 0.2, 0.3, 0.34, 0.38, 0.79, 2.6, 0.33),
    "dew_point": ComponentStd(
        0.028, 0.25, 0.067, 0.62, 0.63, 0.18, 0.55, 0.16, 0.31, 0.27, 2.6, 0.49
    ),
    "pressure": ComponentStd(
        0.012, 0.073, 0.016, 0.059, 0.93, 0.5, 0.88, 0.022, 0.23, 0.25, 1.6, 0.13
    ),
    "humidity": ComponentStd(0.059, 0.26, 0.41, 0.79, 0.39, 0.12, 0.22, 0.3, 0.22, 0.92, 1.2, 0.28),
    "wind_speed": ComponentStd(
        0.24, 0.29, 0.73, 0.71, 0.16, 0.17, 0.13, 0.11, 0.13, 0.47, 0.31, 0.22
    ),
    "precipitation": ComponentStd(
        0.9, 0.26, 1.3, 0.27, 0.19, 0.12, 0.11, 0.075, 0.15, 0.037, 0.26, 0.12
    ),
}
_SUBSTITUTE_KINDS = {
    "surface_temperature": "temperature",
    "snow_depth": "dew_point",
    "vapour_pressure": "dew_point",
    "wind_gust": "wind_speed",
    "wind_direction": "wind_speed",
    "other": "temperature",
}


def get_component_std(kind: str) -> ComponentStd:
    """Return the values for `kind`. Unlisted kinds, such as cloud and sunshine, use humidity's."""
    return COMPONENT_STD_BY_KIND.get(
        _SUBSTITUTE_KINDS.get(kind, kind), COMPONENT_STD_BY_KIND["humidity"]
    )


class StateComponent(NamedTuple):
    std_field: str  # a field of `ComponentStd`
    timescale_days: float
    period_days: float = inf
    std_fraction: float = 1.0  # multiplies that field
    phases: tuple[float, ...] = (0.0, 0.25)  # where its terms peak, in periods


WEATHER_COMPONENTS = (
    StateComponent("hours", 0.15),
    StateComponent("day", 1),
    StateComponent("days", 4),
    StateComponent("short_wave", 2.5, 5.5),
    StateComponent("long_wave", 4, 12),
    StateComponent("diurnal_anomaly", 1.5, 1),
    StateComponent("diurnal_anomaly", 1.5, 1 / 2, 0.3),
)
# Slow drift, which applies to a record of any length.
DRIFT_COMPONENTS = (
    StateComponent("months", 60),
    StateComponent("climate", 400 * _DAYS_PER_YEAR, 160 * _DAYS_PER_YEAR),
)
# For short records, in place of the harmonic climatology.
LEVEL_COMPONENTS = (StateComponent("level", inf),)
SEASONAL_COMPONENTS = (
    StateComponent("season", inf, _DAYS_PER_YEAR, phases=(WARMEST_PHASE,)),
    StateComponent("season_remainder", inf, _DAYS_PER_YEAR, phases=(WARMEST_PHASE + 0.25,)),
    StateComponent("season_remainder", inf, _DAYS_PER_YEAR / 2, 0.6),
)
DIURNAL_COMPONENTS = tuple(
    StateComponent("daily_cycle", 800, 1 / k, _HARMONIC_AMPLITUDE_RATIO ** (k - 1))
    for k in (1, 2, 3, 4)
)


def expand_components(
    components: Sequence[StateComponent], step_seconds: int
) -> list[StateComponent]:
    """Return one component per phase, omitting periods under two steps. A level has one phase."""
    return [
        component._replace(phases=(phase,))
        for component in components
        if component.period_days * DAY >= 2 * step_seconds
        for phase in component.phases[: 1 if component.period_days == inf else 2]
    ]


def compute_variances(
    components: Sequence[StateComponent], component_std: ComponentStd, step_seconds: int
) -> tuple[Array, float]:
    """Return the components' variances and the noise variance. Long steps average out fast ones."""
    step_days = step_seconds / DAY
    variances = np.array(
        [
            (getattr(component_std, component.std_field) * component.std_fraction) ** 2
            for component in components
        ]
    )
    if step_days < 1:
        return variances, component_std.noise**2
    averaging_factors = np.minimum(
        np.array([max(2 * component.timescale_days, 1) for component in components]) / step_days, 1
    )
    return variances * averaging_factors, component_std.daily_noise**2 / step_days


def compute_decays(components: Sequence[StateComponent], step_seconds: int) -> Array:
    return np.exp(
        -step_seconds / DAY / np.array([component.timescale_days for component in components])
    )


@dataclass(frozen=True)
class CosineBasis:
    """The components as cosines of time. A level has frequency zero."""

    frequencies: Array  # cycles per day
    phases: Array

    @classmethod
    def from_components(cls, components: Sequence[StateComponent]) -> CosineBasis:
        return cls(
            np.array([1 / component.period_days for component in components]),
            np.array([component.phases[0] for component in components]),
        )

    def build_design_matrix(self, grid: Grid, row_indices: Array | None = None) -> Array:
        """Return … × term, where … is the shape of `row_indices` (by default, all rows)."""
        cycles = grid.to_seconds(row_indices)[..., None] / DAY * self.frequencies - self.phases
        # Single precision is several times faster, and is accurate enough within one period.
        return np.cos((2 * np.pi * (cycles - np.floor(cycles))).astype("f4")).astype(float)
