"""Score eight Parquet files of forecasts, as a whole process, beside a tuned polars script.

Each simulated arm has 3.3 million rows × 11 float32 levels (16 series, 308 daily origins, 14 days of half
hours), compressed with zstd, and lacks a few rows. gridbench also writes every other metric and its report.
"""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bench.commands import command, headline_scores
from bench.harness import Bench, Contender, close_to, option_parser, run_process
from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.study.settings import DEFAULT_LEVELS

PEER = Path(__file__).parent / "peers" / "polars_scoring.py"
METRICS = ("score", "mae", "coverage_90")
STEP, START = 30 * MINUTE, 20_089 * DAY  # 1 January 2025
STAMP = pl.Datetime("us", "UTC")
LACKING = 200  # rows of each arm


def write_study(folder: Path, arms: int, series: int, origins: int, leads: int) -> int:
    """Returns the rows that an arm would have if it lacked none."""
    random = np.random.default_rng(0)
    history, ids = 30 * 48, pl.Series([f"s{number:02}" for number in range(series)])
    periods = history + 48 * origins + leads + 48
    mean = random.uniform(5, 30, (series, 1)) * (1 + 0.3 * np.sin(np.arange(periods) * np.pi / 24))
    owner, period = np.indices(mean.shape).reshape(2, -1)
    (folder / "forecasts").mkdir(parents=True)
    pl.DataFrame(
        {
            "series_id": ids.gather(owner),
            "time": pl.Series(START + period * STEP).cast(STAMP),
            "power": (mean * random.normal(1, 0.05, mean.shape)).ravel(),
        }
    ).write_parquet(folder / "power.parquet")

    owner, day, lead = np.indices((series, origins, leads)).reshape(3, -1)
    origin = history + 48 * day + 18
    keys = {
        "series_id": ids.gather(owner),
        "origin": pl.Series(START + origin * STEP).cast(STAMP),
        "time": pl.Series(START + (origin + lead + 1) * STEP).cast(STAMP),
    }
    expected = mean[owner, origin + lead + 1]
    for arm in range(arms):
        centre = expected * random.normal(1, 0.01 * (arm + 1), len(expected))
        quantiles = {
            f"q{level}": (centre + 0.055 * expected * width).astype(np.float32)
            for level, width in zip(DEFAULT_LEVELS, normal_quantiles(np.array(DEFAULT_LEVELS)), strict=True)
        }
        kept = np.ones(len(expected), bool)
        kept[random.choice(len(kept), min(LACKING, len(kept) // 1000), replace=False)] = False
        pl.DataFrame(keys | quantiles).filter(kept).write_parquet(folder / "forecasts" / f"arm{arm}.parquet")
    return len(expected)


def our_answer(out: Path) -> list[float]:
    lines = [line for _, line in sorted(headline_scores(out).items())]
    return [*(line[metric] for line in lines for metric in METRICS), lines[0]["rows"]]


def their_answer(out: Path) -> list[float]:
    return list(pl.read_csv(out / "pooled.csv").row(0))


def agree(ours: list[float], theirs: list[float]) -> None:
    """The same rows exactly; the same scores to within the peer's float32 arithmetic."""
    close_to(0)(ours[-1], theirs[-1])
    close_to(1e-4)(ours, theirs)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--study", type=Path, metavar="DIR", help="keep the study in this new folder")
    bench = Bench(parser.parse_args(arguments))
    arms, *shape = (3, 2, 40, 96) if bench.tiny else (8, 16, 308, 672)
    with tempfile.TemporaryDirectory() as scratch:
        study, ours, theirs = (
            bench.options.study or Path(scratch, "study"),
            Path(scratch, "a"),
            Path(scratch, "b"),
        )
        rows = write_study(study, arms, *shape)
        scoring = command("gridbench score", ["score", study, "--arms", "all"], ours, bench.threads)
        contenders = [
            replace(scoring, answer=lambda _: our_answer(ours)),
            Contender(
                "polars script",
                lambda: run_process([sys.executable, PEER, study, theirs], bench.threads),
                bench.threads,
                answer=lambda _: their_answer(theirs),
                target=3,
            ),
        ]
        work = f"Score {arms} Parquet arms of {rows:,} simulated rows"
        bench.compare(work, contenders, agree, items=arms * rows, repeats=5)
    bench.finish()


if __name__ == "__main__":
    main()
