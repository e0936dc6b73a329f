"""The report's amounts of rain, given that there is any."""

import re

from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.report.forecast_tables import build_station_tables


def test_report_shows_conditional_amount_of_baseline():
    """Persistence repeats the last amount as its mean, however small its probability is."""
    table = make_weather_table(1500, "h")[["time", "rain"]]
    table.loc[1499, "rain"] = table.rain.max()
    forecast = sc.forecast(sc.read(table), "persistence", verify=False)
    amounts = re.findall(r"if so, ([\d.]+)", str(build_station_tables(forecast, 0, "")))
    assert len(amounts) == 24 and max(map(float, amounts)) <= table.rain.max()
