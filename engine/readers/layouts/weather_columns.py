"""The measures of a weather table or a gridded file, and the units that it states for them."""

import re

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.gridded.sheet import GridSheet
from gridbench.engine.readers.layouts.wide import with_numbers
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.values.units import UNITS
from gridbench.engine.readers.values.weather_names import (
    COMPONENTS,
    GATHERED,
    INSTANT,
    SPELLINGS,
    WINDOW,
    column_named,
    name_and_unit,
    quantity_of,
    split_variant,
    weather_unit,
)

# Services give these in several units, so in a table they count only where a unit is stated.
_NEED_A_UNIT = re.compile(r"ssrd|surfacesolar.*|windspeed10m")
_DOUBTFUL = re.compile(r"temp|^(power|load|demand)", re.IGNORECASE)  # a missed temperature, or readings


def weather_columns(mapping: ColumnMapping) -> None:
    is_grid = isinstance(mapping.sheet, GridSheet)
    is_plain = not is_grid and not {"Open Climate Fix", "Open-Meteo"}.intersection(mapping.layouts)
    spare, is_ours = mapping.unused, mapping.has("temperature")
    if mapping.has("time") or is_grid:
        _take_known(mapping)
    if is_grid:
        _follow_grid(mapping)
    _follow_units(mapping)
    if is_plain and has_measures(mapping) and "temperature" not in mapping.description.settings.columns:
        _keep_others(mapping, spare if is_ours else mapping.unused)


def has_measures(mapping: ColumnMapping) -> bool:
    """Whether the sheet has weather. It needs no temperature, unless one seems to have been missed."""
    names = {split_variant(name)[0] for name in mapping.columns if mapping.is_number(name)} - {WINDOW}
    if (
        "temperature" in names
        or isinstance(mapping.sheet, GridSheet)
        or mapping.description.settings.columns.keys() & names
    ):
        return bool(names)
    return bool(names) and not any(_DOUBTFUL.search(header) for header in mapping.unused)


def _stated_unit(mapping: ColumnMapping, header: str) -> str | None:
    if isinstance(mapping.sheet, GridSheet):
        return mapping.sheet.variables[header].unit if header in mapping.sheet.variables else None
    return name_and_unit(header)[1]


def _take_known(mapping: ColumnMapping) -> None:
    """Map the columns that weather services name in their own ways."""
    present = {split_variant(name)[0].replace(INSTANT, "irradiance") for name in mapping.columns}
    for column in SPELLINGS:
        gives = [speed for speed, pair in COMPONENTS.items() if column in pair]
        is_needed = not gives or not present >= {
            *gives,
            "wind_direction" if gives == ["wind_speed"] else gives[0],
        }
        if column not in present and is_needed and (header := _header_for(mapping, column)):
            mapping.columns[column] = header
            mapping.numbers.add(column)
            present.add(column)


def _header_for(mapping: ColumnMapping, column: str) -> str | None:
    sheet, unused = mapping.sheet, mapping.unused
    found = [header for name in SPELLINGS[column] for header in unused if name_and_unit(header)[0] == name]
    if not isinstance(sheet, GridSheet):
        return next((header for header in found if _is_usable(mapping, column, header)), None)
    if found:
        return found[0]
    found = [header for header, each in sheet.variables.items() if each.column == column and header in unused]
    if len(found) > 1:
        remedy = mapping.description.remedy(f'columns = {{ {column} = "VARIABLE" }}')
        raise InputError(
            f"{sheet.name}: variables {found[0]!r} and {found[1]!r} could each be {column}; {remedy}"
        )
    return next(iter(found), None)


def _is_usable(mapping: ColumnMapping, column: str, header: str) -> bool:
    """Whether a table's column holds numbers in a unit that is known."""
    name, unit = name_and_unit(header)
    quantity = quantity_of(column)
    if not mapping.sheet.schema[header].is_numeric():
        return False
    if quantity is None or mapping.description.settings.conversion(quantity):
        return True
    if unit is not None:
        return (known := weather_unit(unit)) is not None and UNITS[known].quantity == quantity
    if "Open-Meteo" in mapping.layouts and name.startswith("windspeed1"):
        return False
    return "Open Climate Fix" in mapping.layouts or not _NEED_A_UNIT.fullmatch(name)


def _follow_grid(mapping: ColumnMapping) -> None:
    sheet = mapping.sheet
    assert isinstance(sheet, GridSheet)
    mapping.imply(stamps="end")
    # Along `expver`, ERA5 has its final values and its early ones, which never overlap.
    mapping.harmless |= {"expver", *({"run_time", "member", WINDOW} - sheet.dimensions)}
    if (light := sheet.variables.get(mapping.columns.get("irradiance", ""))) is None:
        return
    unit = weather_unit(light.unit or "")
    if light.is_instant and not (unit and UNITS[unit].per_hour):
        _rename_irradiance(mapping, INSTANT)
    elif WINDOW in sheet.schema:
        mapping.columns[WINDOW] = WINDOW
        mapping.numbers.add(WINDOW)


def _follow_units(mapping: ColumnMapping) -> None:
    """Adopt the units that the file states, for each quantity whose unit the settings leave open."""
    settings, found = mapping.description.settings, dict[str, tuple[str, str]]()
    for name, header in mapping.columns.items():
        quantity, stated = quantity_of(split_variant(name)[0]), _stated_unit(mapping, header)
        if quantity is None or stated is None or settings.conversion(quantity):
            continue
        unit = weather_unit(stated)
        if unit is None or UNITS[unit].quantity != quantity:
            if not isinstance(mapping.sheet, GridSheet):
                continue  # Brackets in a header may hold something else.
            known = ", ".join(key for key, each in UNITS.items() if each.quantity == quantity)
            raise InputError(
                f"{mapping.sheet.name}: {header!r} is in {stated!r}, which is not a known unit of "
                f"{quantity}; convert it, or if it is one of {known}, {mapping.description.remedy('unit')}"
            )
        if found.setdefault(quantity, (unit, header))[0] != unit:
            raise InputError(
                f"{mapping.sheet.name}: {found[quantity][1]!r} and {header!r} differ in unit; convert one"
            )
    mapping.impose(unit=(*settings.unit, *(unit for unit, _ in found.values())))
    unit, header = found.get("irradiance", ("W/m2", ""))
    is_model_output = isinstance(mapping.sheet, GridSheet) or name_and_unit(header)[0] == "ssrd"
    if UNITS[unit].per_hour and is_model_output and WINDOW not in mapping.columns:
        _rename_irradiance(mapping, GATHERED)


def _rename_irradiance(mapping: ColumnMapping, name: str) -> None:
    mapping.columns[name] = mapping.columns.pop("irradiance")
    mapping.numbers.add(name)


def _keep_others(mapping: ColumnMapping, spare: list[str]) -> None:
    """Keep a plain table's other numeric columns under their own names, by which models may know them."""
    kept = {*mapping.unused, *(header for header in spare if name_and_unit(header)[1] is None)}
    numeric = [header for header in spare if header in kept and mapping.sheet.schema[header].is_numeric()]
    for header in with_numbers(mapping, numeric, mapping.sheet.unproven):
        name = header.strip().lower()
        if not mapping.has(name) and not name.startswith(("_", "#")):
            mapping.columns[name] = header
            mapping.numbers.add(name)
            column = column_named(name_and_unit(header)[0])
            if column and not mapping.has(column):
                remedy = mapping.description.remedy(f'columns = {{ {column} = "{header}" }} and its unit')
                mapping.assumed.append(f"{header!r} has no known unit, so it is not {column}; {remedy}")
