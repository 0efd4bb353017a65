"""`gridbench score`."""

from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.options import (
    ArmsOption,
    Format,
    FormatOption,
    JobsOption,
    OutOption,
    StudyArgument,
    WeatherOption,
    out_folder,
)
from gridbench.cli.progress import progress_bar, say, warn
from gridbench.engine.errors import InputError
from gridbench.engine.jobs.executor import claim_threads

_DEMO_FOLDER = "demo-study"


def score(
    study: StudyArgument = Path(),
    arms: ArmsOption = "all",
    demo: Annotated[
        bool, typer.Option("--demo", help="Simulate a small study under --out, and score it.")
    ] = False,
    out: OutOption = None,
    slices: Annotated[
        str,
        typer.Option(
            metavar="all|A,B",
            help="Slices to add, by name (cold_nights, sunny_middays, christmas, ...) or by family "
            "(season, light, weather, calendar, switching, alternate_months).",
            show_default=False,
        ),
    ] = "",
    jobs: JobsOption = None,
    weather: WeatherOption = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Score arms on the same rows, and say which is better."""
    claim_threads(jobs)
    from gridbench.cli.leaderboard import print_json, print_results
    from gridbench.engine.jobs.score import score as run

    out = out_folder(study, out)
    if demo:
        if study != Path():
            raise InputError(f"--demo makes a study of its own; leave out either it or {study}")
        study = _simulate_demo(out)
    with progress_bar("scoring") as progress:
        results = run(
            study,
            arms,
            out=out,
            slices=slices,
            weather_mode=weather,
            jobs=jobs,
            progress=progress,
        )
    warn(results.warnings)
    (print_json if output_format is Format.json else print_results)(results)
    say(f"wrote {out / 'report.html'}, with the tables beside it")


def _simulate_demo(out: Path) -> Path:
    from gridbench.engine.simulation import simulate

    say(f"simulating a study in {out / _DEMO_FOLDER}")
    return simulate(out / _DEMO_FOLDER, series=6, years=2, seed=0)
