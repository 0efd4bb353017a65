"""The energy and variogram scores, which judge an ensemble's members as whole paths.

Both compare every pair along one axis, summing over the other. The pairs are laid out as a ring, each place
against the one that is a given lag further round, so that sixteen of them fill a vector.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_offsets, real_type
from gridbench.kernels.compiling import inlined, kernel
from gridbench.kernels.lanes import LANES, lanes_of, larger, load, store, where
from gridbench.kernels.threads import in_parallel

_PATHS_PER_THREAD = 16  # fewer are not worth waking a thread for


def energy_score(
    members: ArrayLike, actual: ArrayLike, offsets: ArrayLike | None = None, threads: int | None = None
) -> np.ndarray:
    """Return each path's fair energy score, which is the fair CRPS with distances between whole paths.

    For n members x and an actual path y it is Σᵢ‖xᵢ − y‖ / n − ΣᵢΣⱼ‖xᵢ − xⱼ‖ / (2n(n − 1)).

    Args:
        members: (member, row). One with any value that is not finite is left out of that path.
        actual: (row,) in the members' unit.
        offsets: (path + 1,) where path p is rows offsets[p] to offsets[p + 1]. By default all are one path.
        threads: How many to use; every core by default.

    Returns:
        (path,) float64, with NaN where there is no row, no member, or an actual that is not finite.
    """
    return _score_paths(_energy_scores, members, actual, offsets, threads)


def variogram_score(
    members: ArrayLike, actual: ArrayLike, offsets: ArrayLike | None = None, threads: int | None = None
) -> np.ndarray:
    """Return each path's variogram score of order ½, which judges how its rows move together.

    It is ΣₛΣₜ(|yₛ − yₜ|^½ − the members' mean of |xₛ − xₜ|^½)², over every ordered pair of rows.

    Args:
        members: (member, row). One with any value that is not finite is left out of that path.
        actual: (row,) in the members' unit.
        offsets: (path + 1,) where path p is rows offsets[p] to offsets[p + 1]. By default all are one path.
        threads: How many to use; every core by default.

    Returns:
        (path,) float64, with NaN where there is no row, no member, or an actual that is not finite.
    """
    return _score_paths(_variogram_scores, members, actual, offsets, threads)


def _score_paths(
    scores_of: Callable[..., None],
    members: ArrayLike,
    actual: ArrayLike,
    offsets: ArrayLike | None,
    threads: int | None,
) -> np.ndarray:
    values = checked("members", members, real_type(members), member=None, row=None)
    observed = checked("actual", actual, np.float64, row=values.shape[1])
    edges = checked_offsets(offsets, len(observed))
    scores = np.full(len(edges) - 1, np.nan)

    def work(start: int, stop: int) -> None:
        longest = int(np.diff(edges[start : stop + 1]).max(initial=0))
        scores_of(values, observed, edges[start : stop + 1], longest, scores[start:stop])

    in_parallel(work, len(scores), _PATHS_PER_THREAD, threads)
    return scores


def _typed_root(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = values[0].type, f"llvm.sqrt.v{LANES}f{lanes.dtype.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), values
        )

    return lanes(lanes), emit


_root: Any = intrinsic(_typed_root)  # the square root of each lane


@inlined
def _whole_members(members: np.ndarray, start: int, stop: int, chosen: np.ndarray) -> int:
    """List in `chosen` the members that are finite from row `start` to `stop`, and return their count."""
    count = 0
    for member in range(len(members)):
        finite = True
        for row in range(np.uint64(start), np.uint64(stop)):
            finite &= abs(members[member, row]) < np.inf
        chosen[count] = member
        count += finite
    return count


@inlined
def _total(lanes: Any) -> float:
    """Add up the lanes. An array's own `sum` would make numba load scipy, which is slow."""
    values, total = np.empty(LANES), 0.0
    store(values, 0, lanes)
    for lane in range(LANES):
        total += values[lane]
    return total


@inlined
def _new_pairs(size: int, lag: int) -> int:
    """Return how many places of a ring begin a pair at this lag. Halfway round, each pair comes up twice."""
    return lag if 2 * lag == size else size


@inlined
def _ring_width(size: int) -> int:
    """Return the room for a ring that is written out twice, and for a vector to run past its end."""
    return -(-2 * size // LANES) * LANES + LANES


@kernel
def _energy_scores(
    members: np.ndarray, actual: np.ndarray, edges: np.ndarray, longest: int, out: np.ndarray
) -> None:
    width = _ring_width(len(members))
    rings, chosen = np.zeros(longest * width, members.dtype), np.empty(len(members), np.int64)
    places = load(np.arange(LANES), 0)
    for path in range(len(out)):
        start, size = edges[path], edges[path + 1] - edges[path]
        count = _whole_members(members, start, start + size, chosen)
        if not count or not size:
            continue
        errors = 0.0
        for place in range(count):
            squares = 0.0
            for row in range(size):
                value = members[np.uint64(chosen[place]), np.uint64(start + row)]
                rings[np.uint64(row * width + place)] = rings[np.uint64(row * width + count + place)] = value
                squares += (value - actual[np.uint64(start + row)]) ** 2
            errors += np.sqrt(squares)
        apart = lanes_of(0, np.float64)
        for lag in range(1, count // 2 + 1):
            pairs = _new_pairs(count, lag)
            for first in range(0, pairs, LANES):
                squared = lanes_of(0, members.dtype)
                for at in range(first, size * width, width):
                    step = load(rings, at) - load(rings, at + lag)
                    squared = squared + step * step
                apart = apart + where(places < pairs - first, _root(squared), 0)
        if errors < np.inf:
            out[path] = errors / count - _total(apart) / (count * max(count - 1, 1))


@kernel
def _variogram_scores(
    members: np.ndarray, actual: np.ndarray, edges: np.ndarray, longest: int, out: np.ndarray
) -> None:
    width = _ring_width(longest)
    rings, chosen = np.zeros(len(members) * width, members.dtype), np.empty(len(members), np.int64)
    observed, places = np.zeros(width), load(np.arange(LANES), 0)
    for path in range(len(out)):
        start, size = edges[path], edges[path + 1] - edges[path]
        count, finite = _whole_members(members, start, start + size, chosen), True
        for row in range(size):
            observed[row] = observed[size + row] = actual[start + row]
            finite &= abs(observed[row]) < np.inf
        if not count or not size or not finite:
            continue
        for place in range(count):
            for row in range(size):
                value = members[np.uint64(chosen[place]), np.uint64(start + row)]
                rings[np.uint64(place * width + row)] = rings[np.uint64(place * width + size + row)] = value
        squares = lanes_of(0, np.float64)
        for lag in range(1, size // 2 + 1):
            pairs = _new_pairs(size, lag)
            for first in range(0, pairs, LANES):
                roots = lanes_of(0, members.dtype)
                for at in range(first, count * width, width):
                    step = load(rings, at) - load(rings, at + lag)
                    roots = roots + _root(larger(step, step * -1))
                change = load(observed, first) - load(observed, first + lag)
                error = _root(larger(change, change * -1)) - lanes_of(roots, np.float64) / count
                squares = squares + where(places < pairs - first, error * error, 0)
        out[path] = 2 * _total(squares)
