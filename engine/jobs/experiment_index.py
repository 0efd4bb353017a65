"""The table of all experiments, by theme and newest first."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import write_files
from gridbench.engine.core.wording import counted
from gridbench.engine.experiments.records import RECORDS, PastResult, Records
from gridbench.engine.report.page import Page, Section
from gridbench.engine.report.sections.comparisons import VERDICT_TONES
from gridbench.engine.report.tables import Column, Table

_COLUMNS = (
    *("theme", "experiment", "date", "study", "hypothesis", "verdict", "status", "take_home", "relevance"),
    *("labels", "page"),
)
NOT_RUN = "not yet run"


def experiment_index(*folders: str | PathLike[str], out: str | PathLike[str] | None = None) -> pl.DataFrame:
    """One row for each plan, study and theme. A folder is one of records, of results, or a study's.

    With `out`, index.html and index.csv are written there.
    """
    rows = [row for records in _found(map(Path, folders)) for row in _rows(records)]
    table = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    table = table.sort("theme", "date", "experiment", descending=[False, True, True], maintain_order=True)
    table = table.with_columns(pl.col("date").str.head(10))
    if out is not None:
        write_files(Path(out), {"index.csv": table, "index.html": index_page(table).html()})
    return table


def index_page(table: pl.DataFrame) -> Page:
    tones = {**VERDICT_TONES, **{f"{verdict}, post hoc": tone for verdict, tone in VERDICT_TONES.items()}}
    about = pl.concat_str(
        "date",
        "study",
        "labels",
        pl.when(pl.col("relevance") != "primary").then("relevance"),
        separator=", ",
        ignore_nulls=True,
    )
    shown = table.with_columns(experiment=pl.format("{} ({})", "experiment", about))
    columns = [
        Column("experiment", "Experiment"),
        Column("hypothesis", "Hypothesis"),
        Column("verdict", "Verdict", tones={**tones, NOT_RUN: "plain"}),
        Column("status", "Production status"),
        Column("take_home", "Take-home message"),
    ]
    themes = shown.partition_by("theme", as_dict=True)
    sections = [
        Section(str(theme), [Table(rows, columns, page_size=50)]) for (theme,), rows in themes.items()
    ]
    finding = f"{counted(table['experiment'].n_unique(), 'experiment')} in {counted(len(themes), 'theme')}."
    return Page("Experiments", finding, sections, kind="Index", detail="Newest first within each theme.")


def _found(folders: Iterable[Path]) -> list[Records]:
    found: dict[Path, Records] = {}
    for folder in folders:
        places = (
            folder,
            folder / RECORDS,
            folder / "results" / RECORDS,
            *sorted(folder.glob(f"*/{RECORDS}")),
        )
        held = [place for place in places if any(place.glob("*/registration.json"))]
        if not held:
            raise InputError(
                f"{folder}: no experiment is recorded here; name the --out or --records of `experiment run`"
            )
        found |= {place.resolve(): Records(place) for place in held}
    return list(found.values())


def _rows(records: Records) -> Iterable[tuple[str | None, ...]]:
    results = records.results()
    for registration in records.registrations():
        summary = registration.summary
        own: list[PastResult | None] = [result for result in results if result.name == registration.name]
        for result in own or [None]:
            for theme in dict.fromkeys((summary.theme, *summary.also_relevant)):
                yield (
                    theme,
                    registration.name,
                    result.at if result else registration.at,
                    result.study if result else None,
                    " ".join(summary.hypothesis.split()),
                    result.verdict + ", post hoc" * result.post_hoc if result else NOT_RUN,
                    summary.status,
                    " ".join((summary.take_home or (result.finding if result else "")).split()) or None,
                    "primary" if theme == summary.theme else "also relevant",
                    "; ".join(result.labels) if result and result.labels else None,
                    str(records.page(result)) if result else None,
                )
