import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from gridbench.engine.models.boosted import forest
from gridbench.engine.models.least_squares import solve_bounded


@given(st.integers(0, 9999), st.integers(1, 25), st.floats(0, 1))
def test_bounded_least_squares_agrees_with_scipy(seed, columns, share_limited):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(60, columns)) + rng.normal(size=(60, 1)) * 3, rng.normal(size=60)
    limited = rng.random(columns) < share_limited
    expected = lsq_linear(design, target, (np.where(limited, 0, -np.inf), np.inf), method="bvls", tol=1e-13).x
    np.testing.assert_allclose(
        solve_bounded(design.T @ design, design.T @ target, limited), expected, atol=1e-8
    )


@pytest.mark.parametrize("category", [None, 0, 37, -1])
@pytest.mark.parametrize("signal", [0, 1])
def test_our_trees_predict_as_lightgbm_does(category, signal):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(4, 3000)).round(1).astype(np.float32)
    inputs[3] = rng.integers(0, 40, 3000)
    target = signal * (np.sin(inputs[0] * 2) + inputs[1] * (inputs[3] % 3) + rng.normal(size=3000))
    inputs[:3][rng.random((3, 3000)) < 0.1] = np.nan
    growth = forest.Growth(rounds=25, depth=5, column_share=1)
    [model] = forest.grow(inputs, target, None, growth, [{"objective": "l2"}], category is not None)
    if category is not None:
        inputs[3] = category
    found = forest.predict(forest.as_arrays(model, category or 0), forest.without_gaps(inputs))
    np.testing.assert_allclose(found, lightgbm.Booster(model_str=model).predict(inputs.T), atol=1e-5)


def test_a_solve_that_cannot_converge_says_so():
    with pytest.raises(ArithmeticError, match="did not converge"):
        solve_bounded(-np.eye(2), np.ones(2), np.ones(2, bool))
