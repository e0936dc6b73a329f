"""The variables and constants that a set of weights was trained with."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

SECONDS_PER_DAY = 86_400
SECONDS_PER_YEAR = 31_556_952


@dataclass(frozen=True)
class VariableSpec:
    """One input and output variable of a network.

    Attributes
    ----------
    name, unit : str
        The key under which values are passed, and the unit that they must have.
    transform : str
        ``identity``, ``sqrt``, or ``direction`` (two channels: sine and cosine).
    center, extent : float
        The absolute level is input as ``(value - center) / extent``, after the transform.
    prior_scale : float
        The RMS anomaly that is assumed before any observation, after the transform.
    has_fixed_scale : bool
        Whether anomalies are divided by `prior_scale` instead of their running RMS.
    has_zero_mass : bool
        Whether the forecast is a hurdle distribution, with a point mass at zero.
    minimum, maximum : float or None
        Physical bounds of the quantiles.
    """

    name: str
    unit: str
    center: float
    extent: float
    prior_scale: float
    transform: str = "identity"
    has_fixed_scale: bool = False
    has_zero_mass: bool = False
    minimum: float | None = None
    maximum: float | None = None


@dataclass(frozen=True)
class Layout:
    """Every constant that feature extraction and decoding read. It is stored with the weights.

    Attributes
    ----------
    steps_per_day, max_lead : int
        The time step, and the greatest lead time in steps.
    variables : tuple of VariableSpec
    levels : tuple of float
        The quantile levels, increasing, with the median in the middle.
    mean_days : tuple of float
        Time constants of five running means. The third is the base of the anomalies.
    scale_days, profile_days : tuple of float
        Time constants of the fast and slow running variances, and of the diurnal profiles.
    fast_profile_taps, slow_profile_taps : tuple of float
        Smoothing weights over five adjacent times of day.
    prior_scale_days : float
        The weight of `VariableSpec.prior_scale`, in days of observations.
    climatology_taps : tuple of float
        Weights of the half-month bins that are first and second from a climatology knot.
    climatology_retention : float
        The factor by which earlier years' weights fall each year.
    feature_limit, log_gap_limit : float
        Bounds on the features, and on the logarithm of the gaps between quantiles.
    direction_scale : float
        The degrees in one unit of a direction's quantile offsets.
    magnus_coefficients : tuple of float
        The coefficients that convert between dew point and relative humidity.
    """

    steps_per_day: int
    max_lead: int
    variables: tuple[VariableSpec, ...]
    levels: tuple[float, ...]
    mean_days: tuple[float, ...]
    scale_days: tuple[float, ...]
    profile_days: tuple[float, ...]
    fast_profile_taps: tuple[float, ...]
    slow_profile_taps: tuple[float, ...]
    prior_scale_days: float
    climatology_taps: tuple[float, ...]
    climatology_retention: float
    feature_limit: float
    log_gap_limit: float
    direction_scale: float
    magnus_coefficients: tuple[float, ...]

    @property
    def step_seconds(self) -> int:
        return SECONDS_PER_DAY // self.steps_per_day

    @cached_property
    def variable_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def channel_variables(self) -> tuple[VariableSpec, ...]:
        """The variable of each channel. A direction occupies two consecutive channels."""
        return tuple(
            variable
            for variable in self.variables
            for _ in range(2 if variable.transform == "direction" else 1)
        )

    @cached_property
    def first_channels(self) -> tuple[int, ...]:
        """The index of each variable's first channel."""
        return tuple(self.channel_variables.index(variable) for variable in self.variables)

    @cached_property
    def offset_matrix(self) -> np.ndarray:
        """Gap × level: sums gap multipliers into quantile offsets from the median.

        Multipliers of 1 give a logistic distribution with a scale of one half.
        """
        levels = np.array(self.levels)
        gaps = np.diff(np.log(levels / (1 - levels))) / 2
        cumulative = np.triu(np.ones((len(gaps), len(levels))), 1) * gaps[:, None]
        return (cumulative - cumulative[:, [len(levels) // 2]]).astype(np.float32)

    def to_dict(self) -> dict[str, Any]:
        """Return the constants as JSON-compatible data."""
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Layout:
        """Invert `to_dict`."""
        converted: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
        }
        converted["variables"] = tuple(VariableSpec(**item) for item in fields["variables"])
        return cls(**converted)
