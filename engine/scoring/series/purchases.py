"""What each arm would have bought, at every level that it might buy at, by series and week of origins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.levels import ArmLevels, level_weights
from gridbench.engine.scoring.limits import DIRECTIONS, LoadLimits
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.weeks import WeekCache, in_cells
from gridbench.engine.study.settings import FlexibilitySettings

# The levels that an arm may buy at. More would match risks more closely, and take more time and memory.
# They run far into the tail, because bands that are right on most days can be much too narrow at the peak.
_USUAL_CANDIDATES = (
    *(0.01, 0.1, 0.25, 0.4, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.825, 0.85, 0.875, 0.9, 0.92, 0.935),
    *(0.95, 0.965, 0.975, 0.985, 0.99, 0.995, 0.998, 0.999, 0.9997, 0.9999),
    *(0.99997, 0.99999, 0.999999, 0.9999999, 0.99999999, 0.999999999),
)
_COUNT = len(_USUAL_CANDIDATES)
# The columns that `add_purchases` writes.
BOUGHT, USED, NEED, PERIODS_IN_NEED = slice(0, _COUNT), slice(_COUNT, 2 * _COUNT), 2 * _COUNT, 2 * _COUNT + 1


def candidate_levels(settings: FlexibilitySettings) -> Levels:
    """Return the levels to sum purchases at. A fixed quantile that is not among them replaces the lowest."""
    if settings.quantile is None or settings.quantile in _USUAL_CANDIDATES:
        return _USUAL_CANDIDATES
    return tuple(sorted((settings.quantile, *_USUAL_CANDIDATES[1:])))


@dataclass(frozen=True)
class Purchases:
    """Sums over the decision rows, for each week of origins of each series that has a limit in a direction.

    Arrays are (item,), except for `sums`.
    """

    series: np.ndarray
    week: np.ndarray
    direction: np.ndarray
    last_time: np.ndarray  # µs: the end of the last period
    periods: np.ndarray
    hours: np.ndarray  # that a period lasts
    sums: np.ndarray  # (arm, item, column) power, as from `add_purchases`; NaN where the arm failed


def sum_purchases(
    batch: SeriesBatch,
    decided: Segments,
    accumulators: Mapping[int, Accumulator],
    arms: int,
    limits: LoadLimits,
    candidates: Levels,
) -> Purchases:
    """Add up the `decided` rows, from the store where it has them. Series are numbered as in the batch."""
    direction, run = np.nonzero(np.isfinite(limits.lowest[: len(DIRECTIONS), decided.rows.series]))
    segments = Segments(decided.rows.take(run), decided.piece[run])
    rows, week = segments.rows, week_of(segments.rows.origin)
    begins = np.diff([direction, rows.series, week], prepend=-1).any(axis=0)
    heads, item = np.flatnonzero(begins), np.cumsum(begins) - 1
    sums = np.zeros((arms, len(heads), PERIODS_IN_NEED + 1))
    sums[[arm for arm in range(arms) if arm not in accumulators]] = np.nan

    def compute(accumulator: Accumulator, stale: np.ndarray) -> np.ndarray:
        from gridbench.kernels.internal.decisions import add_purchases

        at, found = (
            accumulator.locate(*in_cells((segments, item), stale)),
            np.zeros((stale.sum(), sums.shape[2])),
        )
        own, weights = (
            (direction[stale[item]], np.arange(len(at.runs))),
            _weights(accumulator.arm_levels, candidates),
        )
        add_purchases(
            at.quantiles, at.flags, batch.power, at.runs, at.limits[own], at.signs[own], weights, found
        )
        return found

    weeks = WeekCache(batch, rows.origin[heads], [(segments, item)], limits.compared, candidates)
    for arm, accumulator in accumulators.items():
        weeks.fill(accumulator, "purchases", sums[arm], partial(compute, accumulator))
    return Purchases(
        series=rows.series[heads],
        week=week[heads],
        direction=direction[heads],
        last_time=batch.grid.time(np.maximum.reduceat(segments.stop, heads) - 1),
        periods=np.add.reduceat(rows.length, heads),
        hours=np.full(len(heads), batch.grid.step / HOUR),
        sums=sums,
    )


@cache
def _weights(arm_levels: ArmLevels, candidates: Levels) -> np.ndarray:
    """Return the `weights` of `add_purchases`, which draw on the arm's own levels alone."""
    own, given = arm_levels.own, arm_levels.given
    weights, places = np.zeros((2, len(given), len(candidates))), [given.index(level) for level in own]
    for out, sign in zip(weights, (1, -1), strict=True):
        out[places] = signed_weights(own, candidates, sign).T
    return weights


@cache
def signed_weights(levels: Levels, wanted: Levels, sign: float) -> np.ndarray:
    """Return (wanted, level) weights that turn a reading's quantiles into those of sign × the reading."""
    return sign * level_weights(levels, np.array(wanted) if sign > 0 else np.subtract(1, wanted).round(12))
