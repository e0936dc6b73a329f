"""Scores and verdicts as text, for the terminal, the report and the web app."""

from __future__ import annotations

import numpy as np
import pandas as pd

from stationcast.data.formatting import format_number, format_percent
from stationcast.data.grid import YEAR, Grid, format_duration
from stationcast.evaluation.results import (
    ALL_BASELINES,
    RAW_GUIDANCE_BASELINE,
    UNGUIDED_BASELINE,
    Backtest,
)

_BASELINE_DESCRIPTIONS = {
    RAW_GUIDANCE_BASELINE: "the weather models",
    UNGUIDED_BASELINE: "the record alone",
}
_GUIDANCE_SKILL_CAPTION = (
    " The weather models' plain mean has no range, so skill over it is in the typical error alone."
)


def _list_verdict_baselines(verdict: pd.DataFrame) -> list[str]:
    return [name for name in ALL_BASELINES if f"skill_{name}" in verdict]


def _format_skill_heading(baseline: str) -> str:
    return f"skill over {_BASELINE_DESCRIPTIONS.get(baseline, baseline)}"


def format_verdict_header(verdict: pd.DataFrame) -> list[str]:
    return [
        "",
        "typical error",
        "in its 80% range",
        *map(_format_skill_heading, _list_verdict_baselines(verdict)),
    ]


def _list_skill_baselines(result: Backtest) -> list[str]:
    """Return the baselines that get a skill column. The unguided model has its own row."""
    return [name for name in result.baselines if name != UNGUIDED_BASELINE]


def format_score_header(result: Backtest) -> list[str]:
    skill_headings = (
        cell
        for name in _list_skill_baselines(result)
        for cell in (_format_skill_heading(name), "p")
    )
    return ["", "MSE", "RMSE", "MAE", "CRPS", "80% cover", "accuracy", *skill_headings]


def format_score_caption(result: Backtest) -> str:
    caption = (
        "Skill is the share of a baseline's CRPS that the model removes, with its 95% interval, "
        "and p is the Diebold-Mariano test's, of no skill. Cover is by the randomised PIT."
    )
    if RAW_GUIDANCE_BASELINE not in result.baselines:
        return caption
    return (
        f"{caption} `record` is the hybrid without guidance, "
        f"and `guidance` is the raw runs.{_GUIDANCE_SKILL_CAPTION}"
    )


def format_verdict_headline(verdict: pd.DataFrame) -> str:
    """Describe the skill over the raw NWP mean, for temperature if there is one."""
    if (column := f"skill_{RAW_GUIDANCE_BASELINE}") not in verdict or verdict[column].isna().all():
        return ""
    rows = verdict.dropna(subset=column)
    is_temperature = rows["unit"].isin(["°C", "°F"]).to_numpy()
    row = rows.iloc[int(is_temperature.argmax())]
    change = f"{abs(row[column]):.0%} {'less' if row[column] >= 0 else 'more'}"
    return f"At your station, {row['variable']} has had {change} error than the weather models."


def format_backtest_heading(result: Backtest) -> str:
    forecast = result.primary_forecast
    stations = forecast.stations
    origins = forecast.origins
    subject = stations[0] if len(stations) == 1 else f"{len(stations)} stations"
    return (
        f"{subject}: {len(origins):,} origins from {forecast.grid.label(origins[0])} to "
        f"{forecast.grid.label(origins[-1])}, each up to "
        f"{format_duration(forecast.horizon * forecast.grid.step)} ahead"
    )


def format_score_rows(result: Backtest) -> dict[str, tuple[str, list[list[str]]]]:
    """Return, by variable, a caption and one row of formatted scores for each model."""
    comparisons = {
        (row.variable, row.model, row.baseline): row for row in result.significance().itertuples()
    }
    tables: dict[str, tuple[str, list[list[str]]]] = {}
    for row in result.scores().itertuples():
        cells = [
            row.model,
            *map(format_number, (row.mse, row.rmse, row.mae, row.crps)),
            format_percent(row.pit80) if result.forecasts[row.model].is_probabilistic else "",
            format_percent(row.accuracy),
        ]
        for baseline in _list_skill_baselines(result):
            if comparison := comparisons.get((row.variable, row.model, baseline)):
                cells += [
                    format_skill(comparison.skill, comparison.skill_low, comparison.skill_high),
                    format_p_value(comparison.p_value),
                ]
            else:
                cells += ["", ""]
        tolerance = f"{row.tolerance:.3g} {row.unit}".strip()
        caption = f"{row.n:,} forecasts scored; accurate means within {tolerance}"
        tables.setdefault(row.variable, (caption, []))[1].append(cells)
    return tables


def format_p_value(p_value: float, prefix: str = "") -> str:
    if np.isnan(p_value):
        return ""
    return "<0.01" if p_value < 0.005 else f"{prefix}{p_value:.2f}"


def format_skill(skill: float, low: float, high: float) -> str:
    """Format a skill and any interval in percent, as in "+8% (2 to 14)"."""
    if np.isnan(skill):
        return ""
    return format_percent(skill, "+") + (
        "" if np.isnan(low) else f" ({100 * low:z.0f} to {100 * high:z.0f})"
    )


def _describe_persistence(grid: Grid) -> str:
    if grid.is_monthly and grid.step < YEAR:
        return "the same month of the year before"
    return (
        "the last reading at the same time of day" if grid.rows_per_day > 1 else "the last reading"
    )


def format_verdict_caption(verdict: pd.DataFrame, grid: Grid) -> str:
    min_count = verdict["origins"].min()
    max_count = verdict["origins"].max()
    count_text = f"{max_count}" if min_count == max_count else f"{min_count} to {max_count}"
    caption = (
        f"How it did on {count_text} past forecasts, from {verdict['start'].min()} to "
        f"{verdict['end'].max()}, that chose none of its settings. Skill is the share of a simple "
        "forecast's error that it removes, with a 95% interval: persistence repeats "
        f"{_describe_persistence(grid)}, and climatology gives the normal."
    )
    if RAW_GUIDANCE_BASELINE in _list_verdict_baselines(verdict):
        return caption + _GUIDANCE_SKILL_CAPTION
    return caption


def format_verdict_rows(verdict: pd.DataFrame) -> list[list[str]]:
    return [
        [
            row["variable"],
            f"{float(f'{row.mae:.2g}'):g} {row['unit']}".strip(),
            format_percent(row["pit80"]),
            *(
                format_skill(*(row[f"skill_{name}{suffix}"] for suffix in ("", "_low", "_high")))
                for name in _list_verdict_baselines(verdict)
            ),
        ]
        for _, row in verdict.iterrows()
    ]
