"""Map a sheet's columns from its headers and the user's settings, or say what is missing."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import ParquetSheet, Sheet
from gridbench.engine.readers.layouts.catalogue import LAYOUTS
from gridbench.engine.readers.layouts.forecast_columns import has_values
from gridbench.engine.readers.layouts.horizons import settle_clock
from gridbench.engine.readers.layouts.weather_columns import has_measures
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import TABLES, column_level, level_column
from gridbench.engine.readers.settings import SETTINGS_FILE, WEATHER, TableDescription
from gridbench.engine.readers.values.headers import as_written, header_zone, joined_unit, split_unit, tidy
from gridbench.engine.readers.values.units import UNITS
from gridbench.engine.readers.wording import list_names

_STAMP_PARTS = ("date", "period", "year", "month", "day")
_TIME_PARTITIONS = (*_STAMP_PARTS, "dt", "week", "hour", "yearmonth")
_HARMLESS = re.compile(r"unnamed:\d+|index(level\d+)?|labels|name|description|(remark|note|comment)s?")


@cache
def _usual_headers(table: str) -> frozenset[str]:
    spellings = [*TABLES[table].columns, *TABLES[table].synonyms.values(), *_STAMP_PARTS, "settlement_date"]
    spellings += [text for layout in LAYOUTS if table in layout.tables for text in layout.columns.values()]
    return frozenset(tidy(name) for text in spellings for name in text.split())


def known_headers(description: TableDescription) -> frozenset[str]:
    """The tidy names by which a table's header row is recognised."""
    named = {tidy(header) for headers in description.settings.columns.values() for header in headers}
    return _usual_headers(description.table) | named


def draft_mappings(sheet: Sheet, description: TableDescription) -> list[ColumnMapping]:
    """One mapping, or one for each arm that has columns of its own. They may lack required columns."""
    limits.check_limit(sheet.name, len(sheet.schema), limits.COLUMNS, "columns", "write one row a reading")
    mapping = ColumnMapping(sheet, description, assumed=list(sheet.skipped))
    _follow_settings(mapping)
    for name in mapping.table.columns:
        mapping.take(name, name)
    for name, spellings in mapping.table.synonyms.items():
        mapping.take(name, spellings)
    mappings = [mapping]
    for layout in LAYOUTS:
        if description.table in layout.tables:
            mappings = [adapted for each in mappings for adapted in layout.apply(each)]
    for each in mappings:
        _follow_headers(each)
    return mappings


def map_columns(sheet: Sheet, description: TableDescription) -> list[ColumnMapping]:
    """Like `draft_mappings`, but refuse a sheet that lacks a required column."""
    mappings = draft_mappings(sheet, description)
    for mapping in mappings:
        for name in sorted(missing_columns(mapping), key="origin".__eq__)[:1]:  # `issued` needs the rest
            headers = ", ".join(list(sheet.schema)[:12]) + (", ..." if len(sheet.schema) > 12 else "")
            wanted = (
                "quantile columns (q0.05, q0.5, ...), nor member and value"
                if name == "q0.5"
                else f"{name} column"
            )
            key = f'"{name}"' if "." in name else name
            remedy = description.remedy(f'columns = {{ {key} = "HEADER" }}')
            if name == "origin":
                remedy += (
                    '. If no column holds it, set issued = "D-1 10:00", a lead like "6h", or one instant'
                )
            elif name == "power" and len(mapping.unused) > 1 and "series_id" not in mapping.columns:
                remedy += ". With a column a series, all headers or none name a unit; put others in `ignore`"
            raise InputError(
                f"{sheet.name}: has no {wanted}; its columns are {headers}. Rename one, or {remedy}"
            )
        _check_cells(mapping)
        _check_levels(mapping)
        settle_clock(mapping)
    return mappings


def map_sheets(sheets: Sequence[tuple[Sheet, TableDescription]]) -> list[ColumnMapping]:
    """Map each of a table's sheets that has columns. One that is just like the last is not examined again."""
    mappings: list[ColumnMapping] = []
    last, last_description = None, None
    for sheet, description in sheets:
        if last and description is last_description and _looks(sheet) == _looks(last.sheet):
            mappings.append(replace(last, sheet=sheet, warnings=[], proofs={}, blank_ids=set()))
        elif sheet.schema:
            try:
                mappings += (found := map_columns(sheet, description))
            except InputError:
                if description.table != "forecasts" or sheet.has_rows():
                    raise
                continue  # a failed delivery, whose headers do not matter
            last = found[0] if len(found) == 1 and _follows_from_headers(found[0]) else None
            last_description = description
    return mappings


def _looks(sheet: Sheet) -> object:
    return type(sheet), list(sheet.schema.items()), list(sheet.partitions), getattr(sheet, "zones", None)


