"""Slow results that every process of a job needs, such as a pool's fit. One process makes each for them all.

A task that finds a result under way elsewhere turns to its other work, and waits only when it has none left.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from gridbench.engine.core.digests import digest

Item = TypeVar("Item")
Value = TypeVar("Value")

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)
_has_other_work = ContextVar("has_other_work", default=False)


class _UnderWay(BaseException):
    """Another process is making a result. It is no `Exception`, so that nothing takes it for a failure."""


@contextmanager
def _holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def run_sharing(folder: Path, task: Callable[[Item], Value], item: Item) -> Value:
    """Run a task that shares results with the others given this folder. It is made only if it is needed."""
    with _holding(_folder, folder):
        return task(item)


def made_once(name: str, compute: Callable[[], Value]) -> Value:
    """Return the job's result of this name, and make it if no other process has.

    A process that dies releases its lock. Where the folder cannot be written, each makes its own result.
    """
    if (folder := _folder.get()) is None:
        return compute()
    from filelock import FileLock, Timeout

    path = folder / digest(name)
    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            if not path.exists():
                held.enter_context(FileLock(f"{path}.lock", blocking=not _has_other_work.get()))
        except Timeout:
            raise _UnderWay from None
        except OSError:
            return compute()
        if path.exists():
            return cast(Value, pickle.loads(path.read_bytes()))
        value, partial = compute(), path.with_suffix(".partial")
        with suppress(OSError):
            partial.write_bytes(pickle.dumps(value))
            partial.replace(path)
        return value


def in_any_order(compute: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Return each item's result. Those that need a result which is under way elsewhere are left till last."""
    if _folder.get() is None or len(items) == 1:
        return [compute(item) for item in items]
    done: dict[int, Value] = {}
    with _holding(_has_other_work, True):
        for place, item in enumerate(items):
            with suppress(_UnderWay):
                done[place] = compute(item)
    if len(done) < len(items) and _has_other_work.get():
        raise _UnderWay
    return [done[place] if place in done else compute(item) for place, item in enumerate(items)]
