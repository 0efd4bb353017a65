"""`[[data.power.corrections]]`: readings to drop, turn over or move, for a spell or throughout.

Spells are dated before any correction, so the order in which they are written does not matter.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from gridbench.engine.core.clock import DAY, Grid, from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Names, Settings, Shift, show_duration
from gridbench.engine.study.series import Readings


def _instant(given: object, days_later: int = 0) -> int:
    if isinstance(given, str):
        given = date.fromisoformat(given) if len(given) <= 10 else datetime.fromisoformat(given)
    if isinstance(given, datetime) and given.tzinfo is not None:
        return from_datetime(given)
    if isinstance(given, date) and not isinstance(given, datetime):
        return from_datetime(datetime.combine(given, time(), UTC)) + days_later * DAY
    raise ValueError("write a UTC day, like 2024-03-01, or a time with its offset, like 2024-03-01T09:30:00Z")


class Correction(Settings):
    """Covers the periods that end in (start, end]. Days are whole, and include the last."""

    series: Annotated[Names, Field(min_length=1)] | None = None  #: One id or a list. Unset, all.
    #: A UTC day or an instant. Unset, there is no limit.
    start: Annotated[int, BeforeValidator(_instant)] | None = None
    #: The same. A day includes its last period.
    end: Annotated[int, BeforeValidator(lambda given: _instant(given, days_later=1))] | None = None
    drop: bool = False  #: Leave the readings out of fits and scores.
    sign: Literal[1, -1] = 1  #: Turn them over with -1.
    shift: Shift = 0  #: Move them by whole steps, such as "-30m".

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.drop or self.shift or self.sign < 0):
            raise ValueError('changes nothing; add drop = true, sign = -1 or shift = "-30m"')
        if self.drop and not self.is_dated:
            raise ValueError("would drop every reading; add start, end or both")
        if self.start is not None and self.end is not None and self.end <= self.start:
            raise ValueError("end must be after start: it covers the periods that end in (start, end]")
        return self

    @property
    def is_dated(self) -> bool:
        return self.start is not None or self.end is not None

    def covers(self, ends: np.ndarray) -> np.ndarray:
        after = ends > (-np.inf if self.start is None else self.start)
        return after if self.end is None else after & (ends <= self.end)


def of_series(corrections: Sequence[Correction], series_id: str) -> tuple[Correction, ...]:
    """Pick the corrections that apply to a series. One that is written twice counts once."""
    return tuple(dict.fromkeys(c for c in corrections if c.series is None or series_id in c.series))


def corrected(readings: Readings, corrections: Sequence[Correction], name: str) -> Readings:
    """Apply corrections. A reading moved on to one that stays is dropped. `name` starts any message."""
    if not corrections:
        return readings
    grid, power = readings.grid, readings.power.copy()
    ends, moves = grid.times(readings.start, readings.stop), np.zeros(len(power), np.int64)
    for correction in corrections:
        inside = correction.covers(ends)
        if correction.sign < 0:
            power[inside] = 0.0 - power[inside]
        if correction.drop:
            power[inside] = np.nan
        if correction.is_dated:
            if correction.shift % grid.step:
                raise InputError(
                    f"{name}: a spell cannot move by {show_duration(abs(correction.shift))}; write a "
                    f"multiple of the step, {show_duration(grid.step)}"
                )
            moves[inside] += correction.shift // grid.step
    positions = np.arange(len(power)) + moves
    first = int(positions.min())
    moved = np.full(positions.max() - first + 1, np.nan)
    for move in sorted(np.unique(moves).tolist(), key=abs, reverse=True):
        chosen = (moves == move) & ~np.isnan(power)
        moved[positions[chosen] - first] = power[chosen]
    steps, phase = divmod(grid.phase + sum(c.shift for c in corrections if not c.is_dated), grid.step)
    return Readings(Grid(grid.step, phase), readings.start + first + steps, moved)


def uncorrected(spells: np.ndarray, corrections: Sequence[Correction]) -> np.ndarray:
    """Date (spell, 2) spells of corrected readings as they were before any shift, as corrections must."""
    spells = spells - sum(c.shift for c in corrections if not c.is_dated)
    inside = spells + np.array([1, 0])
    return spells - sum(c.shift * c.covers(inside - c.shift) for c in corrections if c.is_dated)
