"""A table's sheets, gathered into parts whose rows are grouped by series or site."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.description import SETTINGS_FILE, Description
from gridbench.engine.readers.formats.labels import carried_labels
from gridbench.engine.readers.grouping.keys import ranks, run_starts
from gridbench.engine.readers.grouping.partitions import Grouped, Partitions, joined, split_by
from gridbench.engine.readers.grouping.row_groups import index_row_groups
from gridbench.engine.readers.grouping.scratch import Scratch
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.cleaning import clean_batches
from gridbench.engine.readers.layouts.native import column_level
from gridbench.engine.readers.layouts.plan import ColumnMapping

Item = TypeVar("Item")


@dataclass
class TablePart:
    """Sheets that share their settings and, for forecasts, their arm."""

    source: str
    description: Description
    grouped: Grouped
    arm: str | None = None
    levels: set[float] = field(default_factory=set)
    origin_is_a_period: bool = False
    is_long: bool = False  # one level or member a row
    labels: frozenset[str] = frozenset()  # such as "hindsight weather", from the run that wrote the files

    def rows(self, key: str) -> int:
        """The distinct (origin, time) keys of a long table take a read; for the rest it is a count."""
        if not self.is_long or key not in self.grouped.rows:
            return self.grouped.rows.get(key, 0)
        pieces = self.grouped.pieces(key, ())
        origin, time = joined(pieces, "origin"), joined(pieces, "time")
        starts = run_starts(origin, time)
        (_, origin), (times, time) = ranks(origin[starts]), ranks(time[starts])
        return len(ranks(origin * len(times) + time)[0])


def gather(plans: Sequence[ColumnMapping], scratch: Scratch) -> list[TablePart]:
    alike: dict[object, list[ColumnMapping]] = {}
    for plan in plans:
        shape = (plan.constants.get("arm"), plan.origin_is_a_period, plan.has("member"), _levels(plan))
        alike.setdefault((repr(plan.description), shape), []).append(plan)
    return [part for group in alike.values() for part in _gather_alike(group, scratch)]


def _levels(plan: ColumnMapping) -> frozenset[float]:
    return frozenset(level for name in plan.columns if (level := column_level(name)) is not None)


def _gather_alike(plans: list[ColumnMapping], scratch: Scratch) -> list[TablePart]:
    first, files = plans[0], [CellParser(plan, plans) for plan in plans]
    source = first.sheet.name + (f" (and {len(plans) - 1} more)" if len(plans) > 1 else "")
    labelled = plans if first.description.table == "forecasts" else []
    labels = frozenset(label for plan in labelled for label in carried_labels(plan.sheet))

    def part(grouped: Grouped, arm: str | None) -> TablePart:
        return TablePart(
            source,
            first.description,
            grouped,
            arm,
            set(_levels(first)),
            first.origin_is_a_period,
            first.has("value"),
            labels,
        )

    if (in_place := index_row_groups(files)) is not None:
        return [part(in_place, first.constants.get("arm"))]
    stores: dict[str | None, Partitions] = {}
    parts: dict[str | None, TablePart] = {}
    for cells in files:
        for batch in clean_batches(cells):
            for arm, frame in _by_arm(batch, cells):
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
                stores[arm].add(frame, cells)
    for store in stores.values():
        store.finish()
    return list(parts.values())


def _by_arm(frame: pl.DataFrame, cells: CellParser) -> Iterator[tuple[str | None, pl.DataFrame]]:
    if "arm" not in frame.columns or cells.plan.description.table != "forecasts":
        yield None, frame
        return
    arms, places = split_by(frame, "arm", cells)
    for place, arm in enumerate(arms):
        yield arm, frame if len(arms) == 1 else frame[np.flatnonzero(places == place)]


def keys_of(parts: Sequence[TablePart]) -> list[str]:
    return sorted({key for part in parts for key in part.grouped.rows})


def check_named_ids(parts: Sequence[TablePart]) -> None:
    """A `sign` or `shift` for an id that its own table's files lack would do nothing."""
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


class Loaded(Mapping[str, Item]):
    """A mapping that builds each value when it is asked for, and keeps the last few."""

    def __init__(self, keys: Sequence[str], load: Callable[[str], Item], keep: int) -> None:
        self._keys, self._load, self._keep = dict.fromkeys(keys), load, keep
        self._cached = lru_cache(keep)(load)

    def __reduce__(self) -> tuple[object, ...]:
        return Loaded, (list(self._keys), self._load, self._keep)

    def __getitem__(self, key: str) -> Item:
        if key not in self._keys:
            raise KeyError(key)
        return self._cached(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
