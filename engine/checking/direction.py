"""Which way the power flows: a reversed sign, generation behind the meter, and meters that lose the sign."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.findings import Finding, show_spells
from gridbench.engine.checking.subject import Subject
from gridbench.engine.core.robust import covered, lengths, median, quantile, regress, row_means, runs
from gridbench.engine.core.wording import counted, figure

_SHORTEST_REVERSAL = 7  # days
_LEAST_SOLAR = 0.15  # of the peak, in full sun: daylight alone takes about a tenth off demand
_FEWEST_DAYS = 5
_NEAR_ZERO = 0.08  # of the peak


def reversed_days(subject: Subject) -> np.ndarray:
    """(spell, 2) days on which demand or output is recorded as negative."""
    days = subject.by_day(np.where(subject.raw == 0, np.nan, subject.raw))
    if subject.is_demand:
        level = quantile(days[:, np.abs(subject.hours - 12) > 6], 0.5)
    else:  # a battery's days come to about nothing, and so do a calm wind farm's
        level = row_means(days, 0)
        level[np.abs(level) < 0.6 * row_means(np.abs(days), 0)] = np.nan
    known = np.flatnonzero(np.abs(level) > 0.05 * subject.peak)
    negative = level[known] < 0
    if len(known) and negative.mean() > 0.95:
        spans = np.array([[0, len(days)]])
    else:
        spans = runs(negative)
        if len(spans) > 6:  # it comes and goes with the wind
            return spans[:0]
        spans = spans[lengths(spans) >= _SHORTEST_REVERSAL]
        spans = np.column_stack([known[spans[:, 0]], known[spans[:, 1] - 1] + 1])
    if subject.is_demand and len(spans):
        # Evening demand is above the night's. If it still is, this is real export and not a mirror image.
        inside = days[covered(spans, len(days))]
        evening, night = (row_means(inside[:, np.abs(subject.hours - hour) < 1.5]) for hour in (19.5, 3))
        if median(evening - night) > 0.05 * subject.peak:
            return spans[:0]
    return spans


def sign_finding(subject: Subject, spans: np.ndarray) -> Finding:
    spells = subject.day_spells(spans)
    whole = lengths(spans).sum() == len(subject.noons)
    what = "Demand" if subject.is_demand else "Output" if subject.meter.kind == "generator" else "Power"
    detail = f"{what} is recorded as negative {'throughout' if whole else show_spells(spells)}."
    remedy = remedies.reverse(subject, None if whole else spells)
    return Finding("reversed sign", "problem", detail, remedy, spells, float(lengths(spans).sum()))


def generation_findings(subject: Subject, power: np.ndarray) -> Iterator[Finding]:
    """`power` is (day, period), with faults removed and the right way up."""
    unit, peak = subject.meter.unit, subject.peak
    nights = np.fmin.reduce(power[:, subject.night], axis=1)
    middays = power[:, np.abs(subject.hours - 12) < 5]
    exporting = int(np.sum((np.fmin.reduce(middays, axis=1) < -0.02 * peak) & (nights > 0)))
    bouncing = 0 if exporting else _bouncing_days(middays[nights > 2 * _NEAR_ZERO * peak] / peak)
    solar_remedy = remedies.NEEDS_IRRADIANCE if subject.irradiance is None else remedies.SOLAR_HANDLED
    if bouncing >= _FEWEST_DAYS or (not exporting and _turns_in_bright_sun(subject, power)):
        evidence = f"on {counted(bouncing, 'day')}" if bouncing >= _FEWEST_DAYS else "in bright sun"
        detail = (
            f"Readings fall towards 0 as the sun rises and climb again {evidence}: export is read as demand."
        )
        remedy = remedies.BOUNCE_HANDLED if unit == "MVA" else remedies.BOUNCE
        yield Finding("MVA bounce", "note" if unit == "MVA" else "problem", detail, remedy, size=bouncing)
        yield Finding(
            "hidden generation", "note", "Generation behind the meter outweighs demand.", solar_remedy
        )
        return
    slope = _solar_slope(subject, power, None)
    hollow = row_means(power[:, subject.midday]) < nights - 0.1 * peak
    evidence = ""
    if slope < -_LEAST_SOLAR * peak:
        evidence = f"Full sun (1,000 W/m²) takes about {figure(-slope)} {unit} off the midday reading."
    elif subject.irradiance is None and hollow.sum() >= 3 * _FEWEST_DAYS and _follows_the_sun(subject, power):
        evidence = f"Midday is well below the night's lowest reading on {counted(int(hollow.sum()), 'day')}."
    if exporting >= _FEWEST_DAYS:
        evidence = f"{evidence} It exports by day on {counted(exporting, 'day')}.".strip()
    if evidence:
        yield Finding("hidden generation", "note", evidence, solar_remedy, size=-slope if slope < 0 else None)


def _turns_in_bright_sun(subject: Subject, power: np.ndarray) -> bool:
    """Reactive power keeps some meters well off zero, but they still fall in weak sun and rise in strong."""
    least = _LEAST_SOLAR * subject.peak
    return _solar_slope(subject, power, True) > least and _solar_slope(subject, power, False) < -least


def _follows_the_sun(subject: Subject, power: np.ndarray) -> bool:
    """Whether the day's low is a bowl around noon, and not a factory's shift with its square sides."""
    lows = quantile(power.T, 0.1)
    noon, morning, afternoon = (median(lows[np.abs(subject.hours - hour) < 1]) for hour in (12, 8.5, 15.5))
    return min(morning, afternoon) - noon > 0.05 * subject.peak


def _bouncing_days(middays: np.ndarray) -> int:
    """Days that come near zero twice, with a hump between. `middays` is (day, period), in peaks."""
    near = middays < _NEAR_ZERO
    between = np.maximum.accumulate(near, axis=1) & np.maximum.accumulate(near[:, ::-1], axis=1)[:, ::-1]
    humps = (between & (middays > 2 * _NEAR_ZERO)).sum(axis=1)
    return int(np.sum((humps >= middays.shape[1] // 4) & (near.sum(axis=1) < humps)))


def _solar_slope(subject: Subject, power: np.ndarray, bright: bool | None) -> float:
    """Midday power per 1,000 W/m², on the brightest days, the dullest or all; 0 unless it is clear."""
    if subject.irradiance is None:
        return 0.0
    sun = row_means(subject.irradiance[:, subject.midday]) / 1000
    lift = row_means(power[:, subject.midday]) - row_means(power[:, subject.night])
    chosen = np.isfinite(sun) & np.isfinite(lift)
    if bright is not None:
        chosen &= sun > quantile(sun, 0.7) if bright else sun < quantile(sun, 0.4)
    columns = [sun, *np.eye(7)[np.arange(len(sun)) % 7].T[1:]]
    if subject.temperature is not None:
        columns += [np.maximum(subject.temperature - 18, 0), subject.temperature]
    # Changes from one such day to the next, so that the season plays no part.
    slopes, errors = regress(np.diff(np.column_stack(columns)[chosen], axis=0), np.diff(lift[chosen]))
    return float(slopes[0]) if abs(slopes[0]) > 5 * errors[0] else 0.0
