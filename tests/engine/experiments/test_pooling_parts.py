"""The parts that pooling plans use, and the report's section on what a fit learned."""

import pytest

from gridbench.engine import InputError, run_experiment
from gridbench.engine.experiments.analyses.parameter_intervals import ParameterIntervals
from gridbench.engine.experiments.gates.pooled_recovery import PooledRecovery
from gridbench.engine.experiments.transforms.hold_out import HoldOut
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.report.sections.learned import learned_section
from tests.engine.models.test_pooled import FEW, POOLED, as_in_a_job, mature  # noqa: F401  (a fixture)

PLAN = {
    "hypothesis": "Pooling helps.",
    "periods": {"scored": {"length": "4d"}},
    "arms": {"short": POOLED, "solo": POOLED | {"model": "gam_kalman"}, "whole": POOLED},
    "transforms": [
        {"kind": "cut_history", "keep": "28d", "every": "2d", "arms": ["short", "solo"]},
        {"kind": "hold_out", "arms": "short"},
    ],
    "contrasts": [{"arm": "short", "reference": "solo"}],
}


def test_a_plan_cuts_each_history_in_turn_and_its_page_shows_each_fit():
    results = run_experiment(PLAN, mature(), jobs=1).results
    scores = dict(zip(results.totals.arms, results.totals.pooled("score")[:, 0], strict=True))
    assert len(set(scores.values())) == 3 and results.totals.rows[:, 0].tolist() == [4 * 72] * 4
    picker, table = learned_section(results).blocks
    assert list(picker.options) == list(mature().meters) == table.frame["series"].to_list()
    charts = picker.options["primary_01"]
    assert [len(chart.marks) for chart in charts] == [3] * 4 and table.frame["heating"].min() > 5


@pytest.mark.parametrize(("count", "pools"), [(3, 3), (12, 12), (100, 6)])
def test_holding_out_needs_few_pools_however_large_the_fleet(count, pools):
    ids, transform = [f"s{number}" for number in range(count)], HoldOut(kind="hold_out", arms="short")
    held = {own: tuple(transform.settings_for(own, ids)["hold_out"]) for own in ids}
    assert all(own in fold for own, fold in held.items())
    assert len(set(held.values())) == pools and sum(map(len, set(held.values()))) == count


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"gates": [{"kind": "pooled_recovery", "arm": "solo"}]}, "does not pool"),
        ({"analyses": [{"kind": "parameter_intervals", "arms": "climatology"}]}, "no GAM"),
    ],
)
def test_an_arm_of_the_wrong_sort_is_refused(part, message):
    with pytest.raises(InputError, match=message):
        run_experiment(PLAN | part, mature())


def test_the_recovery_gate_fails_a_model_that_does_not_pool():
    gate = PooledRecovery(kind="pooled_recovery", arm="any", series=3)
    found = gate.measure(PooledGAM(pooling="none", **FEW), 0)
    assert not found["beats_none"] and found["arm's error"] == found["no pooling"] > 0


def test_coverage_follows_the_confidence_asked_for():
    def held(confidence):
        settings = {"confidence": confidence, "series": 2, "seeds": 1, "replicates": 10}
        analysis = ParameterIntervals(kind="parameter_intervals", arms="any", **settings)
        return analysis.coverage({"any": PooledGAM(pooling="none", **FEW)}, 1)["coverage"].mean()

    assert held(0.02) < 0.4 < 0.8 < held(0.9999)
