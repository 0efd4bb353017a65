"""For meters that read only the size of a flow: recovering its sign, and the quantiles of its size."""

import numpy as np

from gridbench.kernels.compiling import kernel

_DEGREES = 4  # of freedom of the Student noise; fewer make a sudden jump less of a reason to change sign


@kernel
def likeliest_signs(
    sizes: np.ndarray, expected: np.ndarray, spread: np.ndarray, persistence: float, firm: int
) -> np.ndarray:
    """Return (period,) ±1, so that sign × size − expected is the likeliest AR(1) path with Student noise.

    The arrays are (period,), in one unit. Signs before the period `firm` are chosen together, by the Viterbi
    algorithm. Each later one uses nothing after its own period. A period with no `spread` is an import.
    """
    signs, came_from = np.ones(len(sizes)), np.zeros((len(sizes), 2), np.uint8)
    costs, errors, fresh = np.zeros(2), np.zeros(2), np.zeros(2)
    for at in range(len(sizes)):
        imported, exported = sizes[at] - expected[at], -sizes[at] - expected[at]
        known = abs(imported) < np.inf
        if known and spread[at] > 0:
            for state, error in enumerate((imported, exported)):
                stay = costs[0] + np.log1p(((error - persistence * errors[0]) / spread[at]) ** 2 / _DEGREES)
                turn = costs[1] + np.log1p(((error - persistence * errors[1]) / spread[at]) ** 2 / _DEGREES)
                came_from[at, state], fresh[state] = turn < stay, min(stay, turn)
            costs[0], costs[1] = fresh[0], fresh[1]
        else:
            came_from[at, 0] = costs[1] < costs[0]
            costs[0], costs[1] = 0.0, np.inf
        errors[0], errors[1] = (imported, exported) if known else (0.0, 0.0)
        signs[at] = -1.0 if costs[1] < costs[0] else 1.0
    for at in range(min(firm, len(sizes)) - 1, 0, -1):
        signs[at - 1] = -1.0 if came_from[at, int(signs[at] < 0)] else 1.0
    return signs


@kernel
def _share_below(knots: np.ndarray, shares: np.ndarray, value: float) -> float:
    """Evaluate the piecewise-linear distribution function at `value`."""
    for at in range(len(knots)):
        if value < knots[at]:
            if at == 0:
                return 0.0
            slope = (shares[at] - shares[at - 1]) / (knots[at] - knots[at - 1])
            return shares[at - 1] + slope * (value - knots[at - 1])
    return 1.0


@kernel
def folded_quantiles(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return (knot − 2, row): the quantiles of |X| at the levels shares[1:-1].

    X's distribution function is linear between `knots` (knot, row), where it takes the values `shares`
    (knot,), which run from 0 to 1.
    """
    count = len(shares)
    out = np.empty((count - 2, knots.shape[1]), np.float32)
    own = np.empty(count)
    for row in range(knots.shape[1]):
        if not knots[0, row] < 0:
            for level in range(count - 2):
                out[level, row] = knots[level + 1, row]
            continue
        up = 0
        for at in range(count):
            own[at] = knots[at, row]
            up += own[at] < 0
        # P(|X| ≤ size) is linear between the knots' sizes, which are met by walking out from zero.
        down, level, last_size, last_share = up - 1, 0, 0.0, 0.0
        while level < count - 2:
            if up == count or (down >= 0 and -own[down] < own[up]):
                size, down = -own[down], down - 1
            else:
                size, up = own[up], up + 1
            share = _share_below(own, shares, size) - _share_below(own, shares, -size)
            if down < 0 and up == count:
                share = 1.0
            while level < count - 2 and shares[level + 1] <= share:
                part = (shares[level + 1] - last_share) / (share - last_share)
                out[level, row] = last_size + part * (size - last_size)
                level += 1
            last_size, last_share = size, share
    return out
