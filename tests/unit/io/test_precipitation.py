"""Every form of rain column decodes to the original amounts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc

TIP_MM = 0.2


def simulate_rain(days=40, step="h", seed=0):
    start = pd.Timestamp("2023-05-20")
    times = pd.date_range(start, start + pd.Timedelta(days=days), freq=step, inclusive="left")
    rng = np.random.default_rng(seed)
    wetness = simulate_ar1(rng, len(times), 0.9, 0.44)
    depths = np.maximum(wetness - 1.2, 0) * rng.exponential(4, len(times))
    depths[:30] = 0
    return pd.Series((depths / TIP_MM).round() * TIP_MM, times)


def accumulate_by_period(rain, period):
    """Accumulate within each `period`. Midnight's reading ends the previous day."""
    return rain.groupby((rain.index - pd.Timedelta("1s")).to_period(period)).cumsum()


def accumulate_by_event(rain):
    return rain.groupby((rain.rolling(24, 1).sum() < 1e-6).cumsum()).cumsum()


def make_table(**columns):
    table = pd.DataFrame(columns).round(4).rename_axis("time").reset_index()
    step = table.time[1] - table.time[0]
    return table.assign(
        temperature=make_weather_table(len(table), step, start=table.time[0]).temperature
    )


def get_amounts(observations):
    (rain,) = (
        variable.name for variable in observations.variables if variable.kind == "precipitation"
    )
    return observations.select(variables=[rain]).in_units("metric").accepted_values.ravel()


FORM_ENCODERS = {
    "amount": lambda rain: rain,
    "daily": lambda rain: accumulate_by_period(rain, "D"),
    "daily from nine": lambda rain: accumulate_by_period(rain.shift(-9, "h"), "D").shift(9, "h"),
    "weekly": lambda rain: accumulate_by_period(rain, "W"),
    "monthly": lambda rain: accumulate_by_period(rain, "M"),
    "event": accumulate_by_event,
    "lifetime": lambda rain: 1520.4 + rain.cumsum(),
    "rolling day": lambda rain: rain.rolling("24h").sum(),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", ["h", "10min"])
@pytest.mark.parametrize("form", FORM_ENCODERS)
def test_form_is_inferred_without_header_hint(form, step, seed):
    rain = simulate_rain(step=step, seed=seed)
    actual = get_amounts(sc.read(make_table(rain=FORM_ENCODERS[form](rain))))
    # Rain that equals the total just before a reset cannot be told from a dip.
    assert np.abs(actual - rain.to_numpy())[1:].sum() <= (1.1 if form == "event" else 0.01)


@pytest.mark.parametrize("seed", range(40))
def test_amounts_are_not_classified_as_counter(seed):
    step, count = [("h", 100), ("6h", 60), ("D", 25), ("10min", 400)][seed % 4]
    table = make_weather_table(count, step, seed)
    assert_allclose(get_amounts(sc.read(table)), table.rain)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("Rain Rate (mm/h)", 6),
        ("rainRate", 6),
        ("Hourly Rain (in/hr)", 6 / 25.4),
        ("precip (mm/day)", 144),
    ],
)
def test_rate_converts_to_amount(name, factor):
    rain = simulate_rain(5, "10min")
    assert_allclose(get_amounts(sc.read(make_table(**{name: rain * factor}))), rain, atol=1e-2)


@pytest.mark.parametrize(("keyword", "factor"), [("amount", None), ("rate", 1 / 6)])
def test_stated_form_overrides_inference(keyword, factor):
    counts = accumulate_by_period(simulate_rain(20, "10min"), "D")
    actual = get_amounts(sc.read(make_table(rain=counts), columns={"rain": keyword}))
    assert_allclose(actual, counts * (factor or 1), atol=1e-3)


def test_counter_survives_wraparound_dips_and_manual_reset():
    rain = simulate_rain()
    counter = (400 + rain.cumsum()) % 409.6
    dry_rows = np.flatnonzero(rain.rolling(3, center=True).sum() < 1e-6)
    counter.iloc[dry_rows[300]], counter.iloc[dry_rows[400]] = (
        0,
        counter.iloc[dry_rows[400]] - TIP_MM,
    )
    counter.iloc[dry_rows[500] :] -= counter.iloc[dry_rows[500]]
    actual = get_amounts(sc.read(make_table(rain=counter)))
    assert np.nanmax(actual) == pytest.approx(rain.max())
    assert np.nansum(actual) == pytest.approx(rain.sum(), rel=0.05)


