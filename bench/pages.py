"""What the report adds to a run, imports included; its size and time to open; `explain`; and `check`."""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bench.forecast_files import FileStudy
from bench.harness import GRIDBENCH, Bench, Contender, run_process
from gridbench.engine import Results, check, score, simulate, simulate_study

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
    _writing(bench, folder, results, "report", allowance=0.3)


def fleet_report(bench: Bench, folder: Path) -> None:
    """The page at its largest: seven arms, two kinds, coordinates, and fans of a whole week."""
    arms, series, origins = (2, 4, 3) if bench.tiny else (7, 2500, 28)
    FileStudy(arms, series, origins, 48).write(folder / "fleet")
    places = np.random.default_rng(0).uniform([50, -5], [54, 1], (series, 2))
    meters = pl.DataFrame(places, ["latitude", "longitude"], orient="row").with_columns(
        series_id=pl.Series(f"s{number:04}" for number in range(series)),
        kind=pl.Series("primary" if number % 10 else "bsp" for number in range(series)),
    )
    meters.write_csv(folder / "fleet" / "series.csv")
    # A week of leads for the whole fleet would take 8 GB, and only the fans would be any larger.
    FileStudy(arms, min(series, 16), 2, 336).write(folder / "weeks")
    results, weeks = (score(folder / name, jobs=bench.threads) for name in ("fleet", "weeks"))
    _writing(bench, folder, replace(results, fans=weeks.fans), "fleet", allowance=1)
    if not bench.tiny:
        _opening(bench, folder / "report.html")


def _writing(bench: Bench, folder: Path, results: Results, name: str, allowance: float) -> None:
    (folder / "results.pickle").write_bytes(pickle.dumps(results))

    def writing(choice: str) -> Contender:
        command = [sys.executable, "-c", _WRITE, str(folder), choice]
        return Contender(f"{choice} the report", lambda: run_process(command), bench.threads, answer=None)

    totals = results.totals
    work = f"{name}: write the results of {len(totals.arms)} arms on {len(totals.series):,} simulated series"
    comparison = bench.compare(work, [writing("with"), writing("without")], repeats=9)
    comparison.notes["report.html, kB"] = (folder / "report.html").stat().st_size // 1000
    if not bench.tiny:
        added = comparison.timings[0].median - comparison.timings[1].median
        comparison.notes["added"] = f"{added:.3f} s, against an allowance of {allowance} s"


def _opening(bench: Bench, path: Path) -> None:
    """Time the page until every table and chart is drawn. It needs playwright, and Chromium on PATH."""
    from playwright.sync_api import sync_playwright

    from tests.browser import DRAWN, QUIET

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)

        def new_tab() -> None:
            for context in browser.contexts:
                context.close()
            browser.new_context(offline=True).new_page()  # it has no compiled script from the last

        def open_page() -> None:
            [page] = browser.contexts[0].pages
            page.goto(path.as_uri())
            page.wait_for_selector(DRAWN)

        ours = Contender("gridbench", open_page, bench.threads, answer=None, prepare=new_tab)
        bench.compare("fleet: open that report in Chromium", [ours])


def explain_speed(bench: Bench, folder: Path) -> None:
    years, arms = (0.5, _ARMS[0]) if bench.tiny else (2, "all")
    study, out = simulate(folder / "study", series=2, years=years, runs=not bench.tiny), folder / "explained"
    results = score(study, arms, out=out, jobs=bench.threads)
    command = [*GRIDBENCH, "explain", study, "--out", out]
    command += ["--series", results.totals.series[-1]]
    ours = Contender("gridbench", lambda: run_process(command), bench.threads, None)
    work = f"explain: one simulated series of {years} years, after a score of {len(results.totals.arms)} arms"
    comparison = bench.compare(work, [ours], repeats=5, warm_up=False)
    comparison.notes["explain.html, kB"] = (out / "explain.html").stat().st_size // 1000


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
        works = {"report": report_cost, "fleet": fleet_report, "explain": explain_speed, "check": check_speed}
        for name, work in works.items():
            if bench.wants(name):
                work(bench, Path(folder))
    bench.finish()


if __name__ == "__main__":
    main()
