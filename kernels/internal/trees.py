"""Prediction from boosted trees."""

import numpy as np

from gridbench.kernels.compiling import inlined, kernel
from gridbench.kernels.lanes import LANES, lanes_of, load, store, where

_TILE = 8 * LANES  # rows whose inputs, and whose values at every split, stay in the first-level cache


@kernel
def forest_sum(
    inputs: np.ndarray, sizes: np.ndarray, splits: np.ndarray, limits: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Return (row,) the sum of the leaves that each row reaches. `inputs` is (input, row), with no NaN.

    `sizes` (tree,) counts each tree's leaves. The other arrays hold the trees end to end. `splits` is
    (split, 3): the input tested, then the children at or under the split's limit and over it. As in LightGBM,
    a child is a later split of the same tree, or ~k for its leaf k.

    Every row is taken through every split, from the leaves up. That is more work than following each row's
    path, but it is all done in vectors.
    """
    rows, most = inputs.shape[1], 1
    for size in sizes:
        most = max(most, size)
    out, tile = np.zeros(rows + _TILE, np.float32), np.zeros(len(inputs) * _TILE, np.float32)
    # A tile of values for each split of the tree in hand, then one vector for each leaf of the forest.
    values = np.zeros(most * _TILE + len(leaves) * LANES, np.float32)
    for leaf in range(len(leaves)):
        store(values, most * _TILE + leaf * LANES, lanes_of(leaves[leaf], np.float32))
    for start in range(0, rows, _TILE):
        for feature in range(len(inputs)):
            for i in range(np.uint64(min(_TILE, rows - start))):
                tile[np.uint64(feature * _TILE) + i] = inputs[feature, np.uint64(start) + i]
        first = 0
        for tree in range(len(sizes)):
            first_leaf = most * _TILE + (first + tree) * LANES
            for split in range(sizes[tree] - 2, -1, -1):
                at = np.uint64(first + split)
                given, limit = splits[at, 0] * _TILE, lanes_of(limits[at], np.float32)
                low, low_step = _locate(splits[at, 1], first_leaf)
                high, high_step = _locate(splits[at, 2], first_leaf)
                for i in range(_TILE // LANES):
                    over = load(tile, given + i * LANES) > limit
                    value = where(over, load(values, high + i * high_step), load(values, low + i * low_step))
                    store(values, split * _TILE + i * LANES, value)
            root, step = _locate(0 if sizes[tree] > 1 else -1, first_leaf)
            for i in range(_TILE // LANES):
                store(out, start + i * LANES, load(out, start + i * LANES) + load(values, root + i * step))
            first += sizes[tree] - 1
    return out[:rows]


@inlined
def _locate(child: int, leaves: int) -> tuple[int, int]:
    """Return where a child's values begin, and the step from one vector of rows to the next."""
    return (child * _TILE if child >= 0 else leaves + ~child * LANES), LANES * (child >= 0)
