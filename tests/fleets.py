"""Small simulated studies for tests of arms."""

from dataclasses import replace
from functools import cache

import numpy as np

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import BUILT_IN_ARMS, as_arm
from gridbench.engine.core.clock import DAY, HOUR, window
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.covariates import Covariate, Covariates
from gridbench.engine.study.settings import DEFAULT_LEVELS, StudySettings
from tests.scored_studies import HeldFile

LEVELS = np.array(DEFAULT_LEVELS)
WITHOUT_TORCH = [name for name in BUILT_IN_ARMS if "chronos" not in name]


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


def with_vendor(study, series_id="primary_01", error=0.05):
    """Add a file of noisy point forecasts of the leads from 1 to 48 hours, issued daily at 09:00."""
    readings = study.readings[series_id]
    origins = origins_after(study, series_id, *range(1, len(readings.power) // 24))
    rows = Rows(origins, readings.grid.after(origins), np.full(len(origins), 48))
    values = actuals(study, series_id, rows) * np.random.default_rng(0).normal(1, error, len(rows))
    return replace(study, forecasts={"vendor": HeldFile({series_id: Forecast(rows, values[None])}, (0.5,))})


def with_covariates(study):
    """Add a random `price`, which is known ahead, and a random `flow`, which is not."""
    readings, random = study.readings["primary_01"], np.random.default_rng(0)
    times = readings.grid.times(readings.start, readings.stop + 400)
    columns = {
        name: Covariate(times, random.normal(size=len(times)).astype(np.float32), HOUR, name == "price")
        for name in ("flow", "price")
    }
    return replace(study, covariates=Covariates(shared={"*": columns}))


def origins_after(study, series_id, *days):
    readings = study.readings[series_id]
    return (readings.grid.time(readings.start) // DAY + np.array(days)) * DAY + 9 * HOUR


def forecast(study, series_id, arm, origins, levels=LEVELS):
    return Backtest(study, levels).series(series_id).forecast(as_arm(arm, files=study.forecasts), origins)


def actuals(study, series_id, rows):
    series, positions = study.series(series_id), rows.positions()
    low = positions.min()
    return window(series.usable, series.readings.start, low, positions.max() + 1)[positions - low]


def mean_loss(study, series_id, made):
    errors = actuals(study, series_id, made.rows) - made.quantiles
    return np.nanmean(errors * (LEVELS[:, None] - (errors < 0)))
