"""Catches a model that gets the readings from somewhere other than what it is handed.

Overwriting a copy of the study cannot reach a closure, a file or a database. So the model is handed a flat
decoy. Whatever an honest model then forecasts, it cannot follow the real readings' week-to-week changes.
"""

import numpy as np

from gridbench.engine.arms.base import Arm
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.clock import WEEK, window
from gridbench.engine.experiments.gates.overwriting import decoy
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.study.model import Study

WEEKS = 26
_FEWEST_PAIRS = {"detail": 200, "level": 16}
# Rank correlations. A model trained elsewhere reaches a little, through holidays and the sun.
_LIMITS = {"detail": 0.3, "level": 0.9}


def follows_real_readings(study: Study, levels: Levels, arm: Arm, series_id: str, first: int) -> str | None:
    """The evidence, in words, or None when there is none."""
    series = study.series(series_id)
    grid, start = series.readings.grid, series.readings.start
    last = grid.time(series.readings.stop) - WEEK
    origins = first + WEEK * (np.arange(WEEKS) - min(max(WEEKS - (last - first) // WEEK, 0), WEEKS))
    origins = origins[origins > grid.time(start) + 4 * WEEK]
    if len(origins) < 3:
        return None
    run = Backtest(decoy(study), levels).series(series_id)
    issue = run.issued(arm, origins)
    forecast = issue.centre if issue.quantiles is None else issue.quantiles.mean(axis=0)
    actual = np.array([window(series.usable, start, at, at + run.leads) for at in grid.after(origins)])

    # Differences between weeks remove the weekly profile, and second differences the season too.
    both = np.stack([forecast, actual])
    both[:, np.isnan(both).any(axis=0)] = np.nan
    views = [("detail", np.diff(np.diff(both, axis=1), axis=2))]
    for part in (both, both[:, :, : grid.per_day]):
        with np.errstate(invalid="ignore"):
            means = np.nansum(part, axis=2) / np.isfinite(part).sum(axis=2)
        views.append(("level", np.diff(means, 2, axis=1)))
    for name, pairs in views:
        found = _rank_correlation(pairs.reshape(2, -1), _FEWEST_PAIRS[name])
        if found > _LIMITS[name]:
            return (
                f"handed flat readings, it still follows the real ones' {name} "
                f"(rank correlation {found:.2f}), so it reads them from somewhere else"
            )
    return None


def _rank_correlation(pairs: np.ndarray, fewest: int) -> float:
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < fewest or not np.ptp(pairs, axis=1).all():
        return 0.0
    ranks = [sum(np.searchsorted(np.sort(row), row, side) for side in ("left", "right")) for row in pairs]
    return float(np.corrcoef(ranks)[0, 1])
