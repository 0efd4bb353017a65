"""Every metric, defined as a ratio of sums that add up across rows.

To add a metric, add it to `metrics_for`. If no sum holds what it needs, add a formula to `FORMULAS` too.
A metric of a whole day needs only an entry in `daily_metrics.py`.
A sum that an arm cannot give, such as the loss at a level that it lacks, is NaN, so its metrics are blank.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import cell_widths
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import suggest
from gridbench.engine.scoring.daily_metrics import DAILY_METRICS
from gridbench.engine.scoring.limits import EXPORT, THRESHOLD
from gridbench.engine.study.series import Series

Levels = tuple[float, ...]
MEDIAN: Levels = (0.5,)
BANDS = (50, 80, 90, 95, 98)  # central bands, in per cent, scored wherever the levels hold both ends

# The kernel writes these sums first, then each level's, then each band's.
_ROW_SUMS = ("rows", "crossed", "error", "squared_error", "relative_error", "nonzero_rows")
# What `add_limit_sums` writes. Each kind of limit adds its ending to these, and to its metrics.
LIMIT_SUMS = ("limit_rows", "threshold_loss", "brier", "exceeded", "chance")
LIMIT_ENDINGS = {THRESHOLD: "", EXPORT: "_export"}
DAYS = "days"  # the count of whole days, as a sum and as a metric
COSTS = ("cost", "curtailment_cost")  # by direction. They come from `Totals.costs`, and not from sums.
MEDIAN_SUMS = ("error", "squared_error", "relative_error")  # which an arm with no median lacks
_SCALED_SUMS = ("scaled_error", "scaled_rows")
_LEVEL_SUMS = ("loss", "under")
_BAND_SUMS = ("covered", "banded", "width")

# The metrics that average the pinball loss over levels, with the function that gives each level's weight.
MEAN_PINBALL: Mapping[str, Callable[[Levels], np.ndarray]] = {
    "score": lambda levels: np.full(len(levels), 2 / len(levels)),
    "score_weighted": lambda levels: 2 * cell_widths(levels),
}


@dataclass(frozen=True)
class Formula:
    """Sums that are computed outside the main kernel, from a forecast and (row,) actuals.

    `of_rows` returns (name, row) values in the series' own unit. Values of rows outside the row set are
    ignored.
    """

    names: tuple[str, ...]
    of_rows: Callable[[Forecast, np.ndarray], np.ndarray]
    needs_members: bool = False


def _ensemble_terms(forecast: Forecast, actual: np.ndarray) -> np.ndarray:
    from gridbench.kernels import fair_crps
    from gridbench.kernels.pinball import member_moments

    members = forecast.members
    assert members is not None
    mean, variance, count = np.empty((3, len(actual)))
    member_moments(members, mean, variance, count)
    # (m + 1)/m allows for the error of a mean of m members, so that a calibrated ensemble scores 1.
    spread = variance * (count + 1) / count.clip(1)
    crps = fair_crps(members, actual, threads=1)
    return np.array([np.ones(len(actual)), crps, spread, (mean - actual) ** 2, count < len(members)])


FORMULAS = [
    Formula(
        ("ensemble_rows", "crps", "variance", "mean_squared_error", "members_lacking"),
        _ensemble_terms,
        needs_members=True,
    )
]


def bands_of(levels: Levels) -> dict[int, tuple[int, int]]:
    """Return the central bands that the levels hold, each with the indices of its two ends."""
    ends = {band: (round(0.5 - band / 200, 6), round(0.5 + band / 200, 6)) for band in BANDS}
    return {
        band: (levels.index(low), levels.index(high))
        for band, (low, high) in ends.items()
        if low in levels and high in levels
    }


def main_band(levels: Levels) -> int | None:
    """Return the central band nearest to 90% that the levels hold."""
    return min(bands_of(levels), key=lambda band: abs(band - 90), default=None)


@cache
def kernel_sum_names(levels: Levels) -> tuple[str, ...]:
    """Return the names of the sums that `add_quantile_sums` writes, in its order."""
    return (
        *_ROW_SUMS,
        *(f"{name}_{level:g}" for level in levels for name in _LEVEL_SUMS),
        *(f"{name}_{band}" for band in bands_of(levels) for name in _BAND_SUMS),
    )


@cache
def sum_names(levels: Levels) -> tuple[str, ...]:
    """Return the names along the last axis of every array of sums."""
    formulas = (name for each in FORMULAS for name in each.names)
    limits = (name + ending for ending in LIMIT_ENDINGS.values() for name in LIMIT_SUMS)
    return (*kernel_sum_names(levels), *MEAN_PINBALL, *_SCALED_SUMS, *formulas, *limits, DAYS, *DAILY_METRICS)


def naive_error(series: Series, first_origin: int) -> float:
    """Return the scale of MASE: the MAE of repeating the day before, up to the first origin, or else NaN."""
    readings = series.readings
    earlier = series.usable[: max(readings.grid.after(first_origin) - readings.start, 0)]
    lag = max(readings.grid.per_day, 1)
    changes = np.abs(earlier[lag:] - earlier[:-lag])
    changes = changes[np.isfinite(changes)]
    return float(changes.mean()) if changes.any() else np.nan


def add_scaled_errors(sums: np.ndarray, naive_errors: np.ndarray, levels: Levels) -> None:
    """Fill in the sums of MASE in (arm, series, slice, sum) sums, given each series' `naive_error`."""
    if 0.5 in levels:
        place, scale = sum_names(levels).index, naive_errors[:, None]
        sums[..., place("scaled_error")] = sums[..., place("loss_0.5")] * np.nan_to_num(2 / scale)
        sums[..., place("scaled_rows")] = sums[..., place("rows")] * np.isfinite(scale)


