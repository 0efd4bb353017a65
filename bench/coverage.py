"""Are the verdicts right? Coverage, false support and power of each interval, by simulation.

`python -m bench.coverage [--tiny]`. Nothing here is timed. Each scenario draws two arms' daily losses, which
share a season, weather and storms and are equal on average. It averages them over each origin's horizon (so
that neighbouring blocks share days), and totals by block. Every other ordinary scenario helped to choose the
default, and the rest confirm it. The stress scenarios show where it gives way.
The exit status is 1 if, at any span, the ordinary scenarios' mean coverage is outside 92 to 97%.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special, stats

from gridbench.engine.contrasts.blocks import Spacing, suited_scheme
from gridbench.engine.contrasts.intervals import textbook_limits
from gridbench.engine.contrasts.ratio import compare
from gridbench.engine.contrasts.settings import Method
from gridbench.engine.core.clock import DAY
from gridbench.engine.scoring.blocks import Span
from gridbench.engine.study.settings import DEFAULT_LEVELS

Daily = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]  # (trial, day), mean 0
METHODS: tuple[Method, ...] = ("robust", "t", "percentile")
MONTHS = (3, 6, 12, 52)
TRIALS = 6000
SPREAD = 0.25  # of the arm's daily loss about the reference's, as a share of it
_BOOTSTRAPPED = 1500  # trials, since each takes thousands of replicates


def persistent(memory: float) -> Daily:
    """Standard normal days, each correlated with the last by `memory`."""

    def draw(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        start = memory * random.standard_normal((shape[0], 1))
        return signal.lfilter(
            [np.sqrt(1 - memory**2)], [1, -memory], random.standard_normal(shape), zi=start
        )[0]

    return draw


def lognormal(memory: float, sigma: float) -> Daily:
    return lambda random, shape: np.exp(sigma * persistent(memory)(random, shape)) - np.exp(sigma**2 / 2)


def rival_lognormals(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return lognormal(0.8, 1)(random, shape) - lognormal(0.8, 1)(random, shape)


def squared_errors(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Chi-squared (skewness 2.8), with the long tail on the side of a gain."""
    return 1 - persistent(0.85)(random, shape) ** 2


