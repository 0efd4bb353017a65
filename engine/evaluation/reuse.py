"""Forecasts that are made, or read, only for the origins that the store cannot answer for."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.digests import code_digest, digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.rows.segments import runs_between
from gridbench.engine.scoring.series.source import ForecastSource, no_forecast, unusable_rows, validate
from gridbench.engine.store.bundles import Bundle
from gridbench.engine.study.forecast_file import ALL_ORIGINS, ForecastFile, among, near_readings, overlapping
from gridbench.engine.study.series import Series

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm
    from gridbench.engine.backtest.runner import SeriesRun

_PARTS = ("rows", "unusable")
_LEFT_OUT = "left out: "


class _StoredSource(ForecastSource):
    """Stores rows, which are enough for the row set, and each week's sums, but never whole forecasts."""

    stores_weeks = True
    _bundle: Bundle
    _keys: dict[int, str]  # by week: changes whenever its forecasts might

    def load(self, slot: str, week: int, key: str) -> Mapping[str, np.ndarray] | None:
        piece = self._bundle.get(slot, f"{self._keys[week]} {key}")
        return piece.arrays() if piece else None

    def save(self, slot: str, week: int, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._bundle.put(slot, f"{self._keys[week]} {key}", arrays)


class StoredForecastSource(_StoredSource):
    """A model's forecasts of one series."""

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
        self._keys = {}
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
            (made, flags), reads = tracing.with_reads(lambda: self._hold(wanted))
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
        if len(stale) == len(weeks):
            self.rows = made.rows  # which tells scoring that it need not look for each row
        self.left_out = run.left_out(origins, self.rows)

    def forecast(self, origins: np.ndarray) -> tuple[Forecast, np.ndarray]:
        held = self._held[0].rows
        if held is not self.rows and not np.isin(origins, held.origin).all():
            self._hold(np.unique(origins))
        return self._held

    def _hold(self, origins: np.ndarray) -> tuple[Forecast, np.ndarray]:
        self._held = validate(self._forecast(origins), self._levels)
        return self._held


class StoredFileSource(_StoredSource):
    """An arm's files, for a batch of series. Only the origins of new, changed and removed files are read."""

    def __init__(self, file: ForecastFile, batch: Sequence[Series], levels: Levels, bundle: Bundle) -> None:
        versions = file.versions
        assert versions is not None
        self._read_batch, self._levels, self._bundle = partial(file.read_batch, batch, levels), levels, bundle
        self._held, self._spans = validate(no_forecast(levels), levels), np.empty((0, 2), np.int64)
        self._files = versions[:, :2]  # the span of origins in each
        readings = [each.readings for each in batch]
        key = digest(code_digest(), levels, readings[0].grid, near_readings(readings))
        stored = piece.arrays() if (piece := bundle.get("rows", key)) else None
        if not stored or not self._update(stored, versions):
            self._take(self._read(None))
        if not stored or not np.array_equal(stored["versions"], versions):
            arrays = {
                "rows": _as_array(self.rows),
                "unusable": _as_array(self.unusable),
                "versions": versions,
            }
            left_out = {_LEFT_OUT + reason: np.asarray(rows) for reason, rows in self.left_out.items()}
            bundle.put("rows", key, arrays | left_out)
        first, last = week_of(self._files).T
        self._keys = {
            week: digest(key, versions[(first <= week) & (week <= last), 2])
            for week in np.unique(week_of(self.rows.origin)).tolist()
        }

    def forecast(self, origins: np.ndarray) -> tuple[Forecast, np.ndarray]:
        if not among(origins := np.unique(origins), self._spans).all():
            self._read(self._files[overlapping(self._files, np.column_stack([origins, origins]))])
        return self._held

    def _read(self, spans: np.ndarray | None) -> Mapping[str, np.ndarray]:
        """Hold the forecasts of some spans of origins, or of them all. Returns the rows left out."""
        try:
            forecast, left_out = self._read_batch(spans)
        except InputError:
            if spans is None:
                raise
            return self._read(None)  # A few rows can look wrong when the whole table does not.
        self._held = validate(forecast, self._levels)
        self._spans = np.array([ALL_ORIGINS]) if spans is None else spans
        return left_out

    def _take(self, left_out: Mapping[str, np.ndarray]) -> None:
        """Describe the rows that are held."""
        forecast, flags = self._held
        self.rows, self.unusable, self.left_out = forecast.rows, unusable_rows(forecast.rows, flags), left_out

    def _update(self, stored: Mapping[str, np.ndarray], versions: np.ndarray) -> bool:
        """Describe the stored rows, with those of changed files read again. Returns whether that was done."""
        before = stored["versions"]
        gone, new = before[~np.isin(before[:, 2], versions[:, 2])], ~np.isin(versions[:, 2], before[:, 2])
        changed = np.vstack([gone, versions[new]])[:, :2]
        counts = {
            name.removeprefix(_LEFT_OUT): rows for name, rows in stored.items() if name.startswith(_LEFT_OUT)
        }
        # Rows that were left out are counted for the whole table, so one file's cannot be taken back.
        if counts and overlapping(before, changed).any():
            return False
        self._take(self._read(changed) if len(changed) else {})
        if not among(np.array(ALL_ORIGINS), self._spans).all():
            self.rows = _merged(stored["rows"], changed, self.rows)
            self.unusable = _merged(stored["unusable"], changed, self.unusable)
            found = self.left_out
            self.left_out = {name: counts.get(name, 0) + found.get(name, 0) for name in {**counts, **found}}
        return True


def _as_array(rows: Rows) -> np.ndarray:
    return np.array([rows.origin, rows.first, rows.length, BatchRows.of(rows).series])


def _merged(stored: np.ndarray, changed: np.ndarray, fresh: Rows) -> BatchRows:
    """Return the stored runs, with fresh ones in place of those in the changed spans of origins."""
    rows = BatchRows(*np.hstack([stored.compress(~among(stored[0], changed), axis=1), _as_array(fresh)]))
    return rows.take(np.lexsort((rows.origin, rows.series)))
