"""Progress and warnings, on standard error: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_LOG_EVERY = 10.0  # seconds between lines of progress when there is no terminal


def printable(text: str) -> str:
    """Escape control characters in users' text, so that it cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def say(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show_log() -> None:
    """Print the engine's notices, such as that it is compiling."""
    logger = logging.getLogger("gridbench")
    logger.handlers, logger.propagate = [_NoticeHandler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def progress_bar(label: str, unit: str = "series") -> Iterator[Callable[[int, int], None]]:
    """Show progress while the context lasts. Yields a function to call with the counts done and in all."""
    if not sys.stderr.isatty():
        yield _progress_lines(label, unit)
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn(unit),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _progress_lines(label: str, unit: str) -> Callable[[int, int], None]:
    started = logged = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if done == total or now - logged >= _LOG_EVERY:
            say(f"{label}: {done:,} of {total:,} {unit} after {now - started:.1f} s")
            logged = now

    return log
