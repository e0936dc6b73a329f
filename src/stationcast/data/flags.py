"""Quality flags of individual values."""

import numpy as np

from stationcast.numerics.arrays import Array


class Flag:
    """Flag codes. Saved models hold these numbers, so they never change.

    It is not an `IntEnum`, since numpy widens an array to 64 bits to compare it with one.
    """

    OK = 0
    MISSING = 1
    TRACE = 2
    CALM = 3
    ESTIMATED = 4
    CONFLICT = 5
    OUTLIER = 6
    JUMP = 7
    REPEATED = 8
    INCONSISTENT = 9
    CONSTANT = 10
    PROVIDER_SUSPECT = 11
    CLIPPED = 12
    UNIT_CONVERTED = 13
    BAROMETER_RESET = 14
    SPATIAL_OUTLIER = 15
    ACCUMULATED = 20
    PRESUMED = 21
    PROVIDER_FAILED = 22
    OUT_OF_RANGE = 23
    SPIKE = 24
    STUCK = 25
    CONTRADICTORY = 26
    REMOVED_ON_REQUEST = 27  # only in older saved models; see `ON_REQUEST_OFFSET`
    ZERO_SENTINEL = 28
    PARTIAL = 29
    MULTISTEP_TOTAL = 30
    IN_GAP = 31
    SENSOR_FAILURE = 32
    FROZEN = 33


FIRST_SUSPECT = Flag.CONFLICT
FIRST_REMOVED = Flag.ACCUMULATED  # from here on, a value is not its own step's reading
ON_REQUEST_OFFSET = 64  # added to a suspect value's flag when the user has it removed

FLAG_DESCRIPTIONS = {
    Flag.OK: "ok",
    Flag.MISSING: "missing",
    Flag.TRACE: "trace",
    Flag.CALM: "calm",
    Flag.ESTIMATED: "estimated by the provider",
    Flag.CONFLICT: "suspect: conflicting duplicates",
    Flag.OUTLIER: "suspect: outlier",
    Flag.JUMP: "suspect: sudden step",
    Flag.REPEATED: "suspect: repeated value",
    Flag.INCONSISTENT: "suspect: inconsistent",
    Flag.CONSTANT: "suspect: constant column",
    Flag.PROVIDER_SUSPECT: "suspect: marked by the provider",
    Flag.CLIPPED: "moved to the physical bound",
    Flag.UNIT_CONVERTED: "converted from another unit",
    Flag.BAROMETER_RESET: "suspect: barometer was reset",
    Flag.SPATIAL_OUTLIER: "suspect: out of line with other stations",
    Flag.ACCUMULATED: "timing within a longer period is unknown",
    Flag.PRESUMED: "removed: presumed, not measured",
    Flag.PROVIDER_FAILED: "removed: failed the provider's check",
    Flag.OUT_OF_RANGE: "removed: outside the physical range",
    Flag.SPIKE: "removed: spike",
    Flag.STUCK: "removed: stuck sensor",
    Flag.CONTRADICTORY: "removed: inconsistent",
    Flag.REMOVED_ON_REQUEST: "removed: suspect",
    Flag.ZERO_SENTINEL: "removed: zero written for a gap",
    Flag.PARTIAL: "covers only part of the step",
    Flag.MULTISTEP_TOTAL: "total over several steps",
    Flag.IN_GAP: "covered by a later total",
    Flag.SENSOR_FAILURE: "removed: failing sensor",
    Flag.FROZEN: "removed: every sensor repeats its last value",
}
FLAG_DESCRIPTIONS |= {
    flag + ON_REQUEST_OFFSET: text.replace("suspect", "removed on request")
    for flag, text in FLAG_DESCRIPTIONS.items()
    if text.startswith("suspect")
}


def count_flags(flags: Array) -> Array:
    """Count the flags from `FIRST_SUSPECT` on in station × time × variable `flags`.

    The result is station × variable × flag.
    """
    counts = np.zeros((len(flags), flags.shape[2], max(FLAG_DESCRIPTIONS) + 1), np.int64)
    if len(cells := np.flatnonzero(flags >= FIRST_SUSPECT)):
        stations, _, variables = np.unravel_index(cells, flags.shape)
        np.add.at(counts, (stations, variables, flags.ravel()[cells]), 1)
    return counts


def is_suspect(flags: Array) -> Array:
    is_long_term = (flags == Flag.BAROMETER_RESET) | (flags == Flag.SPATIAL_OUTLIER)
    return ((flags >= FIRST_SUSPECT) & (flags < Flag.CLIPPED)) | is_long_term


def is_removed(flags: Array) -> Array:
    return ((flags > Flag.ACCUMULATED) & (flags < Flag.PARTIAL)) | (flags >= Flag.SENSOR_FAILURE)


def is_changed(flags: Array) -> Array:
    return is_removed(flags) | (flags == Flag.CLIPPED) | (flags == Flag.UNIT_CONVERTED)
