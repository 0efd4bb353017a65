import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.kernels import KalmanModel, kalman_filter


def slow_filter(residuals, model):
    move = np.diag([1, model.persistence])
    state = np.zeros(2)
    covariance = np.diag([model.first_level_variance, model.transient_variance / (1 - model.persistence**2)])
    states = []
    for residual in residuals:
        if np.isfinite(residual):
            variance = covariance.sum() + model.noise_variance
            gain = covariance.sum(axis=1) / variance
            bound = model.clip * np.sqrt(variance)
            state = state + gain * np.clip(residual - state.sum(), -bound, bound)
            covariance = covariance - np.outer(gain, gain) * variance
        states.append(state)
        state = move @ state
        covariance = move @ covariance @ move + np.diag([model.level_variance, model.transient_variance])
    return np.reshape(states, (-1, 2))


@given(
    st.integers(0, 999),
    st.integers(0, 60),
    st.integers(1, 35),
    st.floats(0, 0.99),
    st.sampled_from([1, np.inf]),
)
def test_matches_the_matrix_recursion(seed, steps, series, persistence, clip):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(0, 5, (steps, series))
    holes = rng.random(residuals.shape) < 0.3
    residuals[holes] = rng.choice([np.nan, np.inf, -np.inf], holes.sum())
    model = KalmanModel(persistence=persistence, clip=clip)
    found = np.stack(kalman_filter(residuals, model, threads=2), axis=2)
    for lane in {0, series - 1}:
        np.testing.assert_allclose(found[:, lane], slow_filter(residuals[:, lane], model), atol=1e-9)


@pytest.mark.parametrize(
    "model", [KalmanModel(persistence=1), KalmanModel(level_variance=-1), KalmanModel(clip=0)]
)
def test_refuses_impossible_models(model):
    with pytest.raises(ValueError, match="must"):
        kalman_filter(np.zeros((3, 1)), model)
