import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.engine.core.levels import cell_widths
from gridbench.kernels import pass_through
from tests.twins import LEVELS, ensembles, level_sets, slow_pass_through

WEIGHTS = cell_widths(LEVELS)


@settings(max_examples=300)
@given(ensembles(), level_sets, st.integers(1, 24), st.integers(0, 99), st.booleans(), st.booleans())
def test_equals_its_twin_exactly(responses, levels, size, seed, rising, tied):
    random = np.random.default_rng(seed)
    offsets = random.normal(size=(size, responses.shape[1])).astype(responses.dtype)
    offsets = offsets.round() if tied else offsets
    offsets = np.sort(offsets, axis=0) if rising else offsets
    offsets[random.random(offsets.shape) < 0.005] = random.choice([np.nan, np.inf, -np.inf])
    weights = random.integers(0, 4, size) + (np.arange(size) == seed % size)
    weights = weights / weights.sum()
    expected = slow_pass_through(responses, offsets, weights, levels)
    np.testing.assert_array_equal(pass_through(responses, offsets, weights, levels), expected, strict=True)


@pytest.mark.parametrize("spread", [1e-7, 0.05, 1, 30, 1e38])
@pytest.mark.parametrize("members", [20, 51])  # with 20, cumulative weights often equal a level
def test_standard_band_at_any_spread_and_thread_count(spread, members):
    random = np.random.default_rng(1)
    responses = (spread * random.uniform(-3, 3, (members, 2100))).astype(np.float32)
    offsets = np.sort(random.uniform(-1, 1, (11, 2100)) * max(spread, 1), axis=0).astype(np.float32)
    expected = slow_pass_through(responses, offsets, WEIGHTS, LEVELS)
    for threads in (1, 2):
        np.testing.assert_array_equal(pass_through(responses, offsets, WEIGHTS, LEVELS, threads), expected)


def test_equal_members_only_shift_the_band():
    offsets = np.sort(np.random.default_rng(0).normal(size=(11, 40)), axis=0)
    np.testing.assert_array_equal(pass_through(np.full((51, 40), 2.0), offsets, WEIGHTS, LEVELS), offsets + 2)


def test_a_level_met_exactly_takes_the_lower_atom():
    quantiles = pass_through([[0], [10]], [[0], [1]], [0.5, 0.5], [0.25, 0.2501, 0.5, 0.75, 1])
    assert quantiles[:, 0].tolist() == [0, 1, 1, 10, 11]


def test_weights_that_fall_just_short_of_the_level_give_the_highest_atom():
    assert pass_through([[0], [10]], [[0], [1]], [0.5, 0.4999999], [1]).item() == 11


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offsets": np.zeros((2, 4))}, r"offsets must have shape \(offset, row=3\)"),
        ({"weights": [1.0]}, "weights must have shape"),
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"levels": [50]}, "between 0 and 1"),
        ({"levels": [np.nan]}, "between 0 and 1"),
    ],
)
def test_refuses_arguments_that_do_not_fit(change, message):
    good = {"offsets": np.zeros((2, 3)), "weights": [0.5, 0.5], "levels": [0.5]}
    with pytest.raises(ValueError, match=message):
        pass_through(np.zeros((5, 3)), **good | change)
