"""Mixes a forecast with the similar-day method's, by how each has lately fared."""

from functools import partial

import numpy as np

from gridbench.engine.backtest.arm import Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.similar_days import SimilarDays, similar_day_quantiles

_ODDS_WHEN_LEVEL = 0.4  # of the similar days, when their errors have been the same size as the source's
# For each half-life in days, the power of the ratio of errors that multiplies those odds.
_EVIDENCE = {1.5: 2.0, 20: 6.0}
_RUN_IN = 56 * DAY
_SMALLEST_ERROR = 1e-5  # of capacity


class Mixture(Stage):
    """Mixes in the quantiles of similar days, as far as they have lately done well.

    Averages the two level by level, with a share that is set afresh at each origin.
    """

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        made, similar = self.source.forecast(batch), similar_day_quantiles(batch)
        share = np.where(np.isnan(similar[-1]), np.float32(0), self._share(batch))
        moves = np.nan_to_num(similar, copy=False)
        centre = made.centre + share * (moves[-1] - made.centre)
        quantiles = None if made.quantiles is None else made.quantiles + share * (moves[:-1] - made.quantiles)
        return batch.forecast(centre, quantiles, made.extras)

    def _share(self, batch: Batch) -> np.ndarray:
        """Return (origin, 1). It is 0 until both have errors to be compared on."""
        arms = (self.source.centred_on, SimilarDays())

        def sizes(of: int, view: View, start: int, stop: int) -> np.ndarray:
            errors = [arm.day_ahead_errors(view, start, stop) for arm in arms]
            return np.abs(errors[of]) + 0 * errors[1 - of]

        own, similar = (batch.history(partial(sizes, of), run_in=_RUN_IN) for of in (0, 1))
        least = np.float32(_SMALLEST_ERROR * batch.view.at(batch.view.month_start()).capacity)
        odds = np.full((len(batch.origins), 1), _ODDS_WHEN_LEVEL)
        for days, power in _EVIDENCE.items():
            odds *= ((own.mean(days) + least) / (similar.mean(days) + least)).astype(np.float64) ** power
        return np.nan_to_num(odds / (1 + odds)).astype(np.float32)
