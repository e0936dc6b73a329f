"""However a known series is split into files, steps and counters, its total is recovered."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings, strategies as st
from numpy.testing import assert_allclose

import stationcast as sc
from stationcast.io.precipitation.decoding import decode_from_training_rows

ROWS_PER_DAY = 144
DAY_COUNT = 14
TIMES = pd.date_range("2023-05-20 00:10", periods=ROWS_PER_DAY * DAY_COUNT, freq="10min")
COLUMN_NAMES = {
    "amount": "rain (mm)",
    "rate": "rain rate (mm/h)",
    "daily": "daily rain (mm)",
    "monthly": "monthly rain (mm)",
    "lifetime": "accumulated rain (mm)",
    "rolling": "rain 24h (mm)",
}
# Shrinking is disabled, because each example reads files and fits a model.
SETTINGS = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
SEEDS = st.integers(0, 10_000)
FORMS = st.sampled_from(list(COLUMN_NAMES))
STEPS = st.sampled_from([None, "1h", "3h", "1d"])


def make_rain(seed):
    """Return showers in tips of 0.2 mm, with the first and last hours dry."""
    rng = np.random.default_rng(seed)
    tips = np.zeros(len(TIMES))
    for start in rng.integers(20, len(TIMES) - 80, 14):
        length = rng.integers(3, 50)
        tips[start : start + length] += rng.poisson(rng.uniform(0.5, 4), length)
    return pd.Series(0.2 * tips, TIMES)


def accumulate_by_period(rain, period):
    return rain.groupby((rain.index - pd.Timedelta("1s")).to_period(period)).cumsum()


def make_table(rain, form, is_logged=None):
    """Write `rain` in a form, at the rows where `is_logged` is true."""
    is_logged = np.ones(len(rain), bool) if is_logged is None else is_logged
    totals = rain.cumsum()[is_logged]
    amounts = totals.diff().fillna(totals.iloc[0])
    hours = totals.index.to_series().diff().bfill() / pd.Timedelta("1h")
    values = {
        "amount": amounts,
        "rate": amounts / hours,
        "daily": accumulate_by_period(rain, "D"),
        "monthly": accumulate_by_period(rain, "M"),
        "lifetime": 1212.4 + totals,
        "rolling": rain.rolling("24h").sum(),
    }[form][totals.index]
    day_phase = 2 * np.pi * (values.index.hour + values.index.minute / 60 - 15) / 24
    temperature = 15 + 5 * np.cos(day_phase) + np.sin(np.arange(len(TIMES))[is_logged] / 97)
    return pd.DataFrame(
        {
            "time": values.index,
            "temperature (°C)": temperature,
            COLUMN_NAMES[form]: values.round(6).abs(),
        }
    ).reset_index(drop=True)


def split_table(table, row_indices):
    return [table[first:stop] for first, stop in pairwise([0, *sorted(row_indices), len(table)])]


def get_rain_index(observations):
    (index,) = (
        index
        for index, variable in enumerate(observations.variables)
        if variable.kind == "precipitation" and not variable.exclusion_reason
    )
    return index


def sum_rain(observations):
    return np.nansum(observations.values[..., get_rain_index(observations)])


def sum_cleaned_rain(observations):
    return np.nansum(sc.clean(observations).values[..., get_rain_index(observations)])


def get_readings(observations):
    return observations.get_accepted_values(get_rain_index(observations))[0]


@SETTINGS
@given(SEEDS, FORMS, STEPS, st.sets(st.integers(1, len(TIMES) - 1), max_size=5), st.booleans())
def test_split_files_give_every_reading(seed, form, step, cuts, is_reversed):
    rain = make_rain(seed)
    files = split_table(make_table(rain, form), cuts)
    actual = sc.read(files[::-1] if is_reversed else files, step=step)
    expected = sc.read(make_table(rain, "amount"), step=step)
    assert_allclose(get_readings(actual)[1:], get_readings(expected)[1:], atol=1e-5)
    assert sum_rain(actual) == pytest.approx(rain.sum())


@SETTINGS
@given(SEEDS, FORMS, STEPS, st.sampled_from([2, 3, 6]), st.integers(2, 12), st.booleans())
def test_logging_interval_change_conserves_total(seed, form, step, stride, day, is_decrease):
    rain = make_rain(seed)
    rows = np.arange(len(TIMES))
    is_logged = ((rows < day * ROWS_PER_DAY) != is_decrease) | (rows % stride == stride - 1)
    observations = sc.read(make_table(rain, form, is_logged), step=step)
    assert sum_rain(observations) == pytest.approx(rain.sum())


@settings(SETTINGS, max_examples=25)
@given(SEEDS, STEPS, st.lists(st.tuples(st.integers(20, 1700), st.integers(1, 200)), max_size=4))
@example(1523, "1d", [(450, 134), (681, 100), (1700, 121)])  # too few whole days for a model
def test_clean_conserves_counter_total_over_gaps(seed, step, gaps):
    rain = make_rain(seed)
    is_logged = np.ones(len(TIMES), bool)
    for start, length in gaps:
        is_logged[start : start + length] = False
    observations = sc.read(make_table(rain, "lifetime", is_logged), step=step)
    assert sum_cleaned_rain(observations) == pytest.approx(rain.sum(), abs=0.3)
    readings, expected = (
        get_readings(observations),
        get_readings(sc.read(make_table(rain, "amount"), step=step)),
    )
    if step is None:
        assert_allclose(readings[~np.isnan(readings)], expected[~np.isnan(readings)], atol=1e-5)


@SETTINGS
@given(
    SEEDS,
    FORMS,
    STEPS,
    st.sets(st.integers(11 * ROWS_PER_DAY, len(TIMES) - 1), min_size=1, max_size=5),
    st.sampled_from(["plain", "like", "step"]),
    st.integers(0, 3),
)
def test_updates_of_saved_model_equal_one_read(
    tmp_path_factory, seed, form, step, cuts, mode, overlap
):
    table = make_table(make_rain(seed), form)
    path = tmp_path_factory.mktemp("model") / "model"
    first, *updates = split_table(table, cuts)
    sc.fit(sc.read(first, step=step), "persistence", horizon=2, verify=False).save(path)
    for update in updates:
        fitted = sc.load(path)
        rows = table.loc[update.index[0] - overlap : update.index[-1]]
        options = {"plain": {}, "like": {"like": fitted}, "step": {"like": fitted, "step": step}}[
            mode
        ]
        fitted.update(sc.read(rows, **options)).save(path)
    actual, expected = sc.load(path).groups[0].observations, sc.read(table, step=step)
    assert actual.grid == expected.grid
    assert_allclose(
        actual.accepted_values,
        expected.select_names(actual.stations, actual.names).accepted_values,
        atol=1e-5,
    )


@settings(SETTINGS, max_examples=30)
@given(SEEDS, STEPS, st.integers(11 * ROWS_PER_DAY, 1800), st.integers(2, 150))
def test_late_rows_replace_their_gap_total(seed, step, start, length):
    rain = make_rain(seed)
    table = make_table(rain, "lifetime")
    first, late, last = split_table(table, [start, start + length])
    fitted = sc.fit(sc.read(first, step=step), "persistence", horizon=2, verify=False)
    for rows in (last, late, last):
        fitted = fitted.update(sc.read(rows, like=fitted))
        assert sum_rain(fitted.groups[0].observations) == pytest.approx(rain.sum())


@SETTINGS
@given(SEEDS, FORMS, STEPS, st.integers(300, 1900), st.integers(0, 100), st.integers(2, 6))
def test_appended_rows_do_not_change_earlier_readings(seed, form, step, row_count, gap, day_count):
    is_logged = np.ones(len(TIMES), bool)
    is_logged[row_count - gap // 2 : row_count + gap // 2] = False
    table = make_table(make_rain(seed), form, is_logged).set_axis(
        ["time", "temperature", "rain (mm)"], axis=1
    )
    table["time"] = table["time"].dt.tz_localize("UTC")
    short_table = table[table["time"] <= TIMES[row_count].tz_localize("UTC")]
    overrides = {"rain (mm)": "rate"} if form == "rate" else {}
    short, long = (
        sc.read(rows, step=step, timezone="UTC", columns=overrides) for rows in (short_table, table)
    )
    training_row_count = min(day_count * short.grid.rows_per_day, short.grid.length - 1)
    short, long = (
        decode_from_training_rows(observations, training_row_count)
        for observations in (short, long)
    )
    assert_allclose(get_readings(short)[:-1], get_readings(long)[: short.grid.length - 1])


def test_backtest_infers_form_from_training_rows():
    rain = make_rain(0)
    rain.iloc[: 5 * ROWS_PER_DAY] = 0
    rain.iloc[5 * ROWS_PER_DAY + 141 : 6 * ROWS_PER_DAY] = 0.4
    table = make_table(rain, "daily").rename(columns={"daily rain (mm)": "rain"})
    tables = table[: 6 * ROWS_PER_DAY], table
    tables = [
        rows.assign(rain=rows["rain"].where(rows.index >= 5 * ROWS_PER_DAY + 141, 0))
        for rows in tables
    ]
    short, long = (
        sc.backtest(
            sc.read(rows),
            "persistence",
            horizon=1,
            every=1,
            train_until="2023-05-24",
            variables="rain",
        )
        for rows in tables
    )
    short_means, long_means = (
        result.to_frame().query("model == 'persistence'").set_index("origin")[["mean", "observed"]]
        for result in (short, long)
    )
    assert short_means["observed"].max() > 0
    assert_allclose(short_means, long_means.loc[short_means.index])
    assert "rain_form" in {note.kind for note in long.notes}


@pytest.mark.parametrize("constant", [0, 6000])
@pytest.mark.parametrize("form", ["amount", "daily", "rate"])
def test_selects_working_column(form, constant):
    rain = make_rain(1)
    observations = sc.read(make_table(rain, form).assign(**{"Yearly Rain (mm)": constant}))
    assert observations.names[get_rain_index(observations)] == COLUMN_NAMES[form]
    assert sum_rain(observations) == pytest.approx(rain.sum())
    assert any("Yearly Rain" in note for note in observations.notes if note.kind == "rain")


def test_sets_aside_constant_amount_column():
    rain = make_rain(1)
    observations = sc.read(
        make_table(rain * 0, "amount").assign(**{"piezo rain (mm)": rain.to_numpy()})
    )
    assert observations.names[get_rain_index(observations)] == "piezo rain (mm)"


@pytest.mark.parametrize("is_update", [False, True])
def test_fails_over_when_counter_saturates(is_update):
    rain = make_rain(2)
    table = make_table(rain, "daily")
    table["Total Rain (mm)"] = (500 + rain.cumsum()).round(4).to_numpy()
    table.loc[900:, "Total Rain (mm)"] = table.loc[900, "Total Rain (mm)"]
    observations = sc.read(table)
    if is_update:
        first, *updates = split_table(table, range(800, len(table), 100))
        fitted = sc.fit(sc.read(first), "persistence", horizon=2, verify=False)
        for rows in updates:
            fitted = fitted.update(sc.read(rows))
        observations = fitted.groups[0].observations
    assert rain[901:].sum() > 20
    assert sum_rain(observations) == pytest.approx(rain.sum())


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("glitch", [0, 3.2, 400, 9999, "+40"])
@pytest.mark.parametrize("is_wet", [False, True])
def test_counter_glitch_adds_no_rain(glitch, length, is_wet):
    rain = make_rain(3)
    table = make_table(rain, "lifetime")
    name = COLUMN_NAMES["lifetime"]
    row = (
        int(rain.argmax())
        if is_wet
        else int(np.flatnonzero(rain.rolling(9, center=True).sum() < 1e-6)[500])
    )
    table.loc[row : row + length - 1, name] = (
        table.loc[row, name] + 40 if glitch == "+40" else glitch
    )
    observations = sc.read(table)
    assert sum_cleaned_rain(observations) == pytest.approx(rain.sum(), abs=0.01)
    assert np.nanmin(sc.clean(observations).values[..., 1]) >= 0


@pytest.mark.parametrize("modulus", [655.36, 1000, 6553.6])
def test_counter_wraparound_conserves_total(modulus):
    rain = make_rain(4)
    counts = (modulus - rain[: rain.idxmax()].sum() + 0.5 + rain.cumsum()) % modulus
    table = make_table(rain, "amount").assign(**{"rain (mm)": counts.round(4).to_numpy()})
    assert sum_rain(sc.read(table)) == pytest.approx(rain.sum())


@pytest.mark.parametrize("placeholder", [0, np.nan])
def test_counter_that_begins_in_mid_file_adds_no_rain(placeholder):
    rain = make_rain(5)
    table = make_table(rain, "amount").assign(
        **{"rain (mm)": (112 + rain.cumsum()).round(4).to_numpy()}
    )
    table.loc[:499, "rain (mm)"] = placeholder
    assert sum_rain(sc.read(table)) == pytest.approx(rain[501:].sum())


@pytest.mark.parametrize(
    "forms", [("amount", "daily"), ("daily", "amount"), ("amount", "lifetime")]
)
def test_form_may_change_between_files_only(forms):
    rain = make_rain(6)
    rain.iloc[7 * ROWS_PER_DAY] = 0
    earlier, later = (
        make_table(rain, form).set_axis(["time", "temperature", "rain"], axis=1) for form in forms
    )
    files = [earlier[: 7 * ROWS_PER_DAY], later[7 * ROWS_PER_DAY :]]
    assert sum_rain(sc.read(files)) == pytest.approx(rain.sum())
    fitted = sc.fit(sc.read(files[0]), "persistence", horizon=2, verify=False)
    assert sum_rain(fitted.update(sc.read(files[1])).groups[0].observations) == pytest.approx(
        rain.sum()
    )
    with pytest.raises(sc.InputError) as error:
        sc.forecast(sc.read(pd.concat(files)), "persistence")
    assert error.value.kind == "ambiguous"
    assert sc.read(pd.concat(files), columns={"rain": "amount"}).variables[1].derived_from == ""


def test_blank_cells_are_gaps_and_not_a_longer_interval():
    table = make_table(make_rain(7), "amount")
    table.loc[500:540:2, "rain (mm)"] = np.nan
    assert_allclose(get_readings(sc.read(table)), table["rain (mm)"])


def test_asks_when_amounts_and_counter_are_both_plausible():
    table = pd.DataFrame(
        {"time": TIMES[:28], "rain (mm)": [0] * 20 + [1.2] * 2 + [3.0] * 3 + [3.4] * 3}
    )
    with pytest.raises(sc.InputError) as error:
        sc.forecast(sc.read(table), "persistence", horizon=2)
    assert error.value.kind == "ambiguous"
    assert [option.value[1] for option in error.value.note.options] == ["amount", "counter"]
    assert sum_rain(sc.read(table, columns={"rain (mm)": "counter"})) == pytest.approx(3.4)


def test_rolling_total_continues_through_long_wet_spell():
    rain = make_rain(8)
    rain.iloc[600:] += 0.2 * (np.arange(len(rain) - 600) % 3)
    table = make_table(rain, "rolling")
    fitted = sc.fit(sc.read(table[:1800]), "persistence", horizon=2, verify=False)
    observations = fitted.update(sc.read(table[1800:], like=fitted)).groups[0].observations
    assert_allclose(get_readings(observations), rain, atol=1e-5)


@pytest.mark.parametrize("earlier_form", ["rate", "daily"])
def test_other_column_supplies_earlier_file(earlier_form):
    rain = make_rain(9)
    observations = sc.read(
        [make_table(rain, earlier_form)[:1000], make_table(rain, "amount")[1000:]]
    )
    assert_allclose(get_readings(observations), rain, atol=1e-5)
    assert any("comes from" in note for note in observations.notes)


def test_each_station_continues_its_own_counter():
    rains = {"A": make_rain(10), "B": make_rain(11)}
    tables = [make_table(rain, "lifetime").assign(station=name) for name, rain in rains.items()]
    first, *updates = split_table(pd.concat(tables).sort_values("time"), [3002, 3500])
    fitted = sc.fit(sc.read(first, step="1h"), "persistence", horizon=2, verify=False)
    for rows in updates:
        fitted = fitted.update(sc.read(rows))
    totals = {
        name: sum_rain(group.observations.select(name))
        for group in fitted.groups
        for name in group.stations
    }
    assert totals == pytest.approx({name: rain.sum() for name, rain in rains.items()})


def test_hourly_dropouts_differ_from_longer_interval():
    rain = make_rain(12)
    rows = np.arange(len(TIMES))
    hourly = make_table(rain, "amount", rows % 6 == 5)
    hourly_with_gaps = hourly.drop(range(101, 111, 2))
    assert_allclose(
        get_readings(sc.read(hourly_with_gaps))[hourly_with_gaps.index],
        hourly_with_gaps["rain (mm)"],
    )
    changed = make_table(rain, "amount", (rows % 18 == 17) | ((rows % 6 == 5) & (rows < 1296)))
    assert sum_cleaned_rain(sc.read(changed)) == pytest.approx(rain.sum())
