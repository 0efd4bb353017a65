"""A contrast whose verdict is withheld leaves the experiment undecided, and says why."""

import polars as pl
import pytest

from gridbench.engine import load_plan, run_experiment
from gridbench.engine.experiments.verdict.decision import decide
from gridbench.engine.report.experiment import experiment_page
from tests.small_plans import fleet, plan


@pytest.mark.parametrize(
    ("others", "expected"),
    [("inconclusive", "inconclusive"), ("refuted", "inconclusive"), ("supported", "partly supported")],
)
def test_the_reason_for_a_withheld_verdict_is_never_crowded_out(others, expected):
    headlines = pl.DataFrame(
        {
            "contrast": ["C1", "C2", "C3"],
            "verdict": [others, others, None],
            "note": ["few blocks", "few blocks", "its arm omits hard rows"],
        }
    ).with_columns(period=pl.lit("scored"), role=pl.lit("planned"), rows=100)
    verdict, reason = decide(load_plan(plan()), headlines, (), (), ())
    assert verdict == expected and "C3 is undecided: its arm omits hard rows." in reason


def test_the_page_leads_with_the_reason_and_not_the_figure():
    by_actual = plan()["contrasts"][0] | {"slice": "high"}
    outcome = run_experiment(plan(slices={"high": "actual > 0"}, contrasts=[by_actual]), fleet())
    assert outcome.verdict == "inconclusive"
    assert "C1 is undecided" in experiment_page(outcome).finding
    assert repr(outcome).startswith("<Outcome of 001-widths") and len(repr(outcome)) < 300


def test_one_period_does_not_answer_for_a_pool_that_could_not_be_run():
    periods = plan()["periods"] | {"replicate": {"earlier": "1000d"}}
    outcome = run_experiment(plan(periods=periods, pool=["scored", "replicate"], decide_on="pooled"), fleet())
    assert outcome.verdict == "inconclusive" and outcome.headlines["verdict"].to_list() == ["supported"]
    assert experiment_page(outcome).finding == "The periods that were to be pooled could not all be run."
