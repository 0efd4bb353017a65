"""Readings that are missing or wrong one by one: gaps, zeros, stuck runs, spikes and dropouts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, show_spells
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.robust import covered, lengths, median, quantile, runs, windows
from gridbench.engine.core.wording import counted, figure, show_day

_STUCK_AFTER = 3 * HOUR  # A sound meter can repeat a value for less than this.
_FEWEST_STUCK = 4  # readings
_EXCURSION = 0.2  # of the peak: the least that counts as a spike or a dropout


@dataclass(frozen=True)
class FaultMasks:
    """A (position,) mask for each kind of fault."""

    missing: np.ndarray
    false_zeros: np.ndarray
    stuck: np.ndarray
    spikes: np.ndarray
    dropouts: np.ndarray

    @property
    def lasting(self) -> np.ndarray:
        return self.missing | self.false_zeros | self.stuck

    def without_explained(self, shifted: np.ndarray, sunlit: np.ndarray, long: int) -> "FaultMasks":
        """Without excursions of `long` readings or more in a level shift, and without dips in sunlit
        hours.
        """
        spans = runs(self.spikes | self.dropouts)
        shifted = shifted & covered(spans[lengths(spans) >= long], len(shifted))
        return replace(self, spikes=self.spikes & ~shifted, dropouts=self.dropouts & ~shifted & ~sunlit)


def find_faults(daily: DailySeries) -> FaultMasks:
    zeros, stuck = _false_zeros(daily), _stuck(daily)
    spikes, dropouts = _excursions(daily, np.where(zeros | stuck, np.nan, daily.usable))
    return FaultMasks(daily.recorded & np.isnan(daily.raw), zeros, stuck, spikes, dropouts)


def _false_zeros(daily: DailySeries) -> np.ndarray:
    """Mask the zeros that the flow did not simply pass through.

    At a solar farm, they must last over a day.
    """
    raw = daily.raw
    spans = runs(raw == 0)
    if daily.is_solar:
        return covered(spans[lengths(spans) >= 1.25 * daily.per_day], len(raw))
    if daily.meter.kind == "generator" or not len(spans):
        return np.zeros(len(raw), bool)
    if np.mean((np.abs(raw) < 0.1 * daily.peak) & (raw != 0)) > 0.005:
        spans = spans[lengths(spans) * daily.grid.step > _STUCK_AFTER]  # it is often near zero anyway
        if daily.meter.kind is None:
            spans = spans[:0]  # it may be a wind farm in a calm
    return covered(spans, len(raw))


def _stuck(daily: DailySeries) -> np.ndarray:
    """Mask repeats of one value that last longer than the meter's resolution explains, but not the first."""
    raw = daily.raw
    repeats = np.append(False, raw[1:] == raw[:-1]) & (raw != 0)
    spans = runs(repeats)
    if not daily.is_demand and daily.has_days:  # a generator holds steady when idle, and at its rating
        size = np.abs(raw[spans[:, 0]]) / daily.peak
        overnight = daily.is_solar & (lengths(spans) > 0.6 * daily.per_day)
        spans = spans[(size > 0.03) & ((size < 0.9) | overnight)]
    shortest = max(_FEWEST_STUCK, _STUCK_AFTER // daily.grid.step) - 1
    if len(spans) > 20:
        chance = np.sum(lengths(spans)[lengths(spans) < 4 * shortest]) / np.isfinite(raw).sum()
        if chance > 0.01:  # a coarse meter
            shortest = max(shortest, int((3 + 10 * chance) * np.quantile(lengths(spans), 0.9)))
            shortest = min(shortest, max(daily.per_day, 3 * _FEWEST_STUCK))
    return covered(spans[lengths(spans) >= shortest], len(raw))


def _excursions(daily: DailySeries, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mask spikes and dropouts: sudden departures, of under a day, that are not the series' habit."""
    margin = _EXCURSION * daily.peak
    if not daily.has_days or len(power) < 14 * daily.per_day:
        return np.zeros(len(power), bool), np.zeros(len(power), bool)
    if not daily.is_demand:
        return np.abs(power) > 1.5 * daily.peak, np.zeros(len(power), bool)
    days = daily.by_day(power)

    # One or two readings far from their neighbours, and from that time of the days either side.
    departure = days - daily.by_day(_median_of_five(power))
    bar = np.fmax(margin, 3 * quantile(np.abs(departure).T, 0.99))
    beside = np.pad(days, ((1, 1), (0, 0)), constant_values=np.nan)
    up = (departure > bar) & (days > np.fmax(beside[:-2], beside[2:]) + margin / 2)
    down = (departure < -bar) & (days < np.fmin(beside[:-2], beside[2:]) - margin / 2)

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


def fault_findings(daily: DailySeries, faults: FaultMasks) -> Iterator[Finding]:
    unit = daily.meter.unit

    def found(mask: np.ndarray) -> tuple[int, np.ndarray]:
        return int(mask.sum()), daily.spells(runs(mask))

    def faulty(kind: str, detail: str, spells: np.ndarray, count: int) -> Finding:
        return Finding(kind, "problem", detail, remedies.bad_readings(daily, spells), spells, count)

    if faults.missing.any():
        count, spells = found(faults.missing)
        detail = f"{counted(count, 'reading')} missing {show_spells(spells)}."
        yield Finding("gaps", "note", detail, remedies.GAPS, spells, count)

    dropped = (daily.raw == 0) & np.isnan(daily.usable)
    if faults.false_zeros.any():
        count, spells = found(faults.false_zeros)
        detail = f"{counted(count, 'reading')} of exactly 0 {show_spells(spells)}."
        if dropped.any():
            yield Finding("false zeros", "note", detail, remedies.ZEROS_HANDLED, spells, count)
        elif daily.is_solar:
            yield faulty("false zeros", f"{detail} They count as real.", spells, count)
        else:
            remedy = remedies.zeros(daily.meter)
            yield Finding("false zeros", "problem", f"{detail} They count as real.", remedy, spells, count)
    if (dropped & ~faults.false_zeros).sum() > 0.002 * len(dropped):
        count, spells = found(dropped & ~faults.false_zeros)
        detail = (
            f"The flow is often near 0, so {counted(count, 'reading')} of 0, left out as faults, may be real."
        )
        yield Finding("real zeros", "problem", detail, remedies.ZEROS_REAL, spells, count)

    negative = (daily.raw < 0) & np.isnan(daily.usable)
    if negative.any():
        count, spells = found(negative)
        detail = f"{counted(count, 'MVA reading')} below 0 {show_spells(spells)}."
        yield Finding("negative MVA", "note", detail, remedies.NEGATIVE_MVA, spells, count)

    if faults.stuck.any():
        count, spells = found(faults.stuck)
        detail = f"The meter repeats one value {show_spells(spells)}."
        yield faulty("stuck runs", detail, spells, count)

    for noun, mask, extreme in (("spike", faults.spikes, np.argmax), ("dropout", faults.dropouts, np.argmin)):
        if mask.any():
            count, spells = found(mask)
            worst = np.flatnonzero(mask)[extreme(daily.raw[mask])]
            detail = (
                f"{counted(len(spells), noun)}, reaching {figure(daily.raw[worst])} {unit} on "
                f"{show_day(daily.times[worst] - 1)}; the median reading is {figure(median(daily.raw))}."
            )
            yield faulty(f"{noun}s", detail, spells, count)
