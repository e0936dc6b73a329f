"""Fixed-length windows of features and targets, cut from random episodes."""

from __future__ import annotations

import numpy as np
import torch
from numpy.random import Generator

from stationcast.models.pretrained.channels import encode_channels
from stationcast.models.pretrained.features import (
    compute_features,
    count_features,
    create_feature_state,
)
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.time_features import Location
from training.augmentation import sample_input_mask
from training.corpus import Station
from training.episodes import augment_episode, extract_episode
from training.recipe import DataConfig
from training.split import compute_sampling_weights

Windows = dict[str, torch.Tensor]

# A new record, one of some months, and one with earlier years for a climatology.
HISTORY_PROBABILITIES = {"new": 0.66, "months": 0.18, "years": 0.16}
HISTORY_DAY_RANGES = {"new": (0, 0), "months": (20, 360), "years": (390, 7000)}
MAX_WINDOW_COUNTS = {"hourly": (8, 8, 16), "daily": (3, 3, 10)}
SCENARIOS = ("new", "new_located", "years_located")
MAX_TARGET = 30
MAX_EMPTY_EPISODE_COUNT = 1000


def get_window_shapes(layout: Layout, config: DataConfig) -> dict[str, tuple[int, ...]]:
    """Return the shape of each float16 array of one window.

    ``targets`` is normalized, with NaN where unobserved. ``origins`` holds row indices, which
    float16 represents exactly up to 2048.
    """
    row_width, lead_width = count_features(layout)
    forecasts = (config.origin_count, config.lead_count)
    channels = (*forecasts, len(layout.channel_variables))
    return {
        "rows": (config.window_length, row_width),
        "leads": (*forecasts, lead_width),
        "targets": channels,
        "is_nonzero": channels,
        "offset": channels,
        "scale": channels,
        "origins": (config.origin_count,),
        "starts_record": (),
    }


def allocate_windows(
    layout: Layout, config: DataConfig, count: int, device: torch.device | str = "cpu"
) -> Windows:
    """Return zeroed arrays for `count` windows."""
    return {
        name: torch.zeros((count, *shape), dtype=torch.float16, device=device)
        for name, shape in get_window_shapes(layout, config).items()
    }


class WindowSampler:
    """Draws training windows, or those of a validation `scenario`, which are not augmented."""

    def __init__(
        self,
        layout: Layout,
        config: DataConfig,
        stations: list[Station],
        scenario: str | None = None,
    ) -> None:
        self.layout = layout
        self.config = config
        self.stations = stations
        self.scenario = scenario
        self.station_probabilities = compute_sampling_weights(stations)
        leads = np.arange(1, layout.max_lead + 1)
        # Short leads differ most from one another, and most forecasts end within half the range.
        density = 1 / (leads + 1) + np.where(leads <= layout.max_lead * 0.47, 6, 1.5) / leads[-1]
        self.lead_probabilities = density / density.sum()

    def fill_windows(self, random: Generator, output: Windows) -> None:
        """Overwrite every window of `output`."""
        position = empty_count = 0
        total = len(output["rows"])
        while position < total:
            arrays = self._sample_episode(random)
            count = min(len(arrays["rows"]), total - position) if arrays else 0
            empty_count = 0 if count else empty_count + 1
            if empty_count > MAX_EMPTY_EPISODE_COUNT:
                raise ValueError(
                    f"The records are too short for window_length={self.config.window_length}."
                )
            for name, array in arrays.items():
                output[name][position : position + count] = torch.from_numpy(array[:count])
            position += count

    def _sample_episode(self, random: Generator) -> dict[str, np.ndarray]:
        layout, length = self.layout, self.config.window_length
        station = self.stations[random.choice(len(self.stations), p=self.station_probabilities)]
        history = random.choice(list(HISTORY_PROBABILITIES), p=list(HISTORY_PROBABILITIES.values()))
        if self.scenario:
            history = self.scenario.split("_")[0]
        max_count = MAX_WINDOW_COUNTS[self.config.step][list(HISTORY_PROBABILITIES).index(history)]
        window_count = int(random.integers(1, max_count + 1)) if history == "new" else max_count
        # The margin holds the last targets, and the partial days that aggregation drops.
        margin_days = layout.max_lead // layout.steps_per_day + 5
        day_count = window_count * length // layout.steps_per_day + margin_days
        spare_days = max(station.day_count - day_count, 0)
        min_days, max_days = HISTORY_DAY_RANGES[history]
        min_days = np.clip(
            station.day_count - margin_days - length // layout.steps_per_day, 0, min_days
        )
        history_days = int(random.integers(min_days, np.clip(spare_days, min_days, max_days) + 1))
        first_day = int(random.integers(max(spare_days - history_days, 0) + 1))
        episode = extract_episode(random, layout, station, first_day, history_days + day_count)
        if self.scenario is None:
            episode = augment_episode(random, layout, station, episode)
        elif not self.scenario.endswith("located"):
            episode = episode._replace(location=Location())

        skipped = history_days * layout.steps_per_day
        if layout.steps_per_day > 1:  # so that windows start at any time of day
            hour = int(random.integers(layout.steps_per_day))
            episode = episode._replace(
                values=episode.values[:, hour:],
                first_seconds=episode.first_seconds + hour * layout.step_seconds,
            )
        row_count = episode.values.shape[1]
        window_count = min(window_count, (row_count - skipped - layout.max_lead) // length)
        if window_count < 1:
            return {}
        sign = episode.location.hemisphere_sign
        targets = channels = encode_channels(layout, episode.values, sign)
        if (
            self.scenario is None
            and not (mask := sample_input_mask(random, layout, row_count)).all()
        ):
            channels = encode_channels(layout, np.where(mask, episode.values, np.nan), sign)
        state = create_feature_state(layout, episode.location, episode.first_seconds)

        shape = (window_count, self.config.origin_count, self.config.lead_count)
        starts_record = (np.arange(window_count) == 0) & (skipped == 0)
        first_origins = np.where(
            starts_record, self.config.min_history_length - 1, self.config.burn_in_length
        )
        origins = np.sort(random.integers(first_origins[:, None], length, shape[:2]))
        origin_rows = (skipped + length * np.arange(window_count)[:, None] + origins).ravel()
        leads = 1 + random.choice(
            layout.max_lead, (len(origin_rows), shape[2]), p=self.lead_probabilities
        )
        channels = channels[:, : skipped + window_count * length]
        features, _ = compute_features(layout, state, channels, origin_rows, leads, skipped)
        observed = targets.T[origin_rows[:, None] + leads]
        normalized = np.clip((observed - features.offset) / features.scale, -MAX_TARGET, MAX_TARGET)
        arrays = {
            "rows": features.rows.reshape(window_count, length, -1),
            "leads": features.leads.reshape(*shape, -1),
            "targets": normalized.reshape(*shape, -1),
            "is_nonzero": (observed > 0).reshape(*shape, -1),
            "offset": features.offset.reshape(*shape, -1),
            "scale": features.scale.reshape(*shape, -1),
            "origins": origins,
            "starts_record": starts_record,
        }
        has_targets = np.isfinite(arrays["targets"]).any(axis=(1, 2, 3))
        if has_targets.all():
            return arrays
        return {name: array[has_targets] for name, array in arrays.items()}
