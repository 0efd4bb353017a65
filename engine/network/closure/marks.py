"""The marks that a meter's scale error leaves, measured for every day on which one might have begun.

The balance, which is the parent less its children, jumps, stays shifted, and takes on that meter's wiggles.
The meter also jumps and stays shifted against its siblings. A change in unmetered load fakes only the
balance's marks, and a real change at a child only the child's. Everything is in points, and looks only back.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gridbench.engine.core.robust import quantile
from gridbench.engine.core.running import running_sum, window_mean
from gridbench.engine.network.closure.family import Family

AGES = np.array([1, 2, 3, 5, 8, 12, 18, 25])  # whole days after its first, at which a fault is judged
_FIT_DAYS, _FEWEST_FIT_DAYS = 60, 14
_MEMORY_DAYS, _FEWEST_MEMORY_DAYS = 180, 14  # of earlier marks, whose spread is the yardstick
_USUAL_CHANGE_DAYS, _USUAL_JUMP_DAYS = 14, 28  # at the same time of day
_RIDGE = 5.0  # days of a one-point error, against children that are nearly copies of each other
_FINEST = 0.005  # points, so that an exact system has some noise
LOOK_BACK = _FIT_DAYS + _MEMORY_DAYS + int(AGES[-1])


@dataclass(frozen=True)
class Mark:
    """Arrays broadcast to (first day, age, meter). The parent is the last meter."""

    seen: np.ndarray
    reach: np.ndarray  # what would be seen if all of the meter's reading were in excess
    noise: np.ndarray  # the standard deviation of `seen` at sound meters; NaN until it is known


@dataclass(frozen=True)
class Marks:
    balance_jump: Mark
    balance_level: Mark
    own_jump: Mark
    own_level: Mark
    wiggles: Mark
    fits: np.ndarray  # (first day, column, meter), from `_fits`


class Balance:
    """Rows hold each child, what else moves the unmetered load, a constant, and the balance."""

    def __init__(self, family: Family) -> None:
        day, points = family.grid.per_day, 100 / family.capacity
        turn = 2 * np.pi * family.calendar.minute / (24 * 60)
        parts = [family.contribution(child.id) * points for child in family.children]
        others = [family.solar, family.heating, family.calendar.weekday >= 5]
        others += [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.sin, np.cos)]
        parent = family.power[family.parent.id] * points
        rows = np.where(family.complete, [*parts, *others, np.ones(len(turn)), parent - sum(parts)], np.nan).T
        self._children = len(parts)
        self._ridge = np.diag([_RIDGE * day] * len(parts) + [0.01 * day] * len(others) + [1e-6])
        self._grams = _daily_grams(rows.reshape(-1, day, rows.shape[1]))
        self.means = self._grams[:, -2] / self._grams[:, -2, -2:-1].clip(1)
        self.days = np.flatnonzero(self._grams[:, -2, -2] >= day / 3)
        self._readings = np.array([*parts, parent]).T.reshape(len(self.means), day, -1)
        changes = np.diff(rows[:, [*range(len(parts)), -1]], axis=0, prepend=np.nan)
        changes = changes.reshape(self._readings.shape)
        self._surprises = changes - window_mean(changes, -_USUAL_CHANGE_DAYS, -1)
        # A spike at any meter would outweigh days of ordinary wiggles.
        sizes = np.abs(self._surprises)
        spikes = (sizes > 8 * quantile(sizes.transpose(0, 2, 1), 0.5)[:, None] + 0.1).any(
            axis=2, keepdims=True
        )
        self._surprise_grams = _daily_grams(np.where(spikes, np.nan, self._surprises))

    def marks(self, days: np.ndarray) -> Marks:
        """From these days alone, as if they followed each other."""
        fits = _fits(self._grams[days], self._ridge, self._children)
        errors, reach, own = _levels(_after(self.means[days]) / AGES[:, None], fits)
        noise = _yardstick(errors)
        balance_level, own_level = Mark(errors[..., -1:], reach, noise[..., -1:]), Mark(errors, own, noise)
        quick = _fits(self._surprise_grams[days], 0.01 * np.eye(self._children), self._children)
        balance_jump, own_jump = self._jumps(days, quick)
        return Marks(balance_jump, balance_level, own_jump, own_level, self._wiggles(days, quick), fits)

    def excess(self, marks: Marks, first: int, meter: int, days: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each of `days`, by what was learned before `first`: the balance's error, the share of the
        meter's reading that is in excess, and that share's standard deviation."""
        fit = marks.fits[first : first + 1]
        errors, reach, own = (part[0] for part in _levels(self.means[days][None], fit))
        trust = 1 / marks.own_level.noise[first, 0, [-1, meter]] ** 2
        reaches = np.column_stack((reach[:, meter], own[:, meter]))
        energy = reaches**2 @ trust + 1e-9
        return errors[:, -1], errors[:, [-1, meter]] * reaches @ trust / energy, energy**-0.5

    def _jumps(self, days: np.ndarray, fits: np.ndarray) -> tuple[Mark, Mark]:
        """At the period of each day in which that meter is likeliest to have gone wrong."""
        single = self._surprises[days] @ fits
        size = np.abs(single)
        usual = window_mean(size, -_USUAL_JUMP_DAYS, -1, _USUAL_JUMP_DAYS / 4)
        usual = (usual + np.roll(usual, 1, axis=1) + np.roll(usual, -1, axis=1)) / 3 + _FINEST
        rough = quantile((size / usual).transpose(0, 2, 1), 0.5)[:, None]
        noise = usual * (0.5 + 0.7 * rough)
        # A fault that begins in mid-period splits its jump over two.
        split = single + np.roll(single.reshape(-1, single.shape[2]), 1, axis=0).reshape(single.shape)
        seen, noise = np.hstack((single, split)), np.hstack((noise, 1.6 * noise))
        reach, own = _reaches(np.tile(self._readings[days], (1, 2, 1)), fits)
        match = seen[..., -1:] * reach / noise[..., -1:] ** 2 + seen * own / noise**2
        energy = (reach / noise[..., -1:]) ** 2 + (own / noise) ** 2
        best = np.nan_to_num(match**2 / (energy + 1e-9)).argmax(axis=1, keepdims=True)

        def mark(*parts: np.ndarray) -> Mark:
            return Mark(*(np.take_along_axis(part, best, axis=1) for part in parts))

        return mark(seen[..., -1:], reach, noise[..., -1:]), mark(seen, own, noise)

    def _wiggles(self, days: np.ndarray, fits: np.ndarray) -> Mark:
        """The slope of the balance's surprises on each meter's."""
        meters = np.eye(self._children + 1)
        meters[:, -1] = 1
        products = self._surprise_grams[days] @ meters
        follows = (fits[:, None, None, :, -1] @ _after(products))[:, :, 0]
        slopes = follows / (_after((meters * products).sum(axis=1)) + 1e-9)
        return Mark(slopes, _reaches(np.ones(len(meters)), fits)[0], _yardstick(slopes))


