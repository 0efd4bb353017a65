"""Column names as people write them, and the search for the row that holds them."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from gridbench.engine.readers.values.units import UNITS, unit_named

_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_VALUE = re.compile(r"[-+−(]?[\d.,]")


@lru_cache(maxsize=4096)
def tidy(header: str) -> str:
    """`Series ID`, `series-id` and `SeriesID` are one name."""
    return re.sub(r"[\s_\-\ufeff]+", "", header).casefold()


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str | None]:
    """The tidy name without its unit, and the unit: `Power (kW)` and `power_kW` give ("power", "kW")."""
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
    """Titles and notes may come first. The header is the row with most known names, then most words."""
    words = {cell for cell in map(str.strip, cells) if cell and len(cell) < 200 and not _VALUE.match(cell)}
    names = {tidy(word) for word in words} | {split_unit(word)[0] for word in words}
    return (len(names.intersection(known)) if any(map(str.strip, cells[1:])) else 0), len(words)


def records_in(rows: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """Rows above the header may hold a small table, headed by the row with most words."""
    rows = [row for row in rows if any(row)]
    first = max(range(len(rows)), key=lambda row: header_likeness(rows[row], ()), default=0)
    return [dict(zip(rows[first], row, strict=False)) for row in rows[first + 1 :]]


def distinct_headers(cells: Sequence[str]) -> list[str]:
    """Blank and repeated names are numbered, so that each column has its own."""
    headers: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip()
        headers[name if name and name not in headers else f"{name}#{number}"] = None
    return list(headers)


@lru_cache(maxsize=4096)
def as_written(header: str) -> str:
    return re.sub(r"#\d+$", "", header)
