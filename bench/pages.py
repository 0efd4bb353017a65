"""What the report adds to a run, imports included, and how fast `check` reads a simulated fleet."""

import pickle
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.harness import Bench, Contender, run_process
from gridbench.engine import check, score, simulate_study

ALLOWANCE = 0.3  # seconds that the report may add to scoring 16 series
_ARMS = ("manual_heuristic", "climatology", "gam", "gam_kalman")

# A fresh process with the modules that a scoring run has loaded by the time it writes its files.
_WRITE = """
import pathlib, pickle, sys
from gridbench.engine.jobs.score import result_files
from gridbench.engine.core.output import update_files
folder = pathlib.Path(sys.argv[1])
results = pickle.loads((folder / "results.pickle").read_bytes())
update_files(folder, result_files(results, report=sys.argv[2] == "with"))
"""


def report_cost(bench: Bench, folder: Path) -> None:
    series, years, arms = (2, 0.5, _ARMS[:2]) if bench.tiny else (16, 2, _ARMS)
    results = score(simulate_study(series=series, years=years, runs=False).study, arms, jobs=bench.threads)
    (folder / "results.pickle").write_bytes(pickle.dumps(results))

    def writing(choice: str) -> Contender:
        command = [sys.executable, "-c", _WRITE, str(folder), choice]
        return Contender(f"{choice} the report", lambda: run_process(command), bench.threads, answer=None)

    work = f"report: write the results of {len(arms)} arms on {series} simulated series"
    comparison = bench.compare(work, [writing("with"), writing("without")], repeats=15)
    comparison.notes["report.html, kB"] = (folder / "report.html").stat().st_size // 1000
    if not bench.tiny:
        added = comparison.timings[0].median - comparison.timings[1].median
        comparison.notes["added"] = f"{added:.3f} s, against an allowance of {ALLOWANCE} s"


def check_speed(bench: Bench, folder: Path) -> None:
    series, years = (2, 0.5) if bench.tiny else (250, 3)
    study = simulate_study(series=series, years=years, runs=False).study
    readings = sum(len(study.readings[name].power) for name in study.meters)
    ours = Contender("gridbench", lambda: check(study, out=folder, jobs=bench.threads), bench.threads, None)
    work = f"check: {series} simulated series of {years} years, held in memory"
    comparison = bench.compare(work, [ours], items=readings, unit="reading", repeats=3)
    comparison.notes["check.html, kB"] = (folder / "check.html").stat().st_size // 1000


def main(arguments: Sequence[str] | None = None) -> None:
    bench = Bench.from_arguments(__doc__, arguments)
    with tempfile.TemporaryDirectory() as folder:
        for name, work in (("report", report_cost), ("check", check_speed)):
            if bench.wants(name):
                work(bench, Path(folder))
    bench.finish()


if __name__ == "__main__":
    main()
