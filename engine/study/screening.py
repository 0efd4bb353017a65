"""Which of a series' readings are impossible, and which of its stamps are strays."""

from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, WEEK

# `ScreeningRules` explains these. Stricter values catch smaller faults, but doubt more real peaks and steps.
_REACH = 2.0
_COARSE_REACH = 10.0  # with over an hour between readings, real values can leap
_STEP_SIZE, _STEP_LASTS = 5.0, 2 * HOUR
_RECURS_FOR = 12 * HOUR
_ABSURD_SIZE, _ABSURD_POWER, _ABSURD_LASTS = 10.0, 500.0, 4 * WEEK
_WRONG_UNIT_SIZE = 100.0
_IDLE_SHARE, _IDLE_POWER, _OWN_USE = 0.01, 0.1, 1.0
_REPEAT_WEIGHT = 0.1
_MEMORY = 6 * WEEK
_UNUSUAL_SHARE = 0.01  # of readings, at each end of their range
_FEWEST_TO_JUDGE = 24  # readings, or a day's if that is more
_NEVER_REAL = (-999.0, -999.9, -9999.0, -9999.9, -99999.0, -999999.0)
_INTEGER_LIMITS = np.array([3.2767, 3.2768, 6.5535, 2.147483647, 2.147483648, 4.294967295])

# Either rule withdraws a spell that was believed: its size, its most days, and the days to wait after it.
# Waiting longer would spare more real spells, but forecasts are poor until the wait is over.
_WRONG_SPELLS = ((_STEP_SIZE, 14, 3), (3 * _WRONG_UNIT_SIZE, 91, 14))
_DAYS_BEFORE_A_SPELL = 7
_LOAD_VARIES_BY = 1.5  # over a day, which tells a small load from an idle series
_MOST_LIKE_SPELLS, _LIKE_SPELLS_WITHIN = 2, 12 * WEEK  # any more are in the series' nature

_STRAY_GAP, _STRAY_GAP_STEPS = 6 * HOUR, 6
_FEWEST_IN_A_SPELL = 4


@dataclass(frozen=True)
class Withdrawal:
    """A spell that was believed until later readings showed it to be wrong."""

    known: int  # once the readings before this index were in
    hidden: np.ndarray  # (position,) what models do not see from then on, in place of `Screening.doubted`


@dataclass(frozen=True)
class Screening:
    """The verdict on each reading. Both masks are (position,)."""

    doubted: np.ndarray  # when it arrived; models never see these, so later readings change no forecast
    impossible: np.ndarray  # even given the later readings; these are not scored
    first_judged: int  # the first readings are judged together, once those before this index are in
    withdrawals: tuple[Withdrawal, ...] = ()  # in order


def screen(power: np.ndarray, step: int, rating: float | None = None, generator: bool = False) -> Screening:
    """Judge (position,) readings, `step` µs apart. Up to `rating`, a reading is always plausible."""
    power = np.require(power, np.float64, ["C", "W"])
    found = latest = _screen_on_arrival(power, step, rating, generator)
    withdrawn, known = np.zeros(len(power), bool), 0
    spells: list[tuple[np.ndarray, float]] = []  # the indices and the peak of each that was withdrawn
    while wrong := _next_wrong_spell(power, latest.doubted, known, step, generator):
        known, spell = wrong
        peak = float(np.nanmax(np.abs(power[spell])))
        since = spell[0] - _LIKE_SPELLS_WITHIN // step
        alike = sum(other[-1] > since and _REACH * size >= peak for other, size in spells)
        if alike >= _MOST_LIKE_SPELLS or peak <= _REACH * (rating or 0):
            continue
        # From here on, readings are judged as if the spell had been missing.
        spells.append((spell, peak))
        withdrawn[spell] = True
        power = np.where(withdrawn, np.nan, power)
        latest = _screen_on_arrival(power, step, rating, generator)
        found = replace(
            found,
            doubted=np.concatenate((found.doubted[:known], latest.doubted[known:])),
            withdrawals=(*found.withdrawals, Withdrawal(known, latest.doubted | withdrawn)),
        )
    if not spells:
        return found
    impossible = latest.impossible.copy()
    largest = np.fmax.reduce(np.abs(power[~impossible]))
    for spell, peak in spells:
        impossible[spell] = peak > _REACH * largest  # or else later readings bore it out after all
    return replace(found, impossible=impossible)


def _next_wrong_spell(
    power: np.ndarray, doubted: np.ndarray, since: int, step: int, generator: bool
) -> tuple[int, np.ndarray] | None:
    """Return the first index past `since` by which a spell is known to be wrong, and its own indices."""
    from gridbench.kernels.internal.screening import SpellRules, daily_extremes, wrong_spell

    if step > HOUR:  # a few readings cannot show that the load has come back
        return None
    per_day = DAY // step
    peaks, lows, edges = daily_extremes(power, doubted, per_day)
    if generator:
        working = peaks >= _OWN_USE
    else:
        working = (peaks >= _IDLE_POWER) | (lows > 0) & (peaks > _LOAD_VARIES_BY * lows)
    days_judged, found = int(np.searchsorted(edges, since, "right")) - 1, []
    for size, longest, wait in _WRONG_SPELLS:
        # A generator's first days may well be far windier or sunnier than the next.
        opening_size = max(size, _WRONG_UNIT_SIZE) if generator else size
        rules = SpellRules(size, opening_size, _REACH, longest, _DAYS_BEFORE_A_SPELL, wait)
        if (each := wrong_spell(peaks, working, days_judged, rules))[0]:
            found.append(each)
    if not found:
        return None
    known, start, stop, around = min(found)
    high = edges[start] + np.flatnonzero(np.abs(power[edges[start] : edges[stop]]) > _REACH * around)
    # The troughs between its peaks are as wrong as they are.
    bursts = np.split(high, np.flatnonzero(np.diff(high) > per_day) + 1)
    spell = np.concatenate([np.arange(burst[0], burst[-1] + 1) for burst in bursts])
    return int(edges[known]), spell[np.isfinite(power[spell])]


