"""Formats numbers, times and names for messages and pages."""

import math
import re
from collections.abc import Sequence

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, to_datetime

_MOST_NAMED = 5  # series in one message


def figure(value: float | None, like: float | None = None) -> str:
    """Format to three significant figures, or to as many decimals as that would give `like`."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(like or value)
    decimals = min(max(2 - math.floor(math.log10(size)), 0), 8) if size else 0
    return f"{value:,.{decimals}f}".replace("-", "−")


def sentence(text: str) -> str:
    """End the text with a full stop. The first letter is left alone, since it may begin an arm's name."""
    text = " ".join(text.split())
    return text if not text or text[-1] in ".?!" else f"{text}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun == 'series' else 's'}"


def show_day(time: int) -> str:
    return to_datetime(time).date().isoformat()


def show_length(duration: int) -> str:
    if duration >= 2 * DAY:
        return counted(round(duration / DAY), "day")
    return f"{duration / HOUR:.3g} h" if duration >= HOUR else f"{duration / MINUTE:.3g} min"


def show_level(confidence: float) -> str:
    return f"{100 * confidence:.4g}%"


def show_percent(*values: float) -> str:
    """Format a percentage, or the two ends of a range, to about two figures: "3.1%", or "17 to 27%"."""
    shown = [f"{value:,.{0 if abs(value) >= 9.95 else 1 if abs(value) >= 0.095 else 2}f}" for value in values]
    return " to ".join(dict.fromkeys(shown)) + "%"


def show_lead(slice_name: str) -> str:
    """Format `lead_0_24h` as "0–24", and `lead_over_336h` as ">336"."""
    return re.sub(r"^lead_|h$", "", slice_name).replace("over_", ">").replace("_", "–")


def metric_unit(metric: str) -> str:
    if metric.endswith(("_timing", "cost")):
        return "hours" if metric.endswith("_timing") else "in money a period"
    return "" if metric.startswith("brier") else "own units" if metric.endswith("_own") else "points"


def name_series(ids: Sequence[str]) -> str:
    """List the first few ids, as in "series a, b and 7 more"."""
    more = f" and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
    return f"series {', '.join(ids[:_MOST_NAMED])}{more}"
