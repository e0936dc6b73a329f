"""Estimation of what an older format lacks, from the observations and runs that it stored."""

from dataclasses import replace

from stationcast.pipeline.checkpoint import CheckpointedGroup
from stationcast.pipeline.config import StationGroup
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.pipeline.raw_guidance import make_precipitation_qc_reference
from stationcast.qc.quality_control import QualityControl
from stationcast.serialization.saved_model import SavedModel
from stationcast.utils.notes import Note
from stationcast.utils.threads import limit_threads


def _needs_full_refit(group: CheckpointedGroup) -> bool:
    """Return whether the group has NWP runs but no MOS model, as after format 1's migration."""
    return bool(group.guidance) and group.pipeline.mos_model is None


def _refit_group(group: CheckpointedGroup) -> CheckpointedGroup:
    observations = group.observations
    if _needs_full_refit(group):
        inputs = StationGroup(observations, group.config, group.guidance)
        last_row = observations.grid.length - 1
        refitted = FittedGroup.fit_until_row(group.pipeline.model, inputs, last_row)
        return replace(refitted, initial_fit_row=group.initial_fit_row)
    if not group.pipeline_config.uses_quality_control:
        return group
    training = observations.cut(0, group.last_training_row + 1)
    reference = make_precipitation_qc_reference(group.guidance)
    quality_control = QualityControl.fit(training, group.config.remove_suspect, reference)
    return replace(group, quality_control=quality_control)


def refit_model(model: SavedModel, release: str) -> tuple[SavedModel, tuple[Note, ...]]:
    """Return the migrated `model` with its missing parts estimated, and a note that says so."""
    is_full_refit = any(map(_needs_full_refit, model.groups))
    with limit_threads(1):
        groups = tuple(map(_refit_group, model.groups))
    subject = "it was fitted" if is_full_refit else "its quality control was estimated"
    text = f"Release {release} saved this model, so {subject} again from the stored readings."
    return model._replace(groups=groups), (Note("migrated", text),)
