"""What a substation's neighbours did at the same time. Weather moves them all, and a fault moves one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.places import far_off_findings
from gridbench.engine.core.clock import DAY, MINUTE, Grid
from gridbench.engine.core.robust import median, quantile, row_means
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter
from gridbench.engine.study.topology import ancestors

# A departure of this share of the peak, with sudden edges, is beyond any weather, whatever neighbours did.
BEYOND_WEATHER = 0.6
_LARGEST_GROUP = 24  # Larger groups are steadier, but reach into other weather.
_FARTHEST = 2.0  # degrees of latitude, or about 220 km
_FEWEST_TO_RULE_OUT = 3  # Fewer neighbours may all be industrial, and so ignore the weather.
# The share of a series' own departure that a quarter of its neighbours must show. Lower excuses more faults.
_SHARED_EXCURSION, _SHARED_SHIFT = 0.3, 0.5
_USUAL_DAYS = np.arange(-7, 8)  # around a reading, which show what is usual at its time of day
_LAGS = np.array([[-30], [0], [30]]) * MINUTE  # A storm or a timed load reaches neighbours in turn.
_SHIFT_DAYS = 14  # compared on each side of a step


@dataclass(frozen=True)
class RelativeLoad:
    """A series' usable readings, as shares of its peak."""

    grid: Grid
    start: int
    shares: np.ndarray  # (position,) float32

    @classmethod
    def of(cls, daily: DailySeries) -> "RelativeLoad":
        return cls(daily.grid, daily.start, (daily.usable / daily.peak).astype(np.float32))

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the readings of the periods that hold `times`, or NaN."""
        index = (times - 1 - self.grid.time(self.start - 1)) // self.grid.step
        inside = (index >= 0) & (index < len(self.shares))
        return np.where(inside, self.shares.take(index, mode="clip"), np.nan)

    def departures(self, times: np.ndarray) -> np.ndarray:
        """Return how far the readings at `times` are above what is usual at their time of day."""
        return self.at(times) - quantile(self.at(times[..., None] + _USUAL_DAYS * DAY), 0.5)

    def step(self, start: int, end: int) -> float:
        """Return how far the first days of (start, end] are above the same weekdays before it."""
        days = np.arange(-_SHIFT_DAYS, min(max((end - start) // DAY, 1), _SHIFT_DAYS))
        periods = np.arange(1, self.grid.per_day + 1) * self.grid.step
        means = row_means(self.at(start + days[:, None] * DAY + periods))
        usual = quantile(means[days < 0].reshape(-1, 7).T, 0.5)
        return median((means - usual[days % 7])[days >= 0])


@dataclass(frozen=True)
class Neighbours:
    """One series' neighbours, which are read only if there is something to ask them.

    Each answer is True if they moved with the series, False if they did not, and None if too few can tell.
    """

    read: Callable[[], Sequence[RelativeLoad]] = tuple
    far_off: Finding | None = None  # if its coordinates put it far from the rest of the fleet

    @cached_property
    def loads(self) -> Sequence[RelativeLoad]:
        return self.read()

    def share_excursions(self, daily: DailySeries, spans: np.ndarray) -> list[bool | None]:
        """Judge each of the (span, 2) index ranges of unusual readings."""
        if not len(spans):
            return []
        times = [daily.times[first:stop] for first, stop in spans]
        joined, cuts = np.concatenate(times), np.cumsum([len(each) for each in times])[:-1]
        own = np.split(RelativeLoad.of(daily).departures(joined), cuts)
        others = np.reshape([load.departures(joined + _LAGS) for load in self.loads], (-1, len(joined)))
        answers = []
        for departure, theirs in zip(map(np.mean, own), np.split(others, cuts, 1), strict=True):
            alike = np.sign(departure) * row_means(theirs, 0.5).reshape(-1, len(_LAGS))
            answers.append(_shared(abs(float(departure)), np.fmax.reduce(alike, axis=1), _SHARED_EXCURSION))
        return answers

    def share_shift(self, daily: DailySeries, start: int, end: int) -> bool | None:
        """Judge a shift in the level over (start, end]."""
        own, others = RelativeLoad.of(daily).step(start, end), [load.step(start, end) for load in self.loads]
        return _shared(abs(own), np.sign(own) * np.array(others), _SHARED_SHIFT)


def _shared(own: float, others: np.ndarray, least: float) -> bool | None:
    """Compare the size of a series' move with (neighbour,) moves in the same direction."""
    if quantile(others, 0.75) > least * own:
        return True
    return False if np.isfinite(others).sum() >= _FEWEST_TO_RULE_OUT else None


class Neighbourhoods:
    """A study's series, in small groups that are near each other. It is thread-safe."""

    def __init__(self, study: Study, threads: int) -> None:
        self._study, self._cache = study, SharedCache(_LARGEST_GROUP * (2 + threads // 4))
        meters = [study.meters[name] for name in study.readings]
        groups = _groups([meter for meter in meters if meter.kind != "generator"])
        self._group = {meter.id: group for group in groups for meter in group}
        self._far_off = far_off_findings(meters)

    def in_order(self, series_ids: Sequence[str]) -> list[str]:
        """Put each group's series together, so that few are held in memory at once."""
        return sorted(series_ids, key=lambda name: self._group[name][0].id if name in self._group else "")

    def around(self, series_id: str) -> Neighbours:
        def read() -> list[RelativeLoad]:
            meter = self._study.meters[series_id]
            others = [other.id for other in self._group.get(series_id, ()) if self._is_witness(meter, other)]
            return [load for name in others if (load := self._load(name))]

        return Neighbours(read, self._far_off.get(series_id))

    def _is_witness(self, meter: Meter, other: Meter) -> bool:
        """A meter above or below another carries the same load, so it is no independent witness."""
        one, two = ([each.id, *ancestors(self._study.meters, each.id)] for each in (meter, other))
        distance = np.hypot(*np.diff(_places([meter, other]), axis=0)[0])
        return other.id not in one and meter.id not in two and not distance > _FARTHEST

    def _load(self, series_id: str) -> RelativeLoad | None:
        def read() -> RelativeLoad | None:
            daily = DailySeries(self._study.series(series_id), self._study.settings)
            return RelativeLoad.of(daily) if daily.is_demand else None

        return self._cache.get(series_id, read)


def _places(meters: list[Meter]) -> np.ndarray:
    """Return (meter, 2) distances north and east, in degrees of latitude, or NaN."""
    north, east = np.array([(meter.latitude, meter.longitude) for meter in meters], float).T
    return np.column_stack((north, east * np.cos(np.radians(median(north)))))


def _groups(meters: list[Meter]) -> list[list[Meter]]:
    """Split the meters at a gap near their middle, until few are left. Without places, sites count."""
    if len(meters) <= _LARGEST_GROUP:
        return [meters]
    places = _places(meters)
    along = places[:, np.argmax(np.fmax.reduce(places) - np.fmin.reduce(places))]
    names = [(meter.site_id or "", meter.parent_id or "", meter.id) for meter in meters]
    keys = zip(np.nan_to_num(along, nan=np.inf), names, meters, strict=True)
    ordered, third = [meter for *_, meter in sorted(keys)], len(meters) // 3
    gaps = np.nan_to_num(np.diff(np.sort(along)))
    cut = max(range(third, 2 * third + 1), key=lambda at: (gaps[at - 1], -abs(2 * at - len(meters))))
    return _groups(ordered[:cut]) + _groups(ordered[cut:])
