"""What lets one call of a model forecast many series, although each series is a task of its own.

The first task to need some origins has them forecast for the series near it in the run too. Their answers
wait here until their own tasks ask.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.core.clock import split_by_month
from gridbench.engine.core.tasks.shared_cache import SharedCache

Value = TypeVar("Value")
Answer = tuple[np.ndarray, tracing.Reads]  # the forecast from one origin, and what it read

_GROUPS_KEPT = 64  # more than can be under way at once; a dropped group only costs a repeated call


@dataclass
class Group:
    """Series whose requests go to a model together."""

    ids: Sequence[str]  # none, if each series is to be asked only for what it needs
    waiting: dict[tuple[str, int], Answer] = field(default_factory=dict)  # by series and origin
    asked: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # origins, by series


class SharedCalls:
    """One backtest's models that serve many series. Hold the fleet's lock to use it."""

    def __init__(self) -> None:
        self.jobs = 1
        self._order: Sequence[str] = ()
        self._months: dict[int, list[int]] = {}
        self._places: dict[str, int] = {}
        self._groups = SharedCache(_GROUPS_KEPT)
        self._outcomes: dict[Hashable, tuple[Any, tracing.Reads] | Exception] = {}

    def expect(self, ids: Sequence[str], origins: Sequence[int], jobs: int) -> None:
        """Say which series will be run, in order, and at which origins. Until then, none is asked early."""
        self._order, self.jobs = ids, jobs
        self._months = {int(own[0]): own[1:].tolist() for own in split_by_month(np.array(origins, np.int64))}
        self._places = {series_id: place for place, series_id in enumerate(ids)}

    def rest_of_month(self, origin: int) -> list[int]:
        """Return the run's other origins in a month, given its first. Any other origin has none."""
        return self._months.get(origin, [])

    def group(self, model: str, series_id: str, size: int) -> Group:
        if series_id not in self._places:
            return Group(())
        start = self._places[series_id] // size * size
        return self._groups.get((model, start), lambda: Group(self._order[start : start + size]))

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value once. If that fails, every series is given the error, with no further try."""
        if key not in self._outcomes:
            try:
                self._outcomes[key] = tracing.with_reads(compute)
            except Exception as error:
                self._outcomes[key] = error
        if isinstance(outcome := self._outcomes[key], Exception):
            raise outcome
        tracing.note(outcome[1])
        value: Value = outcome[0]
        return value
