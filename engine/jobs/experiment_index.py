"""The table of all experiments, by theme and newest first."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Content, Output
from gridbench.engine.experiments.records import NOT_RUN, RECORDS, PastResult, Records
from gridbench.engine.report.experiment_index import index_page

_COLUMNS = (
    *("theme", "experiment", "date", "study", "hypothesis", "verdict", "status", "take_home", "relevance"),
    *("labels", "page"),
)


def experiment_index(*folders: str | PathLike[str], out: str | PathLike[str] | None = None) -> pl.DataFrame:
    """Return a table of recorded experiments, with a row for each plan, study and theme, newest first.

    Args:
        *folders: Folders of records, folders of results, or studies.
        out: A folder in which to write index.html and index.csv. By default nothing is written.

    Raises:
        InputError: A folder holds no records, a record is damaged, or a file of yours is in the way.
    """
    rows = [row for records in _found(map(Path, folders)) for row in _rows(records)]
    table = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    table = table.sort("theme", "date", "experiment", descending=[False, True, True], maintain_order=True)
    table = table.with_columns(pl.col("date").str.head(10))
    if out is not None:
        files: dict[str, Content] = {"index.csv": table, "index.html": index_page(table).html()}
        Output(Path(out), "index", files).write(files)
    return table


def _found(folders: Iterable[Path]) -> list[Records]:
    """Find the records in or just under each folder."""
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
                    str(records.page(result.name, result.study)) if result else None,
                )
