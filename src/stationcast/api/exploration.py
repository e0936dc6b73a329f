"""The public `explore` and its result."""

from stationcast.api.facade import PublicObject, wrap_result
from stationcast.diagnostics import exploration


class Exploration(PublicObject, exploration.Exploration):
    """Gaps, seasonality, stationarity, trends and correlations, as tables.

    Each table is an attribute that holds a `pandas.DataFrame`.

    Examples
    --------
    >>> sc.explore(sc.sample()).stationarity
    """


explore = wrap_result(Exploration, exploration.explore)
