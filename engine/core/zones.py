"""Time zones, by the rules of the `tzdata` package. Times are int64 µs since 1970.

The system's rules and polars' own may be older, and would make results depend on the machine.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from gridbench.engine.core.clock import DAY, SECOND

_PROBE = 4 * 86_400  # seconds; since 1970 no two changes of a zone's clocks have come closer than this
_LAST_PROBE = 131 * 366 * 86_400  # just after 2100


@dataclass(frozen=True)
class ZoneRules:
    """A zone's eras, in each of which its clocks keep one offset from UTC."""

    changes: np.ndarray  # (era − 1,) the instant at which each later era begins
    offsets: np.ndarray  # (era,) how far the clocks are ahead of UTC
    abbreviations: tuple[str, ...]  # (era,) such as "CEST"

    def nearest_change(self, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The instant of the change nearest to each wall-clock time, and the offsets before and after it."""
        index = _count_passed((self.changes[1:] + self.changes[:-1]) // 2, wall)
        return self.changes[index], self.offsets[index], self.offsets[index + 1]

    def near_change(self, wall: np.ndarray, margin: int) -> np.ndarray:
        """A mask of the wall-clock times that were skipped or repeated, or are within `margin` of such."""
        before, after = self.offsets[:-1], self.offsets[1:]
        low = self.changes + np.minimum(before, after) - margin
        high = self.changes + np.maximum(before, after) + margin + 1
        return (_count_passed(np.column_stack([low, high]).ravel(), wall) & 1).astype(bool)

    def offset_named(self, abbreviation: str, wall: np.ndarray) -> np.ndarray:
        """The offset that one of the zone's abbreviations stood for at each wall-clock time."""
        eras = np.flatnonzero(np.array(self.abbreviations) == abbreviation)
        return self.offsets[eras[_count_passed(self.changes[eras[1:] - 1], wall + DAY // 2)]]


def _count_passed(bounds: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Like `np.searchsorted(bounds, times, "right")`, but quicker when the times span few of the bounds."""
    if not times.size:
        return np.zeros(times.shape, np.int64)
    first, last = np.searchsorted(bounds, [times.min(), times.max()], "right")
    return first + np.searchsorted(bounds[first:last], times, "right")


def open_zone(name: str) -> ZoneInfo:
    """Load a zone from `tzdata`, or raise `KeyError`."""
    if name not in files("tzdata").joinpath("zones").read_text("utf-8").split():
        raise KeyError(name)
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, name)


@cache
def zone_rules(name: str) -> ZoneRules:
    """Find a zone's changes from 1970 to 2100 by bisection, since `zoneinfo` does not list them."""
    zone = open_zone(name)

    def offset(second: int) -> timedelta:
        return datetime.fromtimestamp(second, zone).utcoffset() or timedelta()

    starts, current = [0], offset(0)
    for high in range(_PROBE, _LAST_PROBE, _PROBE):
        if offset(high) != current:
            low = high - _PROBE
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == current else (low, middle)
            starts.append(high)
            current = offset(high)
    # An era may be renamed without a change of offset, so it takes the name that it ended with.
    lasts = [start - 1 for start in starts[1:]] + [_LAST_PROBE]
    return ZoneRules(
        np.array(starts[1:], np.int64) * SECOND,
        np.array([offset(start) // timedelta(microseconds=1) for start in starts]),
        tuple(datetime.fromtimestamp(last, zone).tzname() or "" for last in lasts),
    )


def local_time(times: np.ndarray, zone: str) -> np.ndarray:
    """What the wall clock showed at each instant."""
    if zone == "UTC":
        return times.copy()
    rules = zone_rules(zone)
    return times + rules.offsets[_count_passed(rules.changes, times)]


def utc_time(wall: np.ndarray, zone: str, after_change: bool = False) -> np.ndarray:
    """The instant of each wall-clock time.

    One that was repeated or skipped takes the offset from before the change, or with `after_change`, from
    after it.
    """
    if zone == "UTC":
        return wall.copy()
    rules = zone_rules(zone)
    reach = (np.minimum if after_change else np.maximum)(rules.offsets[:-1], rules.offsets[1:])
    return wall - rules.offsets[_count_passed(rules.changes + reach, wall)]
