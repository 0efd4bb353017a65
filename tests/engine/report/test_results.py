import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from bench.forecast_files import FileStudy
from gridbench.engine import score
from gridbench.engine.core.labels import HINDSIGHT, SIMULATED
from gridbench.engine.report.results import render_report, report_page
from gridbench.engine.report.sections.verdicts import answer, grounds_of
from gridbench.engine.study.series import Meter
from tests.browser import cells, drawn_charts, figure, fits_window, focused, section, traces
from tests.scored_studies import line, random_study

METERS = [*(Meter(f"s{n}", "primary") for n in range(3)), Meter("<i id=planted>", "generator")]


@pytest.fixture(scope="module")
def results():
    return score(
        random_study(days=360, every=5, arms=("good", "bad", "worst"), meters=METERS), slices="season"
    )


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def test_every_section_draws_and_agrees_with_the_tables(open_page, results):
    page = open_page(render_report(replace(results, labels=(SIMULATED, HINDSIGHT))))
    titles = drawn_charts(page)
    for title in ["by lead", "by month", "each quantile", "90% band", "exceedance", "Typical", "Worst"]:
        assert any(title in drawn for drawn in titles), title
    board = cells(section(page, "Leaderboard").locator("table").first)
    assert [row[1] for row in board] == ["good", "bad", "worst"]
    for row in board:
        expected = line(results.scores, arm=row[1])
        assert number(row[2]) == pytest.approx(expected["score"], abs=6e-4)
        assert number(row[3]) == pytest.approx(100 * expected["skill"], abs=0.06)
    first = cells(section(page, "Contrasts").locator("table").first)[0]
    expected = line(results.contrasts, arm="good")
    assert (first[1], expected["verdict"]) == ("better", "supported")
    assert number(first[2]) == pytest.approx(expected["difference"], abs=6e-3)
    assert [number(text) for text in first[4:7]] == pytest.approx(
        [expected["percent"], expected["percent_low"], expected["percent_high"]], abs=0.06
    )
    for arm, offered, kept, lost, _ in cells(section(page, "Lost rows").locator("table").first):
        assert (
            number(offered)
            == number(kept) + number(lost)
            == line(results.rows, arm=arm, status="offered")["rows"]
        )
    assert results.totals.row_set in section(page, "Provenance").text_content()
    assert page.locator("#planted").count() == 0
    assert section(page, "Calibration").locator(".tag").all_text_contents() == [
        "Simulated data",
        "Hindsight weather",
    ]
    [by_lead, *_] = cells(section(page, "By lead and month").locator("table").first)
    expected = line(results.scores, arm="good", slice="lead_0_24h")
    assert [number(text) for text in by_lead[1:3]] == pytest.approx(
        [expected["rows"], expected["score"]], abs=6e-3
    )
    by_slice = page.locator(".table", has_text="By slice")
    by_slice.get_by_role("searchbox").fill("month_2024-03")
    assert "No interval: only 1 block" in by_slice.text_content()

    assert fits_window(page)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_selector("table.cards")
    assert fits_window(page) and drawn_charts(page) == titles


def test_the_finding_starts_with_the_best_arm_even_when_it_is_the_reference(results):
    assert report_page(results).finding.startswith("good is best. It beats bad by ")
    swapped = score(random_study(days=360, every=5, arms=("a", "b")))
    gain = 1 - line(swapped.scores, arm="a")["score"] / line(swapped.scores, arm="b")["score"]
    assert report_page(swapped).finding.startswith(f"a is best. It beats the runner-up, b, by {gain:.0%} (")


def test_planned_contrasts_lead_even_when_they_fail():
    page = report_page(score(random_study(days=360, every=5, contrasts=[{"arm": "b", "reference": "a"}])))
    assert page.verdict == ("refuted", "bad") and page.finding == "No, b is worse than a."


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {},
            "Yes, x is better than y. Any gain, clear of chance. A gain of 10% (0.500 points), "
            "over 1,200 rows. Any loss, and a gain of less than 4.0% or more than 18%, "
            "with 97.5% confidence.",
        ),
        (
            {"verdict": "not supported", "relative": True, "min_gain": 1.5, "slice": "cold_nights"}
            | {"difference": 0.002, "percent": 0.0449, "percent_low": -1.0, "percent_high": 0.7},
            "No, x does not gain what was needed over y on cold_nights. "
            "A gain of at least 1.5%, clear of chance. "
            "A loss of 0.04% (0.00200 points), over 1,200 rows on cold_nights. "
            "A gain of more than 1.0%, and a loss of more than 0.7%, with 97.5% confidence.",
        ),
        ({"verdict": "inconclusive", "high": 0.1, "weeks_needed": 9}, "About 9 more weeks would"),
        ({"verdict": "inconclusive", "high": 0.1}, "This data cannot tell whether x is better than y."),
        ({"verdict": "inconclusive"}, "cannot be judged, because a gate did not pass."),
        ({"verdict": "inconclusive", "note": "may be chance, among so many arms"}, "Nothing for certain"),
        ({"low": None, "percent_low": None, "note": "only 2 blocks"}, "there is no interval: only 2 blocks."),
        ({"verdict": "small gain", "min_gain": 0.6}, "than was needed. A gain of at least 0.6 points"),
        ({"difference": 0.1, "margin": 0.3}, "Yes, x is at most 0.3 points worse than y."),
        ({"verdict": None, "note": "no verdict: x cheats"}, "x against y gets no verdict: x cheats."),
        ({"verdict": "invalid"}, "Nothing, as there is no verdict."),
        ({"difference": 0.0}, "x and y score the same."),
        ({"difference": None, "slice": "night"}, "no rows to be compared on night."),
    ],
)
def test_a_verdict_says_what_was_needed_found_and_ruled_out(change, words):
    row = {
        "arm": "x",
        "reference": "y",
        "metric": "score",
        "slice": "all",
        "verdict": "supported",
        "rows": 1200,
    }
    row |= {"difference": -0.5, "low": -0.9, "high": -0.2, "confidence": 0.975, "p_value": 0.01, "note": None}
    row |= {"percent": -10.0, "percent_low": -18.0, "percent_high": -4.0, "weeks_needed": None}
    row |= {"relative": False, "margin": None, "min_gain": 0} | change
    assert words in " ".join([answer(row), *grounds_of(row).values()])


