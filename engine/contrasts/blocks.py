"""Which blocks a contrast uses: the scheme that it names, or one that suits the span."""

import re

from gridbench.engine.core.clock import DAY
from gridbench.engine.scoring.blocks import ORIGIN_MONTH, TIME_MONTH, BlockScheme, Span

WANTED_BLOCKS = 6  # "auto" shortens blocks to get this many, if the horizon lets it
SHORTEST_DAYS = 2
_MONTHS = {"auto": ORIGIN_MONTH, "origin_month": ORIGIN_MONTH, "valid_month": TIME_MONTH}
_DAYS = re.compile(r"([1-9]\d{0,3})d")
_MONTH_DAYS = 30


def known_scheme(name: str) -> str:
    """Validate a contrast's `blocks` setting."""
    if name not in _MONTHS and not _DAYS.fullmatch(name):
        raise ValueError(
            f'unknown blocks {name!r}; use "auto", "origin_month", "valid_month" or days, like "28d"'
        )
    return name


def named_scheme(name: str) -> BlockScheme:
    """Return the scheme to keep totals for, which is chosen before the span is known."""
    return _MONTHS.get(name) or BlockScheme("origin", int(name[:-1]))


def suited_scheme(name: str, span: Span) -> tuple[BlockScheme, int]:
    """Return the scheme, and how many neighbours to join so that an "auto" block outlasts the horizon."""
    if name != "auto":
        return named_scheme(name), 1
    shortest = max(-(-2 * span.horizon // DAY), SHORTEST_DAYS)
    if not span.is_short:
        # The default interval holds with blocks as long as the horizon, and joining them costs much power.
        return ORIGIN_MONTH, max(-(-span.horizon // (_MONTH_DAYS * DAY)), 1)
    span_days = span.last_origin // DAY - span.first_origin // DAY + 1
    days = max(span_days // WANTED_BLOCKS, shortest)
    return (ORIGIN_MONTH if days == _MONTH_DAYS else BlockScheme("origin", days)), 1
