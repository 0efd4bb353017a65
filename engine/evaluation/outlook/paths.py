"""Joint paths: whole trajectories that keep an arm's quantiles, and move together as its past errors did.

This is a Gaussian copula that is never written out as a matrix. Each member is a random mixture of the errors
of recent days, and every series mixes the same days in the same proportions. So members have the covariance
of those errors, over time and between series, although each series is worked out alone. As in the Schaake
shuffle, only the members' ranks are kept, and the values come from the quantiles.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid, window
from gridbench.engine.core.digests import digest
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.levels import level_weights
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.study.series import Series

MEMORY_DAYS = 91  # of past errors. More steadies the correlations, but draws on other seasons.
FEWEST_DAYS = 14  # of errors at a lead. What a series lacks of these is made up with noise of its own.
_NOISE_MEMORY = 12 * HOUR  # over which that noise's correlation falls to 1/e
_LARGEST_ERROR = 3.0  # standard deviations, so that no reading can decide every member's rank


@dataclass(frozen=True)
class Paths:
    """The paths of one series, or of a sum of several."""

    grid: Grid
    origins: np.ndarray  # (row,) µs
    positions: np.ndarray  # (row,)
    values: np.ndarray  # (member, row) float32
    assumed: bool = False  # whether some origin had too few past errors to learn from


def draw_paths(
    series: Series, given: Forecast, levels: Levels, wanted: np.ndarray, members: int, reading_delay: int
) -> Paths:
    """Draw paths for the rows of a (row,) mask. `given` has quantiles at `levels`, and earlier origins."""
    assert given.quantiles is not None
    grid, quantiles = series.readings.grid, np.sort(given.quantiles, axis=0)
    origins, positions = given.rows.origins()[wanted], given.rows.positions()[wanted]
    leads = int((positions - grid.after(origins)).max()) + grid.per_day + 1
    issued, errors = _past_errors(series, given.rows, quantiles, levels, leads)
    quantiles, ladder = quantiles[:, wanted], level_weights(levels, (np.arange(members) + 0.5) / members)
    values, assumed = np.empty((members, len(origins)), np.float32), False
    for start, stop in pairwise([*np.flatnonzero(np.diff(origins, prepend=-1)).tolist(), len(origins)]):
        origin, own = int(origins[start]), slice(start, stop)
        lent = _recent_errors(grid, issued, errors, origin, positions[own], reading_delay)
        mixed = np.random.default_rng(origin).standard_normal((members, MEMORY_DAYS)) @ np.nan_to_num(lent)
        lacking = (FEWEST_DAYS - np.isfinite(lent).sum(axis=0)).clip(0)
        if lacking.any():
            mixed += np.sqrt(lacking) * _noise(series, origin, positions[own], members)
            assumed |= bool(lacking.all())
        ranks = mixed.argsort(axis=0, kind="stable")
        np.put_along_axis(values[:, own], ranks, ladder @ quantiles[:, own], axis=0)
        # The top two quantiles meet at the highest output only where it is capped.
        if series.meter.kind == "generator" and (cap := quantiles[-1, own].max()) in quantiles[-2, own]:
            np.minimum(values[:, own], cap, out=values[:, own])
    if series.meter.unit == "MVA" or series.meter.kind == "generator":  # the tails must not cross zero
        np.maximum(values, 0, out=values, where=quantiles[0] >= 0)
    return Paths(grid, origins, positions, values, assumed)


def _recent_errors(
    grid: Grid, issued: np.ndarray, errors: np.ndarray, origin: int, positions: np.ndarray, reading_delay: int
) -> np.ndarray:
    """Return (earlier day, row) the errors at the same times of day, or NaN where the origin knew none.

    Each day's are those of the origin that was nearest to this one's time of day.
    """
    back = np.arange(1, MEMORY_DAYS + 1)[:, None] * DAY
    nearest = np.searchsorted((issued[1:] + issued[:-1]) // 2, origin - back)
    targets = positions - back // grid.step
    lead = targets - grid.after(issued[nearest])
    known = (abs(issued[nearest] - (origin - back)) < DAY // 2) & (
        targets < grid.after(origin - reading_delay)
    )
    known &= (lead >= 0) & (lead < errors.shape[1])
    return np.where(known, errors[nearest, lead.clip(0, errors.shape[1] - 1)], np.nan)


def _past_errors(
    series: Series, rows: Rows, quantiles: np.ndarray, levels: Levels, leads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the origins, and (origin, lead) where each reading fell among its quantiles, as a z-score."""
    readings, origins, positions = series.readings, rows.origins(), rows.positions()
    first = int(positions.min())
    actual = window(series.trusted, readings.start, first, int(positions.max()) + 1)[positions - first]
    scale, row = normal_quantiles(np.array(levels)), np.arange(len(actual))
    upper = (quantiles < actual).sum(axis=0).clip(1, len(levels) - 1)
    low, high = quantiles[upper - 1, row], quantiles[upper, row]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = scale[upper - 1] + (scale[upper] - scale[upper - 1]) * (actual - low) / (high - low)
    scores[(actual == low) & (low == high)] = 0  # as at a solar farm by night
    scores[~np.isfinite(quantiles).all(axis=0)] = np.nan
    issued, origin = np.unique(origins, return_inverse=True)
    lead = positions - readings.grid.after(origins)
    errors, near = np.full((len(issued), leads), np.nan), lead < leads
    errors[origin[near], lead[near]] = scores[near].clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    return issued, errors


def _noise(series: Series, origin: int, positions: np.ndarray, members: int) -> np.ndarray:
    """Return (member, row) standard normal noise that fades over time, and that no other series shares."""
    random = np.random.default_rng([origin, int(digest(series.meter.id), 16)])
    noise = random.standard_normal((len(positions), members))
    for row, kept in enumerate(np.exp(-np.diff(positions) * series.readings.grid.step / _NOISE_MEMORY), 1):
        noise[row] = kept * noise[row - 1] + np.sqrt(1 - kept**2) * noise[row]
    return noise.T
