"""Campbell Scientific's TOA5 logger files.

Specification: the LoggerNet manual's appendix on file formats.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY
from stationcast.io.formats.common import with_column
from stationcast.io.profile import FormatProfile
from stationcast.io.table import Table
from stationcast.io.timestamps import parse_timestamps


def _shift_daily_timestamps(table: Table) -> Table:
    """Date a daily table's rows a day earlier, since each is stamped at the end of its day."""
    time_name = next(iter(table.columns))
    local_seconds = parse_timestamps(table.columns[time_name], None).local_seconds
    has_daily_name = re.search(r"(?i)(da(y|ily)|24)\w*\W*$", table.preamble.partition("\n")[0])
    if (local_seconds % DAY > 0).any() or not (has_daily_name or len(np.unique(local_seconds)) > 1):
        return table
    return with_column(table, time_name, pd.to_datetime(local_seconds - DAY, unit="s").to_numpy())


PROFILE = FormatProfile(
    "Campbell TOA5",
    r"\A\W?TOA5\b",
    {r"P(anel)?_?Temp.*|.*(GPS|Logger|Tilt|Fan|Volt|HDOP|Giodal|Geoid).*": None},
    excludes_unlisted=False,
    preprocess_table=_shift_daily_timestamps,
    station_pattern=r"TOA5\W+([^\",;\t]+)",
)
