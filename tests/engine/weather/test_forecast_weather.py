from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, HOUR, MINUTE, Grid
from gridbench.engine.study.model import Observations
from gridbench.engine.weather.upsampling import Sky, observed_on_grid
from tests.fleets import LEVELS, fleet, origins_after, with_settings


def outlook(study, days):
    origins = origins_after(study, "primary_01", *days)
    run = Backtest(study, LEVELS).series("primary_01")
    later = run.view(origins[-1] + 30 * DAY)
    batch = run.batch(origins)
    return batch, lambda name: batch.spread(later.observed(name, batch.start, batch.stop))


def test_calibration_removes_a_planted_bias_once_it_has_been_seen():
    study = fleet().study
    runs = study.weather_runs["site_1"]
    columns = {"temperature": runs.columns["temperature"] + 3, "irradiance": runs.columns["irradiance"] * 1.5}
    biased = replace(study, weather_runs={"site_1": replace(runs, columns=columns)})
    batch, observed = outlook(biased, range(290, 315))
    assert np.nanmean(batch.weather("temperature") - observed("temperature")) == pytest.approx(0, abs=1)
    assert np.nanmean(batch.weather("irradiance")) / np.nanmean(observed("irradiance")) < 1.2
    (batch, _), (unbiased, _) = outlook(biased, range(2, 12)), outlook(study, range(2, 12))
    np.testing.assert_allclose(batch.weather("temperature") - unbiased.weather("temperature"), 3, atol=1e-3)


@pytest.mark.parametrize("runs", [True, False])
def test_error_and_spread_grow_with_lead(runs):
    batch, observed = outlook(with_settings(fleet(runs=runs).study, weather_delay="1h"), range(100, 300, 4))
    members, mean = (
        batch.members(["temperature"])["temperature"],
        batch.weather("temperature"),
    )
    assert len(members) == (5 if runs else 51)
    np.testing.assert_allclose(members.mean(axis=0), mean, atol=1e-3)
    for size in (np.abs(mean - observed("temperature")), members.std(axis=0)):
        assert np.nanmean(size[:, :12]) < 0.75 * np.nanmean(size[:, -72:])


def test_past_observations_take_over_when_the_runs_stop():
    study = fleet().study
    runs = study.weather_runs["site_1"]
    early = replace(runs, run_times=runs.run_times[:90], columns={n: v[:90] for n, v in runs.columns.items()})
    batch, observed = outlook(replace(study, weather_runs={"site_1": early}), range(85, 125, 5))
    assert np.abs(batch.weather("temperature") - observed("temperature")).mean() < 6
    assert batch.members(["temperature"])["temperature"][:, -1].std(axis=0).min() > 0


@pytest.mark.parametrize("minutes", [10, 30, 180])
def test_irradiance_keeps_its_energy_at_any_step(minutes):
    sky = Sky(Grid(30 * MINUTE), 0, 48 * 6, 50.0, 0.0)
    times = np.arange(DAY, 4 * DAY, minutes * MINUTE) + minutes * MINUTE
    light = np.float32(
        100 * np.sin(np.pi * (times % DAY - 8 * HOUR) / (8 * HOUR)).clip(0) * (times % DAY > 8 * HOUR)
    )
    on_grid = observed_on_grid(
        Observations(times, minutes * MINUTE, {"irradiance": light}), "irradiance", sky
    )
    assert np.isfinite(on_grid).sum() == 3 * 48
    assert np.nanmean(on_grid) == pytest.approx(light.mean(), rel=1e-5)


@pytest.mark.parametrize("runs", [True, False])
def test_a_wind_from_either_side_of_north_stays_northerly(runs):
    def with_wind(table):
        degrees = np.random.default_rng(0).choice(np.float32([350, 10]), table.columns["temperature"].shape)
        return replace(table, columns={**table.columns, "wind_direction": degrees})

    study = fleet(runs=runs, step=30).study
    tables = {
        name: {"site_1": with_wind(each["site_1"])}
        for name in ("weather", "weather_runs")
        if (each := getattr(study, name))
    }
    batch, observed = outlook(replace(study, **tables), range(100, 110))
    assert "wind_direction" in batch.view.weather_columns and len(batch.view.weather_columns) == 4
    for degrees in (batch.weather("wind_direction"), observed("wind_direction")):
        assert ((degrees < 20) | (degrees > 340)).all()
