"""Reading a directory of station records."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from stationcast.models.pretrained.channels import derive_moisture
from training.layouts import LAYOUTS

DAILY_ALIASES = {
    "tmin": "temperature_min",
    "tmax": "temperature_max",
    "precipitation": "precipitation_sum",
    "dew_point": "dew_point_mean",
    "humidity": "humidity_mean",
    "pressure": "pressure_mean",
    "wind_speed": "wind_speed_mean",
}


@dataclass(frozen=True)
class Station:
    """One record on a regular grid. `values` is variable × time, in the layout of its `step`."""

    name: str
    source: str
    step: str
    latitude: float
    longitude: float
    elevation: float
    first_seconds: int
    values: np.ndarray

    @property
    def day_count(self) -> int:
        return self.values.shape[1] // LAYOUTS[self.step].steps_per_day


def read_corpus(directory: Path) -> list[Station]:
    """Read ``stations.csv`` and the Parquet files in ``hourly/`` and ``daily/``.

    A file's stem is the source of its stations. Hourly times are UTC.
    """
    metadata = pd.read_csv(directory / "stations.csv", dtype={"station": str}, index_col="station")
    metadata = metadata.reindex(columns=["latitude", "longitude", "elevation"])
    stations = []
    for step, layout in LAYOUTS.items():
        for path in sorted((directory / step).glob("*.parquet")):
            table = pd.read_parquet(path).rename(columns=DAILY_ALIASES if step == "daily" else {})
            for name, rows in table.groupby("station", observed=True):
                if str(name) not in metadata.index:
                    raise ValueError(f"Station {name!r} of {path} is not in stations.csv.")
                latitude, longitude, elevation = metadata.loc[str(name)]
                if np.isnan([latitude, longitude]).any():
                    raise ValueError(f"Station {name!r} lacks latitude or longitude.")
                seconds = rows["time"].to_numpy("datetime64[s]").astype(np.int64)
                indices = (seconds - seconds.min()) // layout.step_seconds
                values = np.full((len(layout.variables), indices.max() + 1), np.nan, np.float32)
                values[:, indices] = rows.reindex(columns=layout.variable_names).to_numpy("f4").T
                values = derive_moisture(layout, values)
                position = (latitude, longitude, elevation)
                stations.append(
                    Station(str(name), path.stem, step, *position, int(seconds.min()), values)
                )
    if not stations:
        raise ValueError(f"{directory} has no Parquet files in hourly/ or daily/.")
    return stations
