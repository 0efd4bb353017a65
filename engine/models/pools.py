"""Which series share a model, and the numbers that tell a shared model which series it is looking at."""

from typing import Literal

import numpy as np

from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View

Pool = Literal["all", "kind", "size", "groups"]
Fingerprint = Literal["location", "training", "recent"]

_SIZE_BANDS = 3


def pool_of(view: View, pool: Pool) -> tuple[str, ...]:
    """Return the series that share this one's model, itself included, in the study's order."""
    own, fleet = view.meter, view.fleet
    if pool == "kind":
        return _of_kind(view.timeless.fleet, own.kind, own.unit)
    if pool == "groups":
        group = next((set(members) for members in fleet.groups.values() if own.id in members), {own.id})
        return tuple(series_id for series_id in fleet.meters if series_id in group)
    if pool == "size":
        bands = _size_bands(fleet)
        band = bands.get(own.id, _SIZE_BANDS // 2)
        return tuple(
            series_id for series_id in fleet.meters if series_id == own.id or bands.get(series_id) == band
        )
    return tuple(fleet.meters)


@cached
def _of_kind(fleet: FleetView, kind: str | None, unit: str) -> tuple[str, ...]:
    return tuple(meter.id for meter in fleet.meters.values() if (meter.kind, meter.unit) == (kind, unit))


@cached
def _size_bands(fleet: FleetView) -> dict[str, int]:
    """A series that had yet to report is left out, since a live run would not know of it."""
    views = (fleet[series_id] for series_id in fleet.meters)
    sizes = {view.meter.id: view.capacity for view in views if view.cutoff > view.start}
    ranked = sorted(sizes, key=sizes.__getitem__)
    return {series_id: rank * _SIZE_BANDS // len(ranked) for rank, series_id in enumerate(ranked)}


def fingerprint(view: View, kinds: tuple[Fingerprint, ...]) -> dict[str, np.ndarray]:
    """Return features that hold for a whole fit: where the series is, and its last year's level and shape."""
    features: dict[str, float | None] = {}
    if "location" in kinds:
        features |= {"latitude": view.meter.latitude, "longitude": view.meter.longitude}
    if "training" in kinds:
        start = min(max(view.start, view.cutoff - 365 * view.grid.per_day), view.cutoff)
        power, calendar = view.power(start, view.cutoff) / view.capacity, view.calendar(start, view.cutoff)
        parts = {f"hours from {hour}": calendar.minute // 360 == hour // 6 for hour in range(0, 24, 6)}
        parts |= {"weekends": calendar.weekday >= 5, "all hours": calendar.weekday >= 0}
        for name, part in parts.items():
            seen = power[part & np.isfinite(power)]
            features[f"mean over {name}"] = float(seen.mean()) if len(seen) else None
    return {name: np.array(np.nan if value is None else value) for name, value in features.items()}
