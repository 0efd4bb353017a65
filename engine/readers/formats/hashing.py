"""Hashes of a table's content, for the record of a run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl
import xxhash

from gridbench.engine.readers.formats.delta import delta_root
from gridbench.engine.readers.formats.gridded.opening import is_zarr, zarr_files
from gridbench.engine.readers.formats.sheets import Sheet, as_input_error, in_parallel


class TableHashes(Mapping[str, str]):
    """Each table's hash, by name. All are computed together when the first is asked for."""

    def __init__(self, tables: Mapping[str, Sequence[Sheet]]) -> None:
        self._tables = tables

    @cached_property
    def _found(self) -> dict[str, str]:
        return in_parallel(lambda name: _hash_table(self._tables[name]), list(self._tables))

    def __getitem__(self, name: str) -> str:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


def _hash_table(sheets: Sequence[Sheet]) -> str:
    digest = xxhash.xxh3_128()
    for sheet in sheets:
        digest.update(sheet.name.encode(errors="replace") + b"\0")
        with as_input_error(sheet.name):
            if sheet.path is None:
                _add_frame(digest, sheet)
            else:
                has_chunks = is_zarr(sheet.path)  # whose names say where their values belong
                for path in content_files(sheet.path):
                    if has_chunks:
                        digest.update(path.relative_to(sheet.path).as_posix().encode(errors="replace"))
                    _add_file(digest, path)
    return digest.hexdigest()


def content_files(table: Path) -> list[Path]:
    """The files to hash for a table. For a Delta table its log is enough, as it names every data file."""
    if is_zarr(table):
        return zarr_files(table)
    root = delta_root(table)
    return sorted(path for path in root.glob("_delta_log/*") if path.is_file()) if root else [table]


def _add_file(digest: xxhash.xxh3_128, path: Path) -> None:
    buffer = memoryview(bytearray(1 << 20))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])


def _add_frame(digest: xxhash.xxh3_128, sheet: Sheet) -> None:
    """Hash a frame's rows. The result may change with the version of polars."""
    digest.update(repr(dict(sheet.schema)).encode())
    for batch in sheet.batches(list(sheet.schema), ()):
        rows = batch.with_columns(pl.col(pl.Categorical).cast(pl.String)).hash_rows(seed=0)
        digest.update(rows.to_numpy().tobytes())
