"""Follows a plan through a sheet, giving clean batches under the native column names."""

from collections.abc import Iterator

import polars as pl
import xxhash

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import reading
from gridbench.engine.readers.grouping.keys import distinct
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.native import KEY_COLUMNS, ROW
from gridbench.engine.readers.values import stamps
from gridbench.engine.readers.values.headers import as_written
from gridbench.engine.readers.values.units import UNITS, unit_named

UNIT_NAMES = list(UNITS)
_LATER = "#later"


def clean_batches(cells: CellParser) -> Iterator[pl.DataFrame]:
    """Stamps are int64 µs in UTC and measures are floats. Ids stay as saved, until they are grouped."""
    plan, held, direction = cells.plan, [], 0
    with reading(plan.sheet.name):
        for raw in _in_whole_days(raw_batches(cells)) if "date" in plan.columns else raw_batches(cells):
            frame = clean(raw, cells)
            if later := [name for name in frame.columns if name.endswith(_LATER)]:
                direction += int(frame[later[-1]].diff().sign().sum())
                repeated = pl.any_horizontal(pl.col(n) != pl.col(n.removesuffix(_LATER)) for n in later)
                held.append(frame.filter(repeated))
                frame = frame.filter(~repeated).drop(later)
            if frame.height:
                yield frame
        if held:
            yield _resolve_repeated_hours(pl.concat(held, how="diagonal_relaxed"), direction < 0)


