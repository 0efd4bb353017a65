"""Files that were pruned after the event get no verdict, and sound files are not accused."""

import numpy as np
import pytest

from gridbench.engine import score
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.evaluation.skipped_days import hard_rows_skipped
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import Config
from tests.scored_studies import HOURLY, START, HeldFile, line

DAYS = np.arange(365)
USUAL = 20 + 3 * np.sin(np.arange(24) * np.pi / 12) - 4 * (DAYS[:, None] % 7 > 4)  # (day, hour)


def load(random):
    return USUAL + random.standard_t(4, (len(DAYS), 1)) + random.normal(0, 0.5, USUAL.shape)


def series_of(power, name="a"):
    return Series(Meter(name), Readings(HOURLY, START // HOUR + 1, power.ravel()))


def rows_on(days):
    origins = START + DAYS[days] * DAY
    return Rows(origins, HOURLY.after(origins), np.full(len(origins), 24))


def scored(vendor):
    """Six series. `vendor` turns one's actuals into the days that it forecasts, and all days' medians."""
    random, levels = np.random.default_rng(0), (0.1, 0.5, 0.9)
    actuals = {name: load(random) for name in "abcdef"}

    def file(make):
        made = {name: make(actual, random) for name, actual in actuals.items()}
        by_series = {
            name: Forecast(rows_on(days), median[days].ravel() + np.c_[-1.5:2:1.5])
            for name, (days, median) in made.items()
        }
        return HeldFile(by_series, levels)

    study = Study(
        Config.model_validate({"contrasts": [{"arm": "vendor", "reference": "ours"}]}),
        {name: Meter(name) for name in actuals},
        {name: series_of(actual).readings for name, actual in actuals.items()},
        forecasts={"vendor": file(vendor), "ours": file(lambda *_: (DAYS, USUAL + 0.5))},
    )
    return score(study, jobs=1)


def test_a_file_without_its_worst_days_gets_no_verdict():
    def pruned(actual, _):
        errors = np.abs(actual - USUAL).mean(axis=1)
        return errors < np.quantile(errors, 0.85), USUAL

    results = scored(pruned)
    assert line(results.contrasts)["verdict"] is None
    assert "vendor leaves out" in line(results.contrasts)["note"]
    assert "vendor skips days that proved unusually hard" in results.warnings[0]


def test_a_better_file_with_a_schedule_and_outages_keeps_its_verdict():
    days = (DAYS % 7 < 5) & (DAYS // 30 != 4) & (np.random.default_rng(1).random(len(DAYS)) > 0.1)
    results = scored(lambda actual, _: (days, USUAL + (actual - USUAL).mean(axis=1, keepdims=True)))
    assert line(results.contrasts)["verdict"] == "supported"
    assert not results.totals.copies.any() and not results.totals.omitted.any()


@pytest.mark.parametrize("seed", range(20))
def test_no_schedule_outage_or_holiday_is_taken_for_pruning(seed):
    random, holidays = np.random.default_rng(seed), DAYS % 36 == 2
    series, outages = series_of(load(random) - 8 * holidays[:, None]), np.ones(len(DAYS), bool)
    for start in random.choice(DAYS, 8):
        outages[start : start + random.integers(1, 20)] = False
    weekdays = np.isin(DAYS % 7, random.choice(7, random.integers(1, 7), replace=False))
    for days in (outages, weekdays, ~holidays, weekdays & outages, random.random(len(DAYS)) > 0.2):
        assert not hard_rows_skipped(series, rows_on(days))
