"""Adds up the error of each period's latest forecast by local day, while the forecasts are in memory."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from gridbench.engine.scoring.daily_errors import DailyErrors
from gridbench.engine.scoring.levels import middle_level
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.decision_rows import decision_rows
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.weeks import WeekCache
from gridbench.engine.scoring.slices.attributes import PeriodAttributes


def sum_errors_by_day(
    batch: SeriesBatch,
    segments: Segments,
    dates: PeriodAttributes,
    accumulators: Mapping[int, Accumulator],
    arms: int,
    capacity: np.ndarray,
) -> DailyErrors:
    """Return the errors of the series that `segments` hold. `capacity` covers every series of the batch."""
    local_days, start = dates.local.day, dates.series.readings.start
    segments = decision_rows(segments, batch, notice=1).cut_at_changes(local_days, start)
    rows, last_days = segments.rows, np.full(len(batch), local_days[0])
    # The days after the last origin's first have only its longer leads, and would seem worse than the rest.
    heads = np.append(True, (np.diff(rows.origin) != 0) | (np.diff(rows.series) != 0))
    np.maximum.at(last_days, rows.series[heads], local_days[rows.first[heads] - start])
    segments = segments.take(local_days[rows.first - start] <= last_days[rows.series])

    rows = segments.rows
    weeks = WeekCache(batch, rows.origin, [(segments, np.arange(len(rows.origin)))], np.empty(0), None)
    days, day = np.unique(local_days[rows.first - start], return_inverse=True)
    present, owner = np.unique(rows.series, return_inverse=True)
    actual = batch.power[rows.positions() + batch.shift[rows.series].repeat(rows.length)]

    def by_day(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner * len(days) + day, values, len(present) * len(days)).reshape(-1, len(days))

    def run_errors(accumulator: Accumulator, stale: np.ndarray) -> np.ndarray:
        wanted = segments.take(stale)
        at = accumulator.locate(wanted, wanted.piece)
        median = at.quantiles[middle_level(accumulator.arm_levels.given)][at.indices]
        misses = np.abs(median - actual[stale.repeat(rows.length)])
        return np.add.reduceat(misses, wanted.rows.offsets[:-1])[:, None]

    errors = np.full((arms, len(present), len(days)), np.nan, np.float32)
    for arm, accumulator in accumulators.items():
        sums = np.zeros((len(rows.origin), 1))
        weeks.fill(accumulator, "daily errors", sums, partial(run_errors, accumulator))
        errors[arm] = by_day(sums[:, 0]) * (100 / capacity[present, None])
    return DailyErrors(days, errors, by_day(rows.length).astype(np.float32))
