"""A table's sheets, gathered into parts whose rows are grouped by series or site."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.labels import carried_labels
from gridbench.engine.readers.grouping.dated_files import DatedFiles, file_versions
from gridbench.engine.readers.grouping.partitions import (
    SERIES,
    GroupedRows,
    Partitions,
    Piece,
    join_column,
    keyed_columns,
    series_column,
    split_by,
)
from gridbench.engine.readers.grouping.plain_parquet import is_plain
from gridbench.engine.readers.grouping.regrouping import is_large, regroup
from gridbench.engine.readers.grouping.row_groups import RowGroups, index_row_groups
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.indexing import ranks, run_starts
from gridbench.engine.readers.parsing.batches import SheetReader, clean_batches
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import LEAD, STEPS
from gridbench.engine.readers.settings import SETTINGS_FILE, TableDescription
from gridbench.engine.store.folder import Store, save_all


@dataclass
class TablePart:
    """Sheets that share their settings and, for forecasts, their arm."""

    source: str
    description: TableDescription
    grouped: GroupedRows
    arm: str | None = None
    levels: set[float] = field(default_factory=set)
    origin_is_a_period: bool = False
    is_long: bool = False  # one level or member a row
    labels: frozenset[str] = frozenset()  # such as "hindsight weather", from the run that wrote the files

    def batch(
        self, keys: Sequence[str], names: Collection[str], origins: np.ndarray | None = None
    ) -> list[Piece]:
        """The rows of those keys that it has. The column `SERIES` holds each row's index into `keys`.

        With (span, 2) `origins`, it may leave out the rows of other origins.
        """
        if isinstance(self.grouped, DatedFiles):
            return self.grouped.batch(keys, names, origins)
        if isinstance(self.grouped, Partitions | RowGroups):
            return self.grouped.batch(keys, names)
        return [
            {**piece, SERIES: series_column([index], [len(next(iter(piece.values())))])}
            for index, key in enumerate(keys)
            if key in self.grouped.rows
            for piece in self.grouped.pieces(key, names)
        ]

    def rows(self, key: str) -> int:
        """The rows of one series. A long table must be read, to count its distinct origins and times."""
        if not self.is_long or key not in self.grouped.rows:
            return self.grouped.rows.get(key, 0)
        pieces = self.grouped.pieces(key, ())
        names = [name for name in ("origin", "time", LEAD, STEPS) if name in pieces[0]]
        origin, time = (
            join_column(pieces, name).astype(np.int64, copy=False) for name in (names[0], names[-1])
        )
        starts = run_starts(origin, time)
        (_, origin), (times, time) = ranks(origin[starts]), ranks(time[starts])
        return len(ranks(origin * len(times) + time)[0])


def group_rows(
    mappings: Sequence[ColumnMapping], scratch: ScratchSpace, store: Store | None = None
) -> list[TablePart]:
    """Group a table's rows by series or site, in one part for each set of sheets that are alike.

    With a `store`, files of forecasts that an earlier run read are left until their rows are needed.
    """
    alike: dict[object, list[ColumnMapping]] = {}
    for mapping in mappings:
        shape = (
            mapping.constants.get("arm"),
            mapping.origin_is_a_period,
            mapping.has("member"),
            mapping.columns.get("horizon"),
            "origin" in mapping.columns,
            mapping.levels,
        )
        alike.setdefault((repr(mapping.description), shape), []).append(mapping)
    return [part for group in alike.values() for part in _gather_alike(group, scratch, store)]


def _gather_alike(
    mappings: list[ColumnMapping], scratch: ScratchSpace, store: Store | None
) -> list[TablePart]:
    first, files = mappings[0], [SheetReader(mapping, mappings) for mapping in mappings]
    source = first.sheet.name + (f" (and {len(mappings) - 1} more)" if len(mappings) > 1 else "")
    labelled = mappings if first.description.table == "forecasts" else []
    labels = frozenset(label for mapping in labelled for label in carried_labels(mapping.sheet))

    def part(grouped: GroupedRows, arm: str | None) -> TablePart:
        return TablePart(
            source,
            first.description,
            grouped,
            arm,
            set(first.levels),
            first.origin_is_a_period,
            first.has("value"),
            labels,
        )

    # A column of arms or of levels makes parts that are found only as the rows are read.
    varies = any({"arm", "level"} & {*each.columns, *each.derived} for each in mappings)
    if is_large(files) and not varies:
        is_stored = first.description.table == "forecasts" and not first.has("value")
        grouped = _group_large(files, scratch, store if is_stored else None)
        return [part(grouped, first.constants.get("arm"))] if grouped.rows else []
    stores: dict[str | None, Partitions] = {}
    parts: dict[str | None, TablePart] = {}
    for reader in files:
        for batch in clean_batches(reader):
            for arm, frame in _by_arm(batch, reader):
                if arm not in parts:
                    limits.check_limit(
                        source, len(parts) + 1, limits.ARMS, "arms", "check the column of arms"
                    )
                    stores[arm] = Partitions(scratch)
                    parts[arm] = part(stores[arm], arm)
                if first.description.table == "forecasts" and "level" in frame.columns:
                    frame = frame.with_columns(pl.col("level").cast(pl.Float64).round(6))
                    parts[arm].levels.update(frame["level"].unique())
                    limits.check_limit(source, len(parts[arm].levels), limits.LEVELS, "levels", "keep fewer")
                keys, places, columns = keyed_columns(frame, reader)
                stores[arm].add(keys, places, [columns], reader)
    for partitions in stores.values():
        partitions.finish()
    return list(parts.values())


def _group_large(files: list[SheetReader], scratch: ScratchSpace, store: Store | None) -> GroupedRows:
    """Read a large table in place if it is grouped already, and otherwise regroup it."""
    if all(map(is_plain, files)) and (in_place := index_row_groups(files)):
        return in_place
    # One file holds every origin, so any new reading would mean reading it all again.
    if store is None or len(files) == 1 or (versions := file_versions(files)) is None:
        return regroup(files, scratch)[0]
    first = files[0].mapping
    known = store.bundle(
        "files", first.sheet.path and first.sheet.path.parent, first.description, first.columns
    )
    dated = DatedFiles(files, versions, scratch, known)
    save_all([known])  # Saving the totals reports a store that cannot be written.
    return dated


def _by_arm(frame: pl.DataFrame, reader: SheetReader) -> Iterator[tuple[str | None, pl.DataFrame]]:
    if "arm" not in frame.columns or reader.mapping.description.table != "forecasts":
        yield None, frame
        return
    arms, places = split_by(frame, "arm", reader)
    for place, arm in enumerate(arms):
        yield arm, frame if len(arms) == 1 else frame[np.flatnonzero(places == place)]


def keys_of(parts: Sequence[TablePart]) -> list[str]:
    """The sorted ids of the series or sites in these parts."""
    return sorted({key for part in parts for key in part.grouped.rows})


@dataclass(frozen=True)
class _MergedRows:
    """`GroupedRows` in which each key stands for one or more of another table's."""

    grouped: GroupedRows
    sources: Mapping[str, list[str]]
    rows: Mapping[str, int]

    def pieces(self, key: str, names: Collection[str] | None = None) -> list[Piece]:
        return [piece for source in self.sources[key] for piece in self.grouped.pieces(source, names)]


