"""Running any arm on readings that are recast: signed, corrected for switching, or less their children's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.memory import end_to_end
from gridbench.engine.backtest.view import Value, View
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.settings import Settings
from gridbench.engine.study.model import Event
from gridbench.engine.study.series import Meter


class TargetTransform(Settings):
    """Each method is handed the view beneath, and is a pure function of what that view knows."""

    def power(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop)

    def moved(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.moved(start, stop)

    def events(self, view: View) -> list[Event]:
        """The spans that training skips."""
        return view.events

    def meter(self, view: View) -> Meter:
        return view.meter

    def revision(self, view: View) -> Hashable:
        """Equal at two times only if the readings known at the earlier are recast alike at both."""
        return None

    def over(self, view: View) -> TransformedView:
        return TransformedView(view, self)


class TransformedView(View):
    """What is learned here is kept apart from what is learned beneath. Weather and capacity are shared."""

    def __init__(self, beneath: View, lens: TargetTransform) -> None:
        super().__init__(beneath._run, beneath.time)
        self.beneath, self.lens, self.meter = beneath, lens, lens.meter(beneath)

    def at(self, time: int) -> TransformedView:
        return TransformedView(self.beneath.at(time), self.lens)

    @property
    def as_recorded(self) -> View:
        return self.beneath.as_recorded

    def power(self, start: int, stop: int) -> np.ndarray:
        return self.lens.power(self.beneath, start, stop)

    def moved(self, start: int, stop: int) -> np.ndarray:
        return self.lens.moved(self.beneath, start, stop)

    @cached_property
    def events(self) -> list[Event]:
        return self.lens.events(self.beneath)

    @property
    def revision(self) -> Hashable:
        return self.beneath.revision, self.lens.revision(self.beneath)

    def steady(self, origins: np.ndarray) -> list[np.ndarray]:
        """Runs of origins that may share a view, since no later one revises what an earlier one saw."""
        runs = groupby(origins.tolist(), lambda origin: self.at(origin).revision)
        return [np.array(list(run)) for _, run in runs]

    def across_fleet(self, key: Hashable, compute: Callable[[Callable[[str], View]], Value]) -> Value:
        return self.beneath.across_fleet(
            None if key is None else (self.lens, key),
            lambda views: compute(lambda name: self.lens.over(views(name))),
        )

    def remember(self, key: Hashable, compute: Callable[[], Value], version: Hashable = None) -> Value:
        return self.beneath.remember((self.lens, key), compute, version)

    def by_origin(
        self,
        key: Hashable,
        origins: np.ndarray,
        compute: Callable[[ForecastGrid], np.ndarray],
        store: bool = False,
    ) -> np.ndarray:
        def in_runs(part: ForecastGrid) -> np.ndarray:
            return np.concatenate([compute(self.lattice(run)) for run in self.steady(part.origins)], axis=-2)

        return self.beneath.by_origin((self.lens, key), origins, in_runs, store)

    def _through(self, arm: Arm) -> TransformedArm:
        return self.remember(("through", arm.key), lambda: TransformedArm(source=arm, lens=self.lens))

    def fit(self, arm: Arm) -> Fit:
        return self.beneath.fit(self._through(arm))

    def issued(self, arm: Arm, origins: np.ndarray) -> ForecastBatch:
        return self.beneath.issued(self._through(arm), origins)

    def responses(self, arm: Arm, origins: np.ndarray, vary: tuple[str, ...]) -> np.ndarray | None:
        return self.beneath.responses(self._through(arm), origins, vary)

    @property
    def capacity(self) -> float:
        return self.beneath.capacity

    def sun(self, name: str, start: int, stop: int) -> np.ndarray:
        return self.beneath.sun(name, start, stop)

    def paths(self, name: str, lattice: ForecastGrid) -> np.ndarray:
        return self.beneath.paths(name, lattice)


class TransformedArm(Stage):
    """Its source, learning and forecasting the readings as a lens shows them."""

    lens: TargetTransform

    def fit(self, view: View) -> Fit:
        return self.source.fit(self.lens.over(view))

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        seen, issues = self.lens.over(view), []
        for run in seen.steady(lattice.origins):
            try:
                issues.append(self.source.predict(seen.at(run[-1]), view.lattice(run)))
            except TooLittleHistory:
                blank = np.full((len(view.levels), len(run), lattice.leads), np.nan, np.float32)
                issues.append(ForecastBatch(blank[0], blank if self.gives_quantiles else None))
        return joined(issues)

    def respond(self, view: View, lattice: ForecastGrid, vary: tuple[str, ...]) -> np.ndarray | None:
        return self.source.respond(self.lens.over(view), lattice, vary)


def joined(issues: Sequence[ForecastBatch]) -> ForecastBatch:
    return ForecastBatch.of(end_to_end([issue.arrays() for issue in issues]))
