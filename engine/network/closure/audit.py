"""Fit a supply point's readings to its children's, and measure what is left over."""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import MINUTE
from gridbench.engine.core.robust import MAD_TO_SD, median, spread
from gridbench.engine.models.least_squares import solve_within
from gridbench.engine.network.closure.supply_point import CannotAudit, SupplyPoint

MAX_MULTIPLIER = 1.5  # room for losses and unmetered load; beyond it, the children do not explain the parent
_LEVEL_DAYS = 30  # between the level's steps
_STEP_PENALTY_DAYS = 30  # a step costs as much as this many days of a residual its size
_PROFILE_PENALTY = 0.2  # as a share of each period's rows
_HELD_OUT_DAYS = 365
_REWEIGHTINGS = 4  # each discounts meter errors further, and costs another fit


@dataclass(frozen=True)
class ClosureFit:
    """One fit of the parent to its children, its hidden solar and its heating."""

    multipliers: dict[str, float]  # by the supply point's `sums`
    unmetered_solar: float  # capacity, in the parent's unit
    heating: float  # for 10 K of cold
    fitted: np.ndarray  # (position,); past the rows that it learned from, the level stays as it was
    residual: np.ndarray  # (position,) points


@dataclass(frozen=True)
class ClosureAudit:
    """A fit to all readings, and one tested on later ones. Residuals are in points."""

    whole: ClosureFit
    frozen: ClosureFit  # learned before `cut`
    cut: int  # an index of the supply point's arrays

    @property
    def residual(self) -> float:
        """A robust standard deviation, which a passing meter fault does not move."""
        return spread(self.whole.residual)

    @property
    def residual_rms(self) -> float:
        return float(np.sqrt(np.nanmean(self.whole.residual**2)))

    @property
    def later_residual(self) -> float:
        """The frozen fit's robust spread on later readings. It is taken about zero, so that drift counts."""
        return MAD_TO_SD * median(np.abs(self.frozen.residual[self.cut :]))

    @property
    def later_offset(self) -> float:
        return median(self.frozen.residual[self.cut :])


def audit(supply_point: SupplyPoint) -> ClosureAudit:
    """Make both fits. The frozen one leaves out the last year of rows, or the last third if that is less."""
    rows = np.flatnonzero(supply_point.complete)
    cut = int(rows[-min(len(rows) // 3, _HELD_OUT_DAYS * supply_point.grid.per_day)])
    return ClosureAudit(fit_closure(supply_point, rows), fit_closure(supply_point, rows[rows < cut]), cut)


def fit_closure(supply_point: SupplyPoint, rows: np.ndarray) -> ClosureFit:
    """Fit by bounded least squares on `rows`, reweighted so that spells of meter error barely count."""
    day, size = supply_point.grid.per_day, len(supply_point.complete)
    steps = np.arange(rows[0], rows[-1], _LEVEL_DAYS * day)[1:]
    period = supply_point.calendar.minute // (supply_point.grid.step // MINUTE)
    groups = len(supply_point.sums)
    design = np.vstack(
        [
            *(np.nan_to_num(total) / supply_point.capacity for total in supply_point.sums.values()),
            -supply_point.solar,
            supply_point.heating,
            np.ones(size),
            np.arange(size) >= steps[:, None],
            period == np.arange(day)[:, None],
        ]
    )
    penalties = [1e-6] * (groups + 3) + [_STEP_PENALTY_DAYS * day] * len(steps)
    penalties += [_PROFILE_PENALTY * len(rows) / day] * day
    low, high = np.full(len(design), -np.inf), np.full(len(design), np.inf)
    low[: groups + 1], high[:groups] = 0, MAX_MULTIPLIER
    target = np.where(
        supply_point.complete, supply_point.power[supply_point.parent.id] / supply_point.capacity, np.nan
    )
    weights, learned = np.ones(len(rows)), design[:, rows]
    for _ in range(_REWEIGHTINGS):
        weighted = learned * weights
        try:
            theta = solve_within(
                weighted @ learned.T + np.diag(penalties), weighted @ target[rows], low, high
            )
        except ArithmeticError as error:
            raise CannotAudit(str(error)) from None
        left = target[rows] - theta @ learned
        weights = 1 / (1 + (left / (3 * spread(left) + 1e-9)) ** 2)
    fitted = np.where(supply_point.complete, theta @ design, np.nan)
    return ClosureFit(
        dict(zip(supply_point.sums, theta[:groups].tolist(), strict=True)),
        unmetered_solar=float(theta[groups]) * supply_point.capacity,
        heating=float(theta[groups + 1]) * supply_point.capacity,
        fitted=fitted * supply_point.capacity,
        residual=100 * (target - fitted),
    )
