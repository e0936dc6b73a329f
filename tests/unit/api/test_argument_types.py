"""The public calls' checks of their first argument."""

import pandas as pd
import pytest

import stationcast as sc


@pytest.mark.parametrize("call", [sc.forecast, sc.fit, sc.backtest, sc.tune, sc.clean, sc.explore])
@pytest.mark.parametrize("source", ["station.csv", pd.DataFrame()], ids=["path", "frame"])
def test_api_calls_reject_unread_source(call, source):
    with pytest.raises(sc.InputError, match="read") as raised:
        call(source)
    assert raised.value.kind == "bad_option"
