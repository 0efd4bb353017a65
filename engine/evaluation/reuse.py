"""A model's forecasts of one series, made only for the weeks of origins that the store cannot answer for."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.core.digests import digest
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.rows.segments import runs_between
from gridbench.engine.scoring.series.source import ForecastSource, no_forecast, unusable_rows, validate

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm
    from gridbench.engine.backtest.runner import SeriesRun

_PARTS = ("rows", "unusable")


class StoredForecastSource(ForecastSource):
    """Stores each week's rows, which are enough for the row set, and its sums, but never its quantiles."""

    stores_weeks = True

    def __init__(
        self,
        run: "SeriesRun",
        arm: "Arm",
        origins: np.ndarray,
        forecast: Callable[[np.ndarray], Forecast] | None = None,
        version: str = "",
    ) -> None:
        """`forecast` replaces the run's own, and `version` is then a digest of whatever else it reads."""
        assert run.store is not None
        self._run, self._bundle = run, run.store.bundle("totals", arm.key)
        self._forecast = forecast or partial(run.forecast, arm)
        self._keys: dict[int, str] = {}
        self._levels = tuple(run.levels.tolist())
        self._held = validate(no_forecast(self._levels), self._levels)
        numbers, firsts = np.unique(week_of(origins), return_index=True)
        weeks = dict(zip(numbers.tolist(), np.split(origins, firsts[1:]), strict=True))
        keys = {
            week: partial(
                run.store.key, "totals", int(part[-1]), digest(part, run.data.can_forecast(part), version)
            )
            for week, part in weeks.items()
        }
        found: dict[int, Mapping[str, np.ndarray]] = {}
        for week in weeks:
            if piece := self._bundle.get(f"rows {week}", keys[week]):
                found[week], self._keys[week] = piece.arrays(), piece.key
        if stale := [week for week in weeks if week not in found]:
            wanted = np.concatenate([weeks[week] for week in stale])
            (made, flags), reads = tracing.with_reads(lambda: self.forecast(wanted))
            parts = {"rows": made.rows, "unusable": unusable_rows(made.rows, flags)}
            for week in stale:
                span = [weeks[week][0], weeks[week][-1] + 1]
                found[week] = {
                    name: runs_between(rows, *np.searchsorted(rows.origin, span))
                    for name, rows in parts.items()
                }
                self._keys[week] = keys[week](reads)
                self._bundle.put(f"rows {week}", self._keys[week], found[week], reads)
        self.rows, self.unusable = (
            Rows(*np.hstack([found[week][name] for week in weeks])) for name in _PARTS
        )
        self.left_out = run.left_out(origins, self.rows)

    def forecast(self, origins: np.ndarray) -> tuple[Forecast, np.ndarray]:
        origins = np.unique(origins)
        if not np.isin(origins, self._held[0].rows.origin).all():
            self._held = validate(self._forecast(origins), self._levels)
        return self._held

    def load(self, slot: str, week: int, key: str) -> Mapping[str, np.ndarray] | None:
        piece = self._bundle.get(slot, digest(self._keys[week], key))
        return piece.arrays() if piece else None

    def save(self, slot: str, week: int, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._bundle.put(slot, digest(self._keys[week], key), arrays)
