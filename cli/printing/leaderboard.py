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

from gridbench.cli.messages import printable
from gridbench.cli.printing.decisions import print_costs
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.output import to_json
from gridbench.engine.core.wording import show_day
from gridbench.engine.report.sections.comparisons import (
    claim_of,
    contrast_notes,
    headlines,
    outlook,
    series_sentence,
    with_shown_verdicts,
)
from gridbench.engine.report.sections.finding import best_arms, best_set_sentences
from gridbench.engine.report.sections.provenance import weather_sentence
from gridbench.engine.scoring.ranking import SHARED_SCORE, Ranking, rank_arms
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL, GENERATORS

_BLANK = "-"
_MOST_OUTLOOKS = 3  # under one table; the page has them all
_FROM_RECORD = ("format", "version", "study", "labels", "weather", "weather_run_share", "row_set")
_RULED = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_TONES = dict.fromkeys(["supported", "small gain", "better"], "green") | dict.fromkeys(
    ["refuted", "invalid", "worse"], "red"
)

_HEADINGS = {
    "score": "score",
    SHARED_SCORE: "shared score",
    "score_weighted": "weighted",
    "mae": "MAE",
    "bias": "bias",
    "crps": "CRPS",
}

Line = dict[str, Any]


def print_json(results: Results) -> None:
    """Print the pools' lines of each table. Those of single series are in the files."""
    pooled = pl.col("series_id").is_in(list(results.totals.pools))
    content = {
        **{key: results.run[key] for key in _FROM_RECORD},
        "reference": results.reference,
        "leaderboard": _leaderboard(results, ALL),
        **{
            name: getattr(results, name).filter(pooled).to_dicts()
            for name in ("scores", "ranking", "contrasts", "rows", "flexibility", "peaks", "overloads")
        },
        "warnings": results.warnings,
    }
    sys.stdout.write(to_json(content))


def print_results(results: Results) -> None:
    console, totals = Console(highlight=False, markup=False, emoji=False), results.totals
    ranking, span = rank_arms(totals), totals.span
    console.print(
        Text(printable(results.name), "bold"),
        *(Text(f"[{label.upper()}]", "bold yellow") for label in results.labels),
    )
    console.print(
        f"{_size(results, ALL)}, origins {show_day(span.first_origin)} to {show_day(span.last_origin)}, "
        f"leads to {span.horizon / HOUR:.5g} h"
    )
    if sentence := weather_sentence(results):
        console.print(sentence)
    finding, contest = best_set_sentences(results)
    if finding:
        console.print(
            Text.assemble("\n", (printable(finding), "bold"), printable(f" {contest}".rstrip()), "\n")
        )
    console.print("Scores are in points (1% of capacity); lower is better.", style="dim")
    decimals = _decimals(_leaderboard(results, ALL)[0][ranking.column])
    _print_standings(console, "", results, ALL, decimals)
    name = _HEADINGS[ranking.column]
    name = name[0].upper() + name[1:]
    _show(
        console,
        f"{name} by lead{' (* among the best)' * bool(finding)}",
        _by_lead(results, ranking, decimals),
    )
    for number, table in enumerate(_by_slice(results, ranking, decimals, console.width)):
        _show(console, "" if number else f"{name} by slice (coverage of the 90% band)", table)
    if GENERATORS in totals.pools:
        _print_standings(console, f"Generators: {_size(results, GENERATORS)}", results, GENERATORS, decimals)
    _print_contrasts(console, results, ranking.arms, decimals)
    print_costs(results)


def _size(results: Results, pool: str) -> str:
    members = results.totals.pools[pool]
    return f"{members.sum():,} series, {results.totals.rows[members, 0].sum():,} rows"


def _leaderboard(results: Results, pool: str) -> list[Line]:
    """Return a pool's lines of scores, best first. The `rank` of an arm that is not ranked is None."""
    ranking = rank_arms(results.totals, pool)
    lines = {line["arm"]: line for line in results.scores.filter(slice=ALL, series_id=pool).to_dicts()}
    return [
        lines[arm] | {"rank": rank if arm in ranking.ranked else None}
        for rank, arm in enumerate(ranking.arms, 1)
    ]


def _print_standings(console: Console, title: str, results: Results, pool: str, decimals: int) -> None:
    lines, best = _leaderboard(results, pool), best_arms(results, pool)
    figures = [SHARED_SCORE, "score"] if SHARED_SCORE in lines[0] else ["score", "score_weighted"]
    figures += ["mae", "bias", *["crps"] * any(line["crps"] is not None for line in lines)]
    table = _table("arm", [*map(_HEADINGS.__getitem__, figures), "90% band", "skill"])
    for line in lines:
        table.add_row(
            printable(line["arm"]),
            *(_figure(line[name], f"{'+' * (name == 'bias')}.{decimals}f") for name in figures),
            _figure(line["coverage_90"], ".1%"),
            "reference" if line["arm"] == results.reference else _figure(line["skill"], "+.1%"),
            style="bold" if line["arm"] in best else "dim" if line["rank"] is None else None,
        )
    _show(console, title, table)
    for note in rank_arms(results.totals, pool).notes:
        console.print(printable(note))


