"""Arms for MVA meters, switching and supply points."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.experiments.gates.leakage import find_leaks
from gridbench.engine.jobs.experiment import run_experiment
from gridbench.engine.jobs.score import score
from gridbench.engine.models.gam.coherent import CoherentGAM
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.network.bottom_up import ChildWeights
from gridbench.engine.network.expected import backtest_of, final_view
from gridbench.engine.network.faults import Fault
from gridbench.engine.network.injection import inject
from gridbench.engine.network.switching.stage import WithoutSwitching
from gridbench.engine.readers.load import load_study
from gridbench.engine.study.model import Event
from tests.engine.backtest.test_as_of import as_it_stood
from tests.fleets import LEVELS, fleet, forecast, mean_loss, origins_after, with_power, with_settings

MVA, PARENT = "primary_02", "bsp_01"


def summer(**settings):
    """From mid-April, so that the MVA meter exports."""
    return with_settings(fleet(years=0.25, **settings).study, horizon="24h")


def switched():
    study = summer()
    start = int(origins_after(study, "primary_01", 46)[0])
    return inject(study, [Fault("transfer", "primary_01", start, start + 6 * DAY, 0.4, "primary_03")])


@pytest.mark.parametrize(
    ("series_id", "arm"),
    [
        (MVA, "gam_members"),
        (MVA, {"model": "gam_kalman", "refit": "weekly", "bands": {"refit": "weekly"}}),
        ("primary_01", {"model": "gam_kalman", "switching": "live", "bands": "10d"}),
        ("primary_01", {"model": "boosted", "rounds": 8, "switching": "log", "moved_power": True}),
        ("primary_01", {"model": "gam_hint", "bands": "10d"}),
        (PARENT, "bottom_up"),
        (PARENT, {"model": "boosted", "rounds": 8, "children": True}),
    ],
)
def test_a_backtest_equals_a_live_run(series_id, arm):
    injection = switched()
    study = replace(injection.study, events=injection.events)
    origins = origins_after(study, series_id, *range(44, 54))
    whole = forecast(study, series_id, arm, origins)
    alone = forecast(as_it_stood(study, origins[5]), series_id, arm, origins[5:6])
    assert len(alone.rows) and np.isfinite(alone.quantiles).all()
    np.testing.assert_array_equal(whole.quantiles[:, whole.rows.origins() == origins[5]], alone.quantiles)


def test_an_exporting_mva_meter_is_fitted_through_its_fold():
    study = summer(solar=1.5)
    origins = origins_after(study, MVA, *range(50, 88))
    folded, naive = (forecast(study, MVA, {"model": "gam", "fold": f}, origins) for f in (True, False))
    assert mean_loss(study, MVA, folded) < mean_loss(study, MVA, naive)
    assert (folded.quantiles >= 0).all() and (np.diff(folded.quantiles, axis=0) >= 0).all()
    flow = fleet(years=0.25, solar=1.5).truth[MVA].flow[folded.rows.positions() - study.readings[MVA].start]
    assert np.corrcoef(folded.extras["signed_flow"], flow)[0, 1] > 0.9
    assert not naive.extras


@pytest.mark.parametrize(("series_id", "settings"), [("primary_01", {}), (MVA, {"solar": 0})])
def test_a_meter_that_does_not_fold_is_left_alone(series_id, settings):
    study = summer(**settings)
    origins = origins_after(study, series_id, 60, 61)
    folded, naive = (forecast(study, series_id, {"model": "gam", "fold": f}, origins) for f in (True, False))
    np.testing.assert_array_equal(folded.quantiles, naive.quantiles)


def test_the_sign_of_a_real_export_is_recovered(shared):
    study, name = load_study(shared / "studies" / "feeders"), "staplegrove"
    flow = study.readings[name].power
    study = replace(
        with_power(study, name, np.abs(flow)), meters={name: replace(study.meters[name], unit="MVA")}
    )
    view = final_view(backtest_of(study, hindsight=False), name)
    signed = view.power(view.start, view.cutoff)
    assert np.mean(signed[flow < 0] < 0) > 0.84 and np.mean(signed[flow > 0] >= 0) > 0.96


@pytest.mark.parametrize("labels", ["log", "live", "hindsight"])
def test_labels_take_a_transfer_out_of_the_readings(labels):
    injection = switched()
    study, event = replace(injection.study, events=injection.events), injection.events[0]
    view = Backtest(study, LEVELS).series("primary_01").view(event.end + 3 * DAY)
    span = view.grid.after(event.start), view.grid.after(event.end)
    normal = Backtest(injection.clean, LEVELS).series("primary_01").view(view.time).power(*span)
    seen = WithoutSwitching(labels=labels).over(view)
    assert np.abs(seen.power(*span) - normal).mean() < 0.4 * np.abs(view.power(*span) - normal).mean()
    assert np.isnan(WithoutSwitching(labels=labels, mask=True).over(view).training_power(*span)).all()
    assert np.isfinite(seen.training_power(*span)).all()


def test_a_logged_event_of_no_size_is_a_gap():
    start = int(origins_after(summer(), "primary_01", 30)[0])
    study = replace(summer(), events=(Event("primary_01", start, start + DAY),))
    view = WithoutSwitching(labels="log").over(
        Backtest(study, LEVELS).series("primary_01").view(start + 3 * DAY)
    )
    assert np.isnan(view.power(view.start, view.cutoff)).sum() == 24


def test_the_oracle_gains_and_leaks_into_no_other_arm():
    study = summer()
    origins, oracle = (
        origins_after(study, PARENT, *range(70, 85)),
        as_arm({"model": "bottom_up", "oracle": True}),
    )
    run = Backtest(study, LEVELS).series(PARENT)
    foreseen, fair = run.forecast(oracle, origins), run.forecast(as_arm("bottom_up"), origins)
    assert mean_loss(study, PARENT, foreseen) < 0.6 * mean_loss(study, PARENT, fair)
    np.testing.assert_array_equal(fair.quantiles, forecast(study, PARENT, "bottom_up", origins).quantiles)
    assert foresight_of(as_arm({"model": "blend", "of": ["gam", oracle]})) == ("oracle arm",)


@pytest.mark.parametrize(("embedded", "weight"), [(0, 1), (1, 0)])
def test_a_generator_behind_a_child_is_not_counted_twice(embedded, weight):
    study = summer(embedded_share=embedded, mva_share=0)
    fit = ChildWeights().fit(Backtest(study, LEVELS).series(PARENT).view(origins_after(study, PARENT, 85)[0]))
    assert dict(zip(fit["children"], fit["weights"], strict=True))["generator_01"] == pytest.approx(
        weight, abs=0.2
    )


def test_bottom_up_without_children_is_top_down():
    origins = origins_after(summer(), "primary_01", 60)
    summed, own = (forecast(summer(), "primary_01", arm, origins) for arm in ("bottom_up", "gam_kalman"))
    np.testing.assert_array_equal(summed.quantiles, own.quantiles)


def test_the_hint_vanishes_with_its_weight_and_pulls_a_scale_error_back():
    clean = with_settings(summer(mva_share=0, unmetered_share=0, losses=0), weather="hindsight")
    time = int(origins_after(clean, "primary_01", 80)[0])
    faulty = inject(clean, [Fault("scale", "primary_01", time - 20 * DAY, time, 0.3)]).study

    def expected(study, arm):
        view = Backtest(study, LEVELS).series("primary_01").view(time)
        return arm.expected(view, arm.fit(view), view.observed, view.cutoff - 168, view.cutoff)

    sound, damaged = expected(clean, GAM()), expected(faulty, GAM())
    np.testing.assert_allclose(expected(faulty, CoherentGAM(weight=1e-9)), damaged, atol=2e-3)
    assert (
        np.abs(expected(faulty, CoherentGAM(weight=30)) - sound).mean() < 0.7 * np.abs(damaged - sound).mean()
    )


def test_whatever_rests_on_hindsight_labels_says_so():
    study = with_settings(switched().study, first_origin="2026-06-01", last_origin="2026-06-03")
    results = score(study, "manual_heuristic", slices="in_detected,outside_detected", jobs=1)
    rows = dict(zip(results.totals.slice_names, results.totals.rows.sum(axis=0), strict=True))
    assert rows["in_detected"] >= 2 * 3 * 24 and rows["in_detected"] + rows["outside_detected"] == rows["all"]
    assert "hindsight labels" in results.labels
    assert "hindsight labels" not in score(study, "manual_heuristic", slices="all", jobs=1).labels
    assert foresight_of(as_arm({"model": "gam", "switching": "hindsight"})) == ("hindsight labels",)
    assert not foresight_of(as_arm({"model": "gam", "switching": "live"}))


def test_a_plan_injects_transfers_and_scores_against_the_normal_arrangement():
    arm = {"model": "gam_kalman", "bands": "10d"}
    plan = {
        "hypothesis": "Labels help.",
        "rows": {"series": ["primary_01"]},
        "arms": {
            "clean": arm,
            "plain": arm | {"switching": "none"},
            "found": arm | {"switching": "hindsight"},
        },
        "transforms": [
            {"kind": "inject", "transfers": 12, "series": ["primary_01"], "start": "2026-06-01"},
            {"kind": "restore", "arms": ["clean"]},
        ],
        "analyses": [{"kind": "damage", "clean": "clean", "damaged": "plain", "arms": ["found"]}],
    }
    outcome = run_experiment(plan, summer(), jobs=1)
    assert outcome.findings[0].values["found"] > 0.5
    assert "hindsight labels" in outcome.labels


@pytest.mark.parametrize(
    ("table", "place"),
    [
        ({"model": "gam", "switching": "oracle"}, "switching.labels"),
        ({"model": "bottom_up", "weights": [1.2, 0.8]}, "weights"),
        ({"model": "gam_hint", "weight": -1}, "weight"),
        ({"model": "boosted", "children": "gum"}, "children"),
    ],
)
def test_mistakes_are_named(table, place):
    with pytest.raises(InputError, match=place):
        as_arm(table)


def test_the_leakage_gate_passes_live_labels_and_catches_hindsight_ones():
    study = switched().study
    arms = {
        labels: as_arm({"model": "gam", "filter": True, "switching": labels, "bands": "5d"})
        for labels in ("live", "hindsight")
    }
    origins = origins_after(study, "primary_01", 48).tolist()
    leaks = find_leaks(study, tuple(LEVELS), arms, "primary_01", origins)
    assert {leak.arm: leak.passed for leak in leaks} == {"live": True, "hindsight": False}


def foresight_of(arm):
    return tuple(inner.foresight for inner in arm.walk() if inner.foresight)


@pytest.mark.parametrize("levels", [[0.95], [0.1, 0.9]])
@pytest.mark.parametrize(
    ("series_id", "arm", "day"),
    [(MVA, "gam", 70), (MVA, "blend", 70), ("primary_01", "gam_members", 70), ("primary_01", "blend", 15)],
)
def test_a_quantile_does_not_depend_on_which_others_are_asked_for(series_id, arm, day, levels):
    study = summer(solar=1.5)
    origins = origins_after(study, series_id, day, day + 1)
    few, every = (forecast(study, series_id, arm, origins, np.array(asked)) for asked in (levels, LEVELS))
    assert len(few.rows)
    np.testing.assert_allclose(few.quantiles, every.quantiles[np.searchsorted(LEVELS, levels)], atol=1e-3)
