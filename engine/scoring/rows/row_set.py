"""One series' row set: the rows that every arm forecasts and that have a usable reading."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from gridbench.engine.core.clock import Grid, window
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.offers import OfferedRows
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.segments import Segments, overlay
from gridbench.engine.study.series import Series


@dataclass(frozen=True)
class RowSet:
    segments: Segments
    shift: np.ndarray  # (arm, piece) a row's index in the arm's arrays, less its position
    counts: Mapping[ledger.Entry, np.ndarray]  # (arm,) rows

    def narrowed(self, mask: np.ndarray) -> "RowSet":
        """Only the rows that mask (row,) picks."""
        arms, kept = len(self.shift), int(mask.sum())
        changed = {ledger.KEPT: np.full(arms, kept), ledger.OUTSIDE_SLICE: np.full(arms, len(mask) - kept)}
        return replace(self, segments=self.segments.where(mask), counts={**self.counts, **changed})


def within(segments: Segments, grid: Grid, limits: RowLimits) -> tuple[Segments, np.ndarray]:
    """The segments cut at the limits on leads, and which of them keep to the limits on leads and origins."""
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
    series: Series, capacity: float, offers: list[OfferedRows], limits: RowLimits, leading: np.ndarray
) -> RowSet:
    """leading: (arm,) bool. Rows that no leading arm offers are not on offer at all."""
    readings, arms = series.readings, len(offers)
    layers = overlay([offer.rows for offer in offers] + [offer.unusable for offer in offers])
    segments = layers.pieces.take(layers.holds[:arms][leading].any(axis=0))
    segments, inside = within(segments, readings.grid, limits)
    # 0: no reading; 1: a metering fault; 2: usable. The padding stands for all earlier and later times.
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
        (ledger.NO_READING, state == 0),
        (ledger.METERING_FAULT, state == 1),
        (ledger.NO_CAPACITY, np.full(len(length), not capacity > 0)),
    ):
        counts[entry] = offered @ (length * (remaining & lost))
        remaining &= ~lost
    length = length * remaining
    shared, others_give = given.all(axis=0), given.sum(axis=0) > given
    counts[ledger.UNUSABLE] = unusable @ length
    counts[ledger.ANOTHER_LACKS] = given @ (length * ~shared)
    counts[ledger.KEPT] = given @ (length * shared)
    counts[ledger.NOT_FORECAST] = (others_give & ~offered) @ length
    counts[ledger.COST] = (others_give & ~given) @ length
    counts[ledger.OTHERS_GIVE] = others_give @ length
    for arm, offer in enumerate(offers):
        for reason, rows in offer.left_out.items():
            counts.setdefault(ledger.Entry("lost", reason), np.zeros(arms, np.int64))[arm] += rows
            counts[ledger.OFFERED][arm] += rows
    return RowSet(segments.take(remaining & shared), layers.shift[:arms], counts)


def hash_rows(series: Series, capacity: float, segments: Segments) -> bytes:
    """Of the keys, the actuals and the capacity."""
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
