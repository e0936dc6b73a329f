"""Limits on the size of the input, far above real use and checked before the work starts."""

from __future__ import annotations

from stationcast.utils.errors import LimitExceededError
from stationcast.utils.notes import Option

MAX_FILE_BYTES = 2_000_000_000  # of one file, unpacked
MAX_COLUMN_COUNT = 1_000
MAX_CELL_COUNT = 300_000_000  # stations × steps × variables
MAX_STEP_COUNT = 30_000_000
MAX_HORIZON = 2000
MAX_JOINT_VARIABLE_COUNT = 100  # in one multivariate model
MIN_ROW_COUNT = 10

_MIN_CHECKED_BYTES = 300_000_000  # smaller allocations skip the memory check


def _get_available_memory() -> int:
    """Return the free bytes, within any resource limits of this process."""
    import psutil

    available = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_DATA, usage.data), (psutil.RLIMIT_AS, usage.vms)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                available = min(available, limit - used)
    return int(available)


def require_memory(byte_count: float, description: str, advice: str, *options: Option) -> None:
    """Raise `LimitExceededError` if `byte_count` exceeds the available memory."""
    if byte_count > _MIN_CHECKED_BYTES and byte_count > (available := _get_available_memory()):
        cause = (
            f"{description} needs about {byte_count / 1e9:.1f} GB of memory, "
            f"which is past the limit of the {available / 1e9:.1f} GB that are free."
        )
        raise LimitExceededError(cause, advice, *options)
