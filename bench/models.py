"""gridbench's own cost around a fleet model, and mlforecast and Chronos-2 through it and alone."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.commands import command, headline_scores, write_settings
from bench.harness import Bench, Contender, option_parser, positive, run_process
from gridbench.engine import Study, load_study, simulate
from gridbench.engine.core.clock import DAY, to_datetime
from gridbench.engine.models.libraries.windows import filled

PEER = Path(__file__).with_name("peers") / "library_backtests.py"
TRIVIAL = """
import numpy as np

class Points:
    version = 1

    def fit_fleet(self, histories):
        self.series = len(histories)

    def predict_many(self, histories, requests):
        last = np.nan_to_num([history.power[-1] for history in histories]).astype(np.float32)
        return last[:, None].repeat(len(requests[0].times), axis=1)

class Quantiles(Points):
    def predict_quantiles_many(self, histories, requests):
        levels = requests[0].levels.astype(np.float32)
        return self.predict_many(histories, requests)[:, None] + levels[:, None]
"""


def trivial(bench: Bench, source: Path, folder: Path) -> None:
    study = Path(shutil.copytree(source, folder / "trivial", copy_function=shutil.copyfile))
    study.chmod(0o755)
    (study / "trivial.py").write_text(TRIVIAL)
    with (study / "gridbench.toml").open("a") as settings:
        settings.writelines(
            f'\n[arms.{name}]\nmodel = "trivial.py:{name}"\n' for name in ("Quantiles", "Points")
        )
    arms = {
        "Its own quantiles": "Quantiles",
        "Points, with bands": "Points",
        "manual_heuristic": "manual_heuristic",
    }
    runs = [
        command(name, ["score", study, "--arms", arm], folder / "out", bench.threads)
        for name, arm in arms.items()
    ]
    bench.compare("A trivial fleet model", runs, repeats=3).notes["Target on two cores"] = "5 s for 96 series"


def beside_library(
    bench: Bench, library: str, study: Study, folder: Path, series: int, origins: int, arm: dict[str, Any]
) -> None:
    """Both get the same readings, with gaps filled, and daily 7-day origins at midnight."""
    folder.mkdir()
    readings = list(study.readings.items())[:series]
    grid = readings[0][1].grid
    stop = min(grid.time(each.stop - 1) for _, each in readings) // DAY * DAY
    power = pl.concat(
        pl.DataFrame(
            {
                "unique_id": name,
                "ds": grid.times(each.start, each.stop).view("M8[us]"),
                "y": filled(study.series(name).trusted, grid.per_day),
            }
        )
        for name, each in readings
    ).filter(pl.col("ds") <= np.datetime64(stop, "us"))
    power.write_parquet(folder / "power.parquet")
    last = to_datetime(stop).date() - timedelta(7)

    def until(day: object) -> None:
        dates = {"first_origin": last - timedelta(origins - 1), "last_origin": day}
        clock = {"origin_time": "00:00", "horizon": "168h", "reading_delay": "0h"}
        write_settings(folder, {"study": dates | clock, "data.power": {"timezone": "UTC"}, **arm})

    until(last)
    ours = command("gridbench", ["score", folder, "--arms", library], folder / "out", bench.threads)
    alone = [
        sys.executable,
        "-P",
        PEER,
        library,
        folder / "power.parquet",
        str(origins),
        str(7 * grid.per_day),
    ]
    errors: list[str] = []

    def run_alone() -> object:
        errors.append((done := run_process(alone, bench.threads)).stdout)
        return done

    theirs = Contender(f"{library} alone", run_alone, bench.threads, answer=None, target=1)
    work = f"{library}: {len(readings)} series, {origins} origins"
    built_in = command("gam_kalman", ["score", folder, "--arms", "gam_kalman"], folder / "own", bench.threads)
    notes = bench.compare(work, [ours, theirs, built_in], repeats=1, warm_up=False).notes
    notes["gam_kalman's MAE in MW"] = f"{headline_scores(folder / 'own')['gam_kalman']['mae_own']:.4f}"
    notes["MAE in MW"] = (
        f"{headline_scores(folder / 'out')[library]['mae_own']:.4f}; alone, {float(errors[0]):.4f}"
    )
    if library == "mlforecast":

        def night_before() -> None:
            ours.prepare()
            until(last - timedelta(1))
            ours.run()
            until(last)

        bench.compare(
            f"{work}, the last of them new", [replace(ours, prepare=night_before)], repeats=1, warm_up=False
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("study", nargs="?", type=Path, help="default: 96 simulated series")
    parser.add_argument("--origins", type=positive, default=173, help="for mlforecast")
    parser.add_argument("--series", type=positive, default=96, help="for mlforecast")
    bench = Bench(parser.parse_args(arguments))
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), bench.options.study
        if source is None:
            size = {"series": 1, "years": 0.2} if bench.tiny else {"series": 96, "years": 1}
            simulate(source := folder / "simulated", runs=False, **size)
        if bench.wants("A trivial fleet model"):
            trivial(bench, source, folder)
        study = load_study(source)
        day = next(iter(study.readings.values())).grid.per_day
        recursive = {
            "arms.mlforecast": {"model": "mlforecast:MLForecast"},
            "arms.mlforecast.options": {
                "lags": [1, 2, day, 2 * day, 3 * day, 7 * day, 14 * day],
                "date_features": ["hour", "dayofweek"],
            },
            "arms.mlforecast.options.models": {"model": "lightgbm:LGBMRegressor", "options.verbose": -1},
        }
        sizes = {
            "mlforecast": (bench.options.series, bench.options.origins, recursive),
            "chronos": (2, 12, {}),
        }
        for library, (series, origins, arm) in sizes.items():
            if bench.wants(library) and find_spec(library) and not bench.tiny:
                beside_library(bench, library, study, folder / library, series, origins, arm)
    bench.finish()


if __name__ == "__main__":
    main()
