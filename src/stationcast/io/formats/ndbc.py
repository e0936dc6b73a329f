"""The National Data Buoy Center's standard meteorological files.

Specification: https://www.ndbc.noaa.gov/faq/measdes.shtml
"""

from __future__ import annotations

import re

from stationcast.io.formats.common import (
    make_dew_point_field,
    make_direction_field,
    make_gust_field,
    make_pressure_field,
    make_surface_temperature_field,
    make_temperature_field,
    make_wind_speed_field,
)
from stationcast.io.profile import Field, Fields, FormatProfile

_SEA_STATE_REASON = "the state of the sea"
# Historical files fill a field's width with nines where there is no reading.
_FIELDS: Fields = {
    "WDIR|WD": make_direction_field(missing_values=(999,)),
    "WSPD": make_wind_speed_field(missing_values=(99,)),
    "GST": make_gust_field(missing_values=(99,)),
    "PRES|BAR": make_pressure_field(missing_values=(9999,)),
    "ATMP": make_temperature_field(missing_values=(99, 999)),
    "DEWP": make_dew_point_field(missing_values=(99, 999)),
    "WTMP": make_surface_temperature_field(missing_values=(99, 999)),
    "VIS": Field("visibility", "nmi", missing_values=(99,)),
    "WVHT": Field("other", "m", missing_values=(99,), exclusion_reason=_SEA_STATE_REASON),
    "DPD|APD": Field("other", "s", missing_values=(99,), exclusion_reason=_SEA_STATE_REASON),
}


def _replace_missing_markers(text: str) -> str:
    """Replace `MM` with NaN in the data rows. In the header it names the month."""
    return re.sub(r"(?m)^\d.*", lambda row: re.sub(r"\bMM\b", "NaN", row[0]), text)


PROFILE = FormatProfile(
    "NDBC",
    r"^\W*(YY|YYYY)\W+MM\W+DD\W+hh\W+(mm\W+)?WD(IR)?\W+WSPD",
    _FIELDS,
    roles={"(?-i:mm)|mm 2": "minute"},
    utc_offset=0,
    preprocess_text=_replace_missing_markers,
)
