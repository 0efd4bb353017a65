"""Arms with transforms of their own use the store and the scheduler like any other."""

from dataclasses import replace

import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import run_experiment, simulate_study
from gridbench.engine.study.patched_table import PatchedTable
from tests.small_plans import fleet, plan

GAM = {"model": "gam", "bands": "14d"}
WITHHOLD = {"kind": "withhold", "tables": ["weather"], "arms": "wide"}
CUT = {"kind": "cut_history", "arms": "wide", "keep": "28d", "every": "5d"}


def twins(*transforms):
    """Two equal arms, which would share their bundles if the store could not tell their data apart."""
    periods = {"scored": {"length": "12d"}}
    return plan(arms={"plain": GAM, "wide": GAM}, transforms=list(transforms), periods=periods)


def scored(plan, study=None, **options):
    return run_experiment(plan, study or fleet(), jobs=1, **options).results


@pytest.mark.parametrize("transform", [WITHHOLD, CUT], ids=lambda table: table["kind"])
def test_a_second_run_reuses_all_the_work_and_the_store_changes_nothing(transform, tmp_path):
    first, second = (scored(twins(transform), store=tmp_path) for _ in range(2))
    assert first.contrasts["difference"][0] != 0
    assert second.run["computed"]["fits"] == second.run["computed"]["weeks"] == 0
    assert second.run["reused"]["weeks"] == first.run["computed"]["weeks"] > 0
    assert transform["kind"] in second.run["arms"]["wide"]["transforms"]
    for results in (first, second):
        assert_frame_equal(results.scores, scored(twins(transform)).scores, check_exact=True)


def test_stored_work_is_not_used_once_the_transformed_data_changes(tmp_path):
    scored(twins(CUT), store=tmp_path)
    doubled = PatchedTable(fleet().readings, lambda _, readings: replace(readings, power=2 * readings.power))
    for changed, study in (
        (twins(CUT | {"keep": "21d"}), None),
        (twins(CUT), replace(fleet(), readings=doubled)),
    ):
        stored, fresh = scored(changed, study, store=tmp_path), scored(changed, study)
        assert_frame_equal(stored.scores, fresh.scores, check_exact=True)


def test_a_feed_that_stops_also_stops_for_the_series_that_an_arm_reads():
    settings = {"series": 4, "years": 1.2, "step": 60, "members": 1, "run_years": 0.5, "mva_share": 0}
    study = simulate_study(**settings, faults=False).study
    summed = {"model": "bottom_up", "base": "gam"}
    stopped = twins({"kind": "degrade", "arms": "wide", "weather": "absent"})
    stopped |= {"arms": {"plain": summed, "wide": summed}, "rows": {"series": "bsp_01"}}
    stopped |= {"periods": {"scored": {"length": "28d"}}}
    assert scored(stopped, study).contrasts["percent"][0] < -3


def test_a_cluster_gives_the_same_bytes(cluster):
    both = twins(WITHHOLD, CUT)
    remote = scored(both, scheduler=cluster.scheduler_address)
    assert cluster.scheduler.task_prefixes["series"].all_durations
    assert remote.scores.write_csv() == scored(both).scores.write_csv()


def test_a_peers_readings_reach_the_keys_of_a_pooled_arm_with_a_cut_history(tmp_path):
    pooled = twins(CUT) | {"arms": {"plain": GAM, "wide": GAM | {"model": "gam_pooled"}}}
    pooled["rows"] = {"series": "primary_01"}
    peer = fleet().readings["primary_02"]
    reversed_peer = {**fleet().readings, "primary_02": replace(peer, power=peer.power[::-1].copy())}
    changed = replace(fleet(), readings=reversed_peer)
    before, after = (scored(pooled, study, store=tmp_path) for study in (fleet(), changed))
    assert before.contrasts["difference"][0] != after.contrasts["difference"][0]
    assert_frame_equal(after.scores, scored(pooled, changed).scores, check_exact=True)
