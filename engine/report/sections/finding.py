"""The sentences that the terminal and the page lead with: which arms are best, and by how much."""

from collections.abc import Sequence
from itertools import dropwhile

import polars as pl

from gridbench.engine.contrasts.verdicts import GAINS
from gridbench.engine.core.wording import show_percent
from gridbench.engine.report.sections.comparisons import headlines
from gridbench.engine.report.sections.verdicts import Row, wait_sentence
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL

_MOST_NAMED = 4


def best_arms(results: Results, pool: str = ALL, slice_name: str = ALL) -> list[str]:
    """Return the arms that cannot be told from the best, lowest score first."""
    if results.ranking.is_empty():
        return []
    return results.ranking.filter("among_best", slice=slice_name, series_id=pool)["arm"].to_list()


def best_set_sentences(results: Results) -> tuple[str, str]:
    """Return the finding, and how close the contest was. Both are empty if there was no contest."""
    best = best_arms(results)
    rows = results.ranking.filter(slice=ALL, series_id=ALL).to_dicts() if best else []
    if len(rows) < 2:
        return "", ""
    leader, *others = rows
    if len(best) == 1:
        gain, lead = _beating_reference(results, best), _lead_over(others[0])
        finding = f"{best[0]} is best. {gain or lead}".strip()
        return finding, lead if gain and others[0]["arm"] != results.reference else ""
    tied = [row for row in others if row["among_best"]]
    if all(row["percent_low"] is None for row in others):
        return f"{best[0]} has the lowest score, but there are too few origins to say that it is best.", ""
    # An uneven arm can stay in the set though it trails one that was dropped. Calling it best would mislead.
    behind = dropwhile(lambda row: row["among_best"], others)
    uneven = [row["arm"] for row in behind if row["among_best"]]
    aside = f" {listed(uneven)} scored worse, but too unevenly to be ruled out." if uneven else ""
    best = [arm for arm in best if arm not in uneven]
    if len(best) == 1:
        finding = f"{best[0]} has the lowest score."
    elif len(best) == len(rows) > 2:
        finding = (
            f"{best[0]} has the lowest score, but none of the {len(rows)} arms can be told from the best."
        )
    else:
        finding = f"{listed(best)} {'are best, and ' * (len(best) < len(rows))}cannot be told apart."
    rival = next((row for row in tied if row["arm"] == results.reference), tied[0])
    return f"{finding} {_beating_reference(results, best)}".strip() + aside, _gap(leader, rival)


def _beating_reference(results: Results, best: Sequence[str]) -> str:
    """Say which of the best arms beat the reference. The interval spans all of theirs, so none is picked."""
    if results.contrasts.is_empty():
        return ""
    wins = headlines(results.contrasts).filter(
        pl.col("arm").is_in(best),
        pl.col("percent_high") < 0,
        pl.col("verdict").is_in(GAINS),
        pl.col("metric") == results.ranking["metric"][0].removesuffix("_shared"),
        reference=results.reference,
        slice=ALL,
    )
    if wins.is_empty():
        return ""
    winners = [arm for arm in best if arm in wins["arm"]]
    who = listed(winners) if len(winners) < len(best) else {1: "It", 2: "Both"}.get(len(best), "They all")
    gains, low, high = (-wins[name].to_numpy() for name in ("percent", "percent_high", "percent_low"))
    return (
        f"{who} beat{'s' * (len(winners) == 1)} {results.reference} by "
        f"{show_percent(gains.min(), gains.max())} ({show_percent(low.min(), high.max())})."
    )


def _lead_over(second: Row) -> str:
    if second["percent_low"] is None or second["percent_low"] <= 0:
        return ""
    gain, low, high = (
        100 - 1e4 / (100 + second[name]) for name in ("percent", "percent_low", "percent_high")
    )
    return f"It beats the runner-up, {second['arm']}, by {show_percent(gain)} ({show_percent(low, high)})."


def _gap(leader: Row, rival: Row) -> str:
    if rival["score"] == leader["score"]:
        return f"{leader['arm']} and {rival['arm']} score the same."
    if rival["percent_high"] is None:
        return ""
    return (
        f"{rival['arm']} scores {show_percent(rival['percent'])} worse than {leader['arm']}, and a gap of "
        f"more than {show_percent(rival['percent_high'])} is ruled out. "
        + wait_sentence(rival["weeks_needed"])
    )


def listed(arms: Sequence[str]) -> str:
    if len(arms) > _MOST_NAMED + 1:
        arms = [*arms[:_MOST_NAMED], f"{len(arms) - _MOST_NAMED} others"]
    return " and ".join(filter(None, [", ".join(arms[:-1]), arms[-1]]))
