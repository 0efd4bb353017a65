"""Each origin's inputs as other libraries take them: one run of periods, from the past to the horizon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.covariates import covariate, covariate_names
from gridbench.engine.backtest.view import View
from gridbench.engine.core.errors import ModelError
from gridbench.engine.core.settings import suggest
from gridbench.engine.study.days import describe_days
from gridbench.engine.weather.source import PAST_DAYS

REST_DAY = "rest_day"  # 1 at weekends and on public holidays


@dataclass(frozen=True)
class Window:
    """Arrays begin at position `start`. Inputs that are known ahead run on for `steps` past the readings.

    The steps include the periods between the last usable reading and the origin, and end with the horizon.
    """

    view: View
    start: int
    power: np.ndarray
    steps: int
    inputs: dict[str, np.ndarray]


def windows_of(batch: Batch, length: int | None, inputs: Sequence[str]) -> Iterator[Window]:
    """Yield each origin's window, with at most `length` periods of the past."""
    paths = {name: batch.weather_path(name) for name in inputs if name in batch.view.weather_columns}
    for row, origin in enumerate(batch.origins.tolist()):
        view, stop = batch._latest.at(origin), int(batch.first[row]) + batch.leads
        start = view.start if length is None else max(view.start, view.cutoff - length)
        columns = {name: input_column(view, name, start, stop) for name in inputs}
        for name, path in paths.items():
            tail = min(PAST_DAYS * view.grid.per_day + batch.leads, stop - start)
            columns[name][-tail:] = path[row, -tail:]
        yield Window(view, start, view.power(start, view.cutoff), stop - view.cutoff, columns)


def input_column(view: View, name: str, start: int, stop: int) -> np.ndarray:
    """Return a covariate, the past weather or the rest days, with NaN where the view does not know them."""
    if name in view.weather_columns:
        observed = view.observed(name, start, stop)
        return np.where(np.isnan(observed), view.nowcast(name, start, stop), observed)
    if name in covariate_names(view):
        return covariate(name, view, start, stop)
    if name != REST_DAY:
        known = [REST_DAY, *view.weather_columns, *covariate_names(view)]
        raise ModelError(f"exogenous: the series has no input called {name!r}; {suggest(name, known)}")
    calendar = view.calendar(start, stop)
    holiday = describe_days(calendar.day, view.settings.holidays).holiday
    return ((calendar.weekday >= 5) | holiday).astype(np.float32)


def filled(values: np.ndarray, per_day: int) -> np.ndarray:
    """Return float64 values with each gap filled from a week before, else a day before, else its two ends."""
    values = values.astype(np.float64)
    for lag in (7 * per_day, per_day):
        if not np.isnan(values).any():
            return values
        rows = np.append(values, np.full(-len(values) % lag, np.nan)).reshape(-1, lag)
        latest = np.maximum.accumulate(np.arange(len(rows))[:, None] * np.isfinite(rows), axis=0)
        values = np.take_along_axis(rows, latest, axis=0).ravel()[: len(values)]
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))
