"""The detector's settings, and the spells of switching that it finds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.settings import Duration, Settings
from gridbench.engine.study.model import Event

_LINK_BONUS = 6.0  # where both explain a spell, a transfer between neighbours is preferred to one series' own
_APART = 6 * HOUR  # between one series' spells


class SwitchingSettings(Settings):
    """How much evidence a spell needs, how long it may last, and whether linked pairs are searched."""

    threshold: float = Field(default=12, gt=0)  # the least evidence; higher gives fewer false alarms
    shortest: Annotated[Duration, Field(ge=6 * HOUR)] = DAY
    longest: Annotated[Duration, Field(le=90 * DAY)] = 14 * DAY
    links: bool = True

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.longest <= self.shortest:
            raise ValueError("longest is not above shortest; raise it")
        return self

    @property
    def drift_days(self) -> int:
        """A median over this many days on each side is not carried off by the longest spell."""
        return max(ceil(1.5 * self.longest / DAY), 21)


@dataclass(frozen=True)
class Spell:
    """Load moved over the periods that end in (start, end]. One side is None when no link shows it."""

    giver: str | None
    taker: str | None
    start: int
    end: int
    ongoing: bool  # it had not ended by the last reading, which is then `end`
    evidence: float
    grid: Grid
    moved: np.ndarray = field(compare=False, repr=False)  # (period,) from giver to taker

    @property
    def sides(self) -> list[tuple[str, int]]:
        """Each series, with 1 if it gained load and −1 if it lost some."""
        return [(name, sign) for name, sign in ((self.giver, -1), (self.taker, 1)) if name is not None]

    @property
    def events(self) -> list[Event]:
        """The spell as a log would list it, once for each side."""
        return [
            Event(name, self.start, self.end, sign * float(self.moved.mean())) for name, sign in self.sides
        ]


def events_of(spells: Iterable[Spell]) -> tuple[Event, ...]:
    """Return the spells as a study's log, for `dataclasses.replace(study, events=events_of(spells))`."""
    events = [event for spell in spells for event in spell.events]
    return tuple(sorted(events, key=lambda event: (event.series_id, event.start)))


def moved_power(spells: Iterable[Spell], series_id: str, start: int, stop: int) -> np.ndarray:
    """Return the load that a series had gained at each position in [start, stop), in its own unit.

    Subtract it from the readings to estimate the normal running arrangement.
    """
    moved = np.zeros(stop - start)
    for spell in spells:
        if sign := dict(spell.sides).get(series_id):
            first = spell.grid.after(spell.start)
            low, high = max(first, start), min(first + len(spell.moved), stop)
            if low < high:
                moved[low - start : high - start] += sign * spell.moved[low - first : high - first]
    return moved


def strongest(spells: Iterable[Spell]) -> list[Spell]:
    """Where spells overlap at a series, keep the one with most evidence. Returns them in order of time."""
    kept, busy = [], defaultdict[str, list[Spell]](list)
    for spell in sorted(spells, key=lambda spell: -spell.evidence - _LINK_BONUS * len(spell.sides)):
        others = (other for name, _ in spell.sides for other in busy[name])
        if all(spell.end + _APART <= other.start or other.end + _APART <= spell.start for other in others):
            kept.append(spell)
            for name, _ in spell.sides:
                busy[name].append(spell)
    return sorted(kept, key=lambda spell: (spell.start, spell.sides))
