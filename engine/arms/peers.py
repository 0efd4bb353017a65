"""The few mature series that a new one leans on."""

from collections.abc import Callable
from itertools import islice
from zlib import crc32

import numpy as np

from gridbench.engine.backtest.view import View
from gridbench.engine.study.model import Meter

MATURE_DAYS = 330  # of usable readings, so that it has seen every season
_LOOK_BACK_DAYS = 3 * 365
_SILENT_DAYS = 28
_TRIES_A_PEER = 8  # a fleet that is all new is not searched to its end


def days_of_history(view: View) -> float:
    """Of readings that may be learned from."""
    start = min(max(view.start, view.known - _LOOK_BACK_DAYS * view.grid.per_day), view.known)
    return float(np.isfinite(view.training_power(start, view.known)).sum() / view.grid.per_day)


def _can_lend(view: View) -> bool:
    lately = view.training_power(view.known - _SILENT_DAYS * view.grid.per_day, view.known)
    return bool(np.nan_to_num(lately).any()) and days_of_history(view) >= MATURE_DAYS


def mature_peers(view: View, count: int) -> tuple[str, ...]:
    """Up to `count` series of the same kind, unit and step that were mature and reporting at the view's time.

    Those at the same weather site come first, then the nearest. Series in one place get the same peers,
    and so share the work.
    """
    own, fleet, step = view.meter, view.fleet, view.grid.step
    cohort = (own.kind, own.unit, own.site_id, _rough_place(own))

    def remoteness(meter: Meter) -> tuple[bool, float, int, str]:
        here, there = cohort[3], _rough_place(meter)
        distance = np.inf if here is None or there is None else abs(here - there)
        return meter.site_id != own.site_id, distance, crc32(meter.id.encode()), meter.id

    def choose(views: Callable[[str], View]) -> tuple[str, ...]:
        alike = sorted((m for m in fleet.values() if (m.kind, m.unit) == cohort[:2]), key=remoteness)
        # A series that had yet to report is not counted as a try, since a live run would not know of it.
        begun = (other for other in (views(meter.id) for meter in alike) if other.known > other.start)
        tried = islice(begun, _TRIES_A_PEER * count)
        return tuple(islice((v.meter.id for v in tried if v.grid.step == step and _can_lend(v)), count))

    return view.across_fleet(("mature peers", cohort, step, count), choose)


def _rough_place(meter: Meter) -> complex | None:
    """To half a degree."""
    if meter.latitude is None or meter.longitude is None:
        return None
    return complex(round(2 * meter.latitude), round(2 * meter.longitude))
