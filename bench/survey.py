"""Every command, standard arm and reader on inputs of many shapes, from the CLI and Python, beside a floor.

Each is a whole process on a simulated fleet. The floor for reading is polars loading the same files; for a
model it is the time inside LightGBM, where that is used.
"""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bench.commands import command, write_settings
from bench.harness import Bench, Contender, Finished, run_process
from bench.nights import same_bytes, score_files
from gridbench.engine import FleetSettings, export_forecasts, simulate
from gridbench.engine.catalogue import STANDARD_ARMS

_FROM_PYTHON = """
import sys
from gridbench import engine
getattr(engine, sys.argv[1])(sys.argv[2], *sys.argv[5:], out=sys.argv[3], jobs=int(sys.argv[4]))
"""
_READ = """
import sys, polars as pl
for path in sys.argv[1:]:
    pl.read_csv(path) if path.endswith(".csv") else pl.read_parquet(path)
"""
_INSIDE_LIGHTGBM = """
import sys, time, lightgbm
from gridbench import engine
train, seconds = lightgbm.train, [0.0]
def timed(*given, **named):
    began = time.perf_counter()
    booster = train(*given, **named)
    seconds.append(time.perf_counter() - began)
    return booster
lightgbm.train = timed
engine.score(sys.argv[1], sys.argv[2], jobs=1)
print(sum(seconds))
"""


@dataclass(frozen=True)
class Shape:
    series: int = 16
    step: int = 30
    levels: int | None = None  # unset: the default eleven
    origins_a_day: int = 1
    arms: int = 2  # of files
    form: str = "parquet"  # or "shuffled", "csv" or "ensemble"


SHAPES = {
    "16 series": Shape(),
    "1 series": Shape(series=1),
    "160 series": Shape(series=160),
    "15 minutes": Shape(step=15),
    "60 minutes": Shape(step=60),
    "3 levels": Shape(levels=3),
    "99 levels": Shape(levels=99),
    "4 origins a day": Shape(origins_a_day=4),
}
FILE_SHAPES = {
    "40 arms": Shape(arms=40),
    "shuffled": Shape(form="shuffled"),
    "CSV": Shape(form="csv"),
    "an ensemble of 11": Shape(form="ensemble"),
}


class Survey:
    def __init__(self, bench: Bench, folder: Path) -> None:
        self.bench, self.folder = bench, folder

    def study(self, shape: Shape) -> Path:
        size: dict[str, Any] = {"series": shape.series, "step": shape.step}
        if self.bench.tiny:
            size |= {"series": 1, "years": 0.2, "members": 3}
        fleet = FleetSettings(**size)
        study = self.folder / f"{shape.series} at {shape.step}"
        if not study.exists():
            simulate(study, fleet)
        settings = fleet.study.model_dump(include={"timezone", "holidays", "first_origin", "last_origin"})
        settings["origin_time"] = [f"{hour:02}:00" for hour in (9, 3, 15, 21)[: shape.origins_a_day]]
        if shape.levels:
            settings["levels"] = [round((at + 1) / (shape.levels + 1), 4) for at in range(shape.levels)]
        write_settings(study, {"study": settings})
        return study

    def files(self, shape: Shape) -> Path:
        """A study of readings and `climatology`'s forecasts of them, once for each arm."""
        source, study = self.study(shape), self.folder / "files"
        shutil.rmtree(study, ignore_errors=True)
        path = export_forecasts(source, "climatology", out=study).paths["climatology"]
        shutil.copy(source / "power.parquet", study)
        rows, keys = pl.scan_parquet(path), ["series_id", "origin", "time"]
        first = path.with_name("arm_0.csv" if shape.form == "csv" else "arm_0.parquet")
        if shape.form == "shuffled":
            rows = rows.sort(pl.struct(keys).hash())
        elif shape.form == "ensemble":
            rows = rows.unpivot(index=keys, variable_name="member").sort(*keys, "member")
            rows = rows.with_columns(pl.col("member").rank("dense") - 1)
        (rows.sink_csv if shape.form == "csv" else rows.sink_parquet)(first)
        path.unlink()
        for arm in range(1, shape.arms):
            first.with_stem(f"arm_{arm}").hardlink_to(first)
        return study

    def _python(self, name: str, code: str, *arguments: str | Path) -> Contender:
        run = partial(run_process, [sys.executable, "-c", code, *arguments], self.bench.threads)
        return Contender(name, run, self.bench.threads, answer=None)

    def reading(self, *paths: Path) -> Contender:
        return self._python("floor: polars reads the files", _READ, *paths)

    def inside_lightgbm(self, study: Path, arm: str) -> Contender:
        def run() -> Finished:
            done = run_process([sys.executable, "-c", _INSIDE_LIGHTGBM, study, arm], 1)
            return replace(done, seconds=float(done.stdout))

        return Contender("floor: inside LightGBM", run, answer=None)

    def time(self, work: str, job: str, study: Path, arms: str | None, *floors: Contender) -> None:
        out, threads = self.folder / "out", self.bench.threads
        cold = command("CLI", [job, study, *(["--arms", arms] if arms else [])], out, threads)
        function = "export_forecasts" if job == "forecast" else job
        python = self._python(
            "Python", _FROM_PYTHON, function, study, out, str(threads), *filter(None, [arms])
        )
        contenders = [cold, replace(python, prepare=cold.prepare)]
        if job == "score":
            contenders = [replace(each, answer=lambda _: score_files(out)) for each in contenders]
            contenders.insert(1, replace(cold, name="CLI, again", prepare=lambda: None))
        self.bench.compare(work, [*contenders, *floors], same_bytes, repeats=1, warm_up=False)


def main(arguments: Sequence[str] | None = None) -> None:
    bench = Bench.from_arguments(__doc__, arguments)
    with tempfile.TemporaryDirectory() as temporary:
        survey, few = Survey(bench, Path(temporary)), 1 if bench.tiny else None
        for name, shape in list((SHAPES | FILE_SHAPES).items())[:few]:
            if bench.wants(work := f"Files: {name}"):
                study = survey.files(shape)
                paths = [study / "power.parquet", *(study / "forecasts").glob("arm_*")]
                survey.time(work, "score", study, "all", survey.reading(*paths))
        for name, shape in SHAPES.items() if not bench.tiny else ():
            if bench.wants(work := f"Shapes, gam_kalman: {name}"):
                survey.time(work, "score", survey.study(shape), "gam_kalman")
        for arm in STANDARD_ARMS[:few]:
            if bench.wants(work := f"Arms, 1 series: {arm}"):
                study = survey.study(SHAPES["1 series"])
                floors = [survey.inside_lightgbm(study, arm)] if arm in ("boosted", "blend") else []
                survey.time(work, "score", study, arm, *floors)
        for job in ("check", "switching", "closure", "forecast")[:few]:
            for name in ("16 series", "160 series")[:few]:
                if bench.wants(work := f"Commands: {job}, {name}"):
                    study = survey.study(SHAPES[name])
                    arms = "manual_heuristic" if job == "forecast" else None
                    survey.time(work, job, study, arms, survey.reading(study / "power.parquet"))
    bench.finish()


if __name__ == "__main__":
    main()
