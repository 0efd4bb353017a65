"""A weighted average of arms, level by level, with weights learned from rows already observed."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.forecast_grid import LEAD_BANDS, ForecastBatch, ForecastGrid
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.least_squares import solve_non_negative

_ROUNDS = 8
_MOST_LEVELS = 5  # weights are learned on a few levels, spread over the set


class Blend(Arm):
    """An arm with no forecast of a row is left out of it. If any lacks quantiles, centres are blended."""

    of: tuple[Arm, ...] = Field(min_length=1)
    window: Annotated[Duration, Field(gt=0)] = 120 * DAY
    caution: float = Field(0.05, gt=0)  # the pull toward equal weights
    learn: bool = True

    @property
    def gives_quantiles(self) -> bool:
        return all(arm.gives_quantiles for arm in self.of)

    def fit(self, view: View) -> Fit:
        equal = np.full((LEAD_BANDS, len(self.of)), 1 / len(self.of))
        picks = np.unique(
            np.linspace(0, len(view.levels) - 1, 2 * _MOST_LEVELS + 1)[1::2].round().astype(int)
        )
        levels = view.levels[picks] if self.gives_quantiles else np.array([0.5])

        def forecasts(part: ForecastGrid) -> np.ndarray:
            issues = [view.issued(arm, part.origins) for arm in self.of]
            return np.concatenate(
                [
                    i.quantiles[picks] if self.gives_quantiles and i.quantiles is not None else i.centre[None]
                    for i in issues
                ]
            )

        if not self.learn:
            return {"weights": equal}
        try:
            past = track_record(view, self.key, view.time - self.window, forecasts, view.training_power)
        except TooLittleHistory:
            return {"weights": equal}
        errors = (past.actual - past.values).reshape(len(self.of), -1).astype(np.float64)
        if not errors.any():
            return {"weights": equal}
        errors /= np.abs(errors).mean()
        level_of, bands = np.repeat(levels, len(past.actual)), np.tile(past.lead_bands, len(levels))
        recency = np.tile(past.recency(self.window), len(levels))
        # Each lead band learns most from its own rows, and some from its neighbours'.
        shares = (recency * 0.4 ** np.abs(bands - band) for band in range(LEAD_BANDS))
        return {
            "weights": np.array([self._weights(errors, level_of, share / share.sum()) for share in shares])
        }

    def _weights(self, errors: np.ndarray, levels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Minimise pinball loss over the simplex by reweighted least squares. errors is (arm, row)."""
        count = len(errors)
        weights = np.full(count, 1 / count)
        for _ in range(_ROUNDS):
            blended = weights @ errors
            gram = (errors * (shares * np.abs(levels - (blended < 0)) / (np.abs(blended) + 0.05))) @ errors.T
            # The least wᵀGw on the simplex is proportional to the least wᵀGw − 2Σw over w ≥ 0.
            weights = solve_non_negative(gram + self.caution * np.eye(count), np.ones(count))
            weights /= weights.sum()
        return weights

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issues = [view.issued(arm, lattice.origins) for arm in self.of]
        by_band, bands = view.fit(self)["weights"], lattice.lead_bands
        middles = [np.flatnonzero(bands == band).mean() for band in range(bands[0], bands[-1] + 1)]
        by_lead = np.array(
            [np.interp(np.arange(lattice.leads), middles, w[bands[0] : bands[-1] + 1]) for w in by_band.T]
        )
        present = np.isfinite([issue.centre for issue in issues])
        weights = present * (by_lead[:, None] + 1e-6).astype(np.float32)
        total = weights.sum(axis=0)
        weights /= np.where(total > 0, total, np.float32(np.nan))

        def average(parts: list[np.ndarray]) -> np.ndarray:
            terms = [w * np.where(p, part, 0) for w, p, part in zip(weights, present, parts, strict=True)]
            return sum(terms[1:], terms[0])

        quantiles = [issue.quantiles for issue in issues if issue.quantiles is not None]
        extras = {name: values for issue in reversed(issues) for name, values in issue.extras.items()}
        centre = average([issue.centre for issue in issues])
        return ForecastBatch(centre, average(quantiles) if self.gives_quantiles else None, extras)
