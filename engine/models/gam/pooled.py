"""The convex model, with each series' curves drawn toward those of its pool.

The pool's mean is solved for once a month, over a sample of its series at once. Each series is then fitted
given that mean, so one that is new, held out, or refitted between months needs no joint solve of its own.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.fleet import Views
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.models.gam.elimination import Arrow, Member
from gridbench.engine.models.gam.model import GAM, MonthGram
from gridbench.engine.models.gam.pooled_columns import (
    Block,
    Columns,
    MeanLayout,
    Penalties,
    Penalty,
    TermName,
)
from gridbench.engine.models.gam.shapes import learn_shapes, with_mix
from gridbench.engine.models.peers import MATURE_DAYS, days_of_history, mature_peers, sample_of
from gridbench.engine.models.pools import Pool, pool_of

# λ: the half-hours of a series' own readings that the pool's curve is worth.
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
_YOUNG_DAYS = 270  # after which its first readings are of the season to come, and worth keeping
_YOUNG_DRIFT = 100  # times a mature level's, since the pool's seasons fit a new series only roughly
_SHAPED: tuple[Block, ...] = ("profile", "weekend")


@dataclass(frozen=True)
class Shared:
    """What a pool has learned, for power ÷ size."""

    places: Mapping[TermName, int]
    mean: np.ndarray
    series: tuple[str, ...]  # that it was learned from
    shapes: Mapping[int, np.ndarray]  # (shape, column), by the number of columns, which follows the step
    days: float = 0  # of the longest history among them


def _shaped(columns: Columns) -> np.ndarray:
    return np.r_[tuple(span for name, span in columns.terms.items() if name[0] in _SHAPED)]


class PooledGAM(GAM):
    pooling: Literal["none", "partial", "complete"] = "partial"
    pool: Pool | Literal["peers"] = "kind"
    peers: int = Field(12, ge=1, le=1000)
    sample: int = Field(24, ge=2)  # the most series that shape the mean
    hold_out: Names = ()
    young_half_life: Annotated[Duration, Field(gt=0)] = 60 * DAY
    penalty: Mapping[Block, Penalty] = {}
    strength: float = Field(1.0, ge=0)  # multiplies every penalty
    graph: Mapping[Block, Penalty] | Penalty = 0.0  # penalties between linked series, or a multiple of λ
    shapes: int = Field(0, ge=0, le=8)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if np.isinf(list(self._links.values())).any():
            raise ValueError("graph must be finite")
        if (self.shapes or self._links) and np.isinf(list(self.penalties.values())).any():
            raise ValueError('graph and shapes need finite penalties; set pooling = "partial"')
        if self.shapes and not all(block in self.penalties for block in _SHAPED):
            raise ValueError("shapes need penalties above 0 on profile and weekend")
        return self

    def but(self, **changes: Any) -> "PooledGAM":
        """With other settings, which are taken on trust."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(**fields | changes)

    @cached_property
    def penalties(self) -> Penalties:
        """Of the blocks that are pooled."""
        if self.pooling == "none" or not self.strength:
            return {}
        factor = np.inf if self.pooling == "complete" else self.strength
        return {block: factor * value for block, value in {**PENALTIES, **self.penalty}.items() if value}

    @cached_property
    def _links(self) -> Penalties:
        if isinstance(self.graph, Mapping):
            return {block: value for block, value in self.graph.items() if value}
        return {block: self.graph * PENALTIES[block] for block in get_args(Block) if self.graph}

    def _columns(self, views: Views, pool: tuple[str, ...]) -> Iterator[tuple[str, Columns]]:
        for series_id in pool:
            with suppress(TooLittleHistory):
                view = views(series_id)
                yield series_id, Columns.of(self, view, view.time)

    def learn(self, members: Callable[[], Iterator[tuple[str, Columns]]]) -> Shared:
        """The joint solve. `members` streams the pool, and is called again for a library of shapes."""
        layout, arrow, series, days = MeanLayout(), Arrow(), [], 0.0
        for series_id, columns in members():
            layout.admit(columns, self.penalties)
            arrow.add(columns.member(self.penalties, layout.places))
            series.append(series_id)
            days = max(days, columns.days)
        mean = arrow.solve(layout.ridge, layout.non_negative) if layout.places else np.zeros(0)
        profiles: dict[int, list[np.ndarray]] = {}
        for _, columns in members() if self.shapes else ():
            solved = columns.member(self._unshaped, layout.places).given(mean)[_shaped(columns)]
            profiles.setdefault(len(solved), []).append(np.append(solved, min(columns.days, 365)))
        shapes = {
            size: learn_shapes(np.array(rows)[:, :-1], np.array(rows)[:, -1], self.shapes)
            for size, rows in profiles.items()
        }
        return Shared(layout.places, mean, tuple(series), shapes, days)

    @cached_property
    def _unshaped(self) -> Penalties:
        return {block: value for block, value in self.penalties.items() if block not in _SHAPED}

    def shared(self, view: View) -> Shared:
        """The pool as it stood when this month began."""
        view = view.at(view.month_start())
        if not self.penalties:
            return Shared({}, np.zeros(0), (), {})
        if self.pool == "peers":
            everyone = mature_peers(view, self.peers)
        else:
            everyone = sample_of(view, tuple(pool_of(view, self.pool)), self.sample)
        pool = tuple(series_id for series_id in everyone if series_id not in self.hold_out)
        # Arms that differ only in what comes after the joint solve share it.
        about = [getattr(self, name) for name in GAM.model_fields if name != "refit"]
        key = ("pooled mean", repr((about, self.penalties, self.shapes)), pool)
        return view.across_fleet(key, lambda views: self.learn(lambda: self._columns(views, pool)))

    def _member(self, columns: Columns, shared: Shared) -> Member:
        shaped = _shaped(columns)
        if len(shaped) not in shared.shapes:
            return columns.member(self.penalties, shared.places)
        pulls = columns.pulls(self.penalties, shared.places)[0][shaped]
        return with_mix(
            columns.member(self._unshaped, shared.places), shaped, shared.shapes[len(shaped)], pulls
        )

    def _with_neighbours(self, own: Columns, neighbours: list[Columns], shared: Shared) -> np.ndarray:
        """A series and those linked to it make an arrow too, with the series itself at the head."""
        arrow, places = Arrow(), {name: span.start for name, span in own.terms.items()}
        head = self._member(own, shared)
        size = len(head.moments)
        tied = np.full(size, np.inf)
        arrow.add(Member(*head.leaning_on(shared.mean), head.non_negative, tied, np.arange(size)))
        for columns in neighbours:
            member = self._member(columns, shared)
            more = len(member.moments) - len(columns.moments)
            pulls, where = (np.pad(part, (0, more)) for part in columns.pulls(self._links, places))
            arrow.add(Member(*member.leaning_on(shared.mean), member.non_negative, pulls, where))
        return arrow.solve(np.zeros(size), head.non_negative)

    def _neighbours(self, view: View) -> list[Columns]:
        own, view = view.meter.id, view.at(view.month_start())
        linked = {other for link in view.links if own in link for other in link} - {own, *self.hold_out}
        pool = tuple(sorted(linked & view.fleet.keys()))
        return view.across_fleet(None, lambda views: [columns for _, columns in self._columns(views, pool)])

    @cached_property
    def _forgetful(self) -> "PooledGAM":
        """For a series yet to see every season, in a pool that has: last season would only mislead it."""
        half_life = min(self.young_half_life, self.half_life or self.young_half_life)
        return self.but(half_life=half_life, drift=_YOUNG_DRIFT * self.drift)

    def solve(self, view: View, grams: list[MonthGram] | None = None) -> np.ndarray:
        return self.solve_given(view, self.shared(view), grams)

    def solve_given(self, view: View, shared: Shared, grams: list[MonthGram] | None = None) -> np.ndarray:
        neighbours = self._neighbours(view) if self._links else []
        if shared.series in ((), (view.meter.id,)):
            if not neighbours:
                return super().solve(view, grams)
            shared = replace(shared, places={}, shapes={})
        young = shared.days >= MATURE_DAYS and days_of_history(view) < _YOUNG_DAYS
        own = Columns.of(self._forgetful if young else self, view, view.month_start(), grams)
        if neighbours:
            return own.theta(self._with_neighbours(own, neighbours, shared))
        return own.theta(self._member(own, shared).given(shared.mean))
