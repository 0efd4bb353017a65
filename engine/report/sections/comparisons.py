"""The contrasts, as a section and as the short notes that the terminal shares."""

from collections.abc import Mapping, Sequence

import polars as pl

from gridbench.engine.core.wording import figure, metric_unit, sentence, show_level, show_percent
from gridbench.engine.report.page import Block, Facts, Picker, Section, Text
from gridbench.engine.report.sections.verdicts import Row, answer, grounds_of, scope_of, wait_sentence
from gridbench.engine.report.tables import Column, Table, Tone
from gridbench.engine.scoring.totals import ALL

WITHHELD = "withheld"  # shown in place of a blank verdict
VERDICT_TONES: Mapping[str, Tone] = {
    **dict.fromkeys(["supported", "better"], "good"),
    **dict.fromkeys(["small gain", "partly supported", WITHHELD], "warn"),
    **dict.fromkeys(["refuted", "invalid", "worse"], "bad"),
    **dict.fromkeys(["not supported", "inconclusive", "cannot tell"], "plain"),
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
_PLAIN_WORDS = {"supported": "better", "refuted": "worse", "inconclusive": "cannot tell"}
_ROLES = {
    "planned": ("Planned contrasts", "They share an error rate of 5%."),
    "control": ("Controls", "Each says beforehand what should happen."),
    "descriptive": ("Descriptive contrasts", "No hypothesis was planned for these."),
}
_MOST_OUTLOOKS = 6  # the breakdown of each contrast has its own
_MOST_LEFT_OUT = 50  # for each contrast
_MOST_SERIES_ROWS = 10_000  # over all contrasts; past it, each keeps its extremes


def headlines(contrasts: pl.DataFrame) -> pl.DataFrame:
    """Return each contrast's own row: its slice, in the headline pool."""
    if contrasts.is_empty():
        return contrasts
    return contrasts.filter(pl.col("series_id") == ALL).unique(_IDENTITY, keep="first", maintain_order=True)


def claim_of(row: Row) -> str:
    """Return what "supported" would say of the arm."""
    unit = "%" if row["relative"] else ""
    if row["margin"] is not None:
        return f"at most {row['margin']:g}{unit} worse"
    return f"at least {row['min_gain']:g}{unit} better" if row["min_gain"] else "better"


def outlook(row: Row) -> str:
    """Say what an inconclusive contrast has ruled out, and how long it would take to settle. Else nothing."""
    if row["verdict"] != "inconclusive" or row["percent_low"] is None or row["difference"] == 0:
        return ""
    limits = {"gain": -row["percent_low"], "loss": row["percent_high"]}
    sizes = [f"{side} of more than {show_percent(size)}" for side, size in limits.items() if size > 0]
    wait = "" if row["p_value"] is None else wait_sentence(row["weeks_needed"])
    return f"A {' or a '.join(sizes)} is ruled out. {wait}".strip() if sizes else wait


def series_sentence(row: Row) -> str:
    """Say at how many series a pool's contrast has a verdict of its own, if the false ones are controlled."""
    if (
        row["p_value"] is None
        or row["series_count"] < 2
        or row["margin"] is not None
        or row["verdict"] in (None, "invalid")
    ):
        return ""
    return (
        f"{row['arm']} is better at {row['series_better']:,} of {row['series_count']:,} series and worse at "
        f"{row['series_worse']:,} (5% false discovery rate)."
    )


def with_shown_verdicts(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in withheld verdicts, use plain words where no hypothesis was planned, and say `why` an interval
    is blank."""
    plain = (pl.col("role") == "descriptive") & pl.col("margin").is_null() & (pl.col("min_gain") == 0)
    verdict = pl.col("verdict").fill_null(WITHHELD)
    return rows.with_columns(
        verdict=pl.when(plain).then(verdict.replace(_PLAIN_WORDS)).otherwise(verdict),
        why=pl.when(pl.col("low").is_null()).then(pl.col("note").str.strip_prefix("no verdict: ")),
    )


def contrast_notes(rows: Sequence[Row]) -> list[str]:
    """Return each distinct note as a sentence that begins with the contrasts that it is about."""
    names: dict[str, list[str]] = {}
    for row in rows:
        names.setdefault(row["note"], []).append(row["contrast"])
    return [
        sentence(f"{'Every contrast here' if len(own) == len(rows) > 1 else ', '.join(own)}: {note}")
        for note, own in names.items()
        if note
    ]


def estimate_columns(rows: pl.DataFrame) -> list[Column | str]:
    units = {metric_unit(metric) for metric in rows["metric"].unique()}
    unit = units.pop() if len(units) == 1 else "each metric's unit"
    # Enough decimals for the smaller differences, but no more than about four figures of the largest.
    sizes = pl.col("difference").abs()
    size = rows.select(pl.max_horizontal(sizes.quantile(0.25), sizes.max() / 10)).item()
    digits = min(max(len(figure(size).partition(".")[2]), 2), 5) if isinstance(size, float) and size else 3
    # There is room for one pair of limits: in per cent, unless a claim is stated in the metric's unit.
    in_units = len(
        rows.filter(~pl.col("relative"), (pl.col("min_gain") > 0) | pl.col("margin").is_not_null())
    )
    ends = {"low": "Low", "high": "High"}.items()
    return [
        Column("verdict", "Verdict", tones=VERDICT_TONES),  # first, so that a narrow window still shows it
        Column("difference", "Difference", unit=unit, signed=True, digits=digits),
        *(Column(end, label, unit=unit, signed=True, digits=digits) for end, label in ends if in_units),
        Column("difference", "Interval", unit="left of 0 is better", interval=("low", "high"), reason="why"),
        Column("percent", "Change", unit="%", signed=True, digits=1),
        *(
            Column(f"percent_{end}", label, unit="%", signed=True, digits=1)
            for end, label in ends
            if not in_units
        ),
    ]


def contrasts_section(contrasts: pl.DataFrame, main: pl.DataFrame) -> Section:
    """Return the section, whose last block is the breakdown. `main` holds each contrast's own row."""
    if main.is_empty():
        return Section("Contrasts", [])
    role, name = pl.col("role"), pl.col("contrast")
    if "control" in main.columns:  # an experiment's
        role = pl.when(pl.col("control").is_null()).then(role).otherwise(pl.lit("control"))
        name = pl.concat_str(
            name, pl.format(" ({})", pl.col("control").str.replace("_", " ")), ignore_nulls=True
        )
        name = pl.when("post_hoc").then(name + " (post hoc)").otherwise(name)
    groups = main.with_columns(role=role, name=name, won=pl.format("{} of {}", "series_won", "series_count"))
    groups = groups.with_columns(claim=pl.Series([_in_words(row) for row in main.to_dicts()]))
    blocks: list[Block] = []
    for kind, (title, meaning) in _ROLES.items():
        rows = groups.filter(role=kind)
        if rows.is_empty():
            continue
        levels = " or ".join(show_level(level) for level in rows["confidence"].unique().sort())
        how = (
            f"{levels} intervals ({_listed(rows['method'])}) over {_listed(rows['block_scheme'])}. {meaning}"
        )
        columns = [Column("name", "Contrast"), *estimate_columns(rows), Column("won", "Series won")]
        if (rows["slice"] != ALL).any():
            columns.append(Column("rows", "Rows"))
        if not all(map(_name_says_all, rows.to_dicts())):
            columns.insert(1, Column("claim", "Compares" if kind == "control" else "Claim"))
        if rows["name"].is_duplicated().any() and rows["method"].n_unique() > 1:
            columns.insert(1, Column("method", "Method"))
        if kind == "descriptive":
            rows = rows.sort("difference", nulls_last=True, maintain_order=True)
        blocks.append(Table(with_shown_verdicts(rows), columns, title=title, note=how, picks="name"))
    blocks += [Text(note, "warn") for note in contrast_notes(main.to_dicts())]
    blocks += [Text(f"{row['contrast']}: {words}") for row in main.to_dicts() if (words := outlook(row))][
        :_MOST_OUTLOOKS
    ]
    blocks.append(Picker("Break down", _breakdowns(contrasts, groups)))
    intro = "Each arm's score minus its reference's, on the same rows. Below zero is better."
    return Section("Contrasts", blocks, intro)


def leave_out_blocks(leave_out: pl.DataFrame) -> list[Block]:
    """Return a table of the named sets, and then of the series whose absence is worst for each contrast."""
    if leave_out.is_empty():
        return []
    rows = leave_out.sort(
        pl.col("role") == "set", "difference", descending=True, nulls_last=True, maintain_order=True
    )
    rows = rows.with_columns(place=pl.int_range(pl.len()).over("contrast")).filter(
        pl.col("place") < _MOST_LEFT_OUT
    )
    columns = [Column("contrast", "Contrast"), Column("without", "Without"), *estimate_columns(rows)]
    note = "Each contrast's least favourable case comes first; leave_out.csv has them all."
    rows = rows.sort("place", maintain_order=True)
    return [
        Table(
            with_shown_verdicts(rows),
            columns,
            title="Leaving series out",
            note=note,
            filters=["contrast"],
            page_size=8,
        )
    ]


def _breakdowns(contrasts: pl.DataFrame, main: pl.DataFrame) -> dict[str, list[Block]]:
    pooled = pl.col("series_count").is_not_null()
    kept = contrasts.filter(pooled | pl.col("slice").is_in(main["slice"].implode()))
    parts = kept.partition_by(_IDENTITY, as_dict=True)
    most = _MOST_SERIES_ROWS // len(main) // 2 * 2
    options: dict[str, list[Block]] = {}
    ranked = main.sort(pl.col("role") != "planned", "difference", nulls_last=True, maintain_order=True)
    for row in ranked.iter_rows(named=True):
        part = parts[tuple(row[name] for name in _IDENTITY)]
        slices = part.filter(pl.col("series_id") == ALL).sort(pl.col("low").is_null(), maintain_order=True)
        series = part.filter(~pooled & (pl.col("slice") == row["slice"])).sort("difference", "series_id")
        note = series_sentence(row) or "Among many series, some intervals exclude zero by chance."
        cut = ""
        if len(series) > most:
            cut = f" The {most // 2:,} at each end, of {len(series):,}; contrasts.csv has them all."
            series = pl.concat([series.head(most // 2), series.tail(most // 2)])
        columns = estimate_columns(slices)
        name = row["name"]
        while name in options:
            name += f" ({claim_of(row)}, {row['method']}, {row['block_scheme']})"
        options[name] = [
            Facts(grounds_of(row), title=answer(row)),
            Table(
                with_shown_verdicts(slices),
                [Column("slice", "Slice"), Column("rows", "Rows"), *columns],
                title="By slice",
                page_size=10,
            ),
            Table(
                with_shown_verdicts(series),
                [Column("series_id", "Series"), Column("rows", "Rows"), *columns],
                title="By series",
                note=note + cut,
                page_size=10,
            ),
        ]
    return options


def _in_words(row: Row) -> str:
    """Say what a contrast claims. A control is only compared, and not claimed to be better."""
    relation = "with" if row.get("control") else f"{claim_of(row)} than"
    return f"{row['arm']} {relation} {row['reference']}{scope_of(row)}"


def _name_says_all(row: Row) -> bool:
    name = row["contrast"]
    says_metric = row["metric"] == "score" or name.endswith(f"({row['metric']})")
    return claim_of(row) == "better" and says_metric and name.startswith(f"{row['arm']} - {row['reference']}")


def _listed(words: pl.Series) -> str:
    return ", ".join(words.drop_nulls().unique(maintain_order=True))
