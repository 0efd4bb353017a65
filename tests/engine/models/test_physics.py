"""The differentiable-physics network, and the parts that it and the GAM separate."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from pvlib import irradiance

from gridbench.engine import InputError, export_forecasts, score
from gridbench.engine import forecast as forecast_frames
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, to_datetime
from gridbench.engine.models.neural import physics_network
from gridbench.engine.models.neural.physics import Physics
from gridbench.engine.models.neural.physics_inputs import network_inputs
from gridbench.engine.models.neural.physics_network import Site
from gridbench.kernels.internal.weather import diffuse_shares
from tests.engine.backtest.test_as_of import as_it_stood
from tests.engine.models.test_pooled import FEW, OTHER, OWN, as_in_a_job  # noqa: F401  (a fixture)
from tests.fleets import LEVELS, fleet, origins_after, with_power, with_settings

SMALL = {"rows": 2000, "steps": 400, "tuning_steps": 50}
GAM = {"model": "gam", "bands": "14d", **FEW}


def simulated():
    return fleet(series=5, runs=False, parents=False, wind_speed=True)


@cache
def study():
    return with_settings(simulated().study, horizon="48h", weather="hindsight")


def day(number):
    return origins_after(study(), OWN, number)


def farm_by_pvlib(view, start, stop, tilt, azimuth, limit):
    """Return the output of a unit of capacity."""
    zenith, bearing = 90 - view.sun("elevation", start, stop), view.sun("azimuth", start, stop)
    light, air = (view.observed(name, start, stop) for name in ("irradiance", "temperature"))
    split = irradiance.erbs(light, zenith, view.calendar(start, stop).day % 365.25 + 1, max_zenith=90)
    plane = irradiance.get_total_irradiance(tilt, azimuth, zenith, bearing, split["dni"], light, split["dhi"])
    plane = plane["poa_global"] / 1000
    return np.minimum(plane * (1 - 0.004 * (air + 25 * plane - 25)), limit)


def test_the_diffuse_share_is_pvlibs():
    split = irradiance.erbs(np.linspace(1, 1100, 200), np.full(200, 30.0), 100)
    np.testing.assert_allclose(
        diffuse_shares(split["kt"].astype(np.float32)), split["dhi"] / np.linspace(1, 1100, 200), atol=1e-5
    )


@pytest.mark.parametrize(("latitude", "azimuth"), [(52, 180), (-27, 0)])
def test_a_typical_sites_solar_output_is_pvlibs_in_either_hemisphere(latitude, azimuth):
    meters = {**study().meters, OWN: replace(study().meters[OWN], latitude=latitude)}
    view = Backtest(replace(study(), meters=meters), LEVELS).series(OWN).view(day(360)[0])
    start, stop = view.start + 24, view.start + 24 * 350
    weather = {"irradiance": view.observed("irradiance", start, stop)}
    weather["temperature"] = view.observed("temperature", start, stop)[:, None].repeat(5, axis=1)
    rows = network_inputs(view, np.arange(start, stop), weather)
    weights = physics_network.first_weights(rows["demand"].shape[1], 1, np.random.default_rng(0))
    found = physics_network.parts(weights, rows)[1] / Site.of(weights["embedding"]).solar_capacity
    high = view.sun("elevation", start, stop) > 5
    np.testing.assert_allclose(
        found[high], farm_by_pvlib(view, start, stop, 35, azimuth, 0.85)[high], atol=0.025
    )


def test_a_hidden_farms_size_aspect_and_limit_and_a_turbines_curve_are_learned():
    run = Backtest(study(), LEVELS).series(OWN)
    start, stop = run.series.readings.start, run.series.readings.stop
    view = run.view(day(380)[0])
    wind = 2 * ((1.35 * view.observed("wind_speed", start, stop) - 4) / 8).clip(0, 1)
    demand = 9 + np.sin(np.arange(stop - start) * 2 * np.pi / 24)
    net = demand - 5 * farm_by_pvlib(view, start, stop, 25, 220, 0.7) - wind
    view = Backtest(with_power(study(), OWN, net), LEVELS).series(OWN).view(day(360)[0])
    fit = Physics(pool="none", rows=4000).fit(view)
    site, size = Site.of(fit["weights embedding"][0]), fit["capacity"]
    assert site.solar_capacity * size == pytest.approx(5, rel=0.1)
    assert np.degrees([site.tilt, site.bearing]) == pytest.approx([25, 40], abs=6)
    assert site.inverter_limit == pytest.approx(0.7, abs=0.07)
    assert np.cumsum(site.wind_rises) * size == pytest.approx([0, 0.5, 1, 1.5, 2, 2, 2], abs=0.15)


def test_a_pool_shares_its_demand_network_and_ignores_a_series_that_is_held_out():
    def weights(seen, series_id, **settings):
        fit = Physics(**SMALL, **settings).fit(Backtest(seen, LEVELS).series(series_id).view(day(200)[0]))
        return fit["weights demand 0"], fit["weights embedding"]

    (shared, own), (same, other) = weights(study(), OWN), weights(study(), "primary_03")
    assert np.array_equal(shared, same) and not np.array_equal(own, other)
    changed = with_power(study(), OWN, study().readings[OWN].power[::-1])
    assert not np.array_equal(shared, weights(changed, OWN)[0])
    assert np.array_equal(*(weights(each, OWN, hold_out=OWN)[0] for each in (study(), changed)))


def test_a_backtest_equals_a_live_run():
    origins, seen = origins_after(study(), OWN, 200, 201, 202), with_settings(study(), weather="forecast")
    whole = Physics(**SMALL).forecast(Backtest(seen, LEVELS).series(OWN).batch(origins))
    live = Physics(**SMALL).forecast(
        Backtest(as_it_stood(seen, origins[1]), LEVELS).series(OWN).batch(origins[1:2])
    )
    assert np.isfinite(whole.centre).all() and np.array_equal(whole.centre[1], live.centre[0])


def test_with_no_weather_or_coordinates_it_forecasts_demand_alone():
    meters = {name: replace(meter, latitude=None, longitude=None) for name, meter in study().meters.items()}
    batch = Backtest(replace(study(), weather={}, meters=meters), LEVELS).series(OWN).batch(day(200))
    demand, *generation = Physics(pool="none", **SMALL).break_down(batch)
    assert (demand > 0).all() and not np.any(generation)


@pytest.mark.parametrize(
    "arm", [GAM, {"model": "physics", "bands": "14d", "pool": "none", "steps": 2000}], ids=str
)
def test_the_exported_parts_add_up_and_follow_the_truth_at_an_exporting_mva_meter(arm):
    origin = to_datetime(int(day(340)[0]))
    frame = forecast_frames(study(), {"arm": arm}, origin=origin, series_ids=OTHER, parts=True, jobs=1)["arm"]
    np.testing.assert_allclose(
        frame["demand"] - frame["solar"] - frame["wind"], frame["signed_flow"], atol=1e-4
    )
    first = study().readings[OTHER].grid.after(day(340)[0]) - study().readings[OTHER].start
    truth = simulated().truth[OTHER]
    for part in ("demand", "solar"):
        true = getattr(truth, part)[first : first + len(frame)]
        assert np.linalg.norm(frame[part] - true) < 0.25 * np.linalg.norm(true)
    assert min(frame["solar"].min(), frame["wind"].min()) >= 0


def test_parts_that_cannot_be_found_are_blank_or_named_and_the_file_can_still_be_scored(tmp_path):
    weather = {
        name: replace(site, columns={k: v for k, v in site.columns.items() if k != "wind_speed"})
        for name, site in study().weather.items()
    }
    seen, origin = replace(study(), weather=weather), to_datetime(int(day(340)[0]))
    arms = {"own": GAM, "plain": {"model": "manual_heuristic"}}
    ids = [OWN, "generator_01"]
    made = export_forecasts(seen, arms, out=tmp_path, origin=origin, series_ids=ids, parts=True, jobs=1)
    own, plain = (pl.read_parquet(made.paths[name]) for name in arms)
    assert plain["solar"].is_null().all() and (own["demand"].is_null() == (own["series_id"] != OWN)).all()
    own = own.filter(series_id=OWN)
    np.testing.assert_allclose(own["demand"] - own["solar"], own["q0.5"], atol=1e-4)
    assert "blank for plain" in made.warnings[-2] and f"wind is 0 for series {OWN}," in made.warnings[-1]
    power = own.select("series_id", "time", power="q0.5")
    assert score(power, "own", forecasts={"own": own}, jobs=1).totals.pooled("mae")[0, 0] < 1e-3
    with pytest.raises(InputError, match="--parts: no arm"):
        forecast_frames(seen, "manual_heuristic", parts=True)


def test_a_weather_column_that_starts_late_costs_none_of_the_history():
    ((site, observed),), origin = study().weather.items(), day(200)[0]
    wind = np.where(observed.times > origin - 20 * DAY, observed.columns["wind_speed"], np.float32(np.nan))
    late = replace(
        study(), weather={site: replace(observed, columns={**observed.columns, "wind_speed": wind})}
    )
    whole, cut = (
        Physics()._training_rows(Backtest(each, LEVELS).series(OWN).view(origin)) for each in (study(), late)
    )
    assert cut.days == whole.days and set(whole.weather) - set(cut.weather) == {"wind_speed"}
