"""Steps, rosters, two-state loads, extreme weeks and caps, as the stack, mixture and bands meet them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import genpareto

from gridbench.engine import run_experiment
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.models.blend import Blend
from gridbench.engine.stages.error_quantiles import error_quantiles
from tests import small_plans
from tests.fleets import LEVELS, actuals, fleet, forecast, origins_after, with_power, with_settings

ONE = "primary_01"
HOURS = np.arange(365 * 24)
NOISE = np.random.default_rng(0).normal(size=len(HOURS))
USUAL = 10 + 2 * np.sin(HOURS * np.pi / 12) + 0.2 * NOISE


def with_load(power):
    study = with_settings(fleet().study, horizon="48h")
    return with_power(replace(study, weather={}, weather_runs={}), ONE, power)


def gain(power, stage, days, leads=slice(None)):
    """Return the loss with a stage, as a share of that without."""
    study = with_load(power)
    origins, losses = origins_after(study, ONE, *days), []
    for arm in ({"model": "gam_kalman", stage: True}, "gam_kalman"):
        made = forecast(study, ONE, arm, origins)
        errors = (actuals(study, ONE, made.rows) - made.quantiles).reshape(len(LEVELS), -1, 48)[..., leads]
        losses.append(np.nanmean(errors * (LEVELS[:, None, None] - (errors < 0))))
    return losses[0] / losses[1]


def test_the_blend_follows_a_step_within_days_where_the_filter_takes_weeks():
    study = with_load(USUAL + 6 * (HOURS > 200 * 24))
    made = [forecast(study, ONE, arm, origins_after(study, ONE, 201, 204)) for arm in ("gam_kalman", "blend")]
    filtered, blended = ((actuals(study, ONE, m.rows) - m.centre).reshape(2, -1).mean(axis=1) for m in made)
    assert blended[0] < 0.65 * filtered[0] and abs(blended[1]) < 0.2 * filtered[1]


def test_the_stack_learns_how_long_this_series_keeps_its_errors():
    wandering = USUAL - 0.19 * NOISE + lfilter([0.1], [1, -0.99], NOISE)
    assert gain(wandering, "stack", range(200, 300), slice(3)) < 0.9


def test_one_wild_last_reading_moves_the_stack_little():
    wild = USUAL.copy()
    wild[220 * 24 + 4] *= 1.6
    clean, moved = (
        forecast(study, ONE, {"model": "gam", "stack": True}, origins_after(study, ONE, 220)).centre
        for study in map(with_load, (USUAL, wild))
    )
    assert 0 < np.abs(moved - clean).max() < 0.3


def test_the_mixture_learns_a_fortnightly_roster():
    assert gain(USUAL - 5 * (HOURS // 24 % 14 < 4), "mixture", range(200, 256)) < 0.4


def test_the_mixture_costs_an_ordinary_load_little():
    assert gain(USUAL, "mixture", range(200, 300)) < 1.02


def test_a_two_state_load_gets_bands_near_its_states():
    on = np.repeat(np.random.default_rng(1).random(73) < 0.85, 5 * 24)
    study = with_load(0.2 + 2.3 * on + 0.01 * NOISE)
    quantiles = forecast(study, ONE, "blend", origins_after(study, ONE, *range(200, 350))).quantiles
    assert quantiles.min() > -2 and quantiles.max() < 5
    assert (np.diff(quantiles, axis=0) >= 0).all()


def test_one_extreme_week_leaves_later_bands_alone():
    stormy = USUAL + 3 * NOISE * (HOURS // 24 // 7 == 28)
    widths = [
        np.ptp(forecast(study, ONE, "gam", origins_after(study, ONE, 280)).quantiles, axis=0).mean()
        for study in map(with_load, (USUAL, stormy))
    ]
    assert widths[1] < 1.3 * widths[0]


def test_tails_reach_past_the_sample_as_a_pareto_law_does():
    law, count = genpareto(0.15), 4000
    errors = law.ppf((np.arange(count) + 0.5) / count).astype(np.float32)
    past = SimpleNamespace(lead_bands=np.zeros(count, int), leads=np.zeros(count), days=np.inf)
    levels = np.array([0.5, 0.95, 0.99, 0.99999])
    found = error_quantiles(errors, np.ones(count), past, levels)[1][:, 0]
    np.testing.assert_allclose(found, law.ppf(levels) - law.median(), rtol=0.1, atol=1e-3)
    assert found[-1] > errors.max()


@pytest.mark.parametrize("change", ["2026-03-29", "2025-10-26"])
def test_an_origin_is_the_same_alone_and_in_a_batch_over_a_clock_change(change):
    study = with_settings(with_load(USUAL), timezone="Europe/London", origin_time=["04:30", "05:30"])
    day = np.datetime64(change, "us") + np.arange(-2, 2).astype("m8[D]")
    origins = (day[:, None] + np.array([270, 330], "m8[m]")).astype(np.int64).ravel()
    arm = {"model": "gam", "stack": "30d", "bands": "30d", "mixture": True}
    together = forecast(study, ONE, arm, origins).quantiles
    alone = [forecast(study, ONE, arm, origins[at : at + 1]).quantiles for at in (4, 5, 6)]
    np.testing.assert_array_equal(together[:, 4 * 48 : 7 * 48], np.hstack(alone))


def test_a_blend_of_the_users_arms_holds_those_alone():
    arm = as_arm({"model": "blend", "of": ["gam", "climatology"]})
    assert arm.unrefined == arm.source.source and isinstance(arm.unrefined, Blend) and arm.unrefined.learn


def test_an_export_cap_is_learned_and_dropped_once_it_is_lifted():
    study = with_settings(fleet(series=10).study, horizon="48h")
    name = next(meter.id for meter in study.meters.values() if meter.kind == "generator")
    study = replace(study, meters={**study.meters, name: replace(study.meters[name], capacity=None)})
    power = study.readings[name].power
    cap = 0.5 * np.nanmax(power)
    study = with_power(study, name, np.where(np.arange(len(power)) < 338 * 24, np.minimum(power, cap), power))
    before, after = (forecast(study, name, "gam", origins_after(study, name, day)) for day in (336, 348))
    assert before.quantiles.max() == pytest.approx(cap) and after.quantiles.max() > 1.05 * cap


def test_late_observations_do_not_weaken_the_boosted_models_response_to_weather():
    def change_of_temperature(delay):
        study = with_settings(fleet(runs=False).study, horizon="48h", weather_delay=delay)
        view = Backtest(study, LEVELS).series(ONE).view(origins_after(study, ONE, 300)[0])
        return np.nanstd(
            as_arm("boosted").unrefined.training_rows(view, 10**6).inputs.aligned(["change in temperature"])
        )

    assert change_of_temperature("5d") == pytest.approx(change_of_temperature("0h"), rel=0.05)


def test_late_and_absent_readings_reach_only_the_arms_that_are_degraded():
    arms = {name: {"model": "persistence", "bands": "14d"} for name in ("plain", "fresh", "late", "absent")}
    transforms = [
        {"kind": "degrade", "arms": [name], "readings": name} for name in ("fresh", "late", "absent")
    ]
    plan = small_plans.plan(
        arms=arms,
        transforms=transforms,
        periods={"scored": {"length": "56d"}},
        contrasts=[{"arm": "late", "reference": "plain"}],
    )
    scores = run_experiment(plan, small_plans.fleet(), jobs=1).results.scores.filter(
        slice="all", series_id="all"
    )
    found = dict(scores["arm", "mae"].rows())
    assert (
        found["plain"] == found["fresh"] and len({found[name] for name in ("plain", "late", "absent")}) == 3
    )


@pytest.mark.parametrize("arm", ["gam_kalman", "blend"])
def test_bands_fitted_on_a_flat_record_widen_once_the_load_starts(arm):
    study = with_load(np.where(HOURS > 210 * 24, USUAL + 2 * NOISE, 5))
    made = forecast(study, ONE, arm, origins_after(study, ONE, *range(216, 230)))
    actual = actuals(study, ONE, made.rows)
    assert np.mean((made.quantiles[1] <= actual) & (actual <= made.quantiles[-2])) > 0.7
    assert (np.diff(made.quantiles, axis=0) >= 0).all()
