import numpy as np
import pytest

from gridbench.engine.models.boosted.linear import fit_linear, predict_linear


def features_at(temperature, lag):
    columns = {
        "lead": np.full(len(lag), 48),
        "anchor": np.full(len(lag), 0.5),
        "weather temperature": temperature,
        "change in temperature": temperature - 17,
        "last day": lag,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


@pytest.mark.parametrize("seed", range(3))
def test_one_barely_warm_row_does_not_decide_the_forecast_of_a_heatwave(seed):
    noise = np.random.default_rng(seed).normal(0, 0.02, (2, 5000))
    temperature, target = np.full(5000, 17.0), noise[0] + noise[1]
    temperature[0], target[0] = 19.01, -0.2
    fitted = fit_linear(features_at(temperature, noise[0]), target.astype(np.float32), np.ones(5000), 300)

    later = features_at(np.array([27.0, 17.0]), np.array([0.0, 0.1]))
    heatwave, after_a_high_day = predict_linear(later, fitted, later["lead"])
    assert abs(heatwave) < 0.01
    assert after_a_high_day == pytest.approx(0.1 / 1.2, rel=0.1)  # the ridge shrinks a sound term a little
