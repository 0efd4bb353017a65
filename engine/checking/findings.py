"""One thing that a check found, and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gridbench.engine.core.wording import show_day, show_length

# A problem bends fits or scores until it is dealt with. A note is already handled, or is only worth knowing.
Severity = Literal["problem", "note"]


@dataclass(frozen=True)
class Remedy:
    advice: str
    setting: str = ""  # lines for gridbench.toml


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    detail: str
    remedy: Remedy
    spells: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))  # (spell, 2): (start, end]
    size: float | None = None  # see docs/reference/findings.md for each kind's unit
    column: str = ""  # of the weather, where it is about one
    series: Sequence[str] = ()  # those that it concerns, where it is about an arm or the study


def show_spells(spells: np.ndarray) -> str:
    """For example: "in 3 spells, the longest 29 h from 2018-05-07"."""
    start, end = spells[np.argmax(spells[:, 1] - spells[:, 0])]
    longest = f"{show_length(end - start)} from {show_day(start)}"
    return f"for {longest}" if len(spells) == 1 else f"in {len(spells):,} spells, the longest {longest}"
