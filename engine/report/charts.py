"""What a chart holds. The browser draws it with Plotly, through `assets/charts.js`.

Values are arrays, polars series or lists, and NaN leaves a gap. On a time axis they are µs since 1970, or
datetimes. `colour` is a position in the colour-blind-safe palette; unset, named marks take the next one.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

Values: TypeAlias = np.ndarray | pl.Series | Sequence[float]
Colour: TypeAlias = int | Literal["ink", "grey", "alert"] | None


@dataclass(frozen=True)
class Axis:
    label: str  # with its unit: "Power (MW)"
    _: KW_ONLY
    time: bool = False
    categories: Sequence[str] | None = None  # the names of the values 0, 1, 2, ...
    include: Sequence[float] = ()  # values to keep in view, such as 0
    ticks: Sequence[float] | None = None  # default: round numbers


@dataclass(frozen=True)
class Line:
    name: str
    x: Values
    y: Values
    _: KW_ONLY
    colour: Colour = None
    dots: bool = False
    dashed: bool = False
    hidden: bool = False  # until the reader asks for it


@dataclass(frozen=True)
class Band:
    name: str
    x: Values
    low: Values
    high: Values
    _: KW_ONLY
    colour: Colour = None
    opacity: float = 0.22


@dataclass(frozen=True)
class Points:
    name: str
    x: Values
    y: Values
    _: KW_ONLY
    colour: Colour = None
    labels: Sequence[str] | None = None  # shown in the tooltip; a click opens whatever has that name
    shades: Values | None = None  # colours each point by a value, which `name` describes
    x_low: Values | None = None  # with `x_high`, an interval through each point
    x_high: Values | None = None


@dataclass(frozen=True)
class Bars:
    name: str
    x: Values  # centres, evenly spaced
    y: Values
    _: KW_ONLY
    colour: Colour = None


@dataclass(frozen=True)
class Spans:
    """Shaded stretches of the x axis."""

    name: str
    start: Values
    end: Values
    _: KW_ONLY
    colour: Colour = None


@dataclass(frozen=True)
class Rule:
    """A dashed line across the chart, at `x` or at `y`."""

    name: str
    _: KW_ONLY
    x: float | None = None
    y: float | None = None
    colour: Colour = "grey"
    only_if_near: bool = False  # the y axis does not stretch far to show it


Mark: TypeAlias = Line | Band | Points | Bars | Spans | Rule


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]  # drawn in order; one with no name stays out of the legend
    _: KW_ONLY
    note: str = ""
    half: bool = False  # shares its row with another half-width chart, where the window allows
    height: int = 280
    map: bool = False  # x and y are longitude and latitude; it follows the filters of its section's table


@dataclass(frozen=True)
class Calendar:
    """A shade for each day. A click opens whatever has that date as its name."""

    title: str
    label: str  # of the values, with their unit
    days: np.ndarray  # increasing, counted from 1970
    values: np.ndarray
    _: KW_ONLY
    note: str = ""
