import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.kernels import block_bootstrap
from tests.twins import level_sets, slow_block_bootstrap


@settings(max_examples=100)
@given(st.integers(0, 20), st.integers(1, 30), st.integers(1, 400), level_sets, st.integers(0, 99))
def test_agrees_with_its_twin(contrasts, blocks, replicates, probabilities, seed):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 50, (contrasts, blocks))
    counts[random.random(counts.shape) < random.choice([0, 0.5, 0.9])] = 0
    sums = random.normal(size=counts.shape) * counts
    sums[random.random(counts.shape) < 0.01] = random.choice([np.nan, np.inf])
    limits = block_bootstrap(sums, counts, probabilities, replicates, seed)
    expected = slow_block_bootstrap(sums, counts, probabilities, replicates, seed)
    np.testing.assert_allclose(limits, expected, rtol=0, atol=1e-13)


def test_is_identical_to_its_twin_when_sums_are_exact():
    random = np.random.default_rng(0)
    sums, counts = random.integers(-999, 999, (9, 13)), random.integers(1, 99, (9, 13))
    probabilities = [0, 0.025, 0.5, 0.975, 1]  # whole ranks of 20,001 replicates
    expected = slow_block_bootstrap(sums, counts, probabilities, 20001, 0)
    np.testing.assert_array_equal(block_bootstrap(sums, counts, probabilities, 20001), expected)


def test_a_contrast_depends_on_neither_the_others_nor_threads():
    sums, counts = np.random.default_rng(0).uniform(1, 2, (2, 21, 13))
    whole = block_bootstrap(sums, counts, [0.025, 0.975], threads=1)
    np.testing.assert_array_equal(block_bootstrap(sums[3:], counts[3:], [0.025, 0.975], threads=2), whole[3:])
    assert (block_bootstrap(sums, counts, [0.025, 0.975], seed=1) != whole).all()


def test_identical_arms_give_zero_and_no_blocks_give_nan():
    assert block_bootstrap(np.zeros((1, 5)), np.ones((1, 5)), [0.025, 0.975]).tolist() == [[0, 0]]
    assert np.isnan(block_bootstrap(np.zeros((1, 0)), np.zeros((1, 0)), [0.5])).all()


@pytest.mark.parametrize(
    ("counts", "replicates", "message"),
    [([[1, 1, 1]], 9, "counts must have shape"), ([[1, -1]], 9, "negative"), ([[1, 1]], 0, "at least 1")],
)
def test_refuses_arguments_that_do_not_fit(counts, replicates, message):
    with pytest.raises(ValueError, match=message):
        block_bootstrap([[1, 2]], counts, [0.5], replicates)


def test_rare_misses_of_the_bracket_still_give_the_exact_quantile():
    """About one bracket in 400 misses, and there are 3,000 here."""
    random = np.random.default_rng(0)
    sums, counts = random.normal(size=(100, 9)), random.integers(0, 3, (100, 9))
    probabilities = np.linspace(0, 1, 30)
    expected = slow_block_bootstrap(sums, counts, probabilities, 20000, 0)
    np.testing.assert_allclose(block_bootstrap(sums, counts, probabilities), expected, rtol=0, atol=1e-13)
