"""The table of `Backtest.ranking` as text, for the terminal and the report."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from stationcast.evaluation.formatting import format_p_value
from stationcast.evaluation.results import ALL_VARIABLES_LABEL, Backtest

RANKING_HEADER = ["", "rank", "more error than the best", "p"]
BY_VARIABLE_CAPTION = (
    "Each figure is how much more error a model has than the best. A star marks p under 0.05."
)
_SIGNIFICANCE_LEVEL = 0.05


def _format_relative_error(row: Any) -> str:
    interval = f" ({100 * row.behind_low:z.1f} to {100 * row.behind_high:z.1f})"
    return f"{row.behind:+.1%}" + ("" if np.isnan(row.behind_low) else interval)


def format_ranking_rows(ranking: pd.DataFrame) -> list[list[str]]:
    """Format the `ranking` rows of one variable, under `RANKING_HEADER`."""
    return [
        [
            row.model,
            str(row.rank),
            _format_relative_error(row) if row.rank > 1 else "",
            format_p_value(row.p_value),
        ]
        for row in ranking.itertuples()
    ]


def format_ranking_caption(ranking: pd.DataFrame) -> str:
    metric = (
        "CRPS" if (ranking["measure"] == "crps").all() else "MAE, since one forecast has no range"
    )
    return (
        f"Error is the {metric}. Brackets hold its 95% interval, "
        "and p is the Diebold-Mariano test's "
        "against the best, with Holm's adjustment for testing several."
    )


def select_overall_ranking(ranking: pd.DataFrame) -> pd.DataFrame:
    """Select the rows for all variables together, or else those for the first variable."""
    names = ranking["variable"].tolist()
    return ranking[
        ranking["variable"] == (ALL_VARIABLES_LABEL if ALL_VARIABLES_LABEL in names else names[0])
    ]


def format_ranking_headline(result: Backtest, overall_ranking: pd.DataFrame) -> str:
    """Name the best model, and say whether it beats each other requested model significantly."""
    best_model = overall_ranking["model"].iloc[0]
    variable = overall_ranking["variable"].iloc[0]
    scope = "Over all the variables" if variable == ALL_VARIABLES_LABEL else f"For {variable}"
    sentences = [f"{scope}, {best_model} is best."]
    for row in overall_ranking[1:].itertuples():
        if row.model in result.models and not np.isnan(row.p_value):
            qualifier = (
                "significantly" if row.p_value < _SIGNIFICANCE_LEVEL else "not significantly"
            )
            p_text = format_p_value(row.p_value, "= ")
            sentences.append(f"It is {qualifier} better than {row.model} (p {p_text}).")
    return " ".join(sentences)


def format_ranking_by_variable(
    result: Backtest, ranking: pd.DataFrame
) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row for each variable with each requested model's excess error."""
    table_rows = []
    for variable, rows in ranking[ranking["variable"] != ALL_VARIABLES_LABEL].groupby(
        "variable", sort=False
    ):
        cells = {
            row.model: "best"
            if row.rank == 1
            else f"{row.behind:+.1%}{'*' if row.p_value < _SIGNIFICANCE_LEVEL else ' '}"
            for row in rows.itertuples()
        }
        table_rows.append([variable, *(cells.get(model, "") for model in result.models)])
    return ["", *result.models], table_rows
