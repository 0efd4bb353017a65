"""Least squares with sign limits, from the normal equations.

scipy's `nnls` takes seven times as long on the GAM's problems, and cannot start from a guess.
"""

import numpy as np

from gridbench.kernels.internal.regression import (
    eliminate,
    gather_system,
    mirror_lower,
    pivot_non_negative,
    substitute,
)


def solve_bounded(gram: np.ndarray, moments: np.ndarray, non_negative: np.ndarray) -> np.ndarray:
    """Minimise θᵀGθ − 2θᵀm with the marked θ ≥ 0. G is positive definite."""
    # Eliminating the free columns once leaves a small problem to iterate on. Most meet few others, so taking
    # the sparsest first leaves most of the work as zeros to skip.
    order = np.lexsort(((gram != 0).view(np.uint8).sum(axis=1, dtype=np.uint32), non_negative))
    free = len(order) - int(non_negative.sum())
    system = gather_system(*_plain(gram, moments), order)
    eliminate(system, free)
    reduced, ordered = system[free:, free:-1].T.copy(), np.empty(len(order))
    mirror_lower(reduced)
    ordered[free:] = solve_non_negative(reduced, system[free:, -1])
    substitute(system, free, ordered)
    return ordered[np.argsort(order)]


def solve_non_negative(gram: np.ndarray, moments: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
    """Minimise the same with every θ ≥ 0. `guess` marks those that are expected to be positive."""
    positive = np.ones(len(moments), bool) if guess is None else guess.copy()
    return pivot_non_negative(*_plain(gram, moments), positive).clip(0)


def solve_within(
    gram: np.ndarray, moments: np.ndarray, low: np.ndarray, high: np.ndarray | float
) -> np.ndarray:
    """Minimise the same with low ≤ θ ≤ high. Raises ArithmeticError if the solver does not converge."""
    from scipy.optimize import lsq_linear

    root = np.linalg.cholesky(gram)
    solution = lsq_linear(root.T, np.linalg.solve(root, moments), (low, high), "bvls")
    if not solution.success:
        raise ArithmeticError(f"bounded least squares did not converge ({solution.message})")
    return np.asarray(solution.x)


def _plain(gram: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the arrays one layout, so that the kernels compile once."""
    return np.require(gram, np.float64, ["C", "W"]), np.require(moments, np.float64, ["C", "W"])
