"""Are the verdicts right? Coverage, false support and power of each interval, by simulation.

`python -m bench.coverage [--tiny]`. Nothing here is timed. Each scenario draws daily loss differences whose
true mean is 0, averages them over each origin's horizon (so that neighbouring blocks share days), and totals
by block. The default was chosen on the tuning scenarios; the stress scenarios show where it gives way.
`bench.coverage_scored` checks it on other losses, through `score`.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special, stats

from gridbench.engine.contrasts.intervals import estimate
from gridbench.engine.contrasts.settings import Method
from gridbench.engine.contrasts.verdicts import VERDICTS, verdict_numbers
from gridbench.engine.study.settings import DEFAULT_LEVELS

Daily = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]  # (trial, day), mean 0
METHODS: tuple[Method, ...] = ("robust", "t", "percentile")
BLOCKS = (6, 12, 52)
TRIALS = (48_000, 24_000, 9000)  # most where the error rates come closest to their limit
FEW_BLOCKS = (2, 3, 4, 5)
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


@dataclass(frozen=True)
class Scenario:
    name: str
    daily: Daily
    horizon: int = 14  # days
    block_days: int = 30
    uneven: bool = False  # each block keeps a random 30 to 100% of its origins

    def totals(self, blocks: int, trials: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Sums and counts, each (trial, block)."""
        random = np.random.default_rng([seed, blocks, *self.name.encode()])
        origins = blocks * self.block_days
        sums, counts = [], []
        for batch in np.diff([*range(0, trials, 2000), trials]):
            running = np.cumsum(self.daily(random, (batch, origins + self.horizon)), axis=1)
            by_origin = (running[:, self.horizon :] - running[:, : -self.horizon]) / self.horizon
            share = random.uniform(0.3 if self.uneven else 1, 1, (batch, blocks, 1))
            kept = np.arange(self.block_days) < share * self.block_days
            sums.append((by_origin.reshape(kept.shape) * kept).sum(axis=2))
            counts.append(kept.sum(axis=2))
        return np.concatenate(sums), np.concatenate(counts)


TUNING = (
    Scenario("independent days", persistent(0), horizon=1),
    Scenario("overlap", persistent(0)),
    Scenario("overlap, 14-day blocks", persistent(0), block_days=14),
    Scenario("memory 0.9", persistent(0.9)),
    Scenario("lognormal(1), memory 0.7", lognormal(0.7, 1)),
    Scenario("lognormal(0.6), memory 0.9", lognormal(0.9, 0.6)),
    Scenario("rival lognormals", rival_lognormals),
    Scenario("seasonal spread", seasonal_spread),
    Scenario("pinball losses of rivals", pinball_rivals, block_days=28),
    Scenario("squared errors", squared_errors, block_days=28),
    Scenario("bad spells", bad_spells),
    Scenario("heavy tails", heavy_tails, horizon=7, block_days=14),
    Scenario("uneven blocks, skewed", lognormal(0.8, 0.7), uneven=True),
    Scenario("2-day horizon, weekly blocks", lognormal(0.5, 0.5), horizon=2, block_days=7),
    Scenario("absolute errors of rivals", absolute_rivals, block_days=28),
    Scenario("exponential, memory 0.85", exponential),
    Scenario("weather regimes", regimes, horizon=10, block_days=21),
    Scenario("rare storms", storms, horizon=7),
    Scenario("two time scales, uneven blocks", two_time_scales, uneven=True),
)
STRESS = (
    Scenario("memory 0.97", persistent(0.97)),
    Scenario("lognormal(1), memory 0.9", lognormal(0.9, 1)),
    Scenario("lognormal(1.5), memory 0.9", lognormal(0.9, 1.5)),
)


def coverage(
    sums: np.ndarray, counts: np.ndarray, method: Method = "robust", confidence: float = 0.95
) -> float:
    """The share of the intervals given that hold the truth; NaN when none is given."""
    trials = slice(_BOOTSTRAPPED if method == "percentile" else None)
    found = estimate(sums[trials], counts[trials], confidence, method, replicates=2000)
    given = np.isfinite(found.low)
    return float(np.mean((found.low[given] <= 0) & (found.high[given] >= 0))) if given.any() else np.nan


def supported_share(sums: np.ndarray, counts: np.ndarray, planned: int, gain: float = 0) -> float:
    """The share of experiments, of `planned` independent contrasts each, that call any of them supported.

    `gain` is planted in every contrast, in true standard errors of the estimate.
    """
    error = np.std(sums.sum(axis=1) / counts.sum(axis=1))
    found = estimate(sums - gain * error * counts, counts, 1 - 0.05 / planned)
    supported = verdict_numbers(found.value, found.low, found.high) == VERDICTS.index("supported")
    return float(supported[: len(supported) // planned * planned].reshape(-1, planned).any(axis=1).mean())


def _line(name: str, shares: list[float]) -> None:
    print("|", name, "|", " | ".join("none" if np.isnan(s) else f"{100 * s:.1f}" for s in shares), "|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few trials, only to check that it runs")
    tiny = parser.parse_args().tiny
    kinds = {"tuning": TUNING, "stress": STRESS}
    totals = {
        (s, b): s.totals(b, 120 if tiny else trials, 0)
        for s in TUNING + STRESS
        for b, trials in zip(BLOCKS, TRIALS, strict=True)
    }
    for s in TUNING:
        sums, counts = totals[s, BLOCKS[0]]
        totals |= {(s, b): (sums[:, :b], counts[:, :b]) for b in FEW_BLOCKS}

    for kind, scenarios in kinds.items():
        print(f"\nCoverage of 95% intervals (%), {kind} scenarios: {METHODS}, each with {BLOCKS} blocks")
        for s in scenarios:
            _line(s.name, [coverage(*totals[s, b], method) for method in METHODS for b in BLOCKS])
    print(f"\nLowest coverage of the default (%), tuning scenarios, with {FEW_BLOCKS + BLOCKS} blocks")
    lowest = {
        level: [
            np.min([coverage(*totals[s, b], "robust", level) for s in TUNING]) for b in FEW_BLOCKS + BLOCKS
        ]
        for level in (0.95, 0.99)
    }
    for level, shares in lowest.items():
        _line(f"nominal {level:.0%}", shares)
    print(
        f"\nEqually good arms: experiments with any contrast supported (%), worst scenario, {BLOCKS} blocks"
    )
    false = {
        k: [max(supported_share(*totals[s, b], k) for s in TUNING) for b in BLOCKS] for k in (1, 2, 3, 6)
    }
    for planned, shares in false.items():
        _line(f"{planned} planned", shares)
    print(f"\nPower (%), one planned contrast, mean of the tuning scenarios, {BLOCKS} blocks")
    for gain in (2, 3, 4, 6):
        shares = [np.mean([supported_share(*totals[s, b], 1, gain) for s in TUNING]) for b in BLOCKS]
        _line(f"{gain} standard errors", shares)

    holds = all(0.93 <= coverage(*totals[s, b]) <= 0.97 for s in TUNING for b in BLOCKS)
    holds &= np.nanmin(lowest[0.95]) >= 0.93 and max(map(max, false.values())) <= 0.05
    print("\nToo few trials to judge." if tiny else f"\nTargets {'met' if holds else 'MISSED'}.")
    return 0 if tiny or holds else 1


if __name__ == "__main__":
    sys.exit(main())
