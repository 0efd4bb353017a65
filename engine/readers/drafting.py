"""Draft a `gridbench.toml` from the files in a folder, leaving blank what the files cannot tell."""

import glob
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.excel import sheet_names
from gridbench.engine.readers.formats.files import (
    HUB_FORECASTS,
    HUB_READINGS,
    entries,
    files_under,
    open_sheet,
    shown,
    stem,
)
from gridbench.engine.readers.layouts.detection import (
    draft_mappings,
    known_headers,
    missing_columns,
    unread_headers,
)
from gridbench.engine.readers.parsing.batches import SheetReader, clean, raw_batches
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import SPAN
from gridbench.engine.readers.settings import BLANK, TABLE_NAMES, DataSettings, TableDescription
from gridbench.engine.readers.values.headers import tidy
from gridbench.engine.readers.wording import list_names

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
_QUESTIONS = {
    "path": "the file, folder or pattern of your readings",
    "encoding": 'it is not UTF-8: "cp1252", "utf-16", ...',
    "sheet": "which of the workbook's sheets to read",
    "decimal": '"." or ","',
    "date_format": '"day first", "month first" or a pattern like "%d/%m/%Y %H:%M"',
    "timezone": 'of stamps that carry no offset: "UTC", "Europe/London", ...',
    "stamps": '"start" or "end": which end of its period a stamp marks',
    "issued": 'when the forecasts were made: "D-1 10:00", a lead like "6h", or one instant',
}
# Stand-ins for the answers, so that reading goes on and finds the next question.
_TRIALS = {"encoding": "latin-1", "decimal": ".", "date_format": "day first", "timezone": "UTC"}
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]?([A-Za-z]{3}[-/. ]?|\d\d?[-/.])\d\d(\d\d)?)(\D|$)"
_NAMES_A_SERIES = r"(zone|primary)?(substation|feeder|meter|region|asset|transformer)(name|id)?"


@dataclass
class Draft:
    """The text of the settings, and what to tell the user about it."""

    text: str = _STUDY
    choices: list[str] = field(default_factory=list)  # the columns that each table is read from
    questions: list[str] = field(default_factory=list)  # the blanks that must be filled in
    notes: list[str] = field(default_factory=list)  # files that were left out, or could not be read


@dataclass
class _File:
    """One file, as one of the study's tables."""

    path: Path
    mappings: list[ColumnMapping]  # one for each arm
    asked: set[str]  # settings that it cannot be read without
    guessed: dict[str, str]  # headers that were chosen by their contents, which the settings must name
    negative: bool = False
    states_periods: bool = False  # by ranges or numbers, so that `stamps` does not matter

    @property
    def mapping(self) -> ColumnMapping:
        return self.mappings[0]

    @property
    def table(self) -> str:
        return self.mapping.description.table


def draft_settings(folder: Path) -> Draft:
    draft = Draft()
    files = _find_tables(folder, draft.notes)
    alike: dict[object, list[_File]] = {}
    for file in files:
        alike.setdefault((_heading(file, folder), *file.mapping.sheet.schema), []).append(file)
    sections: dict[tuple[str, tuple[str, ...]], list[_File]] = {}
    for group in alike.values():
        for file in group:
            _try_reading(file, [each.mapping for each in group], draft.notes)
        asked = set().union(*(file.asked for file in group))
        for file in group:
            lines = tuple(_lines(file, asked, folder))
            sections.setdefault((_heading(file, folder), lines), []).append(file)
    headings = [heading for heading, _ in sections]
    if "power" not in headings:
        draft.notes.append(f"{folder}: found no table of readings; put your exports there")
        _add_section(draft, "[data.power]", [_question("path")])
    for (heading, lines), group in sections.items():
        title = f"[[data.{heading}]]" if headings.count(heading) > 1 else f"[data.{heading}]"
        _add_section(draft, title, [f"path = {_paths([file.path for file in group], folder)}", *lines])
        if group[0].mapping.columns:
            draft.choices.append(f"{title} {_choice(group[0])}")
    if "series" not in headings:
        draft.text += _NO_SERIES
    return draft


def _add_section(draft: Draft, title: str, lines: list[str]) -> None:
    draft.text += "\n".join(["", title, *lines, ""])
    draft.questions += [f"{title} {line}" for line in lines if BLANK in line]


