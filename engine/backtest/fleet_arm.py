"""The base of models that forecast many series and origins in one call, and perhaps have one fit for all."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.arm import MOST_ORIGINS, Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import Options, join_origins
from gridbench.engine.backtest.origins import Refit, refit_times
from gridbench.engine.backtest.pickled_fits import pickled_fit
from gridbench.engine.backtest.shared_calls import Answer, Group
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration

_LONG_AGO = -(2**60)  # a fleet's refits follow the calendar alone, whatever the age of each series


class FleetArm(Arm):
    """A subclass implements `predict_batches`, and `load` and `fit_fleet` if it needs them.

    Each origin is forecast as a live run would have, from the readings as they were screened then. So its
    forecast is made once, whatever is withdrawn later.
    """

    batched = True
    one_process: ClassVar[bool] = True  # whether its weights or fit are too dear to repeat in each worker
    refit: Refit = "monthly"
    least_history: Duration = 14 * DAY  #: a series with less is left out
    series_per_call: int = Field(default=32, ge=1)
    store_forecasts: bool = False  #: keep each origin's, at 4 bytes a value

    # What a model defines

    @property
    def learns(self) -> bool:
        """Whether it implements `fit_fleet`."""
        return False

    def load(self) -> Any:
        """Return what is read once for a whole run, such as pretrained weights."""

    def fit_fleet(self, loaded: Any, views: Sequence[View]) -> Any:
        """Return a fit that can be pickled, from every series that has enough history."""

    def predict_batches(self, loaded: Any, fit: Any, batches: Sequence[Batch]) -> np.ndarray:
        """Return (origin, level, lead) for the origins of each batch in turn. A point model has one level.

        The batches have the same step.
        """
        raise NotImplementedError

    def group_size(self, jobs: int) -> int:
        return self.series_per_call

    # How it is run

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def costly(self) -> bool:
        return True

    def predict(self, batch: Batch) -> Forecast:
        found = self._answers(batch)[:-1]
        if not self.gives_quantiles:
            return batch.forecast(found[0])
        return batch.forecast(median_of(found, batch.view.levels), found)

    def declined(self, batch: Batch) -> np.ndarray:
        found = join_origins(
            [self._answers(part) for month in batch.by_month() for part in self._parts(month)]
        )
        return (found[-1, :, 0] == 1) & ~np.isfinite(found[0]).any(axis=1)

    def _parts(self, batch: Batch) -> list[Batch]:
        """The fleet's refits are told apart later, and a series' own do not matter."""
        starts = range(0, len(batch.origins), MOST_ORIGINS)
        return [batch.at(batch.origins[start : start + MOST_ORIGINS]) for start in starts]

    def _answers(self, batch: Batch) -> np.ndarray:
        """Return (level + 1, origin, lead): the forecasts, and then 1 where the model was asked."""
        view = batch._latest
        return view._series.cache.by_origin(
            self._name(view), batch.origins, batch._groups, partial(self._fetch, view), Options()
        )

    def _name(self, view: View) -> str:
        return repr(("answers", view._own(self.key) if view.transforms else self.key))

    def _fetch(self, view: View, origins: np.ndarray) -> np.ndarray:
        """Take the answers from the store, from those that are waiting, or else from the model."""
        fleet, own = view._fleet, view.meter.id
        found = self._stored(view, origins.tolist())
        if missing := [origin for origin in origins.tolist() if origin not in found]:
            # Fits and peers take this lock too, so another lock here could deadlock with them.
            with fleet._lock:
                size = self.group_size(fleet.calls.jobs)
                group = Group(()) if view.transforms else fleet.calls.group(self.key, own, size)
                if lacking := [origin for origin in missing if (own, origin) not in group.waiting]:
                    self._ask_group(view, group, lacking)
                found |= {origin: group.waiting.pop((own, origin)) for origin in missing}
            if self.store_forecasts and (store := view._series.store):
                for origin in missing:
                    values, reads = found[origin]
                    key = store.key("fits", origin, "", reads)
                    store.bundle("fits", self._name(view)).put(str(origin), key, {"": values}, reads)
        levels = len(view.levels) if self.gives_quantiles else 1
        out = np.full((levels + 1, len(origins), view.leads), np.nan, np.float32)
        for row, origin in enumerate(origins.tolist()):
            values, reads = found[origin]
            tracing.note(reads)
            if values.size:
                out[:-1, row], out[-1, row] = values, 1
        return out

    def _stored(self, view: View, origins: list[int]) -> dict[int, Answer]:
        if not self.store_forecasts or (store := view._series.store) is None:
            return {}
        bundle = store.bundle("fits", self._name(view))
        pieces = {at: bundle.get(str(at), partial(store.key, "fits", at, "")) for at in origins}
        return {at: (piece.arrays()[""], piece.reads) for at, piece in pieces.items() if piece}

    def _ask_group(self, view: View, group: Group, origins: list[int]) -> None:
        """Forecast the origins for this series, and for each other of its group that will want them."""
        fleet, own = view._fleet, view.meter.id
        if group.ids:
            # A stage's fit may ask for a month's first origin alone, which can cost as much as the month.
            offered = [*origins, *fleet.calls.rest_of_month(origins[-1])][:MOST_ORIGINS]
            try:
                with tracing.apart():
                    wanted = []
                    for other in group.ids:
                        due = origins if other == own else []
                        new = [at for at in offered if at not in due and at not in group.asked[other]]
                        if due or new:
                            opened = (fleet, view._series) if other == own else fleet.peer(other)
                            then = View.open(*opened, offered[-1], offered[-1])
                            stored = self._stored(then, new)
                            wanted.append((then, [*due, *(at for at in new if at not in stored)]))
                    return self._ask(View.open(fleet, view._series, offered[-1], offered[-1]), wanted, group)
            except MemoryError:
                raise
            except Exception:  # one series may be to blame, so each is now asked alone
                group.ids = ()
        return self._ask(view, [(view, origins)], group)

    def _ask(self, view: View, wanted: list[tuple[View, list[int]]], group: Group) -> None:
        """Leave the answers for each view's origins with the group. An empty one had too little history."""
        origins = sorted({origin for _, own in wanted for origin in own})
        fits = {origin: tracing.with_reads(partial(self._fit_in_force, view, origin)) for origin in origins}
        for _, together in groupby(origins, lambda origin: id(fits[origin][0])):
            span, answers = list(together), dict[tuple[str, int], np.ndarray]()
            fit = fits[span[0]][0]
            batches = [
                batch
                for each, own in wanted
                for batch in self._batches(each, [origin for origin in own if origin in span])
                if fit is not None or not self.learns
            ]
            for step in sorted({batch.grid.step for batch in batches}):
                alike = [batch for batch in batches if batch.grid.step == step]
                keys = [(batch.view.meter.id, at) for batch in alike for at in batch.origins.tolist()]
                answers.update(zip(keys, self.predict_batches(self._loaded(view), fit, alike), strict=True))
            for each, own in wanted:
                for origin in set(own).intersection(span):
                    key, reads = (each.meter.id, origin), fits[origin][1] | {tracing.SERIES + each.meter.id}
                    group.waiting[key] = answers.get(key, np.empty(0, np.float32)), reads
                    group.asked[each.meter.id].add(origin)

    def _batches(self, view: View, origins: list[int]) -> list[Batch]:
        """Cut the origins that have enough history into batches, each as it was screened at the time."""
        batches = []
        for _, run in groupby(origins, view._data.edition):
            own = np.array(list(run))
            last = (
                view.at(own[-1])
                if view.transforms
                else View.open(view._fleet, view._series, own[-1], own[-1])
            )
            if len(own := own[view._data.can_forecast(own) & self._has_history(last, own)]):
                batches.append(Batch.of(last, own))
        return batches

    def _has_history(self, view: View, times: np.ndarray) -> np.ndarray:
        """Mark the times, none after the view's, by which `least_history` of readings had arrived."""
        needed = max(-(-self.least_history // view.grid.step), 1)
        seen = np.flatnonzero(np.isfinite(view.power(view.start, max(view.cutoff, view.start))))
        cutoffs = view.grid.after(times - view.settings.reading_delay)
        return cutoffs > view.start + seen[needed - 1] if len(seen) >= needed else np.zeros(len(times), bool)

    def _loaded(self, view: View) -> Any:
        return view._fleet.calls.once(self.key, self.load)

    def _fit_in_force(self, view: View, origin: int) -> Any:
        """Return the scheduled fit. Until one has had enough history, the fleet is fitted each week."""
        if not self.learns:
            return None
        first_day = view._fleet.first_day if self.refit == "once" else None
        times = [
            int(refit_times(schedule, np.array([origin]), first_day, _LONG_AGO)[0])
            for schedule in (self.refit, 7 * DAY)
        ]
        for then in map(view.at, sorted({times[0], max(times)})):
            key = self.key, view.transforms, then.time
            if (fit := view._fleet.calls.once(key, partial(self._fit_at, then))) is not None:
                return fit
        return None

    def _fit_at(self, view: View) -> Any:
        def compute() -> Any:
            now, fleet = np.array([view.time]), view.fleet
            views = [each for each in map(fleet.__getitem__, fleet.meters) if self._has_history(each, now)[0]]
            return self.fit_fleet(self._loaded(view), views) if views else None

        return pickled_fit(view, self.key, next(iter(view.fleet.meters)), compute)