def test_redundant_rain_columns_decode_to_one_variable():
    rain = simulate_rain()
    columns = {
        "Rain Rate(mm/Hr)": (rain * 1.3).round(1),
        "Event(mm) Rain": accumulate_by_event(rain),
        "Daily Rain(mm)": accumulate_by_period(rain, "D"),
        "Weekly Rain(mm)": accumulate_by_period(rain, "W"),
        "Monthly Rain(mm)": accumulate_by_period(rain, "M"),
        "Yearly Rain(mm)": 300 + rain.cumsum(),
    }
    observations = sc.read(make_table(**columns), step="1d")
    assert np.nansum(get_amounts(observations)) == pytest.approx(
        rain.sum(), abs=rain[-23:].sum() + 1e-3
    )
    assert all(name in " ".join([*observations.notes, *observations.names]) for name in columns)


def test_counter_total_spans_gap():
    rain = simulate_rain()
    table = make_table(rain=100 + rain.cumsum())
    wettest_row = int(rain.to_numpy().argmax())
    table = table.drop(range(wettest_row - 2, wettest_row + 1))
    cleaned = sc.clean(sc.read(table)).to_frame().query("variable == 'rain'")
    assert cleaned.value[1:].sum() == pytest.approx(rain.sum(), abs=1e-3)
    days = get_amounts(sc.read(table, step="1d"))
    expected = rain.resample("D", closed="right").sum()
    assert np.nanmax(days) == pytest.approx(expected.max(), abs=1e-3)


def test_imputed_day_is_at_least_measured_amount():
    rain = simulate_rain()
    rain["2023-06-10 03:00"], rain["2023-06-10 06:00":"2023-06-10 20:00"] = 80, np.nan
    cleaned = sc.clean(sc.read(make_table(rain=rain), step="1d")).to_frame()
    assert cleaned.query("variable == 'rain'").set_index("time").value["2023-06-10"] >= 80


@pytest.mark.parametrize(
    "name", ["precipprob", "Chance of rain (%)", "precipitation_probability", "PoP"]
)
def test_probability_column_is_not_rain(name):
    rain = simulate_rain(10)
    observations = sc.read(make_table(rain=rain, **{name: (rain > 0) * 70 + 10}))
    assert_allclose(get_amounts(observations), rain, atol=1e-3)
    assert name not in set(sc.forecast(observations, "persistence").to_frame().variable)


@pytest.mark.parametrize("form", ["daily", "lifetime"])
def test_counter_continues_through_single_row_updates(form, tmp_path):
    rain = simulate_rain()
    table, wettest_row = (
        make_table(rain=FORM_ENCODERS[form](rain)),
        600 + int(rain[600:].to_numpy().argmax()),
    )
    sc.fit(sc.read(table[: wettest_row - 2]), "persistence", verify=False).save(tmp_path / "model")
    for row in range(wettest_row - 2, wettest_row + 2):
        fitted = sc.load(tmp_path / "model")
        fitted.update(sc.read(table[row : row + 1], like=fitted)).save(tmp_path / "model")
    actual = get_amounts(sc.load(tmp_path / "model").groups[0].observations)
    assert_allclose(actual[-4:], rain[wettest_row - 2 : wettest_row + 2], atol=1e-3)


def test_daily_counter_is_detected_from_one_shower():
    rain = simulate_rain(5) * 0
    rain["2023-05-22 17:00":"2023-05-22 19:00"] = 1.2, 3.4, 0.2
    assert_allclose(
        get_amounts(sc.read(make_table(rain=accumulate_by_period(rain, "D")))), rain, atol=1e-3
    )


def test_counter_is_detected_from_one_storm():
    rain = simulate_rain(5) * 0
    rain["2023-05-22 12:00":"2023-05-22 23:00"] = (
        4,
        7.6,
        5.4,
        5.6,
        0.6,
        0.2,
        1.2,
        7,
        1.4,
        0.2,
        1.6,
        2,
    )
    assert_allclose(
        get_amounts(sc.read(make_table(rain=accumulate_by_period(rain, "D")))), rain, atol=1e-3
    )


def test_disaggregated_totals_remain_amounts():
    rain = simulate_rain(10).resample("6h").transform("mean")
    assert_allclose(get_amounts(sc.read(make_table(rain=rain))), rain, atol=1e-3)
