"""Forecasts an MVA meter as a signed flow, and then folds that forecast into what the meter will read."""

import numpy as np

from gridbench.engine.backtest.arm import Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.view import View
from gridbench.engine.core.levels import median_of, normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.signs import SIGNED_FLOW, sign_model_fit, signed
from gridbench.kernels.internal.folding import folded_quantiles

_TAIL = 0.8  # standard deviations from the outermost level to the end of the distribution


def as_fitted(view: View) -> View:
    """Return the view that the stages before `fold` learn from."""
    return view if sign_model_fit(view) is None else signed(view)


class Fold(Stage):
    """Forecasts an MVA meter's signed flow, and then gives its size.

    Does nothing at an MW meter, or at an MVA one that shows no sign of export.
    """

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        if batch.view.meter.unit != "MVA":
            return self.source.forecast(batch)
        fit = sign_model_fit(batch.view)
        asked = batch if fit is None else self._signed(batch)
        made = self.source.forecast(asked)
        extras = {**made.extras, "signed_flow": made.centre}
        if fit is None:
            return batch.forecast(made.centre, made.quantiles, extras)
        reactive = np.float32(fit["reactive"])
        if made.quantiles is None:
            return batch.forecast(np.sqrt(made.centre**2 + reactive**2), None, extras)
        levels = asked.view.levels
        quantiles = np.sqrt(size_quantiles(made.quantiles, levels) ** 2 + reactive**2)
        return batch.forecast(median_of(quantiles, levels), batch.at_own_levels(asked, quantiles), extras)

    def _signed(self, batch: Batch) -> Batch:
        """Any one quantile of the size depends on both tails of the flow."""
        flow = batch.transformed(SIGNED_FLOW)
        return flow.with_default_levels() if self.gives_quantiles else flow

    def member_responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        exports = sign_model_fit(batch.view) is not None
        return self.source.responses(self._signed(batch) if exports else batch, vary)


def size_quantiles(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Turn the (level, ...) quantiles of X into those of |X|. The tails are extended as a normal law's."""
    flat, gaps = quantiles.reshape(len(levels), -1), np.diff(normal_quantiles(levels))
    lowest = flat[0] - (flat[1] - flat[0]) * np.float32(_TAIL / gaps[0])
    highest = flat[-1] + (flat[-1] - flat[-2]) * np.float32(_TAIL / gaps[-1])
    knots = np.vstack((lowest, flat, highest), dtype=np.float32)
    return folded_quantiles(knots, np.concatenate(([0.0], levels, [1.0]))).reshape(quantiles.shape)
