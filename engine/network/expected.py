"""What a series should have read, by a model that has no lags and so cannot follow a fault."""

from dataclasses import replace
from math import ceil

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.transforms import TargetTransform
from gridbench.engine.backtest.view import View
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.signs import signed
from gridbench.engine.study.model import Event, Study

MODEL = GAM(half_life=None)


class Unlogged(TargetTransform):
    """Hides the log of events from a fit."""

    def events(self, view: View) -> list[Event]:
        return []


def backtest_of(study: Study, hindsight: bool) -> Backtest:
    """Make a backtest without the log of events, which is kept for judging what is found."""
    study = replace(study, events=())
    return Backtest(study.with_weather("hindsight") if hindsight else study, [0.5])


def final_view(backtest: Backtest, series_id: str) -> View:
    """Return the view of the series' signed flow, once its last reading has arrived."""
    run = backtest.series(series_id)
    return signed(run.view(run.grid.time(run.data.stop - 1) + run.data.settings.reading_delay))


def expected_in_hindsight(view: View) -> np.ndarray:
    """Return the expected load over all of a view's readings, from overlapping fits that fade together."""
    start, stop = view.start, view.cutoff
    reach = min(MODEL.window // view.grid.step, stop - start)
    total, weight = np.zeros(stop - start), np.zeros(stop - start)
    fits = 1 + ceil(2 * (stop - start - reach) / reach)
    for end in np.linspace(start + reach, stop, fits).round().astype(int).tolist():
        then = view.at(view.time - (stop - end) * view.grid.step)
        try:
            expected = MODEL.expected(then, MODEL.fit(then), then.observed, end - reach, end)
        except TooLittleHistory:
            continue
        fade = np.minimum(np.arange(reach), np.arange(reach)[::-1]) + 1.0
        total[end - reach - start : end - start] += fade * expected
        weight[end - reach - start : end - start] += fade
    return total / np.where(weight > 0, weight, np.nan)
