"""The small tables that describe the fleet: series, events and links."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from gridbench.engine.core.clock import show
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.table_parts import TablePart, keys_of, with_keys_renamed
from gridbench.engine.readers.parsing.batches import SheetReader, clean_batches
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import ROW
from gridbench.engine.readers.tables.amounts import AMOUNTS, Amount, SeriesSize, amount_scale
from gridbench.engine.readers.values.headers import split_unit
from gridbench.engine.readers.values.numbers import MISSING
from gridbench.engine.readers.values.units import UNITS
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.model import Event
from gridbench.engine.study.series import LIMITS, SEASONAL_LIMITS, SEASONS, Kind, Meter, Technology, Unit

_KIND_NAMES = (*get_args(Kind), *get_args(Technology))
_KINDS = {kind: kind for kind in _KIND_NAMES} | {
    "bulk supply point": "bsp",
    "grid supply point": "gsp",
    "primary substation": "primary",
    "wind farm": "wind",
    "solar farm": "solar",
    "pv": "solar",
}
_H3_CELL = re.compile(r"[56]\d{17}")
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 360)}


def _rows(
    mappings: Sequence[ColumnMapping], sizes: Mapping[str, SeriesSize], warnings: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place and its filled cells, with amounts of power in MW."""
    for mapping in mappings:
        settings = mapping.description.settings
        rows = [
            (mapping.sheet.place(row.pop(ROW)), {k: v for k, v in row.items() if v is not None and v == v})
            for frame in clean_batches(SheetReader(mapping, mappings))
            for row in frame.iter_rows(named=True)
        ]
        for name in AMOUNTS:
            _to_megawatts(name, [row for row in rows if name in row[1]], mapping, sizes, warnings)
        for place, cells in rows:
            if "moved_power" in cells:
                cells["moved_power"] *= settings.sign_of(cells["series_id"])
            for name in cells.keys() & {"start", "end"}:
                cells[name] += settings.shift_of(cells["series_id"])
            yield place, cells


def _to_megawatts(
    name: str,
    rows: list[tuple[str, dict[str, Any]]],
    mapping: ColumnMapping,
    sizes: Mapping[str, SeriesSize],
    warnings: list[str],
) -> None:
    """Convert one column in place, by its stated unit or else by its size beside the readings."""
    in_headers = {key: split_unit(mapping.columns[key])[1] for key in AMOUNTS if key in mapping.columns}
    stated = mapping.description.settings.conversion("power")
    if len(set(in_headers.values()) - {None}) > 1:
        stated = UNITS.get(in_headers.get(name) or "", stated)
    by_file_unit: dict[float | None, list[tuple[str, dict[str, Any]]]] = {}
    for row in rows:
        size = sizes.get(row[1]["series_id"])
        by_file_unit.setdefault(size.scale if size else None, []).append(row)
    for file_scale, group in by_file_unit.items():
        scale = stated.scale if stated else 1.0
        if not stated and file_scale:
            amounts = [Amount(place, cells["series_id"], cells[name]) for place, cells in group]
            scale = amount_scale(name, amounts, sizes, mapping.description, warnings)
        for _, cells in group:
            cells[name] *= scale


def _meter(place: str, cells: dict[str, Any]) -> Meter:
    for name in ("kind", "unit"):  # R writes a blank as NA. In a column of ids, that may be a real one.
        if cells.get(name, "").lower() in MISSING:
            cells.pop(name, None)
    if "kind" in cells:
        if (kind := _KINDS.get(cells["kind"].lower())) is None:
            raise InputError(f"{place}: unknown kind {cells['kind']!r}; choose from {', '.join(_KIND_NAMES)}")
        cells |= {"kind": "generator", "technology": kind} if kind in get_args(Technology) else {"kind": kind}
    if "unit" in cells:
        if cells["unit"].upper() not in get_args(Unit):
            raise InputError(
                f"{place}: unit is {cells['unit']!r}; write MW or MVA, and for readings in another unit "
                'set unit = "kW" (or "W", "kVA", ...) under [data.power]'
            )
        cells["unit"] = cells["unit"].upper()
    for name, (low, high) in _RANGES.items():
        if not low <= cells.get(name, 0) <= high:
            raise InputError(f"{place}: {name} is {cells[name]:g}; write degrees from {low} to {high}")
    if ("latitude" in cells) != ("longitude" in cells):
        raise InputError(f"{place}: has one of latitude and longitude; give both, or neither")
    if not 0 < cells.get("capacity", 1) < math.inf:
        raise InputError(
            f"{place}: capacity is {cells['capacity']:g}; write a positive number, or leave it empty"
        )
    _check_limits(place, cells)
    seasonal = tuple((name, cells.pop(name)) for name in SEASONAL_LIMITS if name in cells)
    return Meter(cells.pop("series_id"), **cells, seasonal_limits=seasonal or None)


