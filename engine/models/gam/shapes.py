"""A library of daily shapes, of which each series' profile is a non-negative mix plus a deviation."""

from dataclasses import replace

import numpy as np

from gridbench.engine.models.gam.elimination import SeriesEquations
from gridbench.engine.models.least_squares import solve_non_negative

_ROUNDS = 30
_MIX_RIDGE = 1e-3  # of a shape's own weight; shapes may be nearly alike


def learn_shapes(profiles: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Learn (shape, column) from (series, column) profiles, by alternating least squares from their SVD."""
    rooted = profiles * np.sqrt(weights)[:, None]
    axes = np.linalg.svd(rooted, full_matrices=False)[2][:count]
    scores = profiles @ axes.T
    # The series at the edges of the leading subspace come nearest to holding the rest in their cone.
    rest, edges = scores.copy(), []
    for _ in axes:
        edges.append(int(np.argmax((rest**2).sum(axis=1) * weights)))
        edge = rest[edges[-1]]
        rest = rest - np.outer(rest @ edge, edge) / (edge @ edge + 1e-30)
    shapes, steady = scores[edges] @ axes, 1e-9 * np.eye(len(axes))
    for _ in range(_ROUNDS):
        gram = shapes @ shapes.T + steady
        mixes = np.array([solve_non_negative(gram, shapes @ profile) for profile in rooted])
        shapes = np.linalg.solve(mixes.T @ mixes + steady, mixes.T @ rooted)
    return shapes


def with_mix(
    series: SeriesEquations, columns: np.ndarray, shapes: np.ndarray, pulls: np.ndarray
) -> SeriesEquations:
    """Add a column for each shape's share, and the penalty Σ pulls·(θ[columns] − mix·shapes)²."""
    size, count = len(series.moments), len(shapes)
    gram = np.pad(series.gram, (0, count))
    among = shapes * pulls @ shapes.T
    gram[columns, columns] += pulls
    gram[size:, columns] = -shapes * pulls
    gram[columns, size:] = gram[size:, columns].T
    gram[size:, size:] = among + np.diag(_MIX_RIDGE * among.diagonal() + 1e-9)
    return replace(
        series,
        gram=gram,
        moments=np.pad(series.moments, (0, count)),
        non_negative=np.pad(series.non_negative, (0, count), constant_values=True),
        pulls=np.pad(series.pulls, (0, count)),
        places=np.pad(series.places, (0, count)),
    )
