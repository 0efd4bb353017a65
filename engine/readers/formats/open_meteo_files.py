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
_JSON_START = re.compile(rb'\s*\[?\s*\{[^{]*"(utc_offset_seconds|hourly|hourly_units)"\s*:')
_CSV_START = re.compile(rb"(location_id,)?latitude,longitude,elevation,utc_offset_seconds")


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
    elif _CSV_START.match(head) and len(tables := _csv_tables(path)) > 1:
        parse, word = partial(_from_csv, path), "line"
        first_row = _longest(tables)[0] + 2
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
    starts = [found.end() for found in re.finditer(rb"\n,*\r?\n(?=(location_id,)?time,)", content)]
    return [
        (content.count(b"\n", 0, start), content[start:stop].rstrip(b",\r\n"))
        for start, stop in zip(starts, [*starts[1:], len(content)], strict=False)
    ]


def _longest(tables: list[tuple[int, bytes]]) -> tuple[int, bytes]:
    """The table with the most rows: the hourly one, beside `current` and `daily`."""
    return max(tables, key=lambda table: table[1].count(b"\n"))


def _from_csv(path: Path) -> Download:
    tables = _csv_tables(path)
    with path.open("rb") as file:
        locations = pl.read_csv(b"".join(next(file) for _ in range(tables[0][0] - 1)), infer_schema=False)
    return pl.read_csv(_longest(tables)[1], infer_schema=False), list(locations.fill_null("").to_dicts())
