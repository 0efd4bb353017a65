"""Which series share a model, and the numbers that tell a shared model which series it is looking at."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from gridbench.engine.backtest.view import View

Pool = Literal["all", "kind", "size", "groups"]
Fingerprint = Literal["location", "training", "recent"]
_SIZE_BANDS = 3


def pool_of(view: View, pool: Pool) -> list[str]:
    """The series that share this one's model, itself included, in the study's order."""
    own, fleet = view.meter, view.fleet
    if pool == "kind":
        sort = own.kind, own.unit
        return view.across_fleet(
            ("alike", sort),
            lambda _: [meter.id for meter in fleet.values() if (meter.kind, meter.unit) == sort],
        )
    if pool == "groups":
        group = next((set(members) for members in view.groups.values() if own.id in members), {own.id})
        return [series_id for series_id in fleet if series_id in group]
    if pool == "size":

        def size_bands(views: Callable[[str], View]) -> dict[str, int]:
            # A series that had yet to report is left out, since a live run would not know of it.
            sizes = {v.meter.id: v.capacity for v in map(views, fleet) if v.known > v.start}
            ranked = sorted(sizes, key=sizes.__getitem__)
            return {series_id: rank * _SIZE_BANDS // len(ranked) for rank, series_id in enumerate(ranked)}

        bands = view.across_fleet("size bands", size_bands)
        band = bands.get(own.id, _SIZE_BANDS // 2)
        return [series_id for series_id in fleet if series_id == own.id or bands.get(series_id) == band]
    return list(fleet)


def fingerprint(view: View, kinds: tuple[Fingerprint, ...]) -> dict[str, np.ndarray]:
    """Numbers that hold for a whole fit: where the series is, and its last year's level and shape."""
    marks: dict[str, float | None] = {}
    if "location" in kinds:
        marks |= {"latitude": view.meter.latitude, "longitude": view.meter.longitude}
    if "training" in kinds:
        start = min(max(view.start, view.known - 365 * view.grid.per_day), view.known)
        power, calendar = view.power(start, view.known) / view.capacity, view.calendar(start, view.known)
        parts = {f"hours from {hour}": calendar.minute // 360 == hour // 6 for hour in range(0, 24, 6)}
        parts |= {"weekends": calendar.weekday >= 5, "all hours": calendar.weekday >= 0}
        for name, part in parts.items():
            seen = power[part & np.isfinite(power)]
            marks[f"mean over {name}"] = float(seen.mean()) if len(seen) else None
    return {name: np.array(np.nan if value is None else value) for name, value in marks.items()}
