"""CSV and its relatives: find the header among titles and notes, then let polars read what follows."""

import codecs
import csv
import gzip
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import HEAD_ROWS, Sheet, as_input_error, batch_rows
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.headers import (
    distinct_headers,
    header_likeness,
    records_in,
    stacked_header,
    unheaded_columns,
    with_units_row,
)

SEPARATORS = ",;\t|"
# By separator, the dates of countries that write 12.000 for twelve thousand.
_LOCAL_DATES = {";": r"\b\d\d?[-./]\d\d?[-./]\d{4}\b", "\t": r"\b\d\d?\.\d\d?\.\d{4}\b"}
_HEAD_BYTES = 1 << 20
_HEAD_CELLS = 20_000
_OPEN_CELL = re.compile(rf'(?:^|[{SEPARATORS}])"(?:[^"]|"")*$')
_NUMBER = re.compile(
    r"(?!\d+\.\d\d?\.\d)\s*(?:[-+−]?[\d.,' \u00a0\u202f]+(?:e[-+]?\d+)?|nan?|null)?\s*", re.IGNORECASE
)


@dataclass
class DelimitedSheet(Sheet):
    separator: str = ","
    line_end: str = "\n"
    description: TableDescription | None = None
    is_empty: bool = False

    def has_rows(self) -> bool:
        return not self.is_empty

    def stored_batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        assert self.description is not None
        done = 0
        with as_input_error(self.name), self.open() as file:
            if numbers and not self.points_may_group and self.description.settings.decimal != ",":
                try:
                    for batch in self._scan(file, headers, numbers, 0):
                        yield batch
                        done += batch.height
                    return
                except pl.exceptions.ComputeError:
                    pass  # some number is not plain, so the rest is read as text
            try:
                yield from self._scan(file, headers, (), done)
            except pl.exceptions.ComputeError:
                self._name_the_bad_line()
                raise

    def _scan(
        self, file: IO[bytes], headers: list[str], numbers: Collection[str], start: int
    ) -> Iterator[pl.DataFrame]:
        assert self.path is not None and self.description is not None
        file.seek(0)
        source: IO[bytes] | bytes = file
        if codecs.lookup(self.description.settings.encoding).name not in ("utf-8", "utf-8-sig"):
            with _open(self.path) as unzipped:
                source = unzipped.read().decode(self.description.settings.encoding).encode()
        # A spare column catches rows with too many cells, which polars overlooks in columns left unread.
        stored = [header for header in self.schema if header not in self.partitions]
        names = {header: f"c{number}" for number, header in enumerate([*stored, ""])}
        scan = pl.scan_csv(
            source,
            has_header=False,
            separator=self.separator,
            eol_char=self.line_end,
            skip_lines=self.first_row - 1,
            schema={name: pl.Float64 if header in numbers else pl.String for header, name in names.items()},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        ).select(pl.col(names[header]).alias(header) for header in [*headers, ""])
        for batch in (scan.slice(start) if start else scan).collect_batches(
            chunk_size=batch_rows(len(headers))
        ):
            spare = batch.drop_in_place("")
            if spare.null_count() < len(spare) and len(rows := (spare.str.strip_chars() != "").arg_true()):
                raise InputError(
                    f"{self.place(start + rows[0])}: has more cells than the header; "
                    f"put quotes round any cell that holds {self.separator!r}"
                )
            start += batch.height
            yield batch

    def _name_the_bad_line(self) -> None:
        """Raise an error that names the malformed line, which polars' own error does not."""
        assert self.path is not None and self.description is not None
        with _open(self.path) as file:
            lines = codecs.iterdecode(file, self.description.settings.encoding)
            rows = csv.reader(lines, delimiter=self.separator, strict=True)
            last = 0
            try:
                for _ in rows:
                    last = rows.line_num
            except UnicodeError:
                raise _not_text(f"{self.name}: line {rows.line_num + 1}", self.description) from None
            except csv.Error:
                raise InputError(f"{self.name}: line {last + 1}: has an unmatched quote; remove it") from None


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _not_text(place: str, description: TableDescription) -> InputError:
    remedy = description.remedy('encoding = "cp1252" (or "utf-16", ...)')
    return InputError(f"{place}: is not {description.settings.encoding} text; save it as UTF-8, or {remedy}")


def _cells(line: str, separator: str) -> list[str]:
    if line and '"' not in line and " " not in line:  # as in most, which are then quicker to split
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _join_wrapped(lines: list[str]) -> None:
    """Join the lines of a row that has line breaks inside quotes. It goes in its last, so numbering holds."""
    odd = [number for number, line in enumerate(lines) if line.count('"') % 2]
    for first, last in pairwise(odd):
        if lines[first].count('"') % 2 and _OPEN_CELL.search(lines[first]):
            lines[first : last + 1] = [*[""] * (last - first), " ".join(lines[first : last + 1])]


def delimited_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    with _open(path) as file:
        head = file.read(_HEAD_BYTES)
    try:
        text = codecs.getincrementaldecoder(description.settings.encoding)().decode(head)
    except UnicodeError:
        raise _not_text(name, description) from None
    if re.match(r"(?i)\W*<(\?xml|!doctype|html|table)", text[:100]):
        raise InputError(f"{name}: is HTML or XML; open it in a spreadsheet, and save it as CSV")
    line_end = "\r" if "\r" in text and "\n" not in text else "\n"
    lines = [
        line.replace("\r", "") for line in text.removeprefix("\ufeff").split(line_end, HEAD_ROWS)[:HEAD_ROWS]
    ]
    _join_wrapped(lines)
    widest = max(max(line.count(mark) for mark in SEPARATORS) for line in lines) + 1
    limits.check_limit(name, widest, limits.COLUMNS, "columns", "write one row a reading")
    lines = lines[: lines.count("") + max(_HEAD_CELLS // widest, 20)]
    header, separator = max(
        ((row, mark) for row, line in enumerate(lines) for mark in SEPARATORS if mark in line or mark == ","),
        key=lambda choice: header_likeness(_cells(lines[choice[0]], choice[1]), known),
    )
    rows = [_cells(line, separator) for line in lines]
    if stacked := stacked_header(rows):
        header = stacked[0]
        rows[: header + 1] = [*[[]] * header, stacked[1]]
    notes = records_in(rows[:header])
    header, titles = with_units_row(rows, header)
    rows[header] = titles
    schema: dict[str, pl.DataType] = {}
    unproven = set()
    for column, title in enumerate(distinct_headers(rows[header])):
        # Half is enough, so that one bad cell is reported and does not turn its column into text.
        cells = [row[column] for row in rows[header + 1 :] if column < len(row)]
        half = (len(cells) + 1) // 2
        is_numeric = len(list(islice(filter(_NUMBER.fullmatch, cells), half))) == half
        schema[title] = pl.Float64() if is_numeric else pl.String()
        if is_numeric and not any(cell.strip() and _NUMBER.fullmatch(cell) for cell in cells):
            unproven.add(title)
    is_empty = not any(cell.strip() for row in rows[header + 1 :] for cell in row)
    sheet = DelimitedSheet(
        name,
        path,
        schema,
        header + 2,
        "line",
        notes,
        separator != ",",
        separator,
        line_end,
        description,
        is_empty,
    )
    sheet.unheaded, sheet.unproven = unheaded_columns(rows[header:]), unproven
    local_date = _LOCAL_DATES.get(separator)
    sheet.has_local_dates = bool(local_date and re.search(local_date, "\n".join(lines[header + 1 :])))
    return sheet
