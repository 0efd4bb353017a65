"""Column names as people write them, and the search for the row that holds them."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from gridbench.engine.readers.values.units import UNITS, unit_named

_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_VALUE = re.compile(r"[-+−(]?[\d.,]")


@lru_cache(maxsize=4096)
def tidy(header: str) -> str:
    """Normalise a header, so that `Series ID`, `series-id` and `SeriesID` are equal."""
    return re.sub(r"[\s_\-\ufeff]+", "", header).casefold()


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str | None]:
    """Split a header into its tidy name and its unit: `Power (kW)` and `power_kW` give ("power", "kW")."""
    header = header.strip()
    if bracketed := _BRACKETED.fullmatch(header):
        unit = "UTC" if bracketed[2].upper() in ("UTC", "GMT") else unit_named(bracketed[2])
        return (tidy(bracketed[1]), unit) if unit else (tidy(header), None)
    *words, last = re.split(r"[\s_]+", header)
    unit = "UTC" if last.upper() == "UTC" else unit_named(last)
    if unit and words:
        return tidy("".join(words)), unit
    return tidy(header), unit if unit in UNITS and UNITS[unit].quantity == "power" else None


def header_likeness(cells: Sequence[str], known: Collection[str]) -> tuple[int, int]:
    """Rank a row as a possible header: by how many known names it has, and then by how many words."""
    words = {cell for cell in map(str.strip, cells) if cell and len(cell) < 200 and not _VALUE.match(cell)}
    names = {tidy(word) for word in words} | {split_unit(word)[0] for word in words}
    return (len(names.intersection(known)) if any(map(str.strip, cells[1:])) else 0), len(words)


def records_in(rows: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """Read the rows above a header as a small table of notes, headed by the row with the most words."""
    rows = [row for row in rows if any(row)]
    first = max(range(len(rows)), key=lambda row: header_likeness(rows[row], ()), default=0)
    return [dict(zip(rows[first], row, strict=False)) for row in rows[first + 1 :]]


def distinct_headers(cells: Sequence[str]) -> list[str]:
    """Number blank and repeated headers, as in `power#3`, so that each column has its own."""
    headers: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip()
        headers[name if name and name not in headers else f"{name}#{number}"] = None
    return list(headers)


@lru_cache(maxsize=4096)
def as_written(header: str) -> str:
    """Undo the numbering of `distinct_headers`."""
    return re.sub(r"#\d+$", "", header)
