"""A gridded file as a long table: a row for each site, run, time and member, and a column a variable."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path

import numpy as np
import polars as pl

from gridbench.engine.core.digests import digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.gridded.axes import key_columns, standard_column
from gridbench.engine.readers.formats.gridded.opening import Variable, is_grib, is_instant, open_variables
from gridbench.engine.readers.formats.gridded.points import GridPoints, grid_points
from gridbench.engine.readers.formats.sheets import Sheet, as_input_error, batch_rows
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.weather_names import WINDOW

BLOCK_CELLS = 8_000_000  # of one variable, read at once. Larger blocks are quicker, and take more memory.


@dataclass(frozen=True)
class VariableFacts:
    """What a file says of one of its variables."""

    unit: str | None
    column: str | None  # the weather column that its CF standard name makes it
    is_instant: bool
    points: GridPoints | None


@dataclass
class GridSheet(Sheet):
    """It has no rows for a grid until `sites` says which of the grid's points are wanted."""

    variables: Mapping[str, VariableFacts] = field(default_factory=dict)
    named: tuple[str, ...] = ()  # the variables that the settings name
    dimensions: frozenset[str] = frozenset()  # the key columns that have several values
    is_grib: bool = False
    sites: Mapping[GridPoints, Mapping[str, int]] = field(default_factory=dict)  # each site's point

    def has_rows(self) -> bool:
        return bool(self.variables)

    def place(self, row: int) -> str:
        return self.name

    def stored_batches(self, headers: list[str], numbers: Collection[str]) -> Iterator[pl.DataFrame]:
        assert self.path is not None
        with as_input_error(self.name), open_variables(self.name, self.path, self.named) as variables:
            for alike in self._on_shared_axes([each for each in variables if each.name in headers]):
                for frame in self._frames(alike):
                    yield frame.select(
                        header if header in frame else self._absent(header) for header in headers
                    )

    def _absent(self, header: str) -> pl.Expr:
        """A column that some variables lack. One with no members is the control."""
        return pl.lit(0 if header == "member" else None).cast(self.schema[header]).alias(header)

    def _on_shared_axes(self, variables: list[Variable]) -> Iterator[list[Variable]]:
        """Group the variables that can share rows. GRIB's control and other members cannot."""
        groups: dict[object, list[Variable]] = {}
        for variable in variables:
            points = grid_points(variable)
            keys = key_columns(self.name, variable, points.dims if points else ())
            axes = [(key, each.dims, digest(each.values)) for key, each in keys.items()]
            group = groups.setdefault((points, variable.dims, variable.shape, *axes), [])
            if any(each.name == variable.name for each in group):
                yield [variable]
            else:
                group.append(variable)
        yield from groups.values()

    def _frames(self, variables: list[Variable]) -> Iterator[pl.DataFrame]:
        first, points = variables[0], grid_points(variables[0])
        point_dims = points.dims if points else ()
        dims = tuple(dim for dim in first.dims if dim not in point_dims)
        keys = key_columns(self.name, first, point_dims)
        chunks = first.encoding.get("preferred_chunks", {})
        for sites, box, inside in _tiles(points, self.sites, chunks):
            # A GRIB field is decoded whole, whatever part of it is wanted.
            area = (
                prod(points.shape)
                if points and self.is_grib
                else prod(s.stop - s.start for s in box.values())
            )
            room = min(BLOCK_CELLS // area, batch_rows(len(keys) + len(variables)) // len(inside))
            for block in _blocks({dim: first.sizes[dim] for dim in dims}, chunks, room):
                sizes = {dim: part.stop - part.start for dim, part in block.items()}
                rows = prod(sizes.values())
                columns = {}
                if sites:
                    columns["site_id"] = pl.Series(sites, dtype=pl.Categorical).gather(
                        np.repeat(np.arange(len(sites)), rows)
                    )
                for key, each in keys.items():
                    values = each.isel(block, missing_dims="ignore").set_dims(sizes).values
                    columns[key] = _as_column(np.tile(values.ravel(), len(inside)))
                for variable in variables:
                    values = variable.variable.isel(box | block).load().transpose(*point_dims, *dims).values
                    values = values.reshape(-1, rows)[inside].ravel()
                    columns[str(variable.name)] = pl.Series(values, nan_to_null=True).cast(
                        self.schema[variable.name]
                    )
                frame = pl.DataFrame(columns)
                # A store may hold room for runs that have not come.
                yield frame.drop_nulls("time") if "time" in frame else frame


def _tiles(
    points: GridPoints | None, sites: Mapping[GridPoints, Mapping[str, int]], chunks: Mapping[str, int]
) -> Iterator[tuple[list[str], dict[str, slice], np.ndarray]]:
    """For each stored chunk that holds sites: their ids, the box round them, and their flat places in it."""
    if points is None or not points.dims:
        if points is None or sites.get(points):
            names = list(sites[points]) if points else []
            yield names, {}, np.zeros(max(len(names), 1), int)
        return
    tiles: dict[tuple[int, ...], dict[str, tuple[int, ...]]] = {}
    for site, point in sites.get(points, {}).items():
        place = tuple(map(int, np.unravel_index(point, points.shape)))
        tile = tuple(at // chunks.get(dim, at + 1) for dim, at in zip(points.dims, place, strict=True))
        tiles.setdefault(tile, {})[site] = place
    for found in tiles.values():
        places = np.array(list(found.values()))
        low, high = places.min(axis=0), places.max(axis=0) + 1
        box = dict(zip(points.dims, map(slice, low.tolist(), high.tolist()), strict=True))
        yield list(found), box, np.ravel_multi_index(tuple((places - low).T), tuple(high - low))


def _blocks(sizes: Mapping[str, int], chunks: Mapping[str, int], room: int) -> Iterator[dict[str, slice]]:
    """Cut the dimensions into blocks of about `room` cells, in whole stored chunks where those fit."""
    if not all(sizes.values()):
        return
    lengths = {dim: min(chunks.get(dim, 1), size) for dim, size in sizes.items()}
    for dim in sizes:
        lengths[dim] = min(lengths[dim], max(room * lengths[dim] // prod(lengths.values()), 1))
    for dim in reversed(list(sizes)):
        lengths[dim] = min(sizes[dim], lengths[dim] * max(room // prod(lengths.values()), 1))
    cuts = [
        [slice(start, min(start + lengths[dim], size)) for start in range(0, size, lengths[dim])]
        for dim, size in sizes.items()
    ]
    yield from (dict(zip(sizes, block, strict=True)) for block in product(*cuts))


def _as_column(values: np.ndarray) -> pl.Series:
    values = np.ravel(values)
    if values.dtype.kind == "M":  # The CF conventions make times UTC. Those saved as floats need rounding.
        seconds = (values + np.timedelta64(500, "ms")).astype("datetime64[s]")
        return pl.Series(seconds.astype("datetime64[us]")).dt.replace_time_zone("UTC")
    if values.dtype.kind in "fiu":
        return pl.Series(values)
    return pl.Series(values.astype(str) if values.dtype.kind != "T" else values.tolist())


def grid_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    named = tuple(header for headers in description.settings.columns.values() for header in headers)
    keys: dict[str, pl.DataType] = {}
    measures: dict[str, pl.DataType] = {}
    facts, dimensions = {}, set[str]()
    with open_variables(name, path, named) as variables:
        for variable in variables:
            points, header = grid_points(variable), str(variable.name)
            found = key_columns(name, variable, points.dims if points else ())
            if "time" not in found:  # such as the height of the ground
                continue
            keys |= {"site_id": pl.Categorical()} if points else {}
            keys |= {key: _as_column(each.values.ravel()[:1]).dtype for key, each in found.items()}
            dimensions |= {key for key, each in found.items() if each.size > 1} - {"run_time", WINDOW}
            measures[header] = pl.Float32() if variable.dtype == np.float32 else pl.Float64()
            unit = str(variable.attrs.get("units", "")).strip() or None
            facts[header] = VariableFacts(unit, standard_column(variable), is_instant(variable), points)
    if not facts:
        raise InputError(f"{name}: has no variable with times; name their coordinate `time` or `valid_time`")
    return GridSheet(
        name,
        path,
        keys | measures,
        variables=facts,
        named=named,
        dimensions=frozenset(dimensions),
        is_grib=is_grib(path),
    )
