"""Workbooks, in which a time of day is a fraction of the first day of the calendar."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import HEAD_ROWS, FrameSheet, Sheet, clock_text, require
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.headers import (
    distinct_headers,
    header_likeness,
    records_in,
    unheaded_columns,
    with_units_row,
)

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # of zip archives, and of the older binary files
_FIRST_DAYS = (date(1899, 12, 31), date(1904, 1, 1))  # A workbook counts from one of these.
_TIME_OF_DAY = r"^(1899-12-31|1900-01-01|1904-01-0[12]) \d\d:\d\d:\d\d"


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def sheet_names(path: Path) -> list[str]:
    import fastexcel

    return fastexcel.read_excel(path.read_bytes()).sheet_names


def excel_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    require("fastexcel", "excel", name)
    import fastexcel

    book, wanted = fastexcel.read_excel(path.read_bytes()), description.settings.sheet
    if wanted is None and len(book.sheet_names) > 1:
        used = [s for s in book.sheet_names if book.load_sheet(s, header_row=None, n_rows=1).width]
        wanted = used[0] if len(used) == 1 else ""
    if wanted is not None and wanted not in book.sheet_names:
        remedy = description.remedy('sheet = "NAME"')
        raise InputError(f"{name}: its sheets are {', '.join(book.sheet_names)}; {remedy}")
    head = book.load_sheet(wanted or 0, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    rows = [[cell or "" for cell in row] for row in _with_clocks(pl.DataFrame(head)).rows()] or [[]]
    header = max(range(len(rows)), key=lambda row: header_likeness(rows[row], known))
    notes = records_in(rows[:header])
    header, titles = with_units_row(rows, header)
    rows[header] = titles
    body = book.load_sheet(wanted or 0, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
    # Stamps are kept as fractions of a day, so they come back a millisecond out.
    frame = _with_clocks(pl.DataFrame(body).with_columns(pl.col(pl.Datetime).dt.round("1s")))
    frame.columns = distinct_headers(rows[header])[: frame.width]
    sheet = FrameSheet(name, path, frame.schema, first_row=header + 2, notes=notes, frame=frame)
    sheet.unheaded = unheaded_columns(rows[header:])
    return sheet


def _with_clocks(frame: pl.DataFrame) -> pl.DataFrame:
    """Write each cell that is a time of day as text, such as `00:30:00` or `24:00:00`."""
    for column in frame.select(pl.col(pl.String), pl.col(pl.Datetime)):
        text = (column if column.dtype == pl.String else column.filter(column.dt.year() < 1905)).cast(
            pl.String
        )
        is_clock = text.str.contains(_TIME_OF_DAY)
        if is_clock.any() and len(text) + column.null_count() >= len(column):
            cell = pl.col(column.name).cast(pl.String)
            stamp = cell.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
            first_day = pl.when(stamp.dt.year() < 1904).then(_FIRST_DAYS[0]).otherwise(_FIRST_DAYS[1])
            clock = clock_text(stamp - first_day.cast(pl.Datetime))
            frame = frame.with_columns(pl.when(cell.str.contains(_TIME_OF_DAY)).then(clock).otherwise(cell))
    return frame
