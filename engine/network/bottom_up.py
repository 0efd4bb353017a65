"""A supply point as the weighted sum of its children's forecasts, plus a forecast of what they leave over."""

from collections.abc import Hashable
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import Arm, Fit
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.transforms import TargetTransform
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import window
from gridbench.engine.core.labels import ORACLE
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Settings
from gridbench.engine.models.children import child_flows, child_forecasts, children_of, inflow, reporting
from gridbench.engine.models.least_squares import solve_within
from gridbench.engine.network.expected import backtest_of, final_view

_WINDOW_DAYS = 365
_PULL = 0.01  # toward a weight of 1, as a share of the child's own variation


class SumSettings(Settings):
    weights: tuple[float, float] = (0.8, 1.2)  #: their range; a generator's may also fall to 0
    mva: bool = True  #: include MVA children, as `power_factor` × their signed flow
    signed: bool = True  #: otherwise they count as they read
    power_factor: float = Field(default=0.97, gt=0, le=1)
    generators: bool = True

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 <= self.weights[0] <= self.weights[1]:
            raise ValueError("weights must be a range of no negative values, like [0.8, 1.2]")
        return self


class ChildWeights(Arm, SumSettings):
    """Fits a weight for each child that is reporting. It is an arm only so that its fits are cached."""

    def fit(self, view: View) -> Fit:
        meters = [view.fleet.meters[name] for name in children_of(view)]
        wanted = [
            meter.id
            for meter in meters
            if (self.generators if meter.kind == "generator" else self.mva or meter.unit == "MW")
        ]
        names = reporting(view, wanted) if wanted and view.cutoff > view.start else ()
        return {
            "children": np.array(names, str),
            "weights": self._learn(view, names) if names else np.ones(0),
        }

    def _learn(self, view: View, names: tuple[str, ...]) -> np.ndarray:
        """Fit the weights to changes since the day before, in which the remainder's daily shape cancels."""
        day, meters = view.grid.per_day, [view.fleet.meters[name] for name in names]
        start = view.cutoff - _WINDOW_DAYS * day
        factors = np.array([self.power_factor if meter.unit == "MVA" else 1.0 for meter in meters])
        values = np.vstack(
            (
                factors[:, None] * child_flows(view, names, start, view.cutoff, self.signed),
                view.training_power(start, view.cutoff),
            )
        )
        changes = values[:, day:] - values[:, :-day]
        changes = changes[:, np.isfinite(changes).all(axis=0)]
        # A generator behind a child's meter is already counted there.
        low = np.array([0.0 if meter.kind == "generator" else self.weights[0] for meter in meters])
        high = np.nextafter(self.weights[1], np.inf)
        weights = np.ones(len(names)).clip(low, high)
        for _ in range(3 if changes.size else 0):  # reweighted, so that meter faults barely count
            left = np.abs(changes[-1] - weights @ changes[:-1])
            gram = (changes[:-1] / (1 + (left / (4 * np.median(left) + 1e-9)) ** 2)) @ changes.T
            pull = _PULL * gram.diagonal() + 1e-9
            weights = solve_within(gram[:, :-1] + np.diag(pull), gram[:, -1] + pull, low, high)
        return factors * weights


def _weighted(weights: np.ndarray, parts: np.ndarray) -> np.ndarray:
    return sum(
        np.float32(weight) * part for weight, part in zip(weights, parts, strict=True)
    ) + np.zeros_like(parts[0])


class Remainder(TargetTransform):
    """The parent less these children, by the weights in force. Until it has any, a child counts once."""

    learner: ChildWeights
    children: tuple[str, ...]

    def revision(self, view: View) -> Hashable:
        return self.learner.fit_time(view)

    def power(self, view: View, start: int, stop: int) -> np.ndarray:
        fit = self.learner.fitted(view)
        learned = dict(zip(fit["children"].tolist(), fit["weights"].tolist(), strict=True))
        weights = np.array([learned.get(name, 1.0) for name in self.children])
        return view.power(start, stop) - _weighted(
            weights, child_flows(view, self.children, start, stop, self.learner.signed)
        )


class BottomUp(Arm, SumSettings):
    """`base` forecasts each child and the remainder. Without children, it forecasts the series itself."""

    batched = True
    base: Arm
    oracle: bool = False  #: a control, which is given the children's future readings

    @property
    def foresight(self) -> str | None:
        return ORACLE if self.oracle else None

    def predict(self, batch: Batch) -> Forecast:
        learner = ChildWeights(**{name: getattr(self, name) for name in SumSettings.model_fields})
        fit = learner.fitted(batch.view)
        names = tuple(fit["children"].tolist())
        if not names:
            return batch.forecast(self.base.forecast(batch).centre)
        parts = child_forecasts(batch, names, self.base, sign_mva=self.signed)
        if self.oracle:
            futures = (_whole_flow(batch.view.timeless, name) for name in names)
            actual = np.array([batch.spread(window(*flow, batch.start, batch.stop)) for flow in futures])
            parts = np.where(np.isfinite(actual), actual, parts)
        remainder = batch.transformed(Remainder(learner=learner, children=names))
        centre = self.base.forecast(remainder).centre + _weighted(fit["weights"], parts)
        if np.isnan(centre).any():
            centre = np.where(np.isnan(centre), self.base.forecast(batch).centre, centre)
        return batch.forecast(centre)


@cached
def _whole_flow(view: View, name: str) -> tuple[np.ndarray, int]:
    """Return all of a child's flow, future included, and the position at which it starts."""
    # A backtest of its own keeps what is foreseen out of the cache that other arms use.
    child = final_view(backtest_of(view.fleet.foresee(), hindsight=True), name)
    return inflow(child) * child.power(child.start, child.cutoff), child.start
