"""Each series' limits on demand and on export: those that it states, or else synthetic ones."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK, month_before
from gridbench.engine.study.seasons import months_at
from gridbench.engine.study.series import SEASONS, Meter, Series

DIRECTIONS = ("demand", "export")
# The kinds of limit. The threshold is that of `brier` and `score_threshold`.
DEMAND, EXPORT, THRESHOLD = range(3)
SYNTHETIC_PERCENTILE = 99
THRESHOLD_PERCENTILE = 95


@dataclass(frozen=True)
class LoadLimits:
    """The limits of some series, in each one's own unit. One is passed where sign × reading is above it."""

    by_month: np.ndarray  # (kind, series, month) NaN where there is none
    signs: np.ndarray  # (kind, series)
    synthetic: np.ndarray  # (kind, series) whether it is a percentile of the readings

    @classmethod
    def blank(cls, count: int) -> "LoadLimits":
        return cls(np.full((3, count, 12), np.nan), np.ones((3, count)), np.zeros((3, count), bool))

    def fill(self, index: int, series: Series, timezone: str, until: int) -> None:
        """Work out one series' limits. Synthetic ones come from its readings up to `until`, in µs."""
        meter, readings = series.meter, series.readings
        earlier = series.usable[: max(readings.grid.after(until) - readings.start, 0)]
        earlier = np.sort(earlier[np.isfinite(earlier)])
        limit, export_limit = (_stated(meter, name, timezone) for name in ("limit", "export_limit"))
        stated = {THRESHOLD: limit, DEMAND: limit, EXPORT: export_limit}
        self.signs[EXPORT, index] = -1
        if meter.kind == "generator":  # all its output is export, and it reads positive
            self.signs[EXPORT, index] = 1
            stated = {THRESHOLD: limit, EXPORT: limit if export_limit is None else export_limit}
        for kind, given in stated.items():
            if given is not None:
                self.by_month[kind, index] = given
            elif kind == THRESHOLD:
                self.by_month[kind, index] = _percentile(earlier, THRESHOLD_PERCENTILE)
            else:
                flows = earlier if self.signs[kind, index] > 0 else -earlier[::-1]
                if (size := _percentile(flows, SYNTHETIC_PERCENTILE)) > 0:
                    self.by_month[kind, index], self.synthetic[kind, index] = size, True

    @property
    def lowest(self) -> np.ndarray:
        """(kind, series) the lowest of each one's seasons."""
        return self.by_month.min(axis=2)

    def at(self, series: np.ndarray, months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (kind, item) limits and signs of some series in some months, of which January is 1."""
        flat = self.by_month.reshape(len(self.by_month), -1)
        return flat.take(series * 12 + months - 1, axis=1), self.signs.take(series, axis=1)

    def take(self, series: np.ndarray) -> "LoadLimits":
        return LoadLimits(self.by_month[:, series], self.signs[:, series], self.synthetic[:, series])

    @classmethod
    def joined(cls, parts: "list[LoadLimits]") -> "LoadLimits":
        return cls(
            *(np.hstack(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True))
        )


def synthetic_cutoff(series: Series, stated: int | None, first_origin: int, rolling: bool) -> int:
    """Return where the readings behind synthetic limits end: at the `stated` first origin, or else the run's.

    If that is `rolling`, and moves every night, its month's start is used when four weeks come before it.
    """
    if stated is not None:
        return stated
    readings, month = series.readings, month_before(first_origin // DAY, 0)
    return month if rolling and month - readings.grid.time(readings.start) >= 4 * WEEK else first_origin


def _stated(meter: Meter, name: str, timezone: str) -> float | np.ndarray | None:
    """Return a limit of the series table, by (month,) where it changes with the season."""
    usual, seasonal = getattr(meter, name), dict(meter.seasonal_limits or ())
    if not any(f"{name}_{season}" in seasonal for season in SEASONS):
        return None if usual is None else float(usual)
    by_month = np.empty(13)
    for season, months in SEASONS.items():
        by_month[months_at(meter, timezone, months)] = seasonal.get(f"{name}_{season}", usual)
    return by_month[1:]


def _percentile(ordered: np.ndarray, percent: float) -> float:
    """Return NumPy's percentile to the last bit, without the overheads that take most of its time."""
    if not len(ordered):
        return np.nan
    rank = (len(ordered) - 1) * (percent / 100)
    low, high, share = float(ordered[int(rank)]), float(ordered[ceil(rank)]), rank % 1
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
