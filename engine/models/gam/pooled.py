"""The GAM, with each series' curves drawn toward those of its pool.

The pool's mean is solved for once a month, over a sample of its series at once. Each series is then fitted
given that mean, so one that is new, held out, or refitted between months needs no joint solve of its own.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.models.gam.elimination import ArrowSystem, SeriesEquations
from gridbench.engine.models.gam.model import GAM, MonthGram
from gridbench.engine.models.gam.pool_member import (
    Block,
    MeanLayout,
    Penalties,
    Penalty,
    PoolMember,
    TermName,
)
from gridbench.engine.models.gam.shapes import Library, learn_shapes, with_mix
from gridbench.engine.models.peers import MATURE_DAYS, days_of_history, mature_peers, sample_of
from gridbench.engine.models.pools import Pool, pool_of

# λ: the half-hours of a series' own readings that the pool's curve is worth. Solar is pooled only on request.
PENALTIES: dict[Block, float] = {
    "profile": 300,
    "weekend": 100,
    "weekday": 10_000,
    "holiday": 3000,
    "christmas": 1000,
    "annual": 1000,
    "lighting": 300,
    "heating": 200,
    "cooling": 200,
}
_YOUNG_DAYS = 270  # After this, a series' first readings show the coming season, so are worth keeping.
_YOUNG_DRIFT = 100  # times a mature level's, since the pool's seasons fit a new series only roughly
_PROFILE_BLOCKS: tuple[Block, ...] = ("profile", "weekend")


@dataclass(frozen=True)
class PoolMean:
    """What a pool has learned, for power divided by each series' size."""

    places: Mapping[TermName, int]
    mean: np.ndarray
    series: tuple[str, ...]  # that it was learned from
    shapes: Mapping[int, np.ndarray]  # (shape, column), by the number of columns, which follows the step
    days: float = 0  # of the longest history among them


def _profile_columns(member: PoolMember) -> np.ndarray:
    return np.r_[tuple(span for name, span in member.terms.items() if name[0] in _PROFILE_BLOCKS)]


