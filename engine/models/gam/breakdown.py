"""Splits a GAM's forecasts by the blocks of its design."""

import numpy as np

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.models.gam.model import GAM, SOLAR_BLOCKS

_WEATHER_BLOCKS = {
    "Heating": ("heating",),
    "Cooling": ("cooling",),
    "Solar": SOLAR_BLOCKS,
    "Wind": ("wind",),
}
PARTS = ("Profile", *_WEATHER_BLOCKS)  # the profile is all that needs no weather


def break_down(gam: GAM, batch: Batch) -> np.ndarray:
    """Return (part, origin, lead) for origins that share a fit. The parts add up to the GAM's centre."""
    design, fit = gam.design(batch.view), gam.fitted(batch.view)
    paths = {name: batch.weather_path(name) for name in design.drivers}
    parts = np.zeros((len(PARTS), *batch.shape), np.float32)
    for part, blocks in zip(parts[1:], _WEATHER_BLOCKS.values(), strict=True):
        if (theta := fit["theta"] * np.isin(design.blocks, blocks)).any():
            _, weights = design.weights(batch.view, theta, batch.start, batch.stop)
            part[:] = np.nan_to_num(design.response(weights, paths, batch)[0])
    parts[0] = gam.forecast(batch).centre - parts.sum(axis=0)
    return parts