def with_sources(part: TablePart, sources: Mapping[str, list[str]]) -> TablePart:
    """The part under new keys, each of which has the rows and the shift of the old keys listed for it."""
    rows = {key: sum(part.grouped.rows[old] for old in olds) for key, olds in sorted(sources.items())}
    settings = part.description.settings
    shift = {
        key: settings.shift[old] for key, olds in sources.items() for old in olds if old in settings.shift
    }
    settings = settings.model_copy(update={"shift": settings.shift | shift})
    description = replace(part.description, settings=settings)
    return replace(part, description=description, grouped=_MergedRows(part.grouped, sources, rows))


def with_keys_renamed(part: TablePart, names: Mapping[str, str]) -> TablePart:
    """The part with some of its keys renamed. Those that get one name are joined."""
    sources: dict[str, list[str]] = {}
    for key in part.grouped.rows:
        sources.setdefault(names.get(key, key), []).append(key)
    return with_sources(part, sources)


def check_named_ids(parts: Sequence[TablePart]) -> None:
    """Refuse a `sign` or `shift` for an id that the table lacks, since it would do nothing."""
    alike: dict[object, list[TablePart]] = {}
    for part in parts:
        settings = part.description.settings
        alike.setdefault((settings.path, *settings.sign, *settings.shift), []).append(part)
    for group in alike.values():
        description = group[0].description
        if named := {*description.settings.sign, *description.settings.shift} - {"*"}:
            for key in sorted(named.difference(known := keys_of(group))):
                raise InputError(
                    f"{SETTINGS_FILE}: {description.heading} sets sign or shift for {key!r}, which is not in "
                    f"{group[0].source}; {suggest(key, known)}"
                )
