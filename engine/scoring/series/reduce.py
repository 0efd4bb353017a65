"""From the forecasts of a batch of series to totals that are small enough to keep for a whole fleet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import WEEK
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import SHORT_SPAN, BlockScheme, Span, week_of
from gridbench.engine.scoring.daily_errors import DailyErrors
from gridbench.engine.scoring.levels import ArmLevels, ranking_metric
from gridbench.engine.scoring.limits import LoadLimits, synthetic_cutoff
from gridbench.engine.scoring.metrics import (
    Levels,
    add_scaled_errors,
    main_band,
    metric_named,
    naive_error,
    sum_names,
)
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.cells import Cells, cut_into_cells
from gridbench.engine.scoring.rows.days import Days, whole_days
from gridbench.engine.scoring.rows.decision_rows import decision_rows
from gridbench.engine.scoring.rows.row_set import RowSet, find_row_set, hash_rows
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.errors_by_day import sum_errors_by_day
from gridbench.engine.scoring.series.fans import pick_fans
from gridbench.engine.scoring.series.medians import Medians, keep_medians
from gridbench.engine.scoring.series.overloads import Overloads, count_overloads
from gridbench.engine.scoring.series.persistence import find_copies, persistence_errors
from gridbench.engine.scoring.series.purchases import Purchases, candidate_levels, sum_purchases
from gridbench.engine.scoring.series.shortlist import Shortlist, own_scores
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.series.weeks import Pass, WeekCache, in_cells
from gridbench.engine.scoring.slices.attributes import BatchAttributes, PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.built_in import SliceRule, month_rule
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import ALL, WEEKLY_SUMS, Slice
from gridbench.engine.store.folder import Tally
from gridbench.engine.study.settings import FlexibilitySettings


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
    shortlist: Shortlist  # of the series to make fans for
    flexibility: FlexibilitySettings
    related: frozenset[str]  # the series that are a metered parent, or a child of one


@dataclass(frozen=True)
class BatchTotals:
    """Some series' part of `Totals`, each in its own unit. All of them have rows."""

    series: tuple[str, ...]
    capacity: np.ndarray  # (series,)
    limits: LoadLimits
    span: Span
    row_hashes: list[bytes]
    slices: tuple[Slice, ...]
    sums: np.ndarray  # (arm, series, slice, sum)
    # By scheme: (block,) numbers, and (series, slice, block, 1 + metric × arm) rows and each metric's sums.
    blocks: Mapping[BlockScheme, tuple[np.ndarray, np.ndarray]]
    weekly: tuple[np.ndarray, np.ndarray]  # (week,) numbers, and (arm, series, week, WEEKLY_SUMS)
    omitted: np.ndarray  # (arm, series) rows
    daily: DailyErrors
    copies: np.ndarray  # (arm, series) bool
    fans: tuple[Fan, ...]
    purchases: Purchases
    overloads: Overloads
    medians: dict[str, Medians]  # of the related series. They are large, and are removed once used.


class _SliceSums(NamedTuple):
    """The sums of some slices, laid out as in `BatchTotals`."""

    slices: list[Slice]
    whole: np.ndarray
    blocks: dict[BlockScheme, np.ndarray]


