"""What each arm would have bought, at every level that it might buy at, by series and week of origins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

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
_CANDIDATES = (
    *(0.01, 0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.965, 0.975, 0.985, 0.99),
    *(0.995, 0.998, 0.999, 0.9997, 0.9999, 0.99999, 0.999999, 0.9999999, 0.999999999),
)


def candidate_levels(settings: FlexibilitySettings) -> Levels:
    return tuple(sorted({*_CANDIDATES, settings.quantile or 0.5}))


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
    from gridbench.kernels.internal.decisions import PURCHASES, add_purchases

    direction, run = np.nonzero(np.isfinite(limits.lowest[: len(DIRECTIONS), decided.rows.series]))
    segments = Segments(decided.rows.take(run), decided.piece[run])
    rows, week = segments.rows, week_of(segments.rows.origin)
    begins = np.diff([direction, rows.series, week], prepend=-1).any(axis=0)
    heads, item = np.flatnonzero(begins), np.cumsum(begins) - 1
    sums = np.zeros((arms, len(heads), PURCHASES + 2 * len(candidates)))
    sums[[arm for arm in range(arms) if arm not in accumulators]] = np.nan
    weeks = WeekCache(batch, rows.origin[heads], [(segments, item)], limits.by_month, candidates)
    for arm, accumulator in accumulators.items():

        def compute(stale: np.ndarray, accumulator: Accumulator = accumulator) -> np.ndarray:
            part, places = in_cells((segments, item), stale)
            found, own = (
                np.zeros((stale.sum(), sums.shape[2])),
                (direction[stale[item]], np.arange(len(places))),
            )
            at = accumulator.locate(part, places)
            mix = _mixtures(accumulator.arm_levels, candidates)
            add_purchases(
                at.quantiles, at.flags, batch.power, at.runs, at.limits[own], at.signs[own], *mix, found
            )
            return found

        weeks.fill(accumulator, "purchases", sums[arm], compute)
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
def _mixtures(arm_levels: ArmLevels, candidates: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Return the `sources` and `weights` of `add_purchases`, which draw on the arm's own levels alone."""
    own, given = arm_levels.own, arm_levels.given
    wanted = np.concatenate([candidates, np.subtract(1, candidates).round(12)])
    weights = np.zeros((len(wanted), len(given) + 1))  # the spare column serves an arm that has one level
    weights[:, [given.index(level) for level in own]] = level_weights(own, wanted)
    sources = np.argsort(weights == 0, axis=1, kind="stable")[:, :2]
    weights = np.take_along_axis(weights, sources, axis=1)
    return sources.clip(max=len(given) - 1).reshape(2, -1, 2), weights.reshape(2, -1, 2)
