"""Coverage of the default interval from end to end: forecasts go into `score`, and intervals come out.

`python -m bench.coverage_scored [--runs N] [--tiny]`. Nothing here is timed.
These losses played no part in choosing the interval.
Two arms forecast daily readings 14 days ahead, with the same expected loss. Each series is one trial, and so
is each group of four series that share half of their weather. The exit status is 1 if a coverage lies outside
92 to 97% by over twice the groups' standard error.
"""

import argparse
import sys
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

from bench.coverage import MONTHS, persistent
from gridbench.engine import score
from gridbench.engine.core.clock import DAY, month_start

LEADS = np.arange(1, 15)
GROUP = 4
FIRST_MONTH = 600
LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # of a standard normal; each has mean 1
    "absolute": lambda z: np.abs(z) * np.sqrt(np.pi / 2),
    "lognormal": lambda z: np.exp(0.8 * z - 0.32),
    "gamma": lambda z: special.gammaincinv(2, special.ndtr(z)) / 2,
}


def intervals(loss: str, months: int, groups: int, seed: int) -> pl.DataFrame:
    """The lines of `contrasts.csv` for single series, and for groups."""
    random = np.random.default_rng([seed, months, *loss.encode()])
    first, stop = month_start(FIRST_MONTH + np.array([0, months])) // DAY
    ids, days = pl.Series([f"s{n}" for n in range(groups * GROUP)]), stop - first + len(LEADS)
    origins = np.arange(stop - first)[:, None]

    def keys(**stamps: np.ndarray) -> pl.DataFrame:
        times = {name: (first + at.ravel()) * DAY for name, at in stamps.items()}
        frame = pl.DataFrame(times).cast(pl.Datetime("us", "UTC"))
        return ids.to_frame("series_id").join(frame, how="cross", maintain_order="left_right")

    def losses(memory: float) -> np.ndarray:
        """(series, origin, lead). Mostly the weather of the day, partly the model's state at the origin."""
        shared = persistent(memory)(random, (groups, days)).repeat(GROUP, axis=0)
        weather = LOSSES[loss]((shared + persistent(memory)(random, (len(ids), days))) / np.sqrt(2))
        state = LOSSES[loss](persistent(0.6)(random, (len(ids), days)))
        return 0.7 * weather[:, origins + LEADS] + 0.3 * state[:, origins]

    errors = {"steady": (1 + losses(0.3)) / 2, "streaky": losses(0.8)}
    rows = keys(origin=origins + 0 * LEADS, time=origins + LEADS)
    members = {f"g{n}": ids[n * GROUP : (n + 1) * GROUP].to_list() for n in range(groups)}
    results = score(
        keys(time=np.arange(days)).with_columns(power=100.0),
        forecasts={
            arm: rows.with_columns(pl.Series("q0.5", 100 + (size * np.sqrt(LEADS)).ravel()))
            for arm, size in errors.items()
        },
        settings={"groups": members},
    )
    pooled = pl.col("series_id") == "all"
    chosen = pl.when(pooled).then(pl.col("slice").is_in(list(members))).otherwise(pl.col("slice") == "all")
    return results.contrasts.filter(chosen).with_columns(pooled=pooled)


def covered(lines: pl.DataFrame) -> float:
    return float(((lines["low"] <= 0) & (lines["high"] >= 0)).sum() / len(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few trials, only to check that it runs")
    parser.add_argument("--runs", type=int, default=20, help="of ten groups each, for every loss and span")
    arguments = parser.parse_args()
    tiny = arguments.tiny
    groups, runs = (1, 1) if tiny else (10, arguments.runs)
    trials = groups * runs * len(LOSSES)
    print(f"Months, then coverage (%) of {trials * GROUP} series and of {trials} groups")
    shares = []
    for months in MONTHS[:1] if tiny else MONTHS:
        lines = pl.concat(intervals(loss, months, groups, seed) for loss in LOSSES for seed in range(runs))
        shares += [covered(lines.filter(pooled=pooled)) for pooled in (False, True)]
        print(f"| {months} | {100 * shares[-2]:.1f} | {100 * shares[-1]:.1f} |", flush=True)
    outside = np.abs(np.array(shares) - 0.945) - 0.025
    print(
        "Too few trials to judge."
        if tiny
        else f"{np.sum(outside <= 1e-9)} of {len(shares)} are within 92 to 97%."
    )
    return 0 if tiny or (outside < 2 * np.sqrt(0.95 * 0.05 / trials)).all() else 1


if __name__ == "__main__":
    sys.exit(main())
