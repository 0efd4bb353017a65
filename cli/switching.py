"""`gridbench switching`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridbench.cli.messages import progress_bar
from gridbench.cli.options import (
    Format,
    FormatOption,
    JobsOption,
    OutOption,
    StudyArgument,
    claim_threads,
    out_folder,
)

if TYPE_CHECKING:
    from gridbench.engine.network.switching.result import SwitchingResult

_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M%z", "%Y-%m-%dT%H:%M:%S%z"]
_EVENTS = {
    "series_id": ("series", ""),
    "start": ("start (UTC)", "%Y-%m-%d %H:%M"),
    "end": ("end", "%Y-%m-%d %H:%M"),
    "moved_power": ("gained", "+,.2f"),
    "neighbour_id": ("neighbour", ""),
    "evidence": ("evidence", ".0f"),
}
_ACCURACY = {
    "against": ("against", ""),
    "events": ("events", ","),
    "recall": ("recall", ".2f"),
    "weighted_recall": ("by power", ".2f"),
    "false_alarm_rate": ("false alarms", ".2f"),
    "reference_covered": ("covered", ".0%"),
    "detected_covered": ("confirmed", ".0%"),
}


def switching(
    study: StudyArgument = Path(),
    out: OutOption = None,
    live: Annotated[
        bool, typer.Option("--live", help="Use no hindsight: only what was known --at a time.")
    ] = False,
    at: Annotated[
        datetime | None,
        typer.Option(
            formats=_TIMES, metavar="TIME", help="For --live, in UTC.", show_default="the latest origin"
        ),
    ] = None,
    links: Annotated[bool, typer.Option(help="Use the study's links.")] = True,
    threshold: Annotated[
        float | None, typer.Option(help="The least evidence for a spell.", show_default="12")
    ] = None,
    shortest: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Of a spell.", show_default="1d")
    ] = None,
    longest: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Of a spell.", show_default="14d")
    ] = None,
    inject: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Also try it on a copy with RATE transfers a series-year."),
    ] = None,
    seed: Annotated[int, typer.Option(help="For --inject.")] = 0,
    jobs: JobsOption = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Find load that was moved between substations, and write it as events."""
    claim_threads(jobs)
    from gridbench.cli.printing.survey import print_survey
    from gridbench.engine.jobs.switching import switching as run

    out = out_folder(study, out)
    given = {"links": links, "threshold": threshold, "shortest": shortest, "longest": longest}
    settings = {name: value for name, value in given.items() if value is not None}
    trial = None if inject is None else {"transfers": inject, "seed": seed}
    with progress_bar("searching") as progress:
        found = run(study, settings, live=live, at=at, trial=trial, out=out, jobs=jobs, progress=progress)
    print_survey(found, _print_tables, output_format, out)


def _print_tables(found: "SwitchingResult") -> None:
    from gridbench.cli.printing.frames import print_frame

    events = found.events.sort("evidence", descending=True, maintain_order=True)
    print_frame("Still going on", events.filter("ongoing"), _EVENTS)
    print_frame("Events, strongest first", events.filter(ongoing=False), _EVENTS)
    title = "Accuracy (false alarms a series-year; covered and confirmed are shares of periods)"
    print_frame(title, found.accuracy, _ACCURACY)
