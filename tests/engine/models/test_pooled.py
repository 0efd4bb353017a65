"""Pooling: the GAM's settings, the default blend of a new series, and the neural arm."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.tasks.executor import one_blas_thread
from gridbench.engine.evaluation.variants import episode_runs
from gridbench.engine.experiments.transforms.cut_history import CutHistory, with_history_from
from gridbench.engine.models.gam.curves import LearnedCurves
from gridbench.engine.models.gam.intervals import parameter_intervals, parameter_multipliers
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.models.neural import base as neural
from gridbench.engine.models.peers import mature_peers, sample_of
from gridbench.engine.study.series import Readings
from tests.engine.backtest.test_as_of import as_it_stood
from tests.fleets import LEVELS, actuals, fleet, forecast, mean_loss, origins_after, with_power, with_settings

OWN, OTHER, LAST = "primary_01", "primary_02", "primary_04"
FEW = {"heating": [[3, 15.5], [24, 12]], "cooling": [[3, 18]]}
POOLED = {"model": "gam_pooled", "bands": "14d", **FEW}
NEURAL = {"model": "neural", "rows": 1500, "steps": 600, "tuning_steps": 50}
NEW_DAY = 430
TABLES = ("meters", "readings")


@pytest.fixture(autouse=True, scope="module")
def as_in_a_job():
    with one_blas_thread():
        yield


def simulated():
    return fleet(series=4, years=1.3, runs=False, parents=False, generators=False, mva_share=0)


@cache
def mature():
    return with_settings(simulated().study, horizon="72h", weather="hindsight")


def day(number):
    return int(origins_after(mature(), OWN, number)[0])


def young(days=14):
    return with_history_from(mature(), OWN, day(NEW_DAY - days) - 4 * HOUR)


def theta(study, series_id=OWN, **settings):
    view = Backtest(study, LEVELS).series(series_id).view(day(NEW_DAY))
    return PooledGAM(**FEW | settings).solve(view.at(view.month_start())), view


def test_with_no_penalty_or_no_company_it_is_the_separate_fit():
    origins = np.array([day(NEW_DAY)])
    solo = forecast(young(), OWN, POOLED | {"model": "gam_kalman"}, origins).quantiles
    for settings in ({"strength": 0}, {"pooling": "none"}, {"pool": "groups"}):
        np.testing.assert_array_equal(forecast(young(), OWN, POOLED | settings, origins).quantiles, solo)
    assert not np.allclose(forecast(young(), OWN, POOLED, origins).quantiles, solo, rtol=1e-3)


def test_complete_pooling_ties_curves_up_to_each_series_size():
    (ours, view), (theirs, _) = (theta(mature(), name, pooling="complete") for name in (OWN, OTHER))
    blocks = PooledGAM(**FEW).design(view).blocks
    tied = np.isin(blocks, ["heating", "weekday", "annual"])
    size = ours[tied] @ theirs[tied] / (theirs[tied] @ theirs[tied])
    np.testing.assert_allclose(ours[tied], size * theirs[tied], atol=1e-9)
    assert not np.allclose(ours[blocks == "solar"], size * theirs[blocks == "solar"], rtol=0.05)


def test_a_pool_is_its_named_group_less_those_held_out():
    study = replace(mature(), config=mature().config.model_copy(update={"groups": {"north": (OWN, LAST)}}))
    view = Backtest(study, LEVELS).series(OWN).view(day(NEW_DAY))
    assert PooledGAM(pool="groups", **FEW).pool_mean(view).series == (OWN, LAST)
    assert OWN not in PooledGAM(hold_out=OWN, **FEW).pool_mean(view).series


def test_a_large_pool_is_sampled_with_its_mature_series_first_whatever_their_order():
    view = Backtest(young(), LEVELS).series(OWN).view(day(NEW_DAY))
    pool = tuple(view.fleet.meters)
    assert PooledGAM(sample=3, **FEW).pool_mean(view).series == (OTHER, "primary_03", LAST)
    assert sample_of(view.fleet, pool, 2) == sample_of(view.fleet, pool[::-1], 2)[::-1]
    assert len(sample_of(view.fleet, pool, 2)) == 2 and len(sample_of(view.fleet.at(day(60)), pool, 3)) == 3


def test_a_young_series_is_refitted_weekly_and_forgets_last_season_only_in_a_mature_pool():
    run, origins = Backtest(young(100), LEVELS).series(OWN), np.array([day(NEW_DAY + n) for n in range(30)])
    assert (origins - fit_times(run, PooledGAM(), origins)).max() < 7 * DAY
    np.testing.assert_array_equal(
        fit_times(run, PooledGAM(strength=0), origins), fit_times(run, GAM(), origins)
    )

    def forgets(view):
        return not np.array_equal(*(PooledGAM(young_half_life=h, **FEW).solve(view) for h in ("9d", "99d")))

    old = Backtest(mature(), LEVELS).series(OWN).view(day(NEW_DAY))
    assert forgets(run.view(day(NEW_DAY))) and not forgets(old) and not forgets(old.at(day(100)))


def test_series_with_other_terms_or_another_step_share_what_they_have():
    study, old = mature(), mature().readings[OTHER]
    halves = Readings(Grid(HOUR // 2), 2 * old.start - 1, old.power.repeat(2))
    bare = replace(study.meters[LAST], site_id=None, latitude=None, longitude=None)
    study = replace(study, readings={**study.readings, OTHER: halves}, meters={**study.meters, LAST: bare})
    for name in (OWN, OTHER, LAST):
        mixed, alone = (theta(study, name, pooling=how)[0] for how in ("partial", "none"))
        assert 0.9 < np.corrcoef(mixed, alone)[0, 1] < 1 - 1e-9


def test_the_graph_prior_draws_linked_series_together_and_leaves_others_alone():
    study = replace(mature(), links=((OWN, OTHER),))

    def gap(**settings):
        (ours, view), (theirs, _) = (theta(study, name, **settings) for name in (OWN, OTHER))
        heating = PooledGAM(**FEW).design(view).blocks == "heating"
        return 1 - np.corrcoef(ours[heating], theirs[heating])[0, 1]

    assert gap(graph={"heating": 1e8}) < 1e-4 < gap()
    np.testing.assert_allclose(theta(study, graph=1e-9)[0], theta(study)[0], atol=1e-5)
    np.testing.assert_array_equal(theta(study, LAST, graph=5)[0], theta(study, LAST)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty": {"drift": 1}}, "penalty"),
        ({"penalty": {"heating": float("nan")}}, "penalty"),
        ({"pooling": "complete", "shapes": 3}, "finite"),
        ({"shapes": 3, "penalty": {"profile": 0}}, "profile"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        as_arm(POOLED | settings)


@pytest.mark.parametrize(
    "arm", ["blend", POOLED | {"graph": 1, "shapes": 2}, POOLED | {"sample": 3}, NEURAL], ids=str
)
def test_a_backtest_equals_a_live_run_that_lacks_a_series_yet_to_be_built(arm):
    origins = np.array([day(NEW_DAY + n) for n in range(-1, 3)])
    study = with_history_from(
        with_settings(young(14 if arm == "blend" else 22), weather="forecast"), LAST, origins[-1]
    )
    study = replace(study, links=((OWN, OTHER), (OWN, LAST)))
    then = replace(study, **{t: {k: v for k, v in getattr(study, t).items() if k != LAST} for t in TABLES})
    whole, live = (
        forecast(study, OWN, arm, origins),
        forecast(as_it_stood(then, origins[2]), OWN, arm, origins[2:3]),
    )
    assert np.isfinite(live.quantiles).all() and len(live.rows)
    np.testing.assert_array_equal(whole.quantiles[:, whole.rows.origins() == origins[2]], live.quantiles)


def test_a_mature_blend_reads_no_other_series_and_one_with_no_peers_stands_alone():
    arm = {"model": "blend", "of": [POOLED | {"model": "gam"}], "bands": "14d", "learn": False}
    for when, reads_others in ((NEW_DAY, False), (30, True)):
        origins = np.array([day(when)])
        made, reads = tracing.with_reads(
            lambda o=origins: forecast(mature(), OWN, arm | {"newcomer": True}, o)
        )
        assert (tracing.SERIES + OTHER in reads) == (tracing.LAYOUT in reads) == reads_others
        np.testing.assert_array_equal(made.quantiles, forecast(mature(), OWN, arm, origins).quantiles)
    assert "ColdStart" in repr(as_arm("blend")) and "Newcomer" not in repr(as_arm(arm))


def test_peers_are_bounded_and_must_be_mature_and_reporting():
    power = mature().readings[OTHER].power.copy()
    power[380 * 24 :] = np.nan
    view = Backtest(with_power(young(), OTHER, power), LEVELS).series(OWN).view(day(NEW_DAY))
    assert set(mature_peers(view, 12)) == {"primary_03", LAST} and len(mature_peers(view, 1)) == 1


def test_a_blend_of_two_weeks_gains_from_its_peers_and_its_bands_hold():
    origins = np.array([day(NEW_DAY + n) for n in range(7)])
    with_peers, alone = (
        forecast(young(), OWN, {"model": "blend", "newcomer": on}, origins) for on in (True, False)
    )
    assert len(with_peers.rows.origin) == 7 and (np.diff(with_peers.quantiles, axis=0) >= 0).all()
    assert mean_loss(mature(), OWN, with_peers) < mean_loss(mature(), OWN, alone)
    actual = actuals(mature(), OWN, with_peers.rows)
    assert 0.8 < np.mean((with_peers.quantiles[1] <= actual) & (actual <= with_peers.quantiles[-2])) < 0.995


def test_a_blend_with_no_peers_forecasts_from_two_weeks_as_a_live_run_would():
    origins = np.array([day(14 + n) for n in range(3)])
    study = with_settings(mature(), weather="forecast")
    made, live = (
        forecast(study, OWN, "blend", origins),
        forecast(as_it_stood(study, origins[1]), OWN, "blend", origins[1:2]),
    )
    assert len(made.rows) == 3 * 72 and (np.diff(made.quantiles, axis=0) > 0).all()
    np.testing.assert_array_equal(made.quantiles[:, 72:144], live.quantiles)
    actual = actuals(study, OWN, made.rows)
    assert np.mean((made.quantiles[1] <= actual) & (actual <= made.quantiles[-2])) > 0.75


@pytest.mark.parametrize("hold_out", [[], [OWN]])
def test_spells_that_share_work_on_the_fleet_see_no_more_of_the_cut_series(hold_out):
    origins, arm = np.array([day(NEW_DAY + n) for n in range(4)]), POOLED | {"hold_out": hold_out}
    episodes = CutHistory(kind="cut_history", arms="a", keep="28d", every="2d").episodes(
        mature(), OWN, origins
    )
    whole = Backtest(mature(), LEVELS)
    whole.series(OTHER).forecast(as_arm(arm), origins[:1])
    for run, some in episode_runs(whole, OWN, episodes):
        assert len(some) == 2 and run.view(some[0]).cutoff - run.series.readings.start == 28 * 24
    np.testing.assert_array_equal(
        run.forecast(as_arm(arm), some).quantiles, forecast(episodes[-1][0], OWN, arm, some).quantiles
    )


def test_curves_and_intervals_find_what_was_planted():
    model, truth = GAM(), simulated().truth
    name = max(truth, key=lambda name: truth[name].solar_capacity[-1])
    view = Backtest(mature(), LEVELS).series(name).view(day(NEW_DAY))
    curves = LearnedCurves(model=model).fitted(view)
    assert curves["solar"] == pytest.approx(truth[name].solar_capacity[-1], rel=0.25)
    assert curves["heating"][0] > 0 == curves["heating"][-1] and (np.diff(curves["cooling"]) >= 0).all()
    solar = parameter_intervals(model, view.at(view.month_start()), replicates=10)["solar capacity"]
    assert 0.8 * solar.estimate < solar.low < curves["solar"] < solar.high < 1.2 * solar.estimate
    with pytest.raises(TooLittleHistory):
        parameter_intervals(model, view.at(day(0) + 100 * DAY))


def test_an_interval_reaches_what_the_readings_say_where_the_prior_decides():
    model, view = (
        PooledGAM(pooling="complete", **FEW),
        Backtest(mature(), LEVELS).series(OWN).view(day(NEW_DAY)),
    )
    own = GAM.solve(model, view)
    for name, found in parameter_intervals(model, view, replicates=10).items():
        assert found.low < parameter_multipliers(model, view)[name] @ own < found.high


@pytest.mark.parametrize("pool", ["kind", "none"])
def test_the_network_learns_more_than_the_heuristic_knows(pool):
    origins = np.array([day(NEW_DAY + n) for n in range(0, 10, 2)])
    made = forecast(mature(), OWN, NEURAL | {"pool": pool, "steps": 2000}, origins)
    assert (np.diff(made.quantiles, axis=0) > 0).all()
    heuristic = forecast(mature(), OWN, "manual_heuristic", origins)
    assert mean_loss(mature(), OWN, made) < mean_loss(mature(), OWN, heuristic)


def test_without_jax_naming_the_neural_arm_says_what_to_install(monkeypatch):
    monkeypatch.setattr(neural, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"gridbench\[neural\]"):
        as_arm("neural")


def fit_times(run, arm, origins):
    return np.array([arm.fit_time(run.view(origin)) for origin in origins])
