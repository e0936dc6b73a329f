"""Options of the preprocessing stage."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClimatologyConfig:
    """How observations are transformed into anomalies."""

    yearly_harmonic_count: int | None  # None: as many as the observations support
    daily_harmonic_count: int | None
    is_plain: bool  # whether variables keep their raw scale, with no transform
    is_centered: bool  # whether the mean is subtracted
    is_adaptive: bool  # whether a Kalman filter adjusts the harmonic mean and standard deviation
    uses_drift: bool  # whether that filter has the components that last months and years
