"""Stamps against the clock changes: people get up by the wall clock, so the morning rise moves with it."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.wording import counted
from gridbench.engine.core.zones import local_time

_DAYS = 14  # compared on each side of a change
_MOVES = (1, 0, 2)  # hours that the ramp might move, the right answer first


def summer_time_findings(daily: DailySeries, power: np.ndarray) -> Iterator[Finding]:
    """Report a morning rise in (day, period) `power` that does not follow the clock changes."""
    if HOUR % daily.grid.step:
        return
    changes = np.diff(local_time(daily.noons, daily.settings.timezone) - daily.noons)
    days = [
        day
        for day in (np.flatnonzero(np.abs(changes) == HOUR) + 1).tolist()
        if _DAYS <= day <= len(power) - _DAYS
    ]
    misfits = np.array([_misfits(daily, power, day, changes[day - 1] // daily.grid.step) for day in days])
    misfits = misfits.reshape(-1, len(_MOVES))
    misfits = misfits[np.isfinite(misfits).all(axis=1)]
    best = int(np.argmin(misfits.sum(axis=0)))
    if len(misfits) >= 2 and np.mean(misfits[:, best] < 0.5 * misfits[:, 0]) >= 0.75:
        detail = (
            f"Over {counted(len(misfits), 'clock change')} in {daily.settings.timezone}, the morning rise "
            f"{'moves by two hours' if _MOVES[best] else 'does not move'} in UTC. It should move by one hour."
        )
        remedy = remedies.TWICE_CONVERTED if _MOVES[best] else remedies.local_stamps(daily.settings.timezone)
        yield Finding("summer time", "problem", detail, remedy, size=60 * _MOVES[best])


def _misfits(daily: DailySeries, power: np.ndarray, day: int, periods: int) -> list[float]:
    """How unlike the mornings before and after `day` are, if they moved by each multiple of `periods`."""
    morning = np.flatnonzero(np.abs(daily.hours - 6) < 2.5)
    before, after = (np.diff(row_means(power[first : first + _DAYS].T)) for first in (day - _DAYS, day))
    winter, summer = (before, after) if periods > 0 else (after, before)
    return [float(np.var(winter[morning] - summer[morning - move * abs(periods)])) for move in _MOVES]