def score_batch(
    scoring: Scoring,
    periods: Sequence[PeriodAttributes],
    sources: Sequence[ForecastSource],
    failed: np.ndarray,
    tally: Tally,
) -> tuple[RowSet, list[BatchTotals]]:
    """Return the row set of series that share a grid, and the totals of those that have rows.

    `failed` is an (arm,) mask.
    """
    batch, attributes = SeriesBatch([each.series for each in periods]), BatchAttributes(periods)
    capacity = np.array([each.capacity() for each in batch.series], float)
    limits = LoadLimits.blank(len(batch))
    row_set = find_row_set(batch, capacity, sources, scoring.limits, np.array(scoring.leading), failed)
    rows, naive_errors = row_set.segments.rows, np.full(len(batch), np.nan)
    for index, first_origin, _ in zip(*_origin_spans(rows).tolist(), strict=True):
        start = first_origin if scoring.first_origin is None else scoring.first_origin
        series, timezone = batch.series[index], periods[index].settings.timezone
        limits.fill(
            index, series, timezone, synthetic_cutoff(series, scoring.first_origin, start, scoring.rolling)
        )
        naive_errors[index] = naive_error(series, start)
    if scoring.slicing.limit:
        (mask,) = attributes.select([scoring.slicing.rule(scoring.slicing.limit).select], rows)
        row_set = row_set.narrowed(mask)
    accumulators = {
        arm: Accumulator(
            batch,
            source,
            row_set.shift[arm],
            scoring.arm_levels[arm],
            scoring.levels,
            limits,
            attributes.shared,
        )
        for arm, source in enumerate(sources)
        if not failed[arm]
    }
    reduction = _Reduction(scoring, batch, attributes, row_set, accumulators, capacity, limits, tally)
    # Series with a short span keep daily totals too, so they are cut into finer cells than the others.
    scored, first, last = _origin_spans(row_set.segments.rows)
    short = last - first < SHORT_SPAN
    found = [reduction.totals(scored[short == daily], daily) for daily in np.unique(short)]
    counted_by = {ledger.CROSSED: "crossed", ledger.MEMBERS_LACKING: "members_lacking"}
    notes = {entry: np.zeros((len(sources), len(batch)), np.int64) for entry in counted_by}
    for daily, totals in zip(np.unique(short), found, strict=True):
        add_scaled_errors(totals.sums, naive_errors[scored[short == daily]], scoring.levels)
        for entry, name in counted_by.items():
            noted = totals.sums[:, :, 0, sum_names(scoring.levels).index(name)]
            notes[entry][:, scored[short == daily]] = np.nan_to_num(noted)
    return replace(row_set, counts={**row_set.counts, **notes}), found


def _origin_spans(rows: BatchRows) -> np.ndarray:
    """Return (3, series) the index, first origin and last origin of each series that has rows."""
    series, firsts, runs = np.unique(rows.series, return_index=True, return_counts=True)
    return np.array([series, rows.origin[firsts], rows.origin[firsts + runs - 1]])


