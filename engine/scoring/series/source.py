"""An arm's forecast of one series as scoring asks for it, which lets stored weeks stand in for quantiles."""

from collections.abc import Mapping

import numpy as np

from gridbench.engine.core.rows import Rows
from gridbench.engine.scoring.offers import OfferedRows, ValidatedForecast


def rows_between(rows: Rows, start: int, stop: int) -> np.ndarray:
    """(3, run): the runs [start, stop), in the form that `Rows(*array)` takes."""
    return np.array([rows.origin[start:stop], rows.first[start:stop], rows.length[start:stop]], np.int64)


class ForecastSource:
    """A forecast that is all in hand, and of which nothing is kept."""

    keeps = False

    def __init__(self, offer: ValidatedForecast) -> None:
        self._offer = offer
        self.outline: OfferedRows = offer

    def offer(self, origins: np.ndarray) -> ValidatedForecast:
        """At least these origins. One that lacks some of the outline's has a single run for each origin."""
        return self._offer

    def recall(self, slot: str, week: int, key: str) -> Mapping[str, np.ndarray] | None:
        """What was kept under `key`, if the week's forecasts are still the same."""
        return None

    def keep(self, slot: str, week: int, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        pass
