"""OpenSTEF's backtests beside gridbench's, on one thread with hindsight weather, timed and then scored.

OpenSTEF needs Python 3.12, so it gets an environment of its own:

python3.12 -m venv ../openstef
../openstef/bin/pip install "openstef-beam==4.9.*" "openstef-models[lgbm,xgb-cpu]==4.9.*"
python -m bench.openstef STUDY... --python ../openstef/bin/python --out DIR

It runs in its own `BacktestPipeline`, with one 7-day horizon, 365 days of training and 14 of context. A
separate day-ahead model, which should do better at short leads, is not tried. Each series becomes a study in
--out whose forecasts/ holds OpenSTEF's, so that it can be scored again without running OpenSTEF.
"""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from bench.commands import command, describe, headline_scores, write_settings
from bench.harness import GRIDBENCH, Bench, Contender, option_parser, positive, run_process
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, window
from gridbench.engine.core.output import file_name
from gridbench.engine.core.settings import show_duration
from gridbench.engine.readers.load import load_study
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import DEFAULT_LEVELS

# Each is a model and its days between refits: the best three of ten set-ups tried.
SET_UPS = {"lgbm_weekly": ("lgbm", 7), "lgbm_28d": ("lgbm", 28), "gblinear_weekly": ("gblinear", 7)}
OURS = ("boosted_weekly", "boosted", "blend", "manual_heuristic")
HORIZON = 7 * DAY


def stamps(times: np.ndarray) -> pl.Series:
    return pl.Series(times).cast(pl.Datetime("us", "UTC"))


def day_of(time: int) -> date:
    return datetime.fromtimestamp(time / 1e6, UTC).date()


def write_study(study: Study, series_id: str, origins: np.ndarray, folder: Path) -> None:
    """One series of `study`, with its readings and weather as recorded."""
    meter, readings, settings = study.meters[series_id], study.readings[series_id], study.settings
    (folder / "forecasts").mkdir(parents=True, exist_ok=True)
    times = stamps(readings.grid.times(readings.start, readings.stop))
    power = pl.DataFrame({"series_id": series_id, "time": times, "power": readings.power})
    power.drop_nans().write_parquet(folder / "power.parquet")
    facts = {key: value for key, value in asdict(replace(meter, parent_id=None)).items() if value is not None}
    pl.DataFrame(facts).rename({"id": "series_id"}).write_parquet(folder / "series.parquet")
    observed = study.weather[str(meter.site_id)]
    weather = pl.DataFrame({"site_id": meter.site_id, "time": stamps(observed.times), **observed.columns})
    weather.write_parquet(folder / "weather.parquet")
    table = {
        "timezone": settings.timezone,
        "holidays": settings.holidays,
        "first_origin": day_of(origins[0]),
        "last_origin": day_of(origins[-1]),
        "origin_time": f"{settings.origin_time[0]:%H:%M}",
        "horizon": show_duration(HORIZON),
        "reading_delay": show_duration(settings.reading_delay),
        "zeros": settings.zeros,
        "weather": "hindsight",
    }
    if study.simulated:
        (folder / "simulated.json").write_text("{}")
    write_settings(folder, {"study": table, "arms.boosted_weekly": {"model": "boosted", "refit": "weekly"}})


def peer_table(study: Study, series_id: str) -> pl.DataFrame:
    """What gridbench's own arms see: readings without metering faults, and weather on their grid."""
    run = Backtest(study, DEFAULT_LEVELS).series(series_id)
    sky, start = run.data.weather.sky, run.series.readings.start
    stop = run.series.readings.stop + run.leads
    columns = {
        name: window(run.data.weather.observed(name), sky.start, start, stop)
        for name in run.data.weather.columns
    }
    columns["load"] = window(run.series.usable, start, start, stop)
    wide = {name: values.astype(float) for name, values in columns.items()}
    return pl.DataFrame({"time": stamps(run.grid.times(start, stop)), **wide})


