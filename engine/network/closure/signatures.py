"""The signatures of a meter's scale error, measured for every day on which one might have begun.

The balance, which is the parent less its children, jumps, stays shifted, and starts to follow that meter's
fluctuations. The meter also jumps and stays shifted against its siblings. A change in unmetered load imitates
only the balance's signatures, and a real change at a child only the child's. Everything is in points, and
uses no later reading.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gridbench.engine.core.robust import quantile
from gridbench.engine.network.closure.supply_point import SupplyPoint
from gridbench.engine.network.running import running_sum, window_mean

AGES = np.array([1, 2, 3, 5, 8, 12, 18, 25])  # whole days after its first, at which a fault is judged
_FIT_DAYS, _MIN_FIT_DAYS = 60, 14
_MEMORY_DAYS, _MIN_MEMORY_DAYS = 180, 14  # of earlier signatures, whose spread sets the scale
_USUAL_CHANGE_DAYS, _USUAL_JUMP_DAYS = 14, 28  # at the same time of day
_RIDGE = 5.0  # days of a one-point error, against children that are nearly copies of each other
_FINEST = 0.005  # points, so that an exact system has some noise
LOOK_BACK = _FIT_DAYS + _MEMORY_DAYS + int(AGES[-1])


@dataclass(frozen=True)
class Signature:
    """One statistic that a scale error would move. Arrays broadcast to (first day, age, meter).

    The parent is the last meter.
    """

    observed: np.ndarray
    sensitivity: np.ndarray  # what would be seen if all of the meter's reading were in excess
    noise: np.ndarray  # the standard deviation of `observed` at sound meters; NaN until it is known


@dataclass(frozen=True)
class Signatures:
    """The five signatures, and the regressions that they were measured with."""

    balance_jump: Signature
    balance_level: Signature
    own_jump: Signature
    own_level: Signature
    fluctuations: Signature
    fits: np.ndarray  # (first day, column, meter), from `_fits`


class Balance:
    """Daily sums of products for regressing a supply point's balance on its children.

    The columns are each child, the other drivers of unmetered load, a constant, and the balance. An anomaly
    is a reading's change from the period before, less the usual change at that time of day.
    """

    def __init__(self, supply_point: SupplyPoint) -> None:
        day, points = supply_point.grid.per_day, 100 / supply_point.capacity
        turn = 2 * np.pi * supply_point.calendar.minute / (24 * 60)
        parts = [supply_point.contribution(child.id) * points for child in supply_point.children]
        others = [supply_point.solar, supply_point.heating, supply_point.calendar.weekday >= 5]
        others += [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.sin, np.cos)]
        parent = supply_point.power[supply_point.parent.id] * points
        rows = np.where(
            supply_point.complete, [*parts, *others, np.ones(len(turn)), parent - sum(parts)], np.nan
        ).T
        self._children = len(parts)
        self._ridge = np.diag([_RIDGE * day] * len(parts) + [0.01 * day] * len(others) + [1e-6])
        self._grams = _daily_grams(rows.reshape(-1, day, rows.shape[1]))
        self.means = self._grams[:, -2] / self._grams[:, -2, -2:-1].clip(1)
        self.days = np.flatnonzero(self._grams[:, -2, -2] >= day / 3)
        self._readings = np.array([*parts, parent]).T.reshape(len(self.means), day, -1)
        changes = np.diff(rows[:, [*range(len(parts)), -1]], axis=0, prepend=np.nan)
        changes = changes.reshape(self._readings.shape)
        self._anomalies = changes - window_mean(changes, -_USUAL_CHANGE_DAYS, -1)
        # A spike at any meter would outweigh days of ordinary fluctuations.
        sizes = np.abs(self._anomalies)
        spikes = (sizes > 8 * quantile(sizes.transpose(0, 2, 1), 0.5)[:, None] + 0.1).any(
            axis=2, keepdims=True
        )
        self._anomaly_grams = _daily_grams(np.where(spikes, np.nan, self._anomalies))

    def signatures(self, days: np.ndarray) -> Signatures:
        """Measure the signatures on these days alone, as if they followed each other."""
        fits = _fits(self._grams[days], self._ridge, self._children)
        errors, sensitivity, own = _levels(_after(self.means[days]) / AGES[:, None], fits)
        noise = _past_spread(errors)
        balance_level, own_level = (
            Signature(errors[..., -1:], sensitivity, noise[..., -1:]),
            Signature(errors, own, noise),
        )
        quick = _fits(self._anomaly_grams[days], 0.01 * np.eye(self._children), self._children)
        balance_jump, own_jump = self._jumps(days, quick)
        return Signatures(
            balance_jump, balance_level, own_jump, own_level, self._fluctuations(days, quick), fits
        )

    def excess(
        self, signatures: Signatures, first: int, meter: int, days: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Size a scale error on each of `days`, with the regression made before day `first`.

        Returns the balance's error, the share of the meter's reading that is in excess, and that share's
        standard deviation.
        """
        fit = signatures.fits[first : first + 1]
        errors, sensitivity, own = (part[0] for part in _levels(self.means[days][None], fit))
        weights = 1 / signatures.own_level.noise[first, 0, [-1, meter]] ** 2
        sensitivities = np.column_stack((sensitivity[:, meter], own[:, meter]))
        energy = sensitivities**2 @ weights + 1e-9
        return errors[:, -1], errors[:, [-1, meter]] * sensitivities @ weights / energy, energy**-0.5

    def _jumps(self, days: np.ndarray, fits: np.ndarray) -> tuple[Signature, Signature]:
        """Measure both jumps at the period of each day in which each meter most likely went wrong."""
        single = self._anomalies[days] @ fits
        size = np.abs(single)
        usual = window_mean(size, -_USUAL_JUMP_DAYS, -1, _USUAL_JUMP_DAYS / 4)
        usual = (usual + np.roll(usual, 1, axis=1) + np.roll(usual, -1, axis=1)) / 3 + _FINEST
        rough = quantile((size / usual).transpose(0, 2, 1), 0.5)[:, None]
        noise = usual * (0.5 + 0.7 * rough)
        # A fault that begins in mid-period splits its jump over two.
        split = single + np.roll(single.reshape(-1, single.shape[2]), 1, axis=0).reshape(single.shape)
        observed, noise = np.hstack((single, split)), np.hstack((noise, 1.6 * noise))
        sensitivity, own = _sensitivities(np.tile(self._readings[days], (1, 2, 1)), fits)
        match = observed[..., -1:] * sensitivity / noise[..., -1:] ** 2 + observed * own / noise**2
        energy = (sensitivity / noise[..., -1:]) ** 2 + (own / noise) ** 2
        best = np.nan_to_num(match**2 / (energy + 1e-9)).argmax(axis=1, keepdims=True)

        def signature(*parts: np.ndarray) -> Signature:
            return Signature(*(np.take_along_axis(part, best, axis=1) for part in parts))

        return signature(observed[..., -1:], sensitivity, noise[..., -1:]), signature(observed, own, noise)

    def _fluctuations(self, days: np.ndarray, fits: np.ndarray) -> Signature:
        """Measure the slope of the balance's anomalies on each meter's."""
        meters = np.eye(self._children + 1)
        meters[:, -1] = 1
        products = self._anomaly_grams[days] @ meters
        follows = (fits[:, None, None, :, -1] @ _after(products))[:, :, 0]
        slopes = follows / (_after((meters * products).sum(axis=1)) + 1e-9)
        return Signature(slopes, _sensitivities(np.ones(len(meters)), fits)[0], _past_spread(slopes))


