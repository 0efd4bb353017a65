"""What `assets/explorer.js` needs to show any day of one series. Times are on the study's local clock.

Periods, views and rows are those of `Explanation`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.report.charts import Spans
from gridbench.engine.report.tables import Table


@dataclass(frozen=True)
class ExploredArm:
    name: str
    median: np.ndarray  # (row,), like the arrays below
    bands: Sequence[tuple[str, np.ndarray, np.ndarray]]  # each with its name and its ends, widest first
    parts: Mapping[str, np.ndarray]  # they add up to the median
    with_observed_weather: np.ndarray | None
    errors: Mapping[str, np.ndarray]  # (view,), by column of `Explorer.errors`
    weather_note: str


@dataclass(frozen=True)
class ExploredWeather:
    name: str
    label: str
    forecast: np.ndarray  # (row,)
    observed: np.ndarray  # (period,)


@dataclass(frozen=True)
class Explorer:
    unit: str
    time_label: str
    times: np.ndarray  # (period,) µs
    actual: np.ndarray  # (period,)
    days: np.ndarray  # (day,) counted from 1970
    day_starts: np.ndarray  # (day + 1,) periods
    day: int  # the index of the one to open on
    view_days: np.ndarray  # (view,) indices
    view_origins: np.ndarray  # (view,) µs
    view_starts: np.ndarray  # (view,) rows
    arms: Sequence[ExploredArm]
    weather: Sequence[ExploredWeather]
    limits: Mapping[str, np.ndarray]  # (period,), by name
    spans: Sequence[Spans]  # of logged switching, and of faulty readings
    errors: Table  # the columns in which to show a day's errors
    command: Sequence[str]  # makes this page again, given --day
