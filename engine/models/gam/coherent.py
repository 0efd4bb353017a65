"""GAMs for a supply point's children, fitted together under a penalty for not adding up to its reading.

It minimises Σ (each child's own loss)/σ_c² + weight·‖parent + generators − Σ children − remainder‖²/σ².
Each σ is that row's residual under separate fits. The remainder is a level that may step each month.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Fit, TooLittleHistory
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.clock import MINUTE, month_number
from gridbench.engine.models.children import child_flows, children_of, reporting
from gridbench.engine.models.gam.model import GAM, NormalEquations
from gridbench.engine.models.least_squares import solve_bounded
from gridbench.engine.models.signs import signed

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEWEST_DAYS = 14  # of the parent's readings
_MOST_ITERATIONS = 200
_MOST_PASSES = 4  # at settling which sign limits bind


@dataclass(frozen=True)
class _Child:
    equations: NormalEquations
    rows: "csr_array"  # (position, parameter) over the parent's span; NaN where weather is missing
    theta: np.ndarray  # its separate fit
    variance: float


class CoherentGAM(GAM):
    """A GAM fitted jointly with its siblings, or alone if there is no metered parent or the weight is 0."""

    weight: float = Field(default=0.1, ge=0)  #: On the parent's balance. Tune it with a limit on harm.
    #: A step in the remainder costs as much as a residual of its size that lasts this long.
    step_days: float = Field(default=30, gt=0)

    def fit(self, view: View) -> Fit:
        parent, own = view.meter.parent_id, view.meter.id
        if (
            self.weight
            and view.meter.kind != "generator"
            and parent is not None
            and parent in view.fleet.meters
        ):
            thetas = self._fit_children(view.fleet, parent)
            if own in thetas:
                return self.fit_from(view, thetas[own])
        return super().fit(view)

    def child_multipliers(self, parent: View, names: Sequence[str], start: int) -> dict[str, float]:
        """Return how much of each child's flow reaches the parent's meter, over its readings from `start`."""
        return dict.fromkeys(names, 1.0)

    def _child(self, view: View, start: int) -> _Child:
        from scipy.sparse import csr_array, hstack

        equations, design = self.normal_equations(view), self.design(view)
        columns, values = design.training_rows(view, start, view.cutoff)
        pointers = np.arange(0, values.size + 1, len(values))
        rows = csr_array(
            (values.T.ravel().astype(np.float64), columns.T.ravel(), pointers), (len(values.T), design.size)
        )
        rows.eliminate_zeros()
        before = np.arange(start, view.cutoff)[:, None] < [stop for _, stop, _ in self.months(view)[:-1]]
        steps = [csr_array(before * rows[:, [column]].toarray()) for column, _ in self.drifting(design)]
        rows = hstack([rows, *steps], "csr")
        theta = solve_bounded(equations.gram, equations.moments, equations.non_negative)
        errors = view.training_power(start, view.cutoff) - rows @ theta
        return _Child(equations, rows, theta, _mean_square(errors))

    @cached
    def _fit_children(self, fleet: FleetView, parent_id: str) -> dict[str, np.ndarray]:
        """Return each child's parameters, or none if they cannot be fitted together."""
        parent = signed(fleet[parent_id])
        names = children_of(parent)
        if reporting(parent, names) != names:  # an absent child would be put down to the others
            return {}
        generators = [name for name in names if fleet[name].meter.kind == "generator"]
        below = {name: signed(fleet[name]) for name in names if name not in generators}
        start = max(
            parent.cutoff - self.window // parent.grid.step, parent.start, *(v.start for v in below.values())
        )
        if parent.cutoff - start < _FEWEST_DAYS * parent.grid.per_day:
            return {}
        try:
            children = [self._child(view, start) for view in below.values()]
        except TooLittleHistory:
            return {}
        target = parent.training_power(start, parent.cutoff).astype(np.float64)
        shares = self.child_multipliers(parent, names, start)
        flows = child_flows(parent, generators, start, parent.cutoff)
        target -= sum(shares[name] * flow for name, flow in zip(generators, flows, strict=True))
        seen = np.flatnonzero(np.isfinite(target + sum(child.rows @ child.theta for child in children)))
        if len(seen) < _FEWEST_DAYS * parent.grid.per_day:
            return {}
        times = parent.grid.time(start + seen)
        weights = 0.5 ** ((times[-1] - times) / (self.half_life or np.inf)) * parent.grid.step / (30 * MINUTE)
        children = [
            replace(child, rows=shares[name] * child.rows[seen])
            for name, child in zip(below, children, strict=True)
        ]
        without_level = _level_remover(month_number(times), weights, self.step_days * 48)
        left = without_level(target[seen] - sum(child.rows @ child.theta for child in children))
        scaled = weights * self.weight / _mean_square(left)
        thetas = _solve_jointly(children, target[seen], lambda residual: scaled * without_level(residual))
        return {
            name: theta[: self.design(view).size]
            for (name, view), theta in zip(below.items(), thetas, strict=True)
        }


