"""The `covariates` table, read a series or a site at a time."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from gridbench.engine.core.clock import HOUR, show
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers.grouping.partitions import join_column
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.grouping.table_parts import TablePart, check_named_ids, group_rows, keys_of
from gridbench.engine.readers.indexing import ranks, scatter
from gridbench.engine.readers.layouts.covariate_columns import BY_SITE
from gridbench.engine.readers.limits import FIRST_STAMP
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.settings import SETTINGS_FILE
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.spacing import usual_step
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.covariates import EVERY_SERIES, Columns, Covariate, Covariates
from gridbench.engine.study.series import Meter

_KEPT = 8  # series or sites


def load_covariates(
    mappings: Sequence[ColumnMapping], meters: Mapping[str, Meter], space: ScratchSpace, warnings: list[str]
) -> Covariates:
    _check_names(mappings)
    shared = [each for each in mappings if each.constants.get("series_id") == EVERY_SERIES]
    by_site = [each for each in mappings if BY_SITE in each.layouts]
    by_series = [each for each in mappings if id(each) not in map(id, shared + by_site)]
    sites = {meter.site_id or meter.id for meter in meters.values()}
    tables, all_parts = [], []
    for own, noun, known in ((by_series, "series", meters), (by_site, "site", sites), (shared, "", None)):
        parts = group_rows(own, space)
        all_parts += parts
        keys = keys_of(parts)
        if own and not keys:
            raise InputError(f"{own[0].sheet.name}: has no rows with values; export it again, or remove it")
        if known is not None and (unknown := set(keys).difference(known)):
            problem = f"{parts[0].source}: no {noun} is called {list_names(unknown)}"
            if len(unknown) == len(keys):
                raise InputError(f"{problem}; {suggest(keys[0], sorted(known))}")
            warnings.append(f"{problem}, so their covariates are left out")
        tables.append(LazyMapping(keys, partial(_columns, parts), _KEPT))
        if keys:
            _ = tables[-1][keys[0]]  # most faults are common to all keys, and are then refused at once
    check_named_ids(all_parts)
    return Covariates(*tables)


def _check_names(mappings: Sequence[ColumnMapping]) -> None:
    names = sorted({name for mapping in mappings for name in mapping.numbers})
    for mapping in mappings:
        description = mapping.description
        if not mapping.numbers:
            remedy = description.remedy('columns = { price = "HEADER" }')
            raise InputError(f"{mapping.sheet.name}: has no column of numbers; add one, or {remedy}")
        for name in description.settings.known_ahead:
            if name.casefold() not in map(str.casefold, names):
                raise InputError(
                    f"{SETTINGS_FILE}: data.covariates.known_ahead: no covariate is called {name!r}; "
                    + suggest(name, names)
                )


def _columns(parts: Sequence[TablePart], key: str) -> Columns:
    found: dict[str, list[tuple[TablePart, np.ndarray, np.ndarray]]] = {}
    for part in parts:
        for piece in part.grouped.pieces(key) if key in part.grouped.rows else ():
            times = join_column([piece], "time") + part.description.settings.shift_of(key)
            for name in piece.keys() - {"time"}:
                found.setdefault(name, []).append((part, times, piece[name]))
    columns = {name: _column(name, key, pieces) for name, pieces in found.items()}
    return {name: column for name, column in columns.items() if column is not None}


def _column(name: str, key: str, pieces: list[tuple[TablePart, np.ndarray, np.ndarray]]) -> Covariate | None:
    """Join one column's pieces, or return None if it is blank throughout."""
    parts, stamps, numbers = zip(*pieces, strict=True)
    with np.errstate(over="ignore"):
        given = np.concatenate(numbers).astype(np.float32)
    settings, times = [part.description.settings for part in parts], np.concatenate(stamps)
    if not (
        filled := np.isfinite(given) & (times >= FIRST_STAMP)
    ).any():  # Impossible stamps were put before.
        return None
    step = settings[0].step or usual_step(ranks(times[filled])[0]) or HOUR
    times += np.repeat([step * (each.stamps == "start") for each in settings], list(map(len, stamps)))
    times, owner = times[filled], "" if key == EVERY_SERIES else f" of {key!r}"
    ends, places = ranks(times)
    values = np.empty(len(ends), np.float32)
    scatter(
        values, places, given[filled], lambda row: f"{parts[0].source}: {name}{owner} at {show(times[row])}"
    )
    known_ahead = all(name.casefold() in map(str.casefold, each.known_ahead) for each in settings)
    return Covariate(ends, values, step, known_ahead)
