"""A library of daily shapes, of which each series' profile is a non-negative mix plus a deviation."""

from dataclasses import replace

import numpy as np

from gridbench.engine.models.gam.elimination import Member
from gridbench.engine.models.least_squares import solve_non_negative

_ROUNDS = 30
_MIX_RIDGE = 1e-3  # of a shape's own weight; shapes may be nearly alike


def learn_shapes(profiles: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """(shape, column), from profiles (series, column): started from their SVD, then by alternation."""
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


def with_mix(member: Member, columns: np.ndarray, shapes: np.ndarray, pulls: np.ndarray) -> Member:
    """Add a column for each shape's share, and the penalty Σ pulls·(θ[columns] − mix·shapes)²."""
    size, count = len(member.moments), len(shapes)
    gram = np.pad(member.gram, (0, count))
    among = shapes * pulls @ shapes.T
    gram[columns, columns] += pulls
    gram[size:, columns] = -shapes * pulls
    gram[columns, size:] = gram[size:, columns].T
    gram[size:, size:] = among + np.diag(_MIX_RIDGE * among.diagonal() + 1e-9)
    return replace(
        member,
        gram=gram,
        moments=np.pad(member.moments, (0, count)),
        non_negative=np.pad(member.non_negative, (0, count), constant_values=True),
        pulls=np.pad(member.pulls, (0, count)),
        places=np.pad(member.places, (0, count)),
    )
