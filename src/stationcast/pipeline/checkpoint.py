"""The part of a fitted group that is saved: parameters, inputs and a checkpoint of the state.

The checkpoint precedes the recent rows. Scanning those rows from it restores everything else, in a
time that does not depend on the length of the observations.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.config import ForecastConfig, PipelineConfig
from stationcast.pipeline.predict import Pipeline, PipelineOutput, PipelineState
from stationcast.pipeline.raw_guidance import make_precipitation_qc_reference
from stationcast.qc.quality_control import QcResult, QcState, QualityControl


class ScanState(NamedTuple):
    """The state of each stage after the first `row_count` rows."""

    row_count: int = 0
    qc_state: QcState | None = None
    pipeline_state: PipelineState | None = None


def find_first_recent_row(grid: Grid) -> int:
    """Return the start of the last 10 to 40 days, or of the last 1,500 rows if that is later."""
    row_count = min(40 * grid.rows_per_day, max(10 * grid.rows_per_day, 240), 1500)
    return max(grid.length - row_count, 0)


@dataclass(frozen=True)
class CheckpointedGroup:
    """Stations that were fitted together, with the state of each stage at an earlier row."""

    quality_control: QualityControl
    pipeline: Pipeline
    observations: Observations  # before quality control, so that a corrected row can be replayed
    guidance: Guidance | None
    first_observation_rows: Array  # one for each forecast station
    initial_fit_row: int  # the last training row of the first fit, which refits preserve
    checkpoint: ScanState  # at or before `find_first_recent_row`

    def scan_rows(self, state: ScanState, stop: int) -> tuple[QcResult, PipelineOutput, ScanState]:
        """Run the rows from `state` up to `stop` through every stage, and predict from the last."""
        checked = self.quality_control.apply_causal(
            self.observations.cut(state.row_count, stop),
            state.qc_state,
            make_precipitation_qc_reference(self.guidance),
        )
        origins = np.array([stop - state.row_count - 1])
        output, pipeline_state = self.pipeline.predict(
            checked.observations, state.pipeline_state, origins, self.guidance
        )
        return checked, output, ScanState(stop, checked.state, pipeline_state)

    def advance_checkpoint(self) -> CheckpointedGroup:
        """Return the fields of this class alone, with the checkpoint at the first recent row."""
        grid = self.observations.grid
        checkpoint = self.checkpoint
        stop = find_first_recent_row(grid)
        # The pipeline has no state before its first training row.
        if stop > max(checkpoint.row_count, int(grid.find_rows(self.pipeline.training_grid.start))):
            checkpoint = self.scan_rows(checkpoint, stop)[2]
        return replace(CheckpointedGroup(**self.get_saved_fields()), checkpoint=checkpoint)

    def get_saved_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(CheckpointedGroup)}

    @property
    def stations(self) -> tuple[str, ...]:
        """The stations that are forecast."""
        return self.pipeline.target_stations

    @property
    def config(self) -> ForecastConfig:
        variables = tuple(variable.name for variable in self.pipeline.targets)
        horizon = self.pipeline.spec.horizon
        return ForecastConfig(
            self.stations, variables, horizon, self.quality_control.remove_suspect
        )

    @property
    def pipeline_config(self) -> PipelineConfig:
        return PipelineConfig.from_model(self.pipeline.model)

    @property
    def last_training_row(self) -> int:
        return self.pipeline.get_last_training_row(self.observations.grid)
