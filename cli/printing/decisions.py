"""What flexibility would have cost, and tomorrow's watch list, on standard output."""

import textwrap

import polars as pl

from gridbench.cli.messages import printable
from gridbench.cli.printing.frames import print_frame
from gridbench.engine.scoring.results import Results

_MOST_WATCHED = 5  # lines for each arm; the file has them all
_WIDTH = 80


def print_costs(results: Results) -> None:
    from gridbench.engine.report.sections.decisions import cost_sentences, cost_title, priced_pools

    for pool, direction, lines in priced_pools(results):
        words = printable(cost_sentences(results, pool, direction, lines))
        print(f"\n{cost_title(pool, direction)}\n{textwrap.fill(words, _WIDTH, break_on_hyphens=False)}")


def print_watch_list(lines: pl.DataFrame) -> None:
    """Print each arm's first lines: tomorrow's, or else the soonest, as a horizon may end before tomorrow.

    Stale forecasts are listed apart, since the day after their origin is not tomorrow.
    """
    from gridbench.engine.evaluation.outlook.tables import STALE

    if lines.is_empty():
        print("\nNo series is forecast to near a limit.")
        return
    stale = pl.col("note").fill_null("").str.starts_with(STALE)
    title, fresh = (
        "Most likely to pass a limit on other days (none is listed for tomorrow)",
        lines.filter(~stale),
    )
    if len(tomorrow := fresh.filter(days_ahead=1)):
        title, fresh = "Most likely to pass a limit tomorrow", tomorrow
    _print_risks(title, fresh)
    _print_risks("Most likely to pass a limit, by stale forecasts", lines.filter(stale))


def _print_risks(title: str, lines: pl.DataFrame) -> None:
    columns = {
        "arm": ("arm", ""),
        "series_id": ("series", ""),
        "direction": ("limit on", ""),
        "time": ("worst at", "%d %b %H:%MZ"),
        "chance": ("chance", ".0%"),
        "buy_mwh": ("MWh to buy", ",.1f"),
    }
    shown = lines.filter(pl.int_range(pl.len()).over("arm") < _MOST_WATCHED)
    print_frame(title, shown, columns)
    for note in dict.fromkeys(part for notes in shown["note"].drop_nulls() for part in notes.split("; ")):
        print(f"Note: {note}.")
