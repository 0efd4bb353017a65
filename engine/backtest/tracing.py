"""Records which inputs a piece of work read, so that its key in the store covers those and no others.

The cache records a value's inputs again whenever it is reused.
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
SERIES = "series "  # followed by its id
ORIGINS = "origins"  # the settings that choose a warm-up's origins
FILE = "file "  # followed by its arm's name, a line break and a series' id
_MOST_NAMED = 64  # series, which keeps the records of a large pool short

_current: ContextVar[set[str] | None] = ContextVar("reads", default=None)


def note(reads: Iterable[str]) -> None:
    """Record that the work under way has read these inputs."""
    if (seen := _current.get()) is not None:
        seen.update(reads)


def with_reads(compute: Callable[[], Value]) -> tuple[Value, Reads]:
    """Return the result of `compute` and the inputs that it read, which its caller has then read too."""
    seen: set[str] = set()
    token = _current.set(seen)
    try:
        value = compute()
    finally:
        _current.reset(token)
        if len(seen) > _MOST_NAMED:
            seen = {read for read in seen if not read.startswith(SERIES)} | {EVERY_SERIES}
        note(seen)
    return value, frozenset(seen)


@contextmanager
def apart() -> Iterator[None]:
    """Keep what is read inside out of the record, as it is for work on other series."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)
