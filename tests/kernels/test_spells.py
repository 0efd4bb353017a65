import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t as student

from gridbench.kernels.internal.spells import (
    SPLIT_PRICE,
    TAILS,
    edge_scores,
    peaks,
    weigh_spells,
    window_means,
)

SIZE = 40
WINDOWS = np.array([(1, 1), (2, 4), (7, 7)])


def case(seed):
    """The kernels' arguments, the shape, and the whole filter as a matrix."""
    random = np.random.default_rng(seed)
    present = random.random(SIZE) > 0.1
    shape, precision = random.uniform(0.5, 2, (2, SIZE)) * present
    weights = random.uniform(-0.2, 0.4, (4, len(WINDOWS)))
    matrix = np.eye(SIZE)
    for at in range(SIZE):
        for (near, far), weight in zip(WINDOWS, weights[at % 4], strict=True):
            for lag in range(near, min(far, at) + 1):
                matrix[at, at - lag] -= weight
    innovations = 3 * random.normal(size=SIZE) * present
    arguments = (np.append(0, shape.cumsum()), WINDOWS, weights, innovations, precision)
    return arguments, shape, precision[:, None] * matrix


@given(st.integers(0, 1000))
def test_edge_scores_match_the_filter_as_a_matrix(seed):
    arguments, shape, matrix = case(seed)
    scores = edge_scores(*arguments, 5)
    for start in range(SIZE):
        marks = (matrix @ (shape * (np.arange(SIZE) >= start)))[start : start + 5]
        score = marks @ arguments[3][start : start + 5] / np.linalg.norm(marks) if shape[start] else 0
        assert scores[start] == pytest.approx(score, abs=1e-9)


@given(st.integers(0, 1000), st.integers(0, 20), st.integers(4, 20))
def test_evidence_matches_the_filter_as_a_matrix(seed, start, length):
    arguments, shape, matrix = case(seed)
    innovations, stop, at = arguments[3], start + length, np.arange(SIZE)
    marks = matrix @ (shape * ((at >= start) & (at < stop))) * (at < stop + 6)
    multiple = marks @ innovations / (marks @ marks)
    for _ in range(2):
        trust = marks / (TAILS + (innovations - multiple * marks) ** 2)
        multiple = trust @ innovations / (trust @ marks)
    left = innovations - multiple * marks
    gains = student.logpdf(left, TAILS) - student.logpdf(innovations, TAILS)
    parts = [part.sum() for part in np.split(gains, [start + 2, stop, stop + 2])]
    for part, corner, inwards in ((0, start, 0.5), (2, stop, -0.5)):
        splits = [0]
        for period, change in ((corner - 1, inwards), (corner, -inwards)):
            if period >= 0 and corner < SIZE:
                moved = left - multiple * change * matrix[:, period] * shape[period]
                gain = student.logpdf(moved, TAILS) - student.logpdf(left, TAILS)
                splits.append(gain[: corner + 2].sum() - SPLIT_PRICE)
        parts[part] += max(splits)
    weighed = weigh_spells(*arguments, np.array([[start, stop]]), 2, 6)
    np.testing.assert_allclose(weighed[0], [multiple, *parts], atol=1e-8)


@given(st.integers(0, 99), st.integers(-9, 9), st.integers(0, 9), st.integers(1, 4))
def test_window_means_skip_what_is_missing(seed, first, width, least):
    random = np.random.default_rng(seed)
    values = np.where(random.random((12, 2)) < 0.3, np.nan, random.normal(size=(12, 2)))
    for (row, column), mean in np.ndenumerate(window_means(values, first, first + width, float(least))):
        near = [v for at, v in enumerate(values[:, column]) if 0 <= at - row - first <= width and v == v]
        assert mean == pytest.approx(np.mean(near) if len(near) >= least else np.nan, nan_ok=True)


@given(st.integers(0, 99), st.integers(0, 4))
def test_a_peak_is_allowed_and_unbeaten_nearby(seed, reach):
    random = np.random.default_rng(seed)
    scores, allowed = random.integers(5, size=SIZE).astype(float), random.random(SIZE) < 0.7
    highest = [scores[max(at - reach, 0) : at + reach + 1].max() for at in range(SIZE)]
    np.testing.assert_array_equal(peaks(scores, allowed, reach), allowed & (scores == highest))
