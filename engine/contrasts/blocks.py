"""Blocks: the spans of time, shared by all series, that a contrast's interval treats as its observations."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.clock import DAY, month_number

WANTED_BLOCKS = 6  # the automatic scheme shortens blocks to get this many, if the horizon lets it
SHORTEST_DAYS = 2
_LONGEST_MONTH = 31 * DAY
_DAYS = re.compile(r"([1-9]\d{0,3})d")
_MONTHS: dict[str, Literal["origin", "time"]] = {"origin_month": "origin", "valid_month": "time"}


@dataclass(frozen=True)
class BlockScheme:
    by: Literal["origin", "time"]
    days: int | None = None  # None for calendar months, in UTC
    anchor: int = 0  # µs: where block 0 begins, when blocks are counted in days

    def numbers(self, origins: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Each row's block. Neighbours in time have consecutive numbers; only the array named by `by` is read."""
        moments = origins if self.by == "origin" else times - 1  # a time marks its period's end
        return month_number(moments) if self.days is None else (moments - self.anchor) // (self.days * DAY)

    def label(self, number: int) -> str:
        if self.days is None:
            return str(np.datetime64(int(number), "M"))
        return str(np.datetime64(self.anchor // DAY + int(number) * self.days, "D"))

    def __str__(self) -> str:
        span = "months" if self.days is None else f"{self.days}-day blocks"
        return f"{span} of {'origin' if self.by == 'origin' else 'valid time'}"


def known_scheme(name: str) -> str:
    if name != "auto" and name not in _MONTHS and not _DAYS.fullmatch(name):
        raise ValueError(
            f'unknown blocks {name!r}; use "auto", "origin_month", "valid_month" or days, like "28d"'
        )
    return name


def choose_blocks(name: str, first_origin: int, last_origin: int, horizon: int) -> BlockScheme:
    """The scheme called `name`, for origins over that span and leads up to `horizon` (all µs)."""
    if name in _MONTHS:
        return BlockScheme(_MONTHS[name])
    days = _automatic_days(first_origin, last_origin, horizon) if name == "auto" else int(name[:-1])
    return BlockScheme("origin", days, first_origin // DAY * DAY if days else 0)


def _automatic_days(first_origin: int, last_origin: int, horizon: int) -> int | None:
    """Months where the span holds enough of them; otherwise days, never under twice the horizon."""
    shortest = max(-(-2 * horizon // DAY), SHORTEST_DAYS)
    if shortest * DAY > _LONGEST_MONTH:
        return shortest
    span_days = last_origin // DAY - first_origin // DAY + 1
    days = max(span_days // WANTED_BLOCKS, shortest)
    return None if days >= 28 else days
