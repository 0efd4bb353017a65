"""Partition folders, and Delta tables, whose log alone says which of their files are current."""

from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from gridbench.engine.readers.formats.sheets import FrameSheet, Sheet, require
from gridbench.engine.readers.settings import TableDescription

_LOG = "_delta_log"
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(folder: Path) -> dict[str, str | None]:
    """The columns that a path spells as folders, such as `series_id=007/`."""
    pairs = (part.partition("=") for part in folder.parts)
    return {
        unquote(name): None if value == _NULL else unquote(value)
        for name, _, value in pairs
        if name and value
    }


def delta_root(path: Path) -> Path | None:
    """The Delta table that `path` is, or is a partition or a data file of."""
    folder = path.parent if path.suffix == ".parquet" and not path.is_dir() else path
    while not (folder / _LOG).is_dir():
        if "=" not in folder.name:
            return None
        folder = folder.parent
    return folder


def delta_tables(paths: Sequence[Path]) -> list[Path]:
    """Replace the data files of Delta tables with their partitions, each once. Other paths are kept."""
    data = [path for path in paths if not {_LOG, "_change_data"}.intersection(path.parts)]
    tables = dict.fromkeys(path.parent if path.is_file() and delta_root(path) else path for path in data)
    return [path for path in tables if not (path.is_dir() and tables.keys() & path.parents)]


def delta_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    """Read the current rows of a Delta table, or of one of its partitions."""
    require("deltalake", "delta", name)
    root = delta_root(path) or path
    frame = pl.scan_delta(root.resolve().as_uri())
    schema = frame.collect_schema()
    for column, text in partition_values(path.relative_to(root)).items():
        frame = frame.filter(
            pl.col(column).is_null() if text is None else pl.col(column) == _typed(text, schema[column])
        )
    return FrameSheet(name, path, schema, frame=frame)


def _typed(text: str, kind: pl.DataType) -> object:
    if isinstance(kind, pl.Datetime):
        return pl.Series([text]).str.to_datetime(time_zone="UTC").dt.replace_time_zone(kind.time_zone).item()
    if kind == pl.Date:
        return date.fromisoformat(text)
    return text == "true" if kind == pl.Boolean else pl.Series([text]).cast(kind).item()
