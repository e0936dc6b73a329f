"""The automatic stations of Brazil's Instituto Nacional de Meteorologia.

Specification: the header of each file, from https://portal.inmet.gov.br/dadoshistoricos
"""

from __future__ import annotations

import numpy as np

from stationcast.io.formats.common import read_numeric_column, with_column
from stationcast.io.profile import Field, FormatProfile
from stationcast.io.table import Table, factorize_column


def _fill_night_radiation(table: Table) -> Table:
    """Read a working sensor's blank radiation as 0 during Brazil's night (21 to 10 UTC)."""
    names = list(table.columns)
    radiation_name = next((name for name in names if name.upper().startswith("RADIACAO")), None)
    if not radiation_name:
        return table
    values = read_numeric_column(table, radiation_name, ",")
    codes, hours = factorize_column(table.columns[names[1]])
    is_night = np.array([not "11" <= hour[:2] <= "20" for hour in hours])[codes]
    rows = np.arange(len(values))
    is_observed = values > -999
    is_working = rows - np.maximum.accumulate(np.where(is_observed, rows, -1)) < 16
    values = np.where(~is_observed & is_night & is_working, 0, values)
    return with_column(table, radiation_name, values)


PROFILE = FormatProfile(
    "INMET",
    r"\AREGI.{1,2}O:",
    {r"RADIACAO GLOBAL.*": Field("radiation", "kJ/m²")},
    excludes_unlisted=False,
    station_pattern=r"ESTA\S+O:[;,]([^;,\n]+)",
    utc_offset=0,
    preprocess_table=_fill_night_radiation,
)
