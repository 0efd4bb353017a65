"""Parse a sheet's cells into labels, UTC stamps and numbers, or refuse them by row and column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import local_time, zone_rules
from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import Sheet
from gridbench.engine.readers.indexing import distinct
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.schemas import ROW, TABLES, TableSchema
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values import numbers, periods, stamps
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
    zones: dict[str, str] = field(default_factory=dict)  # fixed clocks of columns that do not keep the file's
    hour_ending: bool = False  # its headers say that the hour from 01:00 is stamped 02:00, even in spring
    warnings: list[str] = field(default_factory=list)  # what was assumed or left out as its rows were read
    proofs: dict[str, Any] = field(default_factory=dict)  # what a table's sheets show, kept on the first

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
        self.borrowed: list[object] = []  # what the siblings settled, on which its rows then depend
        # What the rows so far have shown of `time`.
        self.has_ranges = False
        self.marks_ends = self.settings.stamps != "start"
        self.flags_summer = False  # its flag marks all of summer time, and not just the repeated hour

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
        """Parse stamps into the columns that `values.stamps` describes, with any suffix made a `flag`.

        Ranges give their starts, and add `end` and `end_local`.
        """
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
            text = self.labels(cells).fill_null("")
            if name == "time" and (self.has_ranges or periods.holds_ranges(text)):
                self.has_ranges = True
                parsed, end = (
                    self._from_text(frame, name, part.fill_null(""), places)
                    for part in periods.split_ranges(text)
                )
                parsed = parsed.with_columns(
                    pl.when(end["stamp"].is_not_null()).then("stamp"),
                    end=end["stamp"],
                    end_local=end["local"],
                )
            else:
                parsed = self._from_text(frame, name, text, places)
            parsed = parsed[places]
        ticks = self.checked_stamps(frame, name, parsed["stamp"])
        return pl.DataFrame([ticks, *parsed.drop("stamp")])

    def _from_text(self, frame: pl.DataFrame, name: str, text: pl.Series, places: np.ndarray) -> pl.DataFrame:
        """Parse distinct cells, and apply their suffixes. `places` gives each row's cell."""
        parsed = self._spelt_stamps(frame, name, text, places)
        if "suffix" not in parsed:
            return parsed
        suffix, zone = parsed.drop_in_place("suffix"), self.settings.timezone
        wall = parsed["stamp"].fill_null(0).to_numpy()
        ahead = pl.repeat(None, len(wall), dtype=pl.Int64, eager=True)
        for word in suffix.drop_nulls().unique(maintain_order=True):
            cells = (suffix == word).fill_null(False)
            if zone and word in zone_rules(zone).abbreviations:
                ahead = pl.Series(zone_rules(zone).offset_named(word, wall)).zip_with(cells, ahead)
            elif word in stamps.ABBREVIATIONS:
                ahead = ahead.set(cells, int(stamps.ABBREVIATIONS[word] * HOUR))
            elif word in stamps.FLAG_SUFFIXES:
                parsed = parsed.with_columns(flag=suffix.is_in(stamps.FLAG_SUFFIXES))
            elif word not in stamps.CLOCK_SUFFIXES:
                remedy = self.mapping.description.remedy("timezone to the place that uses it")
                problem = f"has the suffix {word}, which does not tell its offset from UTC; {remedy}"
                self.refuse(frame, name, cells.gather(places), problem)
        return parsed.with_columns(pl.col("stamp") - ahead.fill_null(0), pl.col("local") & ahead.is_null())

    def days(self, frame: pl.DataFrame, name: str) -> pl.Series:
        """Parse dates into µs on the wall clock. A date may be saved as its midnight, in UTC or locally."""
        parsed = self.wall_clock(frame, name)
        ticks, zone = parsed["stamp"], self.settings.timezone or "UTC"
        if not (zoned := ~parsed["local"] & (ticks % DAY != 0)).any():
            return ticks
        return pl.Series(local_time(ticks.to_numpy(), zone)).zip_with(zoned, ticks)

    def checked_stamps(self, frame: pl.DataFrame, name: str, ticks: pl.Series) -> pl.Series:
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
        form = periods.first_stamp_pattern(self.settings.date_format)
        if form in stamps.COUNTS:
            return stamps.parse_counts(text.str.replace(",", "."), form)
        if (parsed := stamps.parse_iso(text)) is not None and "%Y-%d" not in (form or ""):
            return parsed
        for unix, digits in (("unix", 9), ("unix_ms", 12), ("unix_us", 15), ("unix_ns", 18)):
            # From 2001 to 2033, where no such count is also a date like 2024010112.
            count = rf"^1(\d{{{digits}}}(\.0)?|(\.\d+)?[eE]\+?0?{digits})$"
            if form is None and text.str.contains(count).all():
                self._check_epochs(frame, name, unix)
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

    def _check_epochs(self, frame: pl.DataFrame, name: str, unix: str) -> None:
        """Ask whether counts since 1970 are in UTC, as is the rule, or on the clock of the stated zone."""
        zone, sheet = self.settings.timezone, self.mapping.sheet
        if zone is None or not zone_rules(zone).offsets.any():
            return
        remedy = self.mapping.description.remedy(
            f'date_format = "{unix}" if it counts in UTC, or "local_{unix}" if on the clock of {zone},'
        )
        if unix == "unix_ms" and ".json" in sheet.name.lower():
            raise self.mistake(frame, name, 0, f"may be a local time, which pandas saves like UTC; {remedy}")
        if self.settings.own_timezone:
            self.mapping.warnings.append(f"{sheet.name}: its stamps were read as UTC; to be sure, {remedy}")

    def zone(self, frame: pl.DataFrame, name: str, row: int = 0) -> str:
        """The zone of stamps that carry no offset, which the user must have stated."""
        if self.settings.timezone is None:
            remedy = self.mapping.description.remedy("timezone to the zone of its clock")
            example = 'such as "Europe/London", or "UTC" only if that is what it keeps'
            raise self.mistake(frame, name, row, f"has no offset from UTC; {remedy}, {example}")
        return self.settings.timezone

    @cached_property
    def _decimal_mark(self) -> str | None:
        return self._proof(
            SheetColumns.is_number, lambda text: numbers.proven_mark(numbers.tidy_numbers(text))
        )

    @cached_property
    def _date_order(self) -> stamps.Order | None:
        return self._proof(
            lambda mapping, name: name in (*mapping.table.stamps, "date"),
            lambda text: stamps.proven_order(text.unique().str.extract(r"^\s*(\d+[-/. ]\d+[-/. ]\d+)")),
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
        proofs = (
            (proof, mapping) for mapping in mappings for text in texts(mapping) if (proof := prove(text))
        )
        found, home = next(proofs, (None, None))
        if home is not self.mapping:
            self.borrowed.append(found)
        return found
