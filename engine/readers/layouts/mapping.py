"""From a sheet's headers and the user's settings to plans, or to a message about what is missing."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.description import SETTINGS_FILE, Description
from gridbench.engine.readers.formats.sheets import Sheet
from gridbench.engine.readers.layouts.catalogue import LAYOUTS, WEATHER
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.native import TABLES, column_level, level_column
from gridbench.engine.readers.layouts.plan import ColumnMapping
from gridbench.engine.readers.values.headers import split_unit, tidy
from gridbench.engine.readers.values.units import UNITS

_STAMP_PARTS = ("date", "period", "year", "month", "day")


@cache
def _usual_headers(table: str) -> frozenset[str]:
    spellings = [*TABLES[table].columns, *TABLES[table].synonyms.values(), *_STAMP_PARTS, "settlement_date"]
    spellings += [text for layout in LAYOUTS if table in layout.tables for text in layout.columns.values()]
    return frozenset(tidy(name) for text in spellings for name in text.split())


def known_headers(description: Description) -> frozenset[str]:
    named = {tidy(header) for headers in description.settings.columns.values() for header in headers}
    return _usual_headers(description.table) | named


def draft_plans(sheet: Sheet, description: Description) -> list[ColumnMapping]:
    """One plan, or one for each arm that has columns of its own. They may be incomplete."""
    limits.check_limit(sheet.name, len(sheet.schema), limits.COLUMNS, "columns", "write one row a reading")
    plan = ColumnMapping(sheet, description)
    _follow_settings(plan)
    for name in plan.table.columns:
        plan.take(name, name)
    for name, spellings in plan.table.synonyms.items():
        plan.take(name, spellings)
    plans = [plan]
    for layout in LAYOUTS:
        if description.table in layout.tables:
            plans = [adapted for each in plans for adapted in layout.apply(each)]
    for each in plans:
        _follow_headers(each)
    return plans


def make_plans(sheet: Sheet, description: Description) -> list[ColumnMapping]:
    plans = draft_plans(sheet, description)
    for plan in plans:
        for name in lacking(plan)[:1]:
            headers = ", ".join(list(sheet.schema)[:12]) + (", ..." if len(sheet.schema) > 12 else "")
            wanted = (
                "quantile columns (q0.05, q0.5, ...), nor member and value"
                if name == "q0.5"
                else f"{name} column"
            )
            key = f'"{name}"' if "." in name else name
            remedy = description.remedy(f'columns = {{ {key} = "HEADER" }}')
            raise InputError(
                f"{sheet.name}: has no {wanted}; its columns are {headers}. Rename one, or {remedy}"
            )
        _check_levels(plan)
    return plans


def convention_warnings(plans: Mapping[str, list[ColumnMapping]]) -> Iterator[str]:
    """Forecasts usually share the conventions of the readings that they were made from."""
    readings = plans["power"]
    for forecast in (each[0] for name, each in plans.items() if each and name.startswith("forecasts/")):
        for key, default in {"stamps": '"end"', "unit": '"MW"', "sign": "1"}.items():
            for silent, other in ((forecast, readings[0]), (readings[0], forecast)):
                settings = other.description.settings
                unit = next((name for name in settings.unit if name not in ("MW", "MVA")), None)
                unusual = {
                    "stamps": settings.stamps == "start" and '"start"',
                    "unit": unit and f'"{unit}"',
                    "sign": settings.sign_of("*") < 0 and "-1",
                }[key]
                stated = getattr(silent.description.settings, key) or (key == "unit" and silent.has("unit"))
                if unusual and not stated and not silent.is_native:
                    yield (
                        f"{silent.sheet.name}: read with {key} = {default}, but {other.sheet.name} has "
                        f"{key} = {unusual}; to say which is right, {silent.description.remedy(key)}"
                    )


def lacking(plan: ColumnMapping) -> list[str]:
    names = [name for name in plan.table.required if not plan.has(name)]
    if plan.description.table == "forecasts" and not plan_levels(plan) and not plan.has("value"):
        names.append("q0.5")
    return names


def plan_levels(plan: ColumnMapping) -> tuple[float, ...]:
    return tuple(sorted(level for name in plan.columns if (level := column_level(name)) is not None))


def _follow_settings(plan: ColumnMapping) -> None:
    description, key = plan.description, plan.table.key
    for name, headers in description.settings.columns.items():
        if description.table == "forecasts" and (level := column_level(name)) is not None:
            name = level_column(level)
        elif name not in plan.table.columns + _STAMP_PARTS:
            if description.table not in WEATHER:
                remedy = suggest(name, list(plan.table.columns))
                raise InputError(
                    f"{SETTINGS_FILE}: {description.heading} columns: unknown column {name!r}; {remedy}"
                )
            plan.numbers.add(name)
        if len(headers) == 1:
            plan.columns[name] = plan.header(headers[0])
        elif name in plan.table.labels:
            parts = {f"{name}#{number}": plan.header(header) for number, header in enumerate(headers)}
            plan.columns |= parts
            plan.derived.add(name)
            plan.reshapes.append(partial(_join_labels, name, list(parts)))
        else:
            raise InputError(
                f"{SETTINGS_FILE}: {description.heading} columns: give {name} one header, not a list"
            )
    if (template := getattr(description.settings, key)) is not None:
        plan.constants[key] = plan.label(template)
        plan.columns.pop(key, None)


def _join_labels(name: str, parts: list[str], frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    return frame.with_columns(
        pl.concat_str([cells.labels(frame[part]) for part in parts], separator="/").alias(name)
    )


def _follow_headers(plan: ColumnMapping) -> None:
    """What the headers and the file's name say, where nothing else has."""
    if not plan.has(plan.table.key) and plan.table.key not in plan.table.required:
        plan.constants[plan.table.key] = plan.label("{file}")
    for name, header in plan.columns.items():
        unit, settings = split_unit(header)[1], plan.description.settings
        if unit == "UTC" and name in plan.table.stamps:
            plan.imply(timezone="UTC")
        elif unit in UNITS and plan.is_number(name):
            quantity = name if plan.description.table in WEATHER else "power"
            if UNITS[unit].quantity == quantity and settings.conversion(quantity) is None:
                plan.impose(unit=(*settings.unit, unit))
    if plan_levels(plan):
        for name in ("level", "value", "member"):
            plan.columns.pop(name, None)
    elif plan.description.table == "forecasts" and "value" in plan.columns:
        is_point = not plan.has("member") and not plan.has("level")
        if is_point:  # it stands for the median
            plan.columns["q0.5"] = plan.columns.pop("value")
            plan.numbers.add("q0.5")


def _check_levels(plan: ColumnMapping) -> None:
    levels = plan_levels(plan)
    limits.check_limit(plan.sheet.name, len(levels), limits.LEVELS, "levels", "keep fewer")
    for name, header in plan.columns.items():
        if name.endswith("#again"):
            first = plan.columns[name.removesuffix("#again")]
            raise InputError(
                f"{plan.sheet.name}: columns {first!r} and {header!r} are the same level; remove one"
            )
        if (level := column_level(name)) is not None and not 0 < level < 1:
            raise InputError(
                f"{plan.sheet.name}: column {header!r}: a level lies between 0 and 1, like q0.05"
            )
