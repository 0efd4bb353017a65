"""A price of electricity, and batteries that follow it."""

import numpy as np

from gridbench.engine.simulation.demand import Routine, bump
from gridbench.engine.simulation.processes import persistent

_PRICE_ERROR = 4  # of each battery's own forecast, a MWh
_ROUND_TRIP = 0.87  # the share of the energy charged that comes out again


def simulate_price(days: Routine, random: np.random.Generator) -> np.ndarray:
    """The (position,) price of a MWh. It owes nothing to the weather, so knowing it ahead foretells none."""

    def by_day(mean: float, spread: float) -> np.ndarray:
        return mean + spread * persistent(random, len(days.rest), 2)[:, None]

    morning = by_day(20, 10) * bump(days.hour, by_day(8, 1), 1.5)
    evening = by_day(45, 15) * bump(days.hour, by_day(18, 1.2), 1.7)
    trough = by_day(20, 8) * bump(days.hour, by_day(3.5, 1.5), 2.5)
    shape = days.in_time(by_day(80, 12) + (1 - 0.4 * days.rest) * (morning + evening) - trough)
    return (shape + 12 * persistent(random, len(shape), len(days.hour) / 12)).round(2)


def battery_output(
    price: np.ndarray, per_day: int, other_work: float, random: np.random.Generator
) -> np.ndarray:
    """The (position,) output as a share of the rating, negative while it charges.

    Each day it charges in the two to four hours that it expects to be cheapest, and empties in the dearest.
    `other_work` is the share of its power that serves the grid's balancing, whatever the price.
    """
    expected = price + _PRICE_ERROR * persistent(random, len(price), per_day / 12)
    ranks = expected.reshape(-1, per_day).argsort(axis=1, kind="stable").argsort(axis=1)
    periods = random.uniform(2, 4) * per_day / 24
    trading = _ROUND_TRIP * (periods - (per_day - 1 - ranks)).clip(0, 1) - (periods - ranks).clip(0, 1)
    balancing = np.tanh(persistent(random, len(price), per_day / 24))
    return ((1 - other_work) * trading.ravel() + other_work * balancing).astype(np.float32)
