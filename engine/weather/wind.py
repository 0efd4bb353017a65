"""Wind direction is an angle, so it is interpolated, averaged and calibrated as two components."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gridbench.engine.study.model import Observations, WeatherRuns

DIRECTION = "wind_direction"
COMPONENTS = ("sine of wind_direction", "cosine of wind_direction")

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
