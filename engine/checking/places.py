"""Coordinates that lie far from the rest of the fleet. The sun's position is worked out from them."""

from collections.abc import Iterable

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.findings import Finding, Severity
from gridbench.engine.core.sphere import along_surface, on_sphere
from gridbench.engine.study.series import Meter

# A series is far off beyond this many times the distance that holds three in four, and beyond these km.
# Lower would doubt the outposts of a compact fleet, and higher would miss a lost minus sign in Britain.
_TIMES_USUAL, _NEVER_FAR = 5, 300


def far_off_findings(meters: Iterable[Meter]) -> dict[str, Finding]:
    """Return a finding for each series that is far off, by id. It is a problem if a slip would explain it."""
    places = {
        m.id: (m.latitude, m.longitude) for m in meters if m.latitude is not None and m.longitude is not None
    }
    detail = "Its coordinates are 0, 0, which is in the ocean and usually stands for a blank."
    blank = Finding("far-off coordinates", "problem", detail, remedies.WRONG_PLACE)
    found = {name: blank for name, place in places.items() if place == (0, 0)}
    places = {name: place for name, place in places.items() if name not in found}
    if len(places) < 3:  # Of two that are far apart, either may be the right one.
        return found
    points = on_sphere(np.array(list(places.values())))
    centre = np.median(points, axis=0)
    distances = _distances(points, centre)
    reach = max(_TIMES_USUAL * np.quantile(distances, 0.75, method="lower"), _NEVER_FAR)
    for (name, (north, east)), distance in zip(places.items(), distances.tolist(), strict=True):
        if distance <= reach:
            continue
        detail = f"Its coordinates, {north:g}, {east:g}, are {distance:,.0f} km from the middle of the fleet."
        slips = [(north, -east), (-north, east), (-north, -east), (east, north)]
        mended = _distances(on_sphere(np.array(slips)), centre)
        severity: Severity = "note"
        if mended.min() <= min(reach, distance / 2):
            severity = "problem"
            detail += " They may be a slip for {:g}, {:g}.".format(*slips[mended.argmin()])
        remedy = remedies.WRONG_PLACE if severity == "problem" else remedies.FAR_PLACE
        found[name] = Finding("far-off coordinates", severity, detail, remedy, size=distance)
    return found


def _distances(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the (place,) distances over the ground from the direction `centre`, in km."""
    return along_surface(np.linalg.norm(points - centre / max(np.linalg.norm(centre), 1e-12), axis=1))
