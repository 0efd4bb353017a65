"""Printing an experiment's outcome, and the index of experiments."""

from collections.abc import Iterable

import polars as pl
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from gridbench.cli.messages import printable
from gridbench.cli.printing.leaderboard import print_results
from gridbench.engine.experiments.outcome import Outcome
from gridbench.engine.report.sections.verdicts import answer, grounds_of


def print_outcome(outcome: Outcome) -> None:
    """Print the results, gates and audit. The verdict comes last, so that it stays on the screen."""
    if outcome.results:
        print_results(outcome.results)
    console = Console(highlight=False)
    for (period,), rows in (
        outcome.headlines.filter(role="planned").partition_by("period", as_dict=True).items()
    ):
        span = next(found.span for found in outcome.periods if found.name == period)
        lines = []
        for row in rows.iter_rows(named=True):
            verdict = f"{row['verdict'] or 'no verdict'}{', post hoc' * row['post_hoc']}"
            lines.append(f"{row['contrast']}: {verdict}. {answer(row)}")
            lines += [f"  {heading}: {words}" for heading, words in grounds_of(row).items()]
        _section(console, f"Planned contrasts, {period} ({span})", lines)
    _section(console, "Tuning", (rule.detail for rule in outcome.tuning))
    _section(console, "Analyses", (f"{finding.name}: {finding.summary}" for finding in outcome.findings))
    _section(console, "Gates", (f"{gate.name} {gate.status}. {gate.detail}" for gate in outcome.gates))
    fired = [f"{t.number}. {t.name}: {t.detail}" for t in outcome.triggers if t.fired]
    _section(console, "Audit triggers", fired or ["None fired."])
    _section(console, "Changed since registration, so post hoc", outcome.registration.changes)
    labels = "".join(f" [{label.upper()}]" for label in outcome.labels)
    _section(console, f"Verdict on {outcome.name}: {outcome.marked_verdict}{labels}", [outcome.reason])


def print_index(table: pl.DataFrame) -> None:
    console = Console(highlight=False)
    for (theme,), rows in table.partition_by("theme", as_dict=True).items():
        console.rule(Text(printable(str(theme)), "bold"), align="left", characters="-")
        for row in rows.iter_rows(named=True):
            facts = [row[key] for key in ("date", "study", "labels", "status")]
            facts += [row["relevance"]] * (row["relevance"] != "primary")
            lines = [", ".join(filter(None, facts)), f"Hypothesis: {row['hypothesis']}"]
            lines += [f"Take-home: {row['take_home']}"] * bool(row["take_home"])
            _section(console, f"{row['experiment']}: {row['verdict']}", lines)
        console.print()


def _section(console: Console, title: str, lines: Iterable[str]) -> None:
    """Print indented lines under a title, or nothing if there are none."""
    for number, line in enumerate(lines):
        if number == 0:
            console.print()
            console.print(Text(printable(title), "bold"))
        console.print(Padding(Text(printable(line)), (0, 0, 0, 2), expand=False))
