"""A backtest's forecasts and observations, and the tables of their scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY
from stationcast.data.name_resolution import resolve_variable_indices
from stationcast.evaluation.losses import CaseGroups, compute_losses
from stationcast.evaluation.significance import (
    SkillComparison,
    apply_holm_correction,
    compare_losses,
)
from stationcast.events.daily import DailyResampler
from stationcast.events.evaluate import evaluate_event
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array, has_any_value, subsample_evenly
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import find_name_index, format_list
from stationcast.utils.notes import Note
from stationcast.utils.threads import map_in_threads

DEFAULT_BASELINES = ("persistence", "climatology")
RAW_GUIDANCE_BASELINE = "guidance"  # the uncorrected multi-model NWP mean
UNGUIDED_BASELINE = "record"  # the guided model without its guidance
ALL_BASELINES = (*DEFAULT_BASELINES, RAW_GUIDANCE_BASELINE, UNGUIDED_BASELINE)
ALL_VARIABLES_LABEL = "all"
GROUPINGS = ("station", "variable", "lead", "year", "season", "month", "hour")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(DisplayMixin):
    """The data behind the public `Backtest`, which documents the fields."""

    models: tuple[str, ...]
    forecasts: dict[str, ForecastArrays]
    observed: Array  # station × origin × lead × variable
    tolerances: Array
    failures: dict[str, Note]
    notes: tuple[Note, ...] = ()

    @property
    def primary_forecast(self) -> ForecastArrays:
        """The first requested model's forecast, whose axes all the others share."""
        return self.forecasts[self.models[0]]

    @property
    def baselines(self) -> list[str]:
        return [label for label in ALL_BASELINES if label in self.forecasts]

    @cached_property
    def losses(self) -> dict[str, dict[str, Array]]:
        """By model label and metric, an array like `observed`.

        All models share their cases, at the stations and variables that they forecast at all. The
        raw guidance is the exception: it has only the cases that its runs reach.
        """
        is_excluded = np.isnan(self.primary_forecast.mean)
        for label, forecast in self.forecasts.items():
            if label != RAW_GUIDANCE_BASELINE:
                has_series = has_any_value(forecast.mean, (1, 2))[:, None, None]
                is_excluded |= np.isnan(forecast.mean) & has_series
        return {
            label: compute_losses(
                forecast,
                np.where(is_excluded | np.isnan(forecast.mean), np.nan, self.observed),
                self.tolerances,
            )
            for label, forecast in self.forecasts.items()
        }

    @property
    def has_scored_cases(self) -> bool:
        return bool(has_any_value(self.losses[self.models[0]]["crps"], None))

    def select_metric(self, *models: str) -> str:
        """Return "crps", or "mae" if any of `models` is a point forecast, which CRPS penalises."""
        return "crps" if all(self.forecasts[label].is_probabilistic for label in models) else "mae"

    def _get_paired_losses(
        self, model: str, baseline: str, metric: str | None = None
    ) -> tuple[Array, Array]:
        """Return the losses of `model` and `baseline`, with NaN wherever either has none."""
        metric = metric or self.select_metric(model, baseline)
        model_losses = self.losses[model][metric]
        baseline_losses = self.losses[baseline][metric]
        return model_losses + 0 * baseline_losses, baseline_losses + 0 * model_losses

    def _sum_losses_by_origin(self, model: str, baseline: str, metric: str | None = None) -> Array:
        """Sum over stations and leads, to (model, baseline) × origin × variable."""
        paired_losses = self._get_paired_losses(model, baseline, metric)
        is_scored = has_any_value(paired_losses[0], (0, 2))
        return np.where(is_scored, np.nansum(paired_losses, axis=(1, 3)), np.nan)

    def _compare_origin_losses(
        self, model_losses: Array, baseline_losses: Array
    ) -> SkillComparison:
        """Compare two series with one loss for each origin, and NaN where it has no case."""
        forecast = self.primary_forecast
        origin_spacing = max(np.ptp(forecast.origins), 1) / max(len(forecast.origins) - 1, 1)
        is_scored = ~np.isnan(model_losses)
        overlap_count = int(forecast.horizon / origin_spacing)
        return compare_losses(model_losses[is_scored], baseline_losses[is_scored], overlap_count)

    def scores(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """Compute each model's mean scores for each variable.

        Parameters
        ----------
        by : str or sequence of str
            Further groupings: "station", "lead", or the target time's "year", "season", "month"
            or "hour".

        Returns
        -------
        pandas.DataFrame
            One row for each group and model. `mse` and `rmse` score the mean. `mae` scores the
            median, as does `accuracy`, the fraction of errors within `tolerance`. Each `skill_`
            column is 1 − CRPS / the baseline's CRPS. `pit80` is coverage by the randomised PIT,
            which dry days do not inflate as they do `cover80`.

        Examples
        --------
        >>> sc.backtest(sc.sample(), "arima").scores(by="lead")
        """
        requested = {
            GROUPINGS[find_name_index(name, GROUPINGS, "grouping")]
            for name in ([by] if isinstance(by, str) else by)
        }
        groupings = [name for name in GROUPINGS if name in requested or name == "variable"]
        forecast = self.primary_forecast
        groups = CaseGroups(forecast, ~np.isnan(self.losses[self.models[0]]["crps"]), groupings)
        variable_indices = groups.keys["variable"].map(forecast.names.index).to_numpy(int)
        tables = []
        for model, losses in self.losses.items():
            means = {name: groups.compute_mean(losses[name]) for name in losses if name != "pit"}
            pit = losses["pit"]
            means["pit80"] = groups.compute_mean((np.abs(pit - 0.5) <= 0.4) + 0 * pit)
            mse = means.pop("mse")
            skills = {
                f"skill_{baseline}": groups.compute_skill(*self._get_paired_losses(model, baseline))
                for baseline in self.baselines
            }
            tables.append(
                groups.keys.assign(
                    unit=[forecast.variables[index].unit for index in variable_indices],
                    model=model,
                    n=groups.count_cases(losses["crps"]),
                    mse=mse,
                    rmse=np.sqrt(mse),
                    **means,
                    tolerance=self.tolerances[variable_indices],
                    **skills,
                )
            )
        return pd.concat(tables).sort_index(kind="stable").query("n > 0").reset_index(drop=True)

    def significance(self) -> pd.DataFrame:
        """Test each model's skill over each baseline, and over each other requested model.

        Losses are summed over leads and stations for each origin.

        Returns
        -------
        pandas.DataFrame
            One row for each variable, model and `baseline`. `skill_low` and `skill_high` bound the
            95% block-bootstrap interval of `skill`, and are NaN where it cannot be estimated. `dm`
            and `p_value` are those of the Diebold-Mariano test of no skill.

        Examples
        --------
        >>> sc.backtest(sc.sample(), ["arima", "var"]).significance()
        """
        pairs = [*product(self.losses, self.baselines), *product(self.models, repeat=2)]
        losses_by_pair = {
            (model, baseline): self._sum_losses_by_origin(model, baseline)
            for model, baseline in dict.fromkeys(pairs)
            if model not in (baseline, RAW_GUIDANCE_BASELINE)
        }
        rows = [
            (variable, *pair, *self._compare_origin_losses(*paired_losses[..., index]))
            for index, variable in enumerate(self.primary_forecast.names)
            for pair, paired_losses in losses_by_pair.items()
            if has_any_value(paired_losses[..., index], None)
        ]
        return pd.DataFrame(
            rows, columns=["variable", "model", "baseline", *SkillComparison._fields]
        )

    def ranking(self) -> pd.DataFrame:
        """Rank the models for each variable, and then for "all", where each has equal weight.

        Returns
        -------
        pandas.DataFrame
            One row for each variable and model. `behind` is the relative excess loss over the
            best model, with its 95% interval. `p_value` tests it, with Holm's adjustment.

        Examples
        --------
        >>> sc.backtest(sc.sample(), ["arima", "var"]).ranking()
        """
        models = [label for label in self.forecasts if label != RAW_GUIDANCE_BASELINE]
        metric = self.select_metric(*models)
        # Model × origin × variable.
        losses = np.stack([self._sum_losses_by_origin(label, label, metric)[0] for label in models])
        case_counts = np.array(
            [(~np.isnan(self.losses[label][metric])).sum(axis=(0, 1, 2)) for label in models]
        )
        # A model is ranked on a variable only if it has all of that variable's cases.
        is_ranked = (case_counts == case_counts.max(axis=0)) & (case_counts > 0)
        tables = [
            self._rank_models(name, models, losses[..., index], is_ranked[:, index], metric)
            for index, name in enumerate(self.primary_forecast.names)
        ]
        reference_totals = np.nansum(losses[0], axis=0)
        is_shared = is_ranked.all(axis=0) & (reference_totals > 0)
        if is_shared.sum() > 1:
            relative = losses[..., is_shared] / reference_totals[is_shared]
            overall = np.where(has_any_value(relative, 2), np.nansum(relative, 2), np.nan)
            all_models = np.ones(len(models), bool)
            tables.append(
                self._rank_models(ALL_VARIABLES_LABEL, models, overall, all_models, metric)
            )
        return pd.concat(tables, ignore_index=True)

    def _rank_models(
        self, variable: str, models: Sequence[str], losses: Array, is_ranked: Array, metric: str
    ) -> pd.DataFrame:
        """Return the rows of `ranking` for one variable, from its model × origin `losses`."""
        order = np.argsort(np.nansum(losses, axis=1), kind="stable")
        order = order[is_ranked[order]]
        comparisons = [
            self._compare_origin_losses(losses[index], losses[order[0]]) for index in order
        ]
        p_values = np.array([comparison.p_value for comparison in comparisons])
        return pd.DataFrame(
            {
                "variable": variable,
                "rank": np.arange(1, len(order) + 1),
                "model": [models[index] for index in order],
                "measure": metric,
                # Subtracting from 0 avoids a negative zero.
                "behind": [0 - comparison.skill for comparison in comparisons],
                "behind_low": [0 - comparison.skill_high for comparison in comparisons],
                "behind_high": [0 - comparison.skill_low for comparison in comparisons],
                "p_value": apply_holm_correction(p_values),
            }
        )

    def events(self, *events: str) -> pd.DataFrame:
        """Evaluate events for each probabilistic model, from every origin.

        Parameters
        ----------
        *events : str
            Expressions, as for `Forecast.events`.

        Returns
        -------
        pandas.DataFrame
            One row for each event, model, station, origin and period, with the `observed` outcome.

        Examples
        --------
        >>> sc.event_scores(sc.backtest(sc.sample(), "arima").events("any(temp_min<0, 3d)"))
        """
        tables = [
            evaluate_event(forecast, text, self.observed)
            for text in events
            for forecast in self.forecasts.values()
            if forecast.is_probabilistic
        ]
        return pd.concat(tables, ignore_index=True)

    def daily(
        self, variables: NameSelection = None, max_origin_count: int | None = None
    ) -> Backtest:
        """Aggregate to each day's low, high, mean and total, as `Forecast.daily` does.

        Parameters
        ----------
        variables : str or sequence of str, optional
            By default all.
        max_origin_count : int, optional
            Keep at most this many evenly spaced origins.

        Returns
        -------
        Backtest
            On the axes station × origin × day × daily variable. A daily backtest is unchanged.

        Examples
        --------
        >>> sc.backtest(sc.read("hourly.csv"), daily=True).daily().scores(by="lead")
        """
        primary = self.primary_forecast
        if primary.grid.step == DAY:
            return self
        origin_count = len(primary.origins)
        origin_indices = subsample_evenly(np.arange(origin_count), max_origin_count or origin_count)
        variable_indices = resolve_variable_indices(variables, primary.variables)
        resamplers = {
            label: DailyResampler(
                forecast.select_origins(origin_indices).select_by_index(
                    range(len(forecast.stations)), variable_indices
                )
            )
            for label, forecast in self.forecasts.items()
        }
        forecasts = map_in_threads(DailyResampler.resample_forecast, list(resamplers.values()))
        primary_resampler = resamplers[self.models[0]]
        observed = self.observed[:, origin_indices][..., variable_indices]
        return replace(
            self,
            forecasts=dict(zip(resamplers, forecasts)),
            observed=primary_resampler.resample_observed(observed),
            tolerances=self.tolerances[variable_indices][primary_resampler.parent_indices],
        )

    def to_frame(self, details: bool = False) -> pd.DataFrame:
        """Tabulate the forecasts of the requested models, with an `observed` column.

        Parameters
        ----------
        details : bool
            Whether to add the columns that `Forecast.to_frame` adds.

        Returns
        -------
        pandas.DataFrame
            One row for each model, station, variable, origin and lead.

        Examples
        --------
        >>> sc.backtest(sc.sample(), "arima").to_frame().query("lead == 1")
        """
        tables = [
            self.forecasts[label].to_frame(details, observed=self.observed) for label in self.models
        ]
        return pd.concat(tables, ignore_index=True)

    def _build_overview_table(self) -> pd.DataFrame:
        return self.scores()

    def __repr__(self) -> str:
        forecast = self.primary_forecast
        return (
            f"<Backtest of {format_list(self.models)}: {len(forecast.origins)} origins from "
            f"{forecast.grid.label(forecast.origins[0])}, {forecast.horizon} steps ahead>"
        )


def _has_same_cases(left: ForecastArrays, right: ForecastArrays) -> bool:
    return (
        left.stations == right.stations
        and left.variables == right.variables
        and np.array_equal(left.target_rows, right.target_rows)
    )


def merge_backtests(results: Sequence[Backtest]) -> Backtest:
    """Return the first backtest, with the models of any others that have the same cases."""
    first = results[0]
    compatible_results = [
        result
        for result in results
        if _has_same_cases(result.primary_forecast, first.primary_forecast)
    ]
    if len(compatible_results) == 1:
        return first
    requested = {
        label: result.forecasts[label] for result in compatible_results for label in result.models
    }
    baselines = {
        label: forecast for label, forecast in first.forecasts.items() if label not in requested
    }
    return replace(first, models=tuple(requested), forecasts=requested | baselines)
