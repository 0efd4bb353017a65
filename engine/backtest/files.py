"""Files of forecasts as inputs of models. An origin sees only the forecasts that had been issued by then."""

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.core.levels import at_levels
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.study.model import Study
from gridbench.kernels import member_quantiles

_WARM_UP_SPACING = 3 * HOUR  # closer origins would teach a stage little more, and slow it
_KEPT = 64  # pairs of a file and a series


class IssuedForecasts:
    """One file's usable rows of one series, sorted by origin."""

    def __init__(self, study: Study, name: str, series_id: str, levels: np.ndarray) -> None:
        file = study.forecasts[name]
        self.levels = np.union1d(levels, 0.5) if file.levels is None else np.array(file.levels)
        self.origins = self.positions = np.empty(0, np.int64)  # (row,)
        self.values = np.empty((len(self.levels), 0), np.float32)  # (level, row)
        if series_id in file.series_rows:
            given = file.read(study.series(series_id), self.levels.tolist())
            values = given.quantiles
            if values is None:
                assert given.members is not None
                values = member_quantiles(given.members, self.levels, threads=1)
            usable = np.isfinite(values).all(axis=0)
            self.origins, self.positions = given.rows.origins()[usable], given.rows.positions()[usable]
            self.values = np.sort(values[:, usable].astype(np.float32), axis=0)
        self.issues, issue = np.unique(self.origins, return_inverse=True)
        keys = self.positions * len(self.issues) + issue
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def latest(self, rows: ForecastGrid, levels: np.ndarray) -> np.ndarray:
        """Return (level, origin, lead): each period's latest forecast as of each origin, or NaN."""
        if not len(self._keys):
            return np.full((len(levels), *rows.shape), np.nan, np.float32)
        row, found = self._search(rows)
        return at_levels(np.where(found, self.values[:, row], np.float32(np.nan)), self.levels, levels)

    def in_last_issue(self, rows: ForecastGrid) -> np.ndarray:
        """Return (origin, lead): whether the last issue by each origin forecasts the period."""
        if not len(self._keys):
            return np.zeros(rows.shape, bool)
        row, found = self._search(rows)
        return found & (
            self.origins[row] == self.issues[np.searchsorted(self.issues, rows.origins, "right") - 1, None]
        )

    def _search(self, rows: ForecastGrid) -> tuple[np.ndarray, np.ndarray]:
        """Return (origin, lead): the row of each period's latest forecast, and whether there is one."""
        issued = np.searchsorted(self.issues, rows.origins, "right")[:, None]
        place = np.searchsorted(self._keys, rows.positions * len(self.issues) + issued) - 1
        row = self._order[place]
        return row, (place >= 0) & (self.positions[row] == rows.positions)


class Files:
    """Reads each file of a study a series at a time, and keeps the last few."""

    def __init__(self, study: Study, levels: np.ndarray) -> None:
        self._study, self._levels, self._held = study, levels, SharedCache(_KEPT)

    def of(self, name: str, series_id: str) -> IssuedForecasts:
        return self._held.get(
            (name, series_id), lambda: IssuedForecasts(self._study, name, series_id, self._levels)
        )


def spaced(origins: np.ndarray) -> np.ndarray:
    """Keep the first of increasing origins in each few hours."""
    return origins[np.diff(origins // _WARM_UP_SPACING, prepend=-1) > 0]
