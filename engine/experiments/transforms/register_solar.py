"""Stand in for a register of solar capacity, for arms that pin theirs to one."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, month_number, month_start
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.models.gam.curves import solar_capacity
from gridbench.engine.models.gam.model import GAM, SOLAR_REGISTER
from gridbench.engine.models.peers import MATURE_DAYS, days_of_history
from gridbench.engine.study.covariates import Columns, Covariate
from gridbench.engine.study.model import Study
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.study.series import Meter

_MONTHS = 3  # between entries


class RegisterSolar(Transform):
    """Makes a quarterly register of solar capacity, from what the GAM knew at the time.

    A series that has the covariate already keeps it.
    """

    def apply(self, study: Study) -> Study:
        by_series = PatchedTable(study.meters, partial(_remembered, {}, study))
        return replace(study, covariates=replace(study.covariates, by_series=by_series))


def _remembered(made: dict[str, Columns], study: Study, series_id: str, meter: Meter) -> Columns:
    """Each episode of a cut history asks again."""
    if series_id not in made:
        made[series_id] = _with_register(study, meter)
    return made[series_id]


def _with_register(study: Study, meter: Meter) -> Columns:
    own, entries = study.covariates.of(meter), {}
    if SOLAR_REGISTER in own:
        return own
    run, model = Backtest(study, [0.5]).series(meter.id), GAM()
    ends = (
        run.grid.time(run.series.readings.start) + MATURE_DAYS * DAY,
        run.grid.time(run.series.readings.stop),
    )
    months = np.arange(*month_number(np.array(ends)) + 1)
    for time in month_start(months[months % _MONTHS == 0]).tolist():
        view = run.view(time)
        multipliers = solar_capacity(model.design(view), view)
        if multipliers is not None and days_of_history(view) >= MATURE_DAYS:
            with suppress(TooLittleHistory):
                entries[time] = max(multipliers @ model.solve(view), 0)
    if not entries:
        return own
    times, values = np.array(list(entries)), np.array(list(entries.values()), np.float32)
    return {**own, SOLAR_REGISTER: Covariate(times, values, run.grid.step, known_ahead=False)}
