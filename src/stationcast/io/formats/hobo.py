"""Onset's HOBO loggers, as HOBOware exports them.

Specification: the HOBOware User's Guide, under "Exporting Data".
"""

from __future__ import annotations

import csv
import io
import re

from stationcast.io.profile import FormatProfile


def _drop_details_column(text: str) -> str:
    """Drop the `Details` column, which has no header and holds unquoted commas."""
    if not re.search(r",\"?Details\"?\s*$", text[:5000], re.M):
        return text
    rows = list(csv.reader(io.StringIO(text)))
    header = next(row for row in rows if any(cell.startswith("Date") for cell in row))
    column_count = header.index("Details") if "Details" in header else len(header)
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(row[:column_count] for row in rows)
    return output.getvalue()


PROFILE = FormatProfile(
    "HOBO",
    r"\(LGR S/N: ",
    {r"#|(Coupler|Host|End Of File|Stopped|Button|Batt).*": None},
    excludes_unlisted=False,
    station_pattern=r"Plot Title: *([^\",;\t\n]+)",
    preprocess_text=_drop_details_column,
)
