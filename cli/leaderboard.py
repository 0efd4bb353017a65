"""Results on standard output: tables that fit 80 columns, or JSON."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from math import floor, log10
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridbench.cli.progress import printable
from gridbench.engine.core.clock import HOUR, to_datetime
from gridbench.engine.core.output import to_json
from gridbench.engine.report.sections.comparisons import DESCRIPTIVE, claim_of, headlines
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL, GENERATORS

_BLANK = "-"
_RULED = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_TONES = {"supported": "green", "small gain": "green", "refuted": "red", "invalid": "red"}

Line = dict[str, Any]


def print_json(results: Results) -> None:
    """The pools' lines of each table; those of single series are in the files."""
    pooled = pl.col("series_id").is_in(list(results.totals.pools))
    content = {
        **{key: results.run[key] for key in ("format", "version", "study", "labels", "weather", "row_set")},
        "reference": results.reference,
        "leaderboard": _ranked(results, ALL),
        **{
            name: getattr(results, name).filter(pooled).to_dicts() for name in ("scores", "contrasts", "rows")
        },
        "warnings": results.warnings,
    }
    sys.stdout.write(to_json(content))


def print_results(results: Results) -> None:
    console, totals = Console(highlight=False, markup=False, emoji=False), results.totals
    ranked = _ranked(results, ALL)
    span = totals.span
    console.print(
        Text(printable(results.name), "bold"),
        *(Text(f"[{label.upper()}]", "bold yellow") for label in results.labels),
    )
    console.print(
        f"{int(totals.pools[ALL].sum()):,} series, {ranked[0]['rows']:,} rows, origins "
        f"{to_datetime(span.first_origin):%Y-%m-%d} to {to_datetime(span.last_origin):%Y-%m-%d}, "
        f"leads to {span.horizon / HOUR:.5g} h"
    )
    console.print("Scores are in points (1% of capacity); lower is better.", style="dim")
    decimals = _decimals(ranked[0]["score"])
    _show(console, "", _standings(ranked, results.reference, decimals))
    arms = [line["arm"] for line in ranked]
    _show(console, "Score by lead", _by_lead(results, arms, decimals))
    for number, table in enumerate(_by_slice(results, arms, decimals, console.width)):
        _show(console, "" if number else "Score by slice (coverage of the 90% band)", table)
    if GENERATORS in totals.pools:
        generators = _ranked(results, GENERATORS)
        title = f"Generators: {int(totals.generator.sum()):,} series, {generators[0]['rows']:,} rows"
        _show(console, title, _standings(generators, results.reference, decimals))
    _print_contrasts(console, results, arms, decimals)


def _ranked(results: Results, pool: str) -> list[Line]:
    return results.scores.filter(slice=ALL, series_id=pool).sort("score", "arm").to_dicts()


def _standings(ranked: list[Line], reference: str, decimals: int) -> Table:
    figures = {"score": "score", "score_weighted": "weighted", "mae": "MAE", "bias": "bias"}
    if any(line["crps"] is not None for line in ranked):
        figures["crps"] = "CRPS"
    table = _table("arm", [*figures.values(), "90% band", "skill"])
    for line in ranked:
        table.add_row(
            printable(line["arm"]),
            *(_figure(line[name], f"{'+' * (name == 'bias')}.{decimals}f") for name in figures),
            _figure(line["coverage_90"], ".1%"),
            "reference" if line["arm"] == reference else _figure(line["skill"], "+.1%"),
            style="bold" if line is ranked[0] else None,
        )
    return table


def _pooled(results: Results, slices: Iterable[str]) -> dict[str, dict[str, Line]]:
    """By slice, then by arm, for the slices that have rows."""
    found: dict[str, dict[str, Line]] = {}
    for line in results.scores.filter(pl.col("slice").is_in(list(slices)), series_id=ALL).to_dicts():
        found.setdefault(line["slice"], {})[line["arm"]] = line
    return found


