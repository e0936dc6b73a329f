"""Choose the state-space components' prior standard deviations, on segments of real records.

python benchmarks/priors.py DATA_DIRECTORY [KIND ...]

Every segment ends before the test periods of the short-record benchmarks on its record.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import stationcast as sc
from stationcast.numerics.dynamic_linear_model import DynamicLinearModel
from stationcast.preprocessing import state_space_components

# The file, its last date to use, the stride between stations, and the segments per station.
DATASETS = [
    ("australia.csv.gz", "2013-06-30", 1, 1),
    ("us-cities.csv.gz", "2016-06-30", 4, 1),
    ("beijing.csv.gz", "2016-01-25", 1, 12),
    ("budva.csv.gz", "2024-09-01", 1, 8),
    ("ireland-2017.csv.gz", None, 4, 2),
    ("jena-2020.csv.gz", None, 1, 6),
    ("petrolina.csv.gz", None, 1, 6),
]
COMPONENTS = (
    state_space_components.WEATHER_COMPONENTS
    + state_space_components.DRIFT_COMPONENTS
    + state_space_components.LEVEL_COMPONENTS
    + state_space_components.SEASONAL_COMPONENTS
    + state_space_components.DIURNAL_COMPONENTS
)
FREE_PARAMETER_COUNT = 12  # the leading fields of ComponentStd that are optimized
RIDGE_PENALTY = 3e-4  # shrinks weakly identified values toward the current ones


class Segment:
    """One variable over 240 days or, if hourly, 100. All but the first weeks are forecast."""

    def __init__(self, values, grid, kind):
        self.is_rain = kind == "precipitation"
        self.values = np.cbrt(values) if self.is_rain else values - np.nanmean(values[:20])
        self.step = grid.step
        self.components = state_space_components.expand_components(COMPONENTS, grid.step)
        if grid.is_subdaily:
            self.leads = np.array([1, 2, 4, 7, 11, 15, 20, 26, 32, 39, 47, 55, 63, 71])
            self.origins = np.arange(15 * 24, len(values) - 72, 7)
        else:
            self.leads = np.arange(1, 8)
            self.origins = np.arange(25, len(values) - 7)
        self.design_matrix = state_space_components.CosineBasis.from_components(
            self.components
        ).build_design_matrix(grid)
        self.lead_design_matrix = self.design_matrix[self.origins[:, None] + self.leads]
        self.targets = self.values[self.origins[:, None] + self.leads]

    def compute_loss(self, stds):
        """Return the mean over leads of the log MAE or, for rain, of the log RMSE."""
        variances, noise = state_space_components.compute_variances(
            self.components, stds, self.step
        )
        decays = state_space_components.compute_decays(self.components, self.step)
        zeros = np.zeros(len(self.components))
        model = DynamicLinearModel(decays, zeros, variances[None], np.array([noise]), zeros[None])
        filtered = model.run_filter(self.values[:, None], self.design_matrix, None, self.origins)
        errors = (
            model.predict(filtered.coefficients, self.lead_design_matrix, self.leads)[..., 0]
            - self.targets
        )
        power = 2 if self.is_rain else 1
        return np.log(np.nanmean(np.abs(errors) ** power, axis=0)).mean() / power


def iterate_segments(directory, kind):
    rng = np.random.default_rng(0)
    for file, end, station_stride, segment_count in DATASETS:
        step = "1h" if file.startswith("jena") else None
        observations = sc.read(Path(directory) / file, step=step).select(end=end)
        length = 2400 if observations.grid.is_subdaily else 240
        variable_indices = [
            index for index, variable in enumerate(observations.variables) if variable.kind == kind
        ]
        variable_indices = variable_indices[: 1 if observations.grid.is_subdaily else 2]
        for station_values in (
            observations.accepted_values[::station_stride] if variable_indices else ()
        ):
            for first_row in rng.integers(observations.grid.length - length, size=segment_count):
                values = station_values[
                    first_row : first_row + length, rng.choice(variable_indices)
                ]
                if np.isnan(values).mean() < 0.1 and np.nanstd(values) > 0:
                    yield Segment(
                        values, observations.grid.slice_rows(first_row, first_row + length), kind
                    )


def optimize_stds(segments, initial_stds):
    initial_log_stds = np.log(initial_stds[:FREE_PARAMETER_COUNT])

    def compute_loss(log_stds):
        stds = state_space_components.ComponentStd(*np.exp(log_stds))
        return (
            np.mean([segment.compute_loss(stds) for segment in segments])
            + RIDGE_PENALTY * ((log_stds - initial_log_stds) ** 2).sum()
        )

    result = minimize(
        compute_loss, initial_log_stds, method="L-BFGS-B", options={"maxiter": 15, "eps": 0.02}
    )
    return np.exp(result.x), compute_loss(initial_log_stds) - result.fun


def main(directory, *kinds):
    for kind in kinds or state_space_components.COMPONENT_STD_BY_KIND:
        segments = list(iterate_segments(directory, kind))
        stds, gain = optimize_stds(segments, state_space_components.COMPONENT_STD_BY_KIND[kind])
        stds_text = ", ".join(f"{std:.2g}" for std in stds)
        print(
            f'"{kind}": ComponentStd({stds_text}),  # {len(segments)} segments, {gain:.1%} better',
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
