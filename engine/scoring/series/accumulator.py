"""One pass over an arm's quantiles, from segments of the row set to float64 sums by cell."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.daily_metrics import DAILY_METRICS, DayForecasts, DaySummary
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.limits import LoadLimits
from gridbench.engine.scoring.metrics import (
    DAYS,
    FORMULAS,
    LIMIT_ENDINGS,
    LIMIT_SUMS,
    MEAN_PINBALL,
    MEDIAN_SUMS,
    Levels,
    bands_of,
    kernel_sum_names,
    sum_names,
)
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.days import Days
from gridbench.engine.scoring.rows.segments import Segments, locate
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.slices.attributes import PeriodAttributes


class Located(NamedTuple):
    """Where some runs of the row set lie in an arm's forecast, in the form that the kernels take."""

    forecast: Forecast
    quantiles: np.ndarray  # (level, row) at the levels that the arm gives
    flags: np.ndarray  # (row,)
    runs: np.ndarray  # (run, 5) the first row, first index of the readings, length, place to add to, series
    limits: np.ndarray  # (kind, run)
    signs: np.ndarray  # (kind, run)

    @property
    def indices(self) -> np.ndarray:
        """(row,) where each row of the runs lies in the forecast's arrays."""
        return Rows(self.runs[:, 0], self.runs[:, 0], self.runs[:, 2]).positions()


