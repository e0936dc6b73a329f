"""Whatever is inferred from a record's values, inferred from its training rows alone."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from stationcast.data.auxiliary_variables import STEP_EXTREME_REASON
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import has_any_value
from stationcast.qc.duplicates import find_duplicate_columns
from stationcast.qc.leakage_detection import find_shifted_copies
from stationcast.units.conversion import undo_backfills
from stationcast.units.inference import infer_units
from stationcast.units.validation import enforce_units
from stationcast.utils.errors import NoDataError
from stationcast.utils.notes import Note, make_exclusion_note


def select_usable_variables(
    observations: Observations, training_row_count: int | None = None
) -> Observations:
    """Resolve the units, and drop the columns that must not or cannot be used.

    Only the first `training_row_count` rows decide, by default all of them.

    Raises
    ------
    Ambiguous
        If a column's unit cannot be right, and the values do not show which one is.
    """
    observations.require_rain_form()
    training_row_count = training_row_count or observations.grid.length
    has_readings = has_any_value(observations.values[:, :training_row_count], 1).any(axis=0)
    if not has_readings.any():
        raise NoDataError("There are no readings to learn from. Check the file and the period.")
    observations = undo_backfills(observations, training_row_count)
    variables = infer_units(observations.cut(0, training_row_count))
    observations = enforce_units(replace(observations, variables=variables), training_row_count)
    training = observations.cut(0, training_row_count)
    excluded = find_shifted_copies(training) | {
        training.names[index]: "no readings to learn from"
        for index in np.flatnonzero(~has_readings)
    }
    kept_indices = [index for index, name in enumerate(training.names) if name not in excluded]
    station_indices = range(len(observations.stations))
    repeated = find_duplicate_columns(training.select_indices(station_indices, kept_indices))
    variables = tuple(
        replace(variable, exclusion_reason=repeated.get(variable.name, variable.exclusion_reason))
        for variable in observations.variables
    )
    selected = replace(observations, variables=variables).select_indices(
        station_indices, kept_indices
    )
    return selected.with_notes(make_exclusion_note(excluded)) if excluded else selected


def make_exclusion_notes(
    variables: Sequence[Variable], target_names: Collection[str]
) -> list[Note]:
    """Names the columns that were read, and are not forecast because nobody asked for them."""
    reasons = {
        variable.name: variable.exclusion_reason
        for variable in variables
        if variable.exclusion_reason not in ("", STEP_EXTREME_REASON)
        and variable.name not in target_names
    }
    return [make_exclusion_note(reasons, "Not forecast unless named", "aside")] if reasons else []
