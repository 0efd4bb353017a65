"""Runs of readings that were not measured: one value repeated, or a straight line drawn across a gap."""

import numpy as np

from gridbench.engine.core.clock import HOUR, Grid
from gridbench.engine.core.robust import covered, lengths, runs

_STUCK_AFTER = 4 * HOUR
_SHORTEST_LINE, _FEWEST_ON_A_LINE = 3 * HOUR, 6  # Shorter would take smooth or upsampled readings for lines.
_CHANCE = 1e-12  # of a line in sound readings, were they independent; it is tiny because they are not


def without_filled_runs(power: np.ndarray, grid: Grid) -> np.ndarray:
    """Blank stuck and interpolated readings. They end with a jump, which would pass for switching."""
    repeats = runs(np.append(False, power[1:] == power[:-1]))  # all but the first of each value
    stuck = covered(repeats[lengths(repeats) * grid.step >= _STUCK_AFTER], len(power))
    return np.where(stuck | interpolated(power, grid), np.nan, power)


def interpolated(power: np.ndarray, grid: Grid) -> np.ndarray:
    """Mask the (position,) readings on a sloping straight line, to within rounding, but not its two ends."""
    mask, values = np.zeros(len(power), bool), np.unique(power[np.isfinite(power)])
    if len(values) < _FEWEST_ON_A_LINE or grid.step > HOUR:  # coarser readings can follow a trend
        return mask
    # Values may have been rounded to the meter's resolution, and stored in single precision.
    tolerance = 1.5 * np.diff(values).min() + 4 * np.finfo(np.float32).eps * np.abs(power[1:-1])
    straight = np.abs(np.diff(power, 2)) <= tolerance
    spans = runs(straight)
    shortest = max(_SHORTEST_LINE // grid.step, _FEWEST_ON_A_LINE)
    # A coarse meter's readings often line up by chance, so its lines must be longer.
    moving = (np.diff(power)[1:] != 0) & np.isfinite(power[2:])
    by_chance = moving & ~covered(spans[lengths(spans) >= 4 * shortest], len(straight))
    chance = straight[by_chance].mean() if by_chance.any() else 1.0
    for first, stop in spans[(lengths(spans) >= shortest) & (chance ** lengths(spans) < _CHANCE)]:
        run, allowed = power[first : stop + 2], tolerance[first:stop].max()
        line = np.linspace(run[0], run[-1], len(run))
        mask[first + 1 : stop + 1] = np.abs(run - line).max() <= allowed < abs(run[-1] - run[0]) / 2
    return mask
