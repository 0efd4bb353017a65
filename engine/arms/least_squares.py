"""Least squares with sign limits, from the normal equations."""

import numpy as np


def solve_bounded(gram: np.ndarray, moments: np.ndarray, non_negative: np.ndarray) -> np.ndarray:
    """Minimise θᵀGθ − 2θᵀm with the marked θ ≥ 0. G is positive definite."""
    free, limited = np.flatnonzero(~non_negative), np.flatnonzero(non_negative)
    # Eliminating the free columns once leaves a small problem to iterate on.
    cross = gram[np.ix_(free, limited)]
    solved = np.linalg.solve(gram[np.ix_(free, free)], np.column_stack((cross, moments[free])))
    reduced = cross.T @ solved
    theta = np.empty(len(moments))
    theta[limited] = solve_non_negative(
        gram[np.ix_(limited, limited)] - reduced[:, :-1], moments[limited] - reduced[:, -1]
    )
    theta[free] = solved[:, -1] - solved[:, :-1] @ theta[limited]
    return theta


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
