"""Exports with a column for each series or period, stacked into rows."""

import re
from collections.abc import Collection, Mapping
from functools import partial

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.values.headers import joined_unit, split_unit, tidy
from gridbench.engine.readers.values.numbers import tidy_numbers
from gridbench.engine.readers.values.units import is_power

_NOT_A_SERIES = (
    r"unnamed:\d+|indexlevel\d+|(period|interval)?start(time)?|(remark|note|comment|flag)s?|quality|status"
)
_SAMPLE = 100_000  # rows in which a series has some number, though it may begin with words such as "Bad"
# What exports put beside their readings. These are named to the user, who may still choose one.
_OTHER_NAMES = re.compile(
    r"year|month|day|hour|minute|week(day)?|dayof(week|year)|(is)?(holiday|weekend)|temp(erature)?|price"
)
_OTHER_QUANTITIES = re.compile(
    r"(?i)[\s_.-](status|flag|quality)$|reactive|(?<![a-z])[km]?varh?(?![a-z\s_-])|[km]varh?(?![a-z])|°"
    r"|^(current|voltage|volts|amps|frequency|power.?factor)(\s*[(\[].*)?$|[(\[](k?v|amps?|hz|%)[)\]]$"
)


def wide(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map an export that names no power column.

    Its unused columns are one of power, or one for each series.
    """
    free = [header for header in mapping.unused if not re.fullmatch(_NOT_A_SERIES, tidy(header))]
    if mapping.has("power") or not mapping.has("time") or not (free := _may_be_power(mapping, free)):
        return None
    if len(free) == 1 and (mapping.has("series_id") or mapping.label("{file}") != "power"):
        mapping.columns["power"] = free[0]
        return None
    if bare := [h for h in free if is_power(split_unit(h)[1]) and tidy(h) == tidy(split_unit(h)[1] or "")]:
        mapping.columns["power"] = min(bare, key=lambda header: "va" in tidy(header))
        return None
    if mapping.has("series_id"):
        return None
    periods = [header for header in free if re.fullmatch(r"(h|hh|he|hour|sp|period)\d+", tidy(header))]
    if len(periods) == len(free) > 1 and "date" in tidy(mapping.columns.get("time", "")):
        raise InputError(
            f"{mapping.sheet.name}: has {len(periods)} columns of periods, {periods[0]} to {periods[-1]}; "
            "a day needs 24, 48, 96, 144 or 288, so add those that are missing"
        )
    units = {header: unit for header in free if is_power(unit := split_unit(header)[1])}
    ids = {header: re.sub(r"\s*[(\[]\w+[)\]]$", "", header) if header in units else header for header in free}
    joined = {header: units.get(header) or joined_unit(header) for header in free}
    if None not in joined.values():
        units = joined
    stated = mapping.description.settings.unit
    # Columns with no unit beside some with one, or one series in two units, are not all readings of power.
    if len(set(ids.values())) < len(free) or (0 < len(units) < len(free) and not stated):
        return None
    spread(mapping, ids, "series_id", "power")
    if len(set(units.values())) == 1:
        mapping.imply(unit=tuple(set(units.values())))
    elif units and not stated:
        mapping.derived.add("unit")
        mapping.reshapes.append(partial(_add_units, {ids[header]: unit for header, unit in units.items()}))
    return [mapping]


def _add_units(units: Mapping[str, str | None], frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    return frame.with_columns(unit=pl.col("series_id").cast(pl.String).replace_strict(units))


def _may_be_power(mapping: ColumnMapping, headers: list[str]) -> list[str]:
    """Leave out the columns of words, stamps and flags, and those that are named as other quantities."""
    schema = mapping.sheet.schema
    headers = [
        header
        for header in headers
        if not (schema[header].is_temporal() or schema[header] == pl.Boolean)
        and not (_OTHER_NAMES.fullmatch(split_unit(header)[0]) or _OTHER_QUANTITIES.search(header))
    ]
    return with_numbers(mapping, headers)


def with_numbers(mapping: ColumnMapping, headers: list[str], doubted: Collection[str] = ()) -> list[str]:
    """Leave out the columns of words. Those in `doubted` are examined even if they seem to be numbers."""
    schema, headers = mapping.sheet.schema, list(headers)
    texts = [header for header in headers if header in doubted or not schema[header].is_numeric()]
    for cells in mapping.sheet.first_cells(texts, _SAMPLE):
        text = tidy_numbers(cells.unique(), mapping.description.settings.missing).drop_nulls()
        if len(text) and not text.str.contains(r"^[-+]?[\d,]*\.?[\d,]+(e[-+]?\d+)?$|^[\d.]+,\d+$").any():
            headers.remove(cells.name)
    return headers


def spread(mapping: ColumnMapping, headers: Mapping[str, str], name: str, value: str) -> None:
    """Stack columns into rows: each header's cells go to `value`, beside its entry of `headers` in `name`."""
    stacked = {f"{name}={label}": header for header, label in headers.items()}
    mapping.columns |= stacked
    mapping.numbers |= set(stacked)
    mapping.derived |= {name, value}
    mapping.reshapes.append(partial(_stack, list(stacked), name, value))


def _stack(
    stacked: list[str], name: str, value: str, frame: pl.DataFrame, parser: CellParser
) -> pl.DataFrame:
    labels = pl.Series(name, [column.partition("=")[2] for column in stacked], pl.Categorical)
    rest, rows = frame.drop(stacked), pl.int_range(frame.height * len(stacked), eager=True)
    values = pl.concat([frame[column].cast(pl.Float64) for column in stacked]).alias(value)
    kept = values.is_not_null()
    if values.has_nulls() and name == "series_id" and "time" in rest:
        # A blank in the first pass of a repeated hour shows that the value after it is of the second.
        kept |= (rest["time"].is_duplicated() & rest["time"].is_not_null()).gather(rows % frame.height)
    stack = rest[rows % frame.height].with_columns(labels.gather(rows // frame.height), values)
    return stack.filter(kept) if values.has_nulls() else stack
