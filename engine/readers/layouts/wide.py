"""Exports with a column for each series or period, stacked into rows."""

import re
from collections.abc import Mapping
from functools import partial

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.plan import ColumnMapping
from gridbench.engine.readers.values.headers import split_unit, tidy
from gridbench.engine.readers.values.units import UNITS

_NOT_A_SERIES = (
    r"unnamed:\d+|indexlevel\d+|(period|interval)?start(time)?|(remark|note|comment|flag)s?|quality|status"
)


def wide(plan: ColumnMapping) -> list[ColumnMapping] | None:
    """What is left of a meter export that names no power column: one column of power, or one a series."""
    free = [header for header in plan.free if not re.fullmatch(_NOT_A_SERIES, tidy(header))]
    if plan.has("power") or not plan.has("time") or not free:
        return None
    if len(free) == 1 and (plan.has("series_id") or plan.label("{file}") != "power"):
        plan.columns["power"] = free[0]
        return None
    if bare := [h for h in free if split_unit(h)[1] in UNITS and tidy(h) == tidy(split_unit(h)[1] or "")]:
        plan.columns["power"] = min(bare, key=lambda header: "va" in tidy(header))
        return None
    if plan.has("series_id"):
        return None
    periods = [header for header in free if re.fullmatch(r"(h|hh|he|hour|sp|period)\d+", tidy(header))]
    if len(periods) == len(free) > 1 and "date" in tidy(plan.columns.get("time", "")):
        raise InputError(
            f"{plan.sheet.name}: has {len(periods)} columns of periods, {periods[0]} to {periods[-1]}; a day "
            "needs 24, 48 or 96, numbered from 1, so add those that are missing"
        )
    units = {split_unit(header)[1] for header in free}
    if len(units) > 1 and not plan.description.settings.unit:
        return None
    if unit := units.pop():
        plan.imply(unit=(unit,))
    spread(
        plan,
        {header: re.sub(r"\s*[(\[]\w+[)\]]$", "", header) if unit else header for header in free},
        "series_id",
        "power",
    )
    return [plan]


def spread(plan: ColumnMapping, headers: Mapping[str, str], name: str, value: str) -> None:
    """Stack columns into rows: each header's cells go to `value`, beside its entry of `headers` in `name`."""
    stacked = {f"{name}={label}": header for header, label in headers.items()}
    plan.columns |= stacked
    plan.numbers |= set(stacked)
    plan.derived |= {name, value}
    plan.reshapes.append(partial(_stack, list(stacked), name, value))


def _stack(stacked: list[str], name: str, value: str, frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    labels = pl.Series(name, [column.partition("=")[2] for column in stacked], pl.Categorical)
    rest, rows = frame.drop(stacked), pl.int_range(frame.height * len(stacked), eager=True)
    values = pl.concat([frame[column].cast(pl.Float64) for column in stacked]).alias(value)
    return (
        rest[rows % frame.height].with_columns(labels.gather(rows // frame.height), values).drop_nulls(value)
    )