def _by_lead(results: Results, arms: Sequence[str], decimals: int) -> Table | None:
    bands = _pooled(results, (piece.name for piece in results.totals.slices if piece.family == "lead"))
    if len(bands) < 2:
        return None
    table = _table(
        "arm", [name.removeprefix("lead_").replace("over_", ">").replace("_", "-") for name in bands]
    )
    best = [min(line["score"] for line in band.values()) for band in bands.values()]
    for arm in arms:
        scores = [band[arm]["score"] for band in bands.values()]
        cells = [
            Text(f"{s:.{decimals}f}", "bold" if s == low else "") for s, low in zip(scores, best, strict=True)
        ]
        table.add_row(printable(arm), *cells)
    return table


def _by_slice(results: Results, arms: Sequence[str], decimals: int, width: int) -> Iterator[Table]:
    """As many slices abreast as fit, in as many tables as that takes."""
    others = [piece.name for piece in results.totals.slices if piece.family not in (ALL, "lead", "month")]
    slices = list(_pooled(results, others).items())
    widest = max([decimals + 10, *(len(name) for name, _ in slices)]) + 2
    abreast = max((width - max(map(len, arms))) // widest, 1)
    for first in range(0, len(slices), abreast):
        tier = dict(slices[first : first + abreast])
        table = _table("arm", list(tier))
        for arm in arms:
            lines = [by_arm[arm] for by_arm in tier.values()]
            cells = [
                f"{line['score']:.{decimals}f} ({_figure(line['coverage_90'], '.0%')})" for line in lines
            ]
            table.add_row(printable(arm), *cells)
        yield table


def _print_contrasts(console: Console, results: Results, arms: Sequence[str], decimals: int) -> None:
    """Each contrast's own line, under a heading that says what was asked."""
    own, headings = headlines(results.contrasts).to_dicts(), dict[tuple[str, float], list[Line]]()
    for line in own:
        headings.setdefault((_heading(line), line["confidence"]), []).append(line)
    for (heading, confidence), lines in headings.items():
        table = _table("arm", ["difference", f"{100 * confidence:.4g}% interval", "change", "won", "verdict"])
        table.columns[-1].justify = "left"
        for line in sorted(lines, key=lambda line: arms.index(line["arm"])):
            table.add_row(
                printable(line["arm"]),
                _figure(line["difference"], f"+.{decimals}f"),
                _interval(line, decimals),
                _BLANK if line["percent"] is None else f"{line['percent']:+.1f}%",
                f"{line['series_won']}/{line['series_count']}",
                Text(line["verdict"] or _BLANK, _TONES.get(line["verdict"], "")),
            )
        _show(console, heading, table)
        for note in dict.fromkeys(line["note"] for line in lines if line["note"]):
            console.print(printable(note), style="dim")
    if any(line["role"] != "planned" and line["verdict"] in ("supported", "refuted") for line in own):
        console.print(DESCRIPTIVE, style="dim")


def _heading(line: Line) -> str:
    where = "" if line["slice"] == ALL else f" on {line['slice']}"
    how = [line["role"]] + [f"{line['method']} intervals"] * (line["method"] != "robust")
    claim = "" if claim_of(line) == "better" else f", {claim_of(line)}?"
    return f"Against {line['reference']}: {line['metric']}{where}{claim} ({', '.join(how)})"


def _interval(line: Line, decimals: int) -> str:
    """The limits that decide the verdict."""
    if line["percent_low"] is not None:
        return f"{line['percent_low']:+.2f}% to {line['percent_high']:+.2f}%"
    return _BLANK if line["low"] is None else f"{line['low']:+.{decimals}f} to {line['high']:+.{decimals}f}"


def _table(first: str, headings: Sequence[str]) -> Table:
    """Only the first column gives way on a narrow terminal, and it folds so that no name is cut short."""
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(
            Text(printable(heading)), justify="right", no_wrap=len(heading) < 18, overflow="fold"
        )
    return table


def _show(console: Console, title: str, table: Table | None) -> None:
    if table is not None:
        console.print()
        if title:
            console.print(printable(title), style="bold")
        console.print(table)


def _decimals(score: float) -> int:
    """Enough for about four figures of the best score."""
    return min(max(3 - floor(log10(score)), 1), 5) if 0 < score < float("inf") else 3


def _figure(value: float | None, form: str) -> str:
    return _BLANK if value is None else format(value, form)
