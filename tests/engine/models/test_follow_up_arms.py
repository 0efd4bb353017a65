"""Wind and cloud in the heating term, factors for cold nights, the solar offset and the audited hint."""

import numpy as np
import pytest

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.network.closure.hint import HintedGAM
from tests.engine.backtest.test_leakage import leaks
from tests.fleets import LEVELS, fleet, forecast, mean_loss, origins_after, with_power, with_settings

SERIES = "primary_01"
CHILLED = GAM(wind_chill=True, night_cloud=True)


def windy():
    return with_settings(fleet(series=1, wind_speed=True, cloud_cover=True, warming=-8).study, horizon="48h")


def test_wind_and_night_cloud_are_learned_only_when_asked_for():
    study = with_settings(windy(), weather="hindsight")
    run, readings = Backtest(study, LEVELS).series(SERIES), study.readings[SERIES]
    end, span = run.view(readings.grid.time(readings.stop) + DAY), (readings.start, readings.stop)
    temperature, wind, cloud = (end.observed(n, *span) for n in ("temperature", "wind_speed", "cloud_cover"))
    night, cold = end.sun("elevation", *span) < 0, (15.5 - temperature).clip(0)
    study = with_power(study, SERIES, 20 + cold * (0.05 * wind - 0.004 * cloud * night))
    origins = origins_after(study, SERIES, *range(200, 206))
    plain, chilled = (
        mean_loss(study, SERIES, forecast(study, SERIES, {"model": "gam", "bands": "20d", **more}, origins))
        for more in ({}, {"wind_chill": True, "night_cloud": True})
    )
    assert chilled < 0.3 * plain


@pytest.mark.parametrize("vary", [("temperature",), ("wind_speed",), ("cloud_cover", "irradiance")])
def test_a_members_response_is_the_forecast_on_its_weather_less_that_on_the_mean(vary):
    batch = Backtest(windy(), LEVELS).series(SERIES).batch(origins_after(windy(), SERIES, 200))
    design, members = CHILLED.design(batch.view), batch.members(vary)
    theta = CHILLED.fitted(batch.view)["theta"]
    weights = design.weights(batch.view, theta, batch.start, batch.stop)[1]
    means = {name: batch.weather_path(name) for name in design.drivers}
    own = {name: np.hstack((means[name][:, : -batch.leads], each[3])) for name, each in members.items()}
    expected = design.response(weights, means | own, batch)[0] - design.response(weights, means, batch)[0]
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(CHILLED.responses(batch, vary)[3], expected, atol=1e-4)


def test_cold_nights_get_factors_of_their_own_and_nothing_changes_without_any():
    origins, bands = origins_after(windy(), SERIES, *range(232, 240)), {"bands": "30d"}
    shared, own = (
        forecast(windy(), SERIES, {"model": "gam", **bands, "members": {"months": 2} | more}, origins)
        for more in ({}, {"cold_nights": -100})
    )
    np.testing.assert_array_equal(shared.quantiles, own.quantiles)
    stage = as_arm({"model": "gam", "members": {"cold_nights": 2}, "fold": False, "limits": False})
    batch = Backtest(windy(), LEVELS).series(SERIES).batch(origins)
    hour = batch.spread(batch.view.calendar(batch.start, batch.stop).minute // 60)
    cold = ((hour >= 17) | (hour < 8)) & (batch.weather("temperature") < 2)
    assert cold.any() and set(stage._cells(batch)[cold]).isdisjoint(stage._cells(batch)[~cold])


def test_the_solar_offset_helps_a_model_that_knows_no_sun():
    study = with_settings(fleet(series=1, solar=5).study, horizon="48h", weather="hindsight")
    origins = origins_after(study, SERIES, *range(330, 350))
    plain, offset = (
        mean_loss(study, SERIES, forecast(study, SERIES, {"model": "climatology", **more}, origins))
        for more in ({}, {"solar_offset": True})
    )
    assert offset < 0.9 * plain


def test_the_audit_finds_the_multiplier_of_a_parent_that_reads_high():
    study = fleet(series=4, runs=False, mva_share=0, unmetered_share=0, losses=0).study
    study = with_power(study, "bsp_01", 1.2 * study.readings["bsp_01"].power)
    run, time = Backtest(study, LEVELS).series(SERIES), int(origins_after(study, SERIES, 60)[0])
    view, names = run.view(time), ["primary_01", "primary_02", "primary_03"]
    wrong = HintedGAM(multipliers="audit", multiplier_error=0.5)
    found = wrong.child_multipliers(view.peer("bsp_01"), names, view.start)
    assert found == pytest.approx(dict.fromkeys(names, 1.8), abs=0.02)
    separate, ones, audited = (
        arm.expected(view, arm.fit(view), view.observed, view.cutoff - 168, view.cutoff)
        for arm in (GAM(), HintedGAM(weight=3), HintedGAM(weight=3, multipliers="audit"))
    )
    assert np.abs(audited - separate).mean() < 0.3 * np.abs(ones - separate).mean()


@pytest.mark.parametrize(
    "table",
    [
        {"model": "gam_hint", "multipliers": "audit"},
        {
            "model": "gam",
            "wind_chill": True,
            "night_cloud": True,
            "members": {"vary": "heating", "cold_nights": 9},
        },
    ],
)
def test_they_do_not_see_the_future(table):
    study = with_settings(fleet(series=4, wind_speed=True, cloud_cover=True).study, horizon="24h")
    short = {"refit": "182d", "window": "60d", "bands": "10d"}
    assert not leaks(study, SERIES, as_arm(table | short))
