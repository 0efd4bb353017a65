"""Turn records of any length into mean power on the study's grid."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from gridbench.engine.core.clock import Grid
from gridbench.engine.readers.parsing.schemas import SPAN


def average_readings(
    ends: np.ndarray, values: np.ndarray, spans: np.ndarray, grid: Grid, zeros_are_faults: bool
) -> tuple[int, np.ndarray]:
    """Average readings that each lie within one of `grid`'s periods. Return the first position, and means."""
    positions = grid.after(ends - 1)
    bins, shortest = positions - positions.min(), spans.min()
    weights = spans / shortest
    present = np.bincount(bins, weights)
    counted = np.bincount(bins, weights * (values != 0)) if zeros_are_faults else present
    return int(positions.min()), _means(
        np.bincount(bins, weights * values), counted, present, grid.step / shortest
    )


def average_records(
    ends: np.ndarray, values: np.ndarray, spans: np.ndarray, grid: Grid, zeros_are_faults: bool
) -> tuple[int, np.ndarray]:
    """Like `average_readings`, for records of any length, which are shared among periods by time."""
    first, last = grid.after(ends - spans), grid.after(ends - 1)
    counts = last - first + 1
    record = np.repeat(np.arange(len(ends)), counts)
    positions = first[record] + np.arange(len(record)) - (np.cumsum(counts) - counts)[record]
    stops = np.minimum(ends[record], grid.time(positions))
    shares = stops - np.maximum((ends - spans)[record], grid.time(positions - 1))
    return average_readings(stops, values[record], shares, grid, zeros_are_faults)


def _means(totals: np.ndarray, counted: np.ndarray, present: np.ndarray, whole: float) -> np.ndarray:
    """A period needs readings for half of its length. If they are all false zeros, it is one too."""
    power = totals / np.maximum(counted, 1)
    power[(counted < whole / 2) & ((counted > 0) | (present < whole / 2))] = np.nan
    return power


def average_forecasts(
    rows: Mapping[str, np.ndarray], grid: Grid, at_start: bool, is_energy: bool
) -> dict[str, np.ndarray]:
    """Join point forecasts or members of short periods into `grid`'s. One that lacks a part is NaN."""
    keys = [name for name in ("origin", "member") if name in rows]
    name, span = "value" if "value" in rows else "q0.5", pl.col(SPAN)
    value, ends = pl.col(name).cast(pl.Float64), rows["time"] + rows[SPAN] * at_start
    joined = (
        pl.DataFrame({each: rows[each] for each in (*keys, "time", name, SPAN)})
        .with_columns(pl.col(name).fill_null(np.nan), end=grid.time(grid.after(ends - 1)))
        .unique(maintain_order=True)
        .group_by(*keys, "end", maintain_order=True)
        .agg((value if is_energy else value * span / grid.step).sum(), span.sum())
        .with_columns(pl.when(span == grid.step).then(name), time=pl.col("end") - grid.step * at_start)
    )
    return {each: joined[each].to_numpy() for each in (*keys, "time", name)}
