"""Hashes of a table's content, for the record of a run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from gridbench.engine.core.digests import HASHED_WHOLE, file_state
from gridbench.engine.readers.formats.delta import delta_root
from gridbench.engine.readers.formats.gridded.opening import is_zarr, zarr_files
from gridbench.engine.readers.formats.sheets import Sheet, as_input_error, in_parallel
from gridbench.engine.store.bundles import Bundle
from gridbench.engine.store.folder import Store, save_all


class TableHashes(Mapping[str, str]):
    """Each table's hash, by name. All are computed together when the first is asked for.

    The `store` keeps the hash of each large file, so that a night reads only the new ones.
    """

    def __init__(self, tables: Mapping[str, Sequence[Sheet]], store: Store | None = None) -> None:
        self._tables, self._store = tables, store

    @cached_property
    def _found(self) -> dict[str, str]:
        return in_parallel(self._hash_table, list(self._tables))

    def _hash_table(self, name: str) -> str:
        sheets = self._tables[name]
        home = sheets[0].path and sheets[0].path.parent
        known = self._store.bundle("files", "hashes", home, name) if self._store else Bundle(None)
        hashes = [_stored_hash(sheet, known) for sheet in sheets]
        save_all([known])
        return hashes[0] if len(hashes) == 1 else xxhash.xxh3_128_hexdigest("".join(hashes).encode())

    def __getitem__(self, name: str) -> str:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


def _stored_hash(sheet: Sheet, known: Bundle) -> str:
    with as_input_error(sheet.name):
        if sheet.path is None or sheet.path.is_dir() or sheet.path.stat().st_size <= HASHED_WHOLE:
            return _hash_sheet(sheet)
        if piece := known.get(sheet.name, state := repr(file_state(sheet.path))):
            return str(piece.arrays()["hash"])
        known.put(sheet.name, state, {"hash": np.array(found := _hash_sheet(sheet))})
        return found


def _hash_sheet(sheet: Sheet) -> str:
    digest = xxhash.xxh3_128(sheet.name.encode(errors="replace") + b"\0")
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
