"""Tells a wind farm from other series that have a wind speed."""

import numpy as np

from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import View
from gridbench.engine.weather.wind import at_hub, typical_output

_DAYS = 180
_LEAST_CORRELATION = 0.5  # with a typical farm's output. Farms reach 0.8, and other series stay under 0.3.


@cached
def is_wind_farm(view: View) -> bool:
    """Whether its kind says so, or else its readings so far follow the wind."""
    if not (speed := view.turbine_wind):
        return False
    if view.meter.technology:
        return True
    span = max(view.start, view.cutoff - _DAYS * view.grid.per_day), max(view.start, view.cutoff)
    pair = np.array(
        [view.power(*span), typical_output(at_hub(speed, view.nowcast(speed, *span)))], np.float64
    )
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    varies = pair.shape[1] > view.grid.per_day and np.ptp(pair, axis=1).all()
    return bool(varies and np.min(np.corrcoef(pair)) > _LEAST_CORRELATION)
