"""Draft a `gridbench.toml` from the files in a folder, leaving blank what the files cannot tell."""

import glob
import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.files import entries, files_under, open_sheet, shown, stem
from gridbench.engine.readers.layouts.detection import draft_mappings, known_headers, missing_columns
from gridbench.engine.readers.parsing.batches import SheetReader, clean, raw_batches
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.settings import BLANK, TABLE_NAMES, DataSettings, TableDescription
from gridbench.engine.readers.values.headers import tidy

_STUDY = """[study]
# timezone = "Europe/London"  # for calendar features; default UTC
# holidays = "GB-ENG"
# first_origin = 2025-07-01
# horizon = "168h"
# step = "30m"  # finer readings are averaged to it
"""
_NO_SERIES = """
# Add series.csv, with the columns series_id, kind, latitude and longitude, so that a substation's false
# zeros are left out and the models know where the sun is. kind is primary, bsp, gsp or generator.
"""
_MOST_TELLING_FIRST = ("forecasts", "weather_forecasts", "weather", "links", "events")
_TRIALS = {  # a setting that the rows may need: a value to try in its place, and what to ask
    "decimal": (".", '"." or ","'),
    "date_format": ("day first", '"day first", "month first" or a pattern like "%d/%m/%Y %H:%M"'),
    "timezone": ("UTC", 'of stamps that carry no offset: "UTC", "Europe/London", ...'),
}


@dataclass
class Draft:
    """The text of the settings, the blanks that the user must fill in, and notes on files left out."""

    text: str = _STUDY
    questions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def draft_settings(folder: Path) -> Draft:
    draft = Draft()
    groups: dict[tuple[str, tuple[str, ...]], list[Path]] = {}
    for path in [file for entry in entries(folder) if entry.name != "results" for file in files_under(entry)]:
        try:
            mapping = _recognise(path, folder)
            if mapping is not None:
                groups.setdefault(
                    (_heading(mapping, path, folder), _lines(mapping, path, folder)), []
                ).append(path)
        except InputError as error:
            draft.notes.append(f"left out {error}")
    if not any(heading == "power" for heading, _ in groups):
        for path in [path for (heading, _), paths in groups.items() if "." in heading for path in paths]:
            # Some files of forecasts hold the actuals too.
            mapping = _mapped("power", path, folder)
            if tidy(mapping.columns.get("power", "")) in ("y", "observed", "load"):
                groups.setdefault(("power", _lines(mapping, path, folder)), []).append(path)
    if not any(heading == "power" for heading, _ in groups):
        raise InputError(
            "\n".join([f"{folder}: holds no table of readings; put your exports there", *draft.notes])
        )
    headings = [heading for heading, _ in groups]
    for (heading, lines), paths in groups.items():
        title = f"[[data.{heading}]]" if headings.count(heading) > 1 else f"[data.{heading}]"
        draft.text += "\n".join(["", title, f"path = {_paths(paths, folder)}", *lines, ""])
        draft.questions += [f"{title} {line}" for line in lines if BLANK in line]
    if "series" not in headings:
        draft.text += _NO_SERIES
    return draft


def _quoted(text: object) -> str:
    return json.dumps(text, ensure_ascii=False)


def _paths(paths: list[Path], folder: Path) -> str:
    """The TOML value of `path`: a pattern where one fits, so that later exports are found too."""
    names = [shown(path, folder) for path in paths]
    pattern = (Path(glob.escape(names[0])).parent / f"*{paths[0].suffix}").as_posix()
    if len(paths) > 1 and paths[0].parent != folder and set(folder.glob(pattern)) == set(paths):
        return _quoted(pattern)
    return _quoted(names if len(names) > 1 else names[0])


def _home(path: Path, folder: Path) -> str:
    return stem(folder / path.relative_to(folder).parts[0]).lower()


