"""Splits a GAM's forecasts by the blocks of its design, and finds what its weather forecast cost it."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.core.rows import Rows
from gridbench.engine.models.gam.model import GAM

_WEATHER_PARTS = {
    "Heating": ("heating",),
    "Cooling": ("cooling",),
    "Solar": ("solar", "daylight"),
    "Wind": ("wind",),
}


@dataclass(frozen=True)
class Breakdown:
    """Arrays are (row,), in the series' own unit."""

    rows: Rows
    parts: dict[str, np.ndarray]  # they add up to the GAM's centre, and the profile comes first
    weather_effect: np.ndarray  # the same fit's centre on the observed weather, less that on the forecast


def break_down(gam: GAM, run: SeriesRun, origins: np.ndarray) -> Breakdown:
    """Break down the forecasts from increasing origins. This looks back from after the event."""
    origins = origins[run.data.can_forecast(origins)]
    shape = len(origins), run.leads
    parts = {name: np.full(shape, np.nan, np.float32) for name in ("Profile", *_WEATHER_PARTS)}
    effect = np.full(shape, np.nan, np.float32)

    def fit_of(index: int) -> tuple[int, object]:
        return gam.fit_time(run.view(origins[index])), run.data.edition(origins[index]).key

    for _, indices in groupby(range(len(origins)), fit_of):
        own = list(indices)
        batch = run.batch(origins[own])
        try:
            design, fit = gam.design(batch.view), gam.fitted(batch.view)
        except TooLittleHistory:
            continue
        centre = gam.forecast(batch).centre
        paths = {name: batch.weather_path(name) for name in design.drivers}
        for name, blocks in _WEATHER_PARTS.items():
            theta = fit["theta"] * np.isin(design.blocks, blocks)
            parts[name][own] = 0
            if theta.any():
                _, weights = design.weights(batch.view, theta, batch.start, batch.stop)
                parts[name][own] = np.nan_to_num(design.response(batch.spread(weights), paths)[0])
        parts["Profile"][own] = centre - sum(parts[name][own] for name in _WEATHER_PARTS)

        def observed(name: str, start: int, stop: int) -> np.ndarray:
            weather = run.data.weather
            return weather.observed(name)[weather.sky.span(start, stop)]

        effect[own] = batch.spread(gam.expected(batch.view, fit, observed, batch.start, batch.stop)) - centre
    rows = Rows(origins, run.grid.after(origins), np.full(len(origins), run.leads))
    return Breakdown(rows, {name: values.ravel() for name, values in parts.items()}, effect.ravel())