def _daily_grams(rows: np.ndarray) -> np.ndarray:
    rows = np.where(np.isfinite(rows).all(axis=2, keepdims=True), rows, 0)
    return rows.transpose(0, 2, 1) @ rows


def _fits(grams: np.ndarray, ridge: np.ndarray, children: int) -> np.ndarray:
    """Return (day, column, meter) regressions, each from the days before it.

    Multiplying a row by one gives each child's error given its siblings, then the balance's given them all.
    """
    sums = running_sum(grams)
    total = sums[:-1] - sums[(np.arange(len(grams)) - _FIT_DAYS).clip(0)]
    inverse = np.linalg.inv(total[:, :-1, :-1] + ridge)
    fits = np.zeros((*total.shape[:2], children + 1))
    fits[:, :-1, :-1] = inverse[..., :children] / np.einsum("dii->di", inverse)[:, None, :children]
    fits[:, :-1, -1:], fits[:, -1, -1] = -inverse @ total[:, :-1, -1:], 1
    fits[:_MIN_FIT_DAYS] = np.nan
    return fits


def _sensitivities(readings: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each meter's whole reading would move the balance's error, and its own error."""
    is_child = np.arange(fits.shape[2]) < fits.shape[2] - 1
    # A child also stands for some unmetered load, so its error is magnified in the balance.
    gains = np.where(is_child, fits[:, None, : len(is_child), -1] - 1, 1)
    return gains * readings, is_child * readings


def _levels(means: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, ...]:
    """From (day, span, column) mean rows, return their errors and then their two sensitivities."""
    children = means[..., : fits.shape[2] - 1]
    return means @ fits, *_sensitivities(np.dstack((children, children.sum(axis=2) + means[..., -1])), fits)


def _after(daily: np.ndarray) -> np.ndarray:
    """Return (first day, age, ...) sums over the days that follow, or NaN until they have all come."""
    sums = np.concatenate((running_sum(daily), np.full((AGES[-1], *daily.shape[1:]), np.nan)))
    following = np.arange(len(daily))[:, None] + 1
    return sums[following + AGES] - sums[following]


def _past_spread(signatures: np.ndarray) -> np.ndarray:
    """Return a robust standard deviation of the signatures that were complete before each first day."""
    out = np.full(signatures.shape, np.nan)
    for at, age in enumerate(AGES.tolist()):
        sizes = pl.DataFrame(np.abs(signatures[: -age - 1, at]), orient="row", nan_to_null=True)
        fewest = _MIN_MEMORY_DAYS + 2 * age  # long spans overlap, so more of them are needed
        usual = sizes.select(pl.all().rolling_quantile(0.75, window_size=_MEMORY_DAYS, min_samples=fewest))
        out[age + 1 :, at] = usual.to_numpy() / 1.15 + _FINEST
    return out
