"""Nightly rescoring of simulated fleets: one more day, nothing changed, scale, and two jobs against one."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.commands import command, headline_scores
from bench.harness import Bench, Contender, option_parser, positive
from bench.nights import Nights, restore, same_bytes, score_files
from gridbench.engine.catalogue import STANDARD_ARMS
from gridbench.engine.simulation import simulate
from gridbench.engine.store.folder import Store

_TWO_ARMS = "gam_kalman,manual_heuristic"
_TINY: dict[str, Any] = {"series": 1, "years": 0.2, "members": 3, "step": 60}
_NEXT_DAY = "One more day and a corrected reading, standard arms, 16 simulated series"
_UNCHANGED = "Nothing changed, standard arms, 16 simulated series"


def scoring(name: str, study: Path, arms: str, out: Path, jobs: int) -> Contender:
    contender = command(name, ["score", study, "--arms", arms], out, jobs)
    return replace(contender, answer=lambda _: score_files(out))


def effort(out: Path) -> dict[str, Any]:
    record = json.loads((out / "run.json").read_text())
    return {how.capitalize(): record[how] for how in ("computed", "reused")}


def nights(bench: Bench, folder: Path) -> None:
    fleet = Nights.simulated(folder, **(_TINY if bench.tiny else {"series": 16}))
    arms, out, saved = (
        "manual_heuristic" if bench.tiny else ",".join(STANDARD_ARMS),
        folder / "out",
        folder / "saved",
    )
    ours = scoring("with last night's store", fleet.study, arms, out, bench.threads)
    fleet.turn_to("first")
    ours.run()  # compiles, too
    if bench.wants(_NEXT_DAY):
        restore(out, saved)
        fleet.turn_to("second")
        scratch = scoring("from scratch", fleet.study, arms, folder / "clean", bench.threads)
        contenders = [replace(ours, prepare=lambda: restore(saved, out)), replace(scratch, target=20)]
        notes = bench.compare(_NEXT_DAY, contenders, same_bytes, repeats=1, warm_up=False).notes
        notes.update(effort(out))
    if bench.wants(_UNCHANGED):
        before = score_files(out)
        notes = bench.compare(_UNCHANGED, [replace(ours, prepare=lambda: None)], repeats=5).notes
        same_bytes(score_files(out), before)
        notes.update(effort(out))


def scale(bench: Bench, folder: Path, name: str, series: int) -> None:
    study, out = simulate(folder / "study", **(_TINY if bench.tiny else {"series": series})), folder / "out"
    ours = scoring("gridbench", study, _TWO_ARMS, out, bench.threads)
    comparison = bench.compare(name, [ours], repeats=1, warm_up=series <= 16)
    timing, files = comparison.timings[0], Store(out / "store").files()
    comparison.notes["Rows of each arm, without generators"] = (
        f"{headline_scores(out)['gam_kalman']['rows']:,}"
    )
    if not bench.tiny:
        comparison.notes["Seconds a series"] = f"{timing.median / series:.3f}"
    bound = (timing.peak_bytes or 0) * bench.threads / 2**30
    comparison.notes |= {
        "Memory of all processes, at most (the largest's peak × jobs)": f"{bound:.2f} GiB",
        "Store": f"{sum(file.size for file in files) / 1e9:.3f} GB in {len(files):,} files",
    }


def two_jobs(bench: Bench, folder: Path, name: str, series: int) -> None:
    study = simulate(folder / "study", **(_TINY if bench.tiny else {"series": series}))
    arms = "manual_heuristic" if bench.tiny else _TWO_ARMS
    two, one = (scoring(f"--jobs {jobs}", study, arms, folder / str(jobs), jobs) for jobs in (2, 1))
    bench.compare(name, [two, replace(one, target=1.8)], same_bytes, repeats=1, warm_up=False)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--sizes", type=positive, nargs="+", default=[16, 160, 2500], metavar="N")
    parser.add_argument("--jobs-size", type=positive, default=160, metavar="N", help="series for two jobs")
    bench = Bench(parser.parse_args(arguments))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if bench.wants(_NEXT_DAY) or bench.wants(_UNCHANGED):
            nights(bench, folder / "nights")
        for series in bench.options.sizes[: 1 if bench.tiny else None]:
            if bench.wants(name := f"Scale: a year of two arms, {series:,} simulated series"):
                scale(bench, folder / "scale", name, series)
                shutil.rmtree(folder / "scale")
        series = bench.options.jobs_size
        if bench.wants(name := f"Two jobs against one, {series:,} simulated series"):
            two_jobs(bench, folder / "jobs", name, series)
    bench.finish()


if __name__ == "__main__":
    main()
