"""Score Parquet files of forecasts, as a whole process, beside tuned polars and DuckDB scripts.

The shapes are a fleet of day-ahead forecasts in three layouts, that fleet's next night, and a few long
series. gridbench also writes every other metric and its report.
"""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl

from bench.commands import command, headline_scores
from bench.forecast_files import LAYOUTS, FileStudy
from bench.harness import Bench, Contender, close_to, option_parser, run_process
from bench.nights import same_bytes, score_files

PEERS = Path(__file__).parent / "peers"
METRICS = ("score", "mae", "coverage_90")
REPEATS = 3


def our_answer(out: Path) -> list[float]:
    lines = [line for _, line in sorted(headline_scores(out).items())]
    return [*(line[metric] for line in lines for metric in METRICS), lines[0]["rows"]]


def agree(ours: list[float], theirs: list[float]) -> None:
    """The same rows exactly; the same scores to within the peers' float32 arithmetic."""
    close_to(0)(ours[-1], theirs[-1])
    close_to(1e-4)(ours, theirs)


def peer(name: str, study: Path, threads: int, target: float | None = None) -> Contender:
    out = study.with_name(name)
    script = [sys.executable, PEERS / f"{name.lower()}_scoring.py", study, out]
    return Contender(
        f"{name} script",
        lambda: run_process([*script, *[str(threads)] * (name == "DuckDB")], threads),
        threads,
        answer=lambda _: list(pl.read_csv(out / "pooled.csv").row(0)),
        target=target,
    )


def scoring(name: str, study: Path, threads: int) -> Contender:
    return command(name, ["score", study, "--arms", "all"], study.with_name("out"), threads)


def fresh_runs(bench: Bench, work: str, shape: FileStudy, study: Path, target: float) -> None:
    ours = [scoring("gridbench score", study, bench.threads)]
    if bench.threads > 1:
        ours.append(replace(scoring("gridbench score --jobs 1", study, 1), target=0.9 * bench.threads))
    contenders = [replace(each, answer=lambda _: our_answer(study.with_name("out"))) for each in ours]
    contenders += [peer("polars", study, bench.threads, target), peer("DuckDB", study, bench.threads)]
    first = not bench.comparisons  # Later studies were just written, and the kernels are compiled by then.
    bench.compare(work, contenders, agree, shape.arms * shape.rows, repeats=REPEATS, warm_up=first)


def next_night(bench: Bench, work: str, study: Path) -> None:
    """Score the study without its last files and its last day of readings, and then time it with them."""
    out, saved, aside = (study.with_name(name) for name in ("out", "last night", "aside"))
    fresh = replace(scoring("a fresh run", study, bench.threads), answer=lambda _: score_files(out), target=5)
    newest = [max(arm.iterdir()) for arm in (study / "forecasts").iterdir()]
    power = study / "power.parquet"
    aside.mkdir()
    moved = {path: path.rename(aside / str(number)) for number, path in enumerate([*newest, power])}
    readings = pl.scan_parquet(moved[power])
    readings.filter(pl.col("time") <= pl.col("time").max() - timedelta(days=1)).sink_parquet(power)
    fresh.prepare()
    fresh.run()
    out.rename(saved)
    for path, kept in moved.items():
        kept.replace(path)

    def restore() -> None:
        fresh.prepare()
        shutil.copytree(saved, out)

    night = replace(fresh, name="gridbench score", prepare=restore, target=None)
    bench.compare(work, [night, fresh], same_bytes, repeats=REPEATS, warm_up=False)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument(
        "--large",
        action="store_true",
        help="2,500 series × 365 origins; needs 15 GB of disk, and 20 GB of memory for polars",
    )
    bench = Bench(parser.parse_args(arguments))
    fleet = (4, 10) if bench.tiny else (2500, 365) if bench.options.large else (1000, 120)
    shapes = {
        f"Fleet, {layout}": (FileStudy(3, *fleet, 48, layout), 3 if bench.options.large else 2)
        for layout in (LAYOUTS[-1:] if bench.tiny else LAYOUTS)
    }
    long = FileStudy(3, 2, 40, 96) if bench.tiny else FileStudy(8, 16, 308, 672)
    for name, (shape, target) in {**shapes, "Long series": (long, 2.5)}.items():
        size = f"{shape.arms} arms of {shape.series:,} series × {shape.origins} origins × {shape.leads} leads"
        work, night = f"{name}: {size}", f"The next night: {size}"
        by_night = shape.layout == "daily" and bench.wants(night)
        if bench.wants(work) or by_night:
            with tempfile.TemporaryDirectory() as scratch:
                shape.write(study := Path(scratch, "study"))
                if bench.wants(work):
                    fresh_runs(bench, work, shape, study, target)
                if by_night:
                    next_night(bench, night, study)
    bench.finish()


if __name__ == "__main__":
    main()
