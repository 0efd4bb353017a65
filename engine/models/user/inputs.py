"""Makes the `History` and `Request` that users' models are handed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.covariates import covariate, covariate_names, future_covariates
from gridbench.engine.backtest.view import View
from gridbench.engine.models.user.interface import History, Request
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.weather.source import SOLAR


def history_of(view: View, capacity: float | None = None, training: bool = False) -> History:
    """Return copies of all that the view knows. For `training`, excluded readings are left out."""
    start, stop = view.start, max(view.cutoff, view.start)
    return History(
        view.meter,
        np.datetime64(view.time, "us"),
        view.grid.times(start, stop).view("datetime64[us]"),
        (view.training_power if training else view.power)(start, stop).astype(np.float64),
        {name: view.observed(name, start, stop) for name in view.weather_columns if name != SOLAR},
        capacity or view.capacity,
        {name: covariate(name, view, start, stop) for name in covariate_names(view)},
    )


def histories_of(batch: Batch, capacity: float) -> Iterator[History]:
    """Yield each origin's history. They share their memory, so their arrays are read-only."""
    latest = batch._latest
    whole = history_of(latest, capacity)
    for values in (whole.times, whole.power, *whole.covariates.values()):
        values.flags.writeable = False
    for origin, stop in zip(batch.origins.tolist(), (batch.cutoffs - latest.start).tolist(), strict=True):
        weather: Mapping[str, np.ndarray] = {}
        if whole.weather:
            observed = max(latest.at(origin).weather_cutoff - latest.start, 0)
            weather = PatchedTable(whole.weather, partial(_as_observed, stop, observed))
        yield replace(
            whole,
            now=np.datetime64(origin, "us"),
            times=whole.times[:stop],
            power=whole.power[:stop],
            weather=weather,
            covariates={name: values[:stop] for name, values in whole.covariates.items()},
        )


def _as_observed(stop: int, observed: int, name: str, values: np.ndarray) -> np.ndarray:
    values = values[:stop].copy()
    values[observed:] = np.nan
    return values


def requests_of(batch: Batch) -> Iterator[Request]:
    view, ahead = batch.view, future_covariates(batch)
    expected = {name: batch.weather(name) for name in view.weather_columns if name != SOLAR}
    times = view.grid.time(batch.positions).view("datetime64[us]")
    for row, origin in enumerate(batch.origins.tolist()):
        yield Request(
            np.datetime64(origin, "us"),
            times[row].copy(),
            {name: values[row].copy() for name, values in expected.items()},
            view.levels.copy(),
            {name: values[row].copy() for name, values in ahead.items()},
        )
