"""The public `clean` and its result."""

from stationcast.api.facade import PublicObject, wrap_result
from stationcast.qc import cleaning


class Cleaned(PublicObject, cleaning.Cleaned):
    """Station × time × variable observations with their QC flags and imputed values.

    Attributes
    ----------
    checked : Observations
        The observations without the values that quality control removed.

    Examples
    --------
    >>> sc.clean(sc.sample()).summary()
    """


clean = wrap_result(Cleaned, cleaning.clean)