@dataclass(frozen=True)
class _Reduction:
    """Adds up a batch's row set: first into cells, and then into slices, blocks and weeks."""

    scoring: Scoring
    batch: SeriesBatch
    attributes: BatchAttributes
    row_set: RowSet
    accumulators: Mapping[int, Accumulator]  # by arm; one that failed has none
    capacity: np.ndarray  # (series,)
    limits: LoadLimits
    tally: Tally

    def totals(self, chosen: np.ndarray, daily: bool) -> BatchTotals:
        """Return the totals of the series whose indices are `chosen`, with blocks of one day if `daily`."""
        scoring, batch, dates = self.scoring, self.batch, self.attributes.shared
        segments = self.row_set.segments.take(
            np.isin(self.row_set.segments.rows.series, chosen, kind="table")
        )
        schemes = [*scoring.block_schemes, *(BlockScheme(s.by, 1) for s in scoring.block_schemes if daily)]
        cells = cut_into_cells(segments, dates, dict.fromkeys(schemes), scoring.anchor)
        owner, samples = np.searchsorted(chosen, cells.samples.series), RowAttributes(dates, cells.samples)
        rules = [scoring.slicing.rule(name) for name in scoring.slicing.names]
        rules += map(month_rule, np.unique(dates.month_number[samples.index]).tolist())
        shared = [rule for rule in rules if rule.coarse and rule.shared]
        own = [rule for rule in rules if rule.coarse and not rule.shared]
        fine = [rule for rule in rules if not rule.coarse]
        holds = np.array([rule.select(samples) for rule in shared])
        holds = np.vstack([holds, self.attributes.select([rule.select for rule in own], cells.samples)])

        days = whole_days(cells.segments, cells.cell, batch, dates)
        whole, *by_slice = self._cell_sums(cells, days, fine)
        parts = [_slice_sums(scoring, cells, owner, shared + own, holds, whole)]
        for rule, sums in zip(fine, by_slice, strict=True):
            parts.append(_slice_sums(scoring, cells, owner, [rule], np.ones((1, len(owner)), bool), sums))
        sums = _side_by_side([part.whole for part in parts], axis=2)
        copies = find_copies(batch, cells, whole, scoring.levels)[:, chosen]
        origins, hashes = segments.rows.origin, hash_rows(batch, self.capacity, segments)
        horizon = (batch.grid.time(segments.stop - 1) - origins).max()
        arms, flexibility = len(scoring.arms), scoring.flexibility
        decided = decision_rows(cells.segments, batch, flexibility.notice)
        purchases = sum_purchases(
            batch, decided, self.accumulators, arms, self.limits, candidate_levels(flexibility)
        )
        overloads = count_overloads(
            batch, days, dates, self.accumulators, arms, self.limits, flexibility.warning_chance
        )
        related = np.array([each.meter.id in scoring.related for each in batch.series])
        errors = sum_errors_by_day(batch, segments, dates, self.accumulators, arms, self.capacity)
        return BatchTotals(
            series=tuple(batch.series[index].meter.id for index in chosen),
            capacity=self.capacity[chosen],
            limits=self.limits.take(chosen),
            span=Span(int(origins.min()), int(origins.max()), int(horizon)),
            row_hashes=[hashes[index] for index in chosen],
            slices=tuple(piece for part in parts for piece in part.slices),
            sums=sums,
            blocks={
                scheme: (np.unique(numbers), _side_by_side([part.blocks[scheme] for part in parts], axis=1))
                for scheme, numbers in cells.blocks.items()
            },
            weekly=_weekly(scoring, batch, cells, owner, whole),
            omitted=self.row_set.counts[ledger.OMITTED][:, chosen] * ~np.array(scoring.built_in)[:, None],
            copies=copies,
            purchases=replace(purchases, series=np.searchsorted(chosen, purchases.series)),
            overloads=Overloads(*(values[chosen] for values in vars(overloads).values())),
            medians=keep_medians(
                batch, cells.segments.take(related[cells.segments.rows.series]), self.accumulators, arms
            ),
            daily=errors,
            fans=tuple(self._fans(chosen, sums[:, :, 0], copies, errors)),
        )

    def _fans(
        self, chosen: np.ndarray, sums: np.ndarray, copies: np.ndarray, errors: DailyErrors
    ) -> Iterator[Fan]:
        """Yield the fans of those that enter the shortlist. `sums` is (arm, series, sum), over `chosen`."""
        scoring, segments, dates = self.scoring, self.row_set.segments, self.attributes.shared
        ran = np.isin(np.arange(len(copies)), list(self.accumulators))
        scores = own_scores(sums, self.capacity[chosen], scoring.arm_levels, scoring.levels)
        for place in scoring.shortlist.admit([self.batch.series[index].meter for index in chosen], scores):
            best = _best_arm(scoring, sums[:, place], ran & (~copies[:, place] | copies[ran, place].all()))
            own = segments.take(segments.rows.series == chosen[place])
            mean_error = partial(errors.mean_between, best, place)
            yield from pick_fans(
                self.batch,
                own,
                dates,
                self.accumulators,
                scoring.arms,
                best,
                scoring.levels,
                self.limits,
                mean_error,
            )

    def _cell_sums(self, cells: Cells, days: Days, fine: list[SliceRule]) -> np.ndarray:
        """Return (pass, arm, cell, sum) sums, from the store where it has them.

        The first pass is over every row. Each fine slice has its own, so that its totals do not depend on
        the slices beside it. An arm that failed has the count of rows, and NaN for every other sum.
        """
        scoring, accumulators = self.scoring, self.accumulators

        def select(rules: list[SliceRule], part: Pass) -> dict[str, Pass]:
            (segments, cell), found = part, {}
            if not rules:
                return {}
            masks = self.attributes.select([rule.select for rule in rules], segments.rows.joined())
            for rule, mask in zip(rules, masks, strict=True):
                picked = Segments.of(segments.rows).where(mask)
                found[rule.slice.name] = (
                    Segments(picked.rows, segments.piece[picked.piece]),
                    cell[picked.piece],
                )
            return found

        # Weather is slow to prepare, and a forecast's key covers it already, so its slices are selected only
        # in the weeks that are computed. Other slices are keyed by the rows that they pick.
        of_weather = [rule for rule in fine if rule.slice.family == "weather"]
        whole, names = (cells.segments, cells.cell), [ALL, *(rule.slice.name for rule in fine)]
        passes = {ALL: whole, **select([rule for rule in fine if rule not in of_weather], whole)}
        dates = self.attributes.shared
        settings = names, scoring.levels, dates.settings.timezone
        cache = WeekCache(
            self.batch, cells.samples.origin, list(passes.values()), self.limits.compared, settings
        )
        count, week = len(cells.samples), week_of(cells.samples.origin)
        begins_week = (np.diff(week, prepend=0) != 0) | (np.diff(cells.samples.series, prepend=-1) != 0)
        sums = np.zeros((len(names), len(scoring.arms), count, len(sum_names(scoring.levels))))
        by_arm = sums.transpose(1, 2, 0, 3)
        slots = [f"sums {digest(names, levels)[:8]}" for levels in scoring.arm_levels]
        stale = {arm: cache.load(each.source, slots[arm], by_arm[arm]) for arm, each in accumulators.items()}
        by_pass = [days]
        if (any_stale := np.any(list(stale.values()), axis=0)).any():
            chosen = any_stale[cells.cell]
            passes |= select(of_weather, (cells.segments.take(chosen), cells.cell[chosen]))
            by_pass += [whole_days(*passes[name], self.batch, dates) for name in names[1:]]
        for arm, wanted in stale.items():
            self.tally["computed", "weeks"] += int(begins_week[wanted].sum())
            self.tally["reused", "weeks"] += int(begins_week[~wanted].sum())
            if wanted.any():
                found = sums[:, arm] if wanted.all() else np.zeros_like(sums[:, arm, wanted], order="C")
                parts = [in_cells(passes[name], wanted) for name in names]
                accumulators[arm].add(parts, [own.in_cells(wanted) for own in by_pass], found)
                if not wanted.all():
                    sums[:, arm, wanted] = found
                cache.save(accumulators[arm].source, slots[arm], by_arm[arm], wanted)
        for arm in set(range(len(by_arm))) - set(accumulators):
            by_arm[arm], by_arm[arm, ..., 0] = np.nan, by_arm[min(accumulators), ..., 0]
        return sums


