"""Repetition of every value-based inference on the training rows alone."""

from collections.abc import Collection

from stationcast.data.observations import Observations
from stationcast.io.precipitation.decoding import decode_from_training_rows
from stationcast.qc.variable_selection import select_usable_variables


def infer_from_training_rows(
    observations: Observations,
    training_row_count: int | None = None,
    requested_names: Collection[str] | None = None,
) -> Observations:
    """Resolve the rain's accumulation type, the units and the usable variables without later rows.

    Parameters
    ----------
    observations : Observations
    training_row_count : int, optional
        The number of leading rows that decide. By default all.
    requested_names : collection of str, optional
        The variables that the caller asked for. A rain column among them is kept.
    """
    requested = requested_names or ()
    names = [name for name in observations.names if name in requested]
    decoded = decode_from_training_rows(observations, training_row_count, names)
    return select_usable_variables(decoded, training_row_count)
