"""The row set of a batch of series: the rows that every arm forecasts and that have a usable reading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import xxhash

from gridbench.engine.core.clock import Grid, in_cycle
from gridbench.engine.core.rows import Rows
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.omissions import count_omitted, reach_of
from gridbench.engine.scoring.rows.segments import Segments, overlay

_NO_READING, _FAULT = 0, 1  # the states of a period; 2 is a usable reading


class OfferedRows(Protocol):
    """What the row set needs to know of one arm's forecast."""

    rows: Rows
    unusable: Rows  # those with a quantile that is not finite
    left_out: Mapping[str, int | np.ndarray]  # (series,) rows that have no key, by reason


@dataclass(frozen=True)
class RowSet:
    segments: Segments
    shift: np.ndarray  # (arm, piece) a row's index in the arm's arrays, less its position
    counts: ledger.Counts
    reach: np.ndarray  # (arm, series, field), as from `reach_of`

    def narrowed(self, mask: np.ndarray) -> "RowSet":
        """Return only the rows that a (row,) mask picks, and count the others as lost."""
        segments = self.segments.where(mask)
        kept = self.counts[ledger.KEPT]
        kept = kept.clip(max=segments.rows.totals(segments.rows.length, kept.shape[1]))
        changed = {ledger.KEPT: kept, ledger.OUTSIDE_SLICE: self.counts[ledger.KEPT] - kept}
        return replace(self, segments=segments, counts={**self.counts, **changed})


def within(segments: Segments, grid: Grid, limits: RowLimits) -> tuple[Segments, np.ndarray]:
    """Cut the segments at the limits on leads. Returns them, and the (run,) mask of those within limits."""
    if limits.leads:
        segments = segments.cut_at_leads(grid, np.array(limits.leads))
    origin = segments.rows.origin
    inside = origins_within(origin, limits)
    if limits.leads:
        lead = grid.time(segments.rows.first) - origin
        inside &= (lead > limits.leads[0]) & (lead <= limits.leads[1])
    return segments, inside


def origins_within(origins: np.ndarray, limits: RowLimits) -> np.ndarray:
    inside = np.full(len(origins), limits.origins is None)
    for first, stop in limits.origins or ():
        inside |= (origins >= first) & (origins < stop)
    return inside & in_cycle(origins, limits.cycle) if limits.cycle else inside


def find_row_set(
    batch: SeriesBatch,
    capacity: np.ndarray,
    offers: Sequence[OfferedRows],
    limits: RowLimits,
    leading: np.ndarray,
    failed: np.ndarray,
) -> RowSet:
    """Intersect the arms' rows with each other and with the readings, and account for every row lost.

    `capacity` is (series,), and `leading` and `failed` are (arm,) masks. Rows that no leading arm has are
    ignored. An arm that failed takes no part in the intersection, so it costs the others nothing.
    """
    arms = len(offers)
    layers = overlay([offer.rows for offer in offers] + [offer.unusable for offer in offers])
    segments = layers.pieces.take(layers.holds[:arms][leading].any(axis=0))
    segments, inside = within(segments, batch.grid, limits)
    state = np.isfinite(batch.power).view(np.int8) + np.isfinite(batch.usable).view(np.int8)
    finer = Segments.of(segments.rows).cut_after(*batch.changes(state))
    segments, inside = Segments(finer.rows, segments.piece[finer.piece]), inside[finer.piece]
    rows = segments.rows
    state = state[batch.index(rows.series, rows.first)]

    def count(chosen: np.ndarray) -> np.ndarray:
        """Return (arm, series) the rows in an (arm, run) mask."""
        if not chosen.any():
            return np.zeros((arms, len(batch)), np.int64)
        return rows.totals(chosen * rows.length, len(batch))

    offered, unusable = np.split(layers.holds.take(segments.piece, axis=1), 2)
    given = offered & ~unusable
    counts = {ledger.OFFERED: count(offered)}
    remaining = np.ones(len(inside), bool)
    for entry, lost in (
        (ledger.OUTSIDE_LIMITS, ~inside),
        (ledger.NO_READING, state == _NO_READING),
        (ledger.METERING_FAULT, state == _FAULT),
        (ledger.NO_CAPACITY, ~(capacity > 0)[rows.series]),
    ):
        counts[entry] = count(offered & (remaining & lost))
        remaining &= ~lost
    shared = given[~failed].all(axis=0) & given.any(axis=0)
    lacking = given.any(axis=0) & ~given & remaining
    counts[ledger.UNUSABLE] = count(unusable & remaining)
    counts[ledger.ANOTHER_LACKS] = count(given & (remaining & ~shared))
    counts[ledger.KEPT] = count(given & (remaining & shared))
    counts[ledger.NOT_FORECAST] = count(lacking & ~offered)
    for arm, offer in enumerate(offers):
        for reason, left_out in offer.left_out.items():
            entry = ledger.Entry("lost", reason)
            counts.setdefault(entry, np.zeros((arms, len(batch)), np.int64))[arm] += left_out
            counts[ledger.OFFERED][arm] += left_out

    # Most arms of a run give the same rows, and are examined once.
    until = max((stop for _, stop in limits.origins or ()), default=None)
    examined: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
    keys = [own.tobytes() + blank.tobytes() for own, blank in zip(given & inside, unusable, strict=True)]
    for key, own, holes, blank in zip(keys, given & inside, lacking, unusable, strict=True):
        if key not in examined:
            runs = segments.take(own).rows
            omitted = count_omitted(runs, rows.take(holes), blank[holes], batch.grid, len(batch))
            examined[key] = omitted, reach_of(runs, batch, until)
    omissions, reach = zip(*(examined[key] for key in keys), strict=True)
    counts[ledger.OMITTED] = np.array(omissions)
    return RowSet(segments.take(remaining & shared), layers.shift[:arms], counts, np.array(reach))


def hash_rows(batch: SeriesBatch, capacity: np.ndarray, segments: Segments) -> list[bytes]:
    """Return for each series a hash of its rows' keys, their actuals and its capacity."""
    rows, grid = segments.rows.joined(), batch.grid
    # The spans of readings that some run covers. Starts and stops need not stay paired to find them.
    starts = rows.first + batch.shift[rows.series]
    starts, stops = np.sort(starts), np.sort(starts + rows.length)
    apart = starts[1:] > stops[:-1]
    spans = np.stack([starts[np.append(True, apart)], stops[np.append(apart, True)]], axis=1).ravel()
    lengths = np.diff(spans, prepend=0, append=len(batch.power))
    actuals = batch.power[np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)]
    actuals += 0.0  # turns −0 into 0
    before = np.append(0, np.cumsum(lengths[1::2]))
    cuts = [*before[np.searchsorted(spans[::2], batch.start + batch.shift)].tolist(), len(actuals)]
    bounds, hashes = rows.bounds(len(batch)).tolist(), []
    for index, (series, size) in enumerate(zip(batch.series, capacity.tolist(), strict=True)):
        digest = xxhash.xxh3_128(repr((series.meter.id, int(grid.step), int(grid.phase), size)).encode())
        for part in (rows.origin, rows.first, rows.length):
            digest.update(part[bounds[index] : bounds[index + 1]].tobytes())
        digest.update(actuals[cuts[index] : cuts[index + 1]].data)
        hashes.append(digest.digest())
    return hashes
