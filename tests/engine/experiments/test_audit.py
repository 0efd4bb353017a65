"""Each trigger fires on a case built for it, and stays quiet on a clean one."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from gridbench.engine import load_plan
from gridbench.engine.contrasts.table import headline_table, leave_out_table
from gridbench.engine.experiments.outcome import Outcome, PeriodResult, RegistrationStatus
from gridbench.engine.experiments.parts import GateResult
from gridbench.engine.experiments.verdict.audit import AuditInputs, _side, audit, interval_widths
from gridbench.engine.experiments.verdict.predictions import check_predictions
from tests.block_totals import totals_of

RANDOM = np.random.default_rng(3)
OLD = 4 + RANDOM.random((4, 1, 12))
WOBBLE = 0.05 * np.cos(
    np.pi * 2 * (np.arange(12) + 0.5) / 12
)  # sums to 0, so each gain is exactly as planted
GAINS = {"old": 0, "new": -0.5, "idle": 0.001, "placebo": 0.002, "oracle": -2}
PLAN = load_plan(
    {
        "name": "007-clean",
        "hypothesis": "New is better.",
        "contains": {"new": "old"},
        "every_contrast": {"reference": "old"},
        "contrasts": [
            {"name": "C1", "arm": "new"},
            {"arm": "idle", "control": "no_effect"},
            {"arm": "placebo", "control": "placebo"},
            {"arm": "oracle", "control": "gain", "min_gain": 1},
        ],
        "predictions": [{"contrast": "C1", "low": -1, "high": 0.4}],
    }
)


def losses(**gains):
    return {arm: OLD + gain + WOBBLE * (arm != "old") for arm, gain in (GAINS | gains).items()}


def triggers(scores=None, mae=None, gate=True, other_width=1.2, replicated=True):
    totals = totals_of(scores or losses(), mae=mae)
    controls = pl.Series([contrast.control for contrast in PLAN.contrasts])
    periods = ["scored", "replicate"] if replicated else ["scored"]
    headlines = pl.concat(
        headline_table(totals, PLAN.contrasts).with_columns(period=pl.lit(name), control=controls)
        for name in periods
    )
    scored = PeriodResult("scored", "", headlines, SimpleNamespace(totals=totals))
    gates = (GateResult("gate", "known_answer", False, gate, ""),)
    outcome = Outcome(
        PLAN.name,
        PLAN,
        "",
        "",
        "",
        RegistrationStatus(""),
        (scored,),
        headlines,
        leave_out_table(totals, PLAN.contrasts),
        gates,
    )
    outcome = replace(outcome, predictions=tuple(check_predictions(outcome)))
    theirs = [
        width.model_copy(update={"width": other_width * width.width})
        for width in interval_widths(PLAN, totals)
    ]
    return audit(
        AuditInputs(outcome, [totals], [SimpleNamespace(name="other", widths=theirs)], {"next": ["7"]})
    )


def test_every_trigger_looks_and_stays_quiet_on_a_clean_result():
    assert [trigger.fired for trigger in triggers()] == [False] * 7


@pytest.mark.parametrize(
    ("number", "case", "words"),
    [
        (1, {"gate": False}, "the gate gate failed"),
        (1, {"scores": losses(placebo=-0.4)}, "the placebo"),
        (1, {"scores": losses(oracle=-0.5)}, "does not show its gain"),
        (2, {"scores": losses(new=-1.5)}, "found a gain of 1.50 points, but predicted between a loss of 0.4"),
        (3, {"mae": losses(new=0.3)}, "-0.5 in score but +0.3 in MAE"),
        (
            4,
            {"scores": losses(new=np.array([-3, 0.1, 0.1, 0.1])[:, None, None])},
            "without s0 it is +0.1 (refuted)",
        ),
        (5, {"scores": losses(new=0.3)}, "old beats new, which contains it"),
        (5, {"scores": losses(idle=0.3)}, "should do nothing"),
        (6, {"other_width": 2.1}, "in other"),
        (6, {"other_width": 0.45}, "in other"),
        (7, {"replicated": False}, "next depends on this result"),
    ],
)
def test_a_trigger_fires_alone_on_its_own_case(number, case, words):
    (fired,) = (trigger for trigger in triggers(**case) if trigger.fired)
    assert fired.number == number and words in fired.detail


def test_differences_that_are_both_noise_are_not_opposite():
    assert triggers(losses(new=-0.001), losses(new=0.001))[2].fired is False


def test_a_relative_contrast_is_audited_on_the_interval_that_gave_its_verdict():
    row = {"low": -0.3, "high": 0.01, "percent_low": -9.0, "percent_high": -1.0}
    assert [_side(row | {"relative": relative}) for relative in (True, False)] == [-1, 0]
