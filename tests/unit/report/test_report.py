"""The HTML report and `.plot()`, checked in a browser where layout matters."""

import re

import pandas as pd
import pytest
from synthetic_data import SMALL_LSTM_SETTINGS, make_weather_table, with_gaps

import stationcast as sc

MARKUP_NAME = "</script><script>window.ran=1</script><img src=//x onerror=window.ran=1>"
STATION = "<b>Farm</b>"


@pytest.fixture(scope="module")
def observations():
    table = with_gaps(make_weather_table(800)).assign(station=STATION)
    table.loc[300, "temperature"] += 45
    return sc.read(table.rename(columns={"pressure": MARKUP_NAME}))


@pytest.fixture(scope="module")
def fitted_models(observations):
    return [
        sc.fit(observations, model) for model in (sc.Hybrid(**SMALL_LSTM_SETTINGS), "var", "arima")
    ]


@pytest.fixture(scope="module")
def report_path(fitted_models, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.html"
    sc.write_report(path, *fitted_models, events=["any(temperature<5, 3d)", "sum(rain)"])
    return path


@pytest.fixture
def page(browser):
    """A blank page that is closed afterwards, since each holds dozens of Plotly figures."""
    with browser.new_context() as context:
        context.set_default_timeout(300_000)  # a report takes a minute to draw on a busy machine
        yield context.new_page()


@pytest.mark.parametrize("width", [1200, 390])
def test_report_works_offline_and_escapes_names(page, report_path, width):
    errors = []
    requests = []
    page.on(
        "console",
        lambda message: errors.append(message.text) if message.type == "error" else None,
    )
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    open_report(page, report_path, width)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.wait_for_function(
        "() => [...document.querySelectorAll('.plot')].every(p => p.querySelector('svg'))"
    )
    assert errors == [] and [url for url in requests if not url.startswith(("data:", "blob:"))] == [
        page.url
    ]
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    assert page.inner_text("h1") == STATION and MARKUP_NAME in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("h2").all_inner_texts() == [
        "Forecast",
        "How good it has been",
        "The data",
        "Diagnostics",
        "To reproduce it",
    ]
    captions = page.locator("figcaption").all_inner_texts()
    text = page.inner_text("main")
    assert len(captions) == page.locator(".plot").count() > 50 and all(captions)
    for expected_text in (
        "Calendar of gaps",
        "removed: spike",
        "Lag criteria",
        "Response of",
        "Learning curves",
        "ARIMA and the correction",
        "Reliability",
        "Fingerprint",
    ):
        assert expected_text in text
    assert not re.search(r"\bnan\b", text)


@pytest.mark.parametrize(
    ("arguments", "section_count"),
    [
        ("clean", 3),
        ("explore", 3),
        ("backtest --model var", 4),
        ("fit --model arima", 5),
        ("forecast --model persistence --no-verify --set plain=true", 5),
    ],
)
@pytest.mark.parametrize(("step", "count"), [("h", 300), ("MS", 60)])
def test_every_command_writes_report(run_cli, tmp_path, arguments, section_count, step, count):
    pd.concat(
        [make_weather_table(count, step, index).assign(station=f"S{index}") for index in range(3)]
    ).to_csv(tmp_path / "a.csv", index=False)
    assert run_cli(*arguments.split(), tmp_path / "a.csv", "--report", tmp_path / "a.html")[0] == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page.count("<section id=") == section_count and f"stationcast {arguments}" in page
    assert ("All stations" in page) == (section_count == 5)


def test_report_of_ten_hourly_years_is_under_10_mb(tmp_path):
    table = with_gaps(make_weather_table(87_660, "h", start="2010-01-01"))
    sc.write_report(tmp_path / "a.html", sc.fit(sc.read(table), "climatology"))
    assert (tmp_path / "a.html").stat().st_size < 10_000_000


def test_results_plot_and_render_in_notebook(observations, fitted_models):
    for result in (
        observations,
        fitted_models[0],
        fitted_models[0].forecast(),
        sc.backtest(observations, "arima", variables="temperature", horizon=3, test=60),
        sc.clean(observations),
        sc.explore(observations),
    ):
        assert len(result.plot().data) > 3
        assert "<table" in result._repr_html_() and "<script>" not in result._repr_html_()
    forecast = fitted_models[0].forecast()
    forecast_trace = next(
        trace for trace in forecast.plot(variables="temperature").data if trace.name == "Forecast"
    )
    assert forecast_trace.y == pytest.approx(forecast.mean[0, 0, :, 0], rel=1e-5)
    assert (
        forecast.to_xarray()["mean"].sel(variable="rain", lead=2).item()
        == forecast.mean[0, 0, 1, 4]
    )


def open_report(page, path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(path.as_uri())


def test_report_has_forecast_and_qc_for_every_station(page, run_cli, tmp_path):
    tables = [
        make_weather_table(200, seed=index).assign(station=f"{250 + index}", name=f"Town {index}")
        for index in range(15)
    ]
    tables[0]["rain"] = float("nan")
    tables[14].loc[100, "temperature"] = 80
    pd.concat(tables).to_csv(tmp_path / "a.csv", index=False)
    arguments = (
        "--model",
        "arima,persistence",
        "--variables",
        "temperature,rain",
        "--event",
        "sum(rain)",
    )
    assert (
        run_cli("forecast", tmp_path / "a.csv", *arguments, "--report", tmp_path / "a.html")[0] == 0
    )
    open_report(page, tmp_path / "a.html", 1200)
    assert "Precipitation" in page.locator("table").first.inner_text()
    page.get_by_role("link", name="Town 14 (264)").first.click()
    page.wait_for_selector("#model-1-station-15[open]")
    assert "total rain" in page.inner_text("#model-1-station-15")
    page.click("summary:has-text('Town 14 (264): 1 changed')")
    text = page.inner_text("main")
    for expected_text in (
        "removed: spike",
        "so one was assumed",
        "The forecast by persistence",
        "Ranking",
    ):
        assert expected_text in text


def test_figures_zoom_reset_and_show_hover_text(page, tmp_path):
    sc.write_report(
        tmp_path / "a.html", sc.fit(sc.read(make_weather_table(600, "h")), "arima", verify=False)
    )
    open_report(page, tmp_path / "a.html", 1200)
    plot = page.locator(".plot").first
    plot.hover(position={"x": 450, "y": 100})
    hover = page.locator(".hoverlayer").first
    hover.locator("text").first.wait_for()
    assert re.search(r"Jan 2021, \d\d:00.*high : \d+\.\d °C.*low : ", hover.text_content())
    ranges = [plot.evaluate("plot => plot._fullLayout.xaxis.range")]
    for button in ("Zoom in", "Reset axes"):
        plot.locator(f"[data-title='{button}']").click()
        ranges.append(plot.evaluate("plot => plot._fullLayout.xaxis.range"))
    assert ranges[0] == ranges[2] != ranges[1]
    page.click("summary:has-text('Every time')")
    assert page.locator("details .columns table").first.locator("tbody tr").count() == 24


def test_tables_do_not_overflow_on_phone_or_in_print(page, fitted_models, tmp_path):
    sc.write_report(tmp_path / "a.html", fitted_models[0])
    open_report(page, tmp_path / "a.html", 320)
    count_overflowing = (
        "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1).length"
    )
    assert page.locator("#part1 .scroll").evaluate_all(count_overflowing) == 0
    assert page.locator("#part1 table").first.locator("tbody tr").count() == 7
    page.set_viewport_size({"width": 703, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (
        page.locator("details:not([open])").count()
        == page.locator(".scroll").evaluate_all(count_overflowing)
        == 0
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
    assert (
        page.evaluate("getComputedStyle(document.querySelector('.key-value td')).fontWeight")
        == "400"
    )
