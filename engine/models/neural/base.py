"""What the neural arms share that needs no JAX: their pools, and the calendar as inputs."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.models.pools import Pool
from gridbench.engine.study.days import CHRISTMAS_REACH

Trained = TypeVar("Trained")


class NeuralArm(Arm):
    """A network for a pool of series, or with `pool = "none"` a copy for each."""

    batched = True
    pool: Pool | Literal["none"] = "kind"
    hold_out: Names = ()
    half_life: Annotated[Duration, Field(gt=0)] = 365 * DAY
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (find_spec("jax") and find_spec("optax")):
            raise ValueError("this arm needs JAX; install it with: pip install 'gridbench[neural]'")
        return self


def trained_at(view: View, time: int, train: Callable[[FleetView], Trained]) -> Trained:
    """Train on the fleet as it stood at an earlier time, or as it stands now if it had no data then."""
    try:
        return train(view.fleet.at(time))
    except TooLittleHistory:
        return train(view.fleet)


def calendar_inputs(
    minute: np.ndarray, weekday: np.ndarray, christmas: np.ndarray, harmonics: int
) -> list[np.ndarray]:
    """Encode the calendar. `weekday` is 7 on a holiday, and `christmas` is in days, or NaN when far off."""
    near = np.nan_to_num(1 - np.abs(christmas) / (CHRISTMAS_REACH + 1))
    turns = (minute * (k * 2 * np.pi / 1440) for k in range(1, harmonics + 1))
    inputs = [wave(turn) for turn in turns for wave in (np.sin, np.cos)]
    return [*inputs, *(weekday == day for day in range(8)), near, near * np.sign(np.nan_to_num(christmas))]
