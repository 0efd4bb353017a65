"""How each forecasting library names its models and levels in headers."""

import re
from copy import copy
from dataclasses import replace

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.cleaning import raw_batches, without_repeated_headers
from gridbench.engine.readers.layouts.native import column_level, level_column
from gridbench.engine.readers.layouts.plan import ColumnMapping
from gridbench.engine.readers.values.headers import as_written, split_unit, tidy
from gridbench.engine.readers.values.units import UNITS, unit_named

_NOT_A_MODEL = r"y|index|fold|h|p\d\d|unnamed:\d+|indexlevel\d+"
_PROOF = 9  # rows in one order for each in the other


def nixtla(plan: ColumnMapping) -> list[ColumnMapping] | None:
    plan.origin_is_a_period = True
    models: dict[str, dict[str, str]] = {}
    for header in plan.free:
        if band := re.fullmatch(r"(?i)(.+)[-_ ](lo|hi)[-_ ](\d+(?:\.\d+)?)", header):
            level = 0.5 + float(band[3]) / (200 if band[2].lower() == "hi" else -200)
            models.setdefault(band[1], {})[level_column(level)] = header
        elif quantile := re.fullmatch(r"(?i)(.+)-(?:median|q-(\d+(?:\.\d+)?)|ql(0\.\d+))", header):
            level = float(quantile[2] or 0) / 100 or float(quantile[3] or 0.5)
            models.setdefault(quantile[1], {})[level_column(level)] = header
    banded = {header for columns in models.values() for header in columns.values()}
    spelt = {model.casefold(): model for model in models}
    for header in plan.free:
        model = header if header in models else spelt.get(header.casefold(), header)
        is_number = plan.sheet.schema[header].is_numeric() and header not in banded
        if model in models or (is_number and not re.fullmatch(_NOT_A_MODEL, tidy(header))):
            models.setdefault(model, {}).setdefault("q0.5", header)
    return [
        replace(
            plan,
            columns=plan.columns | columns,
            numbers=plan.numbers | set(columns),
            constants=plan.constants | {"arm": model},
            reshapes=copy(plan.reshapes),
            layouts=copy(plan.layouts),
        )
        for model, columns in models.items()
    ] or None


def openstef(plan: ColumnMapping) -> list[ColumnMapping]:
    for header in plan.free:
        if percent := re.fullmatch(r"quantilep(\d+(?:\.\d+)?)", tidy(header)):
            _give_level(plan, float(percent[1]) / 100, header)
    if not plan.has("series_id") and plan.label("{file}") == "predictions":
        plan.constants["series_id"] = plan.label("{folder}")
    return [plan]


def hubverse(plan: ColumnMapping) -> list[ColumnMapping]:
    """Quantiles if any are wanted; `where` chooses samples instead."""
    header = plan.header("output_type")
    chosen = {tidy(key): values for key, values in plan.description.settings.where.items()}.get("outputtype")
    if chosen is None:
        plan.impose(where={**plan.description.settings.where, header: ("quantile",)})
    plan.take("member" if chosen == ("sample",) else "level", "output_type_id")
    return [plan]


def level_columns(plan: ColumnMapping) -> None:
    for header in plan.free:
        if (level := _header_level(as_written(header))) is not None:
            _give_level(plan, level, header)
    if not plan.has("value"):
        plan.take("q0.5", "median")
    plan.numbers |= {name for name in plan.columns if column_level(name) is not None}


def _give_level(plan: ColumnMapping, level: float, header: str) -> None:
    name = level_column(level)
    plan.columns[name if name not in plan.columns else f"{name}#again"] = header
    plan.numbers.add(name)


def _header_level(header: str) -> float | None:
    """`q0.05`, `0.05` or `q05`, perhaps with a unit."""
    name = _without_unit(header)
    if percent := re.fullmatch(r"q(?:uantile)?[ _]?(\d\d(?:\.\d+)?)", name):
        return float(percent[1]) / 100
    return column_level(f"q{name}" if name.startswith(("0.", "0,")) else name)


def _without_unit(header: str) -> str:
    return split_unit(header)[0] if split_unit(header)[1] else header.strip().lower()


def percentile_columns(plan: ColumnMapping) -> list[ColumnMapping] | None:
    """`P90` is the level 0.9 to some, and 0.1 to others. The values say which."""
    spelt = {h: re.fullmatch(r"p[ _]?(\d\d?(?:\.\d+)?)", _without_unit(as_written(h))) for h in plan.free}
    shares = {header: float(percent[1]) / 100 for header, percent in spelt.items() if percent}
    levels = {name for name in plan.columns if column_level(name) is not None}
    named = plan.description.settings.columns
    if max(shares.values(), default=0) < 0.1 or plan.has("value") or levels - {"q0.5"} or "q0.5" in named:
        return None
    known = shares | {plan.columns[name]: 0.5 for name in levels}
    low, high = min(known, key=known.__getitem__), max(known, key=known.__getitem__)
    rising = set(known.values()) == {0.5} or _rise(plan, low, high)
    for header, share in shares.items():
        _give_level(plan, share if rising else 1 - share, header)
    return [plan]


def _rise(plan: ColumnMapping, low: str, high: str) -> bool:
    """Whether `high` holds the larger values. A few rows may cross."""
    cells = CellParser(replace(plan, columns={"low": low, "high": high}, numbers={"low", "high"}))
    rises = falls = 0
    for raw in raw_batches(cells) if low != high else ():
        frame = without_repeated_headers(raw, cells)
        gaps = (cells.numbers(frame, "high") - cells.numbers(frame, "low")).drop_nans()
        rises, falls = rises + int((gaps > 0).sum()), falls + int((gaps < 0).sum())
    if min(rises, falls) * _PROOF >= max(rises, falls):
        remedy = plan.description.remedy(f'columns = {{ "qLEVEL" = "{high}", ... }}')
        raise InputError(
            f"{plan.sheet.name}: column {high!r} may be a percentile or a chance of being exceeded, and the "
            f"values do not say which; {remedy}"
        )
    return rises > falls


def unit_column(plan: ColumnMapping) -> None:
    if not plan.description.settings.unit and plan.take("unit", "unit units") and "unit" in plan.columns:
        plan.reshapes.append(_in_megawatts)


def _in_megawatts(frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    names = cells.labels(frame["unit"])
    units = {name: UNITS.get(unit_named(name) or "") for name in names.drop_nulls().unique()}
    scales = {name: u.scale for name, u in units.items() if u and u.quantity == "power" and not u.per_hour}
    scale = names.replace_strict(scales, default=None, return_dtype=pl.Float64)
    remedy = cells.plan.description.remedy("unit")
    cells.refuse(frame, "unit", scale.is_null() & names.is_not_null(), f"is not a unit of power; {remedy}")
    if set(scales.values()) <= {1}:
        return frame
    measures = [name for name in frame.columns if cells.plan.is_number(name) and name != "level"]
    return frame.with_columns(pl.col(measures) * scale.fill_null(1))
