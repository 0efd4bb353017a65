"""Meters that do not write one reading a step: uneven records, stray stamps, changes of step, registers."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, check, study_from_frames
from gridbench.engine.core.clock import MINUTE, SECOND, from_datetime

MIDNIGHT = datetime(2024, 1, 15, tzinfo=UTC)
START = from_datetime(MIDNIGHT)


def stamps(seconds):
    return pl.Series(START + np.asarray(seconds, np.int64) * SECOND).cast(pl.Datetime("us", "UTC"))


def load(seconds, power, study=None, **described):
    frame = pl.DataFrame({"time": stamps(seconds), "power": np.broadcast_to(power, len(seconds))})
    return study_from_frames(frame, settings={"study": study or {}, "data": {"power": described}})


def power_of(study, first, stop):
    """The readings that end in periods (first, stop] after midnight."""
    (readings,) = study.readings.values()
    offset = readings.grid.after(START) - readings.start
    return readings.power[offset + first : offset + stop]


@pytest.mark.parametrize("at", ["start", "end"])
@pytest.mark.parametrize("seed", range(4))
def test_uneven_records_match_a_mean_over_every_second(seed, at):
    random = np.random.default_rng(seed)
    seconds = np.cumsum(random.choice([1, 20, 300], 900) * random.uniform(1, 2, 900)).astype(int)
    values = random.uniform(1, 9, len(seconds))
    each_second = values[np.searchsorted(seconds, np.arange(1800, 40 * 1800) + 0.5) - (at == "start")]
    study = load(seconds, values, stamps=at)
    np.testing.assert_allclose(power_of(study, 1, 40), each_second.reshape(-1, 1800).mean(axis=1))
    assert "averaged by time" in study.warnings[0]


@pytest.mark.parametrize("described", [{}, {"step": "5m"}])
def test_a_burst_of_records_counts_for_its_time(described):
    seconds = (np.arange(6)[:, None] * 1800 + [*range(300, 1501, 300), *range(1530, 1801, 30)]).ravel()
    study = load(seconds, np.tile([6] * 5 + [12] * 10, 6), **described)
    np.testing.assert_allclose(power_of(study, 0, 6), 7)


def test_one_burst_in_a_regular_series_counts_for_its_time():
    seconds = np.union1d(np.arange(300, 86_401, 300), np.arange(1530, 1801, 30))
    study = load(seconds, np.where((seconds > 1500) & (seconds <= 1800), 12, 6))
    np.testing.assert_allclose(power_of(study, 0, 3), [7, 6, 6])


def test_an_uneven_record_does_not_fill_a_hole():
    seconds = np.cumsum(np.random.default_rng(0).integers(40, 600, 300))
    study = load(seconds[(seconds < 4 * 1800) | (seconds > 10 * 1800)], 5)
    assert np.isnan(power_of(study, 4, 10)).all() and power_of(study, 11, 20) == pytest.approx(5)


@pytest.mark.parametrize("count", [6, 200])
def test_a_stray_stamp_is_left_out(count):
    study = load([*np.arange(1, count + 1) * 1800, 4450], [*range(count), 999])
    assert list(power_of(study, 0, count)) == list(range(count))
    assert "2024-01-15 01:14:10Z" in study.warnings[0]


def test_a_spell_on_another_grid_is_not_left_out():
    with pytest.raises(InputError, match="but the others come"):
        load(np.arange(1, 401) * 1800 + 600 * (np.arange(400) >= 390), 1)


@pytest.mark.parametrize("early", [1, 60])
def test_a_period_may_end_at_its_last_minute_or_second(early):
    assert list(power_of(load(np.arange(1, 9) * 900 - early, np.arange(8)), 0, 8)) == list(range(8))


def test_a_short_spell_at_a_finer_step_is_averaged():
    seconds = np.append(np.arange(1, 1001) * 3600, 3_600_000 + np.arange(1, 25) * 900)
    seconds = np.delete(seconds, [980, 982, 990])
    study = load(seconds, np.where(seconds > 3_600_000, 0.25, 1), {"step": "1h"}, unit="MWh")
    found = power_of(study, 0, 1006)
    assert np.isnan(found).sum() == 3 and set(found[~np.isnan(found)]) == {1}


def ranges(edges):
    moments = [MIDNIGHT + timedelta(minutes=int(edge)) for edge in edges]
    return [f"{start:%F %R}Z - {end:%F %R}Z" for start, end in pairwise(moments)]


def test_stated_periods_may_change_length():
    time = ranges([*range(0, 240, 60), *range(240, 301, 15)])
    values = [1.0, 2, 3, 4, 4, 5, 5, 6]
    arm = pl.DataFrame({"time": time, "origin": MIDNIGHT, "q0.5": values, "series_id": "power"})
    power = pl.DataFrame({"time": time, "power": values})
    settings = {"study": {"step": "1h"}}
    study = study_from_frames(power, forecasts={"m": arm}, settings=settings)
    assert list(power_of(study, 0, 5)) == [1, 2, 3, 4, 5]
    assert list(study.forecasts["m"].read(study.series("power"), [0.5]).quantiles[0]) == [1, 2, 3, 4, 5]
    study = study_from_frames(power, forecasts={"m": arm.with_columns(**{"q0.9": 9})}, settings=settings)
    with pytest.raises(InputError, match="periods of 15m"):
        study.forecasts["m"].read(study.series("power"), [0.5])
    assert study_from_frames(power).readings["power"].grid.step == 60 * MINUTE


GAINS = 1000 + 100 * np.sin(np.arange(600))


@pytest.mark.parametrize("at", ["start", "end"])
def test_a_register_is_differenced(at):
    totals, expected = 5e6 + np.cumsum(GAINS), GAINS / 500
    totals[100:103], totals[400:] = 0, totals[400:] - totals[400] + 7  # a dropout, and a new meter
    expected[[100, 101, 102, 103, 200, 201, 400]] = np.nan
    study = load(np.delete(np.arange(600) * 1800, 200), np.delete(totals, 200), unit="kWh", stamps=at)
    np.testing.assert_allclose(power_of(study, 0, 599), expected[1:])
    assert "register" in study.warnings[0]


@pytest.mark.parametrize("shows_zero", [False, True])
@pytest.mark.parametrize("midnight", [0, 13])
def test_a_register_that_restarts_daily_is_differenced(shows_zero, midnight):
    totals, expected = np.cumsum(GAINS[:480].reshape(10, 48), axis=1), GAINS[:480] / 500
    if shows_zero:
        totals[:, -1], expected[47::48] = 0, np.nan
    kept = np.delete(np.arange(480), range(140, 147))  # a hole over one restart
    expected[140:148] = np.nan
    study = load((kept + midnight) * 1800, totals.ravel()[kept], unit="kWh")
    np.testing.assert_allclose(power_of(study, midnight, midnight + 478), expected[1:479])


def test_a_false_zero_each_night_is_no_restart():
    totals, expected = 5e6 + np.cumsum(GAINS), GAINS / 500
    totals[10::48], expected[10::48], expected[11::48] = 0, np.nan, np.nan
    study = load(np.arange(600) * 1800, totals, unit="kWh", cumulative=True)
    np.testing.assert_allclose(power_of(study, 0, 599), expected[1:])


def test_a_days_solar_yield_is_differenced():
    output = np.tile(np.sin(np.arange(-8, 16) * np.pi / 9).clip(0).round(2) * (np.arange(24) > 7), (9, 1))
    study = load(np.arange(216) * 3600, output.cumsum(axis=1).ravel(), unit="MWh")
    np.testing.assert_allclose(power_of(study, 0, 215), output.ravel()[1:], atol=1e-12)


def test_a_load_that_is_switched_off_each_day_is_no_register():
    lamps = np.tile([0] * 20 + [2, 4] + [5] * 26, 40)
    study = load(np.arange(1, 1921) * 1800, lamps / 2, unit="MWh")
    assert list(power_of(study, 0, 1920)) == list(lamps) and not study.warnings


def test_a_doubtful_register_must_be_declared():
    seconds, totals = np.arange(480) * 1800, np.cumsum(GAINS[:480].reshape(16, 30), axis=1).ravel()
    with pytest.raises(InputError, match="cumulative = true or false"):
        load(seconds, totals, unit="kWh")
    assert not load(seconds, totals, unit="kWh", cumulative=False).warnings
    study = load(seconds, totals, unit="kWh", cumulative=True)
    np.testing.assert_allclose(power_of(study, 30, 59), GAINS[31:60] / 500)
    with pytest.raises(InputError, match="must be of energy"):
        load(seconds, totals, cumulative=True)


@pytest.mark.parametrize(
    ("described", "detail"),
    [({"unit": "kWh"}, "about 2.00 MW"), ({}, "read as a load"), ({"unit": "kWh", "cumulative": True}, None)],
)
def test_check_reports_a_register_until_it_is_declared(described, detail):
    found = check(load(np.arange(600) * 1800, 5e6 + np.cumsum(GAINS), **described), jobs=1).findings
    found = found.filter(finding="register", severity="problem")["detail"]
    assert [detail in each for each in found] == [True] * bool(detail)


def test_an_uneven_register_gives_its_rate():
    seconds = np.cumsum(np.random.default_rng(0).integers(40, 900, 400))
    assert power_of(load(seconds, 9 + seconds / 1200, unit="MWh"), 1, 90) == pytest.approx(3)


def test_a_mistyped_end_does_not_spread_its_reading():
    time = ranges(range(0, 301, 60))
    time[1] = time[1].replace("15 02:00", "16 02:00")
    with pytest.raises(InputError, match="2024-01-16 02:00Z overlaps another"):
        study_from_frames(pl.DataFrame({"time": time, "power": 1}))
