"""A table as it was saved: headers, and rows in batches. Nothing here knows what a column means."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeVar

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.headers import tidy

Item = TypeVar("Item")
BATCH_CELLS = 4_000_000  # Larger batches are quicker, and take more memory.
HEAD_ROWS = 200  # The header is sought among this many rows.
SMALL_FILE = 4 << 20  # bytes of Parquet that are read whole, which saves importing pyarrow
_READERS = 4  # tables read at once; each holds a few batches in memory

_STAMP_OFFSET = r"(?i):\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d:?\d\d)$"
_OFFSET = re.compile(r"[+-]\d\d:\d\d")  # Arrow allows a zone such as "+05:30", at which polars panics.
_last_schema: dict[str, pl.Schema] = {}  # by the Arrow schema that its Parquet file holds


@contextmanager
def as_input_error(name: str) -> Iterator[None]:
    """Report any library's failure to read the table `name` as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise InputError(f"{name}: cannot be read ({reason}); repair it, or export it again") from None


def in_parallel(work: Callable[[str], Item], tables: Sequence[str]) -> dict[str, Item]:
    """Run `work` for each table, on no more threads than polars has, which is what `--jobs` allows."""
    pool = ThreadPoolExecutor(min(pl.thread_pool_size(), _READERS))
    try:
        return dict(zip(tables, pool.map(work, tables), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass
class Sheet:
    """One file or frame: its headers, and its rows in batches."""

    name: str
    path: Path | None
    schema: Mapping[str, pl.DataType]  # for text, a guess from the first rows
    first_row: int = 1
    row_word: str = "row"
    notes: Sequence[Mapping[str, str]] = ()  # records that the file holds outside its table
    points_may_group: bool = False  # whether a point may separate thousands, as in a file with semicolons

    has_local_dates: bool = field(default=False, init=False)  # as written where a comma marks decimals
    # Columns written as folders.
    partitions: Mapping[str, str | None] = field(default_factory=dict, init=False)
    unheaded: Sequence[str] = field(default=(), init=False)  # columns with cells but no header
    unproven: Collection[str] = field(default=(), init=False)  # guessed to be numbers, with none yet seen
    period_starts: Collection[str] = field(default=(), init=False)  # columns that held pandas' periods
    skipped: Sequence[str] = field(default=(), init=False)  # warnings about what it does not hand on
    gave_rows: bool = field(default=False, init=False)  # set by its reader, to save asking `has_rows`

    def batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield the columns `headers`. Those in `numbers` may be parsed as floats.

        Durations become text, such as `36:00:00`. The rest stay as saved.
        """
        stored = [header for header in headers if header not in self.partitions]
        added = [pl.lit(self.partitions[h], pl.String).alias(h) for h in headers if h in self.partitions]
        added += [clock_text(pl.col(header)) for header in stored if self.schema[header] == pl.Duration]
        for batch in self.stored_batches(stored or list(self.schema)[:1], numbers):
            yield batch.with_columns(added).select(pl.selectors.by_name(headers)) if added else batch

    def stored_batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        """Like `batches`, for columns that the file itself holds."""
        raise NotImplementedError

    def first_cells(self, headers: list[str], rows: int = HEAD_ROWS) -> list[pl.Series]:
        """The first cells of each of these columns that is not nested, as text."""
        batch = next(self.batches(headers, ()), pl.DataFrame()).head(rows) if headers else ()
        return [each.cast(pl.String) for each in batch if not each.dtype.is_nested()]

    def has_bare_stamps(self, header: str) -> bool:
        """Whether a column's first stamps carry no offset from UTC."""
        return not any(cells.str.contains(_STAMP_OFFSET).any() for cells in self.first_cells([header]))

    def add_partitions(self, values: Mapping[str, str | None]) -> None:
        """Add a column for each folder such as `series_id=007/`, unless the file has it already."""
        own = {tidy(header) for header in self.schema}
        self.partitions = {name: value for name, value in values.items() if own and tidy(name) not in own}
        self.schema = {**self.schema, **dict.fromkeys(self.partitions, pl.String())}

    def open(self) -> BinaryIO:
        """polars is given open files, because it assumes that a path is UTF-8 whatever the locale."""
        assert self.path is not None
        return self.path.open("rb")

    def has_rows(self) -> bool:
        raise NotImplementedError

    def metadata(self) -> Mapping[str, str]:
        """The key-value metadata of a Parquet file or an Arrow table."""
        return {}

    def place(self, row: int) -> str:
        """Name the file and row, for a message."""
        return f"{self.name}: {self.row_word} {row + self.first_row}"


def clock_text(duration: pl.Expr) -> pl.Expr:
    """Write durations as a spreadsheet does: hours, minutes and seconds."""
    seconds = (duration.dt.total_milliseconds() / 1000).round().cast(pl.Int64)
    size = seconds.abs()
    hours, minutes, rest = (
        part.cast(pl.String).str.zfill(2) for part in (size // 3600, size // 60 % 60, size % 60)
    )
    sign = pl.when(seconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return (sign + hours + ":" + minutes + ":" + rest).alias(duration.meta.output_name())


def from_arrow(table: Any) -> pl.DataFrame:
    """Convert a pyarrow table or batch, moving stamps zoned by an offset to UTC. Only instants are used."""
    import pyarrow as pa

    schema = table.schema
    for at, column in enumerate(schema):
        if _OFFSET.fullmatch(getattr(column.type, "tz", None) or ""):
            schema = schema.set(at, column.with_type(pa.timestamp(column.type.unit, "UTC")))
    return pl.DataFrame(table if schema == table.schema else table.cast(schema))


def _zones(schema: Any) -> dict[str, str]:
    return {column.name: column.type.tz for column in schema if getattr(column.type, "tz", None)}


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 4), 1)


@dataclass
class FrameSheet(Sheet):
    """A sheet that polars holds or can scan."""

    frame: pl.LazyFrame | pl.DataFrame = field(default_factory=pl.DataFrame)
    arrow_metadata: Mapping[str, str] = field(default_factory=dict)
    zones: Mapping[str, str] = field(default_factory=dict)  # of stamps that were moved to UTC, as saved

    def scan(self) -> AbstractContextManager[pl.LazyFrame | pl.DataFrame]:
        return nullcontext(self.frame)

    def stored_batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        with as_input_error(self.name), self.scan() as frame:
            chosen = frame.select(pl.nth([list(self.schema).index(header) for header in headers]))
            if isinstance(chosen, pl.DataFrame):
                yield from chosen.iter_slices(batch_rows(len(headers)))
            else:
                yield from chosen.collect_batches(chunk_size=batch_rows(len(headers)))

    def has_rows(self) -> bool:
        with as_input_error(self.name), self.scan() as frame:
            return bool(self.schema and frame.lazy().select(pl.len()).collect().item())

    def metadata(self) -> Mapping[str, str]:
        return self.arrow_metadata


class ArrowSheet(FrameSheet):
    @contextmanager
    def scan(self) -> Iterator[pl.LazyFrame]:
        with self.open() as file:
            yield pl.scan_ipc(file)


@dataclass
class ParquetSheet(FrameSheet):
    needs_pyarrow: bool = False  # because polars may not be able to open its stamps

    @contextmanager
    def scan(self) -> Iterator[pl.LazyFrame]:
        with self.open() as file:
            yield pl.scan_parquet(file)

    def stored_batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        assert self.path is not None
        with as_input_error(self.name):
            if self.path.stat().st_size < SMALL_FILE and not self.needs_pyarrow:
                yield from super().stored_batches(headers, numbers)
                return
            texts = [header for header in headers if self.schema[header] == pl.String]
            with self.open_parquet(read_dictionary=texts) as file:
                for batch in file.iter_batches(batch_rows(len(headers)), columns=headers, use_threads=False):
                    yield from_arrow(batch)

    def has_rows(self) -> bool:
        with as_input_error(self.name), self.open_parquet() as file:
            return bool(self.schema and file.metadata.num_rows)

    @contextmanager
    def open_parquet(self, **options: Any) -> Iterator[Any]:
        """The file as a `pyarrow.parquet.ParquetFile`."""
        from pyarrow import OSFile
        from pyarrow.parquet import ParquetFile

        assert self.path is not None
        with OSFile(os.fsencode(self.path)) as file:
            yield ParquetFile(file, buffer_size=1 << 18, pre_buffer=False, **options)


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class PandasTable(Protocol):
    def to_numpy(self) -> object: ...


TableLike = pl.DataFrame | pl.LazyFrame | ArrowStream | PandasTable | dict[str, Any]


def frame_sheet(name: str, table: Any) -> Sheet:
    """Wrap a polars, pandas or Arrow table."""
    with as_input_error(name):
        stored = (
            getattr(table.schema, "metadata", None) if type(table).__module__.startswith("pyarrow") else None
        )
        metadata = {key.decode("latin-1"): text.decode("latin-1") for key, text in (stored or {}).items()}
        zones, periods = {}, []
        if type(table).__module__.startswith("pandas"):
            table = table.to_frame() if table.ndim == 1 else table
            if table.columns.nlevels > 1:
                table = table.set_axis(["_".join(map(str, parts)) for parts in table.columns], axis=1)
            named = any(table.index.names) or str(table.index.dtype).startswith(
                ("datetime", "timestamp", "date32", "period", "interval[datetime")
            )
            table = table.reset_index(names=_index_names(table)) if named else table
            table = _with_interval_ends(table)
            periods = [header for header, kind in table.dtypes.items() if kind.name.startswith("period")]
            table = table.assign(**{header: table[header].dt.to_timestamp() for header in periods})
            zoned = {header: kind for header, kind in table.dtypes.items() if getattr(kind, "tz", None)}
            zones = {str(header): str(kind.tz) for header, kind in zoned.items()}
            in_utc = {header: f"datetime64[{kind.unit}, UTC]" for header, kind in zoned.items()}
            table = pl.from_pandas(table.astype(in_utc) if in_utc else table)
        elif not isinstance(table, pl.DataFrame | pl.LazyFrame):
            if not hasattr(table, "__arrow_c_stream__") and not isinstance(table, dict):
                raise InputError(f"{name}: is a {type(table).__name__}; pass a polars, pandas or Arrow table")
            import pyarrow as pa

            if isinstance(table, dict | pl.Series):
                table = pl.DataFrame(table)
            else:
                table = pa.table(table)
                table, zones = from_arrow(table), _zones(table.schema)
        sheet = FrameSheet(
            name, None, table.collect_schema(), frame=table, arrow_metadata=metadata, zones=zones
        )
        sheet.period_starts = periods
        return sheet


def _with_interval_ends(table: Any) -> Any:
    """Replace a pandas frame's column of intervals of time with their starts and ends."""
    found = [header for header, kind in table.dtypes.items() if str(kind).startswith("interval[datetime")]
    if len(found) != 1:
        return table
    intervals = table[found[0]].array
    return table.drop(columns=found).assign(period_start=intervals.left, period_end=intervals.right)


def _index_names(table: Any) -> list[str]:
    names = [name or "time" for name in table.index.names]
    return [f"{name} (index)" if name in table.columns else name for name in names]


def parquet_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    with path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
        saved = metadata.pop("ARROW:schema", "")
        file.seek(0)
        if not _OFFSET.search(b64decode(saved).decode("latin-1")):
            # A folder of daily files has one schema, which is slow to ask for.
            schema = _last_schema.get(saved) or pl.scan_parquet(file).collect_schema()
            _last_schema.clear()
            _last_schema.update({saved: schema} if saved else {})
            return ParquetSheet(name, path, schema, arrow_metadata=metadata)
        from pyarrow.parquet import read_schema

        arrow = read_schema(file)
        schema, zones = from_arrow(arrow.empty_table()).schema, _zones(arrow)
        return ParquetSheet(name, path, schema, arrow_metadata=metadata, zones=zones, needs_pyarrow=True)


def arrow_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    from pyarrow import ipc

    with path.open("rb") as file:
        reader = ipc.open_file(file)
        if _OFFSET.search(str(reader.schema.types)):
            frame = from_arrow(reader.read_all())
            return FrameSheet(name, path, frame.schema, frame=frame, zones=_zones(reader.schema))
        file.seek(0)
        return ArrowSheet(name, path, pl.scan_ipc(file).collect_schema())


def json_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    """Read a list of records, a record a line, or an object with a list under `data` beside notes on it."""
    text = path.read_text(description.settings.encoding).removeprefix("\ufeff").strip()
    content, end = json.JSONDecoder().raw_decode(text)
    if end < len(text) or path.suffix.lower() != ".json":
        content = [json.loads(line) for line in text.split("\n") if line.strip()]
    notes = {}
    if isinstance(content, dict):
        if "data" not in content:
            raise InputError(
                f"{name}: has no `data`; write a list of records, or an object with one in `data`"
            )
        notes = {key: str(value) for key, value in content.items() if isinstance(value, str | int | float)}
        content = content["data"]
    records = [record or {} for record in content or []]
    headers = dict.fromkeys(key for record in records for key in record)
    texts = {
        key: [None if (v := record.get(key)) is None else str(v) for record in records] for key in headers
    }
    frame = pl.DataFrame(texts, dict.fromkeys(headers, pl.String))
    return FrameSheet(name, path, frame.schema, row_word="record", notes=[notes], frame=frame)


def require(package: str, extra: str, name: str) -> None:
    from importlib.util import find_spec

    if find_spec(package) is None:
        raise InputError(f"{name}: reading it needs {package}; run: pip install 'gridbench[{extra}]'")
