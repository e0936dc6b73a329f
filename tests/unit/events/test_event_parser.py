"""The event grammar: its spellings, precedence, error positions and limits."""

import re
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies

import stationcast as sc
from stationcast.data.grid import DAY, Grid
from stationcast.data.variable import Variable
from stationcast.events.expressions import Event, compute_required_horizon
from stationcast.events.parser import MAX_EVENT_LENGTH, MAX_NESTING_DEPTH, MAX_NODE_COUNT
from stationcast.events.periods import TONIGHT, ClockPeriod, DailyPeriod, LeadPeriod, SincePeriod
from stationcast.events.terms import EventContext

HOUR = 3600
UNUSUAL_NAMES = [
    "a+b",
    "a",
    "x<y",
    "PM2.5",
    "farmer's gauge",
    "T, 2m",
    "2m reading",
    "Straße",
    "this and that",
    "since dawn",
    "18:00 reading",
    "wind chill",
    "low",
    "max",
    "may",
    "温度",
]
VARIABLES = [
    Variable("Temp Out (°C)", "temperature", "°C"),
    Variable("rain (mm)", "precipitation", "mm"),
    Variable("dir", "wind_direction", "°"),
    Variable("RH 9am", "humidity", "%"),
    Variable("RH 3pm", "humidity", "%"),
    *map(Variable, UNUSUAL_NAMES),
]
GRID = Grid(1_735_689_600, HOUR, 200 * 24)  # from 2025-01-01
CONTEXT = EventContext(VARIABLES, GRID, 7 * 24, [sc.Station("A")])


def compile_term(text):
    return Event(text, CONTEXT).term


def get_error_character(error):
    (character_number,) = re.findall(r"', character (\d+): ", str(error))
    return int(character_number)


@pytest.mark.parametrize("name", ["Temp Out (°C)", *UNUSUAL_NAMES])
def test_column_name_may_contain_any_character(name):
    expected = {[variable.name for variable in VARIABLES].index(name)}
    for spelling in (name, name.upper(), f'"{name}"', f"`{name}`"):
        assert compile_term(f"max({spelling}, since 1 May)>0").variable_indices == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("temp ≤ −1.50", "Temp Out at most -1.5 °C"),
        ("temp>1e1 # warm", "Temp Out above 10.0 °C"),
        ("1-2*a-3>0", "(1 less (2 times a)) less 3 above 0"),
        ("a + a>a+b", "a plus a above a+b"),
        ("not a<0 and a>1 or a==2", "(not (a below 0) and a above 1) or a exactly 2"),
        ("0<a<5and a>1", "(0 below a and a below 5) and a above 1"),
        ("hours(a>0) >= 90 min", "time with a above 0 at least 1.5 h"),
        ("chill(low=1, 3d, high = 4+4)", "chill hours (1 to 8 °C)"),
    ],
)
def test_description_shows_precedence_and_literals(text, expected):
    assert compile_term(text).description == expected


@pytest.mark.parametrize(
    ("period_text", "expected"),
    [
        ("5", LeadPeriod(5)),
        ("1.5 days", LeadPeriod(36)),
        ("'3d',", LeadPeriod(72)),
        ("Daily", DailyPeriod(uses_whole_days=False)),
        ("tonight", TONIGHT),
        ("6:00 to 20:00", ClockPeriod(6 * HOUR, 14 * HOUR)),
        ('"18:00–08:00"', ClockPeriod(18 * HOUR, 14 * HOUR)),
        ("since 1st June", SincePeriod(None, 6, 1)),
        ("since='2025/6/2'", SincePeriod(2025, 6, 2)),
    ],
)
def test_parses_period(period_text, expected):
    assert compile_term(f"sum(rain, {period_text})").period == expected


