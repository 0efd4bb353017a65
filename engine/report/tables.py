"""What a table holds. The browser sorts, searches and pages it, with `assets/tables.js`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

import polars as pl

Tone: TypeAlias = Literal["good", "warn", "bad", "plain"]


@dataclass(frozen=True)
class Column:
    """How to show one column of a table's frame."""

    name: str  # in the frame
    label: str | None = None  # default: the name
    _: KW_ONLY
    unit: str = ""
    digits: int | None = None  # decimals; default: about four figures of the column's typical value
    percent: bool = False  # a share, shown times 100
    signed: bool = False
    bar: bool = False  # a bar from zero beside the figure
    interval: tuple[str, str] | None = None  # the columns of its limits: drawn as a dot and whiskers
    reason: str | None = None  # the column that says why, where the interval is blank
    tones: Mapping[str, Tone] = field(default_factory=dict)  # shows these words as badges
    code: bool = False
    strip: bool = False  # text of digits 0 to 9, drawn as a strip of shades from empty to full
    lowest: bool = False  # bold where it is the lowest of the row's columns that are so marked


@dataclass(frozen=True)
class Command:
    """A command line for each row of a table. The page quotes each word, and adds its own folder as --out."""

    words: Sequence[str]
    options: Mapping[str, str]  # each option, and the column of text that gives its value


@dataclass(frozen=True)
class Table:
    """A polars frame to show. Only the columns that are shown or filtered on are sent to the page."""

    frame: pl.DataFrame
    columns: Sequence[Column | str] = ()  # default: all of the frame's
    _: KW_ONLY
    title: str = ""
    note: str = ""
    filters: Sequence[str] = ()  # columns that get a drop-down list of their values
    picks: str | None = None  # a column whose cells, when clicked, choose that option of the page's pickers
    page_size: int = 15
    empty: str = "None."
    details: Sequence[Sequence[Any]] | None = None  # for each row, the blocks that open beneath it
    command: Command | None = None  # opens beneath each row, which its first column then names
    opens: str = "Close-up"  # the text of the button that opens a row
    printed_rows: int = 50

    def __post_init__(self) -> None:
        columns = [Column(c) if isinstance(c, str) else c for c in self.columns or self.frame.columns]
        shown = [name for column in columns for name in (column.name, *(column.interval or ()))]
        shown += [column.reason for column in columns if column.reason]
        shown += self.command.options.values() if self.command else ()
        object.__setattr__(self, "columns", columns)
        object.__setattr__(self, "frame", self.frame.select(list(dict.fromkeys([*shown, *self.filters]))))
