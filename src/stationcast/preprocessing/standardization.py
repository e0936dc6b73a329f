"""Per-variable transforms, and standardisation by a harmonic climatology."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, has_any_value, subsample_evenly
from stationcast.numerics.cycles import HarmonicClimatology, Harmonics, fit_harmonic_climatology
from stationcast.numerics.daylight import ClearSkyModel, fit_clear_sky_model
from stationcast.preprocessing.seasonal_coverage import FULL_YEAR_FRACTION
from stationcast.utils.threads import map_in_threads

MIN_OBSERVATION_COUNT = 10
_CHUNK_ROW_COUNT = 4096  # so that a chunk fits in the CPU cache
MAX_ROW_COUNT = 30_000


def compute_harmonic_counts(grid: Grid, active_mask: Array) -> tuple[int, int]:
    """Return the numbers of yearly and daily harmonics that the active rows can support."""
    row_indices = np.flatnonzero(active_mask)
    span_seconds = (row_indices[-1] - row_indices[0] + 1) * grid.step if len(row_indices) else 0
    yearly_count = (
        min(4, (YEAR // grid.step - 1) // 2) if span_seconds >= FULL_YEAR_FRACTION * YEAR else 0
    )
    if span_seconds < 1.9 * YEAR:  # with one year, higher harmonics would fit its weather
        yearly_count = min(yearly_count, 2)
    daily_count = min(6, DAY // grid.step // 2) if len(row_indices) * grid.step >= 2 * DAY else 0
    return max(yearly_count, 0), daily_count


def _choose_transform_type(variable: Variable, observed_values: Array, grid: Grid) -> str:
    if len(observed_values) < MIN_OBSERVATION_COUNT:
        return "absent"
    if observed_values.min() == observed_values.max():
        return "constant"
    transform_type = variable.traits.distribution_type
    if transform_type == "solar" and not grid.is_subdaily:
        return "smooth"
    if (
        variable.kind == "other"
        and observed_values.min() == 0
        and (observed_values == 0).mean() > 0.3
    ):
        return "intermittent"
    return transform_type


def map_channels_to_variables(variables: Sequence[Variable], plain: bool) -> Array:
    """Return each channel's variable index. A direction has two channels: sine and cosine."""
    return np.repeat(
        np.arange(len(variables)),
        [1 + (variable.is_circular and not plain) for variable in variables],
    )


