"""One pass over an arm's quantiles, from segments of the row set to float64 sums by cell."""

from functools import cache

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.metrics import (
    FORMULAS,
    MEAN_PINBALL,
    MEDIAN_SUMS,
    Levels,
    bands_of,
    kernel_sum_names,
    sum_names,
)
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments, locate
from gridbench.engine.scoring.series.source import ForecastSource


class Accumulator:
    """Adds up one arm's losses on a batch of series.

    `shift` is (piece,): a row's index in the source's rows, less its position. `levels` are the run's,
    and name the sums. `limits` is (series,), in each one's unit, or NaN.
    """

    def __init__(
        self,
        batch: SeriesBatch,
        source: ForecastSource,
        shift: np.ndarray,
        arm_levels: ArmLevels,
        levels: Levels,
        limits: np.ndarray,
    ) -> None:
        self.source, self.arm_levels = source, arm_levels
        self._batch, self._shift, self._levels, self._limits = batch, shift, levels, limits
        self._flat_bands_count = np.array([each.meter.kind != "generator" for each in batch.series])

    def sums(self, passes: list[tuple[Segments, np.ndarray]], cells: int) -> np.ndarray:
        """Return (pass, cell, sum) sums. A pass is some segments, and the (run,) cell of each.

        The first pass must hold the origins of all the others.
        """
        from gridbench.kernels.pinball import add_rows

        forecast, flags, shift = self._located(passes[0][0])
        assert forecast.quantiles is not None
        names, scored, given = sum_names(self._levels), self.arm_levels.scored, self.arm_levels.given
        out = np.zeros((len(passes), cells, len(names)))
        unfilled = np.ones(len(names), bool)
        # The arm's own levels come last, so that their sums replace those that depend on the set of levels.
        for levels in dict.fromkeys([given, scored or given]):
            chosen = slice(None) if levels == given else [given.index(level) for level in levels]
            quantiles = forecast.quantiles[chosen]
            written, places = _places(levels, self._levels)
            in_place = levels == given == self._levels  # the kernel's sums then come first, in its order
            for sums, (segments, cell) in zip(out, passes, strict=True):
                found = sums if in_place else np.zeros((cells, len(kernel_sum_names(levels))))
                self._add(quantiles, flags, levels, segments, shift, cell, found)
                if not in_place:
                    sums[:, places] = found[:, written]
            unfilled[places] = False
        unfilled[[names.index(name) for formula in FORMULAS for name in formula.names]] = False
        out[..., unfilled] = np.nan
        self._average_levels(out)

        for formula in FORMULAS:
            if forecast.members is not None or not formula.needs_members:
                places, rows = (
                    np.array([names.index(name) for name in formula.names]),
                    BatchRows.of(forecast.rows),
                )
                actual = self._batch.power[
                    self._batch.index(rows.series.repeat(rows.length), rows.positions())
                ]
                values = np.ascontiguousarray(formula.of_rows(forecast, actual).T, np.float64)
                for sums, (segments, cell) in zip(out, passes, strict=True):
                    added = np.zeros((cells, len(places)))
                    add_rows(values, _indices(segments, shift), np.repeat(cell, segments.rows.length), added)
                    sums[:, places] = added
        return out

    def quantiles(self, segments: Segments) -> np.ndarray:
        """Return the (level, row) quantiles of some rows, at the levels that the arm gives."""
        forecast, _, shift = self._located(segments)
        assert forecast.quantiles is not None
        return forecast.quantiles[:, _indices(segments, shift)]

    def _located(self, segments: Segments) -> tuple[Forecast, np.ndarray, np.ndarray]:
        """Return a forecast that holds the segments, its flags, and the (piece,) shifts into it."""
        forecast, flags = self.source.forecast(segments.rows.origin)
        if forecast.rows is self.source.rows:
            return forecast, flags, self._shift
        shift = np.zeros_like(self._shift)
        shift[segments.piece] = locate(segments.rows, forecast.rows)
        return forecast, flags, shift

    def _add(
        self,
        quantiles: np.ndarray,
        flags: np.ndarray,
        levels: Levels,
        segments: Segments,
        shift: np.ndarray,
        cell: np.ndarray,
        out: np.ndarray,
    ) -> None:
        from gridbench.kernels.pinball import add_quantile_sums

        rows = segments.rows
        starts = [rows.first + shift[segments.piece], rows.first + self._batch.shift[rows.series]]
        add_quantile_sums(
            quantiles,
            flags,
            self._batch.power,
            np.stack([*starts, rows.length, cell, rows.series], 1),
            np.array(levels),
            np.array(list(bands_of(levels).values()), np.int64).reshape(-1, 2),
            self._limits,
            self._flat_bands_count,
            out,
        )

    def _average_levels(self, sums: np.ndarray) -> None:
        """Fill in the (..., sum) sums that are means over the arm's own levels."""
        place, scored = sum_names(self._levels).index, self.arm_levels.scored
        sums[..., place("threshold_loss")] *= 2 / len(scored) if scored else np.nan
        losses = np.moveaxis(sums, -1, 0)[[place(f"loss_{level:g}") for level in scored]]
        for name, weights in MEAN_PINBALL.items() if scored else ():
            sums[..., place(name)] = sum(map(np.multiply, weights(scored), losses))


def _indices(segments: Segments, shift: np.ndarray) -> np.ndarray:
    """Return (row,) where the segments' rows lie in a forecast's arrays."""
    rows = segments.rows
    return Rows(rows.origin, rows.first + shift[segments.piece], rows.length).positions()


@cache
def _places(levels: Levels, run_levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the sums that the kernel fills at `levels`, and their indices in the run's."""
    names, unfilled = kernel_sum_names(levels), () if 0.5 in levels else MEDIAN_SUMS
    written = [index for index, name in enumerate(names) if name not in unfilled]
    return np.array(written), np.array([sum_names(run_levels).index(names[index]) for index in written])
