"""The root of a saved model."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.pipeline.checkpoint import CheckpointedGroup
from stationcast.pipeline.config import ForecastConfig
from stationcast.utils.notes import Note


class SavedModel(NamedTuple):
    config: ForecastConfig
    groups: tuple[CheckpointedGroup, ...]
    failures: dict[str, Note]
    pending_observations: Observations | None
    holdout_row: int | None
    verdict: pd.DataFrame | None
    untried: Note | None
    # Two constants on which every stored array depends.
    quantile_levels: Array
    seconds_per_year: int
