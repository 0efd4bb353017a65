"""Wind farms, and turbines hidden behind a substation."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from gridbench.engine import score, study_from_frames
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, HOUR, to_datetime
from gridbench.engine.experiments.synthetic.overwriting import INPUTS, with_future_scrambled
from gridbench.engine.models.boosted.model import Boosted
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.wind_farms import is_wind_farm
from gridbench.engine.study.model import Observations, Study
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import Config
from tests.fleets import LEVELS
from tests.scored_studies import HOURLY, START

HOURS = 150 * 24
ORIGINS = START + np.arange(130, 136) * DAY


def windy(weather="hindsight", recorded_from=0):
    """A farm of 50 MW, and a substation with a fifth of it behind the meter."""
    random = np.random.default_rng(0)
    east, north = lfilter([1.7], [1, -0.97], random.normal(size=(2, HOURS)))
    speed, direction = np.hypot(east, north), np.degrees(np.arctan2(east, north)) % 360
    farm = 50 * (((speed + random.normal(0, 0.5, HOURS) - 3) / 9).clip(0, 1) ** 2)
    demand = 20 + 3 * np.sin(np.arange(HOURS) * np.pi / 12) + random.normal(0, 0.3, HOURS)
    columns = {"wind_speed_100m": speed, "wind_direction": direction}
    columns = {
        name: np.where(np.arange(HOURS) < recorded_from, np.nan, each) for name, each in columns.items()
    }
    columns["temperature"] = random.normal(12, 1, HOURS)
    times = START + HOUR * (1 + np.arange(HOURS))
    settings = {
        "weather": weather,
        "horizon": "24h",
        "first_origin": to_datetime(START + 120 * DAY).date(),
    }
    return Study(
        Config.model_validate({"study": settings}),
        {
            "farm": Meter("farm", "generator", site_id="hill", capacity=50),
            "town": Meter("town", "primary", site_id="hill"),
        },
        {
            name: Readings(HOURLY, START // HOUR + 1, power)
            for name, power in {"farm": farm, "town": demand - farm / 5}.items()
        },
        {
            "hill": Observations(
                times, HOUR, {name: each.astype(np.float32) for name, each in columns.items()}
            )
        },
    )


def test_models_follow_the_wind():
    scores = score(windy(), "climatology,gam_kalman,boosted", jobs=1).scores.filter(slice="all")
    found = {(arm, series): value for arm, series, value in scores["arm", "series_id", "score"].rows()}
    for arm, series in [("gam_kalman", "farm"), ("boosted", "farm"), ("gam_kalman", "town")]:
        assert found[arm, series] < 0.35 * found["climatology", series]


def test_a_farm_is_forecast_within_its_rating():
    made = Backtest(windy(), LEVELS).series("farm").forecast(as_arm("gam_kalman"), ORIGINS)
    assert (made.quantiles.min(), made.quantiles.max()) == (0, 50)


def declared(technology, power=None):
    study = windy()
    meter, readings = replace(study.meters["farm"], technology=technology), study.readings["farm"]
    readings = readings if power is None else replace(readings, power=power)
    study = replace(study, meters={"farm": meter}, readings={"farm": readings})
    return Backtest(study, LEVELS).series("farm")


@pytest.mark.parametrize(
    ("kind", "technology"), [("wind", "wind"), ("PV", "solar"), ("Battery", "battery"), ("generator", None)]
)
def test_a_technology_is_a_kind_of_generator(kind, technology):
    times = [to_datetime(START + HOUR * hour) for hour in range(48)]
    power = pl.DataFrame({"series_id": "a", "time": times, "power": np.arange(48.0) % 7})
    meter = study_from_frames(power, series=pl.DataFrame({"series_id": "a", "kind": kind})).meters["a"]
    assert (meter.kind, meter.technology) == ("generator", technology)


def test_a_declared_technology_settles_whether_it_is_a_wind_farm():
    unrelated = np.random.default_rng(1).uniform(0, 50, HOURS)
    runs = [declared(None), declared("solar"), declared(None, unrelated), declared("wind", unrelated)]
    assert [is_wind_farm(run.view(ORIGINS[0])) for run in runs] == [True, False, False, True]


def test_a_battery_that_has_not_yet_charged_is_not_held_above_zero():
    power = np.random.default_rng(1).uniform(0, 50, HOURS) * (np.arange(HOURS) % 24 > 8)
    arm = as_arm({"model": "gam", "spread": 2})
    generator, battery = (declared(kind, power).forecast(arm, ORIGINS) for kind in (None, "battery"))
    assert generator.quantiles.min() == 0 > battery.quantiles.min()


def test_a_short_record_of_wind_costs_a_substation_none_of_its_history():
    run = Backtest(windy(recorded_from=HOURS // 2), LEVELS).series("town")
    assert GAM().normal_equations(run.view(ORIGINS[0])).days == pytest.approx(130, abs=2)


@pytest.mark.parametrize("arm", ["gam_kalman", "boosted"])
def test_the_hours_after_a_target_come_from_the_forecast_and_not_the_record(arm):
    study = windy("forecast")
    studies = study, with_future_scrambled(study, int(ORIGINS[1]), list(INPUTS))
    plain, scrambled = (
        Backtest(each, LEVELS).series("farm").forecast(as_arm(arm), ORIGINS) for each in studies
    )
    early = plain.rows.origins() <= ORIGINS[1]
    assert np.array_equal(plain.quantiles[:, early], scrambled.quantiles[:, early])
    assert not np.array_equal(plain.quantiles, scrambled.quantiles)


def test_only_a_series_that_follows_the_wind_is_forecast_without_its_last_days():
    study = windy()
    study = replace(study, meters={name: replace(meter, kind=None) for name, meter in study.meters.items()})
    for name, anchored in (("farm", False), ("town", True)):
        assert Boosted().fitted(Backtest(study, LEVELS).series(name).view(ORIGINS[0]))["anchored"] == anchored
