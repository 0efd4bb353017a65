"""What each model and stage is for, shown on simulated series."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gridbench.engine.backtest.origins import refit_times
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import STANDARD_ARMS, as_arm
from gridbench.engine.core.clock import DAY, from_datetime, to_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import cell_widths, normal_quantiles
from gridbench.engine.models.boosted.model import Boosted
from gridbench.engine.stages.members import Members
from gridbench.engine.weather.sun import sun_at
from gridbench.kernels import pass_through
from tests.fleets import LEVELS, actuals, fleet, forecast, mean_loss, origins_after, with_power, with_settings

ONE = "primary_01"


def small(**settings):
    return with_settings(fleet(**settings).study, horizon="48h")


def test_the_blend_beats_the_heuristic_and_its_bands_cover():
    study = small()
    origins = origins_after(study, ONE, *range(200, 350))
    blend, heuristic = (forecast(study, ONE, arm, origins) for arm in ("blend", "manual_heuristic"))
    assert mean_loss(study, ONE, blend) < 0.8 * mean_loss(study, ONE, heuristic)
    actual = actuals(study, ONE, blend.rows)
    assert 0.86 < np.mean((blend.quantiles[1] <= actual) & (actual <= blend.quantiles[-2])) < 0.95
    assert (np.diff(blend.quantiles, axis=0) >= 0).all()


@pytest.mark.parametrize("stage", ["filter", "correction"])
@pytest.mark.parametrize("model", ["gam", "climatology"])
def test_corrections_follow_a_step_after_any_model(model, stage):
    study = small()
    power = study.readings[ONE].power.copy()
    power[201 * 24 :] += 0.2 * np.nanmax(power)
    study, origins = with_power(study, ONE, power), origins_after(study, ONE, 216, 217, 218)
    plain = {"model": model} | ({"refit": "200d"} if model == "gam" else {})
    losses = [
        mean_loss(study, ONE, forecast(study, ONE, arm, origins)) for arm in (plain, plain | {stage: True})
    ]
    assert losses[1] < 0.8 * losses[0]


def test_the_error_profile_learns_a_new_evening_load():
    study = small()
    power = study.readings[ONE].power.copy()
    power[200 * 24 + 19 :: 24] += 0.3 * np.nanmax(power)
    study, origins = with_power(study, ONE, power), origins_after(study, ONE, *range(222, 228))
    arms = ({"model": "gam_kalman", "profile": False}, "gam_kalman")
    without, profiled = (forecast(study, ONE, arm, origins) for arm in arms)
    misses = [np.nanmax(actuals(study, ONE, made.rows) - made.quantiles[5]) for made in (without, profiled)]
    assert misses[1] < 0.7 * misses[0]


def test_solar_members_change_days_only_and_hindsight_members_change_nothing():
    study = small()
    origins, name = origins_after(study, ONE, 300, 301), "primary_02"
    responses = as_arm("gam_kalman").responses(
        Backtest(study, LEVELS).series(name).batch(origins), ("irradiance",)
    )
    made, meter = forecast(study, name, "gam_kalman", origins), study.meters[name]
    times = study.readings[name].grid.time(made.rows.positions())
    elevation = sun_at(times, meter.latitude, meter.longitude).elevation
    spread = responses.reshape(len(responses), -1).std(axis=0)
    assert spread[elevation < -15].max() < 1e-3 * spread[elevation > 20].mean()
    known = with_settings(study, weather="hindsight")
    with_members, without = (
        forecast(known, ONE, arm, origins).quantiles for arm in ("gam_members", "gam_kalman")
    )
    np.testing.assert_allclose(with_members, without, rtol=1e-5)


def test_members_on_many_levels_are_close_to_exact_and_in_order():
    levels, random = np.arange(1, 100) / 100, np.random.default_rng(0)
    responses = (random.gamma(4, size=(51, 200)) - 4).astype(np.float32)
    offsets = (normal_quantiles(levels)[:, None] * random.uniform(1, 4, 200)).astype(np.float32)
    found = Members._combine(SimpleNamespace(levels=levels), responses, offsets)
    exact = pass_through(responses, offsets, cell_widths(levels), levels)
    assert (np.diff(found, axis=0) >= 0).all()
    assert (np.abs(found - exact) / (exact[94] - exact[4])).mean() < 0.003


@pytest.mark.parametrize("model", ["blend", "climatology"])
def test_members_are_refused_after_a_model_that_they_cannot_move(model):
    with pytest.raises(InputError, match=r"members.*follows only gam"):
        as_arm({"model": model, "members": True})


def test_quarterly_refits_are_monthly_in_a_first_year():
    origins = np.array([100, 360, 380, 420, 460]) * DAY  # born on 10 February 1970
    times = refit_times("quarterly", origins + 40 * DAY, None, 40 * DAY)
    assert [f"{to_datetime(time):%b %Y}" for time in times] == [
        "May 1970",
        "Feb 1971",
        "Feb 1971",
        "Apr 1971",
        "Apr 1971",
    ]


def test_a_blend_learns_to_drop_a_bad_arm():
    class Wild:
        def predict_quantiles(self, history, request):
            return np.full((len(request.levels), len(request.times)), 3 * history.capacity)

    study = small()
    origins = origins_after(study, ONE, 100, 101)
    losses = [
        mean_loss(study, ONE, forecast(study, ONE, arm, origins))
        for arm in ("gam", {"model": "blend", "of": ["gam", Wild()]})
    ]
    assert losses[1] < 1.15 * losses[0]


def test_arms_that_share_a_stage_fit_it_once(monkeypatch):
    fits, fit = [], Boosted.fit
    monkeypatch.setattr(Boosted, "fit", lambda arm, view: fits.append((arm.key, view.time)) or fit(arm, view))
    study = small()
    run = Backtest(study, LEVELS).series(ONE)
    for arm in ("boosted", {"model": "boosted", "spread": 1.3}, "blend"):
        run.forecast(as_arm(arm), origins_after(study, ONE, 70))
    assert len(fits) == len(set(fits)) > 0


@pytest.mark.parametrize("arm", ["gam", "gam_members", "boosted", "blend"])
@pytest.mark.parametrize("lacking", [{}, {"latitude": None, "longitude": None}, {"kind": None}])
def test_a_solar_farm_is_zero_at_night_and_never_negative(arm, lacking):
    study, name = small(), "generator_01"
    study = replace(study, meters={**study.meters, name: replace(study.meters[name], **lacking)})
    made = forecast(study, name, arm, origins_after(study, name, 60, 61))
    hours = study.readings[name].grid.time(made.rows.positions()) % DAY * 24 // DAY
    assert made.quantiles.min() == 0 and not made.quantiles[:, hours < 3].any()
    assert made.quantiles[5, hours == 12].min() > 0


@pytest.mark.parametrize(
    "lacking", ["weather", "observations", "irradiance", "coordinates", "recent weather"]
)
def test_terms_drop_out_with_what_they_need(lacking):
    study = small()
    observed = study.weather["site_1"]
    early = replace(
        observed, times=observed.times[:-7500], columns={n: v[:-7500] for n, v in observed.columns.items()}
    )
    dark = replace(observed, columns={"temperature": observed.columns["temperature"]})
    changes = {
        "weather": {"weather": {}, "weather_runs": {}},
        "observations": {"weather": {}},
        "irradiance": {"weather": {"site_1": dark}, "weather_runs": {}},
        "coordinates": {"meters": {ONE: replace(study.meters[ONE], latitude=None, longitude=None)}},
        "recent weather": {"weather": {"site_1": early}, "weather_runs": {}},
    }
    study = replace(study, **changes[lacking])
    origins = origins_after(study, ONE, *range(110, 120))
    run = Backtest(study, LEVELS).series(ONE)
    made = {arm: run.forecast(as_arm(arm), origins) for arm in STANDARD_ARMS}
    assert all(len(one.rows) == 480 and np.isfinite(one.quantiles).all() for one in made.values())
    assert mean_loss(study, ONE, made["blend"]) < 1.2 * mean_loss(study, ONE, made["manual_heuristic"])


def test_megawatts_or_watts_make_no_difference():
    study = small()
    study = replace(study, meters={ONE: replace(study.meters[ONE], capacity=None)})
    scaled = with_power(study, ONE, study.readings[ONE].power * 2**20)
    origins = origins_after(study, ONE, 80, 81)
    for arm in STANDARD_ARMS:
        small_units, large_units = (forecast(one, ONE, arm, origins).quantiles for one in (scaled, study))
        np.testing.assert_allclose(small_units / 2**20, large_units, rtol=1e-4, err_msg=arm)


@pytest.mark.parametrize("power", [[1, 2, 3], [0] * 2000, [5] * 2000, [np.nan] * 1999 + [1]])
def test_hopeless_series_are_skipped_or_forecast_but_never_crash(power):
    study = with_power(small(), ONE, power)
    study = replace(study, meters={ONE: study.meters[ONE]}, readings={ONE: study.readings[ONE]})
    origins = origins_after(study, ONE, -3, 0, 1, 70, 900)
    for arm in STANDARD_ARMS:
        made = forecast(study, ONE, arm, origins)
        assert len(made.rows) + sum(made.left_out.values()) == 5 * 48
        assert len(made.rows) == (48 if power[0] == 5 else 0), arm
        np.testing.assert_allclose(made.quantiles, 5, atol=0.02)


def test_refits_follow_the_calendar():
    origin = from_datetime(to_datetime(0).replace(2024, 3, 14, 9))  # a Thursday

    def fitted(refit, first_day=None):
        return f"{to_datetime(refit_times(refit, np.array([origin]), first_day, 0)[0]):%a %d %b}"

    assert (fitted("monthly"), fitted(7 * DAY)) == ("Fri 01 Mar", "Mon 11 Mar")
    assert (fitted("once", origin - 100 * DAY), fitted("once", origin + DAY)) == ("Tue 05 Dec", "Fri 01 Mar")


@pytest.mark.parametrize("runs", [True, False])
def test_the_control_is_the_mean_where_there_are_no_runs(runs):
    study = small(runs=runs)
    mean, control = (
        forecast(
            study, ONE, {"model": "boosted", "rounds": 10, "members": members}, origins_after(study, ONE, 70)
        )
        for members in ("mean", "control")
    )
    assert np.array_equal(mean.quantiles, control.quantiles) is not runs
