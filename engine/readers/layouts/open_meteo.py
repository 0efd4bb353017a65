"""The layout of Open-Meteo's downloads: one model's variables, by member and by days ahead."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from gridbench.engine.core.clock import SECOND
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.gridded.sheet import GridSheet
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.instants import instants
from gridbench.engine.readers.parsing.schemas import OFFSET
from gridbench.engine.readers.values.numbers import parse_numbers, tidy_numbers
from gridbench.engine.readers.values.weather_names import INSTANT, name_and_unit, variant_column
from gridbench.engine.readers.wording import list_names

_LOCATION = "#location"
_COLUMNS = {  # by tidy name; a longer name comes before one that begins it
    "temperature2m": "temperature",
    "shortwaveradiationinstant": INSTANT,
    "shortwaveradiation": "irradiance",
    "windspeed100m": "wind_speed_100m",
    "windspeed10m": "wind_speed",
    "winddirection10m": "wind_direction",
}
_HEADER = re.compile(rf"({'|'.join(_COLUMNS)})(?:previousday(\d))?(?:member(\d+))?(.*)")
_NOT_A_MODEL = re.compile("max|min|mean|sum|spread|anomaly|dominant|clearsky")


@dataclass(frozen=True)
class _Header:
    column: str
    days_ahead: int
    member: int
    model: str
    has_unit: bool


def _parse(header: str) -> _Header | None:
    name, unit = name_and_unit(header)
    if not (found := _HEADER.fullmatch(name)) or _NOT_A_MODEL.match(found[4]):
        return None
    return _Header(_COLUMNS[found[1]], int(found[2] or 0), int(found[3] or 0), found[4], unit is not None)


def open_meteo(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    if isinstance(mapping.sheet, GridSheet) or "Open Climate Fix" in mapping.layouts:
        return None
    wanted = (*mapping.columns.values(), *mapping.unused)
    headers = {header: parsed for header in wanted if (parsed := _parse(header))}
    offsets = _offsets(mapping)
    # A plain table may have a `wind_speed_100m` too, or a `temperature_2m_roof` beside its temperature.
    is_plain = mapping.has("temperature") and mapping.columns.get("temperature") not in headers
    is_marked = any("wind" not in each.column and not (is_plain and each.model) for each in headers.values())
    if not offsets and not is_marked:
        return None
    mapping.take("site_id", "location_id")
    _take_variables(mapping, headers)
    mapping.imply(stamps="end")
    if offsets:
        mapping.impose(timezone="UTC")
        if len(set(offsets.values())) > 1:
            mapping.columns[_LOCATION] = mapping.header("location_id")
        mapping.reshapes.append(partial(_times_in_utc, offsets))
    return [mapping]


def _take_variables(mapping: ColumnMapping, headers: Mapping[str, _Header]) -> None:
    chosen = {
        name: headers.get(header) for name, header in mapping.columns.items() if mapping.is_number(name)
    }
    model = _model(mapping, headers, [each for each in chosen.values() if each])
    found = {header: each for header, each in headers.items() if each.model == model}
    left_out = {name for name, each in chosen.items() if each is None or each.column != name}
    if "irradiance" in chosen or any(each.column == "irradiance" for each in found.values()):
        left_out.add(INSTANT)
    if (light := chosen.get("irradiance")) and light.column == INSTANT:
        del mapping.columns["irradiance"]
        left_out.remove(INSTANT)
    if not mapping.description.settings.conversion("wind_speed"):
        doubtful = {each.column for each in found.values() if "speed" in each.column and not each.has_unit}
        for name in sorted(doubtful & chosen.keys()):
            remedy = mapping.description.remedy('unit = "km/h" (Open-Meteo\'s default) or "m/s"')
            raise InputError(f"{mapping.sheet.name}: column {mapping.columns[name]!r} has no unit; {remedy}")
        left_out |= doubtful
    is_runs = mapping.description.table == "weather_forecasts"
    by_days = is_runs and not mapping.has("run_time") and any(each.days_ahead for each in found.values())
    if by_days:
        mapping.derived.add("run_time")
    for header, each in found.items():
        if each.column in left_out:
            continue
        model_of_choice = (chosen.get(each.column) or each).model
        if model_of_choice != model or (not is_runs and (each.member or each.column in chosen)):
            continue
        if by_days:
            mapping.columns.pop(each.column, None)  # Day 0 was not known in advance.
        if bool(each.days_ahead) == by_days:
            name = variant_column(each.column, each.member, each.days_ahead)
            mapping.columns.setdefault(name, header)
            mapping.numbers.add(name)


def _model(mapping: ColumnMapping, headers: Mapping[str, _Header], chosen: list[_Header]) -> str | None:
    """The suffix of the model to read: that of a column in the settings, or else the only one."""
    models = {each.model for each in headers.values()}
    if chosen or "" in models:
        return chosen[0].model if chosen else ""
    if len(models) > 1 and not any(mapping.is_number(name) for name in mapping.columns):
        header, first = next(iter(headers.items()))
        rivals = [key for key, each in headers.items() if (each.column, each.member) == (first.column, 0)]
        remedy = mapping.description.remedy(f'columns = {{ {first.column} = "{header}" }}')
        raise InputError(
            f"{mapping.sheet.name}: holds several weather models, as in {list_names(rivals)}; to choose the "
            f"first for every variable, {remedy}"
        )
    return models.pop() if len(models) == 1 else None


def _offsets(mapping: ColumnMapping) -> dict[str, int]:
    """Each site's offset from UTC, in µs, from the table above the weather. It holds in every season."""
    offsets = {}
    for site in mapping.notes:
        if stated := site.get("utcoffsetseconds"):
            seconds = parse_numbers(tidy_numbers(pl.Series([stated])), ".")[0]
            if seconds is None or seconds % 900 or abs(seconds) > 14 * 3600:
                raise InputError(
                    f"{mapping.sheet.name}: utc_offset_seconds is {stated!r}; write it like 3600"
                )
            offsets[site.get("locationid", "").strip()] = int(seconds) * SECOND
    return offsets


def _times_in_utc(offsets: Mapping[str, int], frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Take the offset from the times alone, because a run's own time is always UTC."""
    if "time" not in frame:
        return frame
    ahead: pl.Expr | pl.Series = pl.lit(min(offsets.values()), pl.Int64)
    if _LOCATION in frame:
        ahead = parser.labels(frame[_LOCATION]).replace_strict(offsets, default=None, return_dtype=pl.Int64)
        problem = "has no utc_offset_seconds above the header; add its row"
        parser.refuse(frame, _LOCATION, ahead.is_null(), problem)
    times = instants(frame.with_columns(ahead.alias(OFFSET)), "time", parser)[0]
    return frame.with_columns(times.cast(pl.Datetime("us", "UTC")).alias("time"))
