"""The sections that account for a run: which rows were scored, and what made the figures."""

import math
from collections.abc import Iterator, Mapping

import polars as pl

from gridbench.engine.report.page import Block, Facts, Section
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL

_MOST_LOSSES = 5_000  # rows of the table by series
# Shown elsewhere on the page, or different from one run to the next.
_LEFT_OUT = {"format", "labels", "simulated", "warnings", "finished", "timings", "jobs", "computed", "reused"}
_MOST_ITEMS = 40  # of a list or table in the run's record


def weather_sentence(results: Results) -> str:
    """Say what share of the models' rows had a weather run. Empty if no model uses an archive of runs."""
    if (share := results.run.get("weather_run_share")) is None:
        return ""
    rest = "" if share == 1 else " The rest fell back on other weather."
    return f"A weather run covers {math.floor(1000 * share) / 10:g}% of the models' rows.{rest}"


def rows_section(rows: pl.DataFrame) -> Section:
    def total(status: str) -> pl.Expr:
        return pl.col("rows").filter(pl.col("status") == status).sum().alias(status)

    pooled = rows.filter(pl.col("series_id") == ALL)
    arms = pooled.group_by("arm", maintain_order=True).agg(map(total, ["offered", "kept", "lost"]))
    arms = arms.with_columns(share=pl.col("lost") / pl.col("offered"))
    counts = [Column(name, name.capitalize()) for name in ("arm", "offered", "kept", "lost")]
    blocks: list[Block] = [Table(arms, [*counts, Column("share", "Share lost", percent=True, digits=2)])]

    # Most losses are the same for every arm, and are listed once.
    many = pl.when(pl.len() == len(arms)).then(pl.lit("every arm")).when(pl.len() > 3)
    named = many.then(pl.format("{} arms", pl.len())).otherwise(pl.col("arm").str.join(", "))
    losses = (
        rows.filter(pl.col("reason").is_not_null())
        .group_by("series_id", "status", "reason", "rows", maintain_order=True)
        .agg(arms=named)
        .sort("rows", descending=True, maintain_order=True)
    )
    columns = [Column(name, name.capitalize()) for name in ("status", "reason", "arms", "rows")]
    by_reason, by_series = (
        losses.filter(pl.col("series_id") == ALL),
        losses.filter(pl.col("series_id") != ALL),
    )
    if len(by_reason):
        blocks.append(Table(by_reason, columns, title="By reason"))
    if len(by_series):
        note = "The largest; rows.csv has them all." * (len(by_series) > _MOST_LOSSES)
        columns = [Column("series_id", "Series"), *columns]
        table = Table(
            by_series.head(_MOST_LOSSES),
            columns,
            title="By series",
            note=note,
            filters=["reason"],
            page_size=8,
        )
        blocks.append(table)
    intro = "A row is scored only if it has a usable reading and every working arm forecasts it."
    return Section("Lost rows", blocks, intro)


def provenance_section(run: Mapping[str, object]) -> Section:
    kept = {
        name.replace("_", " ").capitalize(): value for name, value in run.items() if name not in _LEFT_OUT
    }
    plain = {name: value for name, value in kept.items() if not isinstance(value, Mapping)}
    blocks: list[Block] = [Facts(dict(_flattened(plain)))] if plain else []
    blocks += [
        Facts(dict(_flattened(value)), title=name, folded=name in ("Settings", "Arms"))
        for name, value in kept.items()
        if isinstance(value, Mapping) and value
    ]
    return Section(
        "Provenance", blocks, "The same inputs and settings give the same figures. Timings are in run.json."
    )


def _flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in list(table.items())[:_MOST_ITEMS]:
        if isinstance(value, Mapping) and not prefix:
            yield from _flattened(value, f"{name}.")
        elif text := _shown(value):
            yield f"{prefix}{name}", text
    if len(table) > _MOST_ITEMS:
        yield f"{prefix}…", f"{len(table) - _MOST_ITEMS:,} more"


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {text}" for name, text in _flattened(value))
    if isinstance(value, list | tuple):
        between = "\n" if value and isinstance(value[0], Mapping) else ", "
        return between.join(map(_shown, value[:_MOST_ITEMS])) + ", …" * (len(value) > _MOST_ITEMS)
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
