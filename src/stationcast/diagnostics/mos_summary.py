"""Tables of each NWP model's weight, and of its bias at the station."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import wrap_angle
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.postprocessing.mos.model import MosModel, MosTargets

_SEASON_LABELS = np.array(["Dec to Feb", "Mar to May", "Jun to Aug", "Sep to Nov"])
_HOURS_PER_BIN = 3
_RUN_AGE_DAYS_BY_COLUMN = {"weight": 1.0, "weight_at_4_days": 4.0}


def _compute_group_means(
    errors: pd.Series, labels: Array, order: Sequence[str]
) -> dict[str, float]:
    means = errors.groupby(labels).mean()
    return {label: float(means.get(label, np.nan)) for label in order}


def iterate_mos_tables(
    mos_model: MosModel, targets: MosTargets, observations: Observations, guidance: Guidance
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield titled tables. A bias is the latest run minus the observation, in native units."""
    grid = observations.grid
    row_indices = np.arange(observations.grid.length)
    sources = mos_model.variable_mapping.sources
    times = grid.to_timestamps()
    names = [variable.name for variable in targets.variables]
    seasons = _SEASON_LABELS[times.month.to_numpy() % 12 // 3]
    hour_labels = np.array([f"{hour:02}h" for hour in range(0, 24, _HOURS_PER_BIN)])
    hour_bins = hour_labels[times.hour.to_numpy() // _HOURS_PER_BIN]
    is_matched = np.zeros((len(sources), len(names)), bool)
    for match in mos_model.variable_mapping.matches:
        is_matched[sources.index(match.source), names.index(match.variable)] = True
    transformer = targets.transformers[0]
    weights_by_column = {
        column_name: mos_model.multimodel_combiner.compute_weights(
            np.full(len(sources), age_days), is_matched[:, transformer.variable_indices]
        )
        for column_name, age_days in _RUN_AGE_DAYS_BY_COLUMN.items()
    }
    model_rows = []
    hour_rows = []
    season_rows = []
    for station in targets.stations:
        runs = guidance.past.get(station, ())
        observed = observations.select_names([station], names).values[0]
        nwp_values = mos_model.variable_mapping.select_values(
            runs, grid, targets.variables, row_indices, get_cutoff_times(grid, row_indices - 1)
        )
        for match in sorted(
            mos_model.variable_mapping.matches, key=lambda match: names.index(match.variable)
        ):
            source_index = sources.index(match.source)
            variable_index = names.index(match.variable)
            errors = (
                nwp_values.values[source_index, :, variable_index] - observed[:, variable_index]
            )
            error_series = pd.Series(
                wrap_angle(errors) if targets.variables[variable_index].is_circular else errors
            )
            keys = {"station": station, "variable": match.variable, "model": match.source}
            weight_columns = {
                column_name: source_weights[
                    source_index, transformer.channel_indices[variable_index][0]
                ]
                for column_name, source_weights in weights_by_column.items()
            }
            model_rows.append(
                keys
                | {"column": match.column}
                | weight_columns
                | {"bias": error_series.mean(), "mae": error_series.abs().mean()}
            )
            if error_series.notna().any():
                season_rows.append(
                    keys | _compute_group_means(error_series, seasons, list(_SEASON_LABELS))
                )
                hour_rows.append(
                    keys | _compute_group_means(error_series, hour_bins, list(hour_labels))
                )
    yield "Weather models", pd.DataFrame(model_rows)
    if grid.is_subdaily:
        yield "Their bias by hour", pd.DataFrame(hour_rows)
    yield "Their bias by season", pd.DataFrame(season_rows).dropna(axis=1, how="all")
