"""Blocks: spans of time shared by all series, over which a contrast's interval is formed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import DAY, month_number, month_start

# A series whose origins span less than this keeps daily totals too, so that blocks shorter than a month
# can be chosen once the row set is known.
SHORT_SPAN = 184 * DAY


@dataclass(frozen=True)
class BlockScheme:
    """Calendar months, or runs of `days` days, in UTC. Valid time places a period by its start."""

    by: Literal["origin", "time"] = "origin"
    days: int | None = None

    def block(self, times: np.ndarray, anchor: int) -> np.ndarray:
        """Return the number of the block that holds each time. Runs of days count from midnight `anchor`."""
        return month_number(times) if self.days is None else (times - anchor) // (self.days * DAY)

    def start(self, blocks: np.ndarray, anchor: int) -> np.ndarray:
        return month_start(blocks) if self.days is None else anchor + blocks * (self.days * DAY)

    def __str__(self) -> str:
        clock = "origin" if self.by == "origin" else "valid time"
        return f"months of {clock}" if self.days is None else f"{self.days}-day blocks of {clock}"


ORIGIN_MONTH = BlockScheme("origin")
TIME_MONTH = BlockScheme("time")
WEEKS = BlockScheme("origin", 7)
MONDAY = 4 * DAY  # 5 January 1970


def week_of(origins: np.ndarray) -> np.ndarray:
    """Return the number of each origin's week. Weeks begin on Monday, in UTC."""
    return WEEKS.block(origins, MONDAY)


@dataclass(frozen=True)
class Span:
    """The origins and leads that a row set covers, in µs."""

    first_origin: int
    last_origin: int
    horizon: int  # the longest lead

    @property
    def is_short(self) -> bool:
        return self.last_origin - self.first_origin < SHORT_SPAN


@dataclass(frozen=True)
class BlockTotals:
    """One metric by block. Any score is Σ sums / Σ counts, and every arm shares the counts."""

    scheme: BlockScheme
    starts: np.ndarray  # (block,) µs, increasing; blocks with no rows at all are left out
    sums: np.ndarray  # (arm, series, slice, block) float64, in the metric's unit; NaN if an arm lacks it
    counts: np.ndarray  # (series, slice, block) float64 rows
