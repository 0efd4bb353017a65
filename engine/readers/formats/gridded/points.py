"""The points of a grid, whether regular, curvilinear or a list of stations, and the nearest to a place."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gridbench.engine.core.digests import digest
from gridbench.engine.readers.formats.gridded.axes import coordinate
from gridbench.engine.readers.formats.gridded.opening import Variable

_EARTH_RADIUS = 6371.0  # km
_AROUND = 16  # nearest points, enough to hold the corners of a long, thin cell
_shared: "WeakValueDictionary[str, GridPoints]" = WeakValueDictionary()  # An archive's files share a grid.


class NearestPoints(NamedTuple):
    """Each is (place,)."""

    point: np.ndarray
    distance: np.ndarray  # km
    spacing: np.ndarray  # km from the point to its neighbours, and 0 if it has none
    is_inside: np.ndarray  # whether the grid has points on every side of the place


@dataclass(frozen=True, eq=False)
class GridPoints:
    """Where a variable has values. A point is known by its flat index over `dims`."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    latitude: np.ndarray  # degrees, broadcasting to `shape`
    longitude: np.ndarray
    names: tuple[str, ...]  # of each point, in a list of stations

    def nearest(self, places: np.ndarray) -> NearestPoints:
        """Match (place, 2) latitudes and longitudes to the grid."""
        from scipy.spatial import KDTree

        degrees = np.stack(np.broadcast_arrays(self.latitude, self.longitude), axis=-1).reshape(-1, 2)
        known = np.flatnonzero(np.isfinite(degrees).all(axis=1))
        tree = KDTree(_on_sphere(*degrees[known].T), balanced_tree=False, compact_nodes=False)
        distance, index = tree.query(_on_sphere(*places.T), k=range(1, min(_AROUND, len(known)) + 1))
        spacing = tree.query(tree.data[index[:, 0]], k=[min(5, len(known))])[0]  # itself and four neighbours
        offsets = (degrees[known[index]] - places[:, None] + 180) % 360 - 180
        is_inside = ((offsets.min(axis=1) <= 0) & (offsets.max(axis=1) >= 0)).all(axis=1)
        return NearestPoints(
            known[index[:, 0]], _along_surface(distance[:, 0]), _along_surface(spacing[:, 0]), is_inside
        )


def _on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)


def _along_surface(chord: np.ndarray) -> np.ndarray:
    return 2 * _EARTH_RADIUS * np.arcsin(np.minimum(chord / 2, 1))


def grid_points(variable: Variable) -> GridPoints | None:
    """The variable's points, or None if it has no latitude and longitude."""
    north, east = coordinate(variable, "latitude"), coordinate(variable, "longitude")
    if north is None or east is None or north.name not in variable.coords or east.name not in variable.coords:
        return None
    dims = tuple(dim for dim in variable.dims if dim in north.dims + east.dims)
    shape = tuple(variable.sizes[dim] for dim in dims)
    latitude, longitude = (
        np.array(each.variable.set_dims(dims).values, np.float64) for each in (north, east)
    )
    site = coordinate(variable, "site_id")
    is_named = site is not None and site.name in variable.coords and site.dims == dims
    names = tuple(site.values.astype(str).ravel().tolist()) if site is not None and is_named else ()
    key = digest(dims, shape, latitude, longitude, names)
    return _shared.setdefault(key, GridPoints(dims, shape, latitude, longitude, names))