def _follows_from_headers(mapping: ColumnMapping) -> bool:
    """Whether it is a Parquet file of forecasts with typed keys, which owes nothing to its name or cells."""
    schema, columns = mapping.sheet.schema, mapping.columns
    return (
        isinstance(mapping.sheet, ParquetSheet)
        and mapping.description.table == "forecasts"
        and not (mapping.constants or mapping.reshapes or mapping.assumed)
        and all(name == header for name, header in columns.items() if column_level(name))  # `P90` may flip
        and all(name in columns and schema[columns[name]] == pl.Datetime for name in ("origin", "time"))
    )


def convention_warnings(mappings: Mapping[str, list[ColumnMapping]]) -> Iterator[str]:
    """Warn where only one of the readings and a forecast file states an unusual unit, sign or stamps."""
    readings = mappings["power"]
    for forecast in (each[0] for name, each in mappings.items() if each and name.startswith("forecasts/")):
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


def column_warnings(mappings: Mapping[str, list[ColumnMapping]]) -> Iterator[str]:
    """Name the columns that are not read, and what was assumed of others, once for all files alike."""
    by_file: dict[str, list[ColumnMapping]] = {}  # A file may hold two tables, such as forecasts and actuals.
    for mapping in chain.from_iterable(mappings.values()):
        by_file.setdefault(f"{mapping.sheet.name}\0{mapping.description.settings.sheet}", []).append(mapping)
    files: dict[str, list[str]] = {}
    for group in by_file.values():
        first, notes = group[0], list(dict.fromkeys(note for mapping in group for note in mapping.assumed))
        if (unread := unread_headers(group)) and (first.sheet.gave_rows or first.sheet.has_rows()):
            remedy = first.description.remedy('ignore = ["HEADER", ...]')
            notes.append(f"did not read {list_names(unread)}; name any that matter in `columns`, or {remedy}")
        for note in notes:
            files.setdefault(note, []).append(first.sheet.name)
    for note, names in files.items():
        yield names[0] + f" (and {len(names) - 1} more)" * (len(names) > 1) + f": {note}"


def unread_headers(mappings: Sequence[ColumnMapping]) -> list[str]:
    """The headers of one sheet that none of its mappings reads, and that are not known to be harmless."""
    first = mappings[0]
    unused = set.intersection(*(set(mapping.unused) for mapping in mappings))
    unused -= {each.header(name) for each in mappings for name in each.description.settings.where}
    named = {
        name for each in mappings for name in (*each.columns.values(), *each.description.settings.ignore)
    }
    unheaded = [header for header in first.sheet.unheaded if header not in {*named, "#1"}]  # #1 is an index
    return unheaded + [h for h in first.unused if h in unused and not _HARMLESS.fullmatch(tidy(h))]


def missing_columns(mapping: ColumnMapping) -> list[str]:
    names = [name for name in mapping.table.required if not mapping.has(name)]
    if mapping.description.table == "forecasts" and not has_values(mapping):
        names.append("q0.5")
    if mapping.description.table in WEATHER and not has_measures(mapping):
        names.append("temperature")
    return names


def _follow_settings(mapping: ColumnMapping) -> None:
    description, key = mapping.description, mapping.table.key
    for name, headers in description.settings.columns.items():
        if description.table == "forecasts" and (level := column_level(name)) is not None:
            name = level_column(level)
            mapping.numbers.add(name)
        elif (description.table, name) != (
            "forecasts",
            "horizon",
        ) and name not in mapping.table.columns + _STAMP_PARTS:
            if description.table not in (*WEATHER, "covariates"):
                remedy = suggest(name, list(mapping.table.columns))
                raise InputError(
                    f"{SETTINGS_FILE}: {description.heading} columns: unknown column {name!r}; {remedy}"
                )
            mapping.numbers.add(name)
        if len(headers) == 1:
            mapping.columns[name] = _named_header(mapping, name, headers[0])
        elif name in mapping.table.labels:
            parts = {f"{name}#{number}": mapping.header(header) for number, header in enumerate(headers)}
            mapping.columns |= parts
            mapping.derived.add(name)
            mapping.reshapes.append(partial(_join_labels, name, list(parts)))
        else:
            raise InputError(
                f"{SETTINGS_FILE}: {description.heading} columns: give {name} one header, not a list"
            )
    if (template := getattr(description.settings, key)) is not None:
        mapping.constants[key] = mapping.label(template)
        mapping.columns.pop(key, None)


def _named_header(mapping: ColumnMapping, name: str, given: str) -> str:
    """The header that the user named. If it occurs twice, a column of numbers is the one that holds them."""
    schema, header = mapping.sheet.schema, mapping.header(given)
    numeric = (other for other in schema if as_written(other) == header and schema[other].is_numeric())
    return next(numeric, header) if mapping.is_number(name) else header


