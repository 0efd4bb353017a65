"""The errors of persistence forecasts, which measure how hard rows are from the readings alone.

They expose an arm that copies the actuals, and let the alarms tell a hard season from a worse arm.
"""

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.scoring.metrics import Levels, sum_names
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.cells import Cells

# An error under this share of the best persistence forecast's is taken for a copy. Raising it catches
# noisier copies, and risks accusing a very good forecast of the next period.
COPY_ERROR = 0.07
COPY_BIAS = 0.25  # the same for a constant error on top, as from a slightly different scale
COPY_SHARE = 0.05  # of a series' rows that must look copied; lower catches shorter leaks, and more flukes
_FEWEST_ROWS = 24  # in a cell, for a tiny error not to be luck


def persistence_errors(batch: SeriesBatch, cells: Cells, lag: int) -> np.ndarray:
    """Return (cell,) the mean absolute change of the readings over `lag` µs, or NaN where it is unknown."""
    from gridbench.kernels.pinball import add_changes

    rows, back = cells.segments.rows, max(lag // batch.grid.step, 1)
    first = np.maximum(rows.first, batch.start[rows.series] + back)
    spans = np.stack([first + batch.shift[rows.series], (cells.segments.stop - first).clip(0), cells.cell], 1)
    out = np.zeros((len(cells.samples), 2))
    add_changes(batch.usable, spans, back, out)
    with np.errstate(invalid="ignore"):
        return out[:, 0] / out[:, 1]


def find_copies(batch: SeriesBatch, cells: Cells, sums: np.ndarray, levels: Levels) -> np.ndarray:
    """Return the (arm, series) mask of those too close to the actuals to be forecasts.

    `sums` is (arm, cell, sum). A series that is flat, or repeats exactly, can be forecast exactly, and
    accuses nobody.
    """
    series, count = cells.samples.series, len(batch)

    def by_series(values: np.ndarray) -> np.ndarray:
        return np.bincount(series, values, count)

    def with_totals(name: str) -> np.ndarray:
        """Each whole series is judged as one more cell, in case all its cells are too small."""
        values = sums[..., sum_names(levels).index(name)]
        return np.hstack([values, [by_series(own) for own in values]])

    rows, error, squared, score = map(with_totals, ("rows", "error", "squared_error", "score"))
    in_cells, in_series = np.split(rows[0], [len(series)])
    copied = rows >= _FEWEST_ROWS
    with np.errstate(invalid="ignore"):  # some series of the batch may have no rows
        bias = np.abs(error / rows)
        size = np.maximum(np.sqrt((squared / rows - bias**2).clip(0)) / COPY_ERROR, bias / COPY_BIAS)
        size = np.where(np.isnan(size), score / rows / COPY_ERROR, size)  # for arms with no median
        for lag in (batch.grid.step, DAY, WEEK):
            errors = persistence_errors(batch, cells, lag)
            overall = by_series(np.nan_to_num(errors) * in_cells) / in_series
            bound = np.append(errors, np.where(by_series(np.isfinite(errors)) > 0, overall, np.nan))
            # Young series have no readings a day or a week earlier, and are judged on the shorter lags.
            copied &= (size < bound) | (np.isnan(bound) & (lag != batch.grid.step))
            if not copied.any():
                break
    owner = np.append(series, np.arange(count))
    return np.array([np.bincount(owner, own) > COPY_SHARE * in_series for own in rows * copied])