def _daily_grams(rows: np.ndarray) -> np.ndarray:
    rows = np.where(np.isfinite(rows).all(axis=2, keepdims=True), rows, 0)
    return rows.transpose(0, 2, 1) @ rows


def _fits(grams: np.ndarray, ridge: np.ndarray, children: int) -> np.ndarray:
    """(day, column, meter), from the days before each. It turns a row into each child's error given its
    siblings, and then into the balance's error given them all."""
    sums = running_sum(grams)
    total = sums[:-1] - sums[(np.arange(len(grams)) - _FIT_DAYS).clip(0)]
    inverse = np.linalg.inv(total[:, :-1, :-1] + ridge)
    fits = np.zeros((*total.shape[:2], children + 1))
    fits[:, :-1, :-1] = inverse[..., :children] / np.einsum("dii->di", inverse)[:, None, :children]
    fits[:, :-1, -1:], fits[:, -1, -1] = -inverse @ total[:, :-1, -1:], 1
    fits[:_FEWEST_FIT_DAYS] = np.nan
    return fits


def _reaches(readings: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each meter's whole reading moves the balance's error, and its own."""
    is_child = np.arange(fits.shape[2]) < fits.shape[2] - 1
    # A child also stands for some unmetered load, so its error is magnified in the balance.
    gains = np.where(is_child, fits[:, None, : len(is_child), -1] - 1, 1)
    return gains * readings, is_child * readings


def _levels(means: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, ...]:
    """From mean rows, (day, span, column): their errors, then their `_reaches`."""
    children = means[..., : fits.shape[2] - 1]
    return means @ fits, *_reaches(np.dstack((children, children.sum(axis=2) + means[..., -1])), fits)


def _after(daily: np.ndarray) -> np.ndarray:
    """(first day, age, ...): the sum over the days that follow. NaN until they have all come."""
    sums = np.concatenate((running_sum(daily), np.full((AGES[-1], *daily.shape[1:]), np.nan)))
    following = np.arange(len(daily))[:, None] + 1
    return sums[following + AGES] - sums[following]


def _yardstick(marks: np.ndarray) -> np.ndarray:
    """A robust standard deviation of the marks that were complete before each first day."""
    out = np.full(marks.shape, np.nan)
    for at, age in enumerate(AGES.tolist()):
        sizes = pl.DataFrame(np.abs(marks[: -age - 1, at]), orient="row", nan_to_null=True)
        fewest = _FEWEST_MEMORY_DAYS + 2 * age  # long spans overlap, so more of them are needed
        usual = sizes.select(pl.all().rolling_quantile(0.75, window_size=_MEMORY_DAYS, min_samples=fewest))
        out[age + 1 :, at] = usual.to_numpy() / 1.15 + _FINEST
    return out
