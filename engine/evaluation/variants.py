"""Arms that forecast from their own version of the study, as an experiment's transformed arms do.

They are scored against the run's readings like any other arm. Their store keys are made from the data that
they see, so no stored result depends on how that data was made.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.runner import Backtest, SeriesRun
from gridbench.engine.core.digests import digest
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.evaluation.reuse import StoredForecastSource
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.store.folder import Store, Tally
from gridbench.engine.study.model import Study

# Consecutive origins, and the study that they are forecast from.
Episode = tuple[Study, np.ndarray]
_OPENING = Lock()


@dataclass(frozen=True, eq=False)
class StudyVariant:
    """A version of the study that some of a run's arms see. It must be picklable, to reach workers."""

    name: str  # keeps its stored work from replacing that of the same arm on other data
    study: Study
    split: Callable[[Study, str, np.ndarray], list[Episode]]  # one series' origins, into episodes
    fleet_wide: bool = False  # its episodes change more than the readings of the series that is forecast
    overrides: Mapping[tuple[str, str], Arm] = field(default_factory=dict)  # by arm's name and series

    def backtest(self, levels: Sequence[float], store: Store | None) -> Backtest:
        """Return the backtest that all the series share."""
        with _OPENING:
            if "_shared" not in vars(self):
                vars(self)["_shared"] = Backtest(self.study, levels, store, name=self.name)
        shared: Backtest = vars(self)["_shared"]
        return shared

    def __getstate__(self) -> dict[str, Any]:
        """Another process makes a backtest of its own."""
        return {name: value for name, value in vars(self).items() if name != "_shared"}


class VariantRun:
    """One task's work on one series, for all the arms that see one variant."""

    def __init__(
        self,
        variant: StudyVariant,
        series_id: str,
        origins: np.ndarray,
        levels: tuple[float, ...],
        store: Store | None,
    ) -> None:
        self._variant, self._series_id, self._origins, self._levels = variant, series_id, origins, levels
        self._store = store and replace(store, variant=variant.name)
        self._backtest = variant.backtest(levels, self._store)
        self._run = self._backtest.series(series_id)
        self._tally, self._unsaved = Tally(), list[str | None]()
        study = self._backtest.study
        episodes = variant.split(study, series_id, origins)
        self._episodes = [] if all(seen is study for seen, _ in episodes) else episodes

    def forecast(self, name: str, model: Arm) -> Forecast:
        """Forecast every origin with the arm of that name."""
        return self._forecast(self._arm(name, model), self._origins)

    def source(self, name: str, model: Arm) -> ForecastSource:
        """Return the same for scoring. With a store, only the weeks that it lacks are forecast."""
        if self._store is None:
            return ForecastSource(self.forecast(name, model), self._levels)
        arm = self._arm(name, model)
        readings = ((study.readings[self._series_id], origins) for study, origins in self._episodes)
        version = digest(*(digest(each.start, each.power, origins) for each, origins in readings))
        return StoredForecastSource(self._run, arm, self._origins, partial(self._forecast, arm), version)

    def close(self, tally: Tally) -> str | None:
        """Store the new work and count it in `tally`. Returns the error message, or None on success."""
        self._close(self._run)
        tally.update(self._tally)
        return next(filter(None, self._unsaved), None)

    def _arm(self, name: str, model: Arm) -> Arm:
        return self._variant.overrides.get((name, self._series_id), model)

    def _forecast(self, arm: Arm, origins: np.ndarray) -> Forecast:
        if not self._episodes:
            return self._run.forecast(arm, origins)
        parts, wide = [], self._variant.fleet_wide
        for run, own in episode_runs(self._backtest, self._series_id, self._episodes, self._store, wide):
            parts.append(run.forecast(arm, np.intersect1d(own, origins)))
            self._close(run)  # at once, so that memory does not grow with the number of episodes
        return concatenate_forecasts(parts)

    def _close(self, run: SeriesRun) -> None:
        self._tally.update(run.tally)
        self._unsaved.append(run.close())


def episode_runs(
    whole: Backtest,
    series_id: str,
    episodes: Iterable[Episode],
    store: Store | None = None,
    fleet_wide: bool = False,
) -> Iterator[tuple[SeriesRun, np.ndarray]]:
    """Yield each episode's run and origins. Unless `fleet_wide`, the other series are those of `whole`."""
    like = None if fleet_wide else (whole, series_id)
    for number, (study, origins) in enumerate(episodes):
        own_store = store and replace(store, variant=f"{store.variant}, episode {number}")
        backtest = Backtest(study, whole.levels.tolist(), own_store, like=like)
        yield backtest.series(series_id), origins


def concatenate_forecasts(forecasts: Sequence[Forecast]) -> Forecast:
    """Join forecasts of one series, which are given in order of origin."""
    keys = [(each.rows.origin, each.rows.first, each.rows.length) for each in forecasts]
    quantiles = np.hstack([each.quantiles for each in forecasts if each.quantiles is not None])
    left_out = sum((Counter(each.left_out) for each in forecasts), Counter())
    return Forecast(Rows(*np.hstack(keys)), quantiles, left_out=left_out)
