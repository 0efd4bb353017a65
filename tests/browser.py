"""Headless Chromium, for tests of pages. `conftest.py` offers the fixtures to every test."""

import os
import shutil

import pytest

DRAWN = "main[aria-busy=false]"  # matches once every table and chart is there
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses to start as root
        launched = playwright.chromium.launch(executable_path=program, args=QUIET, chromium_sandbox=not root)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a page's text from a file. The test fails on any script error, console message or request."""
    contexts, complaints = [], []

    def opened(html, width=1280, **options):
        path = tmp_path / f"page-{len(contexts)}.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(
            browser.new_context(offline=True, viewport={"width": width, "height": 900}, **options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector(DRAWN)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert complaints == [], complaints


def drawn_charts(within):
    """The titles of the charts in a page or locator, once it is certain that each has axes and marks."""
    charts = within.locator(".plot:visible").evaluate_all(
        """plots => plots.map((plot) => ({
          title: plot.ariaLabel,
          drawn: [...plot.querySelectorAll(".trace path")].some((shape) => shape.getBBox().width > 0),
          sound: !/NaN|undefined|Infinity/.test(plot.innerHTML),
          labelled: !!plot.querySelector(".xtitle")?.textContent,
          ticks: plot.querySelectorAll(".xtick, .ytick").length,
        }))"""
    )
    for chart in charts:
        assert chart["drawn"] and chart["sound"] and chart["labelled"] and chart["ticks"] >= 2, chart
    return [chart["title"] for chart in charts]


def figure(page, title):
    return page.locator("figure", has=page.get_by_role("heading", name=title)).first


def traces(figure):
    """The x and y values that a figure draws, by the name of each mark."""
    return figure.locator(".plot").evaluate(
        "plot => Object.fromEntries(plot.data.map((t) => [t.name, [t.x, t.y]]))"
    )


def x_range(figure):
    return figure.locator(".plot").evaluate("plot => plot.layout.xaxis.range")


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def close_ups_of(checked):
    """The blocks that open under each finding of `check`."""
    from gridbench.engine.report.surveys.check import check_page

    return check_page(checked, jobs=1).sections[0].blocks[0].details


def cells(table):
    """The text of each row of the table in a locator."""
    return table.locator("tbody tr:not(.opened)").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True, level=2))


def fits_window(page):
    """Whether nothing, not even a table, must be scrolled sideways."""
    return page.evaluate(
        """document.documentElement.scrollWidth <= innerWidth &&
        [...document.querySelectorAll("td, .plot")]
          .every((each) => each.getBoundingClientRect().right <= innerWidth)"""
    )
