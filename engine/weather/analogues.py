"""An ensemble from past observations, for sites that have no archive of weather runs.

Each member replays the days around the same date in an earlier year. The ensemble is pulled toward the last
known anomaly, which fades with the time since it was observed.
"""

from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.weather.upsampling import Sky
from gridbench.kernels.internal.weather import analogue_days

MEMBERS = 51
YEARS = 10
_NEARBY_DAYS = 25


def _candidate_shifts(least: int) -> np.ndarray:
    """Return how many days to look back, best first: dates in earlier years, then the latest known days."""
    away = np.array(sorted(range(-_NEARBY_DAYS, _NEARBY_DAYS + 1), key=abs))
    yearly = (away[:, None] + np.round(365.25 * np.arange(1, YEARS + 1)).astype(int)).ravel()
    return np.concatenate((yearly[yearly >= least], least + np.arange(MEMBERS)))


class Analogues:
    """One weather column over a sky's span. Irradiance is handled as a share of the clear sky."""

    def __init__(self, name: str, observed: np.ndarray, sky: Sky, reach: int) -> None:
        """No forecast may look further than `reach` µs past its last known observation's time."""
        self._sky, self._is_light = sky, name == "irradiance"
        # The floor keeps the share tame at dawn and dusk.
        self._scale = sky.clear + np.float32(20) if self._is_light else np.ones_like(observed)
        self._values = observed / self._scale
        per_day = sky.grid.per_day
        # As (day + 1, period). The last day is blank, for members that have no source.
        self._table = np.full((-(-len(observed) // per_day) + 1, per_day), np.nan, np.float32)
        self._table.ravel()[: len(observed)] = self._values
        shifts = _candidate_shifts(-(-reach // DAY) + 2)
        self._sources, normal = analogue_days(self._table, shifts, MEMBERS)
        # Long after a young record has stopped there are no analogues, so the last normal is held.
        days = np.arange(len(normal))
        self._normal = normal[np.maximum.accumulate(days * (self._sources[0] >= 0))].ravel()[: len(observed)]

    @cached_property
    def _anomalies(self) -> tuple[np.ndarray, np.ndarray]:
        """At each position, the anomaly's mean over the last day, and what the moment adds to that."""
        anomaly = self._values - self._normal
        seen = np.isfinite(anomaly)
        weight = np.where(seen, self._scale, 0)
        sums = np.cumsum([np.where(seen, anomaly, 0) * weight, weight], axis=1, dtype=np.float64)
        per_day = self._sky.grid.per_day
        sums[:, per_day:] = sums[:, per_day:] - sums[:, :-per_day]
        daily = (sums[0] / np.maximum(sums[1], 1)).astype(np.float32)
        telling = seen & (self._scale > 40) if self._is_light else seen
        return daily, np.where(telling, anomaly - daily, 0)

    def _fading(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares of the daily and of the momentary anomaly that remain after `steps` periods."""
        hours = steps.clip(0).astype(np.float32) * np.float32(self._sky.grid.step / HOUR)
        if self._is_light:
            fast = np.exp(-hours / 6)
            return 0.6 * fast + 0.4 * np.exp(-hours / 48), fast
        return np.exp(-hours / 72), np.exp(-hours / 8)

    def mean(self, positions: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Return the expected weather at `positions`, given observations up to position `last`."""
        at, last = positions - self._sky.start, (last - self._sky.start).clip(0, len(self._values) - 1)
        slow, fast = self._fading(at - last)
        daily, momentary = self._anomalies
        expected = self._normal[at] + slow * daily[last] + fast * momentary[last]
        observed = self._values[at]
        expected = np.where((at <= last) & np.isfinite(observed), observed, expected) * self._scale[at]
        return expected.clip(0) if self._is_light else expected

    def members(self, start: int, stop: int, last: int) -> np.ndarray:
        """Return (member, position) over [start, stop), given observations up to position `last`."""
        table, sources = self._table, self._sources
        positions = np.arange(start, stop)
        low, high, per_day = start - self._sky.start, stop - self._sky.start, table.shape[1]
        replayed = table[sources[:, low // per_day : -(-high // per_day)]].reshape(MEMBERS, -1)
        members = replayed[:, low % per_day :][:, : high - low] - self._normal[low:high]
        members *= np.sqrt(1 - self._fading(positions - last)[0].clip(0, 1) ** 2) * self._scale[low:high]
        members += self.mean(positions, np.array(last))
        return members.clip(0) if self._is_light else members