@dataclass(frozen=True)
class Metric:
    """Σ weight × sum over `terms`, divided by the sum named `over`. A metric with no terms is blank."""

    name: str
    terms: Mapping[str, float]
    over: str | None = "rows"  # None for a plain count
    power: int = 1  # of the series' unit that the terms are in; 0 for shares and counts
    over_power: int = 0
    root: bool = False
    own_unit: bool = False  # left in the series' unit instead of points
    loss: bool = False  # a mean over the shared rows, lower being better, so contrasts can use it
    table: Literal["scores", "levels", "peaks", "flexibility"] = "scores"  # that it is written to

    def parts(self, sums: np.ndarray, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Return the numerator and denominator, in the series' own unit, from (..., sum) sums."""
        names = sum_names(levels)
        top = np.zeros(sums.shape[:-1])
        if not self.terms:
            return top, top
        for name, weight in self.terms.items():  # not a matrix product, whose rounding depends on shape
            top += weight * sums[..., names.index(name)]
        return top, np.ones_like(top) if self.over is None else sums[..., names.index(self.over)]

    def scale(self, capacity: np.ndarray, power: int) -> np.ndarray:
        """Return the factor that turns a part in the series' unit into points."""
        return (100 / capacity) ** (0 if self.own_unit else power)

    def value(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        if self.over is None:
            return top
        ratio = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
        return np.sqrt(ratio) if self.root else ratio


@cache
def metrics_for(levels: Levels) -> Mapping[str, Metric]:
    """Return the metrics of a run at these levels, in the order of their columns."""
    bands = bands_of(levels)

    def of_median(name: str, weight: float = 1) -> dict[str, float]:
        return {name: weight} if 0.5 in levels else {}

    def coverage(band: int) -> Metric:
        return Metric(
            f"coverage_{band}", {f"covered_{band}": 1} if band in bands else {}, f"banded_{band}", 0
        )

    def of_limit(ending: str) -> list[Metric]:
        rows, loss, brier, exceeded, chance = (name + ending for name in LIMIT_SUMS)
        return [
            Metric(f"score_threshold{ending}", {loss: 1}, rows, loss=True),
            Metric(f"brier{ending}", {brier: 1}, rows, power=0, loss=True),
            Metric(f"exceedance{ending}", {exceeded: 1}, rows, power=0),
            Metric(f"exceedance_forecast{ending}", {chance: 1}, rows, power=0),
        ]

    in_both_units = [
        *(Metric(name, {name: 1}, loss=True) for name in MEAN_PINBALL),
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
        Metric("mase", of_median("scaled_error"), "scaled_rows", power=0),
        Metric("mape", of_median("relative_error", 100), "nonzero_rows", power=0),
        Metric("spread_skill", {"variance": 1}, "mean_squared_error", power=2, over_power=2, root=True),
        *of_limit(LIMIT_ENDINGS[THRESHOLD]),
        Metric("crossings", {"crossed": 1}, over=None, power=0),
        *(replace(metric, name=f"{metric.name}_own", own_unit=True) for metric in in_both_units),
        *(Metric(f"pinball_{at:g}", {f"loss_{at:g}": 1}, loss=True, table="levels") for at in levels),
        *(Metric(f"under_{at:g}", {f"under_{at:g}": 1}, power=0, table="levels") for at in levels),
        *of_limit(LIMIT_ENDINGS[EXPORT]),
        Metric(DAYS, {DAYS: 1}, over=None, power=0, table="peaks"),
        *(
            Metric(
                name,
                {name: 1},
                DAYS,
                each.power,
                loss=each.loss,
                table="scores" if each.needs_members else "peaks",
            )
            for name, each in DAILY_METRICS.items()
        ),
        *(Metric(name, {name: 1}, power=0, loss=True, table="flexibility") for name in COSTS),
    ]
    return {metric.name: metric for metric in metrics}


def name_at_levels(metric: str, levels: Levels) -> str:
    """Return the name of a mean pinball loss that is taken at the given levels, whatever each arm's are."""
    return f"{metric}@{','.join(map(str, levels))}"


@cache
def metric_named(name: str, levels: Levels) -> Metric:
    """Return one of `metrics_for(levels)`, or the metric that `name_at_levels` named."""
    base, _, listed = name.partition("@")
    if not listed:
        return metrics_for(levels)[name]
    chosen = tuple(map(float, listed.split(",")))
    weights = MEAN_PINBALL[base.removesuffix("_own")](chosen)
    terms = {f"loss_{level:g}": weight for level, weight in zip(chosen, weights, strict=True)}
    return replace(metrics_for(levels)[base], name=name, terms=terms)


def contrast_metric(name: str, levels: Levels, place: str = "metric") -> Metric:
    """Return the loss that a contrast names, or raise an InputError whose message begins with `place`."""
    losses = {metric.name: metric for metric in metrics_for(levels).values() if metric.loss}
    if name not in losses:
        raise InputError(f"{place}: {name!r} is not a loss to compare arms on; {suggest(name, list(losses))}")
    return losses[name]
