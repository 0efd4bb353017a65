"""Watch the balance of a supply point for a meter that goes wrong. A day's alarm weighs no later reading.

A frozen fit drifts, and soon alarms for good. Here each day is tried as the first of a scale error at each
meter, against the weeks just before it, leaving out alarmed days. Only the choice of periods that are
too doubtful to use, such as those in which an MVA meter may export, is made from the whole record.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import median
from gridbench.engine.network.closure.signatures import AGES, LOOK_BACK, Balance, Signatures
from gridbench.engine.network.closure.supply_point import ClosureSettings, SupplyPoint

_DAYS_AT_ONCE = 365  # more is faster while all is well, but more is redone after each alarm
_LONGEST_ALARM = 90  # days, after which the shift is the new normal
_DEGREES_OF_FREEDOM = np.array([4, 4, 10, 4, 10], np.float32).reshape(-1, 1, 1, 1)  # of each signature
_JUMP_INFLATION = 1.3  # a day's largest jump is picked from many
_SLACK = 0.05  # a signature may miss its predicted size by this share

# Penalties and limits are log likelihoods.
_GRADUAL_PENALTY = 2.0  # of a fault with no jump
_SMALL_PENALTY, _SMALL = 8.0, 0.2  # for each factor of e by which an error is under that share of the reading
_AGE_PENALTIES = 4 + 1.5 * np.log(AGES[-1] / AGES)  # load often strays for a few days, and seldom for weeks
_MAX_FROM_CHILD = 14 - 5 * np.log(AGES[-1] / AGES)  # its load may really have changed, as in switching
_MAX_FROM_BALANCE = 8.0  # and so may the unmetered load,
_UNMETERED_SHIFT = 4.0  # though seldom by many more points than this


@dataclass(frozen=True)
class MeterAlarm:
    """A lasting shift in a supply point's balance that looks like one meter's scale error."""

    start: int  # the shift lies in (start, end], to the day
    raised: int
    end: int
    ongoing: bool
    shift: float  # points of the parent's capacity: its reading less what its children imply
    suspect_id: str  # the meter whose scale error would best explain it
    scale_error: float  # 0.25 if the suspect reads 25% high


@dataclass(frozen=True)
class MonitorResult:
    """The alarms, and the daily errors behind them. Arrays are (day,) points, NaN on days not judged."""

    days: np.ndarray  # when each began
    error: np.ndarray
    usual: np.ndarray  # the standard deviation of earlier errors
    alarms: list[MeterAlarm]


def monitor(supply_point: SupplyPoint, settings: ClosureSettings) -> MonitorResult:
    """Go through the days in order, starting afresh after each alarm without the days that it covers."""
    supply_point = supply_point.as_read
    balance = Balance(supply_point)
    starts = supply_point.times[:: supply_point.grid.per_day] - supply_point.grid.step
    meters = [*(child.id for child in supply_point.children), supply_point.parent.id]
    error, usual = np.full((2, len(starts)), np.nan)
    sound, waiting, alarms = balance.days[:0], balance.days, []
    while len(waiting):
        sound = sound[-LOOK_BACK:]
        days = np.concatenate((sound, waiting[: _DAYS_AT_ONCE + AGES[-1]]))
        signatures, new = balance.signatures(days), slice(len(sound), len(sound) + _DAYS_AT_ONCE)
        usual[days[new]] = signatures.balance_level.noise[new, 0, 0]
        error[days[new]] = (balance.means[days[new]] * signatures.fits[new, :, -1]).sum(axis=1)
        evidence, likelihood = _weigh(signatures, settings.least_shift)
        raised = np.arange(len(days))[:, None] + AGES
        due = (evidence.max(axis=2) >= settings.threshold) & (raised >= new.start) & (raised < new.stop)
        if not due.any():
            sound, waiting = days[: new.stop], waiting[_DAYS_AT_ONCE:]
            continue
        today = raised[due].min()
        tried = np.where((due & (raised == today))[..., None], likelihood, -np.inf)
        first, age, suspect = map(int, np.unravel_index(tried.argmax(), tried.shape))
        later = np.concatenate((days[first + 1 :], waiting[_DAYS_AT_ONCE + AGES[-1] :]))
        _, excess, noise = balance.excess(signatures, first, suspect, later[: AGES[age] + _LONGEST_ALARM])
        size = median(excess[: AGES[age]])
        size = np.copysign(max(abs(size), 0.01), size)
        back = _return_day(excess[AGES[age] :] / size, median(noise) / abs(size))
        length = len(excess) if back is None else AGES[age] + back
        # The whole spell tells better than its first days when it began, and at which meter.
        whole = likelihood[first : today + 1, np.searchsorted(AGES, length, "right") - 1]
        late, suspect = map(int, np.unravel_index(whole.argmax(), whole.shape))
        spell, waiting = later[:length], later[length + 1 :]  # the next day may hold the fault's last hours
        error[spell], excess, _ = balance.excess(signatures, first, suspect, spell)
        usual[spell] = signatures.balance_level.noise[first, 0, 0]
        start, raised_at, end = (
            starts[[days[first + late], days[today], spell[-1]]] + np.array([0, DAY, DAY])
        ).tolist()
        scale_error = 1 / (1 - min(median(excess), 0.99)) - 1
        ongoing = back is None and length == len(later)
        alarms.append(
            MeterAlarm(start, raised_at, end, ongoing, median(error[spell]), meters[suspect], scale_error)
        )
        sound = spell if back is None else days[:first]  # a lasting shift is the new normal
    return MonitorResult(starts, np.where(np.isnan(usual), np.nan, error), usual, alarms)


def _weigh(signatures: Signatures, least_shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Return two (first day, age, meter) log likelihood ratios for a scale error.

    The first is against the harmless explanations, and the second against no change at all.
    """
    each = (
        signatures.balance_jump,
        signatures.own_jump,
        signatures.balance_level,
        signatures.own_level,
        signatures.fluctuations,
    )
    observed, sensitivity = np.zeros((2, len(each), *signatures.own_level.observed.shape), np.float32)
    for at, signature in enumerate(each):
        noise = signature.noise * (_JUMP_INFLATION if at < 2 else 1)
        observed[at], sensitivity[at] = signature.observed / noise, signature.sensitivity / noise
    unknown = ~np.isfinite(observed + sensitivity)
    observed[unknown] = sensitivity[unknown] = 0
    weights = sensitivity
    for _ in range(2):  # least squares, then reweighted for the heavy tails
        excess = (weights * observed).sum(axis=0) / ((weights * sensitivity).sum(axis=0) + 1e-9)
        weights = sensitivity / (_DEGREES_OF_FREEDOM + (observed - excess * sensitivity) ** 2)
    expected = excess * sensitivity
    variance = 1 + (_SLACK * expected) ** 2
    ratios = (
        (_DEGREES_OF_FREEDOM + 1)
        / 2
        * np.log(
            (_DEGREES_OF_FREEDOM + observed**2)
            / (_DEGREES_OF_FREEDOM + (observed - expected) ** 2 / variance)
        )
    )
    ratios -= np.log(variance) / 2
    small = _SMALL_PENALTY * np.log(_SMALL / np.abs(excess).clip(1e-6, _SMALL))
    shift = np.nan_to_num(np.abs(signatures.balance_level.observed))
    most = _MAX_FROM_BALANCE + (shift / _UNMETERED_SHIFT) ** 2
    evidence, likelihood = np.full((2, *excess.shape), -np.inf)
    for (balance, own), penalty in ((ratios[:2] + ratios[2:4], 0.0), (ratios[2:4], _GRADUAL_PENALTY)):
        total = balance + own + ratios[4] - penalty - small
        rivals = np.logaddexp(0, np.logaddexp(own - _MAX_FROM_CHILD[:, None], balance - most))
        evidence, likelihood = np.maximum(evidence, total - rivals), np.maximum(likelihood, total)
    judged = ~unknown[2] & (shift > least_shift)
    return np.where(judged, evidence - _AGE_PENALTIES[:, None], -np.inf), likelihood


def _return_day(shares: np.ndarray, noise: float) -> int | None:
    """Return how many days a shift lasted, given each day's error as a share of it. None if it may go on."""
    lead = np.concatenate(([0], np.cumsum(shares.clip(-0.25, 1.25) - 0.5)))
    sure = np.flatnonzero(np.maximum.accumulate(lead) - lead > 1 + 3 * min(noise, 1))
    return int(lead[: sure[0]].argmax()) if len(sure) else None
