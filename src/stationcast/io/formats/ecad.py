"""The European Climate Assessment & Dataset. Each file's legend gives its unit and scale.

Specification: that legend, and https://www.ecad.eu/dailydata/datadictionary.php
"""

from __future__ import annotations

from stationcast.data.flags import Flag
from stationcast.io.profile import FormatProfile

PROFILE = FormatProfile(
    "ECA&D",
    r"EUROPEAN CLIMATE ASSESSMENT",
    excludes_unlisted=False,
    roles={r"SOUID|STAID|Q_\w+": "label"},
    quality_columns="Q_{}",
    quality_codes={"1": Flag.PROVIDER_SUSPECT},
    station_pattern=r"series (?:\(SOUID: *\d+\) )?of (?:station )?(.+?) *[(,] *STAID",
)
