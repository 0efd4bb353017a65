"""The errors of persistence forecasts, which measure how hard rows are from the readings alone.

They expose an arm that copies the actuals, and let the alarms tell a hard season from a worse arm.
"""

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK, window
from gridbench.engine.scoring.metrics import Levels, sum_names
from gridbench.engine.scoring.rows.cells import Cells
from gridbench.engine.study.series import Series

# An error under this share of the best persistence forecast's is taken for a copy. Raising it catches
# noisier copies, and risks accusing a very good forecast of the next period.
COPY_ERROR = 0.07
COPY_BIAS = 0.25  # the same for a constant error on top, as from a slightly different scale
COPY_SHARE = 0.05  # of a series' rows that must look copied; lower catches shorter leaks, and more flukes
_FEWEST_ROWS = 24  # in a cell, for a tiny error not to be luck


def persistence_errors(series: Series, cells: Cells, lag: int) -> np.ndarray:
    """Return (cell,) the mean absolute change of the readings over `lag` µs, or NaN where it is unknown."""
    readings, segments = series.readings, cells.segments
    start, stop = int(segments.rows.first.min()), int(segments.stop.max())
    back = max(lag // readings.grid.step, 1)
    values = window(series.usable, readings.start, start - back, stop)
    changes = np.abs(values[back:] - values[:-back])
    unknown = np.isnan(changes)
    changes[unknown] = 0

    def by_cell(terms: np.ndarray) -> np.ndarray:
        running = np.concatenate(([0], np.cumsum(terms)))
        return np.bincount(cells.cell, running[segments.stop - start] - running[segments.rows.first - start])

    with np.errstate(invalid="ignore"):
        return by_cell(changes) / by_cell(~unknown)


def find_copies(series: Series, cells: Cells, sums: np.ndarray, levels: Levels) -> np.ndarray:
    """Return the (arm,) mask of those too close to the actuals to be forecasts. `sums` is (cell, arm, sum).

    A series that is flat, or repeats exactly, can be forecast exactly, and accuses nobody.
    """
    rows, error, squared, score = (
        sums[..., sum_names(levels).index(name)] for name in ("rows", "error", "squared_error", "score")
    )
    # The whole series is judged as one more cell, in case all its cells are too small.
    rows, error, squared, score = (
        np.vstack([part, part.sum(axis=0)]) for part in (rows, error, squared, score)
    )
    bias = np.abs(error / rows)
    size = np.maximum(np.sqrt((squared / rows - bias**2).clip(0)) / COPY_ERROR, bias / COPY_BIAS)
    size = np.where(np.isnan(size), score / rows / COPY_ERROR, size)  # for arms with no median
    copied = rows >= _FEWEST_ROWS
    for lag in (series.readings.grid.step, DAY, WEEK):
        errors = persistence_errors(series, cells, lag)
        overall = np.nan_to_num(errors) @ rows[:-1, 0] / rows[-1, 0] if np.isfinite(errors).any() else np.nan
        bound = np.append(errors, overall)[:, None]
        # Young series have no readings a day or a week earlier, and are judged on the shorter lags.
        copied &= (size < bound) | (np.isnan(bound) & (lag != series.readings.grid.step))
        if not copied.any():
            break
    return np.asarray((rows * copied).sum(axis=0) > COPY_SHARE * rows[-1])
