"""`gridbench score`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gridbench.cli.messages import progress_bar, say, warn
from gridbench.cli.options import (
    ArmsOption,
    Format,
    FormatOption,
    JobsOption,
    OutOption,
    SchedulerOption,
    StoreOption,
    StudyArgument,
    WeatherOption,
    claim_threads,
    out_folder,
)
from gridbench.engine.core.errors import InputError, NoRowsError

_DEMO_FOLDER = "demo-study"
_ALARM = 3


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
    store: StoreOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    weather: WeatherOption = None,
    output_format: FormatOption = Format.table,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="all|A,B",
            help="Exit with 3 if one of these arms is failing, missing, stale, worse or miscalibrated.",
        ),
    ] = None,
    worse_by: Annotated[
        float, typer.Option(min=0, metavar="SHARE", help="For --fail-on: how far a score may rise.")
    ] = 0.1,
    coverage_within: Annotated[
        float, typer.Option(min=0, metavar="SHARE", help="For --fail-on: how far coverage may be from 90%.")
    ] = 0.05,
) -> None:
    """Score arms on the same rows, and say which is better."""
    claim_threads(jobs)
    from gridbench.cli.printing.leaderboard import print_json, print_results
    from gridbench.engine.core.settings import parse
    from gridbench.engine.jobs.alarms import Tolerances, alarms, unchecked
    from gridbench.engine.jobs.history import add_to_history
    from gridbench.engine.jobs.score import score as run

    out = out_folder(study, out)
    tolerances = parse(Tolerances, {"worse_by": worse_by, "coverage_within": coverage_within}, "--fail-on")
    watched = [name.strip() for names in fail_on or () for name in names.split(",")]
    if "all" not in (listed := [name.strip() for name in arms.split(",")]):
        _check_watched(watched, listed)  # now, not after the night's work
    if demo:
        if study != Path():
            raise InputError(f"--demo makes a study of its own; leave out either it or {study}")
        study = _simulate_demo(out)
    try:
        with progress_bar("scoring") as progress:
            results = run(
                study,
                arms,
                out=out,
                slices=slices,
                weather_mode=weather,
                store=store,
                scheduler=scheduler,
                jobs=jobs,
                progress=progress,
            )
    except NoRowsError as error:
        if not watched:
            raise
        _raise_alarms([" ".join(str(error).split())])
    history = add_to_history(results, out)
    warn(results.warnings)
    (print_json if output_format is Format.json else print_results)(results)
    say(f"wrote {out / 'report.html'}, with the tables beside it")
    absent = history.absent_files() if "all" in listed else ()
    known = list(dict.fromkeys([*history.lines, *absent, *results.run["empty_arms"]]))
    _check_watched(watched, known)
    watched = [arm for arm in known if arm in watched or "all" in watched]
    warn(gap for arm in watched for gap in unchecked(arm, results, history))
    if raised := [alarm for arm in watched for alarm in alarms(arm, results, history, tolerances)]:
        _raise_alarms(raised)


def _raise_alarms(alarms: list[str]) -> NoReturn:
    for alarm in alarms:
        say(f"alarm: {alarm}")
    raise typer.Exit(_ALARM)


def _check_watched(watched: list[str], scored: list[str]) -> None:
    from gridbench.engine.core.settings import suggest

    for arm in watched:
        if arm != "all" and arm not in scored:
            raise InputError(f"--fail-on: {arm!r} is not among the arms scored; {suggest(arm, scored)}")


def _simulate_demo(out: Path) -> Path:
    from gridbench.engine.simulation import simulate

    say(f"simulating a study in {out / _DEMO_FOLDER}")
    return simulate(out / _DEMO_FOLDER, series=4, years=2, seed=0)
