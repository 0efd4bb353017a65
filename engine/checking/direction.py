"""Which way the power flows: a reversed sign, generation behind the meter, and meters that lose the sign."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, show_spells
from gridbench.engine.core.robust import covered, lengths, median, quantile, regress, row_means, runs
from gridbench.engine.core.wording import counted, figure

_SHORTEST_REVERSAL = 7  # days
_LEAST_SOLAR = 0.15  # of the peak, in full sun: daylight alone takes about a tenth off demand
_FEWEST_DAYS = 5  # of export or bounce; fewer may be faults
_NEAR_ZERO = 0.08  # of the peak


def reversed_days(daily: DailySeries) -> np.ndarray:
    """The (spell, 2) ranges of days on which demand or output is recorded as negative."""
    days = daily.by_day(np.where(daily.raw == 0, np.nan, daily.raw))
    if daily.is_demand:
        level = quantile(days[:, np.abs(daily.hours - 12) > 6], 0.5)
    else:  # a battery's days come to about nothing, and so do a calm wind farm's
        level = row_means(days, 0)
        level[np.abs(level) < 0.6 * row_means(np.abs(days), 0)] = np.nan
    known = np.flatnonzero(np.abs(level) > 0.05 * daily.peak)
    negative = level[known] < 0
    if len(known) and negative.mean() > 0.95:
        spans = np.array([[0, len(days)]])
    else:
        spans = runs(negative)
        if len(spans) > 6:  # it comes and goes with the wind
            return spans[:0]
        spans = spans[lengths(spans) >= _SHORTEST_REVERSAL]
        spans = np.column_stack([known[spans[:, 0]], known[spans[:, 1] - 1] + 1])
    if daily.is_demand and len(spans):
        # Evening demand is above the night's. If it still is, this is real export and not a mirror image.
        inside = days[covered(spans, len(days))]
        evening, night = (row_means(inside[:, np.abs(daily.hours - hour) < 1.5]) for hour in (19.5, 3))
        if median(evening - night) > 0.05 * daily.peak:
            return spans[:0]
    return spans


def sign_finding(daily: DailySeries, spans: np.ndarray) -> Finding:
    spells = daily.day_spells(spans)
    whole = lengths(spans).sum() == len(daily.noons)
    what = "Demand" if daily.is_demand else "Output" if daily.meter.kind == "generator" else "Power"
    detail = f"{what} is recorded as negative {'throughout' if whole else show_spells(spells)}."
    remedy = remedies.reverse(daily, None if whole else spells)
    return Finding("reversed sign", "problem", detail, remedy, spells, float(lengths(spans).sum()))


def generation_findings(daily: DailySeries, power: np.ndarray) -> Iterator[Finding]:
    """Find unmetered solar and MVA bounce. `power` is (day, period), with faults and signs put right."""
    unit, peak = daily.meter.unit, daily.peak
    nights = np.fmin.reduce(power[:, daily.night], axis=1)
    middays = power[:, np.abs(daily.hours - 12) < 5]
    exporting = int(np.sum((np.fmin.reduce(middays, axis=1) < -0.02 * peak) & (nights > 0)))
    bouncing = 0 if exporting else _bouncing_days(middays[nights > 2 * _NEAR_ZERO * peak] / peak)
    solar_remedy = remedies.NEEDS_IRRADIANCE if daily.irradiance is None else remedies.SOLAR_HANDLED
    if bouncing >= _FEWEST_DAYS or (not exporting and _turns_in_bright_sun(daily, power)):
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
    slope = _solar_slope(daily, power, None)
    hollow = row_means(power[:, daily.midday]) < nights - 0.1 * peak
    evidence = ""
    if slope < -_LEAST_SOLAR * peak:
        evidence = f"Full sun (1,000 W/m²) takes about {figure(-slope)} {unit} off the midday reading."
    elif daily.irradiance is None and hollow.sum() >= 3 * _FEWEST_DAYS and _follows_the_sun(daily, power):
        evidence = f"Midday is well below the night's lowest reading on {counted(int(hollow.sum()), 'day')}."
    if exporting >= _FEWEST_DAYS:
        evidence = f"{evidence} It exports by day on {counted(exporting, 'day')}.".strip()
    if evidence:
        yield Finding("hidden generation", "note", evidence, solar_remedy, size=-slope if slope < 0 else None)


def _turns_in_bright_sun(daily: DailySeries, power: np.ndarray) -> bool:
    """Whether midday power falls in weak sun and rises in strong, as at an MVA meter that exports."""
    least = _LEAST_SOLAR * daily.peak
    return _solar_slope(daily, power, True) > least and _solar_slope(daily, power, False) < -least


def _follows_the_sun(daily: DailySeries, power: np.ndarray) -> bool:
    """Whether the day's low is a bowl around noon, and not a factory's shift with its square sides."""
    lows = quantile(power.T, 0.1)
    noon, morning, afternoon = (median(lows[np.abs(daily.hours - hour) < 1]) for hour in (12, 8.5, 15.5))
    return min(morning, afternoon) - noon > 0.05 * daily.peak


def _bouncing_days(middays: np.ndarray) -> int:
    """Count the days that come near zero twice, with a hump between. `middays` is in shares of the peak."""
    near = middays < _NEAR_ZERO
    between = np.maximum.accumulate(near, axis=1) & np.maximum.accumulate(near[:, ::-1], axis=1)[:, ::-1]
    humps = (between & (middays > 2 * _NEAR_ZERO)).sum(axis=1)
    return int(np.sum((humps >= middays.shape[1] // 4) & (near.sum(axis=1) < humps)))


def _solar_slope(daily: DailySeries, power: np.ndarray, bright: bool | None) -> float:
    """The change in midday power per 1,000 W/m², or 0 unless it is clear.

    `bright` chooses the brightest days (True), the dullest (False) or all (None).
    """
    if daily.irradiance is None:
        return 0.0
    sun = row_means(daily.irradiance[:, daily.midday]) / 1000
    lift = row_means(power[:, daily.midday]) - row_means(power[:, daily.night])
    chosen = np.isfinite(sun) & np.isfinite(lift)
    if bright is not None:
        chosen &= sun > quantile(sun, 0.7) if bright else sun < quantile(sun, 0.4)
    columns = [sun, *np.eye(7)[np.arange(len(sun)) % 7].T[1:]]
    if daily.temperature is not None:
        columns += [np.maximum(daily.temperature - 18, 0), daily.temperature]
    # Changes from one such day to the next, so that the season plays no part.
    slopes, errors = regress(np.diff(np.column_stack(columns)[chosen], axis=0), np.diff(lift[chosen]))
    return float(slopes[0]) if abs(slopes[0]) > 5 * errors[0] else 0.0
