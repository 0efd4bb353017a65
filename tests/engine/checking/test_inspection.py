"""Each fault is planted in a clean simulated series, and must be found there, alone."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.inspection import inspect
from gridbench.engine.core.clock import DAY, HOUR, MINUTE, Grid
from gridbench.engine.core.zones import local_time
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import Exclusion, StudySettings
from gridbench.engine.weather.sun import sun_over

PER_DAY = 48


@pytest.fixture(scope="module")
def fleet():
    return simulate_study(series=12, years=1.5, runs=False, faults=False, seed=7).study


@pytest.fixture
def demand(fleet):
    return DailySeries.of(fleet, "primary_04")


@pytest.fixture
def farm(fleet):
    return DailySeries.of(fleet, "generator_01")


def changed(subject, power=None, **meter):
    series = subject.series
    readings = series.readings if power is None else replace(series.readings, power=power)
    return replace(subject, series=replace(series, readings=readings, meter=replace(series.meter, **meter)))


def power_of(subject):
    return subject.series.readings.power.copy()


def found(subject, severity="problem"):
    return [finding for finding in inspect(subject).findings if finding.severity == severity]


def kinds(subject):
    return {finding.kind for finding in inspect(subject).findings}


def indices(subject, finding):
    return (subject.grid.after(finding.spells) - subject.series.readings.start).tolist()


@pytest.mark.parametrize("step", [15, 30, 60])
def test_clean_series_have_no_problems(step):
    study = simulate_study(series=14, years=1, step=step, runs=False, faults=False, seed=11).study
    assert [(name, f.detail) for name in study.meters for f in found(DailySeries.of(study, name))] == []


def test_gaps_and_false_zeros_are_notes_while_they_are_left_out(demand):
    power = power_of(demand)
    power[1000:1100], power[5000:5003] = np.nan, 0
    notes = {finding.kind: finding for finding in found(changed(demand, power), "note")}
    assert indices(demand, notes["gaps"]) == [[1000, 1100]]
    assert indices(demand, notes["false zeros"]) == [[5000, 5003]]
    assert found(changed(demand, power)) == []
    [counted] = found(changed(demand, power, kind=None))
    assert counted.kind == "false zeros" and "kind" in counted.remedy.advice


def test_zeros_that_the_flow_passes_through_are_called_real(demand):
    power = np.round((power_of(demand) - np.quantile(power_of(demand), 0.2)) / demand.peak * 100)
    assert {"real zeros", "false zeros"} & kinds(changed(demand, power)) == {"real zeros"}


def test_a_stuck_run_is_found_but_a_coarse_meter_is_not_one(demand):
    power = power_of(demand)
    power[3000:3012] = power[2999]
    [stuck] = found(changed(demand, power))
    assert (stuck.kind, indices(demand, stuck)) == ("stuck runs", [[3000, 3012]])
    assert found(changed(demand, np.round(power_of(demand) / demand.peak * 30))) == []


def test_a_line_drawn_across_a_gap(demand):
    power = power_of(demand)
    power[3000:3200] = np.linspace(power[3000], 0.5 * power[3000], 200)
    [line] = found(changed(demand, power))
    assert (line.kind, indices(demand, line)) == ("interpolated runs", [[3001, 3199]])


def test_impossible_readings_are_already_handled(demand):
    power = power_of(demand)
    power[3000:3020], power[9000] = -9999, 1000 * demand.peak
    [wild] = [f for f in found(changed(demand, power), "note") if f.kind == "impossible readings"]
    assert indices(demand, wild) == [[3000, 3020], [9000, 9001]] and not wild.remedy.setting
    assert found(changed(demand, power)) == []


def test_the_stops_of_an_on_off_load_are_not_dropouts(demand):
    random, size = np.random.default_rng(0), len(power_of(demand))
    running = np.repeat(random.random(size // 20 + 1) > 0.1, 20)[:size]
    pump = changed(demand, np.where(running, 2.5, 0.1) + random.normal(0, 0.01, size))
    assert "on-off load" in kinds(pump) and not {"dropouts", "level shift"} & kinds(pump)
    assert "on-off load" not in kinds(demand)


def test_a_long_outage_does_not_condemn_the_months_before_it(demand):
    power = power_of(demand)
    power[150 * PER_DAY : 300 * PER_DAY] = 0
    assert "unreliable start" not in kinds(changed(demand, power))


def test_a_clipped_solar_farm_is_not_stuck(farm):
    assert found(changed(farm, np.minimum(power_of(farm), 0.6 * farm.peak))) == []


@pytest.mark.parametrize("length", [1, 2, 8])
def test_spikes_and_dropouts(demand, length):
    power = power_of(demand)
    power[9600 : 9600 + length] += demand.peak
    power[6000 : 6000 + length] *= 0.01 if length > 2 else -1
    spots = {f.kind: indices(demand, f) for f in found(changed(demand, power))}
    assert spots == {"spikes": [[9600, 9600 + length]], "dropouts": [[6000, 6000 + length]]}


@pytest.mark.parametrize(("days", "factor"), [(3, 2), (10, 0.5), (40, 1.5), (None, 3)])
def test_level_shifts_are_dated(demand, days, factor):
    power, start = power_of(demand), 300 * PER_DAY
    stop = start + days * PER_DAY if days else len(power)
    power[start:stop] *= factor
    [shift] = found(changed(demand, power))
    assert (shift.kind, indices(demand, shift)) == ("level shift", [[start, stop]])
    assert (shift.size > 0) == (factor > 1)


def test_an_excluded_shift_is_only_a_note(demand):
    power = power_of(demand)
    power[300 * PER_DAY : 310 * PER_DAY] *= 2
    excluded = StudySettings(exclude=[Exclusion(start=date(2025, 11, 1), end=date(2025, 11, 30))])
    subject = replace(changed(demand, power), settings=excluded)
    assert found(subject) == [] and "level shift" in kinds(subject)


@pytest.mark.parametrize("flaw", ["patchy", "tiny", "noisy", "doubled"])
def test_unreliable_first_months(demand, flaw):
    power, random = power_of(demand), np.random.default_rng(0)
    early = power[: 70 * PER_DAY]
    noise = random.lognormal(0, 0.3, len(early))
    early *= {"patchy": np.where(noise > 1, 0, 1), "tiny": 0.05, "noisy": noise, "doubled": 2}[flaw]
    inspection = inspect(changed(demand, power))
    [start] = [finding for finding in inspection.findings if finding.kind == "unreliable start"]
    assert start.size == pytest.approx(70, abs=2)
    assert not inspection.sound[: 68 * PER_DAY].any()


@pytest.mark.parametrize("name", ["primary_04", "primary_02", "generator_01"])
def test_a_reversed_sign_is_the_only_problem_reported(fleet, name):
    subject = DailySeries.of(fleet, name)
    [sign] = found(changed(subject, -power_of(subject)))
    assert sign.kind == "reversed sign" and "throughout" in sign.detail


def test_a_sign_reversed_for_a_spell(demand):
    power = power_of(demand)
    power[200 * PER_DAY : 260 * PER_DAY] *= -1
    [sign] = found(changed(demand, power))
    assert indices(demand, sign) == [[200 * PER_DAY, 260 * PER_DAY]]


def test_steady_export_is_not_a_reversed_sign(demand):
    assert "reversed sign" not in kinds(changed(demand, power_of(demand) - 1.5 * demand.peak))


def test_hidden_generation_is_sized_and_its_bounce_found():
    study = simulate_study(series=6, years=1.5, runs=False, faults=False, solar=0, mva_share=0).study
    plain = DailySeries.of(study, "primary_01")
    assert "hidden generation" not in kinds(plain)
    sun = np.nan_to_num(plain.irradiance.ravel()[plain.recorded]) / 1000
    net = changed(plain, power_of(plain) - 1.5 * plain.peak * sun)
    [solar] = [finding for finding in found(net, "note") if finding.kind == "hidden generation"]
    assert solar.size == pytest.approx(1.5 * plain.peak, rel=0.15)
    assert "hidden generation" in kinds(replace(net, weather=None))
    assert "MVA bounce" not in kinds(net)
    folded = changed(net, np.abs(power_of(net)))
    assert [finding.kind for finding in found(folded)] == ["MVA bounce"]
    assert found(changed(folded, unit="MVA")) == []
    reactive = np.hypot(power_of(plain) - 2 * plain.peak * sun, 0.3 * plain.peak)
    assert "MVA bounce" in kinds(changed(plain, reactive, unit="MVA"))


@pytest.mark.parametrize("steps", [-2, -1, 1, 2, 20])
def test_a_clock_offset(farm, steps):
    [offset] = found(changed(farm, np.roll(power_of(farm), steps)))
    assert offset.kind == "clock offset" and "throughout" in offset.detail
    assert offset.size == pytest.approx(30 * steps, abs=4)


def test_an_offset_that_ends_with_a_fix(farm):
    power, fix = power_of(farm), 200 * PER_DAY
    power[:fix] = np.roll(power[:fix], 1)
    [offset] = found(changed(farm, power))
    [[start, stop]] = indices(farm, offset)
    assert start == 0 and abs(stop - fix) <= 2 * PER_DAY


def test_local_stamps_read_as_utc(farm):
    power, times = power_of(farm), farm.times[farm.recorded]
    summer = local_time(times, "Europe/London") > times
    [offset] = found(changed(farm, np.where(summer, np.roll(power, 2), power)))
    assert len(offset.spells) == 2 and "timezone" in offset.remedy.advice


@pytest.mark.parametrize(("steps", "zone"), [(2, "Europe/London"), (-2, "UTC")])
def test_demand_that_does_not_follow_the_clock_changes(demand, steps, zone):
    power, times = power_of(demand), demand.times[demand.recorded]
    summer = local_time(times, "Europe/London") > times
    [finding] = found(changed(demand, np.where(summer, np.roll(power, steps), power)))
    assert finding.kind == "summer time" and f'timezone = "{zone}"' in finding.remedy.setting


@pytest.mark.parametrize(("follows_the_clock", "kinds"), [(True, []), (False, ["summer time"])])
def test_southern_summer_time_falls_in_january(follows_the_clock, kinds):
    grid, zone = Grid(30 * MINUTE), "Australia/Sydney"
    times = grid.times(900_000, 900_000 + 730 * PER_DAY)
    hours = (local_time(times, zone) if follows_the_clock else times + 10 * HOUR) % DAY / HOUR
    power = 8 + 2 * np.tanh(hours - 7) * (hours < 22) + np.random.default_rng(0).normal(0, 0.05, len(times))
    meter = Meter("town", "primary", latitude=-34, longitude=151)
    daily = DailySeries(Series(meter, Readings(grid, 900_000, power)), StudySettings(timezone=zone))
    assert [finding.kind for finding in found(daily)] == kinds


@pytest.mark.parametrize(("latitude", "longitude"), [(52, -1), (-35, 149), (34, -118)])
def test_panels_that_face_west_are_not_a_clock_offset(latitude, longitude):
    grid = Grid(30 * MINUTE)
    sun = sun_over(grid, 900_000, 900_000 + 365 * PER_DAY, latitude, longitude)
    beam = np.maximum(0.87 * sun.up - 0.35 * sun.east - 0.35 * np.sign(latitude) * sun.north, 0)
    power = sun.clear_sky * (0.25 + 0.75 * beam / np.maximum(sun.up, 0.25))
    meter = Meter("farm", "generator", latitude=latitude, longitude=longitude)
    assert found(DailySeries(Series(meter, Readings(grid, 900_000, power)), StudySettings())) == []
    [late] = found(DailySeries(Series(meter, Readings(grid, 900_001, power)), StudySettings()))
    assert "30 minutes late" in late.detail


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from([np.nan, 0.0, 1.0, -2.5, 1e12]), min_size=1, max_size=7),
    st.sampled_from([1, 3, 100, 3000]),
    st.sampled_from([5 * MINUTE, 7 * MINUTE, 30 * MINUTE, HOUR, DAY, 7 * DAY]),
    st.sampled_from([None, "primary", "generator"]),
    st.sampled_from(["MW", "MVA"]),
)
def test_any_readings_can_be_inspected(pattern, length, step, kind, unit):
    readings = Readings(Grid(step), 19_000 * DAY // step, np.resize(pattern, length))
    inspection = inspect(DailySeries(Series(Meter("a", kind, unit, 52, 0), readings), StudySettings()))
    assert inspection.sound.sum() <= np.isfinite(readings.power).sum()
    assert all((finding.spells[:, 0] < finding.spells[:, 1]).all() for finding in inspection.findings)
