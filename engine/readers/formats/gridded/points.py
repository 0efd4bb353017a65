"""The points of a grid, whether regular, curvilinear or a list of stations, and the nearest to a place."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gridbench.engine.core.digests import digest
from gridbench.engine.core.sphere import along_surface, on_sphere
from gridbench.engine.readers.formats.gridded.axes import coordinate
from gridbench.engine.readers.formats.gridded.opening import Variable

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
        tree = KDTree(on_sphere(degrees[known]), balanced_tree=False, compact_nodes=False)
        distance, index = tree.query(on_sphere(places), k=range(1, min(_AROUND, len(known)) + 1))
        spacing = tree.query(tree.data[index[:, 0]], k=[min(5, len(known))])[0]  # itself and four neighbours
        offsets = (degrees[known[index]] - places[:, None] + 180) % 360 - 180
        is_inside = ((offsets.min(axis=1) <= 0) & (offsets.max(axis=1) >= 0)).all(axis=1)
        return NearestPoints(
            known[index[:, 0]], along_surface(distance[:, 0]), along_surface(spacing[:, 0]), is_inside
        )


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
