"""A model's forecasts of one series, made only for the weeks of origins that the store cannot answer for."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.core.digests import digest
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.offers import OfferedRows, ValidatedForecast
from gridbench.engine.scoring.series.source import ForecastSource, rows_between

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm
    from gridbench.engine.backtest.runner import SeriesRun

_PARTS = ("rows", "unusable")


class StoredForecastSource(ForecastSource):
    """The quantiles are never stored. A week's rows are, and that is enough to find the row set."""

    keeps = True

    def __init__(
        self,
        run: "SeriesRun",
        arm: "Arm",
        origins: np.ndarray,
        forecast: Callable[[np.ndarray], Forecast] | None = None,
        version: str = "",
    ) -> None:
        """`forecast` replaces the run's own, and `version` is then a digest of whatever else it reads."""
        assert run.kept is not None
        self._run, self._bundle = run, run.kept.bundle("totals", arm.key)
        self._forecast = forecast or partial(run.forecast, arm)
        self._keys: dict[int, str] = {}
        self._in_hand: ValidatedForecast | None = None
        numbers, firsts = np.unique(week_of(origins), return_index=True)
        weeks = dict(zip(numbers.tolist(), np.split(origins, firsts[1:]), strict=True))
        keys = {
            week: partial(run.kept.key, "totals", int(part[-1]), digest(part, run.servable(part), version))
            for week, part in weeks.items()
        }
        found: dict[int, Mapping[str, np.ndarray]] = {}
        for week in weeks:
            if piece := self._bundle.get(f"rows {week}", keys[week]):
                found[week], self._keys[week] = piece.arrays(), piece.key
        if stale := [week for week in weeks if week not in found]:
            offer, reads = tracing.with_reads(lambda: self.offer(np.concatenate([weeks[w] for w in stale])))
            parts = {name: getattr(offer, name) for name in _PARTS}
            for week in stale:
                span = [weeks[week][0], weeks[week][-1] + 1]
                found[week] = {
                    name: rows_between(rows, *np.searchsorted(rows.origin, span))
                    for name, rows in parts.items()
                }
                self._keys[week] = keys[week](reads)
                self._bundle.put(f"rows {week}", self._keys[week], found[week], reads)
        rows, unusable = (Rows(*np.hstack([found[week][name] for week in weeks])) for name in _PARTS)
        self.outline = OfferedRows(rows, unusable, run.left_out(origins, rows))

    def offer(self, origins: np.ndarray) -> ValidatedForecast:
        origins = np.unique(origins)
        if self._in_hand is None or not np.isin(origins, self._in_hand.rows.origin).all():
            self._in_hand = ValidatedForecast.of(self._forecast(origins), tuple(self._run.levels.tolist()))
        return self._in_hand

    def recall(self, slot: str, week: int, key: str) -> Mapping[str, np.ndarray] | None:
        piece = self._bundle.get(slot, digest(self._keys[week], key))
        return piece.arrays() if piece else None

    def keep(self, slot: str, week: int, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._bundle.put(slot, digest(self._keys[week], key), arrays)
