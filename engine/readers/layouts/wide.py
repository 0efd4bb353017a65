"""Exports with a column for each series or period, stacked into rows."""

import re
from collections.abc import Mapping
from functools import partial

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.values.headers import split_unit, tidy
from gridbench.engine.readers.values.units import UNITS

_NOT_A_SERIES = (
    r"unnamed:\d+|indexlevel\d+|(period|interval)?start(time)?|(remark|note|comment|flag)s?|quality|status"
)


def wide(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map an export that names no power column.

    Its unused columns are one of power, or one for each series.
    """
    free = [header for header in mapping.unused if not re.fullmatch(_NOT_A_SERIES, tidy(header))]
    if mapping.has("power") or not mapping.has("time") or not free:
        return None
    if len(free) == 1 and (mapping.has("series_id") or mapping.label("{file}") != "power"):
        mapping.columns["power"] = free[0]
        return None
    if bare := [h for h in free if split_unit(h)[1] in UNITS and tidy(h) == tidy(split_unit(h)[1] or "")]:
        mapping.columns["power"] = min(bare, key=lambda header: "va" in tidy(header))
        return None
    if mapping.has("series_id"):
        return None
    periods = [header for header in free if re.fullmatch(r"(h|hh|he|hour|sp|period)\d+", tidy(header))]
    if len(periods) == len(free) > 1 and "date" in tidy(mapping.columns.get("time", "")):
        raise InputError(
            f"{mapping.sheet.name}: has {len(periods)} columns of periods, {periods[0]} to {periods[-1]}; "
            "a day needs 24, 48 or 96, numbered from 1, so add those that are missing"
        )
    units = {split_unit(header)[1] for header in free}
    if len(units) > 1 and not mapping.description.settings.unit:
        return None
    if unit := units.pop():
        mapping.imply(unit=(unit,))
    spread(
        mapping,
        {header: re.sub(r"\s*[(\[]\w+[)\]]$", "", header) if unit else header for header in free},
        "series_id",
        "power",
    )
    return [mapping]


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
