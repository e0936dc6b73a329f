"""Count how often the rain checks fire on valid records.

python benchmarks/rain_checks.py ../shared/corpus
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from stationcast.data.grid import YEAR
from stationcast.data.intervals import Intervals
from stationcast.data.variable import Variable
from stationcast.io.precipitation.accumulation_detection import Series
from stationcast.io.precipitation.blanks import MIN_BLANK_SPELL_COUNT, count_blank_spells
from stationcast.io.precipitation.form_change import (
    CERTAIN_COUNTER_SCORE,
    PLAUSIBLE_COUNTER_SCORE,
    score_counter_runs,
)
from stationcast.io.precipitation.spikes import check_onsets


def count_findings(rows: pd.DataFrame) -> dict[str, float]:
    """Return the years of one station's rain, and the number of findings of each check."""
    times = rows["time"].to_numpy("datetime64[s]").astype(np.int64)
    values = rows["precipitation"].to_numpy(float).round(2)
    is_blank = np.isnan(values)
    series = Series(times[~is_blank], values[~is_blank])
    scores = score_counter_runs(series, millimetre=1)[2]
    flags = np.zeros(len(series.times), np.uint8)
    intervals = Intervals(series.times - int(series.spacing), series.times, series.values, flags)
    _, events = check_onsets(intervals, Variable("rain", "precipitation", "mm"))
    return {
        "stations": 1,
        "years": len(series.times) * series.spacing / YEAR,
        "counter question": np.count_nonzero(scores >= PLAUSIBLE_COUNTER_SCORE),
        "read as counter": np.count_nonzero(scores >= CERTAIN_COUNTER_SCORE),
        "blank question": count_blank_spells(times, is_blank, values == 0) >= MIN_BLANK_SPELL_COUNT,
        "flagged": sum(event.kind == "outlier" for event in events),
        "removed": sum(event.kind == "spike" for event in events),
    }


def main() -> None:
    findings = []
    for path in sorted(Path(sys.argv[1]).glob("*/*.parquet")):
        for _, rows in pd.read_parquet(path).groupby("station", observed=True):
            if "precipitation" in rows and rows["precipitation"].count() >= 10:
                findings.append({"step": path.parent.name} | count_findings(rows))
    print(pd.DataFrame(findings).groupby("step").sum().round().to_string())


if __name__ == "__main__":
    main()
