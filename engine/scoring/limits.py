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
_FIRST_DAYS = 28  # whose readings set a synthetic limit, where too few come before the first origin
ROUNDING = 2.0**-23  # of a limit: the spacing of float32, in which models and many files hold their values


@dataclass(frozen=True)
class LoadLimits:
    """The limits of some series, in each one's own unit. One is passed where sign × reading is above it."""

    by_month: np.ndarray  # (kind, series, month) NaN where there is none
    signs: np.ndarray  # (kind, series)
    synthetic: np.ndarray  # (kind, series) whether it is a percentile of the readings
    compared: np.ndarray  # `by_month`, raised a little wherever rounding alone would pass it

    @classmethod
    def blank(cls, count: int) -> "LoadLimits":
        none = np.full((3, count, 12), np.nan)
        return cls(none, np.ones((3, count)), np.zeros((3, count), bool), none.copy())

    def fill(self, index: int, series: Series, timezone: str, until: int) -> None:
        """Work out one series' limits. Synthetic ones come from its readings up to `until` µs, if it can."""
        meter, readings = series.meter, series.readings
        earlier = early = _in_order(series.usable[: max(readings.grid.after(until) - readings.start, 0)])
        if len(early) < (day := readings.grid.per_day):  # which may hold no peak, as forecasts begin at once
            early = _in_order(series.usable[int(np.isfinite(series.usable).argmax()) :][: _FIRST_DAYS * day])
        limit, export_limit = (stated_limit(meter, name, timezone) for name in ("limit", "export_limit"))
        stated = {THRESHOLD: limit, DEMAND: limit, EXPORT: export_limit}
        self.signs[EXPORT, index] = -1
        if meter.kind == "generator":  # all its output is export, and it reads positive
            self.signs[EXPORT, index] = 1
            stated = {THRESHOLD: limit, EXPORT: limit if export_limit is None else export_limit}
        elif hides_export(meter):
            del stated[EXPORT]
        for kind, given in stated.items():
            sign, sizes, compared = (
                self.signs[kind, index],
                self.by_month[kind, index],
                self.compared[kind, index],
            )
            if given is not None:
                sizes[:] = given
                for size in set(sizes.tolist()):
                    compared[sizes == size] = _past_rounding(
                        size, np.sort(_reaching(series.usable, sign, size))
                    )
                continue
            flows = earlier if kind == THRESHOLD else early if sign > 0 else -early[::-1]
            size = _percentile(flows, THRESHOLD_PERCENTILE if kind == THRESHOLD else SYNTHETIC_PERCENTILE)
            if (size > 0 and len(flows) >= day) or kind == THRESHOLD:
                sizes[:], compared[:] = size, _past_rounding(size, flows)
                self.synthetic[kind, index] = True

    @property
    def lowest(self) -> np.ndarray:
        """(kind, series) the lowest of each one's seasons."""
        return self.by_month.min(axis=2)

    def at(self, series: np.ndarray, months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (kind, item) limits to compare with, and their signs. January is month 1."""
        flat = self.compared.reshape(len(self.compared), -1)
        return flat.take(series * 12 + months - 1, axis=1), self.signs.take(series, axis=1)

    def take(self, series: np.ndarray) -> "LoadLimits":
        return LoadLimits(*(values[:, series] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: "list[LoadLimits]") -> "LoadLimits":
        return cls(
            *(np.hstack(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True))
        )


def hides_export(meter: Meter) -> bool:
    """Whether a substation's readings have no sign, so that it would seem never to pass an export limit."""
    return meter.unit == "MVA" and meter.kind != "generator"


def synthetic_cutoff(series: Series, stated: int | None, first_origin: int, rolling: bool) -> int:
    """Return where the readings behind synthetic limits end: at the `stated` first origin, or else the run's.

    If that is `rolling`, and moves every night, its month's start is used when four weeks come before it.
    """
    if stated is not None:
        return stated
    readings, month = series.readings, month_before(first_origin // DAY, 0)
    return month if rolling and month - readings.grid.time(readings.start) >= 4 * WEEK else first_origin


def stated_limit(meter: Meter, name: str, timezone: str) -> float | np.ndarray | None:
    """Return a limit of the series table, by (month,) where it changes with the season."""
    usual, seasonal = getattr(meter, name), dict(meter.seasonal_limits or ())
    if not any(f"{name}_{season}" in seasonal for season in SEASONS):
        return None if usual is None else float(usual)
    by_month = np.empty(13)
    for season, months in SEASONS.items():
        by_month[months_at(meter, timezone, months)] = seasonal.get(f"{name}_{season}", usual)
    return by_month[1:]


def _in_order(readings: np.ndarray) -> np.ndarray:
    return np.sort(readings[np.isfinite(readings)])


def _reaching(readings: np.ndarray, sign: float, size: float) -> np.ndarray:
    """Return sign × the readings that come within rounding of a limit, or pass it."""
    least = size * (1 - ROUNDING)
    return readings[readings >= least] if sign > 0 else -readings[readings <= -least]


def _past_rounding(size: float, ordered: np.ndarray) -> float:
    """Return the highest value that stands for a limit, given the flows toward it in increasing order.

    Float32 holds 4.9 as 4.9000001, so a generator that is capped at its limit would pass it every day.
    """
    margin = abs(size) * ROUNDING
    first, stop = ordered.searchsorted((size - margin, size + margin)).tolist()
    if first == stop:
        return size
    capped = stop - first > len(ordered) - stop  # models then forecast the cap itself
    return max(size, float(ordered[stop - 1]), float(np.float32(size)) if capped else size)


def _percentile(ordered: np.ndarray, percent: float) -> float:
    """Return NumPy's percentile to the last bit, without the overheads that take most of its time."""
    if not len(ordered):
        return np.nan
    rank = (len(ordered) - 1) * (percent / 100)
    low, high, share = float(ordered[int(rank)]), float(ordered[ceil(rank)]), rank % 1
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
