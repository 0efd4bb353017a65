"""gridbench's own tables, on to whose columns every layout is mapped."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from gridbench.engine.study.series import LIMITS, SEASONAL_LIMITS

ROW = "#row"  # a row's place in its file, carried along for messages
LEAD, STEPS = (
    "#lead",
    "#steps",
)  # a forecast's horizon, in µs or in periods, where it lacks an origin or a time
OFFSET = "#offset"  # µs by which a row's `time` is ahead of UTC, where the file states it
UNTIL = "time#end"  # the end of the period that `time` starts, in a file that gives both
FLAG = "time#dst"  # marks either summer time or the second pass of a repeated hour
SPAN = "#span"  # µs that a row's period lasts, where the file states it


@dataclass(frozen=True)
class TableSchema:
    """One table's columns, by type."""

    labels: tuple[str, ...]  # text; the first names the series or site
    stamps: tuple[str, ...]
    numbers: tuple[str, ...]
    required: tuple[str, ...]
    synonyms: Mapping[str, str] = field(default_factory=dict)  # other headers for a column, best first

    @property
    def key(self) -> str:
        return self.labels[0]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.labels + self.stamps + self.numbers


_SERIES = "series meter_id meter substation_id substation site_id site id"
UNIT_HEADERS = "unit units uom unit_of_measure"
_TIME = "timestamp datetime valid_time target_time"
_WEATHER = {"site_id": "site station location", "time": _TIME, "temperature": "temp t2m", "irradiance": "ghi"}
TABLES = {
    "power": TableSchema(
        ("series_id", "unit"),
        ("time",),
        ("power",),
        ("time", "power"),
        {"series_id": _SERIES, "time": _TIME, "power": "value demand load", "unit": UNIT_HEADERS},
    ),
    "series": TableSchema(
        ("series_id", "kind", "unit", "site_id", "parent_id"),
        (),
        ("latitude", "longitude", "capacity", *LIMITS, *SEASONAL_LIMITS),
        ("series_id",),
        {"series_id": "series id", "unit": "units", "latitude": "lat", "longitude": "lon long lng"},
    ),
    "weather": TableSchema(("site_id",), ("time",), ("temperature", "irradiance"), ("time",), _WEATHER),
    "weather_forecasts": TableSchema(
        ("site_id", "member"),
        ("run_time", "time"),
        ("temperature", "irradiance"),
        ("run_time", "time"),
        _WEATHER | {"run_time": "init_time reference_time", "member": "ensemble_member number"},
    ),
    "events": TableSchema(("series_id",), ("start", "end"), ("moved_power",), ("series_id", "start", "end")),
    "links": TableSchema(
        ("series_id", "neighbour_id"), (), (), ("series_id", "neighbour_id"), {"neighbour_id": "neighbor_id"}
    ),
    "covariates": TableSchema(
        ("series_id", "site_id"),
        ("time",),
        (),
        ("time",),
        {
            "series_id": "series meter_id substation_id substation unique_id",
            "site_id": "site",
            "time": f"{_TIME} ds",
        },
    ),
    "forecasts": TableSchema(
        ("series_id", "arm", "member"),
        ("origin", "time"),
        ("level", "value"),
        ("origin", "time"),
        {"series_id": _SERIES, "time": _TIME, "origin": "origin_time issue_time issued_at init_time"},
    ),
}
KEY_COLUMNS = ("series_id", "site_id", "arm", "member", "level", LEAD, STEPS, "origin", "run_time", "time")


@lru_cache(maxsize=4096)
def level_column(level: float) -> str:
    """A level's column name. Six places absorb the error of 0.35000000000000003, and of float32."""
    return f"q{round(level, 6):.6f}".rstrip("0")


@lru_cache(maxsize=4096)
def column_level(name: str) -> float | None:
    """The level that a name such as `q0.05` stands for, or None."""
    spelt = re.fullmatch(r"q(?:uantile)?[ _]?(\d*[.,]\d+|\d(?:\.\d+)?e-\d+)", name.strip().lower())
    return round(float(spelt[1].replace(",", ".")), 6) if spelt else None
