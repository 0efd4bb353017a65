"""Wind: a turbine's output, and direction, which is interpolated and averaged as two components."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gridbench.engine.study.model import Observations, WeatherRuns

DIRECTION = "wind_direction"
COMPONENTS = ("sine of wind_direction", "cosine of wind_direction")
_AT_HUB = {"wind_speed_100m": 1.0, "wind_speed": 1.35}  # the usual multiple of each, best first
_HALF_OUTPUT, _CURVE_WIDTH = 8.0, 1.6  # m/s

Table = TypeVar("Table", Observations, WeatherRuns)


def with_components(table: Table) -> Table:
    """Replace any column of directions, in degrees, with its components."""
    if DIRECTION not in table.columns:
        return table
    columns = dict(table.columns)
    angles = np.radians(columns.pop(DIRECTION))
    return replace(
        table, columns=columns | dict(zip(COMPONENTS, (np.sin(angles), np.cos(angles)), strict=True))
    )


def direction(weather: Callable[[str], np.ndarray]) -> np.ndarray:
    """Return degrees from 0 to 360, given a way to each component."""
    return np.degrees(np.arctan2(*map(weather, COMPONENTS))) % np.float32(360)


def speed_column(columns: Collection[str]) -> str | None:
    """Return the column that is nearest to a turbine's wind, if there is any."""
    return next((name for name in _AT_HUB if name in columns), None)


def at_hub(name: str, speed: np.ndarray) -> np.ndarray:
    return speed * np.float32(_AT_HUB[name])


def typical_output(hub_speed: np.ndarray) -> np.ndarray:
    """Return a typical farm's share of its capacity."""
    return (1 + np.tanh((hub_speed - _HALF_OUTPUT) / (2 * _CURVE_WIDTH))) / 2