class PooledGAM(GAM):
    """A GAM penalised for differing from its pool's mean."""

    #: "none" is a separate fit, and "complete" ties every pooled block.
    pooling: Literal["none", "partial", "complete"] = "partial"
    pool: Pool | Literal["peers"] = "kind"  #: Which series share a mean.
    peers: int = Field(default=12, ge=1, le=1000)  #: How many, where the pool is "peers".
    sample: int = Field(default=24, ge=2)  #: The most series that shape the mean.
    hold_out: Names = ()  #: Series that do not shape it.
    #: The longest `half_life` of a series under 270 days old.
    young_half_life: Annotated[Duration, Field(gt=0)] = 60 * DAY
    #: By block, as in `{ heating = 1000 }`: the half-hours of readings that the mean is worth.
    penalty: Mapping[Block, Penalty] = {}
    strength: float = Field(default=1.0, ge=0)  #: Multiplies every penalty. It is the setting to tune.
    #: The same penalty between linked series: a multiple of the defaults, or a table by block.
    graph: Mapping[Block, Penalty] | Penalty = 0.0
    #: Draw daily profiles toward a mix of this many shared shapes.
    shapes: int = Field(default=0, ge=0, le=8)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if np.isinf(list(self._link_penalties.values())).any():
            raise ValueError("graph must be finite")
        if (self.shapes or self._link_penalties) and np.isinf(list(self.penalties.values())).any():
            raise ValueError('graph and shapes need finite penalties; set pooling = "partial"')
        if self.shapes and not all(block in self.penalties for block in _PROFILE_BLOCKS):
            raise ValueError("shapes need penalties above 0 on profile and weekend")
        return self

    @cached_property
    def penalties(self) -> Penalties:
        """The penalty on each block that is pooled."""
        if self.pooling == "none" or not self.strength:
            return {}
        factor = np.inf if self.pooling == "complete" else self.strength
        return {block: factor * value for block, value in {**PENALTIES, **self.penalty}.items() if value}

    @cached_property
    def _link_penalties(self) -> Penalties:
        if isinstance(self.graph, Mapping):
            return {block: value for block, value in self.graph.items() if value}
        return {block: self.graph * value for block, value in PENALTIES.items() if self.graph}

    def _members(self, fleet: FleetView, pool: tuple[str, ...]) -> Iterator[tuple[str, PoolMember]]:
        for series_id in pool:
            with suppress(TooLittleHistory):
                yield series_id, PoolMember.of(self, fleet[series_id], fleet.time)

    def learn(self, members: Callable[[], Iterator[tuple[str, PoolMember]]]) -> PoolMean:
        """Solve for the mean. `members` streams the pool, and is called again to learn any shapes."""
        layout, arrow, series, days = MeanLayout(), ArrowSystem(), [], 0.0
        for series_id, member in members():
            layout.admit(member, self.penalties)
            arrow.add(member.equations(self.penalties, layout.places))
            series.append(series_id)
            days = max(days, member.days)
        mean = arrow.solve(layout.ridge, layout.non_negative) if layout.places else np.zeros(0)
        profiles: dict[int, list[np.ndarray]] = {}
        for _, member in members() if self.shapes else ():
            equations = member.equations(self._penalties_without_profiles, layout.places)
            solved = equations.solve_given(mean)[_profile_columns(member)]
            profiles.setdefault(len(solved), []).append(np.append(solved, min(member.days, 365)))
        shapes = {
            size: learn_shapes(np.array(rows)[:, :-1], np.array(rows)[:, -1], self.shapes)
            for size, rows in profiles.items()
        }
        return PoolMean(layout.places, mean, tuple(series), shapes, days)

    @cached_property
    def _penalties_without_profiles(self) -> Penalties:
        return {block: value for block, value in self.penalties.items() if block not in _PROFILE_BLOCKS}

    def pool_mean(self, view: View) -> PoolMean:
        """Return the mean of the series' pool as it stood when this month began."""
        view = view.at(view.month_start())
        if not self.penalties:
            return PoolMean({}, np.zeros(0), (), {})
        if self.pool == "peers":
            everyone = mature_peers(view, self.peers)
        else:
            everyone = sample_of(view.fleet, pool_of(view, self.pool), self.sample)
        pool = tuple(series_id for series_id in everyone if series_id not in self.hold_out)
        # Arms that differ only in these share the joint solve.
        own = ("refit", "pool", "peers", "sample", "hold_out", "young_half_life", "graph")
        return self.with_defaults(*own)._mean_of(view.fleet, pool)

    @cached(slow=True)
    def _mean_of(self, fleet: FleetView, pool: tuple[str, ...]) -> PoolMean:
        return self.learn(lambda: self._members(fleet, pool))

    def _equations(self, member: PoolMember, shared: PoolMean) -> SeriesEquations:
        columns = _profile_columns(member)
        if len(columns) not in shared.shapes:
            return member.equations(self.penalties, shared.places)
        pulls = member.pulls(self.penalties, shared.places)[0][columns]
        equations = member.equations(self._penalties_without_profiles, shared.places)
        return with_mix(equations, columns, shared.shapes[len(columns)], pulls)

    def library(self, view: View) -> Library:
        """Return the pool's shapes and this series' mix of them."""
        shared, own = self.pool_mean(view), PoolMember.of(self, view, view.month_start())
        if (size := len(_profile_columns(own))) not in shared.shapes:
            raise TooLittleHistory
        solved = self._equations(own, shared).solve_given(shared.mean)
        return Library(shared.shapes[size], solved[len(own.moments) :])

    def _with_neighbours(self, own: PoolMember, neighbours: list[PoolMember], shared: PoolMean) -> np.ndarray:
        """Solve a series jointly with those linked to it. It plays the part that the mean does in a pool."""
        arrow, places = ArrowSystem(), {name: span.start for name, span in own.terms.items()}
        head = self._equations(own, shared)
        size = len(head.moments)
        tied = np.full(size, np.inf)
        arrow.add(SeriesEquations(*head.with_prior(shared.mean), head.non_negative, tied, np.arange(size)))
        for member in neighbours:
            theirs = self._equations(member, shared)
            more = len(theirs.moments) - len(member.moments)
            pulls, where = (np.pad(part, (0, more)) for part in member.pulls(self._link_penalties, places))
            arrow.add(SeriesEquations(*theirs.with_prior(shared.mean), theirs.non_negative, pulls, where))
        return arrow.solve(np.zeros(size), head.non_negative)

    def _neighbours(self, view: View) -> list[PoolMember]:
        own, fleet = view.meter.id, view.fleet.at(view.month_start())
        linked = {other for link in fleet.links if own in link for other in link} - {own, *self.hold_out}
        return [member for _, member in self._members(fleet, tuple(sorted(linked & fleet.meters.keys())))]

    @cached_property
    def _young_settings(self) -> "PooledGAM":
        """Settings for a young series in a mature pool, whose own last season would only mislead it."""
        half_life = min(self.young_half_life, self.half_life or self.young_half_life)
        return self.with_changes(half_life=half_life, drift=_YOUNG_DRIFT * self.drift)

    def solve(self, view: View, grams: list[MonthGram] | None = None) -> np.ndarray:
        return self.solve_given(view, self.pool_mean(view), grams)

    def solve_given(self, view: View, shared: PoolMean, grams: list[MonthGram] | None = None) -> np.ndarray:
        neighbours = self._neighbours(view) if self._link_penalties else []
        if shared.series in ((), (view.meter.id,)):
            if not neighbours:
                return super().solve(view, grams)
            shared = replace(shared, places={}, shapes={})
        young = shared.days >= MATURE_DAYS and days_of_history(view) < _YOUNG_DAYS
        own = PoolMember.of(self._young_settings if young else self, view, view.month_start(), grams)
        if neighbours:
            return own.theta(self._with_neighbours(own, neighbours, shared))
        return own.theta(self._equations(own, shared).solve_given(shared.mean))