def _check_limits(place: str, cells: dict[str, Any]) -> None:
    """Refuse limits that cannot be meant, and drop the infinite ones."""
    for name in (*LIMITS, *SEASONAL_LIMITS):
        if name != "limit" and cells.get(name, 0) < 0:  # a `limit` may be any threshold on the readings
            raise InputError(f"{place}: {name} is {cells[name]:g}; write its size, without the minus sign")
        if math.isinf(cells.get(name, 0)):
            del cells[name]
    for limit in LIMITS:
        lacking = [name for season in SEASONS if (name := f"{limit}_{season}") not in cells]
        if limit not in cells and 0 < len(lacking) < len(SEASONS):
            raise InputError(f"{place}: has no {lacking[0]}; give it, or give {limit} for the other seasons")


def read_meters(
    mappings: Sequence[ColumnMapping],
    power: Sequence[ColumnMapping],
    sizes: Mapping[str, SeriesSize],
    warnings: list[str],
) -> tuple[dict[str, Meter], set[str]]:
    """Read the series table, adding what the readings' own files say of each series.

    Returns the meters by id, and the ids whose unit the table states.
    """
    meters: dict[str, Meter] = {}
    places: dict[str, str] = {}
    stated = set()
    for place, cells in _rows(mappings, sizes, warnings):
        meter = _meter(place, cells)
        if meters.setdefault(meter.id, meter) != meter:
            raise InputError(f"{place}: series {meter.id!r} differs from {places[meter.id]}; remove one")
        places[meter.id] = place
        stated |= {meter.id} if "unit" in cells else set()
        limits.check_limit(place, len(meters), limits.SERIES, "series", "split the study")
    if mappings and not meters:
        raise InputError(f"{mappings[0].sheet.name}: has no rows with values; export it again, or remove it")
    _refuse_cycles(meters, places)
    for mapping in power:
        if mapping.facts and (series_id := mapping.constants.get("series_id")):
            own = _meter(mapping.sheet.name, _stated_facts(mapping.facts) | {"series_id": series_id})
            listed = meters.get(series_id, own)
            unsaid = [name for name in mapping.facts if getattr(listed, name) is None]
            unsaid += ["technology"] * ("kind" in unsaid)
            meters[series_id] = replace(listed, **{name: getattr(own, name) for name in unsaid})
    return meters, stated


def _stated_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The usable facts in a file's notes, which may hold unknown kinds and blank coordinates."""
    cells: dict[str, Any] = {"kind": facts["kind"]} if (facts["kind"] or "").lower() in _KINDS else {}
    try:
        return cells | {name: float(facts[name]) for name in _RANGES}
    except (TypeError, ValueError):
        return cells


def _refuse_cycles(meters: Mapping[str, Meter], places: Mapping[str, str]) -> None:
    rooted: set[str] = set()
    for start in meters:
        path: dict[str, None] = {}
        current: str | None = start
        while current in meters and current not in rooted:
            assert current is not None
            if current in path:
                cycle = [*list(path)[list(path).index(current) :], current]
                raise InputError(
                    f"{places[current]}: series {current!r} is its own ancestor ({' -> '.join(cycle[:12])}); "
                    "correct parent_id"
                )
            path[current] = None
            current = meters[current].parent_id
        rooted.update(path)