@pytest.mark.parametrize(
    ("marked_text", "kind", "expected_value"),
    [
        ("^", "bad_option", "end"),
        ("temp<^<0", "bad_option", "'<'"),
        ("any(temp<0^", "bad_option", "')'"),
        ("temp<0^)", "bad_option", "')'"),
        ("temp^=0", "bad_option", "=="),
        ("any(^temp=0)", "bad_option", "=="),
        ("temp<0 ^&& rain>0", "bad_option", "'and'"),
        ("Straße + Straße ^? 1", "bad_option", "'?'"),
        ("any(temp<0, 18^:00)", "bad_option", "18:00-08:00"),
        ("sum(rain, since ^)", "bad_option", "date"),
        ("any(^snow>0)", "unknown_name", "snow"),
        ("any(^'snow depth'>0)", "unknown_name", "snow depth"),
        ("1<^humidity", "ambiguous", "RH 9am, RH 3pm"),
        ("1+^summ(rain)", "bad_option", "'sum'"),
        ("^sum()", "bad_option", "sum"),
        ("^1<2", "bad_option", "variable"),
        ("any(^rain)", "bad_option", "condition"),
        ("max(^sum(rain))", "bad_option", "period"),
        ("temp<^2°C", "bad_option", "2°c"),
        ("temp<^1e999", "bad_option", "1e+300"),
        ("temp ^- rain", "bad_option", "°C and mm"),
        ("dir^+1", "bad_option", "direction"),
        ("sum(rain, 2d) ^> sum(rain, 3d)", "bad_option", "periods"),
        ("sum(rain, ^8d)", "bad_option", "168"),
        ("sum(rain, ^soon)", "bad_option", "period"),
        ("sum(rain, 1d, ^2d)", "bad_option", "period"),
        ("sum(rain, ^18:00-27:00)", "bad_option", "18:00-27:00"),
        ("sum(rain, ^'18:00')", "bad_option", "18:00"),
        ("sum(rain, ^since 1/6)", "bad_option", "1/6"),
        ("sum(rain, ^since 2019-01-01)", "bad_option", "2019-01-01"),
        ("longest(rain>0, ^since 1 June)", "bad_option", "longest"),
        ("1+^et0(3d)", "bad_option", "latitude"),
        ("^gdd(base=10, cap=5)", "bad_option", "cap"),
        ("gdd(^low=3)", "unknown_name", "base, cap"),
        ("gdd(base=^temp)", "bad_option", "base"),
        ("gdd(1, 2, ^3)", "bad_option", "base and cap"),
        ("gdd(^18:00-08:00)", "bad_option", "day"),
        ("best(rain==0, ^4h, 06:00-08:00)", "bad_option", "2h"),
        ("not ^best(rain==0, 4h)", "bad_option", "best"),
    ],
)
def test_error_gives_position_and_cause(marked_text, kind, expected_value):
    """`^` marks the expected position."""
    with pytest.raises(sc.InputError) as raised:
        compile_term(marked_text.replace("^", ""))
    assert raised.value.kind == kind
    assert get_error_character(raised.value) == marked_text.index("^") + 1
    assert expected_value in str(raised.value).partition("', character")[2]


TOKENS = [*"()<=,-*'#:_°", "temp", "any(", "gdd", "best(", "not", "or", "0", "2d", "6:00", "since"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(strategies.lists(strategies.sampled_from([*TOKENS, " "]), max_size=10).map("".join))
def test_any_text_compiles_or_raises_error_with_position(text):
    try:
        compile_term(text)
    except sc.InputError as error:
        assert 1 <= get_error_character(error) <= len(text) + 1


@pytest.mark.parametrize(
    ("longest_text", "prefix", "limit"),
    [
        ("rain>0".rjust(MAX_EVENT_LENGTH), " ", f"{MAX_EVENT_LENGTH:,}"),
        ("-" * (MAX_NESTING_DEPTH - 1) + "rain", "-", str(MAX_NESTING_DEPTH)),
        ("a" + "<1" * (MAX_NODE_COUNT // 3), "1<", str(MAX_NODE_COUNT)),
    ],
    ids=["length", "depth", "nodes"],
)
def test_limit_is_exact(longest_text, prefix, limit):
    compile_term(longest_text)
    with pytest.raises(sc.InputError, match=f"at most {limit} ") as raised:
        compile_term(prefix + longest_text)
    assert raised.value.kind == "bad_option"


def test_rejects_nested_comparison_chains_without_expanding_them():
    with pytest.raises(sc.InputError, match=str(MAX_NODE_COUNT)) as raised:
        compile_term("0<(" * 60 + "rain" + ")<1" * 60)  # 2**60 nodes when expanded
    assert raised.value.kind == "bad_option"


def test_error_does_not_repeat_oversized_input():
    with pytest.raises(sc.InputError) as raised:
        compile_term("(" * 1_000_000)
    assert raised.value.kind == "bad_option" and len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [
        ("temp<0", 0),
        ("any(wind chill<0)", 0),
        ("hours(temp<0, 5) > 6h", 0),
        ("sum(rain, since 1 June)", 0),
        ("any(temp<0, 36h)", 36 * HOUR),
        ("any(temp<0, '2880min')", 2 * DAY),
        ("any(temp<0, tonight)", 27 * HOUR),
        ("any(temp<0, 18:00-08:00)", 7 * DAY),
        ("max(temp, daily)", 7 * DAY),
        ("best(rain==0, 4h)", 7 * DAY),
        ("sum(rain - et0, 1d)", 7 * DAY),
        ("gdd(30d, base=5)", 30 * DAY),
    ],
)
def test_required_horizon(text, expected_seconds):
    assert compute_required_horizon(text, VARIABLES) == expected_seconds


def test_importing_events_does_not_import_lark():
    code = "import sys, stationcast.events.expressions; assert 'lark' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
