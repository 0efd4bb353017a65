"""The contrasts, as a sentence and as a section."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from gridbench.engine.report.page import Block, Picker, Section, Text
from gridbench.engine.report.tables import Column, Table, Tone
from gridbench.engine.report.wording import figure, metric_unit, show_level
from gridbench.engine.scoring.totals import ALL

VERDICT_TONES: Mapping[str, Tone] = {
    **dict.fromkeys(["supported"], "good"),
    **dict.fromkeys(["small gain", "partly supported"], "warn"),
    **dict.fromkeys(["refuted", "invalid"], "bad"),
    **dict.fromkeys(["not supported", "inconclusive"], "plain"),
}
_IDENTITY = (
    "contrast",
    "arm",
    "reference",
    "metric",
    "method",
    "block_scheme",
    "relative",
    "min_gain",
    "margin",
)
_MOST_SERIES_ROWS = 10_000  # over all contrasts; past it, each keeps its extremes


def headlines(contrasts: pl.DataFrame) -> pl.DataFrame:
    """Each contrast's own row: its slice, in the headline pool."""
    if contrasts.is_empty():
        return contrasts
    return contrasts.filter(pl.col("series_id") == ALL).unique(_IDENTITY, keep="first", maintain_order=True)


def contrast_sentence(row: Mapping[str, Any]) -> str:
    """Claims a difference only where the interval excludes zero."""
    arm, reference, difference = row["arm"], row["reference"], row["difference"]
    where = ("" if row["metric"] == "score" else f" in {row['metric']}") + (
        "" if row["slice"] == ALL else f" on {row['slice']}"
    )
    if difference is None:
        return f"{arm} and {reference} have no rows to be compared{where}."
    if difference == 0:
        return f"{arm} and {reference} score the same{where}."
    low, high = (row["percent_low"], row["percent_high"]) if row["relative"] else (row["low"], row["high"])
    size = f"{figure(abs(difference))} {metric_unit(row['metric'])}".strip()
    share = "" if row["percent"] is None else f"{abs(row['percent']):.1f}%; "
    side = "better" if difference < 0 else "worse"
    if low is None or high is None:
        return (
            f"{arm} scores {size} {side} than {reference}{where} ({share}no interval), which may be chance."
        )
    # The limits are turned to read the same way as the size: positive is `side`.
    ends = sorted(end if difference > 0 else -end for end in (low, high))
    like, unit = (10, "%") if row["relative"] else (max(abs(difference), (high - low) / 2), "")
    interval = f"{show_level(row['confidence'])} interval " + " to ".join(
        figure(e, like) + unit for e in ends
    )
    caveat = ""
    if row["margin"] is not None and difference > 0:
        within = {"supported": "within", "refuted": "beyond"}.get(row["verdict"], "not shown to be within")
        caveat = f", {within} the margin of {row['margin']:g}{unit}"
    elif low <= 0 <= high:
        caveat = ", which may be chance"
    elif row["verdict"] == "small gain":
        caveat = f", short of the {row['min_gain']:g}{unit} that would be worthwhile"
    return f"{arm} scores {size} {side} than {reference}{where} ({share}{interval}){caveat}."


def estimate_columns(rows: pl.DataFrame) -> list[Column | str]:
    units = {metric_unit(metric) for metric in rows["metric"].unique()}
    unit = units.pop() if len(units) == 1 else "each metric's unit"
    size = rows["difference"].abs().median()
    digits = len(figure(size).partition(".")[2]) if isinstance(size, float) and size else 3
    return [
        Column("difference", "Difference", unit=unit, signed=True, digits=digits),
        Column("low", "Low", signed=True, digits=digits),
        Column("high", "High", signed=True, digits=digits),
        Column("difference", "← better · worse →", interval=("low", "high")),
        Column("percent", "Change", unit="%", signed=True, digits=1),
        Column("verdict", "Verdict", tones=VERDICT_TONES),
    ]


def contrasts_section(contrasts: pl.DataFrame) -> Section:
    main = headlines(contrasts)
    if main.is_empty():
        return Section("Contrasts", [])
    blocks: list[Block] = []
    for (role,), rows in sorted(main.partition_by("role", as_dict=True).items(), reverse=True):
        levels = " or ".join(show_level(level) for level in rows["confidence"].unique().sort())
        how = f"{levels} intervals ({_listed(rows['method'])}) over {_listed(rows['block_scheme'])}."
        if role == "planned":
            how += " The planned contrasts share an error rate of 5%."
        else:
            how += " These were not planned, so no allowance is made for how many there are."
        won = pl.format("{} of {}", "series_won", "series_count")
        columns = [Column("contrast", "Contrast"), *estimate_columns(rows), Column("won", "Series won")]
        if rows["contrast"].is_duplicated().any():
            columns.insert(1, Column("method", "Method"))
        rows = rows.with_columns(won=won)
        if role != "planned":
            rows = rows.sort("difference", nulls_last=True, maintain_order=True)
        blocks.append(
            Table(rows, columns, title=f"{role.capitalize()} contrasts", note=how, picks="contrast")
        )
    blocks += [Text(_capital(note), "warn") for note in main["note"].drop_nulls().unique(maintain_order=True)]
    blocks.append(Picker("Break down", _breakdowns(contrasts, main)))
    intro = "Each arm's score minus its reference's, on the same rows. Below zero is better."
    return Section("Contrasts", blocks, intro)


def _breakdowns(contrasts: pl.DataFrame, main: pl.DataFrame) -> dict[str, list[Block]]:
    pooled = pl.col("series_count").is_not_null()
    kept = contrasts.filter(pooled | pl.col("slice").is_in(main["slice"].implode()))
    parts = kept.partition_by(_IDENTITY, as_dict=True)
    most = _MOST_SERIES_ROWS // len(main) // 2 * 2
    options: dict[str, list[Block]] = {}
    for row in main.sort(pl.col("role") != "planned", "difference", nulls_last=True).iter_rows(named=True):
        part = parts[tuple(row[name] for name in _IDENTITY)]
        slices = part.filter(pl.col("series_id") == ALL)
        series = part.filter(~pooled & (pl.col("slice") == row["slice"])).sort("difference", "series_id")
        note = "95% intervals, for description: among many, some exclude zero by chance."
        cut = ""
        if len(series) > most:
            cut = f" The {most // 2:,} at each end, of {len(series):,}; contrasts.csv has them all."
            series = pl.concat([series.head(most // 2), series.tail(most // 2)])
        columns = estimate_columns(slices)
        name = row["contrast"]
        while name in options:
            name += f" ({row['method']}, {row['block_scheme']})"
        options[name] = [
            Text(contrast_sentence(row)),
            Table(
                slices,
                [Column("slice", "Slice"), Column("rows", "Rows"), *columns],
                title="By slice",
                page_size=10,
            ),
            Table(
                series,
                [Column("series_id", "Series"), Column("rows", "Rows"), *columns],
                title="By series",
                note=note + cut,
                page_size=10,
            ),
        ]
    return options


def _listed(words: pl.Series) -> str:
    return ", ".join(words.drop_nulls().unique(maintain_order=True))


def _capital(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
