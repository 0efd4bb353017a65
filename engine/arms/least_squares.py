"""Least squares with sign limits, from the normal equations."""

import numpy as np

from gridbench.kernels.regression import eliminate, substitute


def solve_bounded(gram: np.ndarray, moments: np.ndarray, non_negative: np.ndarray) -> np.ndarray:
    """Minimise θᵀGθ − 2θᵀm with the marked θ ≥ 0. G is positive definite."""
    # Eliminating the free columns once leaves a small problem to iterate on. Most meet few others, so taking
    # the sparsest first leaves most of the work as zeros to skip.
    order = np.lexsort((np.count_nonzero(gram, axis=1), non_negative))
    free = len(order) - int(non_negative.sum())
    system = np.column_stack((gram.take(order, 0).take(order, 1), moments[order]))
    eliminate(system, free)
    reduced, ordered = system[free:, free:-1], np.empty(len(order))
    ordered[free:] = solve_non_negative(np.triu(reduced) + np.triu(reduced, 1).T, system[free:, -1])
    substitute(system, free, ordered)
    return ordered[np.argsort(order)]


def solve_non_negative(gram: np.ndarray, moments: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
    """Block principal pivoting (Júdice and Pires). scipy's solver takes longer to import than this to run."""
    size = len(moments)
    positive, theta = np.ones(size, bool) if guess is None else guess.copy(), np.zeros(size)
    fewest, chances = size + 1, 3
    tolerance = 1e-11 * np.abs(moments).max(initial=0)
    for _ in range(20 * size):
        theta = np.zeros(size)
        theta[positive] = np.linalg.solve(gram[positive][:, positive], moments[positive])
        wrong = np.flatnonzero(np.where(positive, theta < 0, gram @ theta - moments < -tolerance))
        if not len(wrong):
            break
        fewest, chances = (len(wrong), 3) if len(wrong) < fewest else (fewest, chances - 1)
        # Swapping whole blocks can cycle; swapping one column cannot.
        positive[wrong if chances >= 0 else wrong[-1:]] ^= True
    return theta.clip(0)
