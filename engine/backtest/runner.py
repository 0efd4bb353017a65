"""Runs arms over origins, a series at a time."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import join_origins
from gridbench.engine.backtest.fleet import Fleet
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.settings import show_duration
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study

LONGEST_HORIZON = 366 * DAY
TOO_SHORT = "too little history"


class Backtest:
    """What the tasks of one run share. It is safe to use from several threads.

    `like` is a backtest whose study differs from this one's only in the readings of one series, and that
    series' id. Work that does not read it is then shared between the two. A `name` tells it from a
    job's other backtests, and lets it share slow work with its copies in the job's other processes.
    """

    def __init__(
        self,
        study: Study,
        levels: Sequence[float],
        store: Store | None = None,
        like: "tuple[Backtest, str] | None" = None,
        name: str | None = None,
    ) -> None:
        if (horizon := study.settings.horizon or 0) > LONGEST_HORIZON:
            raise InputError(
                f"gridbench.toml: study.horizon: {show_duration(horizon)} is over the limit for models, "
                f"{show_duration(LONGEST_HORIZON)}; shorten it, or score only files of forecasts"
            )
        self._fleet: Fleet = Fleet(study, levels, store, like and (like[0]._fleet, like[1]), name)
        self.study, self.levels = study, self._fleet.levels

    def expect(self, ids: Sequence[str], origins: Sequence[int], jobs: int) -> None:
        """Say which series will be run, in order, and at which origins, so that models can share calls."""
        self._fleet.calls.expect(ids, origins, jobs)

    def issues(self, file: str, series_id: str) -> np.ndarray:
        """Return the origins at which a file forecasts a series."""
        return self._fleet.file(file, series_id).issues

    def series(self, series_id: str) -> "SeriesRun":
        return SeriesRun(self._fleet, series_id)


class SeriesRun:
    """One task's work on one series. Arms that have a stage in common compute it once here."""

    def __init__(self, fleet: Fleet, series_id: str) -> None:
        self._fleet, self._open = fleet, fleet.open(series_id)
        self.data, self.store, self.tally = self._open.data, self._open.store, self._open.tally
        self.series, self.grid, self.leads, self.levels = (
            self.data.series,
            self.data.grid,
            self.data.leads,
            fleet.levels,
        )

    def close(self) -> str | None:
        """Store the new work. Returns the error message, or None on success."""
        return self.store.save() if self.store else None

    def view(self, time: int) -> View:
        return View.open(self._fleet, self._open, time, screened_at=time)

    def batch(self, origins: np.ndarray) -> Batch:
        return Batch.of(self.view(origins[-1]), origins)

    def forecast(self, arm: Arm, origins: np.ndarray) -> Forecast:
        """Forecast increasing origins. Those with too little history have no rows, and are in `left_out`."""
        origins = np.asarray(origins, np.int64)
        first, length = self.grid.after(origins), self._lengths(origins)
        served = self.data.can_forecast(origins) & (length > 0)
        if not served.any():
            rows = Rows(origins[served], first[served], length[served])
            return Forecast(
                rows, np.empty((len(self.levels), 0), np.float32), left_out=self.left_out(origins, rows)
            )
        # Earlier origins must not know of a spell's withdrawal, so each edition has its own batch.
        batches = [
            self.batch(np.array(list(own))) for _, own in groupby(origins[served].tolist(), self.data.edition)
        ]
        made = join_origins([arm.forecast(batch) for batch in batches])
        has_values = np.isfinite(made.centre).any(axis=1)
        if not has_values.all():  # an origin that a model declined keeps its rows, which are blank
            has_values |= np.hstack(
                [[inner.declined(batch) for inner in arm.walk()] for batch in batches]
            ).any(axis=0)
        wanted = np.reshape(has_values, (-1, 1)) & (np.arange(self.leads) < length[served, None])
        served[served] = has_values
        rows = Rows(origins[served], first[served], length[served])
        return made.flattened(wanted, rows, self.left_out(origins, rows))

    def left_out(self, origins: np.ndarray, served: Rows) -> dict[str, int]:
        """Count the rows of `origins` that were not served, by reason."""
        lost = int(self._lengths(origins).sum()) - len(served)
        return {TOO_SHORT: lost} if lost else {}

    def expected(self, name: str, rows: Rows) -> np.ndarray | None:
        """Return (row,) the ensemble mean of a weather column, or None if the series lacks that column."""
        if name not in self.data.weather.columns:
            return None
        out, served = np.full(len(rows), np.nan, np.float32), self.data.can_forecast(rows.origin)
        if served.any():
            origins, row = np.unique(rows.origin[served], return_inverse=True)
            weather, lead = self.batch(origins).weather(name), rows.first - self.grid.after(rows.origin)
            runs = np.array([rows.offsets[:-1], lead, rows.length])[:, served]
            for own, (start, first, length) in zip(row.tolist(), runs.T.tolist(), strict=True):
                values = weather[own, first : first + length]  # A file's rows may pass the horizon.
                out[start : start + len(values)] = values
        return out

    def _lengths(self, origins: np.ndarray) -> np.ndarray:
        return self.grid.after(origins + self.data.horizon) - self.grid.after(origins)
