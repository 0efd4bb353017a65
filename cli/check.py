"""`gridbench check`."""

from pathlib import Path
from typing import Annotated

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


def check(
    study: StudyArgument = Path(),
    series: Annotated[
        str | None, typer.Option(metavar="A,B", help="Series, or groups of them.", show_default="all")
    ] = None,
    out: OutOption = None,
    jobs: JobsOption = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Say what the data holds, what is wrong with it, and which setting deals with that."""
    claim_threads(jobs)
    from gridbench.cli.printing.findings import print_findings
    from gridbench.cli.printing.survey import print_survey
    from gridbench.engine.jobs.check import check as run

    out = out_folder(study, out)
    with progress_bar("checking") as progress:
        checked = run(study, series, out=out, jobs=jobs, progress=progress)
    print_survey(checked, print_findings, output_format, out)
