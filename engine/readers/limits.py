"""The most that a study may hold. Each limit is well above real use, and is checked before the work."""

from datetime import UTC, datetime

from gridbench.engine.core.clock import DAY, from_datetime
from gridbench.engine.core.errors import InputError

FIRST_YEAR, LAST_YEAR = 1971, 2099  # 1970 is where a stamp of zero lands
FIRST_STAMP, LAST_STAMP = (
    from_datetime(datetime(year, 1, 1, tzinfo=UTC)) for year in (FIRST_YEAR, LAST_YEAR + 1)
)
SPAN = 50 * 366 * DAY  # of one series' readings
PERIODS = 20_000_000  # in one series' span
SERIES = 100_000
COLUMNS = 20_000
ARMS = 1_000  # in one file
LEVELS = 1_000
MEMBERS = 2_000
CELLS = 100_000_000  # rows × members or levels of one series; runs × leads × members of one site


def check_limit(source: str, count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{source}: {count:,} {what} is over the limit of {limit:,}; {remedy}")
