"""The months of each season, which depend on a series' hemisphere."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from gridbench.engine.study.series import Meter


def months_at(meter: Meter, timezone: str, northern_months: Iterable[int]) -> list[int]:
    """Return these months, or south of the equator those six months later. January is 1."""
    southern = _is_southern(timezone) if meter.latitude is None else meter.latitude < 0
    return [(month + 6 * southern - 1) % 12 + 1 for month in northern_months]


@cache
def _is_southern(timezone: str) -> bool:
    """Whether a time zone's principal city is south of the equator. A zone with no city, like UTC, is not."""
    zones, rules = (
        (files("tzdata.zoneinfo") / name).read_text("utf-8") for name in ("zone.tab", "tzdata.zi")
    )
    places = (line.split("\t") for line in zones.splitlines() if not line.startswith("#"))
    coordinates = {zone: where for _, where, zone, *_ in places}
    links = (line.split() for line in rules.splitlines() if line.startswith("L "))
    current_name = {alias: zone for _, zone, alias in links}.get(timezone, timezone)
    return coordinates.get(timezone, coordinates.get(current_name, "+")).startswith("-")
