"""What a piece of work read, so that its key covers that and no more.

Caches note again what their values read, so a use of a cached value counts as reading its sources.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")
Reads = frozenset[str]

LAYOUT = "layout"  # the list of meters, the groups and the links
FIRST_DAY = "first day"
FUTURE = "future"  # every series to its end, which only labelled arms read
EVERY_SERIES = "every series"
SERIES = "series "  # and its id
_MOST_NAMED = 64  # keeps the records of a large pool short

_open: ContextVar[set[str] | None] = ContextVar("reads", default=None)


def note(reads: Iterable[str]) -> None:
    if (seen := _open.get()) is not None:
        seen.update(reads)


@contextmanager
def traced() -> Iterator[set[str]]:
    """Gathers what is read inside it, which the work around it has then read too."""
    seen: set[str] = set()
    token = _open.set(seen)
    try:
        yield seen
    finally:
        _open.reset(token)
        if len(seen) > _MOST_NAMED:
            seen -= {read for read in seen if read.startswith(SERIES)}
            seen.add(EVERY_SERIES)
        note(seen)


def with_reads(compute: Callable[[], Value]) -> tuple[Value, Reads]:
    with traced() as seen:
        value = compute()
    return value, frozenset(seen)
