"""Prediction from boosted trees that have been padded to a full, equal depth."""

import numpy as np

from gridbench.kernels.compiling import kernel

_TILE = 256  # rows whose inputs stay in the first-level cache while every tree visits them


@kernel
def forest_sum(
    inputs: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """(row,) the sum of every tree's leaf. inputs is (feature, row), with no NaN.

    features and thresholds are (tree, 2**depth) heaps: the root is node 1, and a row goes from node n to
    2n + (input > threshold). leaves is (tree, 2**depth).
    """
    rows, width = inputs.shape[1], np.uint64(leaves.shape[1])
    out = np.zeros(rows, np.float32)
    tile = np.zeros(len(inputs) * _TILE, np.float32)
    nodes = np.empty(_TILE, np.uint32)
    two, stride = np.uint64(2), np.uint64(_TILE)
    for start in range(0, rows, _TILE):
        count = min(_TILE, rows - start)
        total = out[start : start + count]
        for feature in range(len(inputs)):
            for i in range(count):
                tile[feature * _TILE + i] = inputs[feature, start + i]
        for tree in range(len(leaves)):
            feature_of, threshold_of, leaf = features[tree], thresholds[tree], leaves[tree]
            # Stepping all rows one level at a time has no branches, and no row waits for another.
            nodes.fill(1)
            reached = np.uint64(1)
            while reached < width:
                for row in range(np.uint64(count)):
                    node = np.uint64(nodes[row])
                    value = tile[np.uint64(feature_of[node]) * stride + np.uint64(row)]
                    nodes[row] = two * node + np.uint64(value > threshold_of[node])
                reached *= two
            for i in range(count):
                total[i] += leaf[np.uint64(nodes[i]) - width]
    return out
