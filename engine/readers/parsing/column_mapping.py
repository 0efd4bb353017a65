"""The mapping from one sheet's headers to gridbench's columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers.formats.files import as_text, stem
from gridbench.engine.readers.parsing.cell_parser import CellParser, SheetColumns
from gridbench.engine.readers.parsing.schemas import column_level
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.headers import as_written, split_unit, tidy


@dataclass
class ColumnMapping(SheetColumns):
    """How one sheet becomes one of gridbench's tables. Layouts fill it in, and `SheetReader` follows it."""

    constants: dict[str, str] = field(default_factory=dict)  # text columns with one value for the whole sheet
    reshapes: list[Callable[[pl.DataFrame, CellParser], pl.DataFrame]] = field(default_factory=list)
    derived: set[str] = field(default_factory=set)  # names that the reshapes add
    facts: dict[str, Any] = field(default_factory=dict)  # what the file says of its series, such as its kind
    layouts: list[str] = field(default_factory=list)
    harmless: set[str] = field(default_factory=set)  # headers that a layout knows and has no use for
    assumed: list[str] = field(default_factory=list)  # what the file leaves open, to warn of
    origin_is_a_period: bool = False  # whether `stamps` applies to the origin too
    blank_ids: set[str] = field(default_factory=set)  # of the rows read so far that hold no value

    @property
    def named_series(self) -> set[str]:
        """The series that the sheet names in its settings, its headers or its blank rows."""
        headers = {name.removeprefix("series_id=") for name in self.columns if name.startswith("series_id=")}
        stated = {self.constants["series_id"]} if "series_id" in self.constants else set()
        return self.blank_ids | headers | stated

    @property
    def unused(self) -> list[str]:
        """The headers that are not yet mapped to a column, nor set aside. Partitions are never unused."""
        taken = {*self.columns.values(), *self.harmless, *self.sheet.partitions}
        for name in self.description.settings.ignore:
            taken.update([name] if name in self.sheet.schema else matching(name, self.sheet.schema))
        return [header for header in self.sheet.schema if header not in taken and as_written(header)]

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantile levels that have columns of their own, increasing."""
        return tuple(sorted(level for name in self.columns if (level := column_level(name)) is not None))

    @property
    def is_native(self) -> bool:
        """Whether it has gridbench's own headers, and so presumably its conventions."""
        return all(self.columns.get(name) == name for name in self.table.required)

    @property
    def notes(self) -> list[dict[str, str]]:
        return [{tidy(key): value for key, value in record.items()} for record in self.sheet.notes]

    def has(self, name: str) -> bool:
        return name in self.columns or name in self.constants or name in self.derived

    def header(self, name: str) -> str:
        """The header that the user called `name`."""
        headers = list(self.sheet.schema)
        found = [name] if name in headers else matching(name, headers)
        if not found:
            raise InputError(
                f"{self.sheet.name}: has no column {name!r}, which {self.description.heading} names; "
                + suggest(name, headers)
            )
        return found[0]

    def take(self, name: str, spellings: str) -> bool:
        """Map the column `name` to the first of the space-separated spellings that the sheet has.

        A column that is already mapped is left alone. Returns whether it is mapped now.
        """
        for spelling in spellings.split():
            if self.has(name):
                break
            found = matching(spelling, self.unused) or matching(spelling, self.sheet.partitions)
            if len(found) > 1:
                remedy = self.description.remedy(f'columns = {{ {name} = "HEADER" }}')
                raise InputError(
                    f"{self.sheet.name}: columns {found[0]!r} and {as_written(found[1])!r} could each be "
                    f"{name}; remove one, or {remedy}"
                )
            if found:
                self.columns[name] = found[0]
        return self.has(name)

    def imply(self, **settings: Any) -> None:
        """Apply the settings that come with a layout, except where the user gave their own."""
        own = self.description.settings
        given = {key: own.own_timezone if key == "timezone" else getattr(own, key) for key in settings}
        self.impose(**{key: value for key, value in settings.items() if not given[key]})

    def impose(self, **settings: Any) -> None:
        """Apply settings over the user's own."""
        described = self.description
        self.description = TableDescription(
            described.table, described.settings.model_copy(update=settings), described.arm
        )

    def label(self, template: str) -> str:
        """Fill in `{file}` and `{folder}` in an id."""
        path = self.sheet.path
        if path is None:
            return template.replace("{file}", self.description.table)
        return template.replace("{file}", stem(path)).replace("{folder}", as_text(path.parent.name))


def matching(spelling: str, headers: Iterable[str]) -> list[str]:
    """The headers that spell this name, or else those that do with a unit after it."""
    name, headers = tidy(spelling), list(headers)
    exact = [header for header in headers if tidy(as_written(header)) == name]
    return exact or [header for header in headers if split_unit(as_written(header))[0] == name]
