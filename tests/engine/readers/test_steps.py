from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, load_study, score, study_from_frames
from gridbench.engine.core.clock import HOUR, MINUTE, from_datetime

START = from_datetime(datetime(2024, 1, 1, tzinfo=UTC))
STAMP = pl.Datetime("us", "UTC")


def readings(name, minutes, first=0, stop=96, power=None):
    """Periods that end in hours (first, stop]. By default each half-hour past reads 1, and each hour 3."""
    ends = np.arange(first * 60 + minutes, stop * 60 + 1, minutes)
    power = np.where((ends - 1) % 60 < 30, 1.0, 3.0) if power is None else power
    return pl.DataFrame({"series_id": name, "time": START + ends * MINUTE, "power": power}).cast(
        {"time": STAMP}
    )


def forecasts(minutes, late=0):
    rows = readings("a", minutes, power=2.0).rename({"power": "q0.5"})
    return rows.with_columns(pl.col("time") + pl.duration(minutes=late), origin=pl.lit(START).cast(STAMP))


def mae(arm, **settings):
    results = score(readings("a", 30), forecasts={"m": arm}, settings=settings)
    return results.scores.filter(slice="all", series_id="a")["mae"].item()


@pytest.mark.parametrize(("minutes", "step"), [(60, "1h"), (180, "3h"), (1440, "1d")])
def test_coarser_forecasts_are_refused_until_the_user_says_what_they_are(minutes, step):
    with pytest.raises(InputError, match=rf'step = "{step}" under \[study\].*\[data.forecasts.m\]'):
        mae(forecasts(minutes))
    assert mae(forecasts(minutes), study={"step": step}) == 0
    assert mae(forecasts(minutes), data={"forecasts": {"m": {"step": "30m"}}}) > 0


def test_a_stated_step_must_be_the_studys():
    with pytest.raises(InputError, match="steps of 1h, not the study's 30m"):
        mae(forecasts(60), data={"forecasts": {"step": "1h"}})


def test_a_forecast_of_each_evening_is_not_a_daily_mean():
    assert mae(forecasts(1440, late=-360)) > 0


def test_one_hourly_series_does_not_coarsen_the_rest():
    power = pl.concat([readings("a", 30), readings("b", 60)])
    with pytest.raises(InputError, match=r"'b' has readings every 1h.*'a' has readings every 30m.*step = "):
        study_from_frames(power)
    assert set(study_from_frames(power, settings={"study": {"step": "1h"}}).readings["a"].power) == {2}


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize("steps", [(30, 5), (5, 30), (30, 15), (15, 30)])
def test_a_replaced_meter_keeps_both_spells(steps, stamps):
    spells = [
        readings("a", step, 96 * at, 96 * at + 96, power=step / 60).with_columns(
            pl.col("time") - pl.duration(minutes=step * (stamps == "start"))
        )
        for at, step in enumerate(steps)
    ]
    settings = {"data": {"power": {"unit": "MWh", "stamps": stamps}}}
    found = study_from_frames(pl.concat(spells), settings=settings).readings["a"]
    assert (found.grid.time(found.start), len(found.power)) == (START + HOUR // 2, 384)
    np.testing.assert_allclose(found.power, 1)


def test_a_series_may_change_step_from_one_file_to_the_next(tmp_path):
    (tmp_path / "power").mkdir()
    readings("a", 30).write_parquet(tmp_path / "power/old.parquet")
    readings("a", 15, 96, 192).write_parquet(tmp_path / "power/new.parquet")
    study = load_study(tmp_path)
    assert list(study.readings["a"].power) == [1, 3] * 192 and "step of 30m" in study.warnings[1]


def test_an_hourly_spell_is_not_taken_for_half_hours():
    power = pl.concat([readings("a", 60), readings("a", 30, 96, 192)])
    study = study_from_frames(power)
    assert study.readings["a"].grid.step == HOUR and set(study.readings["a"].power[96:]) == {2}
    assert "changes between 1h and 30m" in study.warnings[0] and "step of 1h" in study.warnings[1]
    with pytest.raises(InputError, match="only missing"):
        study_from_frames(power, settings={"study": {"step": "30m"}})
    gappy = study_from_frames(power, settings={"data": {"power": {"step": "30m"}}}).readings["a"]
    assert np.isnan(gappy.power).sum() == 95


def test_daily_readings_on_a_changing_clock_are_given_a_remedy_that_works():
    days = pl.date_range(datetime(2024, 3, 1), datetime(2024, 4, 30), eager=True)
    power = pl.DataFrame({"time": days, "power": np.arange(len(days)) % 7})
    with pytest.raises(InputError, match='dates alone, and set timezone = "UTC"'):
        study_from_frames(power, settings={"data": {"timezone": "Europe/London"}})
    study = study_from_frames(power, settings={"data": {"power": {"timezone": "UTC"}}})
    assert list(study.readings["power"].power) == list(power["power"])
