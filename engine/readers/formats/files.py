"""Which files make up a table, and which reader opens each."""

import glob
import os
import re
from collections.abc import Collection
from pathlib import Path

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.delimited import delimited_sheet
from gridbench.engine.readers.formats.delta import delta_root, delta_sheet, delta_tables, partition_values
from gridbench.engine.readers.formats.excel import excel_sheet, is_workbook
from gridbench.engine.readers.formats.gridded.opening import GRIB_SUFFIXES, NETCDF_SUFFIXES, is_grib, is_zarr
from gridbench.engine.readers.formats.gridded.sheet import grid_sheet
from gridbench.engine.readers.formats.nem12 import is_nem12, nem12_sheet
from gridbench.engine.readers.formats.open_meteo_files import open_meteo_sheet
from gridbench.engine.readers.formats.sheets import (
    FrameSheet,
    Sheet,
    arrow_sheet,
    as_input_error,
    json_sheet,
    parquet_sheet,
)
from gridbench.engine.readers.settings import SETTINGS_FILE, TableDescription

FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), parquet_sheet),
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz"), delimited_sheet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), excel_sheet),
    **dict.fromkeys((".arrow", ".feather"), arrow_sheet),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), json_sheet),
    **dict.fromkeys((*NETCDF_SUFFIXES, *GRIB_SUFFIXES, ".zarr"), grid_sheet),
}
HUB_FORECASTS, HUB_READINGS = "model-output", "target-data/time-series"  # as the hubverse lays them out
_PART = re.compile(r"(part|data)([-_.].*)?|[-\d]+|[-\da-f]{32,}")  # as libraries name a partition's files


def _suffix(path: Path) -> str:
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), "")


def stem(path: Path) -> str:
    """A file's name without the suffix of its format."""
    suffix = _suffix(path) or ("" if path.is_dir() else path.suffix)
    return as_text(path.name[: len(path.name) - len(suffix)])


def arm_name(path: Path) -> str:
    """The arm that a file belongs to: its own name, unless it is a part of its folder's."""
    name = stem(path)
    if re.fullmatch(rf"\d[-\dT_]*-{re.escape(stem(path.parent))}", name):  # a hub's ROUND-MODEL
        return stem(path.parent)
    if "=" in path.parent.name and _PART.fullmatch(name):
        return next(stem(folder) for folder in path.parents if "=" not in folder.name)
    return name


def as_text(name: str) -> str:
    """A file's name as valid text. The bytes that the locale could not decode are read as UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_path(text: str) -> str:
    """The inverse of `as_text`, for a path in the settings, with `~` expanded."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        text = os.fsdecode(text.encode(errors="surrogateescape"))
    return os.path.expanduser(text)  # noqa: PTH111 (pathlib would tidy the pattern)


def entries(folder: Path) -> list[Path]:
    """The tables and folders in a folder, without hidden files and the lock files of spreadsheets."""
    with as_input_error(str(folder)):
        found = (
            sorted(folder.iterdir(), key=lambda path: os.path.normcase(path.name)) if folder.is_dir() else []
        )
    return [p for p in found if is_visible(p.name) and (_suffix(p) or p.is_dir())]


def forecast_entries(folder: Path) -> list[Path]:
    """What lies in a study's folder of forecasts, whose name may have capitals, as a table's may."""
    return [path for home in entries(folder) if home.name.lower() == "forecasts" for path in entries(home)]


def is_visible(name: str) -> bool:
    return not name.startswith((".", "_", "~$"))


def files_under(path: Path) -> list[Path]:
    """The tables at or below `path`. A Zarr store, a Delta table or a partition of one is one table."""
    if not path.is_dir() or delta_root(path) or is_zarr(path):
        return [path]
    inside = [p for p in entries(path) if not (p.is_symlink() and path.resolve().is_relative_to(p.resolve()))]
    return [file for entry in inside for file in files_under(entry)]


def is_literal(folder: Path, pattern: str) -> bool:
    """Whether a `path` setting names something as it stands, so that its brackets are no wildcards."""
    return os.path.exists(folder / pattern)  # noqa: PTH110 (pathlib raises on an overlong name)


def find_files(folder: Path, description: TableDescription) -> list[Path]:
    """The files that a table's `path` setting matches, or else those named after the table."""
    if description.settings.path is None:
        if description.arm is None:
            named = [path for path in entries(folder) if stem(path).lower() == description.table]
            if not named and description.table == "power":
                hub = folder / HUB_READINGS
                named = [path for path in entries(hub.parent) if stem(path) == hub.name]
        else:
            named = [path for path in forecast_entries(folder) if stem(path) == description.arm]
        return [file for path in named for file in files_under(path)]
    found: list[Path] = []
    for pattern in map(as_path, description.settings.path):
        exact = is_literal(folder, pattern)
        matches = [pattern] if exact else sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        paths = [folder / match for match in matches if not Path(match).name.startswith("~$")]
        files = delta_tables([file for path in paths for file in files_under(path)])
        if not files:
            raise InputError(
                f"{SETTINGS_FILE}: {description.heading} path: no table matches {pattern!r}; "
                f"write it relative to {folder}"
            )
        found += files
    return list(dict.fromkeys(found))


def shown(path: Path, folder: Path) -> str:
    """A file's name in messages: relative to the study's folder, if it is inside."""
    return as_text(path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path))


def open_sheet(path: Path, folder: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    """Open a file by its suffix. `known` holds the tidy names by which to recognise its header row."""
    name = shown(path, folder)
    reader = delta_sheet if path.is_dir() else FORMATS.get(_suffix(path), delimited_sheet)
    with as_input_error(name):
        if path.is_file() and not path.stat().st_size:  # as a failed download leaves it, in any format
            return FrameSheet(name, path, {})
        if is_zarr(path) or is_grib(path):
            reader = grid_sheet
        elif reader in (excel_sheet, delimited_sheet):  # Many a download is text that is named `.xls`.
            reader = excel_sheet if is_workbook(path) else nem12_sheet if is_nem12(path) else delimited_sheet
        sheet = open_meteo_sheet(name, path) or reader(name, path, description, known)
    sheet.add_partitions(partition_values(Path(name).parent))
    return sheet