def test_one_arm_a_few_days_and_odd_levels(open_page):
    odd = [(0.5,), (0.1, 0.5, 0.6), (0.2, 0.7)]
    pages = [report_page(score(random_study(days=3, arms=("only",), levels=levels))) for levels in odd]
    assert all(page.finding.startswith("only scores ") for page in pages)
    together = replace(pages[0], sections=[each for page in pages for each in page.sections])
    assert len(drawn_charts(open_page(together.html()))) >= 15


def test_forty_arms_show_the_leaders_and_offer_the_rest():
    page = report_page(score(random_study(days=10, arms=[f"arm{n:02}" for n in range(40)])))
    [by_lead, *_] = next(each for each in page.sections if each.title == "By lead and month").blocks
    assert [mark.hidden for mark in by_lead.marks] == [False] * 7 + [True] * 33


def test_the_worst_series_are_drawn_and_mapped_and_the_rest_give_their_command(open_page, tmp_path):
    meters = [
        Meter(f"it's {n:02}", "bsp" if n % 3 else "primary", latitude=51 + n / 50, longitude=n % 5 / 10)
        for n in range(23)
    ]
    results = score(random_study(days=10, meters=[*meters, Meter("stray", "bsp", latitude=0, longitude=0)]))
    scores = results.scores.filter(pl.col("series_id") != "all", arm="a", slice="all")
    worst = scores.sort("score", descending=True)["series_id"].to_list()
    page = open_page(render_report(results, "my study"))
    by_series, fans = section(page, "By series"), section(page, "Typical and worst week")
    assert [row[0] for row in cells(by_series)] == worst[:10]
    assert fans.locator("option").all_text_contents() == worst[:16]
    by_series.get_by_role("button", name=worst[9], exact=True).click()
    assert drawn_charts(fans)[0].startswith(f"Worst week: {worst[9]}")
    assert "a, median" in traces(figure(page, "Worst week"))

    area = figure(page, "Where a does worst")
    assert area.locator(".point").count() == 23 and "leaves off 1" in area.text_content()
    by_series.locator("select").select_option("primary")
    assert len(cells(by_series)) == area.locator(".point").count() == 8
    by_series.get_by_role("searchbox").fill("21")
    area.locator(".plot").press("ArrowRight")
    area.locator(".plot").press("Enter")
    assert focused(page) == "Command: it's 21"
    command = ["gridbench", "explain", "my study", "--arms", "a,b", "--series", "it's 21"]
    assert shlex.split(by_series.locator(".code").text_content()) == [*command, "--out", str(tmp_path)]

    daily = results.daily.pooled(0, np.ones(24, bool))
    day, _, _, error, *_ = cells(section(page, "By day"))[0]
    assert number(error) == pytest.approx(daily.max(), abs=6e-3)
    assert (
        day
        == str(np.datetime64(int(results.daily.days[daily.argmax()]), "D"))
        in page.locator(".grounds").text_content()
    )


def test_a_fleet_of_2500_stays_under_three_megabytes(tmp_path):
    FileStudy(arms=2, series=2500, origins=6, leads=4).write(tmp_path)
    assert (
        len(render_report(score(tmp_path)).encode()) < 2_500_000
    )  # which leaves room for more arms and leads


def test_the_same_inputs_give_the_same_page():
    study = random_study(days=10)
    assert render_report(score(study, jobs=1)) == render_report(score(study, jobs=2))


def test_results_with_no_contrasts_fans_days_or_record(results):
    bare = replace(results, contrasts=pl.DataFrame(), fans=(), run={}, daily=None, meters=pl.DataFrame())
    assert "good is best." in render_report(bare)


def test_a_command_that_names_no_study_says_where_it_works(results):
    for study, folder in ((None, "the study's folder"), ("my study", "the folder where you ran score")):
        by_series = next(each for each in report_page(results, study).sections if each.title == "By series")
        assert by_series.blocks[0].note.endswith(f"run it from {folder}.")


def test_the_calendar_finds_its_row_in_a_report_without_commands(open_page, results):
    page = report_page(results, commands=False)
    page = open_page(replace(page, sections=[s for s in page.sections if s.title == "By day"]).html())
    day = page.locator(".month button").nth(30)
    name = day.get_attribute("aria-label")
    day.press("Enter")
    assert focused(page).startswith(name[:10])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert focused(page) == name


def test_arms_with_different_levels_have_unbroken_lines_and_one_caveat():
    study = random_study(days=10, meters=METERS, levels=(0.1, 0.5, 0.9))
    other = random_study(days=10, meters=METERS, levels=(0.1, 0.3, 0.5, 0.9))
    study = replace(study, forecasts={"a": study.forecasts["a"], "b": other.forecasts["b"]})
    sections = {each.title: each for each in report_page(score(study)).sections}
    _, *lines = sections["Calibration"].blocks[0].marks
    assert {each.name: list(each.x) for each in lines} == {"a": [10, 50, 90], "b": [10, 30, 50, 90]}
    assert [type(block).__name__ for block in sections["Leaderboard"].blocks] == ["Table", "Text", "Table"]
    assert "less than a week" in sections["Typical and worst week"].intro
