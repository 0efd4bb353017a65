"""Whole experiments: verdicts, periods, tuning, parts, registration and the index."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import (
    InputError,
    experiment_index,
    export_forecasts,
    load_plan,
    register_experiment,
    run_experiment,
    simulate,
)
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Transform
from gridbench.engine.experiments.registration import compare_with_registered, content_of
from gridbench.engine.experiments.tuning import choose
from gridbench.engine.study.patched_table import PatchedTable
from tests.small_plans import FLEET, fleet, plan

C1 = plan()["contrasts"][0]
ARMS = plan()["arms"]
TWO_PERIODS = {"scored": {"length": "120d"}, "replicate": {"earlier": "120d"}}
TUNED = {"scored": {"length": "120d"}, "tuning": {"earlier": "120d"}}
RULE = {"arms": "plain", "setting": "spread", "values": [0.1, 1.0, 3.0], "minimise": {"arm": "plain"}}


class Doubled(Transform):
    def apply(self, study):
        return replace(
            study, readings=PatchedTable(study.readings, lambda _, r: replace(r, power=2 * r.power))
        )


class Census(Analysis):
    def run(self, setup, results):
        return AnalysisResult(
            self.label, "Counted.", {"Series": pl.DataFrame({"id": setup.series})}, verdict="refuted"
        )


def test_a_plan_with_no_study_runs_on_its_fleet_and_writes_its_files(tmp_path):
    outcome = run_experiment(plan(predictions=[{"contrast": "C1", "high": 0}]), out=tmp_path)
    assert (outcome.verdict, outcome.labels) == ("supported", ("simulated data",))
    assert outcome.predictions[0].held
    written = {"scores.csv", "contrasts.csv", "rows.csv", "run.json", "report.html", "periods.csv"}
    assert written <= {path.name for path in tmp_path.iterdir()}
    summary = json.loads((tmp_path / "experiment.json").read_text())
    assert summary["registration"]["hash"] == summary["registration"]["registered_hash"]
    assert (
        summary["contrasts"][0]["difference"] == pl.read_csv(tmp_path / "contrasts.csv")["difference"][0] < 0
    )


def test_verdicts_of_whole_plans():
    backwards = C1 | {"name": "C2", "arm": "wide", "reference": "plain"}
    assert run_experiment(plan(contrasts=[backwards]), fleet()).verdict == "refuted"
    both = plan(contrasts=[C1, backwards], periods={"scored": {"length": "240d"}})
    assert run_experiment(both, fleet()).verdict == "partly supported"
    assert run_experiment(plan(pilot=True), fleet()).verdict == "partly supported"
    short = run_experiment(plan(periods={"scored": {"length": "14d"}}), fleet())
    assert short.verdict == "inconclusive" and "only 2 blocks" in short.reason


def test_a_replicate_is_pooled_by_rows_and_jobs_change_nothing():
    both = plan(periods=TWO_PERIODS, pool=["scored", "replicate"], decide_on="pooled")
    one, two = (run_experiment(both, fleet(), jobs=jobs).headlines for jobs in (1, 2))
    assert_frame_equal(one, two, check_exact=True)
    scored, replicate, pooled = one.to_dicts()
    assert pooled["rows"] == scored["rows"] + replicate["rows"] == 2 * 240 * 24
    assert pooled["difference"] == pytest.approx((scored["difference"] + replicate["difference"]) / 2)


@pytest.fixture(scope="module")
def with_a_file(tmp_path_factory):
    folder = simulate(tmp_path_factory.mktemp("study"), **FLEET | {"series": 1, "years": 0.7})
    export_forecasts(folder, "manual_heuristic", out=folder)
    (folder / "forecasts" / "manual_heuristic.parquet").rename(folder / "forecasts" / "plain.parquet")
    return folder


def test_a_file_of_forecasts_is_an_arm_that_the_leakage_gate_does_not_vouch_for(with_a_file):
    outcome = run_experiment(plan(arms={"wide": ARMS["wide"]}, gates=[{"kind": "leakage"}]), with_a_file)
    assert outcome.headlines["difference"][0] < 0
    assert "Files cannot be checked: plain" in outcome.gates[0].detail


@pytest.mark.parametrize("arm", ["plain", "wide"])
def test_parts_that_simulate_refuse_a_file_and_an_arm_that_is_built_on_one(with_a_file, arm):
    gates = [{"kind": "known_answer", "arms": arm}, {"kind": "fake_ensemble", "arm": arm}]
    control = {"kind": "simulated_control", "arm": "gam", "reference": arm, "limit": 1}
    analyses = [control | {"fleets": {"sunny": {"solar": 2}, "dull": {}}}]
    arms = {"wide": {"model": "plain", "spread": 4}}
    with pytest.raises(InputError) as refusal:
        run_experiment(plan(arms=arms, gates=gates, analyses=analyses), with_a_file)
    assert str(refusal.value).count("which has no forecasts of a simulated fleet") == 3


def test_a_planned_slice_with_no_rows_is_something_the_data_lacks():
    outcome = run_experiment(plan(contrasts=[C1 | {"slice": "christmas"}]), fleet())
    assert outcome.verdict == "inconclusive" and "rows of christmas" in outcome.lacks[0]


def test_the_row_set_can_be_narrowed():
    rows = {"series": "one", "leads": ["0h", "12h"], "slice": "lead_hours > 6"}
    outcome = run_experiment(plan(rows=rows, groups={"one": "primary_02"}), fleet())
    assert outcome.headlines["rows"][0] == 120 * 6


def test_tuning_chooses_on_its_own_period_and_the_choice_is_scored():
    tuned = run_experiment(plan(periods=TUNED, tuning=[RULE]), fleet())
    assert tuned.tuning[0].chosen == 1.0
    assert tuned.headlines["difference"][0] == pytest.approx(
        run_experiment(plan(), fleet()).headlines["difference"][0]
    )

    def doubled_late(name, readings):
        late = np.arange(len(readings.power)) >= len(readings.power) - 134 * 24  # the scored period and after
        return replace(readings, power=readings.power * (1 + late))

    meters = {
        name: replace(m, capacity=fleet().series(name).capacity()) for name, m in fleet().meters.items()
    }
    changed = replace(fleet(), readings=PatchedTable(fleet().readings, doubled_late), meters=meters)
    again = run_experiment(plan(periods=TUNED, tuning=[RULE]), changed)
    assert_frame_equal(again.tuning[0].table, tuned.tuning[0].table)
    assert again.headlines["difference"][0] != tuned.headlines["difference"][0]


def test_a_limit_on_harm_rules_values_out():
    rule = RULE | {
        "values": [3.0, 4.0],
        "harm": {"arm": "plain", "reference": "manual_heuristic", "limit": 0.01},
    }
    none = run_experiment(plan(periods=TUNED, tuning=[rule]), fleet())
    assert (none.verdict, none.tuning[0].chosen, none.tuning[0].within_limit) == ("not supported", 3.0, False)
    rule = RULE | {"values": [0.1, 1.0], "harm": {"arm": "plain", "metric": "score", "limit": 0}}
    assert run_experiment(plan(periods=TUNED, tuning=[rule]), fleet()).tuning[0].table["harm"][0] == 0


def test_the_best_value_within_the_limit_wins():
    rule = load_plan(plan(periods=TUNED, tuning=[RULE | {"harm": {"arm": "plain", "limit": 0.02}}])).tuning[0]
    assert choose(rule, [3.6, 3.1, 3.0], [0, 0.02, 0.3]).chosen == 1.0
    assert choose(rule, [3.6, 3.1, 3.0], [0, 0.01, 0.01]).chosen == 3.0


def test_transforms_reach_only_their_arms():
    twins = load_plan(plan(arms={"plain": ARMS["plain"], "wide": ARMS["plain"]}))

    def run(transform):
        return run_experiment(replace(twins, transforms=(transform,)), fleet()).results

    assert run(Doubled(kind="", arms="wide")).contrasts["series_won"][0] == 2
    changed, original = (run(Doubled(kind="", score_against=side)) for side in ("changed", "original"))
    assert changed.scores["score"][0] < 10 < original.scores["score"][0]
    assert changed.contrasts["difference"][0] == 0


def test_withholding_the_weather_costs_a_model_that_uses_it():
    arms = {"plain": {"model": "gam"}, "wide": {"model": "gam"}}
    transforms = [{"kind": "withhold", "tables": ["weather"], "arms": "wide"}]
    study = {"horizon": "24h", "weather": "hindsight"}
    outcome = run_experiment(
        plan(arms=arms, transforms=transforms, study=study, gates=[{"kind": "leakage"}]), fleet()
    )
    assert outcome.headlines["difference"][0] < 0 and outcome.gates[0].passed
    assert "hindsight weather" in outcome.labels


def test_a_series_held_out_in_turn_is_forecast_as_if_named():
    pooled = {
        "model": "boosted",
        "pool": "all",
        "refit": "once",
        "bands": "7d",
        "rounds": 3,
        "rows": 300,
        "window": "30d",
    }
    small = plan(
        arms={"plain": pooled, "wide": pooled | {"hold_out": "primary_02"}},
        transforms=[{"kind": "hold_out", "arms": "plain"}],
        periods={"scored": {"length": "5d"}},
    )
    lines = run_experiment(small, fleet()).results.contrasts.filter(slice="all")
    differences = dict(lines.select("series_id", "difference").rows())
    assert differences["primary_02"] == 0 != differences["primary_01"]


def test_an_analysis_can_decide_a_plan_with_no_arms(tmp_path):
    bare = replace(
        load_plan(plan(arms={}, contrasts=[], gates=[{"kind": "leakage"}])),
        gates=(),
        analyses=(Census(kind="census"),),
    )
    assert run_experiment(bare, fleet(), out=tmp_path).verdict == "refuted"
    assert json.loads((tmp_path / "experiment.json").read_text())["findings"][0]["tables"]["Series"][0] == {
        "id": "primary_01"
    }


def test_analyses_give_figures_and_the_members_spread():
    analyses = [
        {"kind": "figures", "metrics": ["width_90"]},
        {"kind": "member_spread", "arm": "gam", "slice": "night", "origins": 4},
    ]
    predictions = [{"analysis": "member_spread", "value": "spread", "low": 0.01, "high": 10}]
    outcome = run_experiment(plan(analyses=analyses, predictions=predictions, baselines="gam"), fleet())
    widths = dict(outcome.findings[0].tables["Slice: all"].rows())
    assert widths["wide"] == pytest.approx(4 * widths["plain"], rel=1e-4)
    assert outcome.predictions[0].held


D1 = {"name": "D1", "arm": "climatology", "reference": "plain", "planned": False}
C2 = {"name": "C2", "arm": "climatology", "reference": "plain"}


@pytest.mark.parametrize(
    ("changes", "post_hoc", "verdict"),
    [
        ({"take_home": "It worked.", "status": "candidate"}, (), False),
        ({"contrasts": [C2, dict(reversed(C1.items()))]}, (), False),
        ({"contrasts": [C1, C2, D1]}, ("D1",), False),
        ({"contrasts": [C1 | {"min_gain": 0.1}, C2]}, ("C1",), True),
        ({"contrasts": [C1]}, ("C1",), True),
        ({"arms": ARMS | {"wide": {"model": "manual_heuristic", "spread": 5}}}, ("C1",), True),
        ({"periods": {"scored": {"length": "100d"}}}, ("C1", "C2"), True),
        ({"periods": TWO_PERIODS}, (), False),
        ({"hypothesis": "Something else."}, (), True),
    ],
)
def test_changes_mark_what_they_touch(changes, post_hoc, verdict):
    registered = content_of(load_plan(plan(contrasts=[C1, C2])))
    registration = compare_with_registered(
        load_plan(plan(contrasts=[C1, C2]) | changes), registered, "", {}, {}
    )
    assert (registration.post_hoc, registration.verdict_post_hoc) == (post_hoc, verdict)


ADOPTED = {
    "contrasts": [C1 | {"planned": False}],
    "periods": TWO_PERIODS,
    "slices": {"peak": "hour = 17"},
    "analyses": [{"kind": "adoption", "gain": "C1", "bounds": [{"margin": 1, "slices": "peak"}]}],
}
GATED = {"contrasts": [], "gates": [{"kind": "known_answer", "arms": "wide"}]}
TUNED_ON_WIDE = {
    "contrasts": [C2],
    "periods": TUNED,
    "tuning": [RULE | {"harm": {"arm": "plain", "reference": "wide", "limit": 1}}],
}
DESCRIBED = {"contrasts": [C2], "analyses": [{"kind": "worst_days", "arm": "wide"}]}
WIDER = {"arms": ARMS | {"wide": {"model": "manual_heuristic", "spread": 5}}}


@pytest.mark.parametrize(
    ("first", "changes", "post_hoc"),
    [
        (ADOPTED, WIDER, True),
        (ADOPTED, {"contrasts": [C1 | {"planned": False, "metric": "mae"}]}, True),
        (ADOPTED, {"periods": TWO_PERIODS | {"replicate": {"earlier": "150d"}}}, True),
        (ADOPTED, {"slices": {"peak": "hour = 18"}}, True),
        (ADOPTED, {"contrasts": [*ADOPTED["contrasts"], D1]}, False),
        (GATED, WIDER, True),
        (TUNED_ON_WIDE, WIDER, True),
        (DESCRIBED, WIDER, False),
    ],
)
def test_the_verdict_is_post_hoc_if_anything_that_decides_it_changes(first, changes, post_hoc):
    registered = content_of(load_plan(plan(**first)))
    registration = compare_with_registered(load_plan(plan(**first | changes)), registered, "", {}, {})
    assert registration.verdict_post_hoc is post_hoc


def test_a_change_to_an_arm_from_python_is_post_hoc(tmp_path):
    def run(spread):
        arms = {"wide": ARMS["wide"] | {"spread": spread}}
        return run_experiment(plan(), fleet(), arms=arms, records=tmp_path).registration.post_hoc

    assert [run(5), run(5), run(6)] == [(), (), ("C1",)]
    (path,) = tmp_path.glob("*/registration.json")
    as_in_0_2 = json.loads(path.read_text())
    for study, entries in as_in_0_2["borrowed"].items():
        as_in_0_2["borrowed"][study] = {key: entries[key] for key in entries if "python" not in key}
    path.write_text(json.dumps(as_in_0_2))
    assert [run(5), run(6)] == [(), ("C1",)]


def test_an_arm_from_python_must_be_one_that_the_plan_uses():
    with pytest.raises(InputError, match="no arm 'wyde' to replace; did you mean 'wide'"):
        run_experiment(plan(), fleet(), arms={"wyde": ARMS["wide"]})
    built_on_it = plan(arms=ARMS | {"wide": {"model": "mine", "spread": 4}})
    assert run_experiment(built_on_it, fleet(), arms={"mine": ARMS["plain"]}).verdict == "supported"


def test_a_plan_can_be_amended_until_it_has_run_and_never_after(tmp_path):
    records, changed = tmp_path / "experiments", plan(contrasts=[C1 | {"min_gain": 0.01}])
    assert register_experiment(changed, records) != register_experiment(plan(), records)
    assert experiment_index(records)["verdict"].to_list() == ["not yet run"]
    assert not run_experiment(plan(), fleet(), out=tmp_path).registration.changes
    with pytest.raises(InputError, match=r"contrasts\.C1: changed since"):
        register_experiment(changed, records)
    outcome = run_experiment(changed, fleet(), out=tmp_path)
    assert (
        outcome.registration.changes == ("contrasts.C1",)
        and pl.read_csv(tmp_path / "contrasts.csv")["post_hoc"].all()
    )
    assert experiment_index(tmp_path)["verdict"].to_list() == ["supported, post hoc"]

    path = records / "001-widths" / "registration.json"
    path.write_text(path.read_text().replace('"spread": 4', '"spread": 5'))
    with pytest.raises(InputError, match="no longer matches its hash"):
        run_experiment(plan(), fleet(), out=tmp_path)


def test_mending_a_plan_whose_run_failed_is_not_post_hoc_unless_it_was_registered(tmp_path):
    empty = plan(rows={"slice": "hour > 30"})
    register_experiment(empty, tmp_path / "registered")
    for folder, post_hoc in (("registered", True), ("not registered", False)):
        with pytest.raises(InputError, match="no rows to score"):
            run_experiment(empty, fleet(), records=tmp_path / folder)
        assert (
            run_experiment(plan(), fleet(), records=tmp_path / folder).registration.verdict_post_hoc
            is post_hoc
        )


def test_a_change_to_an_arm_of_the_study_is_post_hoc_too(tmp_path):
    def run(spread):
        config = fleet().config.model_copy(update={"arms": {"wide": {"model": "plain", "spread": spread}}})
        return run_experiment(
            plan(arms={"plain": ARMS["plain"]}), replace(fleet(), config=config), records=tmp_path
        )

    assert not run(4).registration.changes
    assert run(5).registration.post_hoc == ("C1",)


def test_experiments_that_share_records_are_audited_and_indexed_together(tmp_path):
    records = tmp_path / "records"
    first = plan(theme="Bands", also_relevant="Baselines", take_home="<b>Wide</b> is worse.")
    narrow = C1 | {"method": "percentile", "blocks": "60d"}
    second = plan(name="002-again", theme="Bands", depends_on="001", contrasts=[narrow])
    run_experiment(second, fleet(), out=tmp_path / "two", records=records)
    outcome = run_experiment(first, fleet(), out=tmp_path / "one", records=records)
    assert outcome.triggers[5].fired is not None and outcome.triggers[6].fired
    shutil.rmtree(tmp_path / "one")
    table = experiment_index(records, out=tmp_path)
    assert table.select("theme", "experiment", "relevance").rows() == [
        ("Bands", "001-widths", "primary"),
        ("Bands", "002-again", "primary"),
        ("Baselines", "001-widths", "also relevant"),
    ]
    assert table["take_home"][1].startswith("Yes, plain is better than wide. A gain of ")
    assert "<b>Wide" not in (tmp_path / "index.html").read_text()


def test_an_earlier_plans_periods_do_not_pass_for_this_ones(tmp_path):
    run_experiment(plan(periods=TWO_PERIODS, pool=["scored", "replicate"]), fleet(), out=tmp_path)
    notes = tmp_path / "periods" / "replicate" / "notes.txt"
    notes.write_text("mine")
    run_experiment(plan(name="other"), fleet(), out=tmp_path)
    assert set(tmp_path.glob("periods/**/*")) == {notes.parent, notes}
