"""Open-Meteo's downloads that are not one plain table: its JSON, and a CSV with several tables."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import FrameSheet, Sheet

Download = tuple[pl.DataFrame, list[Mapping[str, str]]]  # the weather, and a record for each location
_HEAD_BYTES = 4096
_JSON_START = re.compile(rb'\s*\[?\s*\{[^{]*"(hourly|minutely_15|daily|current)(_units)?"\s*:\s*\{')
_CSV_START = re.compile(rb'"?(?:location_id|latitude)"?([,;\t]).*utc_offset_seconds', re.IGNORECASE)
_TABLE_START = re.compile(rb'\n[",;\t]*\r?\n((?:"?location_id"?.)?"?time"?[,;\t])', re.IGNORECASE)


@dataclass
class OpenMeteoSheet(FrameSheet):
    """It parses its file again for each reading, so that an archive of runs is never held whole."""

    parse: Callable[[], Download] | None = None

    @contextmanager
    def scan(self) -> Iterator[pl.DataFrame]:
        assert self.parse is not None
        yield self.parse()[0]


def open_meteo_sheet(name: str, path: Path) -> Sheet | None:
    """Open the file if it is one of these downloads."""
    if path.suffix.lower() not in (".json", ".csv") or path.is_dir():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    if _JSON_START.match(head) and b'"data"' not in head:
        parse, first_row, word = partial(_from_json, name, path), 1, "record"
    elif (start := _CSV_START.match(head)) and len(tables := _csv_tables(path)) > 1:
        parse, word = partial(_from_csv, path, start[1].decode()), "line"
        first_row = _hourly(tables)[0] + 2
    else:
        return None
    frame, notes = parse()
    return OpenMeteoSheet(name, path, frame.schema, first_row, word, notes, parse=parse)


def _from_json(name: str, path: Path) -> Download:
    content = json.loads(path.read_text("utf-8-sig"))
    locations: list[dict[str, Any]] = content if isinstance(content, list) else [content]
    frames, notes = [], []
    for number, location in enumerate(locations):
        table = next((key for key in ("hourly", "minutely_15") if key in location), None)
        if table is None:
            raise InputError(f"{name}: has no `hourly` weather; ask Open-Meteo for hourly variables")
        units = location.get(f"{table}_units", {}) | {"time": None}
        columns = [
            pl.Series(f"{key} ({units[key]})" if units.get(key) else key, values, strict=False)
            for key, values in location[table].items()
        ]
        frame, note = (
            pl.DataFrame(columns),
            {"utc_offset_seconds": str(location.get("utc_offset_seconds", ""))},
        )
        if len(locations) > 1:
            note["location_id"] = str(location.get("location_id", number))
            frame = frame.with_columns(location_id=pl.lit(note["location_id"]))
        frames.append(frame)
        notes.append(note)
    return pl.concat(frames, how="diagonal_relaxed"), list(notes)


def _csv_tables(path: Path) -> list[tuple[int, bytes]]:
    """The tables below the locations, each with the number of lines above it."""
    content = path.read_bytes()
    starts = [found.start(1) for found in _TABLE_START.finditer(content)]
    return [
        (content.count(b"\n", 0, start), content[start:stop].rstrip(b",;\t\r\n"))
        for start, stop in zip(starts, [*starts[1:], len(content)], strict=False)
    ]


def _hourly(tables: list[tuple[int, bytes]]) -> tuple[int, bytes]:
    """The hourly table: beside `current` and `daily`, it has the most times of day, or else rows."""
    return max(tables, key=lambda table: (table[1].count(b":"), table[1].count(b"\n")))


def _from_csv(path: Path, separator: str) -> Download:
    read = partial(pl.read_csv, separator=separator, infer_schema=False)
    tables = _csv_tables(path)
    locations = read(b"\n".join(path.read_bytes().split(b"\n", tables[0][0])[:-2]))
    weather = read(_hourly(tables)[1])
    # A spreadsheet pads every row to the width of the widest table.
    weather = weather.drop(pl.selectors.matches(r"^(_duplicated_\d+)?$"))
    return weather, list(locations.fill_null("").to_dicts())
