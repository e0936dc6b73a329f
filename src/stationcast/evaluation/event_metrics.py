"""Scores of the table that `Backtest.events` returns."""

from itertools import pairwise

import numpy as np
import pandas as pd

from stationcast.evaluation.metrics import compute_coverage
from stationcast.numerics.quantiles import unwrap_angles

_PROBABILITY_BIN_EDGES = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1])


def event_scores(events: pd.DataFrame) -> pd.DataFrame:
    """Score each model's event forecasts.

    Parameters
    ----------
    events : pandas.DataFrame
        The result of `Backtest.events`.

    Returns
    -------
    pandas.DataFrame
        One row for each event and model. A binary event has its `brier` score, mean((p − o)²),
        and `skill_climatology`. A quantity has its median's `mae` and its `cover80`.

    Examples
    --------
    >>> sc.event_scores(sc.backtest(sc.sample(), "arima").events("temp_min<0"))
    """
    rows = events.dropna(subset="observed")
    is_circular = (rows["unit"] == "°").to_numpy()
    low, median, high, observed = (
        unwrap_angles(rows[name].to_numpy(), rows["q50"].to_numpy(), is_circular)
        for name in ("q10", "q50", "q90", "observed")
    )
    groups = rows.assign(
        brier=(rows["probability"] - rows["observed"]) ** 2,
        mae=np.abs(median - observed),
        cover80=compute_coverage(low, high, observed),
    ).groupby(["event", "model"], sort=False)
    scores = groups[["observed", "brier", "mae", "cover80"]].mean()
    scores = scores.rename(columns={"observed": "mean_observed"})
    is_climatology = scores.index.get_level_values("model") == "climatology"
    reference_brier = scores["brier"].where(is_climatology).groupby("event").transform("max")
    skill = 1 - scores["brier"] / reference_brier.where(reference_brier > 0)
    scores.insert(2, "skill_climatology", skill)
    scores.insert(0, "n", groups.size())
    return scores.reset_index()


def reliability(events: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each binary event's observed frequency against its forecast probability.

    Parameters
    ----------
    events : pandas.DataFrame
        The result of `Backtest.events`.

    Returns
    -------
    pandas.DataFrame
        One row for each event, model and probability bin (`said`), with the case count `n`, the
        mean forecast `probability` and the observed frequency (`happened`).

    Examples
    --------
    >>> sc.reliability(sc.backtest(sc.sample(), "arima").events("temp_min<0"))
    """
    rows = events.dropna(subset=["observed", "probability"])
    labels = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(_PROBABILITY_BIN_EDGES)]
    bins = pd.cut(rows["probability"], _PROBABILITY_BIN_EDGES, labels=labels, include_lowest=True)
    groups = rows.groupby(["event", "model", bins.rename("said")], observed=True)
    return groups.agg(
        n=("observed", "size"), probability=("probability", "mean"), happened=("observed", "mean")
    ).reset_index()
