"""A batch of series that are scored together, with their readings laid end to end."""

from collections.abc import Sequence

import numpy as np

from gridbench.engine.study.series import Series

_PADDING = np.array([np.nan])


class SeriesBatch:
    """Series that share a grid. No result depends on which series share a batch.

    `power` and `usable` hold every series' readings, with one NaN before and after each. That padding stands
    for all the times outside the readings.
    """

    def __init__(self, series: Sequence[Series]) -> None:
        self.series, self.grid = tuple(series), series[0].readings.grid
        self.start, self.stop = np.array([(each.readings.start, each.readings.stop) for each in series]).T
        self.shift = np.cumsum(self.stop - self.start + 1) - self.stop  # an index, less its position
        self.power = _end_to_end([each.readings.power for each in series])
        self.usable = _end_to_end([each.usable for each in series])
        self.unusable = np.flatnonzero(~np.isfinite(self.usable))  # indices

    def __len__(self) -> int:
        return len(self.series)

    def index(self, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return where positions of the given series lie in `power` and `usable`."""
        return positions.clip(self.start[series] - 1, self.stop[series]) + self.shift[series]

    def changes(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the series and positions after which labels, laid out like `power`, change."""
        last_alike = np.flatnonzero(labels[1:] != labels[:-1])
        series = np.searchsorted(self.start + self.shift - 1, last_alike, "right") - 1
        return series, last_alike - self.shift[series]


def _end_to_end(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([_PADDING, *(part for each in arrays for part in (each, _PADDING))])
