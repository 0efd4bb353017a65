"""The whole local days that each origin forecasts, over which peaks and warnings are judged."""

from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import HOUR
from gridbench.engine.scoring.daily_metrics import DaySummary
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.slices.attributes import PeriodAttributes

# Of a day's periods, which must be scored for it to count. Less would let a gap hide the peak, and more would
# lose the short day of a clock change, and files whose days are an hour or two off the study's.
WHOLE_SHARE = 0.9
FEWEST_PERIODS = 4  # in a day, for it to have a shape


@dataclass(frozen=True)
class Days:
    """Each is one series' local day, as forecast from one origin. They are in the order of the row set."""

    segments: Segments
    day: np.ndarray  # (run,) the day of each of the segments' runs
    heads: BatchRows  # each day's first run
    date: np.ndarray  # (day,) local days since 1970
    cell: np.ndarray  # (day,) the cell of its first row
    periods: np.ndarray  # (day,) how many of its rows are scored
    actual: DaySummary

    def __len__(self) -> int:
        return len(self.date)

    def take(self, chosen: np.ndarray) -> "Days":
        """Return the days that a (day,) mask picks."""
        if chosen.all():
            return self
        runs = chosen[self.day]
        return Days(
            self.segments.take(runs),
            (np.cumsum(chosen) - 1)[self.day[runs]],
            self.heads.take(chosen),
            self.date[chosen],
            self.cell[chosen],
            self.periods[chosen],
            DaySummary(*(values[chosen] for values in self.actual)),
        )

    def in_cells(self, cells: np.ndarray) -> "Days":
        """Return the days that add to the cells in a (cell,) mask, with those numbered from 0."""
        days = self.take(cells[self.cell])
        return replace(days, cell=(np.cumsum(cells) - 1)[days.cell])


def whole_days(segments: Segments, cell: np.ndarray, batch: SeriesBatch, dates: PeriodAttributes) -> Days:
    """Find the days that some segments nearly fill. `cell` is (run,), and `dates` need only span them."""
    start, grid, fewest = dates.series.readings.start, batch.grid, WHOLE_SHARE * batch.grid.per_day
    cut = Segments.of(segments.rows).cut_at_changes(dates.local.day, start)
    rows, date = cut.rows, dates.local.day[cut.rows.first - start]
    begins = np.ones(len(date), bool)
    begins[1:] = (date[1:] != date[:-1]) | (rows.origin[1:] != rows.origin[:-1])
    begins[1:] |= rows.series[1:] != rows.series[:-1]
    heads = np.flatnonzero(begins)
    periods = np.add.reduceat(rows.length, heads)
    whole = (periods >= fewest) & (grid.per_day >= FEWEST_PERIODS)
    runs = np.flatnonzero(whole[np.cumsum(begins) - 1])
    kept, day, heads = rows.take(runs), np.cumsum(begins[runs]) - 1, heads[whole]
    spans = np.stack([kept.first + batch.shift[kept.series], kept.first, kept.length, day], axis=1)
    return Days(
        Segments(kept, segments.piece[cut.piece[runs]]),
        day,
        rows.take(heads),
        date[heads],
        cell[cut.piece[heads]],
        periods[whole],
        DaySummary.of(batch.power, spans, periods[whole], grid.step / HOUR),
    )
