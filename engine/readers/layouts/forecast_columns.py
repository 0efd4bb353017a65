"""How each forecasting library names its models and levels in headers."""

import re
from copy import copy
from dataclasses import replace

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.parsing.batches import SheetReader, raw_batches, without_repeated_headers
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import column_level, level_column
from gridbench.engine.readers.values.headers import as_written, split_unit, tidy
from gridbench.engine.readers.values.units import UNITS, unit_named

_NOT_A_MODEL = r"y|index|fold|h|p\d\d|unnamed:\d+|indexlevel\d+"
_PROOF = 9  # rows in one order for each in the other


def nixtla(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map each model's point forecast and intervals to an arm of its own."""
    mapping.origin_is_a_period = True
    models: dict[str, dict[str, str]] = {}
    for header in mapping.unused:
        if band := re.fullmatch(r"(?i)(.+)[-_ ](lo|hi)[-_ ](\d+(?:\.\d+)?)", header):
            level = 0.5 + float(band[3]) / (200 if band[2].lower() == "hi" else -200)
            models.setdefault(band[1], {})[level_column(level)] = header
        elif quantile := re.fullmatch(r"(?i)(.+)-(?:median|q-(\d+(?:\.\d+)?)|ql(0\.\d+))", header):
            level = float(quantile[2] or 0) / 100 or float(quantile[3] or 0.5)
            models.setdefault(quantile[1], {})[level_column(level)] = header
    banded = {header for columns in models.values() for header in columns.values()}
    spelt = {model.casefold(): model for model in models}
    for header in mapping.unused:
        model = header if header in models else spelt.get(header.casefold(), header)
        is_number = mapping.sheet.schema[header].is_numeric() and header not in banded
        if model in models or (is_number and not re.fullmatch(_NOT_A_MODEL, tidy(header))):
            models.setdefault(model, {}).setdefault("q0.5", header)
    return [
        replace(
            mapping,
            columns=mapping.columns | columns,
            numbers=mapping.numbers | set(columns),
            constants=mapping.constants | {"arm": model},
            reshapes=copy(mapping.reshapes),
            layouts=copy(mapping.layouts),
        )
        for model, columns in models.items()
    ] or None


def openstef(mapping: ColumnMapping) -> list[ColumnMapping]:
    for header in mapping.unused:
        if percent := re.fullmatch(r"quantilep(\d+(?:\.\d+)?)", tidy(header)):
            _give_level(mapping, float(percent[1]) / 100, header)
    if not mapping.has("series_id") and mapping.label("{file}") == "predictions":
        mapping.constants["series_id"] = mapping.label("{folder}")
    return [mapping]


def hubverse(mapping: ColumnMapping) -> list[ColumnMapping]:
    """Read the rows of quantiles, unless `where` chooses another output type, such as samples."""
    header = mapping.header("output_type")
    chosen = {tidy(key): values for key, values in mapping.description.settings.where.items()}.get(
        "outputtype"
    )
    if chosen is None:
        mapping.impose(where={**mapping.description.settings.where, header: ("quantile",)})
    mapping.take("member" if chosen == ("sample",) else "level", "output_type_id")
    return [mapping]


def level_columns(mapping: ColumnMapping) -> None:
    for header in mapping.unused:
        if (level := _header_level(as_written(header))) is not None:
            _give_level(mapping, level, header)
    if not mapping.has("value"):
        mapping.take("q0.5", "median")
    mapping.numbers |= {name for name in mapping.columns if column_level(name) is not None}


def _give_level(mapping: ColumnMapping, level: float, header: str) -> None:
    name = level_column(level)
    mapping.columns[name if name not in mapping.columns else f"{name}#again"] = header
    mapping.numbers.add(name)


def _header_level(header: str) -> float | None:
    """The level in a header such as `q0.05`, `0.05` or `q05`, perhaps with a unit; otherwise None."""
    name = _without_unit(header)
    if percent := re.fullmatch(r"q(?:uantile)?[ _]?(\d\d(?:\.\d+)?)", name):
        return float(percent[1]) / 100
    return column_level(f"q{name}" if name.startswith(("0.", "0,")) else name)


def _without_unit(header: str) -> str:
    return split_unit(header)[0] if split_unit(header)[1] else header.strip().lower()


def percentile_columns(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map columns such as `P90`, which is the level 0.9 to some and 0.1 to others. The values say which."""
    spelt = {
        h: re.fullmatch(r"p[ _]?(\d\d?(?:\.\d+)?)", _without_unit(as_written(h))) for h in mapping.unused
    }
    shares = {header: float(percent[1]) / 100 for header, percent in spelt.items() if percent}
    levels = {name for name in mapping.columns if column_level(name) is not None}
    named = mapping.description.settings.columns
    if max(shares.values(), default=0) < 0.1 or mapping.has("value") or levels - {"q0.5"} or "q0.5" in named:
        return None
    known = shares | {mapping.columns[name]: 0.5 for name in levels}
    low, high = min(known, key=known.__getitem__), max(known, key=known.__getitem__)
    rising = set(known.values()) == {0.5} or _rise(mapping, low, high)
    for header, share in shares.items():
        _give_level(mapping, share if rising else 1 - share, header)
    return [mapping]


def _rise(mapping: ColumnMapping, low: str, high: str) -> bool:
    """Whether `high` holds the larger values. A few rows may cross."""
    parser = SheetReader(replace(mapping, columns={"low": low, "high": high}, numbers={"low", "high"}))
    rises = falls = 0
    for raw in raw_batches(parser) if low != high else ():
        frame = without_repeated_headers(raw, parser)
        gaps = (parser.numbers(frame, "high") - parser.numbers(frame, "low")).drop_nans()
        rises, falls = rises + int((gaps > 0).sum()), falls + int((gaps < 0).sum())
    if min(rises, falls) * _PROOF >= max(rises, falls):
        remedy = mapping.description.remedy(f'columns = {{ "qLEVEL" = "{high}", ... }}')
        raise InputError(
            f"{mapping.sheet.name}: column {high!r} may be a percentile or a chance of being exceeded, and "
            f"the values do not say which; {remedy}"
        )
    return rises > falls


def unit_column(mapping: ColumnMapping) -> None:
    if (
        not mapping.description.settings.unit
        and mapping.take("unit", "unit units")
        and "unit" in mapping.columns
    ):
        mapping.reshapes.append(_in_megawatts)


def _in_megawatts(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    names = parser.labels(frame["unit"])
    units = {name: UNITS.get(unit_named(name) or "") for name in names.drop_nulls().unique()}
    scales = {name: u.scale for name, u in units.items() if u and u.quantity == "power" and not u.per_hour}
    scale = names.replace_strict(scales, default=None, return_dtype=pl.Float64)
    remedy = parser.mapping.description.remedy("unit")
    parser.refuse(frame, "unit", scale.is_null() & names.is_not_null(), f"is not a unit of power; {remedy}")
    if set(scales.values()) <= {1}:
        return frame
    measures = [name for name in frame.columns if parser.mapping.is_number(name) and name != "level"]
    return frame.with_columns(pl.col(measures) * scale.fill_null(1))
