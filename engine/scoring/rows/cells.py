"""Cells: groups of rows so fine that every block, lead band and month is made of whole ones.

No cell spans two series or two weeks of origins, and cells add up in order of origin. So totals come out the
same to the last bit whichever series and weeks were computed together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import HOUR
from gridbench.engine.scoring.blocks import BlockScheme, week_of
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.scoring.slices.built_in import LEAD_HOURS


@dataclass(frozen=True)
class Cells:
    """A row set cut into cells."""

    segments: Segments
    cell: np.ndarray  # (run,) the cell of each of the segments' runs
    samples: BatchRows  # one row of each cell, in the cells' order
    blocks: Mapping[BlockScheme, np.ndarray]  # (cell,) block numbers


def cut_into_cells(
    segments: Segments, periods: PeriodAttributes, schemes: Iterable[BlockScheme], anchor: int
) -> Cells:
    """Cut segments at every edge of a lead band, month or block, and number their cells by series and week.

    `periods` need only span the segments: nothing else about their series is used.
    """
    readings = periods.series.readings
    grid, schemes = readings.grid, tuple(schemes)
    period_starts = periods.times - grid.step
    by_time = np.array(
        [periods.month_number, *(s.block(period_starts, anchor) for s in schemes if s.by == "time")]
    )
    leads = np.array(LEAD_HOURS) * HOUR
    segments = segments.cut_at_leads(grid, leads).cut_at_changes(by_time, readings.start)

    origin, first = segments.rows.origin, segments.rows.first
    by_origin = [
        segments.rows.series,
        week_of(origin),
        *(s.block(origin, anchor) for s in schemes if s.by == "origin"),
    ]
    band = np.searchsorted(leads, grid.time(first) - origin)
    stretch = _count_changes(by_time)[first - readings.start]
    key = (_count_changes(np.array(by_origin)) * (len(leads) + 1) + band) * len(period_starts) + stretch
    _, heads, cell = np.unique(key, return_index=True, return_inverse=True)
    samples = segments.rows.recut(heads, first[heads], np.ones(len(heads), np.int64))
    instants = {"origin": samples.origin, "time": period_starts[samples.first - readings.start]}
    return Cells(
        segments, cell, samples, {scheme: scheme.block(instants[scheme.by], anchor) for scheme in schemes}
    )


def _count_changes(labels: np.ndarray) -> np.ndarray:
    """Return (item,) numbers that rise wherever any of the (kind, item) labels changes."""
    return np.concatenate(([0], np.cumsum((labels[:, 1:] != labels[:, :-1]).any(axis=0))))
