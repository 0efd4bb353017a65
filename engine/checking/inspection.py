"""Every check of one series, in the order that keeps one fault from being reported as another."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.direction import generation_findings, reversed_days, sign_finding
from gridbench.engine.checking.faults import fault_findings, find_faults
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.history import history_findings, reliable_start
from gridbench.engine.checking.levels import Levels, find_levels, level_findings
from gridbench.engine.checking.offsets import daily_offsets, offset_findings
from gridbench.engine.checking.subject import Subject
from gridbench.engine.checking.summer_time import summer_time_findings
from gridbench.engine.core.robust import covered

_MUCH_SOLAR = 0.4  # of the peak: beyond it, passing clouds hide everything else by day


@dataclass(frozen=True)
class Inspection:
    subject: Subject
    findings: list[Finding]
    sound: np.ndarray  # (position,) usable, with no fault found, after any unreliable start
    levels: Levels | None
    offsets: np.ndarray | None  # (day,) minutes, at a solar farm with coordinates


def inspect(subject: Subject) -> Inspection:
    findings = []
    reversals = reversed_days(subject)
    if len(reversals):
        findings.append(sign_finding(subject, reversals))
        subject = subject.turned_over(np.repeat(covered(reversals, len(subject.noons)), subject.per_day))
    faults = find_faults(subject)
    power = subject.by_day(np.where(faults.lasting, np.nan, subject.usable))

    levels = offsets = None
    if subject.is_demand:
        generation = list(generation_findings(subject, power))
        findings += [*generation, *summer_time_findings(subject, power)]
        sunlit = any((finding.size or subject.peak) > _MUCH_SOLAR * subject.peak for finding in generation)
        levels = find_levels(subject, power, sunlit)
        shifted = np.repeat(levels.shifted, subject.per_day)
        faults = faults.excusing(shifted, np.tile(sunlit & ~subject.night, len(power)), subject.per_day // 4)
    elif subject.is_solar and subject.place:
        offsets = daily_offsets(subject, power)
        remedy = partial(remedies.move_stamps, subject)
        findings += offset_findings(subject, offsets, "Stamps", remedy)

    first_day, flaw = reliable_start(subject, faults, levels)
    if levels:
        findings += level_findings(subject, levels, first_day)
    findings += fault_findings(subject, faults)
    sound = np.isfinite(subject.usable) & ~(faults.lasting | faults.spikes | faults.dropouts)
    sound[: first_day * subject.per_day] = False
    findings += history_findings(subject, first_day, flaw, sound)
    return Inspection(subject, findings, sound, levels, offsets)
