from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gridbench.engine import score
from gridbench.engine.contrasts.settings import default_contrasts
from gridbench.engine.contrasts.table import contrast_table
from gridbench.engine.core.labels import HINDSIGHT, SIMULATED
from gridbench.engine.report.results import render_report, report_page
from gridbench.engine.report.sections.comparisons import contrast_sentence
from gridbench.engine.study.series import Meter
from tests.browser import cells, drawn_charts, fits_window, section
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


def test_it_fits_a_phone_and_prints(open_page, results):
    page = open_page(render_report(results), width=375)
    assert fits_window(page) and drawn_charts(page)
    assert page.locator(".tag, .label").count() == 0
    assert page.pdf().startswith(b"%PDF")


def test_the_finding_starts_with_the_best_arm_even_when_it_is_the_reference(results):
    assert report_page(results).finding.startswith("good is best. It beats bad by ")
    swapped = score(random_study(days=360, every=5, arms=("a", "b")))
    gain = 1 - line(swapped.scores, arm="a")["score"] / line(swapped.scores, arm="b")["score"]
    assert report_page(swapped).finding.startswith(f"a is best. It beats the runner-up, b, by {gain:.0%} (")


def test_planned_contrasts_lead_even_when_they_fail():
    page = report_page(score(random_study(days=360, every=5, contrasts=[{"arm": "b", "reference": "a"}])))
    assert page.verdict == ("refuted", "bad") and "worse than a" in page.finding


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        ({}, "x scores 10.0% better than y, by 0.500 points (97.5% interval 0.200 to 0.900)."),
        ({"high": 0.1}, "(97.5% interval −0.100 to 0.900), which may be chance."),
        ({"low": None, "high": None}, "by 0.500 points; with no interval, that may be chance."),
        ({"verdict": "small gain", "min_gain": 0.6}, "short of the 0.6 that would be worthwhile."),
        ({"difference": 0.1, "high": 0.2, "margin": 0.3}, "within the margin of 0.3."),
        ({"relative": True, "percent_low": -18.0, "percent_high": -4.0}, "interval 4.0% to 18.0%)."),
        ({"difference": 0.0}, "x and y score the same."),
        ({"difference": None, "slice": "night"}, "no rows to be compared on night."),
    ],
)
def test_a_sentence_claims_only_what_the_interval_shows(change, ending):
    row = {"arm": "x", "reference": "y", "metric": "score", "slice": "all", "verdict": "supported"}
    row |= {"difference": -0.5, "low": -0.9, "high": -0.2, "confidence": 0.975, "percent": -10.0}
    assert contrast_sentence(row | {"relative": False, "margin": None} | change).endswith(ending)


@pytest.mark.parametrize("levels", [(0.5,), (0.1, 0.5, 0.6), (0.2, 0.7)])
def test_one_arm_a_few_days_and_odd_levels(open_page, levels):
    page = open_page(render_report(score(random_study(days=3, arms=("only",), levels=levels))))
    assert page.locator(".finding").text_content().startswith("only scores ")
    assert len(drawn_charts(page)) >= 5


def test_forty_arms_show_the_leaders_and_offer_the_rest(open_page):
    page = open_page(render_report(score(random_study(days=10, arms=[f"arm{n:02}" for n in range(40)]))))
    by_lead = page.locator("figure", has_text="Score by lead").first
    assert by_lead.locator(".mark").count() == 7 and by_lead.locator("option").count() == 1 + 33
    assert fits_window(page)


def test_a_fleet_stays_light_and_searchable(open_page, results):
    copies, totals = 625, results.totals
    blocks = {
        scheme: replace(
            kept,
            sums={name: np.tile(sums, (1, copies, 1, 1)) for name, sums in kept.sums.items()},
            counts=np.tile(kept.counts, (copies, 1, 1)),
        )
        for scheme, kept in totals.blocks.items()
    }
    fleet = replace(
        totals,
        series=tuple(f"substation_{n:04}" for n in range(2500)),
        sums=np.tile(totals.sums, (1, copies, 1, 1)),
        blocks=blocks,
        **{name: np.tile(getattr(totals, name), copies) for name in ("omitted", "copies")},
        **{name: np.tile(getattr(totals, name), copies) for name in ("capacity", "limit", "generator")},
    )
    contrasts = contrast_table(fleet, default_contrasts(fleet.arms)[:1])
    html = render_report(replace(results, totals=fleet, contrasts=contrasts))
    assert len(html) < 1_000_000
    page = open_page(html)
    assert page.locator("tr").count() < 150
    by_series = section(page, "By series")
    by_series.get_by_role("searchbox").fill("_2496")
    [row] = cells(by_series)
    assert number(row[3]) == pytest.approx(
        line(results.scores, arm="good", series_id=totals.series[0])["score"], abs=6e-3
    )


def test_the_same_inputs_give_the_same_page():
    study = random_study(days=10)
    assert render_report(score(study, jobs=1)) == render_report(score(study, jobs=2))


def test_results_with_no_contrasts_fans_or_record(open_page, results):
    page = open_page(render_report(replace(results, contrasts=pl.DataFrame(), fans=(), run={})))
    assert page.locator(".finding").text_content().startswith("good is best.")
