"""The default interval: Student's t on the log of the ratio of two arms' losses, for many lines at once.

A hard season multiplies both arms' losses, so it moves their difference far more than their ratio.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.contrasts.blocks import Spacing
from gridbench.engine.core.student import t_limits, t_tails

FEWEST_BLOCKS = 4
FEWEST_HORIZONS = 4  # in the span; origins that share most of their days are little more than one trial
# How long an arm's luck is taken to last, unless half the horizon is longer. More is safer and finds less.
MEMORY_DAYS = 6
DAYS_A_WAVE = 32  # quicker waves miss the correlation that spells of weather leave between days
FEWEST_WAVES, MOST_WAVES = 5, 16
_CHUNK_VALUES = 1 << 15  # keeps the temporaries in cache


@dataclass(frozen=True)
class Comparison:
    """An arm against a reference. Arrays are (line,), and the results are NaN where there is no interval.

    `centre` is the log of the ratio. Where an arm has losses in fewer than two blocks that has no variance,
    so it is the mean difference instead.
    """

    centre: np.ndarray
    logged: np.ndarray
    errors: np.ndarray  # (2, line) standard errors of `centre`, downward and upward
    freedom: np.ndarray
    reference: np.ndarray  # its mean loss
    days: np.ndarray  # that the rows effectively cover

    def take(self, lines: np.ndarray) -> "Comparison":
        return Comparison(*(values[..., lines] for values in vars(self).values()))

    def limits(self, confidence: float | np.ndarray = 0.95) -> np.ndarray:
        """Return (2, line) the limits of the mean difference, which never imply a negative loss."""
        reach = t_limits(np.broadcast_to(confidence, self.freedom.shape), self.freedom) * self.errors
        ends = self.centre + reach * [[-1], [1]]
        with np.errstate(over="ignore", invalid="ignore"):
            limits = np.where(self.logged, self.reference * np.expm1(ends), np.maximum(ends, -self.reference))
        return np.where(np.isfinite(limits).all(axis=0), limits, np.nan)

    def p_values(self, null: float | np.ndarray = 0) -> np.ndarray:
        """Return the two-sided p-value of a mean difference of `null`."""
        return t_tails(self._statistics(null), self.freedom)

    def more_days(self, error_rate: np.ndarray, null: float | np.ndarray = 0) -> np.ndarray:
        """Return the further days after which the p-value would reach `error_rate`, if the estimate held."""
        found, needed = self._statistics(null), np.full(len(self.days), np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            # A longer span has more waves too, which lower the bar. Take the shortest that clears its own.
            for waves in range(FEWEST_WAVES, MOST_WAVES + 1):
                days = self.days * (t_limits(1 - error_rate, np.full(len(found), waves)) / found) ** 2
                needed = np.minimum(needed, days.clip(waves * DAYS_A_WAVE * (waves > self.freedom)))
        return (needed - self.days).clip(0)

    def _statistics(self, null: float | np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = self.centre - np.where(self.logged, np.log1p(null / self.reference), null)
            error = np.where(gap > 0, *self.errors)
            return np.where((gap == 0) & (error == 0), 0, np.abs(gap) / error)


def compare(parts: np.ndarray, spacing: Spacing) -> Comparison:
    """Compare (part, line, block) sums: the arm's loss, the reference's, and rows. Blocks run in order."""
    found = np.full((6, parts.shape[1]), np.nan)
    able = np.flatnonzero(np.count_nonzero(parts[2], axis=1) >= FEWEST_BLOCKS)  # a month's slice is not
    size = max(_CHUNK_VALUES // max(parts.shape[2], 1), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        for lines in np.split(able, range(size, len(able), size)):
            found[:, lines] = _compare(parts[:, lines].transpose(0, 2, 1).astype(float, order="C"), spacing)
        reference = np.divide(*parts[1:].sum(axis=2))
    centre, logged, *errors, waves, days = found
    return Comparison(
        centre, logged == 1, np.array(errors), np.nan_to_num(waves).astype(np.int64), reference, days
    )


def _compare(parts: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, ...]:
    """Return the centre, `logged`, both errors, waves and days, from (part, block, line) sums."""
    arm, reference, rows = totals = parts.sum(axis=1)
    shares = parts / totals[:, None]
    # The jackknife: how far each block moves the log ratio. A derivative would understate a storm.
    without = np.log1p(-shares[:2])
    residual = (without[1] - without[0]) * (1 - shares[2])
    logged = np.isfinite(residual).all(axis=0)
    difference = (arm - reference) / rows
    residual = np.where(logged, residual, (parts[0] - parts[1]) / rows - difference * shares[2])
    centre = np.where(logged, np.log(arm / reference), difference)

    blocks = np.nan_to_num(1 / _dot(shares[2], shares[2]))  # effective: thin ones count for little
    days = blocks * spacing.block_days
    able = (blocks.round() >= FEWEST_BLOCKS) & (days.round() >= FEWEST_HORIZONS * spacing.horizon_days)
    waves = np.minimum(blocks.round() - 1, (days // DAYS_A_WAVE).clip(FEWEST_WAVES, MOST_WAVES))
    waves = np.where(able & np.isfinite(centre), waves, 0).astype(np.int64)
    memory = max(MEMORY_DAYS, spacing.horizon_days / 2) / days
    error = np.sqrt(_variance(residual, shares[2], waves, memory))

    # A mean of skewed blocks usually falls short on the side of their long tail.
    residual -= shares[2] * residual.sum(axis=0)
    squares = residual * residual
    skew = np.nan_to_num(_dot(squares, residual) / squares.sum(axis=0) ** 1.5, posinf=0, neginf=0)
    return centre, logged, *error * (1 + np.maximum([-skew, skew], 0)), waves, days


def _variance(residual: np.ndarray, share: np.ndarray, waves: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """Return the variance of the sum of (block, line) residuals, from the slowest cosine waves through them.

    Those, like the sum itself, feel the correlation between neighbours. What they still miss is restored as
    if it decayed exponentially, over the share `memory` of the span.
    """
    # A block spans as much of the waves as it holds of the rows.
    slowest, share_squared = np.cos(np.pi * (np.cumsum(share, axis=0) - share / 2)), share * share
    before, wave = np.ones_like(slowest), slowest
    found, expected = np.zeros((2, len(waves)))
    for order in range(1, waves.max(initial=0) + 1):
        level = wave - _dot(wave, share)
        found += (order <= waves) * _dot(level, residual) ** 2 * (1 + (np.pi * order * memory) ** 2)
        expected += (order <= waves) * _dot(level * level, share_squared)
        before, wave = wave, 2 * slowest * wave - before
    # `expected` is what `found` would average if block means had unit variance; Σ share² is the mean's own.
    return found / expected * share_squared.sum(axis=0)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("bc,bc->c", left, right)
