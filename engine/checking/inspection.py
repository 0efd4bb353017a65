"""Every check of one series, in the order that keeps one fault from being reported as another."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.clock_offsets import daily_offsets, offset_findings, summer_time_findings
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.direction import generation_findings, reversed_days, sign_finding
from gridbench.engine.checking.excursions import excursion_findings, find_excursions, on_off_finding
from gridbench.engine.checking.faults import fault_findings, find_faults
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.history import history_findings, reliable_start
from gridbench.engine.checking.level_shifts import DailyLevels, find_levels, level_findings
from gridbench.engine.checking.neighbours import Neighbours
from gridbench.engine.core.robust import covered, lengths, runs

_MUCH_SOLAR = 0.4  # of the peak: beyond it, passing clouds hide everything else by day


@dataclass(frozen=True)
class Inspection:
    daily: DailySeries
    findings: list[Finding]
    sound: np.ndarray  # (position,) usable, with no fault found, after any unreliable start
    levels: DailyLevels | None
    offsets: np.ndarray | None  # (day,) minutes, at a solar farm with coordinates


def inspect(daily: DailySeries, neighbours: Neighbours | None = None) -> Inspection:
    """Run every check on one series."""
    neighbours = neighbours or Neighbours()
    findings = [neighbours.far_off] if neighbours.far_off else []
    # At a wrong place the sun keeps other hours, and sound stamps would be blamed for that.
    misplaced = any(finding.severity == "problem" for finding in findings)
    reversals = reversed_days(daily)
    if len(reversals):
        findings.append(sign_finding(daily, reversals))
        daily = daily.with_sign_reversed(np.repeat(covered(reversals, len(daily.noons)), daily.per_day))
    faults = find_faults(daily)
    power = daily.by_day(np.where(faults.lasting, np.nan, daily.usable))
    up, down = find_excursions(daily, power.ravel())

    levels = offsets = None
    if daily.is_demand:
        generation = list(generation_findings(daily, power))
        findings += [*generation, *summer_time_findings(daily, power)]
        sunlit = any((finding.size or daily.peak) > _MUCH_SOLAR * daily.peak for finding in generation)
        levels = find_levels(daily, power, sunlit, neighbours)
        if on_off := on_off_finding(daily, power.ravel()):
            findings.append(on_off)
            habitual = _between_off_and_on(daily, power.ravel())
            up, down = up & ~habitual, down & ~habitual
            beyond = [s for s in levels.shifts if not _between_off_and_on(daily, s.before + s.size)]
            levels = replace(levels, shifts=beyond)
        # A level shift explains the long excursions within it, and passing clouds explain dips by day.
        spans = runs(up | down)
        long = covered(spans[lengths(spans) >= daily.per_day // 4], len(up))
        shifted = long & np.repeat(levels.shifted, daily.per_day)
        up, down = up & ~shifted, down & ~shifted & ~np.tile(sunlit & ~daily.night, len(power))
    elif daily.is_solar and daily.place and not misplaced:
        offsets = daily_offsets(daily, power)
        remedy = partial(remedies.move_stamps, daily)
        findings += offset_findings(daily, offsets, "Stamps", remedy)

    first_day, flaw = reliable_start(daily, faults, levels)
    if levels:
        findings += level_findings(daily, levels, first_day)
    excursions = list(excursion_findings(daily, up, down, neighbours))
    findings += [*fault_findings(daily, faults), *excursions]
    sound = np.isfinite(daily.usable) & ~faults.lasting
    for finding in excursions:
        if finding.severity == "problem":
            sound &= ~covered(np.searchsorted(daily.times, finding.spells, "right"), len(sound))
    sound[: first_day * daily.per_day] = False
    findings += history_findings(daily, first_day, flaw, sound)
    return Inspection(daily, findings, sound, levels, offsets)


def _between_off_and_on(daily: DailySeries, power: np.ndarray | float) -> np.ndarray:
    return np.greater(power, -0.1 * daily.peak) & np.less(power, 1.2 * daily.peak)
