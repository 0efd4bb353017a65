"""The similar-day method: forecast by the readings of past days whose lead-up was most like the present.

It knows nothing of the weather, and alone it is far behind the GAM. But it keeps the two states of a load
that switches on and off, follows a fortnightly roster, and forgets a step within days. So it advises the
`stack` stage, and the `mixture` stage gives it a share wherever it has lately done well.
"""

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.causal_series import LEAD_UP_HALF_LIVES, LeadUp
from gridbench.engine.core.levels import normal_quantiles, with_median
from gridbench.engine.core.rows import Forecast
from gridbench.kernels import member_quantiles

_DAYS = 12  # fewer follow a change sooner, and more give steadier quantiles
_REACH = 400  # days, so that the same season of last year is a candidate
# The last hours tell the load's state, and the last weeks its season and its place in a roster.
_LEAD_UPS = (LeadUp(0.15, 0, 1.0), LeadUp(1, 1, 0.8), LeadUp(8, 3, 2.4))
_AGE_COST = 0.3 * np.log(np.arange(_REACH) + 4, dtype=np.float32)
_KINDS = np.arange(8)  # of day: Monday to Sunday, and a holiday
_MISMATCHES = 0.3 * (_KINDS[:, None] != _KINDS) + 1.0 * ((_KINDS >= 5) != (_KINDS[:, None] >= 5))


class SimilarDays(Arm):
    """Gives a centre. Its quantiles are too seldom wanted to be worth keeping with it."""

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        return batch.forecast(_quantiles(batch, np.array([0.4, 0.6])).mean(axis=0))


def similar_day_quantiles(batch: Batch) -> np.ndarray:
    """Return (level + 1, origin, lead): quantiles, then the median."""
    levels = batch.view.levels
    found = with_median(lambda at: _quantiles(batch, at), levels)
    # A small sample's quantiles lie too near its median. Blom's plotting positions say by how much.
    depths = normal_quantiles(levels)
    reached = normal_quantiles((levels * (_DAYS - 1) + 0.625) / (_DAYS + 0.25))
    stretch = np.divide(depths, reached, out=np.ones_like(depths), where=np.abs(depths) > 1e-6)
    found[:-1] = found[-1] + (found[:-1] - found[-1]) * stretch[:, None, None].astype(np.float32)
    return found


def _quantiles(batch: Batch, levels: np.ndarray) -> np.ndarray:
    days = _REACH + 1 + int(LEAD_UP_HALF_LIVES * max(each.half_life for each in _LEAD_UPS))
    first = int(batch.cutoffs[0])
    readings = batch.readings(min(max(first - days * batch.grid.per_day, batch.view.start), first))
    sample = readings.similar_days(_DAYS, _LEAD_UPS, _AGE_COST, _MISMATCHES)
    return member_quantiles(sample.reshape(_DAYS, -1), levels, threads=1).reshape(-1, *batch.shape)
