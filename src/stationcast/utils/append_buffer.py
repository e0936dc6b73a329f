"""Amortized appending along the time axis, without changing any array already returned."""

from __future__ import annotations

import threading
import weakref

import numpy as np

from stationcast.numerics.arrays import Array

_MIN_SPARE_ROW_COUNT = 64
_lock = threading.Lock()
_used_row_counts: dict[int, int] = {}  # by the id of each live buffer


def _acquire_buffer(array: Array, row_count: int) -> Array | None:
    """Reserve `row_count` rows of the buffer behind `array`, if `array` is all its used rows."""
    buffer = array.base
    if not isinstance(buffer, np.ndarray) or id(buffer) not in _used_row_counts:
        return None
    is_prefix = buffer[:, : array.shape[1]].__array_interface__ == array.__array_interface__
    with _lock:
        if (
            not is_prefix
            or _used_row_counts[id(buffer)] != array.shape[1]
            or row_count > buffer.shape[1]
        ):
            return None
        _used_row_counts[id(buffer)] = row_count
    return buffer


def extend_time_axis(array: Array, row_count: int) -> Array:
    """Extend station × time × variable `array` to `row_count` rows, the new ones uninitialized.

    The existing rows may be shared with `array`, so only the new ones may be written.
    """
    buffer = _acquire_buffer(array, row_count)
    if buffer is None:
        spare_row_count = max(row_count // 16, _MIN_SPARE_ROW_COUNT)
        buffer = np.empty((len(array), row_count + spare_row_count, array.shape[2]), array.dtype)
        buffer[:, : array.shape[1]] = array
        _used_row_counts[id(buffer)] = row_count
        weakref.finalize(buffer, _used_row_counts.pop, id(buffer))
    return buffer[:, :row_count]
