"""Choosing the few mature series that a pool learns from, or that a young series borrows from."""

from collections.abc import Iterable, Iterator
from itertools import islice
from zlib import crc32

import numpy as np

from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.study.series import Meter

MATURE_DAYS = 330  # of usable readings, so that it has seen every season
_LOOK_BACK_DAYS = 3 * 365
_SILENT_DAYS = 28
_TRIES_A_PEER = 8  # a fleet that is all new is not searched to its end


def days_of_history(view: View) -> float:
    """Count the days of readings that a model may train on."""
    start = min(max(view.start, view.cutoff - _LOOK_BACK_DAYS * view.grid.per_day), view.cutoff)
    return float(np.isfinite(view.training_power(start, view.cutoff)).sum() / view.grid.per_day)


@cached
def sample_of(fleet: FleetView, pool: tuple[str, ...], count: int) -> tuple[str, ...]:
    """Pick up to `count` of the pool, in its order: mature series by lot, then the longest of the rest."""
    if len(pool) <= count:
        return pool
    mature: list[str] = []
    others: dict[str, float] = {}
    for other in _candidates(fleet, sorted(pool, key=_lot), count):
        if _is_mature(other):
            mature.append(other.meter.id)
        else:
            others[other.meter.id] = -days_of_history(other)
        if len(mature) == count:
            break
    chosen = set([*mature, *sorted(others, key=others.__getitem__)][:count])
    return tuple(series_id for series_id in pool if series_id in chosen)


def mature_peers(view: View, count: int) -> tuple[str, ...]:
    """Pick up to `count` mature, reporting series of the same kind, unit and step.

    Those at the same weather site come first, then the nearest. Series in one place get the same peers, and
    so share the work.
    """
    own = view.meter
    return _nearest_mature(view.fleet, (own.kind, own.unit), view.grid.step, own.site_id, _place(own), count)


@cached
def _nearest_mature(
    fleet: FleetView,
    sort: tuple[str | None, str],
    step: int,
    site: str | None,
    here: complex | None,
    count: int,
) -> tuple[str, ...]:
    def remoteness(meter: Meter) -> tuple[bool, float, int, str]:
        there = _place(meter)
        distance = np.inf if here is None or there is None else abs(here - there)
        return meter.site_id != site, distance, *_lot(meter.id)

    alike = sorted(
        (meter for meter in fleet.meters.values() if (meter.kind, meter.unit) == sort), key=remoteness
    )
    tried = _candidates(fleet, (meter.id for meter in alike), count)
    return tuple(
        islice((view.meter.id for view in tried if view.grid.step == step and _is_mature(view)), count)
    )


def _is_mature(view: View) -> bool:
    lately = view.training_power(view.cutoff - _SILENT_DAYS * view.grid.per_day, view.cutoff)
    return bool(np.nan_to_num(lately).any()) and days_of_history(view) >= MATURE_DAYS


def _candidates(fleet: FleetView, order: Iterable[str], count: int) -> Iterator[View]:
    """A series that had yet to report does not count as a try, since a live run would not know of it."""
    views = (fleet[series_id] for series_id in order)
    return islice((view for view in views if view.cutoff > view.start), _TRIES_A_PEER * count)


def _lot(series_id: str) -> tuple[int, str]:
    """Give an order that is as good as random, and that no other series changes."""
    return crc32(series_id.encode()), series_id


def _place(meter: Meter) -> complex | None:
    """Round the coordinates to half a degree."""
    if meter.latitude is None or meter.longitude is None:
        return None
    return complex(round(2 * meter.latitude), round(2 * meter.longitude))
