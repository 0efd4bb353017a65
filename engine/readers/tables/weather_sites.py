"""Give each series its weather site, and read gridded weather at the points nearest to the series."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.gridded.points import GridPoints
from gridbench.engine.readers.formats.gridded.sheet import GridSheet
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.grouping.table_parts import (
    TablePart,
    check_named_ids,
    group_rows,
    keys_of,
    with_sources,
)
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.settings import WEATHER
from gridbench.engine.readers.tables.fleet import with_sites
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.series import Meter

Grids = dict[str, list[ColumnMapping]]  # the gridded files of each weather table
# A series may lie one grid spacing from its point, within these bounds in km. The lower lets a single
# point serve a town, and the upper is the middle of a 2.5° cell.
_LEAST_REACH, _MOST_REACH = 30.0, 200.0


def take_grids(mappings: dict[str, list[ColumnMapping]]) -> Grids:
    """Move the gridded files out of `mappings`, since they cannot be read until the series' places are."""
    grids = {}
    for table in WEATHER:
        if found := [each for each in mappings[table] if isinstance(each.sheet, GridSheet)]:
            grids[table] = found
            mappings[table] = [each for each in mappings[table] if not isinstance(each.sheet, GridSheet)]
    return grids


def place_series(
    meters: Mapping[str, Meter],
    parts: dict[str, list[TablePart]],
    grids: Grids,
    scratch: ScratchSpace,
    warnings: list[str],
) -> dict[str, Meter]:
    """Return the meters with their sites, and add the gridded files' rows to `parts`."""
    for table, mappings in grids.items():  # A file with no coordinates names its sites, as a table does.
        parts[table] += _grouped([each for each in mappings if not _points_of(each)], scratch)
    located = {table: [each for each in mappings if _points_of(each)] for table, mappings in grids.items()}
    named = _named_sites(meters, parts)
    if not any(located.values()):
        return with_sites(meters, named, warnings)
    meters = with_sites(meters, named, [])
    points = {
        table: _choose_points(meters, mappings, warnings) for table, mappings in located.items() if mappings
    }
    sites = _name_sites(meters, list(points.values()), named)
    aliases = {site: stated for key, site in sites.items() if (stated := meters[key].site_id)}
    meters = {key: replace(meter, site_id=sites.get(key, meter.site_id)) for key, meter in meters.items()}
    kept = {meter.site_id for meter in meters.values() if meter.site_id}
    for table in WEATHER:
        parts[table] = [_under_aliases(part, aliases, kept) for part in parts[table]]
    for table, found in points.items():
        wanted = {grid: {sites[key]: point for key, point in each.items()} for grid, each in found.items()}
        for mapping in located[table]:
            _sheet(mapping).sites = wanted
        parts[table] += _grouped(located[table], scratch)
        placed = {key for each in found.values() for key in each}
        filled = set(keys_of(parts[table]))
        if empty := [key for key in sorted(placed) if sites[key] not in filled]:
            warnings.append(
                f"{located[table][0].sheet.name}: has no values at the point nearest to series "
                f"{list_names(empty)}; if the grid covers only land, move them inland"
            )
    return meters


def _named_sites(meters: Mapping[str, Meter], parts: dict[str, list[TablePart]]) -> set[str]:
    """The tables' sites. One place's observations and runs are one site, whatever their files' names."""
    observed, forecast = (keys_of(parts[table]) for table in WEATHER)
    named = {*observed, *forecast}
    is_chosen = any(meter.site_id or key in named for key, meter in meters.items())
    by_file = any(
        site == table or PurePath(part.source).name.startswith(site)
        for table in WEATHER
        for part in parts[table][:1]
        for site in list(part.grouped.rows)[:1]
    )
    if len(observed) == len(forecast) == 1 and not is_chosen and by_file:
        aliases = {observed[0]: forecast[0]}
        parts["weather_forecasts"] = [
            _under_aliases(part, aliases, observed) for part in parts["weather_forecasts"]
        ]
        return set(observed)
    return named


def _sheet(mapping: ColumnMapping) -> GridSheet:
    assert isinstance(mapping.sheet, GridSheet)
    return mapping.sheet


def _points_of(mapping: ColumnMapping) -> list[GridPoints]:
    variables = _sheet(mapping).variables
    return [
        points for key in mapping.columns.values() if key in variables and (points := variables[key].points)
    ]


def _grouped(mappings: Sequence[ColumnMapping], scratch: ScratchSpace) -> list[TablePart]:
    for mapping in mappings:
        sheet, where = _sheet(mapping), mapping.description.settings.where
        if sheet.sites and mapping.columns.get("site_id") != "site_id":
            raise InputError(
                f"{sheet.name}: is read at the point nearest to each series; remove site_id from "
                + mapping.description.heading
            )
        for dim in [key for key in mapping.unused if key in sheet.dimensions and key not in where][:1]:
            remedy = mapping.description.remedy(f'where = {{ {dim} = "VALUE" }}')
            raise InputError(
                f"{sheet.name}: has several values along {dim!r}, which is no latitude, longitude, site or "
                f"time of this table; to choose one, {remedy}"
            )
    parts = group_rows(mappings, scratch)
    if mappings and not parts:
        raise InputError(f"{mappings[0].sheet.name}: has no values for these series; export it again")
    check_named_ids(parts)
    return parts