def _mean_square(errors: np.ndarray) -> float:
    return float(np.nansum(errors**2) / max(np.isfinite(errors).sum(), 1)) + 1e-12


def _level_remover(
    months: np.ndarray, weights: np.ndarray, price: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Make a function that subtracts the best level for each month, if a step costs `price` × its square."""
    month = months - months[0]
    steps = np.diff(np.eye(month[-1] + 1), axis=0)
    solver = np.linalg.inv(np.diag(np.bincount(month, weights)) + price * steps.T @ steps)
    return lambda values: values - (solver @ np.bincount(month, weights * values))[month]


def _solve_jointly(
    children: list[_Child], target: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """Solve by conjugate gradients, preconditioned by the separate fits, without forming the joint matrix."""
    from scipy.sparse import hstack
    from scipy.sparse.linalg import LinearOperator, cg

    rows = hstack([child.rows for child in children], "csr")
    grams = [child.equations.gram / child.variance for child in children]
    cuts = np.cumsum([len(gram) for gram in grams])[:-1]
    moments = np.concatenate([c.equations.moments / c.variance for c in children]) + rows.T @ weigh(target)
    limited = np.concatenate([child.equations.non_negative for child in children])
    theta = np.concatenate([child.theta for child in children])

    def blockwise(blocks: list[np.ndarray], vector: np.ndarray) -> np.ndarray:
        return np.concatenate([b @ part for b, part in zip(blocks, np.split(vector, cuts), strict=True)])

    def product(vector: np.ndarray) -> np.ndarray:
        return blockwise(grams, vector) + rows.T @ weigh(rows @ vector)

    def solved(free: np.ndarray) -> np.ndarray:
        masks = [np.outer(part, part) for part in np.split(free, cuts)]
        inverses = [
            np.linalg.inv(np.where(mask, gram, np.eye(len(gram)))) * mask
            for gram, mask in zip(grams, masks, strict=True)
        ]
        shape = len(free), len(free)
        return cg(
            LinearOperator(shape, lambda vector: free * product(vector), dtype=float),
            free * moments,
            free * theta,
            rtol=1e-7,
            maxiter=_MOST_ITERATIONS,
            M=LinearOperator(shape, lambda vector: blockwise(inverses, vector), dtype=float),
        )[0]

    free = ~limited | (theta > 0)
    for _ in range(_MOST_PASSES):
        theta = solved(free)
        before, free = free, ~limited | np.where(free, theta > 0, product(theta) < moments)
        if np.array_equal(before, free):
            return np.split(theta, cuts)
    # Only binding more limits from here on, so that this ends with all of them met.
    free = before
    while (wrong := limited & (theta < 0)).any():
        free = free & ~wrong
        theta = solved(free)
    return np.split(theta, cuts)
