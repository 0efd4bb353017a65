"""Verdicts on real losses: coverage, width and power, in sliding windows of each study's origins.

`python -m bench.verdicts STUDY... [--weather hindsight] [--cache DIR]`. Nothing here is timed. Every pair of
the standard arms is compared at each series and in their pool. The truth is taken to be the ratio of their
losses over the whole span, which flatters a window that is much of that span. A gain is planted by scaling
one arm's real losses until that ratio has it.
"""

import argparse
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np

from bench.coverage import change_limits
from gridbench.engine.contrasts.settings import Method
from gridbench.engine.core.clock import DAY
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.jobs.score import ScoreRequest, score_study
from gridbench.engine.scoring.blocks import BlockScheme

WINDOWS = (91, 182, 365)  # days
GAINS = (0.45, 0.12)
METHODS: tuple[Method, ...] = ("robust", "t")
_STEP = 20  # days between windows
_LONGEST = 0.56  # of the span, for a window


def daily_losses(study: Path, weather: str | None, path: Path) -> tuple[np.ndarray, float]:
    """Return (arm + 1, series + 1, day) sums, ending with the rows and the pool; and the horizon in days."""
    if not path.exists():
        daily = BlockScheme("origin", 1)
        request = ScoreRequest(block_schemes=(daily,), fans=0)
        totals = score_study(open_study(study, weather, {}, None), "all", request).totals
        found = totals.by_block("score", daily)
        sums = np.concatenate([found.sums[:, :, 0], found.counts[None, :, 0]])
        pool = sums[:, totals.pools["all"]].sum(axis=1, keepdims=True)
        np.savez(path, sums=np.concatenate([sums, pool], axis=1), horizon=totals.span.horizon / DAY)
    with np.load(path) as saved:
        return saved["sums"], float(saved["horizon"])


def windows_of(sums: np.ndarray, days: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (part, trial, day) sums, and each trial's true ratio."""
    trials, truths = [], []
    for pair in combinations(range(len(sums) - 1), 2):
        parts = sums[[*pair, -1]]
        ratio = parts[0].sum(axis=1) / parts[1].sum(axis=1)
        for first in range(0, sums.shape[2] - days + 1, _STEP):
            window = parts[..., first : first + days]
            # Two arms can be one and the same, as when there are no ensemble members.
            kept = ((window[2] > 0).mean(axis=1) > 0.8) & (window[0] != window[1]).any(axis=1)
            trials.append(window[:, kept])
            truths.append(ratio[kept])
    return np.concatenate(trials, axis=1), np.concatenate(truths)


def figures(parts: np.ndarray, truth: np.ndarray, horizon: float, method: Method) -> list[float]:
    """Return, in per cent: coverage, median width, and how often each of `GAINS` is found."""
    low, high = change_limits(parts, horizon, method)
    found = []
    for gain in GAINS:
        planted = np.stack([parts[0] * ((1 - gain) / truth)[:, None], *parts[1:]])
        found.append(np.mean(change_limits(planted, horizon, method)[1] < 0))
    covered = np.mean((low <= truth - 1) & (truth - 1 <= high))
    return [100 * float(share) for share in (covered, np.nanmedian(high - low), *found)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure intervals on windows of real losses.")
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--weather", choices=["forecast", "hindsight"])
    parser.add_argument("--cache", type=Path, help="a folder that keeps each study's daily losses")
    options = parser.parse_args()
    print(f"Study, days, trials; then for {METHODS}: covers, width, and gains of {GAINS} found (%)")
    with tempfile.TemporaryDirectory() as temporary:
        for study in options.studies:
            path = Path(options.cache or temporary, f"{study.name}.{options.weather}.npz")
            sums, horizon = daily_losses(study, options.weather, path)
            for days in (days for days in WINDOWS if days <= _LONGEST * sums.shape[2]):
                parts, truth = windows_of(sums, days)
                shown = (" / ".join(f"{x:.1f}" for x in figures(parts, truth, horizon, m)) for m in METHODS)
                print(f"| {study.name} | {days} | {len(truth):,} | {' | '.join(shown)} |", flush=True)


if __name__ == "__main__":
    main()
