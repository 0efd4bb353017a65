"""A Parquet file written a series at a time, so that memory never holds the fleet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import polars as pl


class ParquetStream:
    """Appends frames to one file. Their schemas may differ: an MVA meter has an extra column."""

    def __init__(self, path: Path, metadata: Mapping[str, str]) -> None:
        self._path, self._metadata = path, dict(metadata)
        self._writers: dict[str, Any] = {}  # by schema, each to a part of its own

    def __enter__(self) -> Self:
        return self

    def write(self, frame: pl.DataFrame) -> None:
        import pyarrow.parquet as pq

        table = frame.to_arrow().replace_schema_metadata(self._metadata)
        if (columns := repr(frame.schema)) not in self._writers:
            self._writers[columns] = pq.ParquetWriter(
                self._part(len(self._writers)),
                table.schema,
                compression="zstd",
                use_dictionary=["series_id", "origin", "time"],
            )
        self._writers[columns].write_table(table)

    def __exit__(self, failure: object, *_: object) -> None:
        for writer in self._writers.values():
            writer.close()
        parts = [self._part(number) for number in range(len(self._writers))]
        if failure or not parts:
            return
        if len(parts) == 1:
            parts[0].replace(self._path)
            return
        joined = pl.concat([pl.scan_parquet(part, glob=False) for part in parts], how="diagonal_relaxed")
        joined.sink_parquet(self._path, metadata=self._metadata)
        for part in parts:
            part.unlink()

    def _part(self, number: int) -> Path:
        return self._path.with_suffix(f".part{number}")
