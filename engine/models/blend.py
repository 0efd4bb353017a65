"""A weighted average of arms, level by level, with weights learned from their track record."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.forecast_grid import LEAD_BANDS
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.least_squares import solve_non_negative

_ROUNDS = 8  # of reweighting
_MOST_LEVELS = 5  # weights are learned on a few levels, spread over the set
_NEIGHBOUR_WEIGHT = 0.4  # of a lead band's rows in the next band's fit; more is steadier, but less specific


class Blend(Arm):
    """Averages arms level by level, with weights that are learned monthly for each lead band.

    An arm with no forecast of a row is left out of it. If any arm lacks quantiles, centres are blended.
    """

    batched = True
    of: tuple[Arm, ...] = Field(min_length=1)  #: the arms
    window: Annotated[Duration, Field(gt=0)] = 120 * DAY  #: of errors that set the weights
    caution: float = Field(default=0.05, gt=0)  #: the pull toward equal weights
    learn: bool = True  #: false keeps them equal

    @property
    def gives_quantiles(self) -> bool:
        return all(arm.gives_quantiles for arm in self.of)

    def fit(self, view: View) -> Fit:
        equal = {"weights": np.full((LEAD_BANDS, len(self.of)), 1 / len(self.of))}
        if not self.learn:
            return equal
        try:
            past = track_record(view, _forecasts_of_parts, self, view.time - self.window)
        except TooLittleHistory:
            return equal
        errors = (past.actual - past.values).reshape(len(self.of), -1).astype(np.float64)
        if not errors.any():
            return equal
        errors /= np.abs(errors).mean()
        levels = view.levels[_sampled_levels(view)] if self.gives_quantiles else np.array([0.5])
        level_of, bands = np.repeat(levels, len(past.actual)), np.tile(past.lead_bands, len(levels))
        recency = np.tile(past.recency(self.window), len(levels))
        shares = (recency * _NEIGHBOUR_WEIGHT ** np.abs(bands - band) for band in range(LEAD_BANDS))
        return {
            "weights": np.array([self._weights(errors, level_of, share / share.sum()) for share in shares])
        }

    def _weights(self, errors: np.ndarray, levels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Minimise the pinball loss of (arm, row) errors over the simplex, by reweighted least squares."""
        count = len(errors)
        weights = np.full(count, 1 / count)
        for _ in range(_ROUNDS):
            blended = weights @ errors
            gram = (errors * (shares * np.abs(levels - (blended < 0)) / (np.abs(blended) + 0.05))) @ errors.T
            # The least wᵀGw on the simplex is proportional to the least wᵀGw − 2Σw over w ≥ 0.
            weights = solve_non_negative(gram + self.caution * np.eye(count), np.ones(count))
            weights /= weights.sum()
        return weights

    def predict(self, batch: Batch) -> Forecast:
        parts = [arm.forecast(batch) for arm in self.of]
        by_band, bands = self.fitted(batch.view)["weights"], batch.lead_bands
        middles = [np.flatnonzero(bands == band).mean() for band in range(bands[0], bands[-1] + 1)]
        by_lead = np.array(
            [np.interp(np.arange(batch.leads), middles, w[bands[0] : bands[-1] + 1]) for w in by_band.T]
        )
        present = np.isfinite([part.centre for part in parts])
        weights = present * (by_lead[:, None] + 1e-6).astype(np.float32)
        total = weights.sum(axis=0)
        weights /= np.where(total > 0, total, np.float32(np.nan))

        def average(values: list[np.ndarray]) -> np.ndarray:
            terms = [w * np.where(p, each, 0) for w, p, each in zip(weights, present, values, strict=True)]
            return sum(terms[1:], terms[0])

        quantiles = [part.quantiles for part in parts if part.quantiles is not None]
        extras = {name: values for part in reversed(parts) for name, values in part.extras.items()}
        centre = average([part.centre for part in parts])
        return batch.forecast(centre, average(quantiles) if self.gives_quantiles else None, extras)


def _sampled_levels(view: View) -> np.ndarray:
    return np.unique(np.linspace(0, len(view.levels) - 1, 2 * _MOST_LEVELS + 1)[1::2].round().astype(int))


def _forecasts_of_parts(batch: Batch, blend: Arm) -> np.ndarray:
    assert isinstance(blend, Blend)
    parts, levels = [arm.forecast(batch) for arm in blend.of], _sampled_levels(batch.view)
    if blend.gives_quantiles:
        return np.concatenate([part.quantiles[levels] for part in parts if part.quantiles is not None])
    return np.array([part.centre for part in parts])