def _find_tables(folder: Path, notes: list[str]) -> list[_File]:
    files: list[_File] = []
    for path in [file for entry in entries(folder) if entry.name != "results" for file in files_under(entry)]:
        try:
            files += _recognise(path, folder)
        except InputError as error:
            notes.append(f"left out {error}")
    untimed = [file for file in files if file.table == "power" and not file.mapping.has("time")]
    if any(file.table == "power" and file.mapping.has("time") for file in files):
        for file in untimed:
            if _home(file.path, folder) != "power":
                files.remove(file)
                notes.append(f"left out {file.mapping.sheet.name}: found no column of times in it")
    elif not untimed:  # Some files of forecasts hold the actuals too.
        actuals = [_mapped("power", file.path, folder) for file in files if file.table == "forecasts"]
        files += [f for f in actuals if tidy(f.mapping.columns.get("power", "")) in ("y", "observed", "load")]
    return files


def _recognise(path: Path, folder: Path) -> list[_File]:
    """Map a file to the tables that its name or headers suggest."""
    if (home := _home(path, folder)) in TABLE_NAMES:
        return [_mapped(home, path, folder)]
    if home in ("simulated", "truth", "hub-config", "auxiliary-data"):
        return []
    if home == "target-data":
        return [_mapped("power", path, folder)] if shown(path, folder).startswith(HUB_READINGS) else []
    for table in _MOST_TELLING_FIRST:
        try:
            file = _mapped(table, path, folder)
        except InputError:  # If the file itself is at fault, it is refused again as readings.
            continue
        missing = missing_columns(file.mapping)
        if "ENTSO-E" in file.mapping.layouts:
            return [_mapped("power", path, folder), file]
        if not missing or (missing == ["origin"] and _names_levels(file.mapping)):
            return [file]
    file = _mapped("power", path, folder)
    has_temperature = any(tidy(header).startswith("temp") for header in file.mapping.sheet.schema)
    if "weather" in path.name.lower() or has_temperature:
        return [_mapped("weather", path, folder)]
    if not file.mapping.has("time") and not missing_columns(
        (series := _mapped("series", path, folder)).mapping
    ):
        return [series]
    return [file]


def _names_levels(mapping: ColumnMapping) -> bool:
    """Whether headers mark a file as forecasts, though it has no origins. P1 to P48 are a day's periods."""
    levels = mapping.levels
    return (
        len(levels) > 1 and levels[0] < 0.5 < levels[-1] and "P1" not in map(str.upper, mapping.sheet.schema)
    )


def _mapped(table: str, path: Path, folder: Path) -> _File:
    trials: dict[str, Any] = {}
    while True:
        description = TableDescription(table, DataSettings(**trials))
        try:
            sheet = open_sheet(path, folder, description, known_headers(description))
            break
        except InputError as error:
            if (key := _wanted(error, {"encoding", "sheet"} - trials.keys())) is None:
                raise
            trials[key] = sheet_names(path)[0] if key == "sheet" else _TRIALS[key]
    mappings = draft_mappings(sheet, description)
    if guessed := _guess_columns(mappings[0]):
        settings = DataSettings.model_validate(trials | {"columns": guessed})
        mappings = draft_mappings(sheet, TableDescription(table, settings))
    return _File(path, mappings, set(trials), guessed)


def _wanted(error: InputError, keys: set[str]) -> str | None:
    """The setting, among `keys`, that an error asks for."""
    return next((key for key in sorted(keys) if f"set {key}" in str(error)), None)


def _guess_columns(mapping: ColumnMapping) -> dict[str, str]:
    """Columns that no layout knows: the only one of dates, and the only one named like a substation."""
    found: dict[str, list[str]] = {}
    if "time" in mapping.table.stamps and not mapping.has("time") and mapping.unused:
        cells = mapping.sheet.first_cells(mapping.unused)
        found["time"] = [each.name for each in cells if 2 * each.str.contains(_DATE).sum() > len(each)]
    if mapping.description.table == "power" and "series_id" not in mapping.columns:
        labels = [header for header, kind in mapping.sheet.schema.items() if kind == pl.String]
        found["series_id"] = [header for header in labels if re.fullmatch(_NAMES_A_SERIES, tidy(header))]
    return {name: headers[0] for name, headers in found.items() if len(headers) == 1}


