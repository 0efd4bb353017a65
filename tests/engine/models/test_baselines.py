from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from gridbench.engine.core.clock import DAY, HOUR, WEEK, to_datetime
from tests.fleets import LEVELS, fleet, forecast, origins_after, with_power


def gappy():
    study = fleet(years=2, runs=False).study
    power = study.readings["primary_01"].power.copy()
    power[np.random.default_rng(0).random(len(power)) < 0.2] = np.nan
    study = with_power(study, "primary_01", power)
    readings = study.readings["primary_01"]
    return study, readings.grid.times(readings.start, readings.stop), power


def sampled_rows(study, made):
    times = study.readings["primary_01"].grid.time(made.rows.positions())
    return list(zip(made.rows.origins(), times, made.quantiles.T, strict=True))[::23]


def test_the_heuristic_takes_the_usable_readings_whole_weeks_before():
    study, times, power = gappy()
    made = forecast(study, "primary_01", "manual_heuristic", origins_after(study, "primary_01", 60, 400, 401))
    for origin, time, quantiles in sampled_rows(study, made):
        wanted = time - WEEK * np.array([*range(1, 7), *range(49, 56)])
        usable = np.isin(times, wanted) & (times + 3.5 * HOUR <= origin)
        np.testing.assert_allclose(quantiles, np.nanquantile(power[usable], LEVELS), rtol=1e-5)


def test_climatology_takes_like_periods_known_at_the_start_of_the_month():
    study, times, power = gappy()
    made = forecast(study, "primary_01", "climatology", origins_after(study, "primary_01", 410, 530))

    def describe(time):
        start = (to_datetime(time) - timedelta(hours=1)).astimezone(ZoneInfo(study.settings.timezone))
        return start.month, start.hour, start.weekday() >= 5

    months, hours, weekends = np.array([describe(time) for time in times]).T
    for origin, time, quantiles in sampled_rows(study, made):
        month, hour, weekend = describe(time)
        fitted = to_datetime(origin).replace(day=1, hour=0).timestamp() * 1e6
        like = ((months - month + 1) % 12 <= 2) & ((hours - hour + 1) % 24 <= 2) & (weekends == weekend)
        sample = power[like & (times + 3.5 * HOUR <= fitted)]
        np.testing.assert_allclose(quantiles, np.nanquantile(sample, LEVELS), rtol=1e-5)


def test_climatology_forecasts_months_that_a_young_series_has_not_yet_seen():
    study = fleet().study
    made = forecast(study, "primary_01", "climatology", origins_after(study, "primary_01", *range(40, 100)))
    assert np.isfinite(made.quantiles).all() and not made.left_out


@pytest.mark.parametrize(
    ("arm", "season"),
    [("persistence", HOUR), ("seasonal_naive", WEEK), ({"model": "seasonal_naive", "season": "1d"}, DAY)],
)
def test_naive_baselines_repeat_the_last_usable_reading_of_their_season(arm, season):
    study, times, power = gappy()
    made = forecast(study, "primary_01", arm, origins_after(study, "primary_01", 90, 91, 130))
    for origin, time, quantiles in sampled_rows(study, made):
        usable = ((time - times) % season == 0) & (times + 3.5 * HOUR <= origin) & np.isfinite(power)
        assert quantiles[5] == pytest.approx(power[usable][-1]) and quantiles[0] < quantiles[-1]
