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
    context = browser.new_context(offline=True)
    context.set_default_timeout(15_000)
    complaints = []

    def opened(html, width=1280):
        path = tmp_path / f"page-{len(context.pages)}.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert complaints == []


def drawn_charts(page):
    """The titles of the charts, once it is certain that each has labelled axes and something drawn."""
    charts = page.evaluate(
        """() => [...document.querySelectorAll("svg.chart")].map((svg) => ({
          title: svg.ariaLabel,
          drawn: [...svg.querySelectorAll(".mark path, .mark rect")]
            .some((shape) => shape.getBBox().width > 0),
          sound: !/NaN|undefined|Infinity/.test(svg.innerHTML),
          axes: [...svg.querySelectorAll(".title")].filter((title) => title.textContent).length,
          ticks: svg.querySelectorAll(".tick").length,
        }))"""
    )
    for chart in charts:
        assert chart["drawn"] and chart["sound"] and chart["axes"] == 2 and chart["ticks"] >= 3, chart
    return [chart["title"] for chart in charts]


def cells(table):
    """The text of each row of the table in a locator."""
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True, level=2))


def fits_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
