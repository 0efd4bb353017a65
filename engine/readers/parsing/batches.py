"""Read a sheet through its mapping, as clean batches under gridbench's own column names."""

from collections.abc import Iterator

import polars as pl
import xxhash

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import as_input_error
from gridbench.engine.readers.indexing import distinct
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.clock_changes import RowOrder, place_rows
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.instants import WALL, instants, shares_stamp
from gridbench.engine.readers.parsing.schemas import FLAG, ROW
from gridbench.engine.readers.values.headers import as_written
from gridbench.engine.readers.values.units import UNITS, is_power, unit_named

UNIT_NAMES = list(UNITS)
_SUMMARY = r"(?i)^\s*(.* )?((sub-?)?totals?|sum|average|avg|mean|(min|max)(imum)?|count)( [^\d]*)?:?\s*$"


class SheetReader(CellParser):
    """A parser with a whole `ColumnMapping`, which is all that is needed to read a sheet's rows."""

    mapping: ColumnMapping


def clean_batches(reader: SheetReader) -> Iterator[pl.DataFrame]:
    """Yield batches with stamps as int64 µs in UTC, and measures as floats. Ids stay as saved."""
    mapping, held, order = reader.mapping, [], RowOrder()
    with as_input_error(mapping.sheet.name):
        for raw in _in_whole_days(raw_batches(reader)) if "date" in mapping.columns else raw_batches(reader):
            frame = clean(raw, reader)
            if walls := [name for name in frame.columns if name.endswith(WALL)]:
                order.add(frame[walls[-1].removesuffix(WALL)].to_numpy())
                near_change = pl.any_horizontal(pl.col(walls).is_not_null())
                held.append(frame.filter(near_change))
                frame = frame.filter(~near_change).drop(*walls, FLAG, strict=False)
            if frame.height:
                yield frame
        if held and (frame := place_rows(pl.concat(held, how="diagonal_relaxed"), reader, order)).height:
            yield frame


