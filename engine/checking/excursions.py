"""Spikes and dropouts: sudden departures of under a day, and whether they may be real demand."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, Severity
from gridbench.engine.checking.neighbours import BEYOND_WEATHER, Neighbours
from gridbench.engine.core.clock import HOUR, window
from gridbench.engine.core.robust import covered, lengths, median, quantile, runs, windows
from gridbench.engine.core.wording import counted, figure, show_day

_EXCURSION = 0.2  # of the peak: the least that counts as a spike or a dropout
_OFF, _ON = 0.25, 0.5  # of the peak: an on-off load is nearly always below the first or above the second
_FEWEST_STOPS, _SHORTEST_STOP = 12, 2 * HOUR  # Fewer or shorter stops are taken for outages.
_REAL_OR_NOT = {
    "shared peaks": ("sudden peak", remedies.SHARED),
    "shared dips": ("sudden dip", remedies.SHARED),
    "possible spikes": ("sudden peak", remedies.UNCONFIRMED_SPIKES),
}


def on_off_finding(daily: DailySeries, power: np.ndarray) -> Finding | None:
    """Note a load that is either running or idle, such as a pump. `power` is (position,), without faults."""
    shares = power[np.isfinite(power)] / daily.peak
    off = np.abs(shares) < _OFF
    stops = int(np.sum(lengths(runs(off)) * daily.grid.step >= _SHORTEST_STOP))
    if stops < _FEWEST_STOPS or off.mean() < 0.05 or np.mean(off | (shares > _ON)) < 0.95:
        return None
    detail = (
        f"It is either running or nearly idle. It stops {stops:,} times, for {off.mean():.0%} of the time."
    )
    return Finding("on-off load", "note", detail, remedies.ON_OFF, size=stops)


def find_excursions(daily: DailySeries, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mask the (position,) readings that leap up, and those that leap down, against the series' habit."""
    margin = _EXCURSION * daily.peak
    if not daily.has_days or len(power) < 14 * daily.per_day:
        return np.zeros(len(power), bool), np.zeros(len(power), bool)
    if not daily.is_demand:
        return np.abs(power) > 1.5 * daily.peak, np.zeros(len(power), bool)
    days = daily.by_day(power)

    # One or two readings far from their neighbours, and from that time of the days either side.
    departure = days - daily.by_day(_median_of_five(power))
    threshold = np.fmax(margin, 3 * quantile(np.abs(departure).T, 0.99))
    beside = np.pad(days, ((1, 1), (0, 0)), constant_values=np.nan)
    up = (departure > threshold) & (days > np.fmax(beside[:-2], beside[2:]) + margin / 2)
    down = (departure < -threshold) & (days < np.fmin(beside[:-2], beside[2:]) - margin / 2)

    # A jump out of the range of the weeks around it, and a jump back.
    highs, lows = np.fmax.reduce(days, axis=1), np.fmin.reduce(days, axis=1)
    top = quantile(windows(highs, 14, 14), 0.85)[:, None] + margin
    bottom = quantile(windows(lows, 14, 14), 0.25)[:, None] - margin
    outside = runs(((days > top) | (days < bottom)).ravel())
    jumps = np.abs(np.diff(power, prepend=np.nan, append=np.nan))
    abrupt = (np.fmax(jumps[outside[:, 0]], jumps[outside[:, 1]]) > margin) & (
        lengths(outside) < daily.per_day
    )
    leapt = daily.by_day(covered(outside[abrupt], len(power)))
    return (up | (leapt & (days > top))).ravel(), (down | (leapt & (days < bottom))).ravel()


def _median_of_five(values: np.ndarray) -> np.ndarray:
    a, b, c, d, e = windows(values, 2, 2).T
    low = np.maximum(np.minimum(a, b), np.minimum(d, e))
    high = np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), c))


def excursion_findings(
    daily: DailySeries, up: np.ndarray, down: np.ndarray, neighbours: Neighbours
) -> Iterator[Finding]:
    """Sort the excursions in two (position,) masks into faults, real demand, and those that may be either."""
    kinds: dict[str, list[np.ndarray]] = {}
    for sign, spans in ((1, runs(up)), (-1, runs(down))):
        certain = np.array([_is_beyond_weather(daily, first, stop, sign) for first, stop in spans], np.bool_)
        answers = iter(neighbours.share_excursions(daily, spans[~certain]))
        for span, is_certain in zip(spans, certain, strict=True):
            shared = False if is_certain else next(answers)
            if sign > 0:
                kind = {True: "shared peaks", False: "spikes", None: "possible spikes"}[shared]
            else:  # No weather takes demand away suddenly, so a dropout needs no witness.
                kind = "shared dips" if shared else "dropouts"
            kinds.setdefault(kind, []).append(span)
    for kind, found in kinds.items():
        mask, spells = covered(np.array(found), len(up)), daily.spells(np.array(found))
        worst = np.flatnonzero(mask)[(np.argmax if up[found[0][0]] else np.argmin)(daily.raw[mask])]
        noun, remedy = _REAL_OR_NOT.get(kind) or (kind[:-1], remedies.bad_readings(daily, spells))
        detail = (
            f"{counted(len(spells), noun)}, reaching {figure(daily.raw[worst])} {daily.meter.unit} on "
            f"{show_day(daily.times[worst] - 1)}; the median reading is {figure(median(daily.raw))}."
        )
        severity: Severity = "note" if kind in _REAL_OR_NOT else "problem"
        yield Finding(kind, severity, detail, remedy, spells, int(mask.sum()))


def _is_beyond_weather(daily: DailySeries, first: int, stop: int, sign: int) -> bool:
    """Whether readings [first, stop) leap too far from those on both sides, or lose half the load."""
    if not daily.is_demand:
        return True
    extreme = np.max(sign * daily.raw[first:stop])
    edge = np.fmax.reduce(sign * window(daily.usable, 0, first - 1, stop + 1)[[0, -1]])
    return bool(extreme - edge > BEYOND_WEATHER * daily.peak or (sign < 0 and -extreme < -edge / 2))
