"""From one series' forecasts to its totals, which are small enough to keep for a whole fleet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK, month_before
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import BlockScheme, Span, week_of
from gridbench.engine.scoring.levels import ArmLevels, ranking_metric
from gridbench.engine.scoring.metrics import Levels, main_band, metric_named, sum_names
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.cells import Cells, cut_into_cells
from gridbench.engine.scoring.rows.row_set import RowSet, find_row_set, hash_rows
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.fans import pick_fans
from gridbench.engine.scoring.series.persistence import find_copies, persistence_errors
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.series.weeks import Pass, WeekCache, in_cells
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.built_in import SliceRule, month_rule
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import ALL, WEEKLY_SUMS, Slice
from gridbench.engine.store.folder import Tally
from gridbench.engine.study.series import Series

LIMIT_PERCENTILE = 95


@dataclass(frozen=True)
class Scoring:
    """The settings that are the same for every series of a run."""

    arms: tuple[str, ...]
    leading: tuple[bool, ...]  # by arm: whether its rows count as offered where no other arm has them
    built_in: tuple[bool, ...]  # by arm: whether it is a model of ours, which cannot pick rows by the outcome
    arm_levels: tuple[ArmLevels, ...]
    levels: Levels  # those of all the arms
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
    """One series' part of `Totals`, in its own unit."""

    capacity: float
    limit: float
    span: Span
    row_hash: bytes
    slices: tuple[Slice, ...]
    sums: np.ndarray  # (slice, arm, sum)
    # By scheme: (block,) numbers, and (slice, block, 1 + metric × arm) rows followed by each metric's sums.
    blocks: Mapping[BlockScheme, tuple[np.ndarray, np.ndarray]]
    weekly: tuple[np.ndarray, np.ndarray]  # (week,) numbers, and (arm, week, WEEKLY_SUMS)
    omitted: np.ndarray  # (arm,) rows
    copies: np.ndarray  # (arm,) bool
    fans: tuple[Fan, ...]

    def counts(self, levels: Levels) -> ledger.Counts:
        """Return the ledger's notes on the rows that were kept."""
        notes = {ledger.CROSSED: "crossed", ledger.MEMBERS_LACKING: "members_lacking"}
        whole = np.nan_to_num(self.sums[0]).T
        return {note: whole[sum_names(levels).index(name)].astype(np.int64) for note, name in notes.items()}


class _SliceSums(NamedTuple):
    """The sums of some slices, laid out as in `SeriesTotals`."""

    slices: list[Slice]
    whole: np.ndarray
    blocks: dict[BlockScheme, np.ndarray]


def score_series(
    scoring: Scoring,
    periods: PeriodAttributes,
    sources: Sequence[ForecastSource],
    failed: np.ndarray,
    tally: Tally,
) -> tuple[RowSet, SeriesTotals | None]:
    """Return a series' row set, and its totals if it has rows. `failed` is an (arm,) mask."""
    series, levels = periods.series, scoring.levels
    capacity = series.capacity()
    row_set = find_row_set(series, capacity, sources, scoring.limits, np.array(scoring.leading), failed)
    if not len(row_set.segments.rows):
        return row_set, None
    first_origin = (
        int(row_set.segments.rows.origin[0]) if scoring.first_origin is None else scoring.first_origin
    )
    limit = limit_of(series, first_origin, scoring.rolling)
    if scoring.slicing.limit:
        select = scoring.slicing.rule(scoring.slicing.limit).select
        row_set = row_set.narrowed(select(RowAttributes(periods, row_set.segments.rows)))
    segments = row_set.segments
    if not len(segments.rows):
        return row_set, None

    origins = segments.rows.origin
    horizon = (series.readings.grid.time(segments.stop - 1) - origins).max()
    span = Span(int(origins[0]), int(origins[-1]), int(horizon))
    daily = [BlockScheme(scheme.by, 1) for scheme in scoring.block_schemes if span.is_short]
    cells = cut_into_cells(segments, periods, dict.fromkeys((*scoring.block_schemes, *daily)), scoring.anchor)
    samples = RowAttributes(periods, cells.samples)
    rules = [scoring.slicing.rule(name) for name in scoring.slicing.names]
    rules += map(month_rule, np.unique(periods.month_number[samples.index]).tolist())
    coarse, fine = [rule for rule in rules if rule.coarse], [rule for rule in rules if not rule.coarse]
    accumulators = {
        arm: Accumulator(series, source, row_set.shift[arm], scoring.arm_levels[arm], levels, limit)
        for arm, source in enumerate(sources)
        if not failed[arm]
    }
    whole, *by_slice = _cell_sums(scoring, periods, cells, accumulators, fine, limit, tally)
    holds, every = np.array([rule.select(samples) for rule in coarse]), np.ones((1, len(cells.samples)), bool)
    parts = [_slice_sums(scoring, cells, coarse, holds, whole)]
    parts += [_slice_sums(scoring, cells, [r], every, own) for r, own in zip(fine, by_slice, strict=True)]
    sums = np.concatenate([part.whole for part in parts])
    copies = find_copies(series, cells, whole, levels)
    fans: tuple[Fan, ...] = ()
    if series.meter.id in scoring.fan_series:
        best = _best_arm(scoring, sums[0], ~failed & (~copies | (copies | failed).all()))
        fans = pick_fans(series, segments, accumulators, scoring.arms, best, levels, limit)
    return row_set, SeriesTotals(
        capacity=capacity,
        limit=limit,
        span=span,
        row_hash=hash_rows(series, capacity, segments),
        slices=tuple(piece for part in parts for piece in part.slices),
        sums=sums,
        blocks={
            scheme: (np.unique(numbers), np.concatenate([part.blocks[scheme] for part in parts]))
            for scheme, numbers in cells.blocks.items()
        },
        weekly=_weekly(scoring, series, cells, whole),
        omitted=np.where(scoring.built_in, 0, row_set.counts[ledger.OMITTED]),
        copies=copies,
        fans=fans,
    )


