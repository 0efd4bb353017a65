"""`gridbench experiment run|register|list|index`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.messages import printable, progress_bar, say, warn
from gridbench.cli.options import (
    Format,
    FormatOption,
    JobsOption,
    OutOption,
    SchedulerOption,
    StoreOption,
    claim_threads,
    out_folder,
)

app = typer.Typer(help="Take a plan to a verdict and a page.", no_args_is_help=True, rich_markup_mode=None)

PlanArgument = Annotated[
    str, typer.Argument(metavar="PLAN", help="A TOML file, or a shipped plan's name or number.")
]
StudyOption = Annotated[
    Path | None,
    typer.Option("--study", metavar="STUDY", help="The study's folder.", show_default="a simulated fleet"),
]
RecordsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where plans are registered and results kept. Experiments that share it are audited together.",
        show_default="OUT/experiments",
    ),
]
VariantOption = Annotated[str | None, typer.Option(metavar="NAME", help="Apply one of the plan's variants.")]
ArmOption = Annotated[
    list[str] | None,
    typer.Option(
        "--arm", metavar="NAME=ARM", help="Put your arm or file in place of the plan's. Repeatable."
    ),
]


def _pointed(arms: list[str] | None) -> dict[str, str]:
    pairs = [arm.partition("=")[::2] for arm in arms or ()]
    if not all(name and arm for name, arm in pairs):
        raise typer.BadParameter("write NAME=ARM, such as candidate=blend", param_hint="--arm")
    return dict(pairs)


@app.command()
def run(
    plan: PlanArgument,
    study: StudyOption = None,
    variant: VariantOption = None,
    arms: ArmOption = None,
    out: OutOption = None,
    records: RecordsOption = None,
    store: StoreOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Run a plan. One that is not yet registered is registered first."""
    claim_threads(jobs)
    from gridbench.cli.printing.verdict import print_outcome
    from gridbench.engine.core.output import to_json
    from gridbench.engine.jobs.experiment import run_experiment, summary_of

    out = out_folder(study or Path(), out)
    outcome = run_experiment(
        plan,
        study,
        variant=variant,
        arms=_pointed(arms),
        out=out,
        records=records,
        store=store,
        scheduler=scheduler,
        jobs=jobs,
        steps=lambda label: progress_bar(label, "done"),
    )
    warn(outcome.results.warnings if outcome.results else ())
    warn(f"this data lacks {lack}" for lack in outcome.lacks)
    if output_format is Format.json:
        sys.stdout.write(to_json(summary_of(outcome)))
    else:
        print_outcome(outcome)
    say(f"wrote {out / 'report.html'}, with the tables beside it")


@app.command()
def register(
    plan: PlanArgument,
    study: StudyOption = None,
    variant: VariantOption = None,
    arms: ArmOption = None,
    out: OutOption = None,
    records: RecordsOption = None,
) -> None:
    """Fix a plan by its hash before it is run. Whatever changes later is marked post hoc."""
    from gridbench.engine.experiments.loading import draft_plan
    from gridbench.engine.experiments.records import RECORDS, Records

    loaded, mistakes = draft_plan(plan, variant, _pointed(arms))
    if study is not None:
        from gridbench.engine.experiments.validation import set_up
        from gridbench.engine.readers.load import load_study

        with mistakes.ahead_of_errors():
            set_up(loaded, load_study(study), {}, mistakes)
    mistakes.raise_if_any()
    folder = records or out_folder(study or Path(), out) / RECORDS
    registration = Records(folder).register(loaded)
    print(printable(f"{registration.name} is registered as {registration.hash} ({registration.at[:19]}Z)"))
    say(f"kept in {folder}; run it with the same --study, --out or --records")


@app.command("list")
def list_plans(
    plan: Annotated[
        str | None, typer.Argument(metavar="[PLAN]", help="Print this plan's TOML, to start your own from.")
    ] = None,
) -> None:
    """List the shipped plans, or print one."""
    from gridbench.engine.experiments.loading import shipped_file, shipped_plans

    if plan is not None:
        sys.stdout.write(shipped_file(plan).read_text("utf-8"))
        return
    plans = shipped_plans()
    width = max(len(shipped.name) for shipped in plans)
    for shipped in plans:
        print(f"{shipped.name:{width}}  {shipped.title}")


@app.command()
def index(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIR]...", help="Studies, or folders of results or of records.", show_default="here"
        ),
    ] = None,
    study: Annotated[Path | None, typer.Option("--study", metavar="STUDY", help="The same as DIR.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write index.html and index.csv here. With no DIR, look here too."),
    ] = None,
    output_format: FormatOption = Format.table,
) -> None:
    """List all experiments by theme, newest first."""
    from gridbench.cli.printing.verdict import print_index
    from gridbench.engine.core.output import to_json
    from gridbench.engine.experiments.records import RECORDS
    from gridbench.engine.jobs.experiment_index import experiment_index

    here = out if out is not None and (out / RECORDS).is_dir() else study or Path()
    table = experiment_index(*(folders or [here]), out=out)
    if output_format is Format.json:
        sys.stdout.write(to_json({"format": 1, "experiments": table.to_dicts()}))
    else:
        print_index(table)
    if out is not None:
        say(f"wrote {out / 'index.html'} and index.csv")
