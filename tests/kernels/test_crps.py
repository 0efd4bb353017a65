import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.kernels import fair_crps
from tests.twins import ensembles, slow_fair_crps


@settings(max_examples=150)
@given(ensembles(), st.integers(0, 99))
def test_agrees_with_its_twin(members, seed):
    random = np.random.default_rng(seed)
    actual = random.normal(size=members.shape[1])
    actual[random.random(len(actual)) < 0.1] = random.choice([np.nan, np.inf, -np.inf, 1.5])
    np.testing.assert_allclose(fair_crps(members, actual), slow_fair_crps(members, actual), 1e-10, 1e-10)


@pytest.mark.parametrize("size", [2, 51])
def test_a_calibrated_gaussian_scores_the_same_at_any_ensemble_size(size):
    draws = np.random.default_rng(0).normal(size=(size + 1, 100_000))
    assert fair_crps(draws[1:], draws[0]).mean() == pytest.approx(1 / np.sqrt(np.pi), abs=0.005)


def test_float32_far_from_zero_keeps_its_precision_at_any_thread_count():
    draws = (1e6 + np.random.default_rng(0).normal(size=(52, 2100))).astype(np.float32)
    scores = fair_crps(draws[1:], draws[0], threads=1)
    np.testing.assert_allclose(scores, slow_fair_crps(draws[1:], draws[0]), 1e-12)
    np.testing.assert_array_equal(fair_crps(draws[1:], draws[0], threads=2), scores)


def test_refuses_actuals_of_another_length():
    with pytest.raises(ValueError, match=r"actual must have shape \(row=3\)"):
        fair_crps(np.zeros((5, 3)), np.zeros(5))
