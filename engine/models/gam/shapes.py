"""A library of daily shapes, of which each series' profile is a non-negative mix plus a deviation."""

from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.models.gam.elimination import SeriesEquations
from gridbench.engine.models.least_squares import solve_non_negative
from gridbench.engine.study.calendar import hour_band

_ROUNDS = 30
_MIX_RIDGE = 1e-3  # of a shape's own weight; shapes may be nearly alike


@dataclass(frozen=True)
class Library:
    """A pool's shapes, and one series' mix of them."""

    shapes: np.ndarray  # (shape, column): each period of a working day, then what a rest day adds to it
    mix: np.ndarray  # (shape,)


def within_bands(shapes: np.ndarray) -> np.ndarray:
    """Remove each hour band's mean from the working day. Each series has its own, which no shape decides."""
    working, added = np.split(shapes, 2, axis=1)
    band = hour_band(np.arange(working.shape[1]) * 1440 // working.shape[1])
    together = band[:, None] == band
    return np.hstack((working - working @ together / together.sum(axis=0), added))


def shares_of(mixes: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Turn (series, shape) mixes into shares of 1, which do not depend on how each shape is scaled."""
    sizes = mixes * np.linalg.norm(shapes, axis=1)
    return sizes / sizes.sum(axis=1, keepdims=True).clip(1e-12)


def matched(shapes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each shape with a different one of `others`. Return its index, and their correlation about 0.

    A shape that is left without a partner has the index 0 and the correlation 0.
    """
    from scipy.optimize import linear_sum_assignment

    one, other = (each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-12) for each in (shapes, others))
    order, likeness = np.zeros(len(one), int), np.zeros(len(one))
    paired, partners = linear_sum_assignment(one @ other.T, maximize=True)
    order[paired], likeness[paired] = partners, (one[paired] * other[partners]).sum(axis=1)
    return order, likeness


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
