"""Evidence that an arm has drifted, as e-values, from (line, week, WEEKLY_SUMS) sums in time order.

The evidence for a drift that began in a given week is the Bayes factor of a one-sided t-test on weekly
figures. While nothing is wrong, its chance of ever reaching 1/α is at most α, however often it is looked at.
A night's e-value is the mean over the recent weeks in which a drift may have begun, so it keeps that bound
on each night.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FALSE_ALARM_RATE = 0.05  # at most, for an arm at the very edge of its tolerance; sound ones are far below it
ONSETS = 8  # weeks back in which a drift may have begun; an older one has become the usual
BASELINE_WEEKS = 26
# A sound arm's loss follows about this power of persistence's error. Harder weeks are still excused in full.
FOLLOWING = 0.5
# The weekly standard deviations of the log score and of coverage's angle that are expected before any week
# is seen, and how many weeks that counts for. Without them a new arm could raise no alarm for months.
_SCORE_NOISE, _ANGLE_NOISE, _PRIOR_WEEKS = 0.15, 0.08, 4
_EFFECT = 3.0  # standard deviations: the size of drift that the test is quickest to see


@dataclass(frozen=True)
class Drift:
    """Arrays are (line,), and describe the weeks since the likeliest onset."""

    e_value: np.ndarray
    onset: np.ndarray  # the index of the first of those weeks
    found: np.ndarray  # the mean loss, or the coverage
    expected: np.ndarray


def score_drift(weekly: np.ndarray, worse_by: float) -> Drift:
    """Test whether the loss has risen by more than a share, beyond the rise in persistence's error."""
    rows, loss, persistence = np.moveaxis(weekly, -1, 0)[:3]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Readings that repeat exactly leave persistence no error, and are taken to be as hard as usual.
        usual = persistence.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)
        hardness = np.nan_to_num(np.log(np.where(persistence > 0, persistence / rows, usual)), neginf=0)
        ratio = np.log(loss / rows) - FOLLOWING * hardness
        weights, tests = _weights(rows, ratio), []
        for onset in range(max(rows.shape[1] - ONSETS, 0), rows.shape[1]):
            spans = slice(max(onset - BASELINE_WEEKS, 0), onset), slice(onset, None)
            before, after = (_Weeks(ratio[:, span], weights[:, span]) for span in spans)
            easy, hard = (_Weeks(hardness[:, span], weights[:, span]).mean for span in spans)
            expected = before.mean + FOLLOWING * hard + (1 - FOLLOWING) * (hard - easy).clip(0)
            found, weeks = after.mean + FOLLOWING * hard, 1 / (1 / before.weight + 1 / after.weight)
            gap = found - expected - np.log1p(worse_by)
            e_value = 2 * _t_test(gap, weeks, before, after, _SCORE_NOISE)  # doubled, as only one side counts
            tests.append((e_value, np.full(len(rows), onset), np.exp(found), np.exp(expected)))
    return _over_onsets(tests)


def coverage_drift(weekly: np.ndarray, within: float, nominal: float) -> Drift:
    """Test whether a band's coverage is over `within` from its nominal share, lately or throughout."""
    covered, banded = np.moveaxis(weekly, -1, 0)[3:]
    with np.errstate(divide="ignore", invalid="ignore"):
        # On this scale a share varies about as much near 1 as near a half.
        angle, tests = np.arcsin(np.sqrt(covered / banded)), []
        low, high = np.arcsin(np.sqrt(np.clip([nominal - within, nominal + within], 0, 1)))
        weights = _weights(banded, angle)
        for onset in sorted({0, *range(max(banded.shape[1] - ONSETS, 0), banded.shape[1])}):
            before, after = (_Weeks(angle[:, span], weights[:, span]) for span in np.s_[:onset, onset:])
            share = covered[:, onset:].sum(axis=1) / banded[:, onset:].sum(axis=1)
            found = np.arcsin(np.sqrt(share))
            e_value = _t_test(
                np.maximum(low - found, found - high), after.weight, before, after, _ANGLE_NOISE
            )
            tests.append((e_value, np.full(len(banded), onset), share, np.full(len(banded), nominal)))
    return _over_onsets(tests)


def discoveries(e_values: np.ndarray) -> np.ndarray:
    """Return the mask of those that the e-BH procedure picks. It holds under any dependence."""
    bars = len(e_values) / (FALSE_ALARM_RATE * np.arange(1, len(e_values) + 1))
    return e_values >= bars[np.sort(e_values)[::-1] >= bars].min(initial=np.inf)


def _weights(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each week's share of a full one, or 0 where it has no value."""
    return np.where(np.isfinite(values), rows / rows.max(axis=1, keepdims=True), 0)


class _Weeks:
    """The weighted mean and scatter of (line, week) values."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        values = np.where(weights > 0, values, 0)
        self.weight = weights.sum(axis=1)
        self.mean = (weights * values).sum(axis=1) / self.weight
        self.squares = np.nan_to_num((weights * (values - self.mean[:, None]) ** 2).sum(axis=1))
        self.freedom = (np.count_nonzero(weights, axis=1) - 1).clip(0)


def _t_test(gap: np.ndarray, weeks: np.ndarray, before: _Weeks, after: _Weeks, noise: float) -> np.ndarray:
    """Return the Bayes factor for a positive `gap`, which is as precise as the mean of this many weeks."""
    squares = before.squares + after.squares + _PRIOR_WEEKS * noise**2
    freedom = before.freedom + after.freedom + _PRIOR_WEEKS
    excess, spread = weeks * gap**2 / squares, 1 + weeks * _EFFECT**2
    return np.where(
        gap > 0, ((1 + excess) / (1 + excess / spread)) ** ((freedom + 1) / 2) / np.sqrt(spread), 0
    )


def _over_onsets(tests: Sequence[tuple[np.ndarray, ...]]) -> Drift:
    e_values, *rest = map(np.array, zip(*tests, strict=True))
    likeliest = e_values.argmax(axis=0), np.arange(e_values.shape[1])
    return Drift(e_values.mean(axis=0), *(values[likeliest] for values in rest))
