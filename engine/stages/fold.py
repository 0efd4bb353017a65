"""The fold-aware fit: an arm works on an MVA meter's signed flow, and its forecast is folded at the end."""

import numpy as np

from gridbench.engine.backtest.arm import Stage
from gridbench.engine.backtest.transforms import joined
from gridbench.engine.backtest.view import View
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import median_of, normal_quantiles
from gridbench.engine.models.signs import fold_fit, signed
from gridbench.kernels.folding import folded_quantiles

SIGNED_FLOW = "signed_flow"
_TAIL = 0.8  # standard deviations from the outermost level to the end of the distribution


def as_fitted(view: View) -> View:
    """The readings that the stages before `fold` learn from."""
    return view if fold_fit(view) is None else signed(view)


class Fold(Stage):
    """Does nothing at an MW meter, or at an MVA one that shows no sign of export."""

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        if view.meter.unit != "MVA":
            return view.issued(self.source, lattice.origins)
        return joined([self._month(view.at(month.origins[-1]), month) for month in lattice.by_month()])

    def _month(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue, fit = as_fitted(view).issued(self.source, lattice.origins), fold_fit(view)
        extras = {**issue.extras, SIGNED_FLOW: issue.centre}
        if fit is None:
            return ForecastBatch(issue.centre, issue.quantiles, extras)
        reactive = np.float32(fit["reactive"])
        if issue.quantiles is None:
            return ForecastBatch(np.sqrt(issue.centre**2 + reactive**2), None, extras)
        quantiles = np.sqrt(size_quantiles(issue.quantiles, view.levels) ** 2 + reactive**2)
        return ForecastBatch(median_of(quantiles, view.levels), quantiles, extras)

    def respond(self, view: View, lattice: ForecastGrid, vary: tuple[str, ...]) -> np.ndarray | None:
        return as_fitted(view).responses(self.source, lattice.origins, vary)


def size_quantiles(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """From the quantiles of X, (level, ...), to those of |X|. The tails are extended as a normal's."""
    if len(levels) == 1:
        return np.abs(quantiles)
    flat, gaps = quantiles.reshape(len(levels), -1), np.diff(normal_quantiles(levels))
    lowest = flat[0] - (flat[1] - flat[0]) * np.float32(_TAIL / gaps[0])
    highest = flat[-1] + (flat[-1] - flat[-2]) * np.float32(_TAIL / gaps[-1])
    knots = np.vstack((lowest, flat, highest), dtype=np.float32)
    return folded_quantiles(knots, np.concatenate(([0.0], levels, [1.0]))).reshape(quantiles.shape)
