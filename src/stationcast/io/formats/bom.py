"""The Australian Bureau of Meteorology's Daily Weather Observations and Climate Data Online.

Specification: http://www.bom.gov.au/climate/dwo/IDCJDW0000.shtml
"""

from __future__ import annotations

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY
from stationcast.data.rain_reports import SINCE_PREVIOUS_REPORT
from stationcast.io.formats.common import (
    make_header_pattern,
    make_rain_field,
    make_temperature_field,
)
from stationcast.io.profile import Field, FormatProfile

# The day closes at 09:00, but the maximum belongs to the 24 hours from then.
_DAY_END_HOURS = {
    r"(Minimum temperature|Rainfall|Evaporation).*": 9,
    r"Maximum temperature.*": 24 + 9,
}

PROFILE = FormatProfile(
    "BoM daily observations",
    r"\A\"?Daily Weather Observations for",
    # After a blank, the next amount may cover several days, with no mark.
    {r"Rainfall \(mm\)": make_rain_field(period_seconds=SINCE_PREVIOUS_REPORT)},
    excludes_unlisted=False,
    station_pattern=r"Observations for (.+?)(?:,| for )",
    day_end_hours=_DAY_END_HOURS,
)
CLIMATE_DATA_PROFILE = FormatProfile(
    "BoM Climate Data Online",
    make_header_pattern("Bureau of Meteorology station number", "Year", "Day"),
    {
        r"Rainfall amount \(millimetres\)": make_rain_field(
            period_seconds=DAY, period_column="Period over which rainfall was measured (days)"
        ),
        r"Maximum temperature \(Degree C\)": make_temperature_field(statistic="max"),
        r"Minimum temperature \(Degree C\)": make_temperature_field(statistic="min"),
        r"Daily global solar exposure.*": Field("radiation", "MJ/m²"),
    },
    roles={"Bureau of Meteorology station number": "station"},
    quality_columns={
        f"{extreme.upper()} TEMPERATURE (DEGREE C)": (
            f"Days of accumulation of {extreme} temperature"
        )
        for extreme in ("maximum", "minimum")
    },
    quality_codes={r"[2-9]|[1-9]\d+": Flag.ACCUMULATED},
    day_end_hours=_DAY_END_HOURS,
)
