"""The few mature series that others lean on."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from zlib import crc32

import numpy as np

from gridbench.engine.backtest.view import View
from gridbench.engine.study.series import Meter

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


def _tried(views: Callable[[str], View], order: Iterable[str], count: int) -> Iterator[View]:
    """A series that had yet to report is not counted as a try, since a live run would not know of it."""
    return islice((other for other in map(views, order) if other.known > other.start), _TRIES_A_PEER * count)


def _lot(series_id: str) -> tuple[int, str]:
    """An order that is as good as random, and that no other series changes."""
    return crc32(series_id.encode()), series_id


def sample_of(view: View, pool: tuple[str, ...], count: int) -> tuple[str, ...]:
    """Up to `count` of the pool, in its order: mature series drawn by lot, then the longest of the rest."""

    def choose(views: Callable[[str], View]) -> tuple[str, ...]:
        mature: list[str] = []
        others: dict[str, float] = {}
        for other in _tried(views, sorted(pool, key=_lot), count):
            if _can_lend(other):
                mature.append(other.meter.id)
            else:
                others[other.meter.id] = -days_of_history(other)
            if len(mature) == count:
                break
        chosen = set([*mature, *sorted(others, key=others.__getitem__)][:count])
        return tuple(series_id for series_id in pool if series_id in chosen)

    return pool if len(pool) <= count else view.across_fleet(("sample", pool, count), choose)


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
        return meter.site_id != own.site_id, distance, *_lot(meter.id)

    def choose(views: Callable[[str], View]) -> tuple[str, ...]:
        alike = sorted((m for m in fleet.values() if (m.kind, m.unit) == cohort[:2]), key=remoteness)
        tried = _tried(views, (meter.id for meter in alike), count)
        return tuple(islice((v.meter.id for v in tried if v.grid.step == step and _can_lend(v)), count))

    return view.across_fleet(("mature peers", cohort, step, count), choose)


def _rough_place(meter: Meter) -> complex | None:
    """To half a degree."""
    if meter.latitude is None or meter.longitude is None:
        return None
    return complex(round(2 * meter.latitude), round(2 * meter.longitude))
