"""Changes of form across updates, blank dry weather, dropouts and spikes give the right total."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stationcast as sc
from stationcast.data.flags import Flag

TIMES = pd.date_range("2023-06-01 00:10", periods=13 * 144, freq="10min")
RAIN_NAME = "rain (mm)"
CHANGE_ROW = 11 * 144 + 100


def make_rain():
    """Return a shower every 15 hours, in tips of 0.2 mm. One spans `CHANGE_ROW`."""
    rng = np.random.default_rng(0)
    tips = np.zeros(len(TIMES))
    for start in range(CHANGE_ROW % 90 - 6, len(TIMES) - 60, 90):
        length = rng.integers(10, 20)
        tips[start : start + length] = rng.poisson(2.5, length)
    return pd.Series(0.2 * tips, TIMES)


RAIN = make_rain()
FORMS = {
    "amount": RAIN,
    "daily": RAIN.groupby((TIMES - pd.Timedelta("1s")).date).cumsum(),
    "lifetime": 400 + RAIN.cumsum(),
}


def make_table(values, name=RAIN_NAME):
    temperatures = 15 + 5 * np.sin(np.arange(len(TIMES)) * 2 * np.pi / 144 - 2)
    table = pd.DataFrame({"temperature (°C)": temperatures, name: values}, TIMES)
    return table.round(4).rename_axis("time").reset_index()


def fit_persistence(table, **options):
    return sc.fit(sc.read(table, **options), "persistence", horizon=2, verify=False)


def sum_cleaned_rain(observations):
    return sc.clean(observations).to_frame().query("unit == 'mm'")["value"].sum()


def get_rain_notes(notes):
    return [note for note in notes if note.kind == "rain"]


def update_in_parts(fitted, table, row_count, path, first_row=CHANGE_ROW):
    """Update with `row_count` rows at a time. A file that raises a question joins the next one."""
    notes = []
    for _, stop in pairwise([*range(first_row, len(table), row_count), len(table)]):
        try:
            fitted = fitted.update(sc.read(table[first_row:stop], like=fitted))
        except sc.InputError as error:
            assert error.kind == "ambiguous"
            continue
        first_row = stop
        notes += fitted.forecast().notes
        fitted.save(path)
        fitted = sc.load(path)
    return fitted, notes


@pytest.mark.parametrize(
    ("earlier_form", "later_form", "row_count", "step"),
    [
        ("amount", "daily", 60, "1h"),
        ("amount", "daily", 4, None),
        ("amount", "daily", 18, "1d"),
        ("amount", "lifetime", 12, "1h"),
        ("amount", "lifetime", 2, "1h"),
        ("daily", "amount", 12, "1h"),
        ("lifetime", "amount", 30, None),
    ],
)
def test_short_updates_reveal_form_change(tmp_path, earlier_form, later_form, row_count, step):
    stop = CHANGE_ROW + 38 if row_count < 10 else len(TIMES)
    fitted = fit_persistence(make_table(FORMS[earlier_form])[:CHANGE_ROW], step=step)
    table = make_table(FORMS[later_form])[:stop]
    fitted, notes = update_in_parts(fitted, table, row_count, tmp_path / "model")
    expected = RAIN[:stop].sum()
    if later_form == "lifetime":  # its first count is only a starting level
        expected -= RAIN.iloc[CHANGE_ROW]
    assert np.nansum(fitted.groups[0].observations.values[..., 1]) == pytest.approx(expected)
    assert get_rain_notes(notes)


@pytest.mark.parametrize("form", FORMS)
def test_short_updates_keep_unchanged_form(tmp_path, form):
    table = make_table(FORMS[form])
    fitted, _ = update_in_parts(fit_persistence(table[:CHANGE_ROW]), table, 40, tmp_path / "model")
    assert_allclose(fitted.groups[0].observations.values[0, 1:, 1], RAIN[1:], atol=1e-6)


def test_change_to_counter_includes_earlier_update_with_light_rain(tmp_path):
    rain = RAIN * (np.arange(len(TIMES)) < 1500)
    rain["2023-06-12 23:20"] = 0.2
    rain["2023-06-13 09:00":"2023-06-13 09:20"] = 2.0
    counts = rain.groupby((TIMES - pd.Timedelta("1s")).date).cumsum()
    fitted = fit_persistence(make_table(rain)[:CHANGE_ROW])
    fitted, _ = update_in_parts(fitted, make_table(counts), 60, tmp_path / "model")
    assert_allclose(fitted.groups[0].observations.values[0, :, 1], rain, atol=1e-6)


def test_update_asks_when_counter_is_only_plausible():
    table = make_table(RAIN * (np.arange(len(TIMES)) < 1200))
    table.loc[1400:1409, RAIN_NAME] = [0.2, 0.6, *[3.0] * 8]
    fitted = fit_persistence(table[:1390])
    with pytest.raises(sc.InputError) as error:
        fitted.update(sc.read(table[1390:1410], like=fitted))
    assert error.value.kind == "ambiguous"
    for option, expected in zip(error.value.note.options, (24.8, 3.0), strict=True):
        update = sc.read(table[1390:1410], like=fitted, columns=dict([option.value]))
        values = fitted.update(update).groups[0].observations.values
        assert values[0, 1390:, 1].sum() == pytest.approx(expected)


@pytest.mark.parametrize(("form", "step"), [("amount", None), ("amount", "1d"), ("daily", None)])
def test_blank_dry_weather_raises_question_that_option_answers(form, step):
    rain = RAIN * (TIMES.day % 3 == 1)
    values = rain if form == "amount" else rain.groupby(TIMES.date).cumsum()
    table = make_table(values.where(values > 0))
    with pytest.raises(sc.InputError) as error:
        sc.clean(sc.read(table, step=step))
    assert error.value.kind == "ambiguous"
    dry_option, gap_option = error.value.note.options
    observations = sc.read(table, step=step, columns=dict([dry_option.value]))
    assert sum_cleaned_rain(observations) == pytest.approx(rain.sum())
    sc.clean(sc.read(table, step=step, columns=dict([gap_option.value])))


def test_blank_is_dry_applies_to_update_but_not_to_outage():
    table = make_table(RAIN.where(RAIN > 0))
    table.loc[1000:1009, ["temperature (°C)", RAIN_NAME]] = np.nan
    fitted = fit_persistence(table[:-30], columns={RAIN_NAME: "blank_is_dry"})
    fitted = fitted.update(sc.read(table[-30:], like=fitted))
    expected = RAIN.where(table["temperature (°C)"].notna().to_numpy())
    assert_allclose(fitted.groups[0].observations.accepted_values[0, :, 1], expected, atol=1e-6)


def test_gauge_outage_raises_no_question():
    table = make_table(RAIN)
    table.loc[int(RAIN.argmax()) + 1 :, RAIN_NAME] = np.nan
    sc.clean(sc.read(table))


def test_hourly_rain_in_finer_file_names_step():
    table = make_table(RAIN.resample("h", closed="right", label="right").sum())
    forecast = sc.forecast(sc.read(table), "persistence", horizon=18, verify=False)
    (note,) = (note for note in forecast.notes if note.kind == "not_forecast")
    with pytest.raises(sc.InputError) as error:
        forecast.events("sum(rain, 3h)")
    assert note.options == error.value.note.options == (("step", "1h"),)
    hourly = sc.forecast(sc.read(table, step="1h"), "persistence", horizon=3, verify=False)
    assert len(hourly.events("sum(rain, 3h)")) == 1


def find_dry_row(hour):
    """Return a row at `hour` with four dry hours around it, on a day that has had rain."""
    is_dry = RAIN.rolling(25, center=True).sum() < 1e-6
    return int(np.flatnonzero(is_dry & (TIMES.hour == hour) & (FORMS["daily"] > 0))[3])


@pytest.mark.parametrize("length", [2, 6, 12])
@pytest.mark.parametrize("scale", [0.2, 1])
@pytest.mark.parametrize("name", ["daily rain (mm)", "monthly rain (mm)"])
def test_counter_dropout_adds_no_rain(name, scale, length):
    counts = FORMS["daily"] if name.startswith("daily") else RAIN.cumsum()
    table = make_table(scale * counts, name)
    row = find_dry_row(20)
    table.loc[row : row + length - 1, name] = 0
    assert sum_cleaned_rain(sc.read(table)) == pytest.approx(scale * RAIN.sum())


@pytest.mark.parametrize("form", ["amount", "lifetime"])
@pytest.mark.parametrize(("depth", "is_kept"), [(40, True), (100, False), (255, False)])
def test_rain_after_dry_weather_is_removed_only_if_impossible(form, depth, is_kept):
    rain = RAIN.copy()
    row = find_dry_row(20)
    rain.iloc[row] = depth
    observations = sc.read(make_table(rain if form == "amount" else 400 + rain.cumsum()))
    expected = rain.sum() if is_kept else RAIN.sum()
    assert np.nansum(observations.accepted_values[..., 1]) == pytest.approx(expected)
    assert (observations.flags[0, row, 1] == Flag.OUTLIER) == is_kept
    assert any(str(TIMES[row])[:16] in note for note in get_rain_notes(observations.notes))


def test_cloudburst_that_builds_up_is_kept():
    rain = RAIN.copy()
    row = find_dry_row(20)
    rain.iloc[row : row + 4] = 8, 45, 70, 20
    observations = sc.read(make_table(rain))
    assert_allclose(observations.accepted_values[0, :, 1], rain)
    assert not get_rain_notes(observations.notes)


def test_spike_in_one_row_update_is_removed_and_named():
    row = find_dry_row(20)
    table = make_table(RAIN)
    table.loc[row, RAIN_NAME] = 100
    fitted = fit_persistence(table[:row])
    fitted = fitted.update(sc.read(table[row : row + 1], like=fitted))
    assert fitted.groups[0].observations.flags[0, -1, 1] == Flag.SPIKE
    assert get_rain_notes(fitted.forecast().notes)
