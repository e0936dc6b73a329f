"""The sample observations that ship with the package."""

from pathlib import Path

from stationcast.api.fit import forecast
from stationcast.api.forecast import Forecast
from stationcast.api.observations import Observations, read

SAMPLE_PATH = Path(__file__).parents[1] / "sample" / "seattle.csv"
SAMPLE_CREDIT = (
    "Sample: Seattle, 2012 to 2015, recorded by NOAA (public domain), through vega-datasets."
)


def sample() -> Observations:
    """Read four years of Seattle's daily weather, recorded by NOAA.

    Returns
    -------
    Observations
        On the axes station × time × variable, with one station.

    Examples
    --------
    >>> sc.sample().to_frame()
    """
    return read(SAMPLE_PATH)


def demo() -> Forecast:
    """Forecast the week after the sample ends, with the hybrid.

    Returns
    -------
    Forecast
        On the axes station × origin × lead × variable, with one station and one origin.

    Examples
    --------
    >>> sc.demo().plot()
    """
    return forecast(sample())