def unify_sites(
    meters: Mapping[str, Meter], parts: dict[str, list[TablePart]], warnings: list[str]
) -> dict[str, Meter]:
    """Give each site in the weather's `parts` one spelling, whatever the case of its letters.

    That is the series' own, if they have one. Sites stay apart where the series tell them apart.
    """
    tables = ("weather", "weather_forecasts")
    sites = keys_of([part for table in tables for part in parts[table]])
    wanted: dict[str, set[str]] = {}
    for meter in meters.values():
        wanted.setdefault((site := meter.site_id or meter.id).casefold(), set()).add(site)
    names = {}
    for site in sites:
        if len(spellings := wanted.setdefault(site.casefold(), {site})) == 1 and site not in spellings:
            (names[site],) = spellings
    if names:
        warnings.append(f"weather sites {list_names(names)}: read as {list_names(set(names.values()))}")
        parts |= {table: [with_keys_renamed(part, names) for part in parts[table]] for table in tables}
    # Open Climate Fix gives every series an H3 cell, which is no site unless the weather is by cell.
    by_cell = not sites or any(map(_H3_CELL.fullmatch, sites))
    return {
        key: meter if by_cell or not _H3_CELL.fullmatch(meter.site_id or "") else replace(meter, site_id=None)
        for key, meter in meters.items()
    }


def with_sites(meters: Mapping[str, Meter], sites: Collection[str], warnings: list[str]) -> dict[str, Meter]:
    """Give a series that names no weather site the site with its own id, or the only site."""
    only = next(iter(sites)) if len(sites) == 1 else None
    placed = {
        key: replace(meter, site_id=meter.site_id or (key if key in sites else only))
        for key, meter in meters.items()
    }
    if sites and (lacking := [key for key, meter in placed.items() if meter.site_id not in sites]):
        warnings.append(
            f"no weather for series {list_names(lacking)}: the weather's sites are {list_names(sites)}; "
            "give each series one of them as its site_id in the series table"
        )
    return placed


def _metered(
    rows: list[tuple[str, dict[str, Any]]],
    names: tuple[str, ...],
    meters: Collection[str],
    warnings: list[str],
) -> list[dict[str, Any]]:
    """Keep the rows whose series have readings. A log may cover more than the study, but must match some."""
    unknown = {
        cells[name]: place for place, cells in rows[::-1] for name in names if cells[name] not in meters
    }
    kept = [cells for _, cells in rows if all(cells[name] in meters for name in names)]
    if unknown:
        series_id, place = next(reversed(unknown.items()))
        if not kept:
            raise InputError(
                f"{place}: series {series_id!r} has no readings; {suggest(series_id, list(meters))}"
            )
        warnings.append(
            f"{place}: left out {len(rows) - len(kept):,} rows for series with no readings: "
            f"{list_names(unknown)}"
        )
    return kept


def read_events(
    mappings: Sequence[ColumnMapping], sizes: Mapping[str, SeriesSize], warnings: list[str]
) -> tuple[Event, ...]:
    rows = list(_rows(mappings, sizes, warnings))
    for place, cells in rows:
        if cells["end"] < cells["start"]:
            raise InputError(
                f"{place}: the event ends ({show(cells['end'])}) before it starts "
                f"({show(cells['start'])}); swap them"
            )
        if math.isinf(cells.get("moved_power", 0)):
            raise InputError(f"{place}: moved_power is infinite; write a number, or leave it empty")
    events = {Event(**cells) for cells in _metered(rows, ("series_id",), sizes, warnings)}
    return tuple(
        sorted(events, key=lambda e: (e.series_id, e.start, e.end, e.moved_power is None, e.moved_power))
    )


def read_links(
    mappings: Sequence[ColumnMapping], sizes: Mapping[str, SeriesSize], warnings: list[str]
) -> tuple[tuple[str, str], ...]:
    rows = list(_rows(mappings, sizes, warnings))
    for place, cells in rows:
        if cells["series_id"] == cells["neighbour_id"]:
            raise InputError(f"{place}: series {cells['series_id']!r} is linked to itself; remove the row")
    kept = _metered(rows, ("series_id", "neighbour_id"), sizes, warnings)
    return tuple(sorted({(cells["series_id"], cells["neighbour_id"]) for cells in kept}))
