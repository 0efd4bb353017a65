"""Where scoring gets an arm's forecast of a batch of series, and the checks that it makes on it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridbench.engine.core.batch_rows import NO_ROWS
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.kernels.arguments import checked, real_type


def no_forecast(levels: Levels) -> Forecast:
    return Forecast(NO_ROWS, np.zeros((len(levels), 0), np.float32))


def quantiles_of(forecast: Forecast, levels: Levels) -> np.ndarray:
    """Return (level, row) quantiles, which for an ensemble are the sample quantiles of its members."""
    if not len(forecast.rows):
        return np.zeros((len(levels), 0))
    if forecast.quantiles is not None:
        return forecast.quantiles
    from gridbench.kernels import member_quantiles

    assert forecast.members is not None
    return member_quantiles(forecast.members, levels, threads=1)


def validate(forecast: Forecast, levels: Levels) -> tuple[Forecast, np.ndarray]:
    """Return the forecast with arrays that the kernels accept, and (row,) flags of UNUSABLE and CROSSED."""
    from gridbench.kernels.pinball import flag_rows

    count, quantiles, members = len(forecast.rows), quantiles_of(forecast, levels), forecast.members
    quantiles = checked("quantiles", quantiles, real_type(quantiles), level=len(levels), row=count)
    if members is not None:
        members = checked("members", members, real_type(members), member=None, row=count)
    flags = np.empty(count, np.uint8)
    if count:
        flag_rows(quantiles, flags)
    return replace(forecast, quantiles=quantiles, members=members), flags


def unusable_rows(rows: Rows, flags: np.ndarray) -> Rows:
    """Return the rows that have a quantile that is not finite."""
    from gridbench.kernels.pinball import UNUSABLE

    unusable = (flags & UNUSABLE).view(bool)
    return Segments.of(rows).where(unusable).rows if unusable.any() else NO_ROWS


class ForecastSource:
    """A forecast that is held in memory. A subclass can answer from stored weeks instead.

    `rows`, `unusable` and `left_out` cover every origin, and are all that the row set needs.
    """

    stores_weeks = False
    left_out: Mapping[str, int | np.ndarray]

    def __init__(
        self, forecast: Forecast, levels: Levels, left_out: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """`left_out` holds (series,) counts, where the forecast is of several series."""
        self._held = validate(forecast, levels)
        self.rows, self.left_out = forecast.rows, left_out or forecast.left_out
        self.unusable = unusable_rows(self.rows, self._held[1])

    def forecast(self, origins: np.ndarray) -> tuple[Forecast, np.ndarray]:
        """Return a validated forecast of at least these origins, and its flags."""
        return self._held

    def load(self, slot: str, week: int, key: str) -> Mapping[str, np.ndarray] | None:
        """Return what was saved under `key`, if the week's forecasts have not changed since."""
        return None

    def save(self, slot: str, week: int, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Store arrays that were computed from one week's forecasts."""
