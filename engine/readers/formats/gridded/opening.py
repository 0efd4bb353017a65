"""Open a gridded file as xarray variables, none of whose values are read yet."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gridbench.engine.readers.formats.gridded.grib import grib_variables
from gridbench.engine.readers.formats.sheets import require
from gridbench.engine.readers.values.weather_names import WINDOW, column_named

Variable = Any  # an `xarray.DataArray`; the library is imported only when such a file is opened
NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")
_POSITIONS = ("latitude", "longitude", "lat", "lon", "realization")
GRIB_SUFFIXES = (".grib", ".grib1", ".grib2", ".grb", ".grb2")


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / marker).is_file() for marker in ("zarr.json", ".zgroup"))


def zarr_files(store: Path) -> list[Path]:
    """Every file of a Zarr store, since a chunk can change while its metadata does not."""
    return sorted(Path(home, name) for home, _, names in os.walk(store, followlinks=True) for name in names)


def is_grib(path: Path) -> bool:
    """Whether a file is GRIB, by its first bytes too, since NOAA's names end in a lead such as `.f003`."""
    if path.is_dir():
        return False
    with path.open("rb") as file:
        start = file.read(8)
    return path.suffix.lower() in GRIB_SUFFIXES or (start[:4] == b"GRIB" and start[7:] in (b"\x01", b"\x02"))


@contextmanager
def open_variables(name: str, path: Path, named: Collection[str]) -> Iterator[list[Variable]]:
    """The variables of a file. Of GRIB's fields, only the known ones and those in `named` are opened."""
    engine = "zarr" if path.is_dir() else "cfgrib" if is_grib(path) else "netcdf4"
    for package in ("xarray", "netCDF4" if engine == "netcdf4" else engine):
        require(package, "weather", name)
    import xarray

    options: dict[str, Any] = {"engine": engine, "chunks": None, "cache": False, "decode_timedelta": True}
    with ExitStack() as stack:
        if engine == "cfgrib":
            yield list(grib_variables(name, path, named, stack, options))
        else:
            if engine == "zarr":
                options["consolidated"] = False  # Consolidated metadata may lag behind appended runs.
            dataset = stack.enter_context(xarray.open_dataset(path, **options))
            yield list(_cf_variables(dataset))


def _cf_variables(dataset: Any) -> Iterator[Variable]:
    """The measured variables, each height apart, with the positions and times that describe them."""
    bounds = {
        key: name for key, each in dataset.variables.items() if (name := each.attrs.get("bounds")) in dataset
    }
    dataset = dataset.set_coords([key for key, each in dataset.data_vars.items() if _is_axis(key, each)])
    for variable in dataset.data_vars.values():
        if (
            variable.dtype.kind not in "fiu"
            or variable.name in bounds.values()
            or "grid_mapping_name" in variable.attrs
        ):
            continue
        if _covers_a_span(variable):
            variable = _with_cf_windows(variable, {key: dataset[name] for key, name in bounds.items()})
        heights = [dim for dim in variable.dims if is_height(variable[dim]) and variable.sizes[dim] > 1]
        if not heights:
            yield variable
        for index, height in enumerate(variable[heights[0]].values if heights else ()):
            yield variable.isel({heights[0]: index}).rename(f"{variable.name}_{height:g}m")


def _is_axis(key: str, variable: Variable) -> bool:
    """Whether it is a coordinate that the file failed to mark as one."""
    if variable.dtype.kind in "MmUSO" and variable.ndim < 2:
        return True
    return variable.attrs.get("standard_name", str(key).lower()) in _POSITIONS


def is_height(coordinate: Variable) -> bool:
    return coordinate.attrs.get("standard_name") == "height" or str(coordinate.name).startswith("height")


def _covers_a_span(variable: Variable) -> bool:
    """Whether it is an irradiance that is not said to be instantaneous."""
    is_light = "shortwave" in variable.attrs.get("standard_name", "")
    is_light |= column_named(str(variable.name)) == "irradiance"
    return is_light and not is_instant(variable)


def is_instant(variable: Variable) -> bool:
    attributes = variable.attrs
    return attributes.get("GRIB_stepType") == "instant" or "time: point" in attributes.get("cell_methods", "")


def _with_cf_windows(variable: Variable, bounds: dict[str, Variable]) -> Variable:
    """Stamp each value at the end of its time bounds, and note how long they are."""
    for key, edges in bounds.items():
        if key in variable.coords and edges.dtype.kind in "Mm":
            edges = edges.transpose(*variable[key].dims, ...).values
            start, end = edges.min(axis=-1), edges.max(axis=-1)
            dims, hours = variable[key].dims, (end - start) / np.timedelta64(1, "h")
            variable = variable.assign_coords({key: (dims, end, variable[key].attrs), WINDOW: (dims, hours)})
    return variable
