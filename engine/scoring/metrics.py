"""Every metric, as a ratio of sums that add across rows.

To add one, add it to `metrics_for`. If no sum yet holds what it needs, add a formula to `FORMULAS` too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import cell_widths
from gridbench.engine.core.settings import suggest
from gridbench.engine.scoring.outcomes import Outcomes

Levels = tuple[float, ...]
BANDS = (50, 80, 90, 95, 98)  # central bands, in percent, scored wherever the levels hold both ends

# The order in which the kernel writes its sums: these, then each level's, then each band's.
ROW_SUMS = (
    *("rows", "crossed", "error", "squared_error"),
    *("limit_rows", "threshold_loss", "brier", "exceeded", "chance"),
)
LEVEL_SUMS = ("loss", "under")
BAND_SUMS = ("covered", "banded", "width")


@dataclass(frozen=True)
class Formula:
    """A sum that NumPy works out row by row, outside the kernel."""

    of_rows: Callable[[Outcomes], np.ndarray]  # (row,), in the series' own unit
    needs_members: bool = False


FORMULAS = {
    "ensemble_rows": Formula(lambda rows: np.ones(len(rows.actual)), needs_members=True),
    "crps": Formula(lambda rows: rows.crps, needs_members=True),
    "variance": Formula(lambda rows: rows.moments.variance, needs_members=True),
    "mean_squared_error": Formula(lambda rows: (rows.moments.mean - rows.actual) ** 2, needs_members=True),
}


def bands_of(levels: Levels) -> dict[int, tuple[int, int]]:
    """The indices of each band's two levels."""
    ends = {band: (round(0.5 - band / 200, 6), round(0.5 + band / 200, 6)) for band in BANDS}
    return {
        band: (levels.index(low), levels.index(high))
        for band, (low, high) in ends.items()
        if low in levels and high in levels
    }


@cache
def sum_names(levels: Levels) -> tuple[str, ...]:
    return (
        *ROW_SUMS,
        *(f"{name}_{level:g}" for level in levels for name in LEVEL_SUMS),
        *(f"{name}_{band}" for band in bands_of(levels) for name in BAND_SUMS),
        *FORMULAS,
    )


@dataclass(frozen=True)
class Metric:
    """Σ weight × sum, divided by the sum `over`. With no `terms` the levels cannot give it: it is blank."""

    name: str
    terms: Mapping[str, float]
    over: str | None = "rows"  # None for a plain count
    power: int = 1  # of the series' unit that the terms are in; 0 for shares and counts
    over_power: int = 0
    root: bool = False
    own_unit: bool = False  # left in the series' unit instead of points
    loss: bool = False  # a mean over the shared rows, lower being better, so contrasts can use it
    per_level: bool = False  # written to levels.csv, not scores.csv

    def parts(self, sums: np.ndarray, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """The numerator and denominator, in the series' own unit, from sums of shape (..., sum)."""
        names = sum_names(levels)
        top = np.zeros(sums.shape[:-1])
        if not self.terms:
            return top, top
        for name, weight in self.terms.items():  # not a matrix product, whose rounding depends on shape
            top += weight * sums[..., names.index(name)]
        return top, np.ones_like(top) if self.over is None else sums[..., names.index(self.over)]

    def scale(self, capacity: np.ndarray, power: int) -> np.ndarray:
        return (100 / capacity) ** (0 if self.own_unit else power)

    def value(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        if self.over is None:
            return top
        ratio = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
        return np.sqrt(ratio) if self.root else ratio


@cache
def metrics_for(levels: Levels) -> Mapping[str, Metric]:
    losses = [f"loss_{level:g}" for level in levels]
    bands = bands_of(levels)

    def of_median(name: str, weight: float = 1) -> dict[str, float]:
        return {name: weight} if 0.5 in levels else {}

    def coverage(band: int) -> Metric:
        return Metric(
            f"coverage_{band}", {f"covered_{band}": 1} if band in bands else {}, f"banded_{band}", 0
        )

    in_both_units = [
        Metric("score", dict.fromkeys(losses, 2 / len(levels)), loss=True),
        Metric("score_weighted", dict(zip(losses, 2 * cell_widths(levels), strict=True)), loss=True),
        Metric("mae", of_median("loss_0.5", 2), loss=True),
        Metric("rmse", of_median("squared_error"), power=2, root=True),
        Metric("bias", of_median("error", -1)),
        Metric("crps", {"crps": 1}, "ensemble_rows", loss=True),
    ]
    metrics = [
        *in_both_units[:3],
        coverage(90),
        *(coverage(band) for band in bands if band != 90),
        *(Metric(f"width_{band}", {f"width_{band}": 1}) for band in bands),
        *in_both_units[3:],
        Metric("spread_skill", {"variance": 1}, "mean_squared_error", power=2, over_power=2, root=True),
        Metric("score_threshold", {"threshold_loss": 2 / len(levels)}, "limit_rows", loss=True),
        Metric("brier", {"brier": 1}, "limit_rows", power=0, loss=True),
        Metric("exceedance", {"exceeded": 1}, "limit_rows", power=0),
        Metric("exceedance_forecast", {"chance": 1}, "limit_rows", power=0),
        Metric("crossings", {"crossed": 1}, over=None, power=0),
        *(replace(metric, name=f"{metric.name}_own", own_unit=True) for metric in in_both_units),
        *(Metric(f"pinball_{at:g}", {f"loss_{at:g}": 1}, loss=True, per_level=True) for at in levels),
        *(Metric(f"under_{at:g}", {f"under_{at:g}": 1}, power=0, per_level=True) for at in levels),
    ]
    return {metric.name: metric for metric in metrics}


def contrast_metric(name: str, levels: Levels, place: str = "metric") -> Metric:
    """The metric that a contrast names, or an error that begins with `place`."""
    losses = {metric.name: metric for metric in metrics_for(levels).values() if metric.loss}
    if name not in losses:
        raise InputError(f"{place}: {name!r} is not a loss to compare arms on; {suggest(name, list(losses))}")
    return losses[name]
