"""Hashes of many stretches of an array at once, for the keys of stored sums."""

import numpy as np

from gridbench.kernels.compiling import inlined, kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)  # This and the constants of `_mix` are SplitMix64's.


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def hash_segments(values: np.ndarray, segments: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Fold each segment's labels and values into the hash of its group, in order.

    `values` and `out` (group,) are uint64. `segments` is (3, segment) int64: the first index, the length and
    the group. `labels` is (label, segment) int64.
    """
    for segment in range(segments.shape[1]):
        start, size, group = np.uint64(segments[0, segment]), segments[1, segment], segments[2, segment]
        total = np.uint64(size)
        for i in range(np.uint64(size)):
            total += _mix(values[start + i] + (i + np.uint64(1)) * _ODD)
        for label in range(len(labels)):
            total = _mix(total + _ODD) ^ np.uint64(labels[label, segment])
        out[group] = _mix(out[group] + _ODD) + _mix(total)
