"""Events that aggregate several steps."""

import numpy as np
import pytest
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc


def get_first_answer(forecast, event):
    return forecast.events(event).iloc[0]


def test_direction_has_circular_mean_and_no_sum():
    forecast = sc.forecast(sc.read(make_weather_table(500, "h")), "arima")
    mean = get_first_answer(forecast, "mean(wind_direction)")["mean"]
    assert min(mean, 360 - mean) < 25
    with pytest.raises(sc.InputError) as raised:
        forecast.events("sum(wind_direction)")
    assert raised.value.kind == "bad_option"


def test_daily_frost_event_uses_minimum_temperature():
    table = make_weather_table(24 * 60, "h", start="2021-01-01")[["time", "temperature"]]
    table["temperature"] -= 5  # days average 3 °C, and nights fall to -4 °C
    forecast = sc.forecast(sc.read(table, step="1d", columns={"temperature": "°C"}), "arima")
    assert get_first_answer(forecast, "any(temperature<0, 3d)").probability > 0.9
    assert get_first_answer(forecast, "mean(temperature)")["mean"] > 1


def test_sum_of_radiation_has_energy_unit():
    table = make_weather_table(2000, "10min")[["time"]]
    table["solar radiation (W/m²)"] = 200 + simulate_ar1(np.random.default_rng(0), 2000, 0.5)
    total = get_first_answer(sc.forecast(sc.read(table), "arima"), "sum(solar radiation, 3h)")
    assert (total["mean"], total.unit) == (pytest.approx(600, rel=0.02), "Wh/m²")


def test_yearly_resampling_averages_monthly_mean_maxima():
    table = make_weather_table(120, "MS", start="2010-01-01")[["time", "temperature"]].rename(
        columns={"temperature": "tmax"}
    )
    assert sc.read(table, step="1y").values[0, 0, 0] == pytest.approx(
        table.tmax[:12].mean(), abs=0.1
    )


def test_ambiguous_alias_error_lists_columns():
    table = make_weather_table(100).rename(columns={"temperature": "Temp9am"})
    forecast = sc.forecast(sc.read(table.assign(Temp3pm=table.Temp9am + table.wind_speed)), "arima")
    with pytest.raises(sc.InputError, match="Temp9am, Temp3pm") as raised:
        forecast.events("temperature<0")
    assert raised.value.kind == "ambiguous"


def compute_mean_probability_and_frequency(observations, event, **options):
    backtest = sc.backtest(observations, ["arima"], baselines=False, **options)
    answers = backtest.events(event).dropna(subset="observed")
    return answers.probability.mean(), answers.observed.mean()


def test_sample_paths_preserve_dry_spell_persistence():
    table = make_weather_table(12_000, "h")[["time"]]
    wetness = simulate_ar1(np.random.default_rng(0), len(table), 0.95, 0.31)
    table["rain"] = np.maximum(wetness - 1.6, 0).round(1)
    hourly_probability, daily_probability = (
        compute_mean_probability_and_frequency(sc.read(table), event, test=3000)[0]
        for event in ("rain>0", "any(rain>0)")
    )
    is_wet = table.rain[:9000] > 0
    assert daily_probability / hourly_probability == pytest.approx(
        is_wet.rolling(24).max().mean() / is_wet.mean(), rel=0.2
    )


@pytest.mark.parametrize(
    "file",
    [
        "sydney.csv",
        "beijing.csv.gz",
        "australia.csv.gz",
        "ireland-2017.csv.gz",
        "jena-2020.csv.gz",
        "petrolina.csv.gz",
        "budva.csv.gz",
        "seoul.csv",
        "us-cities.csv.gz",
    ],
)
def test_multistep_event_probability_matches_observed_frequency(shared_directory, file):
    observations = sc.read(shared_directory / "data" / file, step="1h" if "jena" in file else None)
    observations = observations.select(observations.stations[:3])
    for kind in ("precipitation", "temperature"):
        for name in [variable.name for variable in observations.variables if variable.kind == kind][
            :1
        ]:
            selected = observations.select(variables=[name])
            threshold = 0 if kind == "precipitation" else np.nanquantile(selected.values, 0.8)
            test_step_count = observations.grid.length * 3 // 10
            event = f"any({name}>{threshold:.1f}, {18 if observations.grid.is_subdaily else 7})"
            probability, frequency = compute_mean_probability_and_frequency(
                selected, event, test=test_step_count
            )
            # The test months differ in season from the training months, which limits the match.
            assert abs(probability - frequency) < min(0.17, 0.05 + frequency / 2)


def test_kind_alias_equals_column_name():
    table = make_weather_table(100).rename(columns={"rain": "Regen (mm)", "wind_speed": "WSPD"})
    forecast = sc.forecast(sc.read(table), "arima")
    by_alias, by_name = (
        get_first_answer(forecast, event).probability
        for event in ("any(rain>1 and wind>2)", "any(Regen>1 and WSPD>2)")
    )
    assert 0 < by_alias == by_name
