"""The search for spells in one series' residuals, or in a linked pair's. Its cost is linear in length.

Sharp steps are paired into candidate spells. Each is weighed by how much likelier the residuals are if a
share of the giver's expected load was moved for just that time.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gridbench.engine.core.robust import quantile, spread
from gridbench.engine.network.running import running_sum, step_statistic, window_mean
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest
from gridbench.engine.network.switching.noise import fit_noise
from gridbench.engine.network.switching.residuals import FEWEST_DAYS, Residuals
from gridbench.kernels.internal.spells import edge_scores, peaks, weigh_spells

_MIN_EDGE = 2.0  # z-score of the jump at a candidate edge
_MIN_STEP = 0.5  # of the daily step there, in its standard deviations
_MIN_LEVEL = 1.0  # of the mean residual inside a candidate, in the same unit
_EDGE_PERIODS = 2  # a switch in mid-period splits its jump
_LEVEL_SCALE = 10.0  # evidence from the level alone grows only logarithmically past this
_LAPSE_COST = 10.0  # evidence lost for a day at the normal level; higher splits more spells in two
_MIN_SHOWN = 0.2  # of the moved load, at each side of a link
_FLAT_PENALTY = 2.0  # moved load usually has the giver's daily shape, but need not
MIN_PEERS = 3  # with fewer, one peer's own switching would move their median


def search(
    sides: Mapping[str, Residuals], peers: Sequence[Residuals], settings: SwitchingSettings
) -> list[Spell]:
    """Find spells in `sides`, which is one series or a linked pair. `peers` share their weather."""
    name, other_name = [*sides, None][:2]
    own = sides[str(name)]
    other = own if other_name is None else sides[other_name].over(own)
    signal, companions = own.values.astype(float), _shared_error(own, peers)
    if other_name is not None:
        # A transfer leaves the pair's sum alone, so the sum is free to explain noise.
        total = signal + other.values
        signal, companions = np.where(np.isnan(total), np.nan, signal), [total, *companions]
    present = np.isfinite(signal)
    if (present[1:] & present[:-1]).sum() < FEWEST_DAYS * own.grid.per_day / 2:
        return []
    channel = _Channel(signal, companions, own, settings)
    spells = [
        spell
        for sign, load, giver, taker in ((-1, own, name, other_name), (1, other, other_name, name))
        for shape, penalty in ((load.expected, 0.0), (load.smoothed, _FLAT_PENALTY))
        for spell in channel.spells(sign, shape, penalty, giver, taker)
    ]
    return strongest(spell for spell in spells if other_name is None or _both_show(spell, sides))


def _both_show(spell: Spell, sides: Mapping[str, Residuals]) -> bool:
    """Check that both series moved, so that a step at one alone does not label its neighbour."""
    first = spell.grid.after(spell.start)
    for name, sign in spell.sides:
        values = sides[name].values[first - sides[name].start :][: len(spell.moved)]
        if sign * np.nansum(values * spell.moved) < _MIN_SHOWN * np.sum(
            spell.moved**2, where=~np.isnan(values)
        ):
            return False
    return True


def _shared_error(own: Residuals, peers: Sequence[Residuals]) -> list[np.ndarray]:
    """Return the error that a site's series share. As a median, it ignores any one peer's switching."""
    if len(peers) < MIN_PEERS:
        return []
    scaled = [peer.over(own).values / (np.nanmean(np.abs(peer.values)) + 1e-9) for peer in peers]
    return [quantile(np.nan_to_num(np.stack(scaled, axis=1)), 0.5)]


class _Channel:
    """One residual signal, with its noise model and running sums."""

    def __init__(
        self, signal: np.ndarray, companions: list[np.ndarray], own: Residuals, settings: SwitchingSettings
    ) -> None:
        self._own, self._settings = own, settings
        self._day = own.grid.per_day
        self._noise = fit_noise(signal, companions, self._day)
        self._present = np.isfinite(signal)
        self._end = int(np.flatnonzero(self._present)[-1]) + 1
        self._sums, self._counts = running_sum(signal), running_sum(self._present)
        self._step = step_statistic(signal, self._day)
        self._unit = spread(self._step[:: self._day // 8])
        self._daily = window_mean(signal, 0, self._day - 1, self._day / 2)

    def spells(
        self, sign: int, shape: np.ndarray, penalty: float, giver: str | None, taker: str | None
    ) -> Iterator[Spell]:
        """Yield the spells in which the signal rises (`sign` 1) or falls (−1) by a share of `shape`."""
        noise, grid = self._noise, self._own.grid
        sums = running_sum(np.where(self._present, sign * shape, 0))
        model = (sums, noise.windows, noise.weights, noise.innovations, noise.precision)
        spans, levels = self._candidates(sign, edge_scores(*model, self._day // 4))
        if not len(spans):
            return
        shares, first, inside, last, after = weigh_spells(*model, spans, _EDGE_PERIODS, self._day + 2).T
        ongoing = spans[:, 1] == self._end
        # Switching has two sharp edges, so the weaker counts twice. A level alone may be the model's mistake.
        evidence = first + last + np.where(ongoing, 0.5 * first, np.minimum(first, last))
        evidence += _LEVEL_SCALE * np.arcsinh((inside + after) / _LEVEL_SCALE) - penalty
        shape = np.nan_to_num(shape)
        for at in np.flatnonzero((evidence >= self._settings.threshold) & (shares > 0)).tolist():
            start, stop = spans[at].tolist()
            # A day at under half the level suggests two spells, and not one.
            days = sign * self._daily[start : max(stop - self._day + 1, start)]
            lapse = np.clip(0.5 - np.fmin.reduce(days, initial=np.inf) / levels[at], 0, 1.5)
            weight = float(evidence[at] - _LAPSE_COST * lapse)
            if weight >= self._settings.threshold:
                since, until = (grid.time(self._own.start + edge - 1) for edge in (start, stop))
                moved = shape[start:stop] * float(shares[at])
                yield Spell(giver, taker, since, until, bool(ongoing[at]), weight, grid, moved)

    def _candidates(self, sign: int, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (candidate, 2) spans, and the mean of `sign` × the signal over each."""
        starts, stops = self._edges(scores, sign * self._step), self._edges(-scores, -sign * self._step)
        shortest, longest = (
            time // self._own.grid.step for time in (self._settings.shortest, self._settings.longest)
        )
        low, high = (
            np.searchsorted(stops, starts + shortest),
            np.searchsorted(stops, starts + longest, "right"),
        )
        counts = high - low
        partners = np.arange(counts.sum()) + np.repeat(low - np.cumsum(counts) + counts, counts)
        recent = starts[(starts >= self._end - longest) & (starts <= self._end - self._day // 8)]
        since = np.concatenate((starts.repeat(counts), recent))
        until = np.concatenate((stops[partners], np.full(len(recent), self._end)))
        levels = sign * (self._sums[until] - self._sums[since]) / (self._counts[until] - self._counts[since])
        high_enough = levels > _MIN_LEVEL * self._unit
        return np.stack((since, until), axis=1)[high_enough], levels[high_enough]

    def _edges(self, scores: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return candidate edges. An unknown daily step, beside a gap or the last reading, rules none out."""
        allowed = (scores > _MIN_EDGE) & ~(steps < _MIN_STEP * self._unit)
        return np.flatnonzero(peaks(scores, allowed, self._day // 24))
