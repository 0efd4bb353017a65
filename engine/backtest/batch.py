"""The origins that a model forecasts in one call, with what each of them knew."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from gridbench.engine.backtest.cache import Options, Scope, cached
from gridbench.engine.backtest.causal_series import CausalSeries
from gridbench.engine.backtest.transforms import DefaultLevelsAdded, TargetTransform
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, split_by_month
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.core.rows import Forecast
from gridbench.engine.weather.source import DERIVED, SOLAR

History = Callable[[View, int, int], np.ndarray]  # values over a span of positions, from a view

_RUN_IN = 56 * DAY  # long enough for averages with a half-life of weeks to settle


@dataclass(frozen=True, eq=False)
class Batch(ForecastGrid, Scope):
    """Origins of one series.

    `view` stands at the first origin, so all of them may use whatever it shows. What later origins knew
    besides comes only in arrays that have a row for each origin, or in a `CausalSeries`.
    """

    _latest: View  # at the last origin

    @staticmethod
    def of(view: View, origins: np.ndarray) -> Batch:
        """Make a batch of increasing origins, none of them after the view's time."""
        if origins[-1] > view.time:
            raise ValueError("an arm asked about an origin in its future")
        return Batch(view.grid, origins, view.leads, view.settings.reading_delay, view.at(origins[-1]))

    @cached_property
    def view(self) -> View:
        return self._latest.at(self.origins[0])

    def recall(self, name: Hashable, compute: Callable[[Any], Any], options: Options) -> Any:
        view = self._latest
        return view._series.cache.by_origin(
            view._own(name), self.origins, self._groups, lambda own: compute(self.at(own)), options
        )

    def forecast(
        self,
        centre: np.ndarray,
        quantiles: np.ndarray | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
    ) -> Forecast:
        """Make this batch's forecast from float32 arrays: (origin, lead), and (level, origin, lead)."""
        return Forecast(self.rows, quantiles, extras=extras or {}, point=centre)

    # Other batches

    def at(self, origins: np.ndarray) -> Batch:
        """Return the batch of some of these origins, or of earlier ones."""
        same = len(origins) == len(self.origins) and (origins == self.origins).all()
        return self if same else Batch.of(self._latest, origins)

    def peer(self, series_id: str) -> Batch:
        """Return the same origins at another series."""
        return Batch.of(self._latest.peer(series_id), self.origins)

    def transformed(self, transform: TargetTransform) -> Batch:
        return Batch.of(transform.over(self._latest), self.origins)

    def with_default_levels(self) -> Batch:
        """Return these origins with enough levels to show a whole distribution. A study may have only one."""
        added = DefaultLevelsAdded()
        return self.transformed(added) if len(added.levels(self.view)) > len(self.view.levels) else self

    def at_own_levels(self, whole: Batch, quantiles: np.ndarray) -> np.ndarray:
        """Pick this batch's levels from the (level, ...) quantiles of its `with_default_levels`."""
        return quantiles[np.searchsorted(whole.view.levels, self.view.levels)]

    def by_month(self) -> list[Batch]:
        """Split the batch by calendar month, and wherever a target transform revises past readings."""
        return [self.at(origins) for origins in self._groups(self.origins)]

    def _groups(self, origins: np.ndarray) -> list[np.ndarray]:
        if not self._latest.transforms:
            return split_by_month(origins)
        return [
            np.array(list(run))
            for month in split_by_month(origins)
            for _, run in groupby(month.tolist(), lambda origin: self._latest.at(origin).revision)
        ]

    @property
    def has_history(self) -> np.ndarray:
        """(origin,) whether the series had begun to report."""
        return self.origins >= self._latest._data.first_origin

    # The past

    def readings(self, start: int | None = None) -> CausalSeries:
        """Return the readings from position `start`, which defaults as for `history`."""
        return self.history(lambda view, start, stop: view.power(start, stop), start)

    def history(self, values: History, start: int | None = None, run_in: int = _RUN_IN) -> CausalSeries:
        """Evaluate a history once for all origins, from position `start`, or `run_in` before their month.

        `values` is handed the last origin's view, so its value for each period must depend on nothing that
        arrived after that period's reading. Readings, errors and the states of a filter are all like that.
        """
        latest = self._latest
        if start is None:
            start = min(latest.run_in_start(latest.month_start(), run_in), latest.cutoff)
        return CausalSeries(values(latest, start, latest.cutoff), start, self, latest)

    @cached_property
    def silence(self) -> np.ndarray:
        """(origin,) for how many periods the meter had been silent, beyond the usual delay."""
        return self._latest._edition.silence(self.cutoffs)

    # Weather forecasts

    def weather(self, name: str) -> np.ndarray:
        """Return (origin, lead): the ensemble mean."""
        return self.weather_path(name)[:, -self.leads :]

    def weather_path(self, name: str) -> np.ndarray:
        """Return (origin, past + lead): the ensemble mean, led in by the week before the origin."""
        recorded = Batch.of(self._latest.as_recorded, self.origins) if self._latest.transforms else self
        return _weather_path(recorded, name)

    def weather_skill(self) -> np.ndarray:
        """Return (origin, lead): roughly how much is known of the weather, from 0 for its normal to 1."""
        return self._latest._data.weather.skill(self)

    def members(self, vary: Sequence[str], chosen: Sequence[int] | None = None) -> dict[str, np.ndarray]:
        """Return (member, origin, lead) for each column of `vary` that the series has, and for `SOLAR`."""
        source = self._latest._data.weather
        members = {
            name: source.members(name, self, self.weather(name), chosen)
            for name in vary
            if name in source.columns and name not in DERIVED
        }
        if members and SOLAR in source.columns:
            shape = next(iter(members.values())).shape
            members[SOLAR] = source.derive(
                SOLAR,
                lambda name: np.broadcast_to(members[name] if name in members else self.weather(name), shape),
                self,
            )
        return members


@cached
def _weather_path(batch: Batch, name: str) -> np.ndarray:
    source = batch._latest._data.weather
    if name in DERIVED:
        return source.derive(name, batch.weather_path, batch, source.past)
    return source.paths(name, batch)
