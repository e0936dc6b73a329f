"""Any number of sample paths from a forecast's last origin, as a table or a dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.sampling import resample_ranks
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.limits import require_memory
from stationcast.utils.notes import Option

if TYPE_CHECKING:
    import xarray


_BYTES_PER_VALUE = 100  # the memory of one row of the scenario table


def sample_scenarios(forecast: ForecastArrays, path_count: int, seed: int) -> Array:
    """Return `path_count` sample paths, as station × variable × path × lead."""
    if path_count < 1:
        raise InvalidOptionError(
            f"The number of paths must be at least 1, not {path_count}.",
            "Raise {}.",
            Option("paths"),
        )
    require_memory(
        path_count * forecast.mean[:, -1].size * _BYTES_PER_VALUE,
        f"A table of {path_count:,} paths",
        "Ask for fewer {}, {} or {}.",
        *map(Option, ("paths", "stations", "variables")),
    )
    variable_indices = list(range(len(forecast.variables)))
    return np.stack(
        [
            forecast.sample_origin_paths(
                station_index, -1, variable_indices, resample_ranks(ranks, path_count, seed)
            )
            for station_index, ranks in enumerate(forecast.ranks)
        ]
    )


def build_scenario_table(forecast: ForecastArrays, path_count: int, seed: int) -> pd.DataFrame:
    values = sample_scenarios(forecast, path_count, seed)
    station_indices, variable_indices, path_indices, lead_indices = np.nonzero(~np.isnan(values))
    key_columns = forecast.build_key_columns(
        station_indices,
        variable_indices,
        np.full(len(lead_indices), len(forecast.origins) - 1),
        lead_indices,
    )
    return pd.DataFrame(
        key_columns
        | {
            "path": path_indices + 1,
            "value": values[station_indices, variable_indices, path_indices, lead_indices],
        }
    )


def build_scenario_dataset(forecast: ForecastArrays, path_count: int, seed: int) -> xarray.Dataset:
    import xarray

    values = sample_scenarios(forecast, path_count, seed)
    target_rows = forecast.target_rows[-1]
    return xarray.Dataset(
        {
            variable.name: (
                ("station", "path", "time"),
                values[:, variable_index],
                {"units": variable.unit},
            )
            for variable_index, variable in enumerate(forecast.variables)
        },
        {
            "station": list(forecast.stations),
            "path": np.arange(1, path_count + 1),
            "time": forecast.grid.to_timestamps(target_rows).to_numpy("datetime64[ns]"),
            "lead": ("time", np.arange(1, len(target_rows) + 1)),
        },
        {
            "model": forecast.model,
            "origin": forecast.origin_times[-1].isoformat(),
            "clock": "UTC" if forecast.grid.display_timezone else "the file's own",
        },
    )