def _in_whole_days(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Recut batches so that none splits a day: only a day's own rows show whether 00:00 starts or ends it."""
    held = next(batches, None)
    for batch in batches:
        assert held is not None
        others = batch["date"].ne_missing(held["date"].tail(1)).arg_true()
        cut = others[0] if len(others) else batch.height
        yield pl.concat([held, batch.head(cut)], how="vertical_relaxed")
        held = batch.slice(cut) if cut < batch.height else next(batches, None)
    if held is not None:
        yield held


def raw_batches(reader: SheetReader) -> Iterator[pl.DataFrame]:
    """Yield the mapped columns of the rows that `where` keeps, unparsed."""
    mapping, start, kept = reader.mapping, 0, 0
    where = {mapping.header(name): values for name, values in reader.settings.where.items()}
    texts = {header for name, header in mapping.columns.items() if not mapping.is_number(name)} | set(where)
    headers = list(dict.fromkeys([*mapping.columns.values(), *where]))
    for batch in mapping.sheet.batches(headers, set(headers) - texts):
        frame = renamed(batch, mapping.columns, start)
        start += batch.height
        mapping.sheet.gave_rows = start > 0
        if where:
            frame = frame.filter(
                *(reader.labels(batch[name]).is_in(values) for name, values in where.items())
            )
        kept += frame.height
        if frame.height:
            yield frame
    if start and not kept and len(reader.siblings) <= 1:
        wanted = " and ".join(f"{name} = {' or '.join(values)}" for name, values in where.items())
        raise InputError(f"{mapping.sheet.name}: no row has {wanted}; {mapping.description.remedy('where')}")


def renamed(batch: pl.DataFrame, columns: dict[str, str], start: int) -> pl.DataFrame:
    rows = pl.int_range(start, start + batch.height, dtype=pl.Int64, eager=True)
    return pl.DataFrame({name: batch[header] for name, header in columns.items()} | {ROW: rows})


def clean(frame: pl.DataFrame, reader: SheetReader) -> pl.DataFrame:
    """Parse and reshape one raw batch."""
    mapping, table = reader.mapping, reader.mapping.table
    frame = _without_summaries(without_repeated_headers(frame, reader), reader)
    measures = [name for name in frame.columns if mapping.is_number(name)]
    # Built by hand, because `with_columns` cuts a frame into chunks that NumPy would have to copy.
    frame = pl.DataFrame(
        [reader.numbers(frame, each.name) if each.name in measures else each for each in frame]
    )
    frame = _without_empty_rows(frame, measures, reader)
    for reshape in mapping.reshapes:
        if not frame.height:
            return frame
        frame = reshape(frame, reader)
    for name, text in mapping.constants.items():
        frame = frame.with_columns(pl.lit(text, pl.Categorical).alias(name))
    columns = [frame[ROW]]
    for name in frame.columns:
        if name in table.stamps:
            columns += instants(frame, name, reader)
        elif name in table.labels:
            columns.append(_label(frame, name, reader))
        elif mapping.is_number(name):
            columns.append(frame[name] if name in measures else reader.numbers(frame, name))
    if "level" in frame.columns and mapping.description.table == "forecasts":
        inside = frame["level"].is_between(1e-6, 1 - 1e-6).fill_null(False)
        reader.refuse(frame, "level", ~inside, "is not a level; write one between 0 and 1, like 0.05")
    return pl.DataFrame(columns)


def without_repeated_headers(frame: pl.DataFrame, reader: SheetReader) -> pl.DataFrame:
    """Drop the header rows inside exports that were joined end to end. Their numbers were read as text."""
    mapping = reader.mapping
    texts = [
        name
        for name in mapping.columns
        if mapping.is_number(name) and name in frame and frame[name].dtype == pl.String
    ]
    if not texts:
        return frame
    names = {texts[0], frame.columns[0]}
    same = (
        pl.col(name).cast(pl.String).str.strip_chars(" \ufeff").eq_missing(as_written(mapping.columns[name]))
        for name in names
    )
    return frame.filter(~pl.all_horizontal(same))


def _without_summaries(frame: pl.DataFrame, reader: SheetReader) -> pl.DataFrame:
    """Drop rows such as `Total`, which have such a word for a stamp, or for a label beside a blank stamp."""
    name = next((name for name in ("date", "year", "time") if name in frame), None)
    if name is None or not (frame[name].has_nulls() or frame[name].dtype == pl.String):
        return frame
    stamps = frame[name].cast(pl.String)
    # A stamp is suspect unless a digit leads it.
    suspects = (stamps.is_null() | ~stamps.is_between(pl.lit("0"), pl.lit(":"))).arg_true()
    if not len(suspects):
        return frame
    texts = (reader.labels(each) for each in frame[suspects] if each.dtype in (pl.String, pl.Categorical))
    stamps = reader.labels(stamps[suspects])
    summary = stamps.str.contains(_SUMMARY)
    for text in texts:
        summary |= stamps.is_null() & text.str.contains(_SUMMARY)
    return frame.filter(~frame[ROW].is_in(frame[ROW][suspects].filter(summary).implode()))


def _without_empty_rows(frame: pl.DataFrame, measures: list[str], reader: SheetReader) -> pl.DataFrame:
    """Drop blank lines and footnotes. A forecast with a key and no value stays, so that it is counted."""
    if not all(frame[name].has_nulls() for name in measures):
        return frame
    table = reader.mapping.description.table
    blank = [reader.labels(frame[name]).is_null() for name in frame.columns if name not in (*measures, ROW)]
    valueless = [frame[name].is_null() for name in measures]
    if table == "forecasts":
        return frame.filter(~pl.all_horizontal(*valueless, pl.any_horizontal(blank)))
    if table == "power" and "series_id" in frame.columns:
        ids = frame.filter(*valueless, ~pl.any_horizontal(blank))["series_id"].unique()
        reader.mapping.blank_ids.update(reader.labels(ids))
    if table == "power" and blank and (empty := pl.select(pl.all_horizontal(valueless)).to_series()).any():
        return frame.filter(~empty | (shares_stamp(frame, empty, reader) & ~pl.any_horizontal(blank)))
    unlabelled = table in ("series", "events", "links") or not measures
    return frame.filter(~pl.all_horizontal(valueless + (blank if unlabelled else [])))


def _label(frame: pl.DataFrame, name: str, reader: SheetReader) -> pl.Series:
    column, table = frame[name], reader.mapping.description.table
    if table in ("series", "events", "links"):
        column = reader.labels(column)
        if name not in reader.mapping.table.required:
            return column
    if column.has_nulls():
        reader.refuse(frame, name, column.is_null(), "is not allowed here; fill it in, or remove the row")
    if name not in ("member", "unit") or (name == "member" and column.dtype.is_integer()):
        return column
    examples, places = distinct(column)
    texts = reader.labels(examples).fill_null("")
    if name == "member":
        return pl.Series(name, [_member_number(text) for text in texts], pl.Int64).gather(places)
    units = [unit_named(text) for text in texts]
    codes = [UNIT_NAMES.index(unit) if unit and is_power(unit) else None for unit in units]
    coded = pl.Series(name, codes, pl.Int8).gather(places)
    remedy = reader.mapping.description.remedy(
        f'where = {{ "{reader.mapping.columns.get(name, name)}" = "MW" }}'
    )
    reader.refuse(frame, name, coded.is_null(), f"is not a unit of power; to keep other rows alone, {remedy}")
    return coded


def _member_number(text: str) -> int:
    """Number an ensemble member. Named members follow numbered ones, whatever the order of the rows."""
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    return 0 if text.lower() in ("control", "cf") else xxhash.xxh3_64_intdigest(text.encode()) >> 2 | 1 << 40
