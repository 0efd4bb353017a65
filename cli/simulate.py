"""`gridbench simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gridbench.cli.messages import printable, progress_bar


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the study.")],
    series: Annotated[int, typer.Option(help="Series in all: Primaries, parents and generators.")] = 16,
    years: Annotated[float, typer.Option(help="Years of readings.")] = 3,
    seed: Annotated[int, typer.Option(help="The same seed gives the same fleet.")] = 0,
    step: Annotated[int, typer.Option(help="Minutes between readings: 15, 30 or 60.")] = 30,
    members: Annotated[int, typer.Option(help="Members of each weather run.")] = 51,
    sites: Annotated[
        int | None, typer.Option(help="Weather sites. Default: one to 12 series, up to 16.")
    ] = None,
    runs: Annotated[bool, typer.Option(help="Write an archive of weather runs.")] = True,
    faults: Annotated[bool, typer.Option(help="Add switching and meter faults.")] = True,
) -> None:
    """Write a simulated study, with its truth beside it."""
    from gridbench.engine import simulation

    chosen: dict[str, Any] = {"series": series, "years": years, "seed": seed, "step": step}
    chosen |= {"members": members, "sites": sites, "runs": runs} | ({} if faults else {"faults": False})
    with progress_bar("simulating") as progress:
        simulation.simulate(folder, None, progress=progress, **chosen)
    print(printable(f"Simulated {series:,} series over {years:g} year{'s' * (years != 1)} in {folder}"))
    print(printable(f"Their truth is in {folder / 'truth'}"))
