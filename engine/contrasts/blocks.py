"""Which blocks a contrast uses: the scheme that it names, or one that suits the span."""

import re
from typing import NamedTuple

from gridbench.engine.core.clock import DAY
from gridbench.engine.scoring.blocks import ORIGIN_MONTH, TIME_MONTH, BlockScheme, Span

WANTED_BLOCKS = 6  # "auto" shortens blocks to get this many, if the horizon lets it
DEFAULT_BLOCKS = 12  # the same for the default interval, which allows for the horizon itself
SHORTEST_DAYS = 2
_MONTHS = {"auto": ORIGIN_MONTH, "origin_month": ORIGIN_MONTH, "valid_month": TIME_MONTH}
_DAYS = re.compile(r"([1-9]\d{0,3})d")
MONTH_DAYS = 365.25 / 12


class Spacing(NamedTuple):
    """The length of a block, and of the forecasts that make neighbouring blocks share days."""

    block_days: float
    horizon_days: float

    @classmethod
    def of(cls, scheme: BlockScheme, joined: int, span: Span) -> "Spacing":
        return cls(joined * (scheme.days or MONTH_DAYS), span.horizon / DAY)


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


def suited_scheme(name: str, span: Span, textbook: bool = False) -> tuple[BlockScheme, int]:
    """Return the scheme, and how many neighbours to join.

    A `textbook` interval takes blocks to be independent, so its "auto" blocks outlast the horizon.
    """
    if name != "auto":
        return named_scheme(name), 1
    if not span.is_short:
        return ORIGIN_MONTH, max(-(-span.horizon // (int(MONTH_DAYS) * DAY)), 1) if textbook else 1
    span_days = span.last_origin // DAY - span.first_origin // DAY + 1
    if not textbook:
        return BlockScheme("origin", max(-(-span_days // DEFAULT_BLOCKS), SHORTEST_DAYS)), 1
    days = max(span_days // WANTED_BLOCKS, -(-2 * span.horizon // DAY), SHORTEST_DAYS)
    return (ORIGIN_MONTH if days == int(MONTH_DAYS) else BlockScheme("origin", days)), 1
