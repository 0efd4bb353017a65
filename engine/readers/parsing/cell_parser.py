"""Parse a sheet's cells into labels, UTC stamps and numbers, or refuse them by row and column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import local_time
from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import Sheet
from gridbench.engine.readers.indexing import distinct
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.schemas import OFFSET, ROW, TABLES, TableSchema
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values import numbers, stamps
from gridbench.engine.readers.values.headers import as_written

Proof = TypeVar("Proof")
# Stands for any stamp outside the allowed years. It is early enough to stay outside them after any shift.
_OUT_OF_RANGE = FIRST_STAMP - 180 * DAY


@dataclass
class SheetColumns:
    """A sheet, its settings, and which of its headers holds each of gridbench's columns."""

    sheet: Sheet
    description: TableDescription
    columns: dict[str, str] = field(default_factory=dict)  # each header, by gridbench's name for it
    numbers: set[str] = field(default_factory=set)  # columns, beyond the table's own, that hold numbers

    @property
    def table(self) -> TableSchema:
        return TABLES[self.description.table]

    def is_number(self, name: str) -> bool:
        return name in self.numbers or name in self.table.numbers


class CellParser:
    """Parses the columns of one sheet. The table's other sheets, `siblings`, may settle a doubtful format."""

    def __init__(self, mapping: SheetColumns, siblings: Sequence[SheetColumns] = ()) -> None:
        self.mapping = mapping
        self.settings = mapping.description.settings
        self.siblings = siblings

    def mistake(self, frame: pl.DataFrame, name: str, index: int, problem: str) -> InputError:
        """An error that names the file, row, column and value of one cell."""
        header = as_written(self.mapping.columns.get(name, name))
        value = frame[name].slice(index, 1).cast(pl.String, strict=False)[0]
        shown = "an empty cell" if value is None else repr(value[:60])
        return InputError(
            f"{self.mapping.sheet.place(frame[ROW][index])}, column {header!r}: {shown} {problem}"
        )

    def refuse(self, frame: pl.DataFrame, name: str, wrong: pl.Series, problem: str) -> None:
        """Raise `mistake` for the first row in the mask `wrong`, if there is one."""
        if wrong.any():
            raise self.mistake(frame, name, wrong.arg_true()[0], problem)

    @staticmethod
    def labels(column: pl.Series) -> pl.Series:
        """Trimmed text, null where blank. A spreadsheet's 7.0 becomes 7, and accents are composed."""
        text = column.cast(pl.String).str.strip_chars().str.normalize("NFC")
        if column.dtype.is_float():
            text = text.str.strip_suffix(".0").replace("NaN", None)
        return text.replace("", None)

    def numbers(self, frame: pl.DataFrame, name: str) -> pl.Series:
        """Parse a column of numbers. Float32 stays as it is, and anything else becomes float64."""
        column = frame[name]
        if column.dtype.is_numeric() or column.dtype == pl.Null:
            values = column if column.dtype in (pl.Float32, pl.Float64) else column.cast(pl.Float64)
        else:
            values = self._spelt_numbers(frame, name)
        if self.settings.missing:
            codes = pl.Series(self.settings.missing).cast(values.dtype, strict=False).drop_nulls()
            values = values.set(values.is_in(codes.implode()).fill_null(False), None)
        return values

    def _spelt_numbers(self, frame: pl.DataFrame, name: str) -> pl.Series:
        column, grouping = frame[name].cast(pl.String), self.mapping.sheet.points_may_group
        if self.settings.decimal != ",":
            values = column.cast(pl.Float64, strict=False)
            plain = values.null_count() == column.null_count()
            if plain and (not grouping or numbers.proven_mark(column.head(1000))):
                return values
        text = numbers.tidy_numbers(column, self.settings.missing)
        mark = self.settings.decimal or numbers.proven_mark(text)
        if mark is None and text.str.contains("[.,]").any():
            mark = self._decimal_mark
        if mark is None:
            remedy = self.mapping.description.remedy('decimal = "." or decimal = ","')
            problem = f"may be a fraction or a number of thousands; {remedy}"
            doubtful = numbers.doubtful(text, grouping, self.mapping.sheet.has_local_dates)
            self.refuse(frame, name, doubtful, problem)
        values = numbers.parse_numbers(text, mark or ".")
        remedy = self.mapping.description.remedy('missing = ["WORD"]')
        wrong = values.is_null() & text.is_not_null()
        self.refuse(frame, name, wrong, f"is not a number; correct it, or if it means no value, {remedy}")
        return values

    def wall_clock(self, frame: pl.DataFrame, name: str) -> pl.DataFrame:
        """Parse stamps into the columns `stamp`, `local` and `timed`, which `values.stamps` describes."""
        column = frame[name]
        if column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime):
            timed = column.dtype != pl.Date
            ticks = column.dt.epoch("us") if timed else column.cast(pl.Int64).clip(-(10**6), 10**7) * DAY
            local = getattr(column.dtype, "time_zone", None) is None
            parsed = ticks.to_frame("stamp").with_columns(local=local, timed=timed)
        else:
            cells, places = distinct(
                column.fill_null("") if column.dtype == pl.String else column.cast(pl.String).fill_null("")
            )
            parsed = self._spelt_stamps(frame, name, self.labels(cells).fill_null(""), places)[places]
        ticks = self._checked_stamps(frame, name, parsed["stamp"])
        return pl.DataFrame([ticks, parsed["local"], parsed["timed"]])

    def days(self, frame: pl.DataFrame, name: str) -> pl.Series:
        """Parse dates into µs on the wall clock. A date may be saved as its midnight, in UTC or locally."""
        parsed = self.wall_clock(frame, name)
        ticks, zone = parsed["stamp"], self.settings.timezone or "UTC"
        if not (zoned := ~parsed["local"] & (ticks % DAY != 0)).any():
            return ticks
        return pl.Series(local_time(ticks.to_numpy(), zone)).zip_with(zoned, ticks)

    def _checked_stamps(self, frame: pl.DataFrame, name: str, ticks: pl.Series) -> pl.Series:
        """Refuse unreadable stamps. A few outside the allowed years are marked, for their table to drop."""
        if ticks.has_nulls():
            remedy = self.mapping.description.remedy('date_format (such as "%d/%m/%Y %H:%M", or "excel")')
            self.refuse(frame, name, ticks.is_null(), f"is not a date and time; correct it, or {remedy}")
        if len(ticks) and not FIRST_STAMP <= ticks.min() <= ticks.max() < LAST_STAMP:  # type: ignore[operator]
            problem = (
                f"is outside the years {limits.FIRST_YEAR} to {limits.LAST_YEAR}; correct or remove the row"
            )
            outside = (ticks < FIRST_STAMP) | (ticks >= LAST_STAMP)
            if self.mapping.description.table == "events" or outside.sum() > max(len(ticks) / 2, 1):
                self.refuse(frame, name, outside, problem)
            return ticks.clone().scatter(outside.arg_true(), _OUT_OF_RANGE)
        return ticks

    def _spelt_stamps(
        self, frame: pl.DataFrame, name: str, text: pl.Series, places: np.ndarray
    ) -> pl.DataFrame:
        form = self.settings.date_format
        if form in stamps.COUNTS:
            return stamps.parse_counts(text.str.replace(",", "."), form)
        if (parsed := stamps.parse_iso(text)) is not None and "%Y-%d" not in (form or ""):
            return parsed
        for unix, digits in (("unix", 9), ("unix_ms", 12), ("unix_us", 15), ("unix_ns", 18)):
            # From 2001 to 2033, where no such count is also a date like 2024010112.
            count = rf"^1(\d{{{digits}}}(\.0)?|(\.\d+)?[eE]\+?0?{digits})$"
            if form is None and text.str.contains(count).all():
                return stamps.parse_counts(text, unix)
        order = stamps.order_in(form) or stamps.proven_order(text)
        if order is None and (open_cells := stamps.needs_order(text)).any():
            order = self._date_order
            if order is None:
                remedy = self.mapping.description.remedy('date_format = "day first" or "month first"')
                self.refuse(
                    frame, name, open_cells.gather(places), f"may be day first or month first; {remedy}"
                )
        if form is None or "%" not in form:
            return stamps.parse_spelt(text, order or "day first")
        return stamps.parse_described(text, form, order)

    def from_local(
        self, frame: pl.DataFrame, name: str, wall: pl.Series, second_pass: bool = False
    ) -> pl.Series:
        """Convert wall-clock µs to UTC. `second_pass` chooses the later meaning of a repeated hour."""
        zone = self.settings.timezone
        if zone is None:
            remedy = self.mapping.description.remedy('timezone = "UTC" (or "Europe/London", ...)')
            raise self.mistake(frame, name, 0, f"has no offset from UTC; {remedy}")
        if zone == "UTC":
            return wall - frame[OFFSET] if OFFSET in frame else wall
        ticks = stamps.in_utc(wall, zone, "latest" if second_pass else "earliest")
        remedy = self.mapping.description.remedy('timezone = "UTC"')
        problem = f"never happened in {zone}; if the stamps ignore summer time, {remedy}"
        self.refuse(frame, name, ticks.is_null(), problem)
        return ticks

    def instants(self, frame: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series | None]:
        """Parse stamps into µs in UTC. If any lies in a repeated hour, also return their later meanings."""
        column = frame[name]
        if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is not None:
            ticks = column.to_physical() if column.dtype.time_unit == "us" else column.dt.epoch("us")
            return self._checked_stamps(frame, name, ticks), None
        parsed = self.wall_clock(frame, name)
        ticks, local = parsed["stamp"].alias(name), parsed["local"]
        if not local.any() or (self.settings.timezone is None and not parsed["timed"].any()):
            return ticks, None
        rows, wall = (
            frame.select(pl.selectors.by_name(ROW, name, OFFSET, require_all=False)).filter(local),
            ticks.filter(local),
        )
        first = self.from_local(rows, name, wall)
        second = (
            first if self.settings.timezone == "UTC" else self.from_local(rows, name, wall, second_pass=True)
        )
        repeated = (first != second).any()
        if not local.all():
            first, second = (ticks.clone().scatter(local.arg_true(), part) for part in (first, second))
        return first, second if repeated else None

    @cached_property
    def _decimal_mark(self) -> str | None:
        return self._proof(
            SheetColumns.is_number, lambda text: numbers.proven_mark(numbers.tidy_numbers(text))
        )

    @cached_property
    def _date_order(self) -> stamps.Order | None:
        return self._proof(
            lambda mapping, name: name in (*mapping.table.stamps, "date"),
            lambda text: stamps.proven_order(text.unique()),
        )

    def _proof(
        self, wanted: Callable[[SheetColumns, str], bool], prove: Callable[[pl.Series], Proof | None]
    ) -> Proof | None:
        """The first format that `prove` finds in the `wanted` columns, of this sheet and then of its
        siblings.
        """

        def texts(mapping: SheetColumns) -> Iterator[pl.Series]:
            headers = list(
                {header: None for name, header in mapping.columns.items() if wanted(mapping, name)}
            )
            for batch in mapping.sheet.batches(headers, ()) if headers else ():
                yield from (c.cast(pl.String) for c in batch if c.dtype in (pl.String, pl.Categorical))

        mappings = [self.mapping, *(mapping for mapping in self.siblings if mapping is not self.mapping)]
        return next(
            (proof for mapping in mappings for text in texts(mapping) if (proof := prove(text))), None
        )
