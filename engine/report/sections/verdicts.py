"""A contrast's verdict in plain words: the answer, what was needed, what was found and what is ruled out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridbench.engine.contrasts.changes import show_change, show_size
from gridbench.engine.contrasts.lines import CHANCE
from gridbench.engine.contrasts.verdicts import VERDICTS, verdict_numbers
from gridbench.engine.core.wording import counted, metric_unit, sentence, show_level
from gridbench.engine.scoring.totals import ALL

Row = Mapping[str, Any]  # of the table of contrasts


def scope_of(row: Row) -> str:
    """Name the contrast's metric and slice, unless they are the usual ones."""
    return _metric_of(row) + _slice_of(row)


def _metric_of(row: Row) -> str:
    return "" if row["metric"] == "score" else f" in {row['metric']}"


def _slice_of(row: Row) -> str:
    return "" if row["slice"] == ALL else f" on {row['slice']}"


def answer(row: Row) -> str:
    """Say whether the claim holds. A difference is asserted only by a verdict that shows one."""
    arm, reference, scope, verdict = row["arm"], row["reference"], scope_of(row), row["verdict"]
    if row["difference"] is None:
        return f"{arm} and {reference} have no rows to be compared{scope}."
    if verdict is None:
        return f"{arm} against {reference}{scope} gets {sentence(row['note'] or 'no verdict')}"
    if _is_overridden(row):
        return f"{arm} against {reference}{scope} cannot be judged, because a gate did not pass."
    if row["difference"] == 0:
        return f"{arm} and {reference} score the same{scope}."
    if row["margin"] is not None:
        claim = f"{_amount(row, row['margin'])} worse than {reference}{scope}"
        known = {
            "supported": f"Yes, {arm} is at most {claim}.",
            "refuted": f"No, {arm} is more than {claim}.",
        }
        return known.get(verdict, f"This data cannot tell whether {arm} is at most {claim}.")
    return {
        "supported": f"Yes, {arm} is better than {reference}{scope}.",
        "small gain": f"Not by enough: {arm} is better than {reference}{scope}, but by less than was needed.",
        "not supported": f"No, {arm} does not gain what was needed over {reference}{scope}.",
        "refuted": f"No, {arm} is worse than {reference}{scope}.",
    }.get(verdict, f"This data cannot tell whether {arm} is better than {reference}{scope}.")


def grounds_of(row: Row) -> dict[str, str]:
    """Return the sentences behind `answer`, by heading."""
    if row["difference"] is None:
        return {}
    grounds = {"Needed": _needed(row), "Found": _found(row), "Ruled out": _ruled_out(row)}
    undecided = row["verdict"] == "inconclusive" and not _is_overridden(row)
    if undecided and row["p_value"] is not None and row["low"] is not None:
        grounds["To settle it"] = wait_sentence(row["weeks_needed"])
    return grounds


def opening(planned: Sequence[Row]) -> tuple[str, dict[str, str]]:
    """Return a page's finding about its planned contrasts, and the grounds of the first."""
    count = sum(row["verdict"] == "supported" for row in planned)
    none = "Neither" if len(planned) == 2 else "None"
    tally = (
        f"{count or none} of the {len(planned)} planned contrasts {'is' if count < 2 else 'are'} supported."
    )
    return f"{tally} The first: " * (len(planned) > 1) + answer(planned[0]), grounds_of(planned[0])


def wait_sentence(weeks: int | None) -> str:
    if weeks is None:
        return "More origins are unlikely to settle it."
    wait = counted(weeks, "more week") if weeks < 104 else f"{weeks / 52:.0f} more years"
    return f"About {wait} would settle it, if the gap holds."


def _is_overridden(row: Row) -> bool:
    """Whether a gate of an experiment has replaced the verdict that the interval gives."""
    if row["verdict"] != "inconclusive" or (row["note"] or "").startswith(CHANCE):
        return bool(row["verdict"] == "invalid")
    names = ("percent", "percent_low", "percent_high") if row["relative"] else ("difference", "low", "high")
    value, low, high = np.array([row[name] for name in names], float)
    return VERDICTS[verdict_numbers(value, low, high, row["min_gain"], row["margin"])] != "inconclusive"


def _unit(row: Row) -> str:
    """Return the unit of the claim. One that names no size is put in per cent, which needs no explaining."""
    sized = row["min_gain"] or row["margin"] is not None
    return (
        "%" if row["relative"] or (not sized and row["percent"] is not None) else metric_unit(row["metric"])
    )


def _amount(row: Row, stated: float) -> str:
    return show_size(stated, _unit(row), f"{stated:g}")


def _needed(row: Row) -> str:
    if row["margin"] is not None:
        return f"A loss of no more than {_amount(row, row['margin'])}."
    size = f"A gain of at least {_amount(row, row['min_gain'])}" if row["min_gain"] else "Any gain"
    return f"{size}, clear of chance."


def _found(row: Row) -> str:
    sizes = [(row["percent"], "%"), (row["difference"], metric_unit(row["metric"]))]
    (value, unit), *others = [
        each for each in sizes[:: 1 if _unit(row) == "%" else -1] if each[0] is not None
    ]
    aside = "".join(f" ({show_size(abs(size), name)})" for size, name in others if size)
    found, rows = show_change(value, unit), counted(row["rows"], "row") + _slice_of(row)
    return f"{found[0].upper()}{found[1:]}{aside}{_metric_of(row)}, over {rows}."


def _ruled_out(row: Row) -> str:
    unit, note = _unit(row), row["note"] or ""
    low, high = (row[f"{'percent_' * (unit == '%')}{end}"] for end in ("low", "high"))
    if low is None or high is None:
        return sentence(f"Nothing, as there is no interval: {note or 'the rows do not give one'}")
    if row["verdict"] is None or _is_overridden(row):
        return "Nothing, as there is no verdict."
    if note.startswith(CHANCE):
        return sentence(f"Nothing for certain: the difference {note}")
    lower, upper = (show_size(abs(end), unit) for end in (low, high))
    if high < 0:
        sizes = f"Any loss, and a gain of less than {upper} or more than {lower}"
    elif low > 0:
        sizes = f"Any gain, and a loss of less than {lower} or more than {upper}"
    else:
        sizes = f"A gain of more than {lower}, and a loss of more than {upper}"
    return f"{sizes}, with {show_level(row['confidence'])} confidence."
