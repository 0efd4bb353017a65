"""Arguments and options that several commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gridbench.engine.core.tasks.process import ONE_BLAS_THREAD
from gridbench.kernels.threads import core_count


class Weather(StrEnum):
    forecast = "forecast"
    hindsight = "hindsight"


class Format(StrEnum):
    table = "table"
    json = "json"


StudyArgument = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The study's folder.", show_default="here")
]
ArmsOption = Annotated[
    str,
    typer.Option(
        metavar="all|A,B",
        help="Arms by name: files in forecasts/, tables under [arms], or built in. "
        "`all` is the study's own arms, or the standard ones if it has none.",
    ),
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to write.", show_default="STUDY/results")
]
JobsOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Cores to use.", show_default="every available core")
]
StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store", metavar="DIR", help="Where work is kept for later runs.", show_default="OUT/store"
    ),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the series on this Dask scheduler's workers.")
]
WeatherOption = Annotated[
    Weather | None,
    typer.Option(
        help="forecast: only weather known at each origin. hindsight: the observed weather.",
        show_default="the study's",
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="What to print.")]


def claim_threads(jobs: int | None) -> None:
    """Apply `--jobs` to the libraries. Call it before NumPy and polars load, as they read it only then."""
    os.environ.update(ONE_BLAS_THREAD)
    if jobs is not None:
        os.environ["POLARS_MAX_THREADS"] = str(jobs if jobs == 1 else min(jobs, core_count()))


def out_folder(study: Path, out: Path | None) -> Path:
    return study / "results" if out is None else out
