"""Random processes and soft curves that the simulator's parts share."""

import numpy as np
import polars as pl


def lagged(values: np.ndarray, steps: float) -> np.ndarray:
    """The response of a first-order system whose time constant is `steps`."""
    return pl.Series(values).ewm_mean(alpha=-np.expm1(-1 / steps), adjust=False).to_numpy()


def persistent(random: np.random.Generator, size: int, steps: float) -> np.ndarray:
    """A stationary AR(1) process of unit variance whose time constant is `steps`; white at 0."""
    shocks = random.standard_normal(size, np.float32)
    if steps < 0.05:
        return shocks
    memory = np.exp(-1 / steps)
    shocks[1:] *= np.sqrt((1 + memory) / (1 - memory))
    return lagged(shocks, steps)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def soft_hinge(x: np.ndarray, width: float) -> np.ndarray:
    """max(x, 0), rounded over `width`: households do not all switch at one temperature."""
    return 0.5 * (x + np.sqrt(x * x + width * width))
