"""`gridbench closure`."""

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
    from gridbench.engine.network.closure.result import ClosureResult

_AUDIT = {
    "parent_id": ("parent", ""),
    "verdict": ("verdict", ""),
    "multiplier_mw": ("MW", ".2f"),
    "multiplier_mva": ("MVA", ".2f"),
    "multiplier_generators": ("generators", ".2f"),
    "residual": ("residual", ".2f"),
    "later_residual": ("held out", ".2f"),
    "later_offset": ("offset", "+.2f"),
}
_GENERATORS = {
    "generator_id": ("generator", ""),
    "series_id": ("meter", ""),
    "verdict": ("verdict", ""),
    **{name: (name, "+.2f") for name in ("slope", "low", "high", "placebo")},
}
_ALARMS = {
    "parent_id": ("parent", ""),
    **{name: (name, "%Y-%m-%d") for name in ("start", "raised", "end")},
    "shift": ("points", "+.2f"),
    "suspect_id": ("likeliest meter", ""),
    "scale_error": ("error", "+.0%"),
}


def closure(
    study: StudyArgument = Path(),
    out: OutOption = None,
    threshold: Annotated[
        float | None, typer.Option(help="The least evidence for an alarm.", show_default="7")
    ] = None,
    jobs: JobsOption = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Audit each supply point against its children, and watch for meters that go wrong."""
    claim_threads(jobs)
    from gridbench.cli.printing.survey import print_survey
    from gridbench.engine.jobs.closure import closure as run

    out = out_folder(study, out)
    settings = {} if threshold is None else {"threshold": threshold}
    with progress_bar("auditing", "supply points") as progress:
        result = run(study, settings, out=out, jobs=jobs, progress=progress)
    print_survey(result, _print_tables, output_format, out)


def _print_tables(result: "ClosureResult") -> None:
    from gridbench.cli.printing.frames import print_frame

    worst = result.audit.sort("residual", descending=True, nulls_last=True, maintain_order=True)
    print_frame("Multipliers, and residuals in points", worst, _AUDIT)
    carriers = result.generators.filter(result.generators["verdict"] != "does not carry")
    print_frame("Meters that may carry a generator (a slope of -1)", carriers, _GENERATORS)
    print_frame(
        "Alarms, latest first",
        result.alarms.sort("raised", descending=True, maintain_order=True),
        _ALARMS,
    )
