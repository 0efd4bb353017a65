"""From one series' forecasts to its totals, which are small enough to keep for a whole fleet."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK, month_before
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import BlockScheme, Span, week_of
from gridbench.engine.scoring.metrics import Levels, metrics_for, sum_names
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.cells import Cells, cut_into_cells
from gridbench.engine.scoring.rows.row_set import find_row_set, hash_rows
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulators
from gridbench.engine.scoring.series.fans import pick_fans
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.series.weeks import Pass, Weeks, only
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.built_in import SliceRule, month_rule
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import ALL, RECENT_WEEKS, Slice
from gridbench.engine.store.folder import Tally
from gridbench.engine.study.series import Series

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
    rolling: bool  # whether the first origin follows the last reading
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
    recent: tuple[np.ndarray, np.ndarray]  # its last weeks of origins: (week,) numbers, (week, arm, sum)
    fans: tuple[Fan, ...]


def score_series(
    scoring: Scoring, periods: PeriodAttributes, supplies: list[ForecastSource], tally: Tally
) -> tuple[ledger.Counts, SeriesTotals | None]:
    series, levels = periods.series, scoring.levels
    capacity = series.capacity()
    outlines = [supply.outline for supply in supplies]
    row_set = find_row_set(series, capacity, outlines, scoring.limits, np.array(scoring.leading))
    if not len(row_set.segments.rows):
        return row_set.counts, None
    first_origin = (
        int(row_set.segments.rows.origin[0]) if scoring.first_origin is None else scoring.first_origin
    )
    limit = limit_of(series, first_origin, scoring.rolling)
    if scoring.slicing.limit:
        select = scoring.slicing.rule(scoring.slicing.limit).select
        row_set = row_set.narrowed(select(RowAttributes(periods, row_set.segments.rows)))
    segments = row_set.segments
    if not len(segments.rows):
        return row_set.counts, None

    origins = segments.rows.origin
    horizon = (series.readings.grid.time(segments.stop - 1) - origins).max()
    span = Span(int(origins[0]), int(origins[-1]), int(horizon))
    daily = [BlockScheme(scheme.by, 1) for scheme in scoring.block_schemes if span.is_short]
    cells = cut_into_cells(segments, periods, dict.fromkeys((*scoring.block_schemes, *daily)), scoring.anchor)
    samples = RowAttributes(periods, cells.samples)
    rules = [scoring.slicing.rule(name) for name in scoring.slicing.names]
    rules += map(month_rule, np.unique(periods.month_number[samples.index]).tolist())
    coarse, fine = [rule for rule in rules if rule.coarse], [rule for rule in rules if not rule.coarse]
    summers = Accumulators(series, supplies, row_set, levels, limit)
    by_pass, lacking = _cell_sums(scoring, periods, cells, summers, fine, tally)
    holds, every = np.array([rule.select(samples) for rule in coarse]), np.ones((1, len(cells.samples)), bool)
    folds = [_fold(scoring, cells, [rule.slice for rule in coarse], holds, by_pass[0])]
    folds += [
        _fold(scoring, cells, [rule.slice], every, own) for rule, own in zip(fine, by_pass[1:], strict=True)
    ]
    sums = np.concatenate([whole for _, whole, _ in folds])
    metrics = metrics_for(levels)
    best = int(metrics["score"].parts(sums[0], levels)[0].argmin())
    notes = {
        ledger.CROSSED: metrics["crossings"].parts(sums[0], levels)[0].astype(np.int64),
        ledger.MEMBERS_LACKING: lacking,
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
        recent=_recent(cells, by_pass[0]),
        fans=pick_fans(summers, scoring.arms, best) if series.meter.id in scoring.fan_series else (),
    )


def limit_of(series: Series, first_origin: int, rolling: bool = False) -> float:
    """The series' limit, or else a high percentile of its readings up to the first origin; NaN with none.

    A `rolling` first origin moves every night, so its month's start stands in, given four weeks before that.
    """
    if series.meter.limit is not None:
        return float(series.meter.limit)
    readings, month = series.readings, month_before(first_origin // DAY, 0)
    if rolling and month - readings.grid.time(readings.start) >= 4 * WEEK:
        first_origin = month
    earlier = series.usable[: max(readings.grid.after(first_origin) - readings.start, 0)]
    earlier = earlier[np.isfinite(earlier)]
    return float(np.percentile(earlier, LIMIT_PERCENTILE)) if len(earlier) else np.nan


def _cell_sums(
    scoring: Scoring,
    periods: PeriodAttributes,
    cells: Cells,
    summers: Accumulators,
    fine: list[SliceRule],
    tally: Tally,
) -> tuple[np.ndarray, np.ndarray]:
    """(pass, cell, arm, sum), and (arm,) the rows that lack members.

    The first pass is over every row. Each fine slice has its own, so that its totals do not depend on the
    slices beside it.
    """

    def select(rules: list[SliceRule], part: Pass) -> dict[str, Pass]:
        (segments, cell), found = part, {}
        facts = RowAttributes(periods, segments.joined())
        for rule in rules:
            picked = Segments.of(segments.rows).where(rule.select(facts))
            found[rule.slice.name] = Segments(picked.rows, segments.piece[picked.piece]), cell[picked.piece]
        return found

    # Weather is dear, and a forecast's key covers it already. Other slices are keyed by the rows they pick.
    dear = [rule for rule in fine if rule.slice.family == "weather"]
    whole, names = (cells.segments, cells.cell), [ALL, *(rule.slice.name for rule in fine)]
    passes = {ALL: whole, **select([rule for rule in fine if rule not in dear], whole)}
    weeks = Weeks(summers.series, cells.samples.origin, list(passes.values()), (names, summers.limit))
    slot, count, arms = f"sums {digest(names)[:8]}", len(cells.samples), len(scoring.arms)
    sums = np.zeros((arms, count, len(names), len(sum_names(scoring.levels))))
    stale = np.array(
        [weeks.recall(supply, slot, out) for supply, out in zip(summers.supplies, sums, strict=True)]
    )
    if stale.any():
        passes |= select(dear, only(whole, np.asarray(stale.any(axis=0))))
    lacking, week = np.zeros(arms, np.int64), week_of(cells.samples.origin)
    for arm, (supply, wanted) in enumerate(zip(summers.supplies, stale, strict=True)):
        tally["computed", "weeks"] += len(np.unique(week[wanted]))
        tally["reused", "weeks"] += len(np.unique(week[~wanted]))
        if wanted.any():
            segments, _ = only(whole, wanted)
            summer = summers.of(arm, segments)
            for number, name in enumerate(names):
                sums[arm, wanted, number] = summer.sum(*only(passes[name], wanted), count)[wanted]
            weeks.keep(supply, slot, sums[arm], wanted)
            lacking[arm] = summer.lacking_members(segments)  # only files have members, and none is kept
    return np.ascontiguousarray(sums.transpose(2, 1, 0, 3)), lacking


def _recent(cells: Cells, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weeks, firsts = np.unique(week_of(cells.samples.origin), return_index=True)
    return weeks[-RECENT_WEEKS:], np.add.reduceat(sums, firsts[-RECENT_WEEKS:])


def _fold(
    scoring: Scoring, cells: Cells, slices: list[Slice], holds: np.ndarray, sums: np.ndarray
) -> tuple[list[Slice], np.ndarray, dict[BlockScheme, np.ndarray]]:
    """Add cells (cell, arm, sum) into the slices that hold them (slice, cell), whole and by block."""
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
