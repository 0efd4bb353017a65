from dataclasses import replace

import polars as pl
import pytest

from gridbench.engine.experiments.outcome import TuningResult
from gridbench.engine.experiments.parts import AnalysisResult, GateResult
from gridbench.engine.experiments.setup.settings import TuningRule
from gridbench.engine.experiments.tuning import choose
from gridbench.engine.jobs.experiment import run_experiment
from gridbench.engine.report.experiment import experiment_page
from tests.browser import cells, drawn_charts, figure, fits_window, section, traces
from tests.scored_studies import random_study

PLAN = {
    "title": "Is <a> better?",
    "hypothesis": "a beats b.",
    "caveats": ["The readings are made up."],
    "periods": {"scored": {"length": "330d"}, "replicate": {"earlier": "330d"}},
    "pool": ["scored", "replicate"],
    "contrasts": [
        {"name": "main", "arm": "a", "reference": "b", "without": ["s1"]},
        {"name": "sham", "arm": "c", "reference": "b", "control": "placebo"},
    ],
    "analyses": [{"kind": "figures", "metrics": ["mae"]}],
    "predictions": [{"claim": "A huge gain", "contrast": "main", "high": -50}],
}


@pytest.fixture(scope="module")
def outcome():
    return run_experiment(PLAN, random_study(days=720, every=5, leads=24, arms=("a", "b", "c")))


def test_the_page_gives_the_verdict_the_periods_and_the_audit(open_page, outcome):
    page = open_page(experiment_page(outcome).html(), width=400)
    assert page.locator("h1").text_content() == PLAN["title"]
    assert page.locator(".finding").text_content() == "supported Yes, a is better than b."
    assert page.locator(".grounds dt").all_text_contents() == ["Hypothesis", "Needed", "Found", "Ruled out"]
    assert "1 audit trigger fired" in page.locator(".detail").text_content()
    assert PLAN["caveats"][0] in section(page, "Question").text_content()
    assert cells(page.locator(".table", has_text="Controls"))[0][0] == "sham (placebo)"
    periods = cells(page.locator(".table", has_text="In each period"))
    assert [row[1] for row in periods[:3]] == ["scored", "replicate", "pooled"]
    audit = cells(section(page, "Audit triggers"))
    assert [row[2] for row in audit[:7]] == [trigger.status for trigger in outcome.triggers]
    claim, expected, found, status = audit[-1]
    assert (claim, expected, status) == ("A huge gain", "a gain of 50 points, or better", "missed")
    assert found == f"a gain of {-outcome.predictions[0].found:.2f} points"
    assert outcome.registration.hash in section(page, "Provenance").text_content()
    [(x, _)] = traces(figure(page, "mae on all")).values()
    assert x == pytest.approx(outcome.findings[0].tables["Slice: all"]["mae"].to_list())
    assert len(drawn_charts(page)) >= 6 and fits_window(page)
    assert cells(page.locator(".table", has_text="Planned contrasts"))[0][:2] == ["main", "a better than b"]
    assert cells(page.locator(".table", has_text="Controls"))[0][1] == "c with b"
    page.locator(".table", has_text="Controls").get_by_text("sham (placebo)").click()
    assert "No, c is worse than b." in section(page, "Contrasts").text_content()


def only(page, title):
    """The page with one section, which spares the browser its charts."""
    return replace(page, sections=[each for each in page.sections if each.title == title]).html()


def test_a_failed_gate_comes_before_any_figure(open_page, outcome):
    gate = GateResult(
        "leakage", "leakage", True, False, "a saw the future", pl.DataFrame({"moved_by": [2.5]})
    )
    failed = replace(outcome, gates=(gate,), verdict="invalid", reason="The leakage gate failed")
    page = open_page(only(experiment_page(failed), "Gates"))
    assert page.locator(".finding").text_content() == "invalid The leakage gate failed."
    assert cells(section(page, "Gates")) == [["leakage", "failed", "yes", "a saw the future."], ["2.500"]]


def test_a_changed_plan_is_marked_post_hoc(open_page, outcome):
    registration = replace(
        outcome.registration, changes=("arms.a",), post_hoc=("main",), verdict_post_hoc=True
    )
    headlines = outcome.headlines.with_columns(post_hoc=pl.col("contrast") == "main")
    page = open_page(
        only(experiment_page(replace(outcome, registration=registration, headlines=headlines)), "Contrasts")
    )
    assert page.locator(".finding .badge").text_content() == "supported, post hoc"
    assert cells(section(page, "Contrasts"))[0][0] == "main (post hoc)"


def test_a_plan_of_analyses_alone(open_page, outcome):
    table = pl.DataFrame({"value": ["1"], "within": [[1, 2]], "allowed": [True]})
    bare = replace(
        outcome,
        periods=(),
        headlines=outcome.headlines.clear(),
        findings=(AnalysisResult("Closure", "The parent closes", {"Multipliers": table}),),
        tuning=(TuningResult("weight", "weight", ("a",), 1, False, "Every weight does harm", table),),
    )
    page = open_page(experiment_page(bare).html())
    assert page.locator(".finding").text_content().endswith("The parent closes.")
    assert cells(section(page, "Closure")) == cells(section(page, "Tuning")) == [["1", "1, 2", "yes"]]


def test_predictions_changed_after_registration_are_marked(outcome):
    changed = replace(outcome, registration=replace(outcome.registration, changes=("predictions",)))
    marked = ["Predictions (post hoc)" in experiment_page(case).html() for case in (outcome, changed)]
    assert marked == [False, True]


def test_a_hypothesis_that_the_data_cannot_test_is_the_finding():
    contrasts = [{"arm": "a", "reference": "b", "slice": "cold_nights"}]
    found = run_experiment({"hypothesis": "Cold.", "contrasts": contrasts}, random_study(arms=("a", "b")))
    assert found.verdict == "inconclusive"
    assert experiment_page(found).finding == (
        "This data cannot test the hypothesis: the scored period has no rows of cold_nights, "
        "a slice that needs weather, and a night forecast under 2 °C."
    )


def test_tuning_draws_each_value_against_the_limit_on_harm(outcome):
    harm = {"arm": "b", "limit": 0.1}
    rule = TuningRule(arms=["a"], setting="ridge", values=[1, 10], minimise={"arm": "a"}, harm=harm)
    page = experiment_page(replace(outcome, tuning=(choose(rule, [2.0, 1.0], [0.0, 0.3]),)))
    _, scores, harms, _ = next(each for each in page.sections if each.title == "Tuning").blocks
    assert scores.y.categories == ["1 (chosen)", "10"] and list(scores.marks[0].x) == [2, 1]
    assert list(harms.marks[0].x) == [0, 0.3] and harms.marks[1].x == 0.1
