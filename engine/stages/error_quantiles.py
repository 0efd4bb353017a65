"""Quantiles of standardised errors by lead band, with generalised Pareto tails."""

import numpy as np

from gridbench.engine.backtest.track_record import TrackRecord
from gridbench.engine.core.levels import normal_quantiles
from gridbench.kernels.internal.averages import group_quantiles

_BORROWED_ROWS = 300  # from the other lead bands, which matters only when a band has few of its own
_TAIL = 0.05  # of the errors on each side, beyond which the sample is too thin to be taken as it is
_TAIL_SHAPE = 0.15  # ξ. A year of one series says too little of it: estimating it scored no better.
_SURPRISE = 0.01  # how much wider than the record's the outer quantiles are made
_EXTREME_WEEK = 1.75  # times the median week's errors, beyond which a week counts for less


def error_quantiles(
    errors: np.ndarray, weights: np.ndarray, past: TrackRecord, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each lead band's mean lead, and (level, band) the quantiles of its errors about their median."""
    counts = np.bincount(past.lead_bands)
    present = np.flatnonzero(counts)
    anchors = np.array([0.5, _TAIL, _TAIL / 2, 1 - _TAIL, 1 - _TAIL / 2])
    wanted, places = np.unique(np.append(anchors, levels), return_inverse=True)
    order, borrowed = np.argsort(errors), _BORROWED_ROWS / len(errors)
    found = group_quantiles(errors, weights.astype(np.float32), past.lead_bands, order, borrowed, wanted)
    found = found[places][:, present]
    found -= found[0]
    quantiles = found[len(anchors) :]
    for (threshold, further), beyond in ((found[1:3], levels), (found[3:5], 1 - levels)):
        outer = beyond < _TAIL - 1e-9
        quantiles[outer] = _pareto_tail(threshold, further, beyond[outer])
    # The future holds surprises that the record does not, the more so in the tails and after few days.
    depth = np.abs(normal_quantiles(levels)).clip(None, 2.5) / 1.645
    quantiles *= (1 + _SURPRISE * depth**5 + min(3 / past.days, 0.6) * depth)[:, None]
    return np.bincount(past.lead_bands, past.leads)[present] / counts[present], quantiles


def _pareto_tail(threshold: np.ndarray, further: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Return (level, band) quantiles with these shares `beyond` them, from those at `_TAIL` and half it."""
    # Bands share the ratio of the median excess to the quantile, which one band alone knows badly.
    excess = further * (1 - threshold.sum() / further.sum()) if further.any() else further
    growth = ((_TAIL / beyond) ** _TAIL_SHAPE - 1) / (2**_TAIL_SHAPE - 1)
    return threshold + growth[:, None] * excess


def without_extreme_weeks(errors: np.ndarray, weights: np.ndarray, weeks: np.ndarray) -> np.ndarray:
    """Return the weights, reduced in weeks of unusually large errors, which would widen bands for months."""
    weeks = weeks - weeks.min()
    totals = np.bincount(weeks, weights)
    sizes = np.bincount(weeks, np.abs(errors) * weights) / np.where(totals > 0, totals, 1)
    most = _EXTREME_WEEK * np.median(sizes[totals > 0])
    return weights * ((most / np.maximum(sizes, most)) ** 2)[weeks] if most else weights
