"""How long before its time a forecast was made, where its file has no column of origins."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, from_datetime
from gridbench.engine.core.settings import parse_duration
from gridbench.engine.core.zones import local_time, utc_time


@dataclass(frozen=True)
class IssueRule:
    """The setting `issued`. Times are in µs."""

    lead: int | None = None  # before the end of each period
    from_midnight: int | None = None  # on the wall clock, from the start of each period's day
    instant: int | None = None
    is_local: bool = False  # whether it is on the file's clock

    def origins(self, ends: np.ndarray, zone: str) -> np.ndarray:
        """The origin of the forecast for each period."""
        if self.lead is not None:
            return ends - self.lead
        if self.from_midnight is not None:  # A period that ends at midnight belongs to the day before.
            return utc_time(local_time(ends - 1, zone) // DAY * DAY + self.from_midnight, zone)
        return utc_time(np.full(len(ends), self.instant), zone if self.is_local else "UTC")


def parse_issued(given: object) -> IssueRule:
    """Read `"D-1 10:00"`, a lead such as `"6h"`, or one instant."""
    text = given.isoformat() if isinstance(given, date) else given.strip() if isinstance(given, str) else ""
    if daily := re.fullmatch(r"(?i)D(?: ?- ?(\d{1,3}))? +([01]?\d|2[0-3]):([0-5]\d)", text):
        clock = int(daily[2]) * HOUR + int(daily[3]) * HOUR // 60
        return IssueRule(from_midnight=clock - int(daily[1] or 0) * DAY, is_local=True)
    with suppress(ValueError):
        if lead := parse_duration(text):
            return IssueRule(lead=lead)
    with suppress(ValueError, OverflowError):
        instant = datetime.fromisoformat(text)
        zoned = instant.replace(tzinfo=instant.tzinfo or UTC)
        return IssueRule(instant=from_datetime(zoned), is_local=instant.tzinfo is None)
    raise ValueError('write "D-1 10:00", a lead such as "6h", or an instant such as "2024-01-14T00:00Z"')


def parse_lead(text: str) -> int | None:
    """The µs in a duration such as `6h`, `36:00:00` or pandas' `1 days 12:00:00`, or None."""
    if clock := re.fullmatch(
        r"(?:(-?\d{1,4}) days?,? \+?)?(-?)(\d{1,6}):(\d\d)(?::(\d\d))?|(-?\d{1,4}) days?", text
    ):
        seconds = int(clock[3] or 0) * 3600 + int(clock[4] or 0) * 60 + int(clock[5] or 0)
        return int(clock[1] or clock[6] or 0) * DAY + seconds * 10**6 * (-1 if clock[2] else 1)
    try:
        return parse_duration(text)
    except ValueError:
        return None
