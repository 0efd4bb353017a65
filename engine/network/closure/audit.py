"""How much of each kind of child enters the parent's reading, and what is left over."""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import MINUTE
from gridbench.engine.core.robust import median, spread
from gridbench.engine.network.closure.family import Family

MOST_MULTIPLIER = 1.5
_LEVEL_DAYS = 30  # between the level's steps
_STEP_PENALTY_DAYS = 30  # a step costs as much as this many days of a residual its size
_PROFILE_PENALTY = 0.2  # as a share of each period's rows
_HELD_OUT_DAYS = 365


@dataclass(frozen=True)
class ClosureFit:
    multipliers: dict[str, float]  # by the family's `sums`
    unmetered_solar: float  # capacity, in the parent's unit
    heating: float  # for 10 K of cold
    fitted: np.ndarray  # (position,); past the rows that it learned from, the level stays as it was
    residual: np.ndarray  # (position,) points


@dataclass(frozen=True)
class Audit:
    """Residuals are in points of the parent's capacity."""

    whole: ClosureFit
    frozen: ClosureFit  # learned before `cut`
    cut: int  # an index of the family's arrays

    @property
    def residual(self) -> float:
        """A robust standard deviation, which a passing meter fault does not move."""
        return spread(self.whole.residual)

    @property
    def residual_rms(self) -> float:
        return float(np.sqrt(np.nanmean(self.whole.residual**2)))

    @property
    def later_residual(self) -> float:
        """The same out of sample, about zero, so that drift counts."""
        return 1.4826 * median(np.abs(self.frozen.residual[self.cut :]))

    @property
    def later_offset(self) -> float:
        return median(self.frozen.residual[self.cut :])


def audit(family: Family) -> Audit:
    """The frozen fit leaves out the last year of complete rows, or the last third if that is less."""
    rows = np.flatnonzero(family.complete)
    cut = int(rows[-min(len(rows) // 3, _HELD_OUT_DAYS * family.grid.per_day)])
    return Audit(fit_closure(family, rows), fit_closure(family, rows[rows < cut]), cut)


def fit_closure(family: Family, rows: np.ndarray) -> ClosureFit:
    """Bounded least squares on `rows`, reweighted so that spells of meter error barely count."""
    from scipy.optimize import lsq_linear

    day, size = family.grid.per_day, len(family.complete)
    steps = np.arange(rows[0], rows[-1], _LEVEL_DAYS * day)[1:]
    period = family.calendar.minute // (family.grid.step // MINUTE)
    groups = len(family.sums)
    design = np.vstack(
        [
            *(np.nan_to_num(total) / family.capacity for total in family.sums.values()),
            -family.solar,
            family.heating,
            np.ones(size),
            np.arange(size) >= steps[:, None],
            period == np.arange(day)[:, None],
        ]
    )
    penalties = [1e-6] * (groups + 3) + [_STEP_PENALTY_DAYS * day] * len(steps)
    penalties += [_PROFILE_PENALTY * len(rows) / day] * day
    low, high = np.full(len(design), -np.inf), np.full(len(design), np.inf)
    low[: groups + 1], high[:groups] = 0, MOST_MULTIPLIER
    target = np.where(family.complete, family.power[family.parent.id] / family.capacity, np.nan)
    trust, learned = np.ones(len(rows)), design[:, rows]
    for _ in range(4):
        weighted = learned * trust
        root = np.linalg.cholesky(weighted @ learned.T + np.diag(penalties))
        theta = lsq_linear(root.T, np.linalg.solve(root, weighted @ target[rows]), (low, high), "bvls").x
        left = target[rows] - theta @ learned
        trust = 1 / (1 + (left / (3 * spread(left) + 1e-9)) ** 2)
    fitted = np.where(family.complete, theta @ design, np.nan)
    return ClosureFit(
        dict(zip(family.sums, theta[:groups].tolist(), strict=True)),
        unmetered_solar=float(theta[groups]) * family.capacity,
        heating=float(theta[groups + 1]) * family.capacity,
        fitted=fitted * family.capacity,
        residual=100 * (target - fitted),
    )
