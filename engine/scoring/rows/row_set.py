"""One series' row set: the rows that every arm forecasts and that have a usable reading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import xxhash

from gridbench.engine.core.clock import Grid, window
from gridbench.engine.core.rows import Rows
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.omissions import Reach, count_omitted, reach_of
from gridbench.engine.scoring.rows.segments import Segments, overlay
from gridbench.engine.study.series import Series

_NO_READING, _FAULT = 0, 1  # the states of a period; 2 is a usable reading


class OfferedRows(Protocol):
    """What the row set needs to know of one arm's forecast."""

    rows: Rows
    unusable: Rows  # those with a quantile that is not finite
    left_out: Mapping[str, int]  # rows that have no key, by reason


@dataclass(frozen=True)
class RowSet:
    segments: Segments
    shift: np.ndarray  # (arm, piece) a row's index in the arm's arrays, less its position
    counts: ledger.Counts
    reach: tuple[Reach | None, ...]  # by arm

    def narrowed(self, mask: np.ndarray) -> "RowSet":
        """Return only the rows that a (row,) mask picks, and count the others as lost."""
        kept = self.counts[ledger.KEPT].clip(max=mask.sum())
        changed = {ledger.KEPT: kept, ledger.OUTSIDE_SLICE: self.counts[ledger.KEPT] - kept}
        return replace(self, segments=self.segments.where(mask), counts={**self.counts, **changed})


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
    return inside


def find_row_set(
    series: Series,
    capacity: float,
    offers: Sequence[OfferedRows],
    limits: RowLimits,
    leading: np.ndarray,
    failed: np.ndarray,
) -> RowSet:
    """Intersect the arms' rows with each other and with the readings, and account for every row lost.

    `leading` and `failed` are (arm,) masks. Rows that no leading arm has are ignored. An arm that failed on
    the series takes no part in the intersection, so it costs the others nothing.
    """
    readings, arms = series.readings, len(offers)
    layers = overlay([offer.rows for offer in offers] + [offer.unusable for offer in offers])
    segments = layers.pieces.take(layers.holds[:arms][leading].any(axis=0))
    segments, inside = within(segments, readings.grid, limits)
    # The padding stands for all times before and after the readings.
    state = np.pad(np.isfinite(readings.power).astype(np.int8) + np.isfinite(series.usable), 1)
    finer = Segments.of(segments.rows).cut_at_changes(state, readings.start - 1)
    segments, inside = Segments(finer.rows, segments.piece[finer.piece]), inside[finer.piece]
    state = state[(segments.rows.first - readings.start + 1).clip(0, len(state) - 1)]

    offered, unusable = layers.holds[:arms, segments.piece], layers.holds[arms:, segments.piece]
    given = offered & ~unusable
    length = segments.rows.length
    counts = {ledger.OFFERED: offered @ length}
    remaining = np.ones(len(length), bool)
    for entry, lost in (
        (ledger.OUTSIDE_LIMITS, ~inside),
        (ledger.NO_READING, state == _NO_READING),
        (ledger.METERING_FAULT, state == _FAULT),
        (ledger.NO_CAPACITY, np.full(len(length), not capacity > 0)),
    ):
        counts[entry] = offered @ (length * (remaining & lost))
        remaining &= ~lost
    length = length * remaining
    shared = given[~failed].all(axis=0) & given.any(axis=0)
    lacking = given.any(axis=0) & ~given & remaining
    counts[ledger.UNUSABLE] = unusable @ length
    counts[ledger.ANOTHER_LACKS] = given @ (length * ~shared)
    counts[ledger.KEPT] = given @ (length * shared)
    counts[ledger.NOT_FORECAST] = (lacking & ~offered) @ length
    for arm, offer in enumerate(offers):
        for reason, rows in offer.left_out.items():
            counts.setdefault(ledger.Entry("lost", reason), np.zeros(arms, np.int64))[arm] += rows
            counts[ledger.OFFERED][arm] += rows

    # Most arms of a run give the same rows, and are examined once.
    until = max((stop for _, stop in limits.origins or ()), default=None)
    examined: dict[bytes, tuple[int, Reach | None]] = {}
    for own, holes in zip(given & inside, lacking, strict=True):
        if own.tobytes() not in examined:
            runs = segments.take(own).rows
            omitted = count_omitted(runs, segments.take(holes).rows, readings.grid)
            examined[own.tobytes()] = omitted, reach_of(runs, series, until)
    omissions, reach = zip(*(examined[own.tobytes()] for own in given & inside), strict=True)
    counts[ledger.OMITTED] = np.array(omissions)
    return RowSet(segments.take(remaining & shared), layers.shift[:arms], counts, reach)


def hash_rows(series: Series, capacity: float, segments: Segments) -> bytes:
    """Return a hash of the rows' keys, their actuals and the capacity."""
    rows, readings = segments.joined(), series.readings
    start, stop = int(rows.first.min()), int(segments.stop.max())
    opened = np.bincount(rows.first - start, minlength=stop - start + 1)
    closed = np.bincount(rows.first + rows.length - start, minlength=stop - start + 1)
    actuals = window(readings.power, readings.start, start, stop)[np.cumsum(opened - closed)[:-1] > 0]
    grid = readings.grid
    digest = xxhash.xxh3_128(
        repr((series.meter.id, int(grid.step), int(grid.phase), float(capacity))).encode()
    )
    for part in (rows.origin, rows.first, rows.length, actuals + 0.0):  # adding 0 turns −0 into 0
        digest.update(part.tobytes())
    return digest.digest()
