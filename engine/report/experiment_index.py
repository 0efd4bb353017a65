"""`index.html`: every recorded experiment, by theme."""

import polars as pl

from gridbench.engine.core.wording import counted
from gridbench.engine.experiments.records import NOT_RUN
from gridbench.engine.report.page import Page, Section
from gridbench.engine.report.sections.comparisons import VERDICT_TONES
from gridbench.engine.report.tables import Column, Table


def index_page(table: pl.DataFrame) -> Page:
    """Build the page from the table that `experiment_index` returns."""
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