class Accumulator:
    """Adds up one arm's losses on a batch of series.

    `shift` is (piece,): a row's index in the source's rows, less its position. `levels` are the run's,
    and name the sums. `dates` need only span the batch. A run takes the limits of the month it begins in.
    """

    def __init__(
        self,
        batch: SeriesBatch,
        source: ForecastSource,
        shift: np.ndarray,
        arm_levels: ArmLevels,
        levels: Levels,
        limits: LoadLimits,
        dates: PeriodAttributes,
    ) -> None:
        self.source, self.arm_levels = source, arm_levels
        self._batch, self._shift, self._levels = batch, shift, levels
        self._limits, self._dates = limits, dates
        self._flat_bands_count = np.array([each.meter.kind != "generator" for each in batch.series])

    def add(self, passes: list[tuple[Segments, np.ndarray]], days: Sequence[Days], out: np.ndarray) -> None:
        """Fill `out` (pass, cell, sum), which holds zeros. A pass is some segments, and each one's cell.

        The first pass must hold the origins of all the others. `days` holds the whole days of each pass.
        """
        names, given = sum_names(self._levels), self.arm_levels.given
        located = [self.locate(*each) for each in passes]
        written, places = _places(given, self._levels)
        for sums, at in zip(out, located, strict=True):
            self._add_quantile_sums(at, written, places, sums)
            self._add_limit_sums(at, sums)
        unfilled = np.arange(len(names)) < names.index(FORMULAS[0].names[0])
        unfilled[places] = False
        out[..., unfilled] = np.nan
        self._average_levels(out)
        self._add_formulas(located, out)
        for sums, own in zip(out, days, strict=False):
            if len(own):
                self._add_days(own, sums)

    def quantiles(self, segments: Segments) -> np.ndarray:
        """Return the (level, row) quantiles of some rows, at the levels that the arm gives."""
        at = self.locate(segments, segments.piece)
        return at.quantiles[:, at.indices]

    def locate(self, segments: Segments, places: np.ndarray) -> Located:
        """Find the segments in a forecast that holds them. `places` is (run,), for kernels to add to."""
        rows, dates = segments.rows, self._dates
        forecast, flags = self.source.forecast(rows.origin)
        assert forecast.quantiles is not None
        is_whole = forecast.rows is self.source.rows or not len(rows.origin)
        shift = self._shift[segments.piece] if is_whole else locate(rows, forecast.rows)
        starts = [rows.first + shift, rows.first + self._batch.shift[rows.series]]
        runs = np.stack([*starts, rows.length, places, rows.series], axis=1)
        months = dates.local.month[rows.first - dates.series.readings.start]
        return Located(forecast, forecast.quantiles, flags, runs, *self._limits.at(rows.series, months))

    def at_own_levels(self, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the quantiles and levels that are the arm's own, from all that it gives."""
        given, own = self.arm_levels.given, self.arm_levels.own
        return quantiles if own == given else quantiles[[given.index(at) for at in own]], np.array(own)

    def day_forecasts(self, days: Days, at: Located) -> DayForecasts:
        """Return the forecasts of some days, given where their segments lie."""
        given, median = self.arm_levels.given, DaySummary(*np.full((5, len(days)), np.nan))
        if 0.5 in given:
            rows = days.segments.rows
            runs = np.stack([at.runs[:, 0], rows.first, rows.length, days.day], axis=1)
            median = DaySummary.of(
                at.quantiles[given.index(0.5)], runs, days.periods, self._batch.grid.step / HOUR
            )
        return DayForecasts(median, days.actual, days.periods, at.forecast, self._batch.power, at.runs)

    def _add_quantile_sums(
        self, at: Located, written: np.ndarray, places: np.ndarray, sums: np.ndarray
    ) -> None:
        from gridbench.kernels.pinball import add_quantile_sums

        given = self.arm_levels.given
        in_place = given == self._levels  # the kernel's sums then come first, in its order
        found = sums if in_place else np.zeros((len(sums), len(kernel_sum_names(given))))
        bands = np.array(list(bands_of(given).values()), np.int64).reshape(-1, 2)
        add_quantile_sums(
            at.quantiles,
            at.flags,
            self._batch.power,
            at.runs,
            np.array(given),
            bands,
            self._flat_bands_count,
            found,
        )
        if not in_place:
            sums[:, places] = found[:, written]

    def _add_limit_sums(self, at: Located, sums: np.ndarray) -> None:
        from gridbench.kernels.internal.decisions import add_limit_sums

        (quantiles, levels), power = self.at_own_levels(at.quantiles), self._batch.power
        for kind, ending in LIMIT_ENDINGS.items():
            if np.isfinite(at.limits[kind]).any():
                first = sum_names(self._levels).index(LIMIT_SUMS[0] + ending)
                own = np.zeros((len(sums), len(LIMIT_SUMS)))
                add_limit_sums(
                    quantiles,
                    at.flags,
                    power,
                    at.runs,
                    at.limits[kind],
                    at.signs[kind],
                    levels,
                    own,
                    np.empty(0),
                )
                sums[:, first : first + len(LIMIT_SUMS)] = own

    def _add_formulas(self, located: list[Located], out: np.ndarray) -> None:
        from gridbench.kernels.pinball import add_rows

        forecast, names = located[0].forecast, sum_names(self._levels)
        for formula in FORMULAS:
            if forecast.members is not None or not formula.needs_members:
                rows = BatchRows.of(forecast.rows)
                actual = self._batch.power[
                    self._batch.index(rows.series.repeat(rows.length), rows.positions())
                ]
                values = np.ascontiguousarray(formula.of_rows(forecast, actual).T, np.float64)
                for sums, at in zip(out, located, strict=True):
                    added = np.zeros((len(sums), len(formula.names)))
                    add_rows(values, at.indices, np.repeat(at.runs[:, 3], at.runs[:, 2]), added)
                    sums[:, [names.index(name) for name in formula.names]] = added

    def _add_days(self, days: Days, sums: np.ndarray) -> None:
        """Add each day's metrics to the cell of its first row."""
        forecasts = self.day_forecasts(days, self.locate(days.segments, days.day))
        place = sum_names(self._levels).index
        sums[:, place(DAYS)] = np.bincount(days.cell, minlength=len(sums))
        for name, metric in DAILY_METRICS.items():
            if forecasts.has_members or not metric.needs_members:
                sums[:, place(name)] = np.bincount(days.cell, metric.of_days(forecasts), len(sums))
            else:
                sums[days.cell, place(name)] = np.nan

    def _average_levels(self, sums: np.ndarray) -> None:
        """Fill in the (..., sum) sums that are means over the arm's own levels."""
        place, scored = sum_names(self._levels).index, self.arm_levels.scored
        for ending in LIMIT_ENDINGS.values():
            sums[..., place(f"threshold_loss{ending}")] *= 2 / len(scored) if scored else np.nan
        losses = np.moveaxis(sums, -1, 0)[[place(f"loss_{level:g}") for level in scored]]
        for name, weights in MEAN_PINBALL.items() if scored else ():
            sums[..., place(name)] = sum(map(np.multiply, weights(scored), losses))


@cache
def _places(levels: Levels, run_levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the sums that the kernel fills at `levels`, and their indices in the run's."""
    names, unfilled = kernel_sum_names(levels), () if 0.5 in levels else MEDIAN_SUMS
    written = [index for index, name in enumerate(names) if name not in unfilled]
    return np.array(written), np.array([sum_names(run_levels).index(names[index]) for index in written])
