"""From one series' forecasts to its totals, which are small enough to keep for a whole fleet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import BlockScheme, Span
from gridbench.engine.scoring.cells import Cells, cut_into_cells
from gridbench.engine.scoring.facts import Facts, Periods
from gridbench.engine.scoring.fans import pick_fans
from gridbench.engine.scoring.metrics import Levels, metrics_for
from gridbench.engine.scoring.offers import Offer
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rowset import find_row_set, hash_rows
from gridbench.engine.scoring.segments import Segments
from gridbench.engine.scoring.slices import month_rule
from gridbench.engine.scoring.slicing import Slicing
from gridbench.engine.scoring.sums import Summer
from gridbench.engine.scoring.totals import Slice
from gridbench.engine.study.model import Series

LIMIT_PERCENTILE = 95


@dataclass(frozen=True)
class Scoring:
    """What is the same for every series of a run."""

    arms: tuple[str, ...]
    leading: tuple[bool, ...]  # by arm: whether its rows are on offer even where no other arm has them
    levels: Levels
    limits: RowLimits
    slicing: Slicing
    block_schemes: tuple[BlockScheme, ...]
    block_metrics: tuple[str, ...]
    anchor: int  # µs: the midnight that blocks of N days count from
    first_origin: int | None  # µs: the study's, if it sets one
    fan_series: frozenset[str]


@dataclass(frozen=True)
class SeriesTotals:
    capacity: float
    limit: float
    span: Span
    row_hash: bytes
    slices: tuple[Slice, ...]
    sums: np.ndarray  # (slice, arm, sum), in the series' own unit
    # By scheme: (block,) numbers, and (slice, block, 1 + metric × arm) rows followed by each metric's sums.
    blocks: Mapping[BlockScheme, tuple[np.ndarray, np.ndarray]]
    fans: tuple[Fan, ...]


def score_series(
    scoring: Scoring, periods: Periods, offers: list[Offer]
) -> tuple[ledger.Counts, SeriesTotals | None]:
    series, levels = periods.series, scoring.levels
    capacity = series.capacity()
    row_set = find_row_set(series, capacity, offers, scoring.limits, np.array(scoring.leading))
    if not len(row_set.segments.rows):
        return row_set.counts, None
    first_origin = scoring.first_origin
    limit = limit_of(series, int(row_set.segments.rows.origin[0]) if first_origin is None else first_origin)
    if scoring.slicing.limit:
        select = scoring.slicing.rule(scoring.slicing.limit).select
        row_set = row_set.narrowed(select(Facts(periods, row_set.segments.rows)))
    segments = row_set.segments
    if not len(segments.rows):
        return row_set.counts, None

    origins = segments.rows.origin
    horizon = (series.readings.grid.time(segments.stop - 1) - origins).max()
    span = Span(int(origins[0]), int(origins[-1]), int(horizon))
    daily = [BlockScheme(scheme.by, 1) for scheme in scoring.block_schemes if span.is_short]
    cells = cut_into_cells(segments, periods, dict.fromkeys((*scoring.block_schemes, *daily)), scoring.anchor)
    summer = Summer(series, offers, row_set, levels, limit)
    folds = [_fold(scoring, cells, *found) for found in _cell_sums(scoring, periods, cells, summer)]
    sums = np.concatenate([whole for _, whole, _ in folds])
    metrics = metrics_for(levels)
    best = int(metrics["score"].parts(sums[0], levels)[0].argmin())
    notes = {
        ledger.CROSSED: metrics["crossings"].parts(sums[0], levels)[0].astype(np.int64),
        ledger.MEMBERS_LACKING: np.array([summer.lacking_members(arm) for arm in range(len(offers))]),
    }
    return {**row_set.counts, **notes}, SeriesTotals(
        capacity=capacity,
        limit=limit,
        span=span,
        row_hash=hash_rows(series, capacity, segments),
        slices=tuple(piece for slices, _, _ in folds for piece in slices),
        sums=sums,
        blocks={
            scheme: (np.unique(numbers), np.concatenate([blocks[scheme] for _, _, blocks in folds]))
            for scheme, numbers in cells.blocks.items()
        },
        fans=pick_fans(summer, scoring.arms, best) if series.meter.id in scoring.fan_series else (),
    )


def limit_of(series: Series, first_origin: int) -> float:
    """The series' limit, or else a high percentile of its readings up to the first origin; NaN with none."""
    if series.meter.limit is not None:
        return float(series.meter.limit)
    earlier = series.usable[: max(series.readings.grid.after(first_origin) - series.readings.start, 0)]
    earlier = earlier[np.isfinite(earlier)]
    return float(np.percentile(earlier, LIMIT_PERCENTILE)) if len(earlier) else np.nan


def _cell_sums(
    scoring: Scoring, periods: Periods, cells: Cells, summer: Summer
) -> Iterator[tuple[list[Slice], np.ndarray, np.ndarray]]:
    """Slices, the (slice, cell) mask of what each holds, and (cell, arm, sum).

    Coarse slices share one pass. Each other has its own, so its totals do not depend on the slices beside it.
    """
    count = len(cells.samples)

    def summed(segments: Segments, cell: np.ndarray) -> np.ndarray:
        return np.stack([summer.sum(arm, segments, cell, count) for arm in range(len(scoring.arms))], axis=1)

    samples = Facts(periods, cells.samples)
    rules = [scoring.slicing.rule(name) for name in scoring.slicing.names]
    rules += map(month_rule, np.unique(periods.month_number[samples.index]).tolist())
    coarse = [rule for rule in rules if rule.coarse]
    holds = np.array([rule.select(samples) for rule in coarse])
    yield [rule.slice for rule in coarse], holds, summed(cells.segments, cells.cell)

    facts = Facts(periods, summer.row_set.segments.joined())
    for rule in rules:
        if not rule.coarse:
            part = Segments.of(cells.segments.rows).where(rule.select(facts))
            segments = Segments(part.rows, cells.segments.piece[part.piece])
            yield [rule.slice], np.ones((1, count), bool), summed(segments, cells.cell[part.piece])


def _fold(
    scoring: Scoring, cells: Cells, slices: list[Slice], holds: np.ndarray, sums: np.ndarray
) -> tuple[list[Slice], np.ndarray, dict[BlockScheme, np.ndarray]]:
    """Add cells into whole slices, and into each slice's blocks."""
    from gridbench.kernels.pinball import add_rows

    piece, cell = np.divmod(np.flatnonzero(holds), holds.shape[1])
    whole = np.zeros((len(slices), *sums.shape[1:]))
    add_rows(sums.reshape(len(sums), -1), cell, piece, whole.reshape(len(slices), -1))
    metrics = metrics_for(scoring.levels)
    parts = [metrics[name].parts(sums, scoring.levels)[0] for name in scoring.block_metrics]
    values = np.concatenate([sums[:, :1, 0], *parts], axis=1)
    blocks = {}
    for scheme, numbers in cells.blocks.items():
        present, block = np.unique(numbers, return_inverse=True)
        blocks[scheme] = np.zeros((len(slices), len(present), values.shape[1]))
        add_rows(
            values, cell, piece * len(present) + block[cell], blocks[scheme].reshape(-1, values.shape[1])
        )
    return slices, whole, blocks
