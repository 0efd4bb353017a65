"""Printing a few columns of a frame as a table."""

from collections.abc import Iterable, Mapping

import polars as pl

from gridbench.cli.messages import printable

_MOST_ROWS = 20


def print_heading(name: str, labels: Iterable[str], headline: str) -> None:
    print(printable(" ".join([name, *(f"[{label.upper()}]" for label in labels)])))
    print(printable(headline))


def print_frame(title: str, frame: pl.DataFrame, columns: Mapping[str, tuple[str, str]]) -> None:
    """Print the first rows. `columns` maps names to a heading and a format; empty columns are left out."""
    if frame.is_empty():
        return
    cells = []
    for name, (heading, form) in columns.items():
        column = frame[name].head(_MOST_ROWS)
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if column.is_not_null().any():
            texts = [heading, *("-" if value is None else printable(format(value, form)) for value in column)]
            pad = str.rjust if column.dtype.is_numeric() else str.ljust
            cells.append([pad(text, max(map(len, texts))) for text in texts])
    print(f"\n{title}")
    for row in zip(*cells, strict=True):
        print("  ".join(row).rstrip())
    if len(frame) > _MOST_ROWS:
        print(f"... and {len(frame) - _MOST_ROWS:,} more")
