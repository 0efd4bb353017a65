"""`gridbench explain`."""

from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.messages import printable, say, warn
from gridbench.cli.options import (
    JobsOption,
    OutOption,
    StoreOption,
    StudyArgument,
    WeatherOption,
    claim_threads,
    out_folder,
)


def explain(
    series: Annotated[str, typer.Option(metavar="ID", help="The series to look at.", show_default=False)],
    study: StudyArgument = Path(),
    day: Annotated[
        str | None, typer.Option(metavar="DATE", help="The local day to open on.", show_default="the worst")
    ] = None,
    arms: Annotated[
        str | None,
        typer.Option(
            metavar="all|A,B",
            help="Arms by name, files included. The first leads the page.",
            show_default="those last scored in OUT, or all",
        ),
    ] = None,
    out: OutOption = None,
    store: StoreOption = None,
    weather: WeatherOption = None,
    jobs: JobsOption = None,
) -> None:
    """Show one series up close: any day and origin, the model's parts, and the weather's share of error."""
    claim_threads(jobs)
    from gridbench.engine.jobs.explain import PAGE
    from gridbench.engine.jobs.explain import explain as run

    out, mode = out_folder(study, out), weather and weather.value
    explanation = run(study, series, arms, day=day, out=out, weather_mode=mode, store=store)
    warn(explanation.warnings)
    print(printable(explanation.headline + "".join(f" [{label.upper()}]" for label in explanation.labels)))
    say(f"wrote {out / PAGE}")
