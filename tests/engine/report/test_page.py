import numpy as np
import polars as pl
import pytest

from gridbench.engine.core.clock import HOUR
from gridbench.engine.report.charts import Axis, Band, Bars, Chart, Line, Points, Rule, Spans
from gridbench.engine.report.page import Facts, Page, Picker, Section, Text
from gridbench.engine.report.tables import Column, Table
from tests.browser import cells, drawn_charts, fits_window

TIMES = 1_700_000_000_000_000 + np.arange(100) * HOUR
WAVE = np.sin(np.arange(100) / 5)
AWKWARD = ["</script><b id=planted>", "<!--<script>", "{{ 7 * 7 }}", "__proto__", "a & 'b' \"c\" \\ \u2028 Ŵ"]


def html(*blocks):
    return Page("Title", "Finding.", [Section("One", blocks)]).html()


def chart(*marks, title="Chart"):
    return Chart(title, Axis("Time", time=True), Axis("MW"), marks)


@pytest.mark.parametrize("name", AWKWARD)
def test_text_stays_text_everywhere(open_page, name):
    lines = [Line(name, [0, 1], [1, 2]), Line("other", [0, 1], [2, 1])]
    blocks = [
        Text(name),
        Facts({name: name}),
        Table(pl.DataFrame({name: [name]}), title=name, note=name),
        Picker(name, {name: [Chart(name, Axis(name, categories=[name, "b"]), Axis(name), lines)]}),
    ]
    given = Page(name, name, [Section(name, blocks, name)], labels=[name], figures=[(name, name)])
    page = open_page(given.html())
    assert page.locator("#planted").count() == 0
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
        ".legend span",
        ".title",
    ]:
        assert page.locator(place).first.text_content() == name, place


def test_every_mark_draws(open_page):
    gappy = np.where(np.arange(100) % 10 == 0, np.nan, WAVE)
    marks = [Line("", TIMES, gappy), Band("", TIMES, gappy - 1, WAVE + 1), Points("", TIMES, gappy)]
    charts = [chart(mark) for mark in (*marks, Bars("", TIMES, gappy))]
    charts.append(chart(Spans("spell", TIMES[:1], TIMES[9:10]), marks[0], Rule("limit", y=2.0)))
    page = open_page(html(*charts))
    assert len(drawn_charts(page)) == 5
    assert page.locator(".mark path").first.get_attribute("d").count("M") == 10
    assert page.locator("svg.chart").nth(2).locator(".dot").count() == 90


def test_charts_of_nothing_or_one_value_do_not_break(open_page):
    marks = [Line("", [], []), Line("", TIMES, WAVE * np.nan), Line("", TIMES[:1], [0.0])]
    page = open_page(html(*map(chart, marks), Table(pl.DataFrame({"a": []}), empty="Nothing.")))
    assert "NaN" not in page.locator("main").inner_html()
    assert page.locator(".dot").count() == 1
    assert page.get_by_text("Nothing.").is_visible()


def test_hover_reads_the_values_back(open_page):
    times = TIMES + (np.arange(100) == 3)  # uneven, so sent whole
    page = open_page(html(chart(Line("flat", times, np.full(100, 1234.0)))))
    box = page.locator("svg.chart").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 14, box["y"] + 50)
    assert page.locator(".tip").text_content() == "Sun 2023-11-19 01:13\nflat: 1,234"


def test_legend_hides_and_adds_lines(open_page):
    page = open_page(html(chart(*(Line(f"arm {n}", TIMES, WAVE + n, hidden=n > 1) for n in range(40)))))
    assert page.locator(".mark").count() == 2
    page.locator(".legend select").select_option("arm 39")
    assert page.locator(".mark").count() == 3
    page.get_by_role("button", name="arm 0").click()
    assert page.locator(".mark").count() == 2


def test_a_long_table_pages_sorts_searches_and_filters(open_page):
    value = np.where(np.arange(2500) == 0, np.nan, np.arange(2500) - 9.5)
    frame = pl.DataFrame({"id": [f"s{n}" for n in range(2500)], "value": value, "kind": ["a", None] * 1250})
    page = open_page(html(Table(frame, ["id", Column("value", digits=1), "kind"], filters=["kind"])))
    assert len(cells(page)) == 15
    assert cells(page)[:2] == [["s0", "–", "a"], ["s1", "−8.5", ""]]
    page.get_by_role("button", name="Next").click()
    assert cells(page)[0][0] == "s15"
    page.get_by_role("button", name="value").click()
    assert cells(page)[0][0] == "s1"  # blanks go last
    page.get_by_role("button", name="value").click()
    assert cells(page)[0] == ["s2499", "2,489.5", ""]
    page.get_by_role("searchbox").fill("S249")
    assert len(cells(page)) == 11
    page.locator("select").select_option("a")
    assert [row[0] for row in cells(page)] == ["s2498", "s2496", "s2494", "s2492", "s2490"]


def test_a_cell_picks_its_option(open_page):
    picker = Picker("Series", {name: [chart(Line("", TIMES, WAVE), title=name)] for name in ["9", "1"]})
    page = open_page(html(Table(pl.DataFrame({"id": ["1", "other"]}), picks="id"), picker))
    assert drawn_charts(page) == ["9"]
    page.locator("td button").click()
    assert drawn_charts(page) == ["1"]


def test_narrow_windows_scroll_tables_and_redraw_charts(open_page):
    wide = pl.DataFrame({f"column_{n}": [1.0] for n in range(30)})
    page = open_page(html(Table(wide), chart(Line("", TIMES, WAVE)), Facts({"hash": "f" * 64})))
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_selector('svg.chart[viewBox^="0 0 328 "]')
    assert fits_window(page)


def test_the_page_carries_the_whole_licence_of_the_library_that_it_holds(open_page):
    notice = open_page(html(Text("x"))).locator("footer").text_content()
    assert all(part in notice for part in ("Michael Bostock", "Redistributions of source code", '"AS IS"'))
