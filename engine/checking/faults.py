"""Readings that are missing or wrong one by one: gaps, zeros, filled runs and impossible values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, show_spells
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.robust import covered, lengths, runs
from gridbench.engine.core.wording import counted, figure
from gridbench.engine.network.filled_runs import interpolated

_STUCK_AFTER = 3 * HOUR  # A sound meter can repeat a value for less than this.
_FEWEST_STUCK = 4  # readings


@dataclass(frozen=True)
class FaultMasks:
    """A (position,) mask for each kind of fault."""

    missing: np.ndarray
    false_zeros: np.ndarray
    stuck: np.ndarray
    interpolated: np.ndarray
    impossible: np.ndarray

    @property
    def lasting(self) -> np.ndarray:
        return self.missing | self.false_zeros | self.stuck | self.interpolated


def find_faults(daily: DailySeries) -> FaultMasks:
    missing, lines = daily.recorded & np.isnan(daily.raw), interpolated(daily.usable, daily.grid)
    return FaultMasks(missing, _false_zeros(daily), _stuck(daily), lines, daily.impossible)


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
    repeats = np.append(False, raw[1:] == raw[:-1]) & (raw != 0) & ~daily.impossible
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


def fault_findings(daily: DailySeries, faults: FaultMasks) -> Iterator[Finding]:
    def found(mask: np.ndarray) -> tuple[int, np.ndarray]:
        return int(mask.sum()), daily.spells(runs(mask))

    def faulty(kind: str, detail: str, spells: np.ndarray, count: int) -> Finding:
        return Finding(kind, "problem", detail, remedies.bad_readings(daily, spells), spells, count)

    if faults.missing.any():
        count, spells = found(faults.missing)
        detail = f"{counted(count, 'reading')} missing {show_spells(spells)}."
        yield Finding("gaps", "note", detail, remedies.GAPS, spells, count)

    dropped = (daily.raw == 0) & np.isnan(daily.usable) & ~faults.impossible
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

    negative = (daily.raw < 0) & np.isnan(daily.usable) & ~faults.impossible
    if negative.any():
        count, spells = found(negative)
        detail = f"{counted(count, 'MVA reading')} below 0 {show_spells(spells)}."
        yield Finding("negative MVA", "note", detail, remedies.NEGATIVE_MVA, spells, count)

    if faults.stuck.any():
        count, spells = found(faults.stuck)
        detail = f"The meter repeats one value {show_spells(spells)}."
        yield faulty("stuck runs", detail, spells, count)

    if faults.interpolated.any():
        count, spells = found(faults.interpolated)
        detail = f"{counted(count, 'reading')} on a straight line {show_spells(spells)}."
        yield faulty("interpolated runs", detail, spells, count)

    if faults.impossible.any():
        count, spells = found(faults.impossible)
        wild = daily.raw[faults.impossible]
        example = f"{figure(wild[np.argmax(np.abs(wild))])} {daily.meter.unit}"
        detail = f"{counted(count, 'impossible reading')}, reaching {example}, {show_spells(spells)}."
        yield Finding("impossible readings", "note", detail, remedies.IMPOSSIBLE, spells, count)
