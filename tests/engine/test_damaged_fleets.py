"""Every standard arm is held to a bound on the harm that damaged inputs can do."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine import export_forecasts, score
from gridbench.engine import forecast as export
from gridbench.engine.backtest.origins import latest_origin, study_origins
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import STANDARD_ARMS, as_arm
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.study.freshness import stale_inputs
from tests.fleets import LEVELS, actuals, fleet, forecast, mean_loss, origins_after, with_power, with_settings

SERIES = "primary_01"
DAYS = range(150, 190, 2)


@pytest.fixture(scope="module")
def clean():
    return with_settings(fleet().study, horizon="48h")


@pytest.fixture(scope="module")
def clean_forecasts(clean):
    return forecasts_of(clean)


def forecasts_of(study):
    run = Backtest(study, LEVELS).series(SERIES)
    origins = origins_after(fleet().study, SERIES, *DAYS)
    return {name: run.forecast(as_arm(name), origins) for name in STANDARD_ARMS}


def ended(table, field, time):
    count = np.searchsorted(getattr(table, field), time)
    columns = {name: values[:count] for name, values in table.columns.items()}
    return replace(table, **{field: getattr(table, field)[:count]}, columns=columns)


def runs_stop(study, day):
    time = origins_after(study, SERIES, day)[0]
    return replace(
        study, weather_runs={s: ended(r, "run_times", time) for s, r in study.weather_runs.items()}
    )


def observations_stop(study, day):
    time = origins_after(study, SERIES, day)[0]
    return replace(study, weather={s: ended(o, "times", time) for s, o in study.weather.items()})


def meter_stops(study, day, series_id=SERIES):
    return with_power(study, series_id, study.readings[series_id].power[: 24 * day])


def wild_values(study, random):
    for name, readings in study.readings.items():
        power, peak = readings.power.copy(), np.nanmax(np.abs(readings.power))
        places = random.choice(24 * DAYS[-1], 5, replace=False)
        places[0] = random.integers(24)  # one has no earlier readings to be judged by
        power[places] = random.choice([-9999, 9999, 1e30, 3 * peak, -2 * peak, 100 * peak], 5)
        study = with_power(study, name, power)
    return study


def gaps(study, random):
    power = study.readings[SERIES].power.copy()
    for start in random.choice(24 * DAYS[-1], 8):
        power[start : start + random.integers(1, 24)] = np.nan
    return with_power(study, SERIES, power)


def stray_stamps(study, random):
    readings = study.readings[SERIES]
    before, after = 24 * random.integers(30, 900, 2)
    power = np.concatenate(([9.0], np.full(before, np.nan), readings.power, np.full(after, np.nan), [9.0]))
    return with_power(study, SERIES, power, start=readings.start - before - 1)


def scaled(study, start, factors, series_id=SERIES):
    power = study.readings[series_id].power.copy()
    power[start : start + len(factors)] *= factors
    return with_power(study, series_id, power)


WRONG_SPELLS = {  # that screening believes at first
    "the first 30 hours in kW": lambda study, random: scaled(study, 0, np.full(30, 1000)),
    "the first month in kW": lambda study, random: scaled(study, 0, np.full(24 * 30, 1000)),
    "two days at ten times": lambda study, random: scaled(
        study, random.integers(2400, 3400), np.full(48, 10)
    ),
    "a ramp": lambda study, random: scaled(study, random.integers(2400, 3400), 1.9 ** np.arange(1, 7)),
}
DAMAGES = {  # with the most that each may multiply an arm's loss by
    "wild values": (wild_values, 1.05),  # trees move this much with any change to a small sample
    "gaps": (gaps, 1.05),
    **{kind: (damage, 1.1 if "month" in kind else 1.05) for kind, damage in WRONG_SPELLS.items()},
    "stray stamps": (stray_stamps, 1.002),
    "observations stop": (lambda study, random: observations_stop(study, random.integers(60, 140)), 1.15),
    "runs stop": (lambda study, random: runs_stop(study, random.integers(120, 170)), 2.0),
    "the meter stops": (lambda study, random: meter_stops(study, random.integers(160, 175)), 2.0),
}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", DAMAGES)
def test_the_harm_is_bounded(clean, clean_forecasts, kind, seed):
    damage, bound = DAMAGES[kind]
    for name, made in forecasts_of(damage(clean, np.random.default_rng(seed))).items():
        expected = clean_forecasts[name]
        assert len(made.rows) == len(expected.rows), name
        assert mean_loss(clean, SERIES, made) <= bound * mean_loss(clean, SERIES, expected), name


def test_a_wild_value_does_no_more_than_a_missing_one(clean):
    damaged = wild_values(clean, np.random.default_rng(2))
    power, sound = damaged.readings[SERIES].power, clean.readings[SERIES].power
    blanked = forecasts_of(with_power(clean, SERIES, np.where(power == sound, sound, np.nan)))
    for name, made in forecasts_of(damaged).items():
        np.testing.assert_array_equal(made.quantiles, blanked[name].quantiles, name)


def test_a_withdrawn_spell_does_no_more_than_a_missing_one(clean):
    damaged, blanked = (scaled(clean, 24 * 145, np.full(48, factor)) for factor in (10, np.nan))
    assert damaged.series(SERIES).capacity() == blanked.series(SERIES).capacity()
    origins = origins_after(clean, SERIES, *range(151, 160))
    for name in STANDARD_ARMS:
        made, expected = (forecast(each, SERIES, name, origins) for each in (damaged, blanked))
        np.testing.assert_array_equal(made.quantiles, expected.quantiles, name)


@pytest.mark.parametrize("arm", ["gam_kalman", "bottom_up"])
def test_no_origin_learns_early_that_a_spell_will_be_withdrawn(arm):
    study = with_settings(fleet(series=10).study, horizon="48h")
    passing, lasting = (scaled(study, 24 * 160, np.full(hours, 10)) for hours in (48, 480))
    name = study.meters[SERIES].parent_id if arm == "bottom_up" else SERIES
    origins = origins_after(study, SERIES, *range(158, 170))
    made = [forecast(each, name, arm, origins) for each in (passing, lasting)]
    early = made[0].rows.origins() <= origins[3]
    np.testing.assert_array_equal(made[0].quantiles[:, early], made[1].quantiles[:, early])
    assert not np.array_equal(made[0].quantiles, made[1].quantiles)


def test_a_store_filled_before_a_spell_was_withdrawn_changes_no_result(clean, tmp_path):
    study = replace(scaled(clean, 24 * 300, np.full(48, 10)), meters={SERIES: clean.meters[SERIES]})
    for day in (303, 340):
        night = meter_stops(study, day)
        stored, fresh = (score(night, "gam_kalman", store=store, jobs=1) for store in (tmp_path, None))
        assert stored.scores.equals(fresh.scores)


def test_spikes_and_wrong_spells_at_peers_leave_a_young_series_alone():
    study = with_settings(fleet(years=1.2).study, horizon="24h")
    young = study.readings[SERIES]
    study = with_power(study, SERIES, young.power[24 * 370 :], start=young.start + 24 * 370)
    origins, spiked = origins_after(study, SERIES, *range(30, 40)), study
    for name in set(study.meters) - {SERIES}:
        power = study.readings[name].power.copy()
        power[[24 * 200, 24 * 360]] = 8000
        power[:30] *= 1000
        power[24 * 340 : 24 * 342] *= 10
        spiked = with_power(spiked, name, power)
    before, after = (forecast(each, SERIES, "blend", origins) for each in (study, spiked))
    assert mean_loss(study, SERIES, after) == pytest.approx(mean_loss(study, SERIES, before), rel=0.02)


def test_impossible_readings_are_faults_in_the_ledger(clean):
    power = clean.readings[SERIES].power.copy()
    power[-500] = -9999
    before, after = (score(each, "climatology", jobs=1) for each in (clean, with_power(clean, SERIES, power)))
    faults = after.rows.filter(series_id=SERIES, reason="the reading is a metering fault")
    assert faults["rows"].to_list() == [2]
    assert not before.warnings and "1 impossible reading of series primary_01" in after.warnings[0]
    assert after.totals.pooled("score")[0, 0] == pytest.approx(before.totals.pooled("score")[0, 0], rel=1e-3)


def width(made):
    return float(np.mean(made.quantiles[-2] - made.quantiles[1]))


PER_LEVEL = {"model": "boosted", "quantiles": "per_level", "rounds": 10}


@pytest.mark.parametrize("arm", ["gam", "gam_kalman", "boosted", "blend", PER_LEVEL])
def test_bands_widen_as_a_meter_stays_silent(clean, arm):
    origin = origins_after(clean, SERIES, 250)
    widths = [width(forecast(meter_stops(clean, day), SERIES, arm, origin)) for day in (251, 130)]
    assert widths[1] > 1.1 * widths[0]


@pytest.mark.parametrize("observed", [True, False])
def test_bands_widen_and_hold_when_the_runs_stop(clean, observed):
    study, origins = clean if observed else replace(clean, weather={}), origins_after(clean, SERIES, *DAYS)
    live, stale = (forecast(each, SERIES, "gam_kalman", origins) for each in (study, runs_stop(study, 135)))
    actual = actuals(clean, SERIES, stale.rows)
    assert width(stale) > 1.1 * width(live)
    assert np.mean((actual >= stale.quantiles[1]) & (actual <= stale.quantiles[-2])) > 0.85


@pytest.mark.parametrize("mode", ["forecast", "hindsight"])
def test_observations_that_stop_are_no_worse_than_none(clean, mode):
    study, origins = with_settings(clean, weather=mode), origins_after(clean, SERIES, *range(150, 330, 2))
    stopped, none = observations_stop(study, 60), replace(study, weather={})
    losses = [mean_loss(clean, SERIES, forecast(each, SERIES, "gam", origins)) for each in (stopped, none)]
    assert losses[0] < 1.1 * losses[1]


def test_weather_that_begins_late_costs_no_forecasts(clean):
    origins, observed = origins_after(clean, SERIES, *DAYS), clean.weather["site_1"]
    kept = observed.times > origins[5]
    late = replace(
        observed, times=observed.times[kept], columns={n: v[kept] for n, v in observed.columns.items()}
    )
    study = replace(clean, weather_runs={})
    made = forecast(replace(study, weather={"site_1": late}), SERIES, "gam_kalman", origins)
    without = forecast(replace(study, weather={}), SERIES, "gam_kalman", origins)
    assert len(made.rows) == len(without.rows)
    assert mean_loss(clean, SERIES, made) < 1.1 * mean_loss(clean, SERIES, without)


@pytest.mark.parametrize("count", [1, 3, 48])
@pytest.mark.parametrize("days_away", [3, 400])
def test_stray_stamps_move_no_origin(clean, count, days_away):
    readings, gap, stray = clean.readings[SERIES], np.full(24 * days_away, np.nan), np.full(count, 9.0)
    power = np.concatenate((stray, gap, readings.power, gap, stray))
    damaged = with_power(clean, SERIES, power, start=readings.start - len(gap) - count)
    assert latest_origin(damaged) == latest_origin(clean)
    np.testing.assert_array_equal(study_origins(damaged), study_origins(clean))


def test_a_fleet_that_comes_back_after_an_outage_is_forecast_from_its_return(clean):
    damaged = clean
    for name, readings in clean.readings.items():
        power = readings.power.copy()
        power[-24 * 30 : -12] = np.nan
        damaged = with_power(damaged, name, power)
    assert latest_origin(damaged) == latest_origin(clean)


def test_an_export_names_each_stale_series_and_run(clean):
    study = runs_stop(meter_stops(meter_stops(clean, 300), 350, "primary_02"), 260)
    with pytest.warns(UserWarning) as caught:
        export(study, "climatology", origin="latest", jobs=1)
    readings, runs = (str(warning.message) for warning in caught)
    assert "series primary_01 (65 days old), primary_02 (15 days old)" in readings
    assert "weather runs are stale for site site_1 (105 days old)" in runs
    assert latest_origin(study) - origins_after(clean, SERIES, 365)[0] < DAY


def test_a_score_names_stale_feeds_too(clean):
    (warning,) = score(runs_stop(clean, 260), "climatology", jobs=1).warnings
    assert "weather runs are stale for site site_1" in warning


def test_a_huge_horizon_is_refused(clean):
    with pytest.raises(InputError, match="over the limit for models, 366d"):
        score(with_settings(clean, horizon="367d"), "gam")


class Median:
    def predict(self, history, request):
        return np.full(len(request.times), np.nanmedian(history.power))


@pytest.mark.parametrize("shape", ["zero", "constant", "on and off", "mostly zero"])
def test_a_degenerate_series_fails_no_arm(clean, shape):
    hours = np.arange(len(clean.readings[SERIES].power))
    power = {"zero": 0 * hours, "constant": 0 * hours + 5, "on and off": 5 * (hours // 100 % 2)}
    study = with_power(with_settings(clean, zeros="real"), SERIES, power.get(shape, 5 * (hours % 24 > 18)))
    run = Backtest(study, LEVELS).series(SERIES)
    for arm in (*STANDARD_ARMS, Median()):
        made = run.forecast(as_arm(arm), origins_after(clean, SERIES, 70, 71))
        assert len(made.rows) == 96 and np.isfinite(made.quantiles).all(), arm
        assert arm not in STANDARD_ARMS or np.abs(made.quantiles).max() < 50, arm


class Broken:
    def predict(self, history, request):
        raise RuntimeError("no licence")


def test_an_arm_that_fails_everywhere_costs_the_others_no_export(clean, tmp_path):
    arms = ["climatology", {"broken": Broken()}]
    with pytest.raises(InputError, match=r"(?s)no forecasts from broken; the other.*no licence"):
        export_forecasts(clean, arms, out=tmp_path, origin="latest", jobs=1)
    assert [path.name for path in (tmp_path / "forecasts").glob("*.parquet")] == ["climatology.parquet"]
    with pytest.warns(UserWarning, match="no licence"):
        assert list(export(clean, arms, origin="latest", jobs=1)) == ["climatology"]


@pytest.mark.parametrize("column", ["temperature", "irradiance"])
def test_weather_is_stale_when_one_column_goes_blank(clean, column):
    stop, origin = origins_after(clean, SERIES, 100, 150).tolist()

    def blanked(table, stamps):
        values = table.columns[column].copy()
        values[stamps > stop] = np.nan
        return {"site_1": replace(table, columns={**table.columns, column: values})}

    observed, runs = clean.weather["site_1"], clean.weather_runs["site_1"]
    study = replace(
        clean, weather=blanked(observed, observed.times), weather_runs=blanked(runs, runs.run_times)
    )
    found = stale_inputs(study, [SERIES], origin)
    assert [each.feed for each in found] == ["weather observations", "weather runs"]
    assert all(stop - DAY <= each.last <= stop for each in found)
