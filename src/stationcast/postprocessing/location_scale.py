"""Uncalibrated location and scale forecasts for several stations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.observations import Observations
from stationcast.models.base import Prediction
from stationcast.numerics.arrays import Array
from stationcast.postprocessing.adaptive_coverage import CoverageController, PendingIntervals
from stationcast.postprocessing.calibrator import Calibrator, Marginals, StationLocationScale
from stationcast.preprocessing.anomalies import ClimatologyAdjustment


class OriginSets(NamedTuple):
    """Sorted row indices: the requested origins, those that monitor coverage, and their union."""

    requested: Array
    monitored: Array
    combined: Array


@dataclass(frozen=True)
class LocationScaleForecast:
    """A `Prediction` with calibration's other inputs, as station × origin × lead × channel."""

    location: Array
    scale: Array
    base_location: Array | None
    mean_shift: Array  # this and `std_ratio` are as in `ClimatologyAdjustment`
    std_ratio: Array
    interval_scale: Array  # per variable, from `CoverageController`
    observation_ages: Array  # station × origin × variable: steps since the last observation

    def select_station(self, station_index: int) -> StationLocationScale:
        arrays = self.location, self.scale, self.mean_shift, self.std_ratio, self.observation_ages
        return StationLocationScale(*(array[station_index] for array in arrays))

    def select_origins(self, origin_indices: Array) -> LocationScaleForecast:
        """Select by `origin_indices`, which must be sorted and distinct."""
        if len(origin_indices) == self.observation_ages.shape[1]:
            return self
        return replace(
            self, **{name: array[:, origin_indices] for name, array in self.get_arrays().items()}
        )

    def get_arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}


def predict_marginals(
    calibrators: Sequence[Calibrator], phases: Array, location_scale: LocationScaleForecast
) -> Marginals:
    """Return every station's distributions, with the station as the first axis."""
    station_marginals = [
        calibrator.predict_marginals(
            phases,
            location_scale.select_station(station_index),
            location_scale.interval_scale[station_index],
        )
        for station_index, calibrator in enumerate(calibrators)
    ]
    return Marginals(*map(np.array, zip(*station_marginals)))


def make_location_scale(
    prediction: Prediction, adjustment: ClimatologyAdjustment, observation_ages: Array
) -> LocationScaleForecast:
    """Combine the arguments, with an `interval_scale` of 1."""
    interval_scale = np.ones((*prediction.location.shape[:3], observation_ages.shape[2]))
    return LocationScaleForecast(
        prediction.location,
        prediction.scale,
        prediction.base_location,
        adjustment.mean_shift,
        adjustment.std_ratio,
        interval_scale,
        observation_ages,
    )


def concat_location_scales(chunks: Sequence[LocationScaleForecast]) -> LocationScaleForecast:
    """Concatenate along the origin axis."""
    if len(chunks) == 1:
        return chunks[0]
    arrays = [chunk.get_arrays() for chunk in chunks]
    return replace(
        chunks[0],
        **{
            name: np.concatenate([chunk_arrays[name] for chunk_arrays in arrays], 1)
            for name in arrays[0]
        },
    )


def compute_observation_ages(values: Array, initial_ages: Array | int) -> Array:
    """Return the steps since the last non-NaN value, as station × time × variable.

    `initial_ages` holds the ages at the row before the first.
    """
    row_indices = np.arange(values.shape[1])[:, None]
    return row_indices - np.maximum.accumulate(
        np.where(np.isnan(values), -1 - initial_ages, row_indices), axis=1
    )


def apply_coverage_correction(
    controller: CoverageController | None,
    pending_intervals: PendingIntervals | None,
    calibrators: Sequence[Calibrator],
    location_scale: LocationScaleForecast,
    observations: Observations,
    origin_sets: OriginSets,
) -> tuple[LocationScaleForecast, PendingIntervals | None]:
    """Select the requested origins, and scale their intervals by the monitored ones' coverage.

    `location_scale` is from `origin_sets.combined`. Also return the controller's new state.
    """
    if controller is None:
        return location_scale, None
    leads = controller.leads
    phases = observations.grid.compute_phases()
    intervals = np.empty(
        (
            len(origin_sets.monitored),
            len(calibrators),
            len(leads),
            location_scale.observation_ages.shape[2],
            2,
        )
    )
    transformed = np.empty(
        (len(phases), len(calibrators), location_scale.observation_ages.shape[2])
    )
    monitored_indices = origin_sets.combined.searchsorted(origin_sets.monitored)
    for station_index, calibrator in enumerate(calibrators):
        first_channels = [
            channels[0]
            for channels in calibrator.transformer.channel_indices[: transformed.shape[2]]
        ]
        transformed[:, station_index] = calibrator.transformer.transform(
            observations.values[station_index], phases
        )[:, first_channels]
        if len(origin_sets.monitored):
            target_phases = observations.grid.compute_phases(origin_sets.monitored[:, None] + leads)
            intervals[:, station_index] = calibrator.predict_intervals(
                target_phases,
                leads,
                location_scale.select_station(station_index)
                .select_origins(monitored_indices)
                .select_leads(leads),
                controller.nominal_coverage,
            )
    interval_scale, pending_intervals = controller.compute_interval_scales(
        pending_intervals or controller.make_initial_state(),
        origin_sets.monitored,
        intervals,
        transformed,
        origin_sets.requested,
    )
    requested = location_scale.select_origins(
        origin_sets.combined.searchsorted(origin_sets.requested)
    )
    return replace(
        requested, interval_scale=controller.interpolate_to_all_leads(interval_scale)
    ), pending_intervals
