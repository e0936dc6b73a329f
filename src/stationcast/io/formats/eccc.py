"""Environment and Climate Change Canada's daily and hourly files.

Specification: https://climate.weather.gc.ca/glossary_e.html
"""

from __future__ import annotations

from stationcast.data.flags import Flag
from stationcast.io.formats.common import make_direction_field, make_header_pattern
from stationcast.io.profile import Field, FormatProfile

_QUALITY_CODES = {
    "T": Flag.TRACE,
    "E": Flag.ESTIMATED,
    "[AF]": Flag.ACCUMULATED,
    "[CL]": Flag.PRESUMED,
}

PROFILE = FormatProfile(
    "Environment Canada",
    make_header_pattern("Climate ID", "Date/Time"),
    {
        r".*\(10s deg\)": make_direction_field(10, missing_values=(0,)),
        r".*Deg Days.*|Hmdx|Wind Chill": None,
        r"Snow (on )?Grnd.*": Field("snow_depth", "cm"),
    },
    excludes_unlisted=False,
    uses_standard_time=True,
    roles={"Climate ID": "label"},
    quality_columns="{} Flag",
    quality_codes=_QUALITY_CODES,
)
