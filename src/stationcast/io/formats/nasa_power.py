"""NASA POWER's CSV files.

Specification: the header block of each file, and https://power.larc.nasa.gov/docs/
"""

from __future__ import annotations

import re

from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table


def _make_fields(table: Table) -> Fields:
    """Return a field for each parameter in the header block, which gives its unit."""
    kinds_by_pattern = {
        r"T2MDEW": "dew_point",
        r"T(2|10)M(WET|_M..)?": "temperature",
        r"TS(_M..)?": "surface_temperature",
        r"RH2M": "humidity",
        r"PRECTOT\w*": "precipitation",
        r"WS\d+M(_M..)?": "wind_speed",
        r"WD\d+M": "wind_direction",
        r"PS|SLP": "pressure",
        r"(ALL|CLR)SKY_SFC_SW_\w+": "radiation",
    }
    fields = {}
    for name, unit in re.findall(r"(?m)^(\w+)\s.*\(([^()]*)\)[\s,]*$", table.preamble):
        kind = next(
            (kind for pattern, kind in kinds_by_pattern.items() if re.fullmatch(pattern, name)),
            "other",
        )
        fields[name] = Field(
            kind, unit, statistic={"_MIN": "min", "_MAX": "max"}.get(name[-4:], "")
        )
    return fields


PROFILE = FormatProfile(
    "NASA POWER",
    r"\A-BEGIN HEADER-",
    _make_fields,
    utc_offset=r"in (UTC)",
    location_pattern=r"Latitude\s+(?P<latitude>[-\d.]+)\s+Longitude\s+(?P<longitude>[-\d.]+)"
    r"(.*\nElevation.*= *(?P<elevation>[-\d.]+))?",
)