def limit_of(series: Series, first_origin: int, rolling: bool = False) -> float:
    """Return the series' limit, or else a high percentile of its readings up to the first origin, or NaN.

    A `rolling` first origin moves every night, so the start of its month is used instead, provided that
    four weeks of readings come before that.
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
    accumulators: Mapping[int, Accumulator],
    fine: list[SliceRule],
    limit: float,
    tally: Tally,
) -> np.ndarray:
    """Return (pass, cell, arm, sum) sums, from the store where it has them.

    The first pass is over every row. Each fine slice has its own, so that its totals do not depend on the
    slices beside it. An arm with no accumulator has the count of rows, and NaN for every other sum.
    """

    def select(rules: list[SliceRule], part: Pass) -> dict[str, Pass]:
        (segments, cell), found = part, {}
        attributes = RowAttributes(periods, segments.joined())
        for rule in rules:
            picked = Segments.of(segments.rows).where(rule.select(attributes))
            found[rule.slice.name] = Segments(picked.rows, segments.piece[picked.piece]), cell[picked.piece]
        return found

    # Weather is slow to prepare, and a forecast's key covers it already, so its slices are selected only in
    # the weeks that are computed. Other slices are keyed by the rows that they pick.
    of_weather = [rule for rule in fine if rule.slice.family == "weather"]
    whole, names = (cells.segments, cells.cell), [ALL, *(rule.slice.name for rule in fine)]
    passes = {ALL: whole, **select([rule for rule in fine if rule not in of_weather], whole)}
    cache = WeekCache(periods.series, cells.samples.origin, list(passes.values()), (names, limit))
    count, week = len(cells.samples), week_of(cells.samples.origin)
    sums = np.zeros((len(scoring.arms), count, len(names), len(sum_names(scoring.levels))))
    slots = [f"sums {digest(names, levels)[:8]}" for levels in scoring.arm_levels]
    stale = {arm: cache.load(each.source, slots[arm], sums[arm]) for arm, each in accumulators.items()}
    if (any_stale := np.any(list(stale.values()), axis=0)).any():
        passes |= select(of_weather, in_cells(whole, np.asarray(any_stale)))
    for arm, wanted in stale.items():
        tally["computed", "weeks"] += len(np.unique(week[wanted]))
        tally["reused", "weeks"] += len(np.unique(week[~wanted]))
        if wanted.any():
            found = accumulators[arm].sums([in_cells(passes[name], wanted) for name in names], count)
            sums[arm, wanted] = found.swapaxes(0, 1)[wanted]
            cache.save(accumulators[arm].source, slots[arm], sums[arm], wanted)
    for arm in set(range(len(sums))) - set(accumulators):
        sums[arm], sums[arm, ..., 0] = np.nan, sums[min(accumulators), ..., 0]
    return np.ascontiguousarray(sums.transpose(2, 1, 0, 3))


def _slice_sums(
    scoring: Scoring, cells: Cells, rules: list[SliceRule], holds: np.ndarray, sums: np.ndarray
) -> _SliceSums:
    """Add (cell, arm, sum) sums into slices, whole and by block. `holds` is a (slice, cell) mask."""
    from gridbench.kernels.pinball import add_rows

    piece, cell = np.divmod(np.flatnonzero(holds), holds.shape[1])
    whole = np.zeros((len(rules), *sums.shape[1:]))
    add_rows(sums.reshape(len(sums), -1), cell, piece, whole.reshape(len(rules), -1))
    levels = scoring.levels
    losses = [metric_named(name, levels).parts(sums, levels)[0] for name in scoring.block_metrics]
    values = np.concatenate([sums[:, :1, 0], *losses], axis=1)
    blocks = {}
    for scheme, numbers in cells.blocks.items():
        present, block = np.unique(numbers, return_inverse=True)
        blocks[scheme] = np.zeros((len(rules), len(present), values.shape[1]))
        add_rows(
            values, cell, piece * len(present) + block[cell], blocks[scheme].reshape(-1, values.shape[1])
        )
    return _SliceSums([rule.slice for rule in rules], whole, blocks)


def _best_arm(scoring: Scoring, sums: np.ndarray, eligible: np.ndarray) -> int:
    """Return the best of the arms in an (arm,) mask, given their (arm, sum) sums."""
    metric, arms = ranking_metric(scoring.arm_levels, eligible)
    losses, _ = metric_named(metric or "score", scoring.levels).parts(sums[arms], scoring.levels)
    return arms[losses.argmin()]


def _weekly(
    scoring: Scoring, series: Series, cells: Cells, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `SeriesTotals.weekly` from (cell, arm, sum) sums."""
    levels, rows = scoring.levels, sums[:, 0, 0]
    # A cell with no readings a week earlier is taken to be as hard as the others.
    hardness = persistence_errors(series, cells, WEEK)
    known = np.isfinite(hardness)
    hardness[~known] = np.average(hardness[known], weights=rows[known]) if known.any() else 0
    terms = np.zeros((len(scoring.arms), len(rows), len(WEEKLY_SUMS)))
    for arm, own in enumerate(scoring.arm_levels):
        loss, _ = metric_named(own.main_metric, levels).parts(sums[:, arm], levels)
        coverage = metric_named(f"coverage_{main_band(own.scored) or 90}", levels).parts(sums[:, arm], levels)
        terms[arm] = np.stack([rows, loss, hardness * rows, *coverage], axis=1)
    weeks, firsts = np.unique(week_of(cells.samples.origin), return_index=True)
    return weeks, np.add.reduceat(terms, firsts, axis=1)
