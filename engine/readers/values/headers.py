"""Column names as people write them, and the search for the row that holds them."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from gridbench.engine.readers.values.units import is_power, unit_named

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# A word such as `kW` inside a header. After a number it is a rating, and beside a slash part of a rate.
_INNER_UNIT = re.compile(r"(?i)(?<![^\s_(\[,-])(?<!\d )([km](?:wh|w|va))(?![^\s_)\],-])")
# The same, however it is joined to its neighbours: `loadKW`, `P/kW` or `KWH/hh`.
# `GW North` and `KW1` are names.
_JOINED_UNIT = re.compile(
    r"(?:(?<![A-Za-z\d])(?<!\d )(?!^[Gg])|(?<=[a-z])(?=kW|kVA|[KMG][WV]))"
    r"(?i:([kmg](?:wh?|vah?)))(?![a-z\d]|[A-Z](?![a-z]))"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ZONE = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[UG]))(?i:utc|gmt)(?![A-Za-z/])(?: ?([-+]) ?(\d\d?)(?::?(\d\d))?)?"
)
_PAIRED_ZONES = {"cet/cest": "Europe/Brussels", "eet/eest": "Europe/Athens", "wet/west": "Europe/Lisbon"}
_MEASURE = re.compile(r"(?i)power|load|demand|temp")
_VALUE = re.compile(r"[-+−(]?[\d.,]")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?![^\sT])")


@lru_cache(maxsize=4096)
def tidy(header: str) -> str:
    """Normalise a header, so that `Series ID`, `series-id` and `SeriesID` are equal."""
    return re.sub(r"[\s_\-\ufeff]+", "", header).casefold()


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str | None]:
    """Split a header into its tidy name and its unit: `Power (kW)` and `power_kW` give ("power", "kW")."""
    header = header.strip()
    for bracketed in reversed(list(_BRACKETED.finditer(header))):
        unit = "UTC" if bracketed[1].upper() in ("UTC", "GMT") else unit_named(bracketed[1])
        rest = header[: bracketed.start()] + header[bracketed.end() :]
        # In the middle of a name, a lone letter is more often a compass point or a circuit.
        is_sure = bracketed.end() == len(header) or len(bracketed[1]) > 1 or _MEASURE.search(rest)
        if unit and rest and is_sure:
            return tidy(rest), unit
    *words, last = re.split(r"[\s_]+", header)
    unit = "UTC" if last.upper() == "UTC" else unit_named(last)
    if unit and words:
        return tidy("".join(words)), unit
    if is_power(unit):
        return tidy(header), unit
    inner = _INNER_UNIT.search(header)
    return tidy(header), unit_named(inner[1]) if inner else None


def joined_unit(header: str) -> str | None:
    """The one unit of power anywhere in a header that is already known to head power."""
    found = {unit_named(text) for text in _JOINED_UNIT.findall(header)}
    return found.pop() if len(found) == 1 else None


def header_words(header: str) -> list[str]:
    """The words of a header in lower case: `startTime_UTC` has three."""
    return [word.lower() for word in _WORD.findall(header)]


def header_zone(header: str) -> str | None:
    """The clock that a header of stamps names, as in `utc_time`, `Time (UTC+1)` or `MTU (CET/CEST)`."""
    if paired := next((zone for pair, zone in _PAIRED_ZONES.items() if pair in tidy(header)), None):
        return paired
    if not (found := _ZONE.search(header)) or "bst" in header_words(header):
        return None
    hours = int(found[2] or 0) * (-1 if found[1] == "+" else 1)  # as the Etc zones count them
    if int(found[3] or 0) or not -14 <= hours <= 12:
        return None
    return f"Etc/GMT{hours:+}" if hours else "UTC"


@lru_cache(maxsize=4096)
def without_unit(header: str) -> str:
    """A header as it is written, less a unit at its end."""
    rest = re.fullmatch(r"(.+?)(?:\s*[(\[]([^()\[\]]*)[)\]]|[\s_]+([^\s_]{2,}))", header.strip())
    return rest[1] if rest and unit_named(rest[2] or rest[3] or "") else header.strip()


def header_likeness(cells: Sequence[str], known: Collection[str]) -> tuple[int, int]:
    """Rank a row as a possible header: by how many known names it has, and then by how many words.

    A row with a date is data, whatever its words. So is a lone `Y`, which is a flag more often than a name.
    """
    found = (cell for cell in map(str.strip, cells) if cell and len(cell) < 200 and not _VALUE.match(cell))
    if any(map(_DATE.match, cells)):
        return 0, int(any(found))
    words = set(found)
    names = ({tidy(word) for word in words} | {split_unit(word)[0] for word in words}).intersection(known)
    return (len(names) if names != {"y"} and any(map(str.strip, cells[1:])) else 0), len(words)


def stacked_header(rows: Sequence[Sequence[str]]) -> tuple[int, list[str]] | None:
    """Join the header rows in which pandas saves columns such as ("load", 0.9) or ("load", 0.8, "lower").

    Returns the number of the last such row and the joined headers, or None for any other file.
    """
    if len(rows) < 3 or not any(rows[0]) or len({len(row) for row in rows[:3]}) > 1:
        return None
    index = next(column for column, cell in enumerate(rows[0]) if cell)
    if not index or any(rows[1][:index]) or not all(re.fullmatch(r"0\.\d+", c) for c in rows[1][index:]):
        return None
    depth = 3 if set(rows[2][index:]) <= {"lower", "upper"} else 2
    joined = ["_".join(cells) for cells in zip(*(row[index:] for row in rows[:depth]), strict=True)]
    if len(rows) > depth and len(rows[depth]) == len(rows[0]) and not any(rows[depth][index:]):
        return depth, [*rows[depth][:index], *joined]  # the names of the index have a row of their own
    return depth - 1, [*rows[0][:index], *joined]


def with_units_row(rows: Sequence[Sequence[str]], header: int) -> tuple[int, list[str]]:
    """Join the header to a row of units under it, if there is one. Return the last row, and the headers."""
    names, (below, first) = list(rows[header]), [*rows[header + 1 : header + 3], (), ()][:2]
    units = [cell.strip().strip("[]()") for cell in below]
    measured = [n for n, cell in enumerate(first) if _VALUE.match(cell.strip()) and not _DATE.match(cell)]
    stated = [column for column in measured if column < min(len(names), len(units)) and units[column]]
    is_timed = any(map(_DATE.match, first))
    if not is_timed or any(map(_VALUE.match, units)) or not any(unit_named(units[n]) for n in stated):
        return header, names
    for column in stated:
        names[column] = f"{names[column].strip()} ({units[column]})"
    return header + 1, names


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


def unheaded_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The columns that are blank in the first row alone, as `distinct_headers` names them."""
    blank = [column for column, cell in enumerate(rows[0]) if not cell.strip()]
    return [f"#{n + 1}" for n in blank if any(n < len(row) and row[n].strip() for row in rows[1:])]


@lru_cache(maxsize=4096)
def as_written(header: str) -> str:
    """Undo the numbering of `distinct_headers`."""
    return re.sub(r"#\d+$", "", header)
