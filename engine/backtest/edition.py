"""The readings that models may see. Each wrong spell that screening withdraws makes a new edition of them."""

import numpy as np

from gridbench.engine.core.properties import unlocked_cached_property
from gridbench.engine.study.series import Series


class Edition:
    """A series without its `hidden` readings. Work on it is cached and stored under `key`.

    A view keeps its edition when it goes back in time. So the fits and the track record that a forecast rests
    on are made again, as if the withdrawn spell had always been missing.
    """

    def __init__(self, series: Series, hidden: np.ndarray, key: str = "") -> None:
        self._series, self._hidden, self.key = series, hidden, key
        self._start = int(series.spells[0, 0])
        # (position,), from the start of the series' first spell of reporting
        self.power = np.where(hidden, np.nan, series.metered)[self._start - series.readings.start :].astype(
            np.float32
        )

    def capacity(self, cutoff: int) -> float:
        return self._series.capacity(cutoff, self._hidden)

    def silence(self, cutoffs: np.ndarray) -> np.ndarray:
        """Count, for each cutoff, the periods just before it that have no reading."""
        return np.maximum(cutoffs - 1 - self._last_reported.take(cutoffs - 1 - self._start, mode="clip"), 0)

    @unlocked_cached_property
    def _last_reported(self) -> np.ndarray:
        return self._start + np.maximum.accumulate(np.arange(len(self.power)) * np.isfinite(self.power))
