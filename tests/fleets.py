"""Small simulated studies for tests of arms."""

from dataclasses import replace
from functools import cache

import numpy as np

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, HOUR, window
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.settings import DEFAULT_LEVELS, StudySettings

LEVELS = np.array(DEFAULT_LEVELS)


@cache
def fleet(**settings):
    return simulate_study(**{"series": 5, "years": 1, "members": 5, "step": 60, "faults": False} | settings)


def with_settings(study, **changes):
    settings = StudySettings.model_validate(study.settings.model_dump(mode="json") | changes)
    return replace(study, config=study.config.model_copy(update={"study": settings}))


def with_power(study, series_id, power, start=None):
    old = study.readings[series_id]
    readings = replace(old, power=np.asarray(power, float), start=old.start if start is None else start)
    return replace(study, readings={**study.readings, series_id: readings})


def origins_after(study, series_id, *days):
    readings = study.readings[series_id]
    return (readings.grid.time(readings.start) // DAY + np.array(days)) * DAY + 9 * HOUR


def forecast(study, series_id, arm, origins, levels=LEVELS):
    return Backtest(study, levels).series(series_id).forecast(as_arm(arm), origins)


def actuals(study, series_id, rows):
    series, positions = study.series(series_id), rows.positions()
    low = positions.min()
    return window(series.usable, series.readings.start, low, positions.max() + 1)[positions - low]


def mean_loss(study, series_id, made):
    errors = actuals(study, series_id, made.rows) - made.quantiles
    return np.nanmean(errors * (LEVELS[:, None] - (errors < 0)))