@dataclass(frozen=True)
class AnomalyTransformer:
    """Converts between one station's variables and standardised anomaly channels.

    `variable_indices` has an entry per channel, and the other sequences one per variable.
    `constant_values` applies to variables whose transform type is "constant".
    """

    transform_types: tuple[str, ...]
    variable_indices: Array
    constant_values: Array
    clear_sky_models: tuple[ClearSkyModel | None, ...]
    climatology: HarmonicClimatology

    @cached_property
    def channel_indices(self) -> list[Array]:
        """Each variable's channels."""
        return [
            np.flatnonzero(self.variable_indices == variable_index)
            for variable_index in range(len(self.transform_types))
        ]

    def select_first_variables(self, variable_count: int) -> AnomalyTransformer:
        """For the first so many variables alone."""
        channel_mask = self.variable_indices < variable_count
        climatology = self.climatology
        climatology = HarmonicClimatology(
            climatology.harmonics,
            climatology.mean_coefficients[:, channel_mask],
            climatology.std_coefficients[:, channel_mask],
            climatology.min_std[channel_mask],
        )
        return AnomalyTransformer(
            self.transform_types[:variable_count],
            self.variable_indices[channel_mask],
            self.constant_values[:variable_count],
            self.clear_sky_models[:variable_count],
            climatology,
        )

    def transform(self, values: Array, phases: Array) -> Array:
        """Transform time × variable `values` to time × channel, without standardising them."""
        transformed = values.take(self.variable_indices, axis=-1)
        for transform_type, channels, clear_sky in zip(
            self.transform_types, self.channel_indices, self.clear_sky_models
        ):
            column = transformed[..., channels[0]]
            if transform_type in ("absent", "constant"):
                transformed[..., channels] = np.nan
            elif transform_type == "circular":
                angle = np.radians(column)
                transformed[..., channels[0]], transformed[..., channels[1]] = (
                    np.sin(angle),
                    np.cos(angle),
                )
            elif transform_type == "intermittent":
                column[:] = np.cbrt(column)
            elif transform_type == "skewed":
                column[:] = np.sqrt(np.maximum(column, 0))
            elif clear_sky is not None:
                brightness = clear_sky.compute_brightness(phases)
                column /= np.where(brightness > 0, brightness, np.nan)
        return transformed

    def inverse_transform(self, variable_index: int, transformed: Array, phases: Array) -> Array:
        """Invert `transform` for a one-channel variable. `phases` must broadcast to its values."""
        transform_type = self.transform_types[variable_index]
        clear_sky = self.clear_sky_models[variable_index]
        if transform_type == "intermittent":
            return np.maximum(transformed, 0) ** 3
        if transform_type == "skewed":
            return np.maximum(transformed, 0) ** 2
        return (
            transformed if clear_sky is None else transformed * clear_sky.compute_brightness(phases)
        )

    def standardize_values(
        self, values: Array, grid: Grid, row_indices: Array | None = None
    ) -> tuple[Array, Array]:
        """Return time × channel anomalies, and the standard deviations that scale them.

        `values` is time × variable, at the `row_indices` of `grid` (by default, all rows).
        """
        row_indices = np.arange(grid.length) if row_indices is None else row_indices
        output_shape = (len(values), len(self.variable_indices))
        anomalies = np.empty(output_shape)
        stds = np.empty(output_shape, "f4")

        def standardize_chunk(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            phases = grid.compute_phases(row_indices[rows])
            mean, std = self.climatology.compute_mean_and_std(phases)
            anomalies[rows] = (self.transform(values[rows], phases) - mean) / std
            stds[rows] = std

        map_in_threads(standardize_chunk, range(0, len(values), _CHUNK_ROW_COUNT))
        return anomalies, stds

    def invert_standardization(self, variable_index: int, anomalies: Array, phases: Array) -> Array:
        """Invert `standardize_values` for one variable, from its time × channel `anomalies`."""
        mean, std = (
            moment[:, self.channel_indices[variable_index]]
            for moment in self.climatology.compute_mean_and_std(phases)
        )
        transformed = mean + std * anomalies
        if self.transform_types[variable_index] == "circular":
            return np.degrees(np.arctan2(*transformed.T)) % 360
        return self.inverse_transform(variable_index, transformed[:, 0], phases)


def fit_anomaly_transformer(
    variables: Sequence[Variable],
    values: Array,
    grid: Grid,
    row_indices: Array,
    fold_ids: Array,
    harmonic_counts: tuple[int, int],
    plain: bool = False,
    uses_wind_square_root: bool = False,
) -> tuple[AnomalyTransformer, Array]:
    """Fit a transformer. Also return its mean's coefficients fitted without each fold.

    `values` and `fold_ids` are at the `row_indices` of `grid`. `plain` disables all transforms.
    `uses_wind_square_root` takes the square root of wind speeds, which improves forecasts.
    """
    observed_columns = [column[~np.isnan(column)] for column in values.T]
    transform_types = [
        _choose_transform_type(variable, column, grid)
        for variable, column in zip(variables, observed_columns)
    ]
    if plain:
        transform_types = [
            transform_type if transform_type in ("absent", "constant") else "smooth"
            for transform_type in transform_types
        ]
    elif uses_wind_square_root:
        wind_mask = (variable.kind in ("wind_speed", "wind_gust") for variable in variables)
        transform_types = [
            "skewed" if is_wind and transform_type == "smooth" else transform_type
            for is_wind, transform_type in zip(wind_mask, transform_types)
        ]
    sample_indices = subsample_evenly(np.flatnonzero(has_any_value(values, 1)), MAX_ROW_COUNT)
    sample_indices = sample_indices if len(sample_indices) else np.zeros(1, int)
    values = values[sample_indices]
    phases = grid.compute_phases(row_indices[sample_indices])
    clear_sky_models = tuple(
        fit_clear_sky_model(values[:, variable_index], phases)
        if transform_type == "solar"
        else None
        for variable_index, transform_type in enumerate(transform_types)
    )
    constant_values = np.array(
        [column[0] if len(column) else np.nan for column in observed_columns]
    )
    variable_indices = map_channels_to_variables(variables, plain)
    empty = np.empty((0, 0))
    transformer = AnomalyTransformer(
        tuple(transform_types),
        variable_indices,
        constant_values,
        clear_sky_models,
        HarmonicClimatology(Harmonics(0, 0), empty, empty, empty),
    )
    duration_years = np.ptp(row_indices[sample_indices]) * grid.step / YEAR
    climatology, fold_coefficients = fit_harmonic_climatology(
        transformer.transform(values, phases),
        phases,
        fold_ids[sample_indices],
        *harmonic_counts,
        duration_years,
    )
    return replace(transformer, climatology=climatology), fold_coefficients
