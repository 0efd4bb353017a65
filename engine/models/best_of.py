"""An arm that gives each series whichever of its arms has done best there so far."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration

_LEAST_RECORD = 0.5  # of the fullest record; an arm with less would shrink the rows that all are judged on


class BestOf(Arm):
    """Ranks its arms at each refit, by their score on the rows of `window` that they all forecast.

    Each row comes from the first in that order that forecasts it. With no record, the order is that of `of`.
    If any arm lacks quantiles, their centres are ranked on MAE.
    """

    batched = True
    of: tuple[Arm, ...] = Field(min_length=1)
    window: Annotated[Duration, Field(gt=0)] = 365 * DAY
    refit: Refit = WEEK

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return all(arm.gives_quantiles for arm in self.of)

    def fit(self, view: View) -> Fit:
        losses = np.full(len(self.of), np.inf)
        try:
            past = track_record(view, _forecasts_and_presence, self, view.time - self.window)
        except TooLittleHistory:
            return {"losses": losses}
        levels = (view.levels if self.gives_quantiles else np.array([0.5]))[:, None]
        values = past.values.reshape(len(self.of), len(levels) + 1, len(past.actual))
        present = values[:, -1] > 0
        judged = present.sum(axis=1) >= _LEAST_RECORD * present.sum(axis=1).max()
        if (shared := present[judged].all(axis=0)).any():
            errors = (past.actual - values[judged, :-1])[..., shared]
            losses[judged] = (errors * (levels - (errors < 0))).mean(axis=(1, 2))
        return {"losses": losses}

    def predict(self, batch: Batch) -> Forecast:
        first, *others = (self.of[n] for n in np.argsort(self.fitted(batch.view)["losses"], kind="stable"))
        chosen = first.forecast(batch)
        centre, values = chosen.centre, self._values(chosen)
        for arm in others:
            if not (holes := np.isnan(values).any(axis=0)).any():
                break
            spare = arm.forecast(batch)
            centre, values = (
                np.where(holes, spare.centre, centre),
                np.where(holes, self._values(spare), values),
            )
        return batch.forecast(centre, values if self.gives_quantiles else None)

    def _values(self, forecast: Forecast) -> np.ndarray:
        """Return (level, origin, lead): what the arms are judged on."""
        if self.gives_quantiles and forecast.quantiles is not None:
            return forecast.quantiles
        return forecast.centre[None]


def _forecasts_and_presence(batch: Batch, chooser: Arm) -> np.ndarray:
    """Return each arm's values, then whether it has them. Blanks would drop the row from every record."""
    assert isinstance(chooser, BestOf)
    parts = [chooser._values(arm.forecast(batch)) for arm in chooser.of]
    return np.concatenate(
        [layer for own in parts for layer in (np.nan_to_num(own), np.isfinite(own).all(axis=0)[None])]
    )