def _side_by_side(arrays: list[np.ndarray], axis: int) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _slice_sums(
    scoring: Scoring,
    cells: Cells,
    owner: np.ndarray,
    rules: list[SliceRule],
    holds: np.ndarray,
    sums: np.ndarray,
) -> _SliceSums:
    """Add (arm, cell, sum) sums into slices, whole and by block.

    `owner` is each cell's series, numbered from 0, and `holds` is a (slice, cell) mask.
    """
    from gridbench.kernels.pinball import add_rows

    cell, piece = np.divmod(np.flatnonzero(holds.T), len(holds))
    shape, target = (owner[-1] + 1, len(rules)), owner[cell] * len(rules) + piece
    whole = np.zeros((len(sums), *shape, sums.shape[-1]))
    for own, out in zip(sums, whole, strict=True):
        add_rows(own, cell, target, out.reshape(-1, sums.shape[-1]))
    levels = scoring.levels
    losses = [metric_named(name, levels).parts(sums, levels)[0] for name in scoring.block_metrics]
    values = np.ascontiguousarray(np.concatenate([sums[:1, :, 0], *losses]).T)
    blocks = {}
    for scheme, numbers in cells.blocks.items():
        present, block = np.unique(numbers, return_inverse=True)
        out = blocks[scheme] = np.zeros((*shape, len(present), values.shape[1]))
        add_rows(values, cell, target * len(present) + block[cell], out.reshape(-1, values.shape[1]))
    return _SliceSums([rule.slice for rule in rules], whole, blocks)


def _best_arm(scoring: Scoring, sums: np.ndarray, eligible: np.ndarray) -> int:
    """Return the best of the arms in an (arm,) mask, given their (arm, sum) sums."""
    metric, arms = ranking_metric(scoring.arm_levels, eligible)
    losses, _ = metric_named(metric or "score", scoring.levels).parts(sums[arms], scoring.levels)
    return arms[losses.argmin()]


def _weekly(
    scoring: Scoring, batch: SeriesBatch, cells: Cells, owner: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `BatchTotals.weekly` from (arm, cell, sum) sums. `owner` is each cell's series."""
    from gridbench.kernels.pinball import add_rows

    levels, rows = scoring.levels, sums[0, :, 0]
    # A cell with no readings a week earlier is taken to be as hard as the series' others.
    hardness = persistence_errors(batch, cells, WEEK)
    known = np.isfinite(hardness)
    usual = np.bincount(owner, np.nan_to_num(hardness) * rows) / np.bincount(owner, known * rows).clip(1)
    hardness = np.where(known, hardness, usual[owner])
    weeks, week = np.unique(week_of(cells.samples.origin), return_inverse=True)
    out = np.zeros((len(sums), len(usual), len(weeks), len(WEEKLY_SUMS)))
    for arm, own in enumerate(scoring.arm_levels):
        loss, _ = metric_named(own.main_metric, levels).parts(sums[arm], levels)
        coverage = metric_named(f"coverage_{main_band(own.scored) or 90}", levels).parts(sums[arm], levels)
        terms = np.stack([rows, loss, hardness * rows, *coverage], axis=1)
        add_rows(terms, np.arange(len(rows)), owner * len(weeks) + week, out[arm].reshape(-1, terms.shape[1]))
    return weeks, out