def _heading(mapping: ColumnMapping, path: Path, folder: Path) -> str:
    if mapping.description.table != "forecasts":
        return mapping.description.table
    parts = path.relative_to(folder).parts
    inside = parts[0] == "forecasts"
    return f"forecasts.{_quoted(stem(folder.joinpath(*parts[: 1 + inside])))}"


def _mapped(table: str, path: Path, folder: Path) -> ColumnMapping:
    description = TableDescription(table, DataSettings())
    return draft_mappings(open_sheet(path, folder, description, known_headers(description)), description)[0]


def _recognise(path: Path, folder: Path) -> ColumnMapping | None:
    """Map a file to the table that its name or headers suggest, or return None if it is not an input."""
    mapped = partial(_mapped, path=path, folder=folder)
    if (home := _home(path, folder)) in TABLE_NAMES:
        return mapped(home)
    if home in ("simulated", "truth"):
        return None
    for table in _MOST_TELLING_FIRST:
        if not missing_columns(mapping := mapped(table)):
            return mapping
    if "weather" in path.name.lower() or any(tidy(h).startswith("temp") for h in mapping.sheet.schema):
        return mapped("weather")
    if not (mapping := mapped("power")).has("time") and not missing_columns(series := mapped("series")):
        return series
    if not mapping.has("time"):
        raise InputError(
            f"{mapping.sheet.name}: no column of times was recognised; describe it by hand if it is needed"
        )
    return mapping


def _lines(mapping: ColumnMapping, path: Path, folder: Path) -> tuple[str, ...]:
    """The lines of TOML that describe one file."""
    table, settings = mapping.description.table, mapping.description.settings
    lines = [f"# layout: {', '.join(mapping.layouts)}"] if mapping.layouts else []
    if names := missing_columns(mapping):
        names += ["irradiance"] if table == "weather" and not mapping.has("irradiance") else []
        pairs = ", ".join(f'{_quoted(name)} = "{BLANK}"' for name in names)
        lines.append(
            f"columns = {{ {pairs} }}  # from {_quoted(mapping.unused[:20])}; delete any that it lacks"
        )
    asked, negative = _needs(mapping)
    lines += [f'{key} = "{BLANK}"  # {_TRIALS[key][1]}' for key in asked]
    native = _home(path, folder) == table and not mapping.layouts and mapping.columns.get("time") == "time"
    if "time" in mapping.table.stamps and settings.stamps is None and not native:
        lines.append(f'stamps = "{BLANK}"  # "start" or "end": which end of its period a stamp marks')
    if table in ("power", "forecasts") and not settings.unit and not mapping.has("unit"):
        lines.append('# unit = "kW"  # default MW')
    if mapping.table.key in mapping.constants:
        lines.append(f'# {mapping.table.key} = "NAME"  # default: from the file')
    if table in ("power", "forecasts") and (spare := _spare_labels(mapping)):
        lines.append(f'# where = {{ {_quoted(spare[0])} = "VALUE" }}  # if it tells rows of one key apart')
    if negative:
        lines.append("# sign = -1  # these readings are mostly negative, and demand should be positive")
    return tuple(lines)


def _spare_labels(mapping: ColumnMapping) -> list[str]:
    return [
        header for header in mapping.unused if mapping.sheet.schema[header] in (pl.String, pl.Categorical)
    ]


def _needs(mapping: ColumnMapping) -> tuple[list[str], bool]:
    """The settings without which the first rows are refused, and whether most readings are negative."""
    asked: list[str] = []
    if not mapping.columns:
        return asked, False
    while True:
        reader = SheetReader(mapping)
        try:
            frame = next((clean(raw, reader) for raw in raw_batches(reader)), None)
        except InputError as error:
            key = next((key for key in _TRIALS if f"set {key}" in str(error) and key not in asked), None)
            if key is None:
                return asked, False
            asked.append(key)
            mapping.impose(**{key: _TRIALS[key][0]})
        else:
            return asked, frame is not None and "power" in frame and (frame["power"] < 0).sum() * 2 > len(
                frame
            )