def _screen_on_arrival(power: np.ndarray, step: int, rating: float | None, generator: bool) -> Screening:
    from gridbench.kernels.internal.screening import ScreeningRules, screen_readings

    never_real = power <= max(_NEVER_REAL)
    if never_real.any():
        never_real = np.isin(power, _NEVER_REAL)
        power = np.where(never_real, np.nan, power)
    wanted = max(DAY // step, _FEWEST_TO_JUDGE)
    present = np.flatnonzero(np.isfinite(power))
    if len(present) < wanted:
        return Screening(never_real, never_real, first_judged=np.iinfo(np.int32).max)

    def count(duration: int, fewest: int) -> int:
        return max(duration // step, fewest)

    rules = ScreeningRules(
        reach=_REACH if step <= HOUR else _COARSE_REACH,
        step_size=_STEP_SIZE,
        step_count=count(_STEP_LASTS, 3),
        recurring_count=count(_RECURS_FOR, 3),
        absurd_size=_ABSURD_SIZE,
        absurd_power=_ABSURD_POWER,
        absurd_count=count(_ABSURD_LASTS, 3),
        idle_share=_IDLE_SHARE,
        repeat_weight=_REPEAT_WEIGHT,
        memory=count(_MEMORY, _FEWEST_TO_JUDGE),
        wrong_unit_size=_WRONG_UNIT_SIZE,
        idle_power=_IDLE_POWER,
        own_use=_OWN_USE if generator else 0.0,
    )
    low, high = _first_range(power[present[:wanted]], max(rules.idle_power, rules.own_use))
    high = max(high, rating or -np.inf)
    doubted, impossible = screen_readings(power, np.zeros(len(power), bool), low, high, rules)
    if doubted.any():  # few series have any, so only those are searched for codes
        doubted, impossible = screen_readings(power, _looks_like_a_code(power), low, high, rules)
        power = np.where(impossible, np.nan, power)
    impossible |= _lone_spikes(power, rules.reach, rating, rules.recurring_count)
    return Screening(doubted | never_real, impossible | never_real, int(present[wanted - 1]) + 1)


def _first_range(first_day: np.ndarray, idle_power: float) -> tuple[float, float]:
    """Return the range of the first day's readings without their extremes, which may themselves be wild."""
    sizes = np.abs(first_day)
    usual = np.sort(sizes)[(len(sizes) - 1) // 4]
    ordered = np.sort(first_day[sizes <= _WRONG_UNIT_SIZE * usual] if usual >= idle_power else first_day)
    trimmed = len(ordered) // 8
    return float(ordered[trimmed]), float(ordered[-1 - trimmed])


def _lone_spikes(power: np.ndarray, reach: float, rating: float | None, most: int) -> np.ndarray:
    """Mark single readings that lie far outside both their neighbours and the series' usual range.

    One real spell of high load widens the plausible range for good, and would let these be scored. If there
    are `most` or more, they are in the series' nature.
    """
    from gridbench.kernels.internal.screening import lone_spikes

    if not (spikes := lone_spikes(power, 0.0, 0.0, reach)).any():  # which saves sorting most series
        return spikes
    ordered = np.sort(power[np.isfinite(power)])
    tail = int(_UNUSUAL_SHARE * len(ordered))
    spikes = lone_spikes(power, ordered[tail], max(ordered[-1 - tail], rating or -np.inf), reach)
    return spikes & (spikes.sum() < most)


def _looks_like_a_code(power: np.ndarray) -> np.ndarray:
    """Find all nines, or an integer type's limit, at any power of ten, since a unit may have scaled it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = 10 ** (np.log10(np.abs(power)) % 1)
    return (digits > 9.98999) & (digits < 9.9999995) | (np.abs(digits[:, None] - _INTEGER_LIMITS) < 1e-7).any(
        axis=1
    )


def reporting_spells(present: np.ndarray, step: int) -> np.ndarray:
    """Return (spell, 2): the [start, stop) of each stretch in which a (position,) mask has no long gap.

    A few readings far from any others are taken for mistyped stamps, and make no spell.
    """
    positions = np.flatnonzero(present)
    if not len(positions):
        return np.array([[0, len(present)]])
    gaps = np.flatnonzero(np.diff(positions) > max(_STRAY_GAP // step, _STRAY_GAP_STEPS)) + 1
    firsts, stops = np.append(0, gaps), np.append(gaps, len(positions))
    spells = np.column_stack((positions[firsts], positions[stops - 1] + 1))
    sound = stops - firsts >= _FEWEST_IN_A_SPELL
    # Where most readings stand alone, the series is merely sparse.
    return spells[sound] if 2 * (stops - firsts)[sound].sum() > len(positions) else spells