def _pooled(results: Results, slices: Iterable[str]) -> dict[str, dict[str, Line]]:
    """Return the headline pool's lines by slice and then by arm, for the slices that have rows."""
    found: dict[str, dict[str, Line]] = {}
    for line in results.scores.filter(pl.col("slice").is_in(list(slices)), series_id=ALL).to_dicts():
        found.setdefault(line["slice"], {})[line["arm"]] = line
    return found


def _by_lead(results: Results, ranking: Ranking, decimals: int) -> Table | None:
    bands = _pooled(results, (piece.name for piece in results.totals.slices if piece.family == "lead"))
    if len(bands) < 2 or not ranking.ranked:
        return None
    table = _table(
        "arm", [name.removeprefix("lead_").replace("over_", ">").replace("_", "-") for name in bands]
    )
    best = [best_arms(results, ALL, name) if len(ranking.ranked) > 1 else [] for name in bands]
    for arm in ranking.ranked:
        scores = [f"{band[arm][ranking.column]:.{decimals}f}" for band in bands.values()]
        cells = [
            Text(f"{s}*", "bold") if arm in own else Text(f"{s} ")
            for s, own in zip(scores, best, strict=True)
        ]
        table.add_row(printable(arm), *cells)
    return table


def _by_slice(results: Results, ranking: Ranking, decimals: int, width: int) -> Iterator[Table]:
    """Yield tables that each hold as many slices as fit in the width."""
    others = [piece.name for piece in results.totals.slices if piece.family not in (ALL, "lead", "month")]
    arms = ranking.ranked
    slices = list(_pooled(results, others).items()) if arms else []
    widest = max([decimals + 10, *(len(name) for name, _ in slices)]) + 2
    abreast = max((width - max(map(len, arms), default=0)) // widest, 1)
    for first in range(0, len(slices), abreast):
        tier = dict(slices[first : first + abreast])
        table = _table("arm", list(tier))
        for arm in arms:
            lines = [by_arm[arm] for by_arm in tier.values()]
            cells = [
                f"{line[ranking.column]:.{decimals}f} ({_figure(line['coverage_90'], '.0%')})"
                for line in lines
            ]
            table.add_row(printable(arm), *cells)
        yield table


def _print_contrasts(console: Console, results: Results, arms: Sequence[str], decimals: int) -> None:
    """Print each contrast's own line, under a heading that says what was asked."""
    own, headings = headlines(results.contrasts), dict[tuple[str, float], list[Line]]()
    for line in own.with_columns(shown=with_shown_verdicts(own)["verdict"]).to_dicts():
        headings.setdefault((_heading(line), line["confidence"]), []).append(line)
    for (heading, confidence), lines in headings.items():
        table = _table("arm", ["difference", "change", f"{100 * confidence:.4g}% interval", "won", "verdict"])
        table.columns[-1].justify = "left"
        lines.sort(key=lambda line: arms.index(line["arm"]))
        for line in lines:
            table.add_row(
                printable(line["arm"]),
                _figure(line["difference"], f"+.{decimals}f"),
                _BLANK if line["percent"] is None else f"{line['percent']:+.1f}%",
                _interval(line, decimals),
                f"{line['series_won']}/{line['series_count']}",
                Text(line["shown"], _TONES.get(line["shown"], "")),
            )
        _show(console, heading, table)
        outlooks = [f"{line['arm']}: {words}" for line in lines if (words := outlook(line))]
        for note in filter(
            None, [series_sentence(lines[0]), *contrast_notes(lines), *outlooks[:_MOST_OUTLOOKS]]
        ):
            console.print(printable(note))


def _heading(line: Line) -> str:
    where = "" if line["slice"] == ALL else f" on {line['slice']}"
    how = [line["role"]] + [f"{line['method']} intervals"] * (line["method"] != "robust")
    claim = "" if claim_of(line) == "better" else f", {claim_of(line)}?"
    return f"Against {line['reference']}: {line['metric']}{where}{claim} ({', '.join(how)})"


def _interval(line: Line, decimals: int) -> str:
    """Return the limits that decide the verdict."""
    if line["percent_low"] is not None and (line["relative"] or claim_of(line) == "better"):
        form = "+.2f" if line["relative"] else "+.1f"
        ends = line["percent_low"], line["percent_high"]
        return " to ".join(f"{end:{form if line['relative'] or abs(end) < 1e4 else '+.0e'}}%" for end in ends)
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


def _decimals(score: float | None) -> int:
    """Return enough decimals for about four figures of the best score."""
    return min(max(3 - floor(log10(score)), 1), 5) if score and 0 < score < float("inf") else 3


def _figure(value: float | None, form: str) -> str:
    return _BLANK if value is None else format(value, form)
