"""What `stationcast forecast FILE --model arima` does, as a statsforecast user would write it."""

import sys

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoARIMA
from utilsforecast.feature_engineering import fourier

table = pd.read_csv(sys.argv[1], parse_dates=["time"]).drop(columns="station").set_index("time")
table = table.interpolate(limit_direction="both").rename_axis("ds").reset_index()
long_table = table.melt("ds", var_name="unique_id", value_name="y")
past, future = fourier(long_table, freq="D", season_length=365, k=2, h=7)
if "--no-harmonics" in sys.argv:
    past, future = long_table, None
print(StatsForecast([AutoARIMA()], freq="D").forecast(7, past, future, level=[80, 90]))
