"""The kernels that arrange and hash rows, beside slow and obvious twins."""

import numpy as np
import pytest

from gridbench.kernels.arranging import put_rows, sorted_places, take_rows
from gridbench.kernels.internal.hashing import hash_segments

WORD = 2**64


@pytest.mark.parametrize("rows", [0, 1, 700])
def test_rows_are_sorted_put_and_taken_as_by_indexing(rows):
    random = np.random.default_rng(rows)
    keys, values = (
        random.integers(9, size=rows, dtype=np.int32),
        random.integers(99, size=(3, rows), dtype="u4"),
    )
    counts, order = np.bincount(keys, minlength=9), np.argsort(keys, kind="stable")
    places = sorted_places(keys, np.cumsum(counts) - counts)
    records, taken = np.zeros((rows, 5), "u4"), np.empty_like(values)
    put_rows(values, places, records, 1)
    take_rows(values, order, taken)
    assert (values[:, order] == records[:, 1:4].T).all() and not records[:, [0, 4]].any()
    assert (taken == values[:, order]).all()


def mix(bits):
    bits %= WORD
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
    return bits ^ bits >> 31


def test_segments_hash_as_in_plain_python():
    random, odd = np.random.default_rng(0), 0x9E3779B97F4A7C15
    values, labels = random.normal(size=99).view(np.uint64), random.integers(-9, 9, size=(2, 30))
    segments = random.integers([[50], [40], [3]], size=(3, 30))
    found, expected = np.zeros(3, np.uint64), [0, 0, 0]
    hash_segments(values, segments, labels, found)
    for (start, size, group), own in zip(segments.T.tolist(), labels.T.tolist(), strict=True):
        total = size + sum(mix(int(values[start + i]) + (i + 1) * odd) for i in range(size))
        for label in own:
            total = mix(total + odd) ^ label % WORD
        expected[group] = (mix(expected[group] + odd) + mix(total)) % WORD
    assert found.tolist() == expected
