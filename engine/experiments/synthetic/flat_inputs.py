"""Catch a model that gets the readings from somewhere other than its inputs.

Overwriting a copy of the study cannot reach a closure, a file or a database. So the model is given flat
inputs. Whatever an honest model then forecasts, it cannot follow the real readings' week-to-week changes.
"""

from typing import Literal

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import WEEK, window
from gridbench.engine.experiments.synthetic.overwriting import with_flat_inputs
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.study.model import Study

WEEKS = 26
_MIN_WEEKS = 16  # of changes in level: among fewer, chance could pass the limit
# Rank correlations. A model trained elsewhere reaches a little, through holidays and the sun.
_LIMITS = {"detail": 0.3, "level": 0.9}
_CHANCE = 4.2  # standard errors, which a limit must also exceed
_TOO_FEW = (
    "too few weeks have both readings and its forecasts to show whether it reads them from somewhere else; "
    f"that takes {_MIN_WEEKS + 7} weeks of readings"
)


def check_with_flat_inputs(
    study: Study, levels: Levels, arm: Arm, series_id: str, first: int
) -> tuple[Literal[False] | None, str] | None:
    """Return None if the arm is cleared, (False, why) if it leaks, or (None, why) if it cannot tell."""
    series = study.series(series_id)
    grid, start = series.readings.grid, series.readings.start
    # Whole weeks from `first`: the next ones that have a reading, and failing those the ones before.
    times = grid.time(start + np.flatnonzero(np.isfinite(series.usable)))
    weeks = np.unique((times - first - 1) // WEEK)[4:-1]  # leaving a month of history, and a week to follow
    origins = first + WEEK * weeks[: int(np.searchsorted(weeks, 0)) + WEEKS][-WEEKS:]
    if len(origins) < 3:
        return None, _TOO_FEW
    run = Backtest(with_flat_inputs(study), levels).series(series_id)
    made = arm.forecast(run.batch(origins))
    forecast = made.centre if made.quantiles is None else made.quantiles.mean(axis=0)
    actual = np.array([window(series.usable, start, at, at + run.leads) for at in grid.after(origins)])

    # Differences between weeks remove the weekly profile, and second differences the season too.
    both = np.stack([forecast, actual])
    both[:, np.isnan(both).any(axis=0)] = np.nan
    differences = [("detail", np.diff(np.diff(both, axis=1), axis=2))]
    for part in (both, both[:, :, : grid.per_day]):
        with np.errstate(invalid="ignore"):
            means = np.nansum(part, axis=2) / np.isfinite(part).sum(axis=2)
        differences.append(("level", np.diff(means, 2, axis=1)))
    counts = []
    for name, changes in differences:
        pairs = changes.reshape(2, -1)
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        counts.append(count := pairs.shape[1])
        if count < _MIN_WEEKS:
            continue
        limit = max(_LIMITS[name], _CHANCE / np.sqrt(count) if name == "detail" else 0)
        if (found := _rank_correlation(pairs)) > limit:
            return False, (
                f"handed flat readings, it still follows the real ones' {name} "
                f"(rank correlation {found:.2f}), so it reads them from somewhere else"
            )
    return (None, _TOO_FEW) if min(counts[1:]) < _MIN_WEEKS else None


def _rank_correlation(pairs: np.ndarray) -> float:
    if not np.ptp(pairs, axis=1).all():
        return 0.0
    ranks = [sum(np.searchsorted(np.sort(row), row, side) for side in ("left", "right")) for row in pairs]
    return float(np.corrcoef(ranks)[0, 1])
