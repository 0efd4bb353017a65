"""The parts of a page, used as a reader would. Plotly is slow to start, so each test does much."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.report.charts import Axis, Band, Bars, Calendar, Chart, Line, Points, Rule, Spans
from gridbench.engine.report.page import Facts, Page, Picker, Section, Text
from gridbench.engine.report.tables import Column, Command, Table
from tests.browser import DRAWN, cells, drawn_charts, figure, fits_window, focused, traces, x_range

TIMES = 19_675 * DAY + np.arange(100) * HOUR  # from 14 November 2023
WAVE = np.sin(np.arange(100) / 5)
AWKWARD = [
    "</script><b id=planted>",
    "<!--<script>",
    "{{ 7 * 7 }} %{y} $x^2$",
    "__proto__",
    "<a href='b'>c</a><br>&amp; \"d\" \\ Ŵ",
]


def html(*blocks):
    return Page("Title", "Finding.", [Section("One", blocks)]).html()


def chart(*marks, title="Chart"):
    return Chart(title, Axis("Time", time=True), Axis("MW"), marks)


def test_text_stays_text_everywhere(open_page):
    def blocks(name):
        lines = [Line(name, [0, 1], [1, 2]), Line("other", [0, 1], [2, 1])]
        return [
            Text(name),
            Facts({name: name}),
            Table(pl.DataFrame({name: [name]}), title=name, note=name),
            Picker(name, {name: [Chart(name, Axis(name, categories=[name, "b"]), Axis(name), lines)]}),
            Chart(name, Axis("x"), Axis("y"), [Points("", [0], [0], labels=[name])]),
        ]

    name = "".join(AWKWARD)
    sections = [Section(each, blocks(each), each) for each in (name, "__proto__")]
    page = open_page(
        Page(name, name, sections, labels=[name], grounds={name: name}, figures=[(name, name)]).html()
    )
    assert page.locator("#planted, main a").count() == 0
    for place in [
        "h1",
        ".finding",
        ".label",
        "h2",
        "dt",
        "dd",
        "th",
        "td",
        "option",
        ".legend>button>span",
        ".xtitle",
        ".ytitle",
        ".xtick>text",
    ]:
        assert page.locator(place).first.text_content() == name, place
    assert page.locator("section").last.locator(".xtitle").first.text_content() == "__proto__"
    for plot, times in zip(page.locator(".plot").all()[:2], (2, 1), strict=True):
        plot.press("ArrowRight")
        assert plot.locator(".hoverlayer").text_content().count(name) == times  # the category, and the line


def test_every_mark_draws_and_so_does_nothing(open_page):
    gappy = np.where(np.arange(100) % 10 == 0, np.nan, WAVE)
    marks = [Line("", TIMES, gappy), Band("", TIMES, gappy - 1, WAVE + 1), Points("", TIMES, gappy)]
    charts = [chart(mark) for mark in (*marks, Bars("", TIMES, gappy), Line("", TIMES[:1], [0.0]))]
    charts.append(chart(Spans("spell", TIMES[:1], TIMES[9:10]), marks[0], Rule("limit", y=2.0)))
    empty = [chart(Line("", [], [])), chart(Line("", TIMES, WAVE * np.nan))]
    many = chart(*(Line(f"arm {n}", TIMES, WAVE + n, hidden=n > 1) for n in range(40)), title="Many")
    page = open_page(Page("", "", [Section("Full", [*charts, many]), Section("Empty", empty)]).html())
    assert len(drawn_charts(page.locator("section").first)) == 7
    assert "NaN" not in page.locator("main").inner_html()
    plots = page.locator(".plot")
    assert plots.nth(0).locator(".js-line").count() == 10 and plots.nth(2).locator(".point").count() == 90
    assert plots.nth(1).locator(".js-fill").first.get_attribute("d").count("M") == 10

    many = figure(page, "Many")
    many.locator("select").select_option("arm 39")
    assert focused(page) == "arm 39"
    many.get_by_role("button", name="arm 0").press("Enter")
    assert list(traces(many)) == ["arm 1", "arm 39"] and focused(page) == "arm 0"
    notice = page.locator("footer").text_content()
    assert all(part in notice for part in ("plotly.js v", "Permission is hereby granted", '"AS IS"'))


def test_a_year_zooms_to_an_hour_by_mouse_and_keyboard_in_any_time_zone(open_page):
    times, values = 19_358 * DAY + np.arange(17_520) * HOUR // 2, np.sin(np.arange(17_520) / 7.6)
    values[9_001] = 1234.0
    ragged = chart(Line("early", TIMES, WAVE), Line("late", TIMES[1:], WAVE[1:]), title="Ragged")
    page = open_page(html(chart(Line("load", times, values)), ragged), timezone_id="Pacific/Auckland")
    year, plot = figure(page, "Chart"), page.locator(".plot").first
    x, y = traces(year)["load"]
    assert len(x) < 1_500 and x[y.index(1234)] == "2023-07-07 12:30:00.000"  # thinned, but with its spike
    whole, box = x_range(year), year.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_function("document.querySelector('.plot').layout.yaxis.range[1] < 2")  # the spike has gone
    assert [end[:7] for end in x_range(year)] == ["2023-02", "2023-03"]
    for _ in range(9):
        plot.press("+")
    start, end = np.array(x_range(year), "datetime64[us]").astype(int)
    assert end - start == pytest.approx(HOUR, rel=1e-3)
    plot.press("ArrowRight")
    first = np.searchsorted(times, start)
    said = year.locator("[aria-live]").text_content()
    assert str(times[first].astype("datetime64[us]"))[:16].replace("T", " ") in said
    assert float(said.split(":")[-1].replace("−", "-")) == pytest.approx(values[first], abs=1e-3)
    plot.press("0")
    assert x_range(year) == whole

    ragged = figure(page, "Ragged")
    ragged.locator(".plot").press("ArrowRight")
    assert "late" not in ragged.locator("[aria-live]").text_content()  # it has no value at the first time


def test_a_phone_in_the_dark_taps_pinches_and_prints_in_the_light(open_page):
    wide = pl.DataFrame({f"column_{n}": [1.0] for n in range(30)})
    options = {name: [chart(Line("load", TIMES, WAVE), title=name)] for name in "abc"}
    details = Table(pl.DataFrame({"id": ["x"]}), details=[[Text("drop = true", code=True)]])
    text = html(
        Picker("Series", options), Table(wide), details, Facts({"hash": "f" * 64}, title="More", folded=True)
    )
    page = open_page(text, width=390, color_scheme="dark", has_touch=True, is_mobile=True)
    paper = "document.querySelector('.plot').layout.paper_bgcolor"
    assert fits_window(page) and page.evaluate(paper) != "#ffffff"
    shown, area = figure(page, "a"), page.locator(".nsewdrag").bounding_box()
    x, y, whole = area["x"] + area["width"] / 2, area["y"] + 50, x_range(shown)
    page.touchscreen.tap(x, y)
    page.wait_for_selector(".hoverlayer :text('2023-11-16')")
    fingers = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", None)):
        points = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert whole[0] < "2023-11-15" < x_range(shown)[0] < x_range(shown)[1] < "2023-11-17" < whole[1]

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert drawn_charts(page) == ["a", "b", "c"] and page.evaluate(paper) == "#ffffff"
    assert page.get_by_text("drop = true").is_visible() and page.get_by_text("f" * 64).is_visible()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert drawn_charts(page) == ["a"] and page.evaluate(paper) != "#ffffff"
    assert not page.get_by_text("drop = true").count() and not page.get_by_text("f" * 64).is_visible()


def test_a_long_table_pages_sorts_searches_and_filters(open_page):
    value = np.where(np.arange(2500) == 0, np.nan, np.arange(2500) - 9.5)
    frame = pl.DataFrame({"id": [f"s{n}" for n in range(2500)], "value": value, "kind": ["a", None] * 1250})
    text = html(Table(frame, ["id", Column("value", digits=1), "kind"], filters=["kind"]))
    assert len(text) < 150_000  # a page with no chart leaves Plotly out
    page = open_page(text)
    assert len(cells(page)) == 15
    assert cells(page)[:2] == [["s0", "–", "a"], ["s1", "−8.5", ""]]
    page.get_by_role("button", name="Next").press("Enter")
    assert cells(page)[0][0] == "s15" and focused(page) == "Next"
    page.get_by_role("button", name="value").click()
    assert cells(page)[0][0] == "s1"  # blanks go last
    page.get_by_role("button", name="value").click()
    assert cells(page)[0] == ["s2499", "2,489.5", ""]
    page.get_by_role("searchbox").fill("S249")
    assert len(cells(page)) == 11
    page.locator("select").select_option("a")
    assert [row[0] for row in cells(page)] == ["s2498", "s2496", "s2494", "s2492", "s2490"]


def test_a_cell_picks_its_option_and_the_keyboard_can_go_back(open_page):
    picker = Picker("Series", {name: [Text(f"About {name}")] for name in ["9", "1"]})
    nothing = Table(pl.DataFrame({"a": []}), empty="Nothing.")
    page = open_page(html(Table(pl.DataFrame({"id": ["1", "other"]}), picks="id"), picker, nothing))
    assert page.get_by_text("About 9").is_visible() and page.get_by_text("Nothing.").is_visible()
    page.locator("td button").press("Enter")
    assert page.get_by_text("About 1").is_visible()
    assert page.evaluate("document.activeElement.tagName") == "SELECT"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert focused(page) == "1"


def test_a_day_of_the_calendar_opens_its_row_whose_command_a_shell_reads_as_given(open_page, tmp_path):
    days, names = 19_675 + np.arange(40), [*AWKWARD, "it's $(here) `now`; *", "-x", "~", "=y", "a\nb"] * 4
    frame = pl.DataFrame({"day": pl.Series(days).cast(pl.Date), "series": names})
    table = Table(frame, page_size=10, command=Command(["show", "my study"], {"--series": "series"}))
    page = open_page(html(table, Calendar("Errors", "Error", days, np.arange(40.0))))
    page.get_by_role("searchbox").fill("nothing like it")
    page.locator(".month button").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert focused(page) == "Close-up: 2023-12-04"
    for button in page.locator("[aria-expanded=false]").element_handles():
        button.click()
    commands = [shlex.split(text) for text in page.locator(".code").all_text_contents()]
    assert commands == [
        ["show", "my study", "--series", name, "--out", str(tmp_path)] for name in names[20:30]
    ]


def test_firefox_draws_it_too(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("no Firefox on PATH")
    # Playwright drives only its own build of Firefox, so the page itself reports on standard output.
    reporter = f"""<script>
    const errors = [];
    onerror = onunhandledrejection = (error) => report(errors.push(String(error.reason ?? error)));
    const counts = () => [".js-line", ".js-fill", "td", ".month button"]
      .map((selector) => document.querySelectorAll(selector).length);
    const report = () => dump(`REPORT ${{JSON.stringify([errors, ...counts()])}}\n`);
    new MutationObserver(() => document.querySelector("{DRAWN}") && report())
      .observe(document.querySelector("main"), {{ attributes: true }});
    </script>"""
    calendar = Calendar("Errors", "Error", np.arange(5), np.arange(5.0))
    page = html(
        chart(Line("", TIMES, WAVE), Band("", TIMES, WAVE, WAVE + 1)),
        Table(pl.DataFrame({"a": [1, 2]})),
        calendar,
    )
    (tmp_path / "page.html").write_text(page.replace("</body>", reporter), encoding="utf-8")
    quiet = {"browser.dom.window.dump.enabled": True, "network.dns.disabled": True}
    (tmp_path / "user.js").write_text(
        "\n".join(f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in quiet.items())
    )
    command = [
        "timeout",
        "90",
        program,
        "--headless",
        "--no-remote",
        "--profile",
        tmp_path,
        tmp_path / "page.html",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as firefox:
        report = next((line for line in firefox.stdout if line.startswith("REPORT ")), "REPORT null")
        firefox.terminate()
    assert json.loads(report.removeprefix("REPORT ")) == [[], 2, 1, 2, 5]


def test_long_names_many_months_and_a_single_row_stay_readable_on_a_phone(open_page):
    names, months = [f"{'SOUTH_WEST_' * 7}T{n}" for n in (1, 2)], [f"2021-0{n}" for n in range(1, 7)]
    charts = [
        Chart("Long", Axis("Rise"), Axis("", categories=names), [Points("", [1, 2], [0, 1])]),
        Chart("One", Axis("Rise"), Axis("", categories=["a"]), [Points("", [1], [0])], height=94),
        Chart("Months", Axis("Month", categories=months), Axis("Score"), [Line("", range(6), WAVE[:6])]),
    ]
    page = open_page(html(*charts), width=390)
    long, one = figure(page, "Long"), figure(page, "One")
    assert long.locator(".nsewdrag").bounding_box()["width"] > 130
    assert [text[-2:] for text in long.locator(".ytick").all_text_contents()] == ["T1", "T2"]
    long.locator(".plot").press("ArrowRight")
    assert names[0] in long.locator("[aria-live]").text_content()
    tick, title = (one.locator(part).first.bounding_box() for part in (".xtick text", ".xtitle"))
    assert tick["y"] + tick["height"] <= title["y"]
    assert "rotate(-60" in figure(page, "Months").locator(".xtick text").first.get_attribute("transform")