def _choose_points(
    meters: Mapping[str, Meter], mappings: Sequence[ColumnMapping], warnings: list[str]
) -> dict[GridPoints, dict[str, int]]:
    """For each of a table's grids, the point of each series that it serves."""
    grids = {grid: mapping.sheet.name for mapping in mappings for grid in _points_of(mapping)}
    chosen: dict[GridPoints, dict[str, int]] = {grid: {} for grid in grids}
    places = _places(meters)
    for grid in grids:
        stations = {name: point for point, name in enumerate(grid.names)}
        for key, meter in meters.items():
            if (point := stations.get(meter.site_id or key, stations.get(key))) is not None:
                chosen[grid][key] = point
            elif key not in places and len(grids) == 1 and np.prod(grid.shape) == 1:
                chosen[grid][key] = 0
    served = {key for each in chosen.values() for key in each}
    source, keys = mappings[0].sheet.name, [key for key in places if key not in served]
    if lacking := [key for key in meters if key not in served and key not in places]:
        problem = f"{source}: is gridded, but series {list_names(lacking)} have no place on it"
        remedy = "give them a latitude and longitude in the series table"
        if len(lacking) == len(meters):
            raise InputError(f"{problem}; {remedy}")
        warnings.append(f"{problem}, so it gives them no weather; {remedy}")
    if not keys:
        return chosen
    found = [grid.nearest(np.array([places[key] for key in keys])) for grid in grids]
    # Each (grid, series).
    index, distance, spacing, is_inside = (np.array(each) for each in zip(*found, strict=True))
    is_near = distance <= spacing.clip(_LEAST_REACH, _MOST_REACH)
    if not (is_served := is_near.any(axis=0)).all():
        far = np.flatnonzero(~is_served)
        key, name = keys[far[0]], list(grids.values())[distance[:, far[0]].argmin()]
        others = f" So are {list_names([keys[at] for at in far[1:]])}." if len(far) > 1 else ""
        raise InputError(
            f"{name}: series {key!r}, at latitude {places[key][0]:g} and longitude {places[key][1]:g}, "
            f"is outside the grid, {distance[:, far[0]].min():,.0f} km from its nearest point.{others} "
            "Correct the series table, or download an area that covers every series"
        )
    # Files may be tiles of a region, or a point each. A series that is off one leaves it to a nearer one.
    is_best = distance <= np.where(is_near, distance, np.inf).min(axis=0)
    for grid, series in zip(*np.nonzero(is_near & (is_best | is_inside)), strict=True):
        chosen[list(grids)[grid]][keys[series]] = int(index[grid, series])
    return chosen


def _places(meters: Mapping[str, Meter]) -> dict[str, tuple[float, float]]:
    """Each series' latitude and longitude, where it has them."""
    return {
        key: (meter.latitude, meter.longitude)
        for key, meter in meters.items()
        if meter.latitude is not None and meter.longitude is not None
    }


def _name_sites(
    meters: Mapping[str, Meter],
    points: Sequence[Mapping[GridPoints, Mapping[str, int]]],
    named: Collection[str],
) -> dict[str, str]:
    """The site of each series that has a point. Series with the same `site_id` and points share one.

    A site keeps its `site_id` if all its series lie at one point, and otherwise takes its first series' id.
    """
    groups: dict[tuple[str | None, tuple[int | None, ...]], list[str]] = {}
    for key, meter in meters.items():
        own = tuple(each.get(key) for table in points for each in table.values())
        groups.setdefault((meter.site_id, own), []).append(key)
    uses = Counter(stated for stated, _ in groups)
    taken, sites = {*named, *uses}, dict[str, str]()
    for (stated, own), keys in groups.items():
        if any(point is not None for point in own):
            site = stated if stated is not None and uses[stated] == 1 else None
            if site is None:
                site = keys[0]
                while site in taken:
                    site += "'"
                taken.add(site)
            sites |= dict.fromkeys(keys, site)
    return sites


def _under_aliases(part: TablePart, aliases: Mapping[str, str], kept: Collection[str]) -> TablePart:
    """Add the aliases to a part's sites. A site that has one keeps its own name only if that is in `kept`."""
    rows = part.grouped.rows
    aliases = {site: stated for site, stated in aliases.items() if stated in rows and site != stated}
    gone = set(aliases.values()).difference(kept)
    return with_sources(
        part, {site: [aliases.get(site, site)] for site in (*rows, *aliases) if site not in gone}
    )
