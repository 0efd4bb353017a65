"""Watch the balance of a supply point for a meter that goes wrong. A day's alarm uses no later reading.

A frozen fit drifts, and soon alarms for good. Here the latest days are judged against the weeks just before
them, leaving out alarmed days. A meter with a scale error leaves two marks on the parent less its children:
the level shifts, and that meter's own wiggles appear. Unmetered load can fake only the first.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.checking.robust import quantile
from gridbench.engine.clock import DAY
from gridbench.engine.network.closure.family import ClosureSettings, Family

_RUNS = np.array([3, 6, 12, 20])  # lengths, in days, of the recent spans that are judged
_RUN_PRICES = np.array([4, 2, 0.5, 0])  # unmetered load often strays for a few days, and seldom for weeks
_FIT_DAYS, _FEWEST_FIT_DAYS = 60, 14
_MEMORY_DAYS, _FEWEST_MEMORY_DAYS = 120, 21  # of earlier errors, whose spread is the level's yardstick
_LONGEST_ALARM = 90  # days, after which the shift is the new normal
_TAILS = 10.0  # degrees of freedom of the level's errors
_WIGGLE_INFLATION = 2.0  # of least squares' variances, whose rows are not independent


@dataclass(frozen=True)
class Alarm:
    start: int  # the shift lies in (start, end], to the day
    raised: int
    end: int
    ongoing: bool
    shift: float  # points of the parent's capacity: its reading less what its children imply
    suspect_id: str  # the meter whose scale error would best explain it
    scale_error: float  # 0.25 if the suspect reads 25% high


@dataclass(frozen=True)
class Watch:
    """Arrays are (day,), in points; NaN on days that were not judged."""

    days: np.ndarray  # when each began
    error: np.ndarray
    usual: np.ndarray  # the standard deviation of earlier errors
    alarms: list[Alarm]


class _Balance:
    """The parent less its children, regressed on each child and on what else moves the unmetered load."""

    def __init__(self, family: Family) -> None:
        day, points = family.grid.per_day, 100 / family.capacity
        turn = 2 * np.pi * family.calendar.minute / (24 * 60)
        parts = [family.contribution(child.id) * points for child in family.children]
        others = [family.solar, family.heating, family.calendar.weekday >= 5]
        others += [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.sin, np.cos)]
        remainder = family.power[family.parent.id] * points - sum(parts)
        rows = np.where(family.complete, [*parts, *others, np.ones(len(turn)), remainder], np.nan).T
        changes = np.diff(rows, axis=0, prepend=np.nan)
        # A spike at any meter would outweigh days of ordinary wiggles.
        changes[np.abs(changes[:, -1]) > 10 * _each_day(np.abs(changes[:, -1]), day)] = np.nan
        changes[:, -2] += 1
        self._levels, self._changes = _daily_grams(rows, day), _daily_grams(changes, day)
        self._means = self._levels[:, -2] / self._levels[:, -2, -2:-1].clip(1)
        self._ridge = np.diag([day] * len(parts) + [0.01 * day] * len(others) + [0])
        self._children = len(parts)
        self.days = np.flatnonzero(self._levels[:, -2, -2] >= day / 3).tolist()

    def reference(self, days: list[int]) -> np.ndarray:
        """Coefficients that turn a row into its residual, followed by the days' `_slopes`."""
        gram = self._levels[days].sum(axis=0)
        fit = np.linalg.solve(gram[:-1, :-1] + self._ridge, gram[:-1, -1])
        return np.concatenate((-fit, [1], self._slopes(self._changes[days].sum(axis=0)[None])[0]))

    def errors(self, reference: np.ndarray, days: list[int]) -> np.ndarray:
        """(..., day) for references (..., coefficient)."""
        return reference[..., : self._means.shape[1]] @ self._means[days].T

    def _slopes(self, grams: np.ndarray) -> np.ndarray:
        """(span, 2 × child): how the remainder's wiggles follow each child's, then the variances."""
        size = grams.shape[1] - 1
        inverse = np.linalg.inv(grams[:, :-1, :-1] + 1e-6 * np.eye(size))
        slopes = (inverse @ grams[:, :-1, -1:])[..., 0]
        left = (grams[:, -1, -1] - (slopes * grams[:, :-1, -1]).sum(axis=1)).clip(1e-9)
        spare = grams[:, -2, -2] - size
        noise = np.where(spare > size, _WIGGLE_INFLATION * left / spare.clip(1), 1e9)
        variances = noise[:, None] * np.einsum("sii->si", inverse)
        return np.hstack((slopes[:, : self._children], variances[:, : self._children]))

    def weigh(
        self, references: np.ndarray, days: list[int], runs: np.ndarray, usual: float
    ) -> tuple[np.ndarray, ...]:
        """Judge the last `runs` of `days`, each by its reference. Returns each run's shift, then, as
        (run, meter) with the parent last, the log likelihood ratio of a scale error and the share of the
        reading that is in excess."""
        latest, count = days[: -int(runs[-1]) - 1 : -1], self._children
        ordered = np.sort(
            np.where(np.arange(len(latest)) < runs[:, None], self.errors(references, latest), np.inf)
        )
        rows = np.arange(len(runs))
        shift = (ordered[rows, (runs - 1) // 2] + ordered[rows, runs // 2])[:, None] / 2  # medians
        means = np.cumsum(self._means[latest], axis=0)[runs - 1] / runs[:, None]
        reach = np.column_stack((-means[:, :count], means[:, :count].sum(axis=1) + means[:, -1]))
        now, before = (
            self._slopes(np.cumsum(self._changes[latest], axis=0)[runs - 1]),
            references[:, -2 * count :],
        )
        wiggle, trust = np.zeros((2, *reach.shape))
        wiggle[:, :count], trust[:, :count] = (before - now)[:, :count], 1 / (before + now)[:, count:]
        excess = (shift * reach / usual**2 + wiggle * trust) / (reach**2 / usual**2 + trust + 1e-12)
        tails = _TAILS * usual**2
        level = (_TAILS + 1) / 2 * np.log((tails + shift**2) / (tails + (shift - excess * reach) ** 2))
        return shift[:, 0], level + trust * excess * (wiggle - excess / 2), excess


def _each_day(values: np.ndarray, day: int) -> np.ndarray:
    return quantile(values.reshape(-1, day), 0.5).repeat(day)


def _daily_grams(rows: np.ndarray, day: int) -> np.ndarray:
    rows = np.where(np.isfinite(rows).all(axis=1, keepdims=True), rows, 0).reshape(-1, day, rows.shape[1])
    return rows.transpose(0, 2, 1) @ rows


def monitor(family: Family, settings: ClosureSettings) -> Watch:
    family = family.as_read
    balance = _Balance(family)
    starts = family.times[:: family.grid.per_day] - family.grid.step
    meters = [*(child.id for child in family.children), family.parent.id]
    error, yardstick = np.full((2, len(starts)), np.nan)
    sound: list[int] = []  # days to learn from
    references: list[np.ndarray] = []  # as they stood after each of the latest sound days
    past: list[float] = []  # shifts of the shortest runs
    alarms, at = [], 0
    while at < len(balance.days):
        today, at = balance.days[at], at + 1
        sound.append(today)
        runs = _RUNS[: np.searchsorted(_RUNS, len(references), "right")]
        judges = np.array([references[-run] for run in runs.tolist()])
        if len(sound) >= _FEWEST_FIT_DAYS:
            references.append(balance.reference(sound[-_FIT_DAYS:]))
        if not len(runs):
            continue
        recent = sorted(map(abs, past[-_MEMORY_DAYS:])) or [1.0]
        usual = max(1.4826 * recent[len(recent) // 2], 0.01)
        shifts, evidence, _ = balance.weigh(judges, sound, runs, usual)
        past.append(float(shifts[0]))
        if len(past) <= _FEWEST_MEMORY_DAYS:
            continue
        error[today], yardstick[today] = balance.errors(judges[0], [today])[0], usual
        evidence = np.where(
            np.abs(shifts) > settings.least_shift, evidence.max(axis=1) - _RUN_PRICES[: len(runs)], 0
        )
        if evidence.max() < settings.threshold:
            continue
        best = int(evidence.argmax())
        judge, shift, run = judges[best], shifts[best], sound[-runs[best] :]
        run = run[-1 - int(np.cumsum(balance.errors(judge, run)[::-1] / shift - 0.5).argmax()) :]
        later = balance.days[at : at + _LONGEST_ALARM]
        back = _return_day(balance.errors(judge, later) / shift, abs(usual / shift))
        spell = run + later[:back]
        error[spell], yardstick[spell] = balance.errors(judge, spell), usual
        at += len(spell) - len(run)
        shifts, evidence, excess = balance.weigh(judge[None], spell, np.array([len(spell)]), usual)
        suspect = int(evidence.argmax())
        start, raised, end = (starts[[spell[0], today, spell[-1]]] + np.array([0, DAY, DAY])).tolist()
        # A child also stands for some unmetered load, so its error is magnified in the balance.
        gain = max(1 - judge[suspect], 1) if suspect < len(family.children) else 1
        scale_error = 1 / (1 - excess[0, suspect] / gain) - 1
        ongoing = back is None and at == len(balance.days)
        alarms.append(
            Alarm(start, raised, end, ongoing, float(shifts[0]), meters[suspect], float(scale_error))
        )
        # The day before may hold the fault's first hours. After a lasting shift, its own days are the normal.
        sound, references = spell if back is None else sound[: -len(run) - 1], []
        del past[-len(run) :]
    return Watch(starts, error, yardstick, alarms)


def _return_day(shares: np.ndarray, noise: float) -> int | None:
    """How many days the shift lasted, given each one's error as a share of it; None until surely over."""
    lead = np.concatenate(([0], np.cumsum(shares.clip(-0.25, 1.25) - 0.5)))
    sure = np.flatnonzero(np.maximum.accumulate(lead) - lead > 1 + 3 * min(noise, 1))
    return int(lead[: sure[0]].argmax()) if len(sure) else None