def peer(python: Path, set_up: str, study: Study, folder: Path, scratch: Path) -> Contender:
    (meter,), origins = study.meters.values(), study_origins(study)
    job = {
        "series_id": meter.id,
        "model": SET_UPS[set_up][0],
        "refit_days": SET_UPS[set_up][1],
        "levels": DEFAULT_LEVELS,
        "latitude": meter.latitude,
        "longitude": meter.longitude,
        "country": (study.settings.holidays or "GB")[:2],
        "step": study.readings[meter.id].grid.step,
        "horizon": HORIZON,
        "reading_delay": study.settings.reading_delay,
        "first_origin": int(origins[0]),
        "last_origin": int(origins[-1]),
    }
    (scratch / f"{set_up}.json").write_text(json.dumps(job))
    files = [
        scratch / f"{set_up}.json",
        scratch / "table.parquet",
        folder / f"forecasts/openstef_{set_up}.parquet",
    ]
    run = partial(run_process, [python, "-I", Path(__file__).with_name("openstef_backtest.py"), *files], 1)
    return Contender(f"OpenSTEF {set_up}", run, answer=None, target=20 if set_up == "lgbm_weekly" else None)


def compare(bench: Bench, whole: Study, series_id: str, scratch: Path) -> None:
    options = bench.options
    folder = (options.out or scratch) / file_name(series_id)
    days = 2 if bench.tiny else options.days
    write_study(whole, series_id, study_origins(whole)[:: len(whole.settings.origin_time)][:days], folder)
    study = load_study(folder)
    peer_table(study, series_id).write_parquet(scratch / "table.parquet")
    set_ups = options.set_ups if options.python else []

    ours = command(
        "gridbench boosted, weekly", ["forecast", folder, "--arms", OURS[0]], scratch / "export", 1
    )
    if not bench.tiny:
        ours.run()  # compiles; OpenSTEF has nothing to compile, and is too slow to run twice
    contenders = [ours, *(peer(options.python, set_up, study, folder, scratch) for set_up in set_ups)]
    label = "simulated, hindsight weather" if study.simulated else "hindsight weather"
    notes = bench.compare(f"{series_id} ({label})", contenders, repeats=1, warm_up=False).notes

    theirs = [f"openstef_{set_up}" for set_up in set_ups]
    run_process([*GRIDBENCH, "score", folder, "--arms", ",".join([*OURS, *theirs])])
    rows = headline_scores(folder / "results")
    notes.update({arm: describe(row) for arm, row in rows.items()})
    scores = {arm: row["score"] for arm, row in rows.items()}
    for other in ["manual_heuristic", *sorted(theirs, key=scores.__getitem__)[:1]]:
        notes[f"blend against {other}"] = f"{scores['blend'] / scores[other] - 1:+.1%}"
    if not set_ups:
        notes["OpenSTEF"] = "not run; give --python"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("studies", nargs="*", type=Path, help="default: one simulated series")
    parser.add_argument("--python", type=Path, help="the interpreter that has OpenSTEF")
    parser.add_argument("--set-ups", nargs="+", choices=list(SET_UPS), default=list(SET_UPS))
    parser.add_argument("--days", type=positive, help="only the first this many days of origins")
    parser.add_argument("--out", type=Path, help="keep the studies, forecasts and results here")
    bench = Bench(parser.parse_args(arguments))
    if not (bench.options.python or bench.tiny):
        parser.error("give --python: the interpreter of an environment that has OpenSTEF")
    studies = [load_study(folder) for folder in bench.options.studies]
    for study in studies or [simulate_study(series=1, years=1 if bench.tiny else 2, runs=False).study]:
        for meter in study.meters.values():
            suits = (
                meter.kind != "generator" and meter.latitude is not None and meter.site_id in study.weather
            )
            if suits and bench.wants(meter.id):
                with tempfile.TemporaryDirectory() as scratch:
                    compare(bench, study, meter.id, Path(scratch))
    bench.finish()


if __name__ == "__main__":
    main()