def pinball_rivals(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Two calibrated forecasts that share most of a persistent error, scored at three levels."""
    shared = 0.8 * persistent(0.9)(random, shape)
    difference = np.zeros(shape)
    for sign in (1, -1):
        error = shared + 0.6 * persistent(0.7)(random, shape)
        for level in DEFAULT_LEVELS[1::4]:
            miss = error - stats.norm.ppf(level)
            difference += sign * np.maximum(level * miss, (level - 1) * miss)
    return difference


def bad_spells(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """One arm suffers in spells that cover a tenth of the days, as it might after switching."""
    in_spell = persistent(0.8)(random, shape) > stats.norm.ppf(0.9)
    return 3 * (in_spell - 0.1) + 0.5 * random.standard_normal(shape)


def heavy_tails(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return signal.lfilter([1], [1, -0.75], random.standard_t(3, shape))


def seasonal_spread(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    year = np.arange(shape[1]) / 365 + random.random((shape[0], 1))
    return persistent(0.7)(random, shape) * (1 + 0.7 * np.cos(2 * np.pi * year))


def absolute_rivals(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Equal mean absolute error, but one arm's errors persist and the other's do not."""
    return np.abs(persistent(0.92)(random, shape)) - np.abs(persistent(0.4)(random, shape))


def exponential(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return -special.log_ndtr(persistent(0.85)(random, shape)) - 1


def regimes(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """A gamma-distributed difference that holds for a spell of six days on average."""
    spell_start = np.maximum.accumulate(np.arange(shape[1]) * (random.random(shape) < 1 / 6), axis=1)
    return np.take_along_axis(random.gamma(3, size=shape) - 3, spell_start, axis=1)


def storms(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """One arm is a little better on most days and far worse on one day in ten."""
    return (random.random(shape) < 0.1) * random.exponential(10, shape) - 1 + persistent(0.6)(random, shape)


def two_time_scales(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return lognormal(0.5, 0.8)(random, shape) + 0.3 * persistent(0.95)(random, shape)


def difficulty(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """How hard each day is for both arms: a season, spells of weather, and storms on one day in fifty."""
    season = 1 + 0.4 * np.cos(2 * np.pi * (np.arange(shape[1]) / 365 + random.random((shape[0], 1))))
    storm = persistent(0.7)(random, shape) > stats.norm.ppf(0.98)
    return season * np.exp(0.3 * persistent(0.8)(random, shape)) * (1 + 3 * storm)


@dataclass(frozen=True)
class Scenario:
    name: str
    daily: Daily
    horizon: int = 14  # days
    uneven: bool = False  # each month keeps a random 30 to 100% of its origins

    def losses(self, months: int, trials: int, seed: int) -> np.ndarray:
        """Return (part, trial, origin): the arm's loss, the reference's, and rows."""
        random = np.random.default_rng([seed, months, *self.name.encode()])
        origins = round(months * 30.4)
        shape = (trials, origins + self.horizon)
        departure, hard = self.daily(random, shape), difficulty(random, shape)
        running = np.cumsum([hard * (1 + SPREAD * departure / departure.std()).clip(0), hard], axis=2)
        by_origin = running[..., self.horizon :] - running[..., : -self.horizon]
        month, day = np.divmod(np.arange(origins), 31)
        kept = day < 31 * random.uniform(0.3 if self.uneven else 1, 1, (trials, months))[:, month]
        return np.stack([*by_origin * kept, kept])


ORDINARY = (
    Scenario("independent days", persistent(0), horizon=1),
    Scenario("overlap, 7 days", persistent(0), horizon=7),
    Scenario("overlap, 14 days", persistent(0)),
    Scenario("memory 0.9", persistent(0.9)),
    Scenario("lognormal(1), memory 0.7", lognormal(0.7, 1)),
    Scenario("lognormal(0.6), memory 0.9", lognormal(0.9, 0.6)),
    Scenario("rival lognormals", rival_lognormals),
    Scenario("seasonal spread", seasonal_spread),
    Scenario("pinball losses of rivals", pinball_rivals),
    Scenario("squared errors", squared_errors),
    Scenario("bad spells", bad_spells),
    Scenario("heavy tails", heavy_tails, horizon=7),
    Scenario("uneven blocks, skewed", lognormal(0.8, 0.7), uneven=True),
    Scenario("2-day horizon", lognormal(0.5, 0.5), horizon=2),
    Scenario("absolute errors of rivals", absolute_rivals),
    Scenario("exponential, memory 0.85", exponential),
    Scenario("weather regimes", regimes, horizon=10),
    Scenario("rare storms", storms, horizon=7),
    Scenario("two time scales, uneven blocks", two_time_scales, uneven=True),
)
STRESS = (
    Scenario("memory 0.97", persistent(0.97)),
    Scenario("lognormal(1), memory 0.9", lognormal(0.9, 1)),
    Scenario("lognormal(1.5), memory 0.9", lognormal(0.9, 1.5)),
)


def in_blocks(daily: np.ndarray, horizon: float, method: Method = "robust") -> tuple[np.ndarray, Spacing]:
    """Add (..., origin) daily sums into the blocks that a contrast would choose."""
    span = Span(0, (daily.shape[-1] - 1) * DAY, int(horizon * DAY))
    scheme, joined = suited_scheme("auto", span, method != "robust")
    _, firsts = np.unique(scheme.block(np.arange(daily.shape[-1]) * DAY, 0) // joined, return_index=True)
    return np.add.reduceat(daily, firsts, axis=-1), Spacing.of(scheme, joined, span)


def change_limits(daily: np.ndarray, horizon: float, method: Method = "robust") -> np.ndarray:
    """Return (2, trial) 95% limits as shares of the reference, from (part, trial, origin) sums."""
    parts, spacing = in_blocks(daily, horizon, method)
    arm, reference, rows = parts
    if method == "robust":
        limits = compare(parts, spacing).limits()
    else:
        limits = textbook_limits(arm - reference, rows, 0.95, method, replicates=2000)
    return limits * rows.sum(axis=1) / reference.sum(axis=1)


def coverage(daily: np.ndarray, horizon: float, method: Method = "robust") -> float:
    """The share of the intervals given that hold the truth; NaN when none is given."""
    low, high = change_limits(daily[:, : _BOOTSTRAPPED if method == "percentile" else None], horizon, method)
    given = np.isfinite(low)
    return float(np.mean((low[given] <= 0) & (high[given] >= 0))) if given.any() else np.nan


def _line(name: str, shares: np.ndarray) -> None:
    print(
        "|",
        name,
        "|",
        " | ".join(" / ".join(f"{100 * s:.1f}" for s in row) for row in shares),
        "|",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few trials, only to check that it runs")
    tiny = parser.parse_args().tiny
    print(f"Coverage of 95% intervals (%): {METHODS}, each with {MONTHS} months")
    found = []
    for s in ORDINARY + STRESS:
        losses = [s.losses(months, 20 if tiny else TRIALS // (1 + months // 20), 0) for months in MONTHS]
        found.append([[coverage(daily, s.horizon, method) for daily in losses] for method in METHODS])
        _line(s.name, np.array(found[-1]))
    ordinary = np.array(found[: len(ORDINARY)])
    _line("Mean of those that chose the default", ordinary[::2].mean(axis=0))
    _line("Mean of those kept to confirm it", ordinary[1::2].mean(axis=0))
    _line("Lowest", ordinary.min(axis=0))
    _line("Highest", ordinary.max(axis=0))
    within = (ordinary[:, 0] >= 0.92) & (ordinary[:, 0] <= 0.97)
    print("Too few trials to judge." if tiny else f"{within.sum()} of {within.size} are within 92 to 97%.")
    means = ordinary[:, 0].mean(axis=0)
    return 0 if tiny or ((means >= 0.92) & (means <= 0.97)).all() else 1


if __name__ == "__main__":
    sys.exit(main())