def _in_whole_days(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Whether 00:00 opens or closes a day shows only among that day's rows, so no batch may part them."""
    held = next(batches, None)
    for batch in batches:
        assert held is not None
        others = batch["date"].ne_missing(held["date"].tail(1)).arg_true()
        cut = others[0] if len(others) else batch.height
        yield pl.concat([held, batch.head(cut)], how="vertical_relaxed")
        held = batch.slice(cut) if cut < batch.height else next(batches, None)
    if held is not None:
        yield held


def raw_batches(cells: CellParser) -> Iterator[pl.DataFrame]:
    plan, start, kept = cells.plan, 0, 0
    where = {plan.header(name): values for name, values in cells.settings.where.items()}
    texts = {header for name, header in plan.columns.items() if not plan.is_number(name)} | set(where)
    headers = list(dict.fromkeys([*plan.columns.values(), *where]))
    for batch in plan.sheet.batches(headers, set(headers) - texts):
        frame = renamed(batch, plan.columns, start)
        start += batch.height
        if where:
            frame = frame.filter(*(cells.labels(batch[name]).is_in(values) for name, values in where.items()))
        kept += frame.height
        if frame.height:
            yield frame
    if start and not kept and len(cells.siblings) <= 1:
        wanted = " and ".join(f"{name} = {' or '.join(values)}" for name, values in where.items())
        raise InputError(f"{plan.sheet.name}: no row has {wanted}; {plan.description.remedy('where')}")


def renamed(batch: pl.DataFrame, columns: dict[str, str], start: int) -> pl.DataFrame:
    rows = pl.int_range(start, start + batch.height, dtype=pl.Int64, eager=True)
    return pl.DataFrame(
        {name: _in_known_zone(batch[header]) for name, header in columns.items()} | {ROW: rows}
    )


def _in_known_zone(column: pl.Series) -> pl.Series:
    """polars can hold stamps zoned `+05:30`, but not show them."""
    kind = column.dtype
    if isinstance(kind, pl.Datetime) and ":" in (kind.time_zone or ""):
        return column.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
    return column


def clean(frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    plan, table = cells.plan, cells.plan.table
    frame = without_repeated_headers(frame, cells)
    measures = [name for name in frame.columns if plan.is_number(name)]
    # Built by hand, because `with_columns` cuts a frame into chunks that NumPy would have to copy.
    frame = pl.DataFrame(
        [cells.numbers(frame, each.name) if each.name in measures else each for each in frame]
    )
    frame = _without_empty_rows(frame, measures, cells)
    for reshape in plan.reshapes:
        if not frame.height:
            return frame
        frame = reshape(frame, cells)
    for name, text in plan.constants.items():
        frame = frame.with_columns(pl.lit(text, pl.Categorical).alias(name))
    columns = [frame[ROW]]
    for name in frame.columns:
        if name in table.stamps:
            first, second = cells.instants(frame, name)
            columns += [first.alias(name)] + ([] if second is None else [second.alias(name + _LATER)])
        elif name in table.labels:
            columns.append(_label(frame, name, cells))
        elif plan.is_number(name):
            columns.append(frame[name] if name in measures else cells.numbers(frame, name))
    if "level" in frame.columns and plan.description.table == "forecasts":
        inside = frame["level"].is_between(1e-6, 1 - 1e-6).fill_null(False)
        cells.refuse(frame, "level", ~inside, "is not a level; write one between 0 and 1, like 0.05")
    return pl.DataFrame(columns)


def without_repeated_headers(frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    """Exports that were joined end to end. Such a row has left the numbers as text."""
    plan = cells.plan
    texts = [
        name
        for name in plan.columns
        if plan.is_number(name) and name in frame and frame[name].dtype == pl.String
    ]
    if not texts:
        return frame
    names = {texts[0], frame.columns[0]}
    same = (
        pl.col(name).cast(pl.String).str.strip_chars(" \ufeff").eq_missing(as_written(plan.columns[name]))
        for name in names
    )
    return frame.filter(~pl.all_horizontal(same))


def _without_empty_rows(frame: pl.DataFrame, measures: list[str], cells: CellParser) -> pl.DataFrame:
    """Blank lines and footnotes go. A forecast that has a key and no value stays, to be counted."""
    if not all(frame[name].has_nulls() for name in measures):
        return frame
    table = cells.plan.description.table
    blank = [cells.labels(frame[name]).is_null() for name in frame.columns if name not in (*measures, ROW)]
    valueless = [frame[name].is_null() for name in measures]
    if table == "forecasts":
        return frame.filter(~pl.all_horizontal(*valueless, pl.any_horizontal(blank)))
    unlabelled = table in ("series", "events", "links") or not measures
    return frame.filter(~pl.all_horizontal(valueless + (blank if unlabelled else [])))


def _label(frame: pl.DataFrame, name: str, cells: CellParser) -> pl.Series:
    column, table = frame[name], cells.plan.description.table
    if table in ("series", "events", "links"):
        column = cells.labels(column)
        if name not in cells.plan.table.required:
            return column
    if column.has_nulls():
        cells.refuse(frame, name, column.is_null(), "is not allowed here; fill it in, or remove the row")
    if name not in ("member", "unit") or (name == "member" and column.dtype.is_integer()):
        return column
    examples, places = distinct(column)
    texts = cells.labels(examples).fill_null("")
    if name == "member":
        return pl.Series(name, [_member_number(text) for text in texts], pl.Int64).gather(places)
    units = [unit_named(text) for text in texts]
    codes = [UNIT_NAMES.index(unit) if unit and UNITS[unit].quantity == "power" else None for unit in units]
    coded = pl.Series(name, codes, pl.Int8).gather(places)
    remedy = cells.plan.description.remedy(f'where = {{ "{cells.plan.columns.get(name, name)}" = "MW" }}')
    cells.refuse(frame, name, coded.is_null(), f"is not a unit of power; to keep other rows alone, {remedy}")
    return coded


def _member_number(text: str) -> int:
    """Named members come after numbered ones, in an order that the file's cannot change."""
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    return 0 if text.lower() in ("control", "cf") else xxhash.xxh3_64_intdigest(text.encode()) >> 2 | 1 << 40


def _resolve_repeated_hours(frame: pl.DataFrame, newest_first: bool) -> pl.DataFrame:
    later = [name for name in frame.columns if name.endswith(_LATER)]
    for column in later:
        name = column.removesuffix(_LATER)
        repeated = (pl.col(column) != pl.col(name)).fill_null(False)
        others = [key for key in KEY_COLUMNS if key in frame.columns and key != name]
        frame = frame.with_columns(repeated.alias("#repeated"))
        second = stamps.is_second_pass(name, [*others, "#repeated"], newest_first)
        frame = frame.with_columns(pl.when(repeated & second).then(column).otherwise(name).alias(name))
    return frame.drop(*later, "#repeated")
