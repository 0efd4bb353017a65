"""The sums that every score, contrast and interval comes from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.scoring.blocks import BlockScheme, BlockTotals, Span
from gridbench.engine.scoring.metrics import Levels, Metric, metrics_for, sum_names

ALL = "all"  # the whole row set as a slice, and the headline pool as a series
GENERATORS = "all_generators"  # their pool, in a study that has substations too
RECENT_WEEKS = 5  # from Mondays, so the last is seldom whole


@dataclass(frozen=True)
class Slice:
    name: str
    family: str  # "all", "lead", "month", "season", "light", "group", "sql", ...
    by_actual: bool = False  # chosen by the actual, which rewards biased forecasts: it gets no verdict


@dataclass(frozen=True)
class BlockSums:
    """The metrics that contrasts need, under one scheme, in each series' own unit."""

    starts: np.ndarray  # (block,) µs
    sums: Mapping[str, np.ndarray]  # by metric: (arm, series, slice, block)
    counts: np.ndarray  # (series, slice, block)


@dataclass(frozen=True)
class Totals:
    """Sums over one row set, in each series' own unit. Only series with rows appear. Slice 0 is `all`."""

    arms: tuple[str, ...]
    series: tuple[str, ...]
    slices: tuple[Slice, ...]
    levels: Levels
    capacity: np.ndarray  # (series,)
    limit: np.ndarray  # (series,) NaN where there is none
    generator: np.ndarray  # (series,) bool
    sums: np.ndarray  # (arm, series, slice, sum), named by `sum_names`
    blocks: Mapping[BlockScheme, BlockSums]
    span: Span
    row_set: str  # a hash of the keys, actuals and capacities
    recent: np.ndarray | None = None  # (arm, series, sum) over the last RECENT_WEEKS weeks of origins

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

    def parts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A metric's numerator and denominator, each (arm, series, slice), ready to add across series."""
        metric = self.metrics[name]
        top, bottom = metric.parts(self.sums, self.levels)
        capacity = self.capacity[:, None]
        return top * metric.scale(capacity, metric.power), bottom * metric.scale(capacity, metric.over_power)

    def per_series(self, name: str) -> np.ndarray:
        """(arm, series, slice); NaN where there are no rows."""
        return self.metrics[name].value(*self.parts(name))

    def pooled(self, name: str, series: np.ndarray | None = None) -> np.ndarray:
        """(arm, slice): a mean over the rows of the masked series, by default the headline pool."""
        chosen = self.pools[ALL] if series is None else series
        top, bottom = self.parts(name)
        return self.metrics[name].value(top[:, chosen].sum(axis=1), bottom[:, chosen].sum(axis=1))

    def by_block(self, name: str, scheme: BlockScheme) -> BlockTotals:
        """One of the metrics that were asked for, in points unless it has another unit."""
        metric = self.metrics[name]
        daily = self.blocks.get(BlockScheme(scheme.by, 1)) if scheme.days else None
        kept = daily or self.blocks[scheme]
        starts, sums, counts = kept.starts, kept.sums[name], kept.counts
        if daily:
            anchor = self.span.first_origin // DAY * DAY
            numbers, firsts = np.unique(scheme.block(starts, anchor), return_index=True)
            starts = scheme.start(numbers, anchor)
            sums, counts = np.add.reduceat(sums, firsts, axis=-1), np.add.reduceat(counts, firsts, axis=-1)
        sums = sums * metric.scale(self.capacity, metric.power)[:, None, None]
        if metric.over == "limit_rows":
            counts = counts * np.isfinite(self.limit)[:, None, None]
        else:
            _, scored = metric.parts(self.sums[:, :, 0], self.levels)
            sums[scored == 0] = np.nan
        return BlockTotals(scheme, starts, sums, counts)
