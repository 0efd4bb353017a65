"""Places on the Earth as unit vectors, among which no longitude is a seam."""

import numpy as np

_EARTH_RADIUS = 6371.0  # km


def on_sphere(places: np.ndarray) -> np.ndarray:
    """Convert (place, 2) latitudes and longitudes, in degrees, to (place, 3) unit vectors."""
    north, east = np.radians(places).T
    return np.column_stack((np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)))


def along_surface(chord: np.ndarray) -> np.ndarray:
    """Convert the straight distance between two unit vectors to km over the ground."""
    return 2 * _EARTH_RADIUS * np.arcsin(np.minimum(chord / 2, 1))
