"""Digests of what was known at a time. Data that arrives later does not change them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.files import Files
from gridbench.engine.backtest.origins import first_day
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.digests import digest
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.settings import DEFAULT_HORIZON


class DailyDigests:
    """A table's digest as it stood at the end of each UTC day. `shape` is whatever holds for all its rows."""

    def __init__(self, times: np.ndarray, columns: Sequence[np.ndarray], shape: object) -> None:
        self._first = (int(times[0]) - 1) // DAY
        days = np.arange(self._first, (int(times[-1]) - 1) // DAY + 2)
        columns = [np.ascontiguousarray(column) for column in columns]
        state = xxh3_64(digest(int(times[0]), shape).encode())
        digests = [state.intdigest()]
        for start, stop in pairwise(np.searchsorted(times, days * DAY, "right").tolist()):
            for column in columns:
                state.update(column[start:stop].data)
            digests.append(state.intdigest())
        self._digests = np.array(digests, np.uint64)

    def through(self, time: int) -> int:
        return int(self._digests[min(max((time - 1) // DAY - self._first + 1, 0), len(self._digests) - 1)])


class InputDigests:
    """Digests one study's inputs. It keeps 8 bytes for each day of each series that it is asked about."""

    def __init__(self, study: Study, files: Files) -> None:
        self._study, self._files, self._issued = study, files, SharedCache(limit=4096)
        self._covariates = SharedCache(len(study.meters))
        self._readings, self._sites = SharedCache(len(study.meters)), SharedCache(len(study.meters))
        self._every_series = SharedCache(limit=4096)
        self._events: dict[str, list[Event]] = {}
        for event in study.events:
            self._events.setdefault(event.series_id, []).append(event)

    @cached_property
    def first_day(self) -> int:
        return first_day(self._study.settings, reading_span(self._study))

    def key(self, series_id: str, time: int, reads: tracing.Reads) -> str:
        """Digest all that work on one series could see at `time`, including the other inputs that it read."""
        others = [self._of_read(read, time) for read in sorted(reads - {tracing.SERIES + series_id})]
        return digest(self._of_series(series_id, time), others)

    def _of_read(self, read: str, time: int) -> object:
        if read == tracing.LAYOUT:
            return self._layout
        if read == tracing.FIRST_DAY:
            return self.first_day
        if read == tracing.ORIGINS:
            return self._study.settings.origin_cycle, self._study.settings.times_origins
        if read.startswith(tracing.FILE):
            issued = self._issued.get(read, lambda: self._of_file(read))
            return issued and issued.through(time)
        if read == tracing.FUTURE:
            return self._of_read(tracing.EVERY_SERIES, 2**61)
        if read == tracing.EVERY_SERIES:
            return self._every_series.get(
                time, lambda: digest([self._of_series(other, time) for other in self._study.meters])
            )
        other = read.removeprefix(tracing.SERIES)
        return other in self._study.meters and self._of_series(other, time)

    @cached_property
    def _layout(self) -> str:
        return digest(list(self._study.meters.values()), self._study.config.groups, self._study.links)

    def _of_series(self, series_id: str, time: int) -> object:
        settings, site = self._study.settings, self._study.meters[series_id].site_id
        observed, step, runs = self._sites.get(site, lambda: self._of_site(site))
        if settings.weather == "hindsight":  # upsampling looks a little past the last target
            observed_until = time + (settings.horizon or DEFAULT_HORIZON) + DAY + 2 * step
        else:
            observed_until = time - settings.weather_delay
        return (
            self._readings.get(series_id, lambda: self._of_readings(series_id)).through(
                time - settings.reading_delay
            ),
            observed and observed.through(observed_until),
            runs and runs.through(time - settings.run_delay),
            [
                (int(event.start), int(min(event.end, time)), event.moved_power)
                for event in self._events.get(series_id, ())
                if event.start <= time
            ],
            [
                digests.through(time + reach)
                for digests, reach in self._covariates.get(series_id, lambda: self._of_covariates(series_id))
            ],
        )

    def _of_covariates(self, series_id: str) -> list[tuple[DailyDigests, int]]:
        """Return each covariate's digests, with how far past an origin its stamps can matter."""
        settings = self._study.settings
        horizon = (settings.horizon or DEFAULT_HORIZON) + DAY
        return [
            (
                DailyDigests(each.times, [each.times, each.values], (name, each.step, each.known_ahead)),
                horizon + each.step if each.known_ahead else -settings.reading_delay,
            )
            for name, each in self._study.covariates.of(self._study.meters[series_id]).items()
        ]

    def _of_file(self, read: str) -> DailyDigests | None:
        name, _, series_id = read.removeprefix(tracing.FILE).partition("\n")
        if name not in self._study.forecasts or series_id not in self._study.meters:
            return None
        rows = self._files.of(name, series_id)
        columns: list[np.ndarray] = [rows.origins, rows.positions, rows.values.T]
        return DailyDigests(rows.origins, columns, rows.levels.tolist()) if len(rows.origins) else None

    def _of_readings(self, series_id: str) -> DailyDigests:
        readings = self._study.readings[series_id]
        times = readings.grid.times(readings.start, readings.stop)
        return DailyDigests(times, [readings.power], (self._study.meters[series_id], int(readings.grid.step)))

    def _of_site(self, site: str | None) -> tuple[DailyDigests | None, int, DailyDigests | None]:
        """Return the digests of a site's observations, their step, and the digests of its runs."""
        study, observed, step, runs = self._study, None, 0, None
        if site is not None and site in study.weather:
            table = study.weather[site]
            step = int(table.step)
            observed = DailyDigests(
                table.times, [table.times, *table.columns.values()], (step, *table.columns)
            )
        if site is not None and site in study.weather_runs:
            archive = study.weather_runs[site]
            shape = archive.leads.tolist(), [(name, each.shape[1:]) for name, each in archive.columns.items()]
            runs = DailyDigests(archive.run_times, [archive.run_times, *archive.columns.values()], shape)
        return observed, step, runs