def _try_reading(file: _File, siblings: list[ColumnMapping], notes: list[str]) -> None:
    """Read a file's first rows, to find every setting without which they are refused."""
    mapping = file.mapping
    stated, errors = mapping.description, []
    try:
        while mapping.columns:
            reader = SheetReader(mapping, siblings)
            try:
                frame = next((clean(raw, reader) for raw in raw_batches(reader)), pl.DataFrame())
                file.negative = "power" in frame and (frame["power"] < 0).sum() * 2 > len(frame)
                file.states_periods = reader.has_ranges or SPAN in frame
                break
            except InputError as error:
                errors.append(error)
                if (key := _wanted(error, _TRIALS.keys() - file.asked)) is None:
                    # A stand-in that did not help may have caused this error, so its first form is given.
                    again = _wanted(error, set(_TRIALS))
                    notes.append(str(next(e for e in errors if _wanted(e, set(_TRIALS)) == again)))
                    if not stated.settings.timezone and _lacks_offsets(mapping):
                        file.asked.add("timezone")
                    break
                file.asked.add(key)
                mapping.impose(**{key: _TRIALS[key]})
    except InputError:
        pass  # The file is damaged, which the note has said.
    mapping.description = stated
    if "time" in mapping.table.stamps and not mapping.has("time"):
        file.asked.add("timezone")


def _lacks_offsets(mapping: ColumnMapping) -> bool:
    headers = [header for name, header in mapping.columns.items() if name in (*mapping.table.stamps, "date")]
    return any(map(mapping.sheet.has_bare_stamps, headers))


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


def _heading(file: _File, folder: Path) -> str:
    if file.table != "forecasts":
        return file.table
    if "ENTSO-E" in file.mapping.layouts:
        return "forecasts.day_ahead"
    parts = file.path.relative_to(folder).parts
    inside = parts[0].lower() in ("forecasts", HUB_FORECASTS)
    return f"forecasts.{_quoted(stem(folder.joinpath(*parts[: 1 + inside])))}"


def _choice(file: _File) -> str:
    """Say which header each column is read from, and which are not read."""
    sources: dict[str, set[str]] = {}
    for mapping in file.mappings:
        for name, header in mapping.columns.items():
            stacked = mapping.is_number(name) and name not in mapping.table.numbers
            label = {"power": "power", "forecasts": "values"}.get(file.table) if stacked else None
            sources.setdefault(label or name.partition("#")[0], set()).add(header)
    parts = [f"{name} from {list_names(headers)}" for name, headers in sources.items()]
    if unread := unread_headers(file.mappings):
        parts.append(f"not {list_names(unread)}")
    return "reads " + "; ".join(parts)


def _question(key: str) -> str:
    return f'{key} = "{BLANK}"  # {_QUESTIONS[key]}'


def _lines(file: _File, asked: set[str], folder: Path) -> Iterator[str]:
    """The lines of TOML that describe one file."""
    mapping, table = file.mapping, file.table
    settings, missing = mapping.description.settings, missing_columns(mapping)
    if mapping.layouts:
        yield f"# layout: {', '.join(mapping.layouts)}"
    if mapping.columns:
        yield f"# {_choice(file)}"
    if "origin" in missing:
        missing.remove("origin")
        asked = asked | {"issued"}
    if missing and table == "weather" and not mapping.has("irradiance"):
        missing.append("irradiance")
    if columns := file.guessed | dict.fromkeys(missing, BLANK):
        pairs = ", ".join(f"{_quoted(name)} = {_quoted(header)}" for name, header in columns.items())
        hint = f"  # from {_quoted(mapping.unused[:20])}; delete any that it lacks" if missing else ""
        yield f"columns = {{ {pairs} }}{hint}"
    native = (
        _home(file.path, folder) == table and not mapping.layouts and mapping.columns.get("time") == "time"
    )
    if "time" in mapping.table.stamps and settings.stamps is None and not (native or file.states_periods):
        asked = asked | {"stamps"}
    yield from (_question(key) for key in _QUESTIONS if key in asked)
    if table in ("power", "forecasts") and not settings.unit and not mapping.has("unit"):
        yield '# unit = "kW"  # default MW'
    if table == "covariates":
        yield f"# known_ahead = {_quoted(sorted(mapping.numbers))}  # those known for the horizon"
    if mapping.table.key in mapping.constants:
        yield f'# {mapping.table.key} = "NAME"  # default: from the file'
    unread = unread_headers(file.mappings)
    labels = [header for header in unread if mapping.sheet.schema[header] in (pl.String, pl.Categorical)]
    if table in ("power", "forecasts") and labels:
        yield f'# where = {{ {_quoted(labels[0])} = "VALUE" }}  # if it tells rows of one key apart'
    if unread and not missing:
        yield f"# ignore = {_quoted(unread)}  # to confirm that these are not needed"
    if file.negative:
        yield "# sign = -1  # these readings are mostly negative, and demand should be positive"