def _join_labels(name: str, parts: list[str], frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    return frame.with_columns(
        pl.concat_str([parser.labels(frame[part]) for part in parts], separator="/").alias(name)
    )


def _follow_headers(mapping: ColumnMapping) -> None:
    """Fill in what the headers and the file's name say, where the settings and layouts have not."""
    for name in (mapping.table.key, "arm"):  # As constants, they let a large file be read in place.
        if value := mapping.sheet.partitions.get(mapping.columns.get(name, "")):
            mapping.constants[name] = unicodedata.normalize("NFC", value.strip())
            del mapping.columns[name]
    if not mapping.has(mapping.table.key) and mapping.table.key not in mapping.table.required:
        mapping.constants[mapping.table.key] = mapping.label("{file}")
        _name_spare_partitions(mapping)
    _follow_zones(mapping)
    for name, header in () if "unit" in mapping.derived else mapping.columns.items():
        unit, settings = split_unit(header)[1], mapping.description.settings
        if unit is None and name in ("power", "value") and not mapping.has("unit"):
            unit = joined_unit(header)
        if unit in UNITS and mapping.is_number(name):
            quantity = name if mapping.description.table in WEATHER else "power"
            if UNITS[unit].quantity != quantity:
                continue
            if (stated := settings.conversion(quantity)) is None:
                mapping.impose(unit=(*settings.unit, unit))
            elif name == "power" and stated.scale != UNITS[unit].scale:
                mapping.assumed.append(
                    f"read {header!r} in {', '.join(settings.unit)}, as {mapping.description.heading} says; "
                    "if the header is right, remove that unit"
                )
    if mapping.levels:
        for name in ("level", "value", "member"):
            mapping.columns.pop(name, None)
    elif mapping.description.table == "forecasts" and "value" in mapping.columns:
        is_point = not mapping.has("member") and not mapping.has("level")
        if is_point:  # it stands for the median
            mapping.columns["q0.5"] = mapping.columns.pop("value")
            mapping.numbers.add("q0.5")


def _name_spare_partitions(mapping: ColumnMapping) -> None:
    """Warn of folders such as `feeder=a/`, which may hold the id that was taken from the file's name."""
    used = {
        *mapping.columns.values(),
        *mapping.description.settings.where,
        *mapping.description.settings.ignore,
    }
    if spare := [
        name for name in mapping.sheet.partitions if name not in used and tidy(name) not in _TIME_PARTITIONS
    ]:
        remedy = mapping.description.remedy(f'columns = {{ {mapping.table.key} = "{spare[0]}" }}')
        mapping.assumed.append(f"took its id from its name; if {spare[0]!r} holds the id, {remedy}")


def _follow_zones(mapping: ColumnMapping) -> None:
    """Read each column of stamps on the clock that its header names, unless the table has its own zone."""
    stamps = [name for name in ("time", "date", *mapping.table.stamps) if name in mapping.columns]
    for name in dict.fromkeys(stamps):
        header, settings = mapping.columns[name], mapping.description.settings
        if (zone := header_zone(header)) is None or zone == settings.timezone:
            continue
        is_fixed = zone == "UTC" or zone.startswith("Etc/")
        if name in ("origin", "run_time") and settings.timezone and is_fixed:
            mapping.zones[name] = zone
        elif not settings.own_timezone:
            mapping.imply(timezone=zone)
        elif is_fixed and mapping.sheet.has_bare_stamps(header):
            mapping.assumed.append(
                f"read {header!r} in {settings.timezone}, as {mapping.description.heading} says; "
                "if the header is right, remove that timezone"
            )


def _check_cells(mapping: ColumnMapping) -> None:
    for header in (*mapping.columns.values(), *map(mapping.header, mapping.description.settings.where)):
        if mapping.sheet.schema[header].is_nested():
            raise InputError(
                f"{mapping.sheet.name}: column {header!r} holds lists or records; write one value a cell"
            )


def _check_levels(mapping: ColumnMapping) -> None:
    levels = mapping.levels
    limits.check_limit(mapping.sheet.name, len(levels), limits.LEVELS, "levels", "keep fewer")
    units = {split_unit(mapping.columns[level_column(level)])[1] for level in levels} - {None}
    if len(units) > 1:
        raise InputError(f"{mapping.sheet.name}: its levels are in different units; write them all in one")
    for name, header in mapping.columns.items():
        if name.endswith("#again"):
            first = mapping.columns[name.removesuffix("#again")]
            raise InputError(
                f"{mapping.sheet.name}: columns {first!r} and {header!r} are the same level; remove one"
            )
        if (level := column_level(name)) is not None and not 0 < level < 1:
            raise InputError(
                f"{mapping.sheet.name}: column {header!r}: a level lies between 0 and 1, like q0.05"
            )
