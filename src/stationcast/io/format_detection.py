"""Detection of a file's provider format, which precedes the search for its table."""

import re
from typing import NamedTuple

from stationcast.io.formats import (
    bom,
    campbell,
    dwd,
    ecad,
    eccc,
    ghcn,
    ghcnh,
    gsod,
    hobo,
    home_assistant,
    iem,
    inmet,
    isd,
    isd_lite,
    knmi,
    lcd,
    met_office,
    meteostat,
    nasa_power,
    ndbc,
    open_meteo,
    visual_crossing,
    weewx,
)
from stationcast.io.layout import parse_table_text
from stationcast.io.profile import FormatProfile
from stationcast.io.table import Table, is_text

PROVIDER_PROFILES = (
    bom.PROFILE,
    bom.CLIMATE_DATA_PROFILE,
    gsod.PROFILE,
    ghcn.PROFILE,
    ghcn.DLY_PROFILE,
    ghcn.BY_STATION_PROFILE,
    isd_lite.PROFILE,
    dwd.PROFILE,
    knmi.PROFILE,
    eccc.PROFILE,
    met_office.PROFILE,
    open_meteo.PROFILE,
    nasa_power.PROFILE,
    iem.PROFILE,
    campbell.PROFILE,
    open_meteo.JSON_PROFILE,
    weewx.PROFILE,
    hobo.PROFILE,
    ndbc.PROFILE,
    lcd.PROFILE,
    ecad.PROFILE,
    visual_crossing.PROFILE,
    ghcnh.PROFILE,
    isd.PROFILE,
    meteostat.BULK_PROFILE,
    meteostat.EXPORT_PROFILE,
    meteostat.LEGACY_HOURLY_PROFILE,
    meteostat.LEGACY_DAILY_PROFILE,
    home_assistant.PROFILE,
    inmet.PROFILE,
)
GENERIC_PROFILE = FormatProfile("", "", excludes_unlisted=False)
_HEAD_CHARACTER_COUNT = 20_000
_HEAD_ROW_COUNT = 3


class Sheet(NamedTuple):
    """A table with the profile of its format."""

    table: Table
    profile: FormatProfile


def _detect_profile(head: str) -> FormatProfile:
    return next(
        (
            profile
            for profile in PROVIDER_PROFILES
            if re.search(profile.signature, head, re.I | re.M)
        ),
        GENERIC_PROFILE,
    )


def parse_sheet(text: str, source: str) -> Sheet:
    """Detect the format of `text`, and parse its table."""
    text = text.lstrip("\ufeff")
    if "\r" in text[:100_000]:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    profile = _detect_profile(text[:_HEAD_CHARACTER_COUNT].lstrip())
    return Sheet(parse_table_text(profile.preprocess_text(text), source), profile)


def make_sheet(table: Table) -> Sheet:
    """Detect the format of a binary table from the first lines that it would have as CSV."""
    texts = (
        column[:_HEAD_ROW_COUNT].to_pylist() for column in table.columns.values() if is_text(column)
    )
    rows = (",".join(cell or "" for cell in cells) for cells in zip(*texts))
    head = "\n".join([table.preamble, ",".join(table.columns), *rows])
    return Sheet(table, _detect_profile(head.lstrip()))
