"""Time inside the engine: int64 microseconds since 1970, UTC, and positions on a regular grid."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeVar

import numpy as np

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Ints = TypeVar("Ints", int, np.ndarray)


def from_datetime(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def to_datetime(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(time))


def show(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M}Z"


def month_number(times: np.ndarray) -> np.ndarray:
    """Count the months since January 1970."""
    return times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def month_start(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)


def split_by_month(times: np.ndarray) -> list[np.ndarray]:
    """Split increasing times into their calendar months, in UTC."""
    months = month_number(times)
    if not len(times) or months[0] == months[-1]:
        return [times] if len(times) else []
    return np.split(times, np.flatnonzero(np.diff(months)) + 1)


@lru_cache(maxsize=1 << 14)
def month_before(day: int, months_back: int) -> int:
    """Return the start of a day's month, or of an earlier one. It is asked thousands of times a series."""
    return int(month_start(month_number(np.array(day * DAY)) - months_back))


@dataclass(frozen=True)
class Grid:
    """Period ends: position p is the period that ends at `phase + p * step`, with 0 <= phase < step."""

    step: int
    phase: int = 0

    def time(self, position: Ints) -> Ints:
        return self.phase + position * self.step

    def after(self, time: Ints) -> Ints:
        """Return the first position that ends after `time`."""
        return (time - self.phase) // self.step + 1

    def times(self, start: int, stop: int) -> np.ndarray:
        return self.time(np.arange(start, stop, dtype=np.int64))

    @property
    def per_day(self) -> int:
        return DAY // self.step


def window(values: np.ndarray, values_start: int, start: int, stop: int) -> np.ndarray:
    """Copy positions [start, stop) from an array that begins at `values_start`, with NaN outside it."""
    out = np.full(max(stop - start, 0), np.nan, values.dtype)
    low, high = max(start, values_start), min(stop, values_start + len(values))
    if low < high:
        out[low - start : high - start] = values[low - values_start : high - values_start]
    return out


def in_cycle(times: np.ndarray, cycle: tuple[int, int]) -> np.ndarray:
    """Mark the times whose UTC day, counted from 1970, leaves `cycle[1]` when divided by `cycle[0]`."""
    return times // DAY % cycle[0] == cycle[1]
