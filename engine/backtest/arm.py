"""The interface that every built-in model and stage implements."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import KeyedSettings, cached, join_origins
from gridbench.engine.backtest.files import spaced
from gridbench.engine.backtest.origins import Refit, refit_times
from gridbench.engine.backtest.series_store import Fit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, in_cycle
from gridbench.engine.core.rows import Forecast
from gridbench.engine.store.bundles import storable

MOST_ORIGINS = 32  # in one call of `predict`, which keeps its arrays in the processor's cache


class TooLittleHistory(Exception):
    """Raised by `fit` or `predict`. The origins concerned get no forecast, and the run goes on."""


class Arm(KeyedSettings):
    """A model. Its fields are its settings, and it implements `predict` and, if it learns, `fit`.

    Both must be pure functions of what they are handed. Arms then hold no state, so origins can be run in any
    order, equal arms share their work, and any result can be stored or dropped.

        class Persistence(Arm):
            def predict(self, batch: Batch) -> Forecast:
                return batch.forecast(batch.readings().same_time_of_day())
    """

    # Unless this is set, `predict` gets one origin at a time, and so has no way to see a later one's data.
    # Setting it is much quicker. The arm must then keep the origins' rows of each array apart.
    batched: ClassVar[bool] = False

    # What a model defines

    @property
    def schedule(self) -> Refit:
        """How often it is refitted."""
        return "monthly"

    @property
    def gives_quantiles(self) -> bool:
        return False

    @property
    def responds_to_members(self) -> bool:
        """Whether it implements `member_responses`."""
        return False

    @property
    def foresight(self) -> str | None:
        """The label for its results, if it sees the future on purpose or may have been trained on it."""
        return None

    @property
    def costly(self) -> bool:
        """Whether its forecasts may be slow to make, so that `origin_every` thins its warm-up too."""
        return any(part.costly for part in self.parts)

    @property
    def files(self) -> tuple[str, ...]:
        """The files of forecasts that it is built on."""
        return tuple(name for part in self.parts for name in part.files)

    @property
    def quantile_files(self) -> tuple[str, ...]:
        """Those of its files whose quantiles go into its own."""
        return tuple(name for part in self.parts if part.gives_quantiles for name in part.quantile_files)

    def fit(self, view: View) -> Fit:
        """Learn named arrays from the series as known at a refit."""
        return {}

    def predict(self, batch: Batch) -> Forecast:
        """Forecast origins that share a calendar month and a fit, which is `self.fitted(batch.view)`."""
        raise NotImplementedError

    def fitted_values(self, view: View, start: int, stop: int) -> np.ndarray:
        """Return what the arm expected of each reading before it arrived. `stop` is the view's cutoff."""
        return self.day_ahead(view, start, stop)

    def member_responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        """Return (member, origin, lead): how far each member's `vary` columns move the forecast, or None."""
        return None

    def declined(self, batch: Batch) -> np.ndarray:
        """Return (origin,): where it had enough history, and yet gave no values."""
        return np.zeros(len(batch.origins), bool)

    # How other code uses an arm

    def fit_time(self, view: View) -> int:
        """Return when the fit in force at the view's time was made."""
        return _fit_time(view.as_recorded, self.schedule)

    def fitted(self, view: View) -> Fit:
        """Return the fit in force at the view's time."""
        fit = self._fit(view.at(self.fit_time(view)))
        if fit is None:
            raise TooLittleHistory
        return fit

    @cached
    def forecast(self, batch: Batch) -> Forecast:
        """Forecast any origins. Those with too little history are NaN."""
        return join_origins([self._predict(part) for part in self._parts(batch)])

    def responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        """Return `member_responses` for any origins. They are too large to cache."""
        parts = [part for month in batch.by_month() for part in self._parts(month)]
        found = [self._respond(part, vary) for part in parts]
        if all(each is None for each in found):
            return None
        members = batch.view.member_count
        return join_origins(
            [
                np.zeros((members, *part.shape), np.float32) if each is None else each
                for each, part in zip(found, parts, strict=True)
            ]
        )

    def warm_up_origins(self, view: View, since: int) -> np.ndarray:
        """Return the origins from `since` to now whose forecasts stages learn from, scored or not."""
        settings, files, costly = view.settings, self.files, self.costly
        if files or costly:
            tracing.note([tracing.ORIGINS])
        if files and not settings.times_origins:
            issues = [view._fleet.file(name, view.meter.id).issues for name in files]
            origins = spaced(np.unique(np.concatenate(issues)))
            origins = origins[(origins >= max(since, view._data.first_origin)) & (origins <= view.time)]
        else:
            origins = view.calibration_origins(since)
        return origins[in_cycle(origins, settings.origin_cycle)] if costly else origins

    def day_ahead(self, view: View, start: int, stop: int) -> np.ndarray:
        """Return, for each period, the centre of the forecast from the last warm-up origin before it."""
        out = np.full(max(stop - start, 0), np.nan, np.float32)
        # The leads that can pass before the next origin. A file may be issued at any interval.
        days = view.settings.origin_every // DAY if self.costly else 1
        reach = view.leads if self.files else min(days * view.grid.per_day, view.leads)
        origins = self.warm_up_origins(view, view.grid.time(start) - max(reach * view.grid.step, DAY))
        if len(origins):
            first, positions = view.grid.after(origins), np.arange(start, stop)
            row = np.searchsorted(first, positions, "right") - 1
            lead = positions - first[row]
            covered = (row >= 0) & (lead < reach)
            out[covered] = self._first_leads(Batch.of(view, origins), reach)[row[covered], lead[covered]]
        return out

    def day_ahead_errors(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop) - self.day_ahead(view, start, stop)

    def residuals(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop) - self.fitted_values(view, start, stop)

    def walk(self) -> Iterator[Arm]:
        """Yield this arm, and every arm that it is built from."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def unrefined(self) -> Arm:
        """This arm without its stages."""
        return self

    @property
    def centred_on(self) -> Arm:
        """The quickest arm whose centre can stand for this one's, such as this one without its bands."""
        return self

    @cached_property
    def parts(self) -> tuple[Arm, ...]:
        """The arms among its own settings."""
        values = (getattr(self, name) for name in type(self).model_fields)
        flat = (each for value in values for each in (value if isinstance(value, tuple) else (value,)))
        return tuple(each for each in flat if isinstance(each, Arm))

    @cached(store=True)
    def _fit(self, view: View) -> Fit | None:
        try:
            fit: Fit | None = self.fit(view)
        except TooLittleHistory:
            fit = None
        view._series.tally["computed", "fits"] += fit is None or bool(fit)
        if fit and storable(fit):  # laid out as if it had been stored, since rounding can follow the layout
            return {name: np.asarray(values, order="C") for name, values in fit.items()}
        return fit

    @cached(store=True)
    def _first_leads(self, batch: Batch, count: int) -> np.ndarray:
        return self.forecast(batch).centre[:, :count].copy()

    def _parts(self, batch: Batch) -> list[Batch]:
        times, size = (
            _fit_times(batch.view, self.schedule, batch.origins),
            MOST_ORIGINS if self.batched else 1,
        )
        if times[0] == times[-1] and len(times) <= size:
            return [batch]
        groups = np.split(batch.origins, np.flatnonzero(np.diff(times)) + 1)
        return [batch.at(group[at : at + size]) for group in groups for at in range(0, len(group), size)]

    def _predict(self, batch: Batch) -> Forecast:
        try:
            return self.predict(batch)
        except TooLittleHistory:
            blank = np.full((len(batch.view.levels), *batch.shape), np.nan, np.float32)
            return batch.forecast(blank[0].copy(), blank if self.gives_quantiles else None)

    def _respond(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        try:
            return self.member_responses(batch, vary)
        except TooLittleHistory:
            return None


class Stage(Arm):
    """An arm that refines the forecast of its `source`. By default it follows the source's refits."""

    source: Arm

    @property
    def schedule(self) -> Refit:
        return self.source.schedule

    @property
    def gives_quantiles(self) -> bool:
        return self.source.gives_quantiles

    @property
    def responds_to_members(self) -> bool:
        return self.source.responds_to_members

    @property
    def unrefined(self) -> Arm:
        return self.source.unrefined

    def member_responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        return self.source.responses(batch, vary)


def _fit_times(view: View, schedule: Refit, origins: np.ndarray) -> np.ndarray:
    first_day = view._fleet.first_day if schedule == "once" else None
    return refit_times(schedule, origins, first_day, view._data.first_arrival)


@cached
def _fit_time(view: View, schedule: Refit) -> int:
    return int(_fit_times(view, schedule, np.array([view.time]))[0])
