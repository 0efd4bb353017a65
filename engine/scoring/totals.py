"""The sums that every score, contrast and interval comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.wording import counted
from gridbench.engine.scoring.blocks import BlockScheme, BlockTotals, Span
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.metrics import COSTS, DAYS, Levels, Metric, metric_named, metrics_for, sum_names

ALL = "all"  # the whole row set as a slice, and the headline pool as a series
GENERATORS = "all_generators"  # their pool, in a study that has substations too
# An arm that leaves out more than this share of the rows within its forecasts has chosen what it is scored
# on, so it is not ranked and no comparison gets a verdict.
MANY_OMITTED = 0.1
# What the nightly history needs of each week of origins: the arm's score, or its MAE if it has none; the
# absolute error of repeating the previous week; and the rows inside its main band, and counted for it.
WEEKLY_SUMS = ("rows", "loss", "persistence", "covered", "banded")


@dataclass(frozen=True)
class Slice:
    name: str
    family: str  # "all", "lead", "month", "season", "light", "group", "sql", ...
    by_actual: bool = False  # chosen by the actual, which rewards biased forecasts: it gets no verdict


@dataclass(frozen=True, repr=False)
class BlockSums:
    """The metrics that contrasts need, under one scheme, in each series' own unit."""

    starts: np.ndarray  # (block,) µs
    sums: Mapping[str, np.ndarray]  # by metric: (arm, series, slice, block)
    counts: np.ndarray  # (series, slice, block)


@dataclass(frozen=True, repr=False)
class Costs:
    """What each arm's flexibility cost in one direction, by week of origins, and the risk that it ran."""

    starts: np.ndarray  # (week,) µs
    money: np.ndarray  # (arm, series, week); NaN where the arm failed, or its pool never passed a limit
    periods: np.ndarray  # (series, week)
    needed: np.ndarray  # (series,) MWh
    unmet: np.ndarray  # (arm, series) MWh
    allowed: float  # the share of the need that may go unmet
    caveat: str  # on its prices and limits


@dataclass(frozen=True, repr=False)
class Totals:
    """Sums over one row set, in each series' own unit. Only series with rows appear. Slice 0 is `all`."""

    arms: tuple[str, ...]
    series: tuple[str, ...]
    slices: tuple[Slice, ...]
    levels: Levels  # those of all the arms
    arm_levels: tuple[ArmLevels, ...]
    capacity: np.ndarray  # (series,)
    limit: np.ndarray  # (series,) NaN where there is none
    generator: np.ndarray  # (series,) bool
    sums: np.ndarray  # (arm, series, slice, sum), named by `sum_names`
    blocks: Mapping[BlockScheme, BlockSums]
    span: Span
    row_set: str  # a hash of the keys, actuals and capacities
    weekly: np.ndarray  # (arm, series, week, WEEKLY_SUMS) for each week from the first origin's to the last's
    omitted: np.ndarray  # (arm, series) rows that a file or a user's model left out of its forecasts
    copies: np.ndarray  # (arm, series) whether the arm appears to copy the actuals
    costs: Mapping[str, Costs] = field(default_factory=dict)  # by metric

    def __repr__(self) -> str:
        sizes = {"arm": self.arms, "series": self.series, "slice": self.slices, "level": self.levels}
        counts = ", ".join(counted(len(items), noun) for noun, items in sizes.items())
        return f"<Totals of {counted(self.rows[:, 0].sum(), 'row')}: {counts}>"

    @cached_property
    def whole(self) -> "Totals":
        """Only the slice `all`, which makes each metric quick to compute for a large fleet."""
        return replace(self, sums=self.sums[:, :, :1], slices=self.slices[:1])

    @cached_property
    def failed(self) -> np.ndarray:
        """(arm, series) whether the arm raised an error there. Its sums are then NaN, apart from `rows`."""
        return np.isnan(self.sums[:, :, 0, sum_names(self.levels).index("crossed")])

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return metrics_for(self.levels)

    @cached_property
    def slice_names(self) -> tuple[str, ...]:
        return tuple(piece.name for piece in self.slices)

    @cached_property
    def rows(self) -> np.ndarray:
        """(series, slice) int64."""
        return self.sums[0, :, :, sum_names(self.levels).index("rows")].astype(np.int64)

    @cached_property
    def pools(self) -> Mapping[str, np.ndarray]:
        """Each pool's (series,) mask, by the name it has in `series_id` columns."""
        if self.generator.all() or not self.generator.any():
            return {ALL: np.ones(len(self.series), bool)}
        return {ALL: ~self.generator, GENERATORS: self.generator}

    def omitted_share(self, series: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return (arm,) the share of rows that each left out, among the series of a mask."""
        omitted = self.omitted[:, series].sum(axis=1)
        return omitted / (omitted + self.rows[series, 0].sum())

    def parts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a metric's numerator and denominator, each (arm, series, slice), which add across series."""
        if name in COSTS:  # which are known only for the slice `all`
            costs, whole = self.costs[name], np.arange(len(self.slices)) == 0
            money = costs.money.sum(axis=2, keepdims=True)
            return money * whole, np.isfinite(money) * costs.periods.sum(axis=1, keepdims=True) * whole
        metric = metric_named(name, self.levels)
        top, bottom = metric.parts(self.sums, self.levels)
        capacity = self.capacity[:, None]
        return top * metric.scale(capacity, metric.power), bottom * metric.scale(capacity, metric.over_power)

    def per_series(self, name: str) -> np.ndarray:
        """Return a metric as (arm, series, slice); NaN where there are no rows."""
        return metric_named(name, self.levels).value(*self.parts(name))

    def pooled(self, name: str, series: np.ndarray | None = None) -> np.ndarray:
        """Return (arm, slice) a metric over the rows of a (series,) mask, by default the headline pool."""
        chosen = self.pools[ALL] if series is None else series
        top, bottom = self.parts(name)
        return metric_named(name, self.levels).value(
            top[:, chosen].sum(axis=1), bottom[:, chosen].sum(axis=1)
        )

    def by_block(self, name: str, scheme: BlockScheme) -> BlockTotals:
        """Return one of the request's `block_metrics`, in points unless it has another unit."""
        metric = metric_named(name, self.levels)
        daily = self.blocks.get(BlockScheme(scheme.by, 1)) if scheme.days else None
        kept = daily or self.blocks[scheme]
        starts, sums, counts = kept.starts, kept.sums[name], kept.counts
        if metric.over == DAYS:
            counts = np.fmax.reduce(kept.sums[DAYS])  # which every arm shares, unless it failed
        if daily:
            anchor = self.span.first_origin // DAY * DAY
            numbers, firsts = np.unique(scheme.block(starts, anchor), return_index=True)
            starts = scheme.start(numbers, anchor)
            sums, counts = np.add.reduceat(sums, firsts, axis=-1), np.add.reduceat(counts, firsts, axis=-1)
        sums = sums * metric.scale(self.capacity, metric.power)[:, None, None]
        _, scored = metric.parts(self.sums[:, :, 0], self.levels)
        sums[scored == 0] = np.nan
        return BlockTotals(scheme, starts, sums, counts)
