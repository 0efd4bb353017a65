"""Find the meter that carries each generator. Its reading falls by 1 MW for each MW generated."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.core.robust import row_means
from gridbench.engine.network.closure.supply_point import MIN_DAYS, SupplyPoint

_PLACEBO_DAYS = 364  # the same season and weekday, under other weather
_MAX_PLACEBO = 0.25  # a larger placebo slope shows that something else follows the generator
_HALFWAY = -0.5  # between the slopes of a meter that carries the generator and one that does not
_SOLAR_CORRELATION = 0.5  # with the sun, above which a generator is taken for a solar farm
_REPLICATES = 1000
Slope = tuple[float, float, float]  # the estimate and its 95% limits
Verdict = Literal["carries", "does not carry", "unclear"]


@dataclass(frozen=True)
class GeneratorAttribution:
    """How one meter's reading moves with one generator's output."""

    generator_id: str
    series_id: str  # a child, or the parent, which stands for what it reads beyond its children
    slope: Slope
    placebo: Slope  # against the generator's output 364 days earlier, which should give 0
    verdict: Verdict


def generator_test(supply_point: SupplyPoint, block: int) -> list[GeneratorAttribution]:
    """Regress each meter on the generators. The intervals resample blocks of `block` µs."""
    if not supply_point.generators:
        return []
    # Rows where an MVA meter may be exporting are left out, as the generator would seem to raise its reading.
    targets = {name: supply_point.power[name] for name in supply_point.substations}
    targets = {
        supply_point.parent.id: supply_point.power[supply_point.parent.id] - sum(targets.values()),
        **targets,
    }
    readings = np.array(list(targets.values()))
    outputs = np.array([supply_point.power[name] for name in supply_point.generators])
    earlier = np.roll(outputs, _PLACEBO_DAYS * supply_point.grid.per_day, axis=1)
    earlier[:, : _PLACEBO_DAYS * supply_point.grid.per_day] = np.nan
    real, placebo = (
        _regress(supply_point, readings, shifted, block // supply_point.grid.step)
        for shifted in (outputs, earlier)
    )
    count = len(outputs)
    on_sun = np.nan_to_num(real[:, count])
    estimates = [
        _summaries(_without_rooftops(real[:, at], on_sun * _follows_the_sun(supply_point, outputs[at])))
        for at in range(count)
    ]
    placebos = [_summaries(placebo[:, at]) for at in range(count)]
    return [
        GeneratorAttribution(generator_id, series_id, slope, control, _verdict(slope, control, slopes))
        for generator_id, slopes, controls in zip(supply_point.generators, estimates, placebos, strict=True)
        for series_id, slope, control in zip(targets, slopes, controls, strict=True)
    ]


def _verdict(slope: Slope, placebo: Slope, rivals: list[Slope]) -> Verdict:
    """Only one meter can carry a generator, so where two seem to, neither is named."""
    _, low, high = slope
    if abs(placebo[0]) > _MAX_PLACEBO:
        return "unclear"
    if low > _HALFWAY:
        return "does not carry"
    alone = sum(rival[0] < _HALFWAY for rival in rivals) == 1
    return "carries" if high < _HALFWAY and alone else "unclear"


def _follows_the_sun(supply_point: SupplyPoint, output: np.ndarray) -> bool:
    output, sun = (each[supply_point.complete] for each in (output, supply_point.solar))
    return bool(np.cov(output, sun)[0, 1] > _SOLAR_CORRELATION * output.std() * sun.std())


def _without_rooftops(on_output: np.ndarray, on_sun: np.ndarray) -> np.ndarray:
    """Remove the part of each slope on a generator that is due to rooftop panels. All are (replicate, meter).

    A solar farm measures the local sun better than the weather does, so it stands in for rooftop panels even
    with the observed sun held fixed. That adds the same multiple of each meter's slope on the sun to its
    slope on the farm. Each meter is tried as the carrier, with the multiple fitted to the others, and the
    candidate that fits best is kept.
    """
    carried = np.eye(on_output.shape[1])  # (candidate, meter)
    products, squares = ((on_sun * slopes) @ (1 - carried) for slopes in (on_output, on_sun))
    multiples = (products / (squares + 1e-12)).clip(0)
    candidates = on_output[:, None] - multiples[..., None] * on_sun[:, None]
    best = np.square(candidates + carried).sum(axis=2).argmin(axis=1)
    return candidates[np.arange(len(candidates)), best]


def _summaries(slopes: np.ndarray) -> list[Slope]:
    """Give each meter's estimate and limits, from (replicate, meter) slopes."""
    low, high = np.quantile(slopes[1:], [0.025, 0.975], axis=0).tolist()
    return list(zip(slopes[0].tolist(), low, high, strict=True))


def _price_terms(supply_point: SupplyPoint) -> list[np.ndarray]:
    """Return (position,) terms for a response to the price, and to its rank among the day's prices.

    Batteries and customers that have no meter follow the same price as a metered battery, so without these
    terms their meters would seem to carry it.
    """
    if not np.isfinite(supply_point.price).any():
        return []
    days = supply_point.price.astype(float).reshape(-1, supply_point.grid.per_day)
    departure = np.nan_to_num(days - row_means(days)[:, None]).ravel()
    ranks = np.where(np.isnan(days), -1, days.argsort(axis=1, kind="stable").argsort(axis=1)).ravel()
    hours = ranks * 24 // supply_point.grid.per_day  # 0 in the day's cheapest hour
    return [departure / (departure.std() + 1e-12), *(hours == np.arange(24)[:, None])]


def _regress(supply_point: SupplyPoint, readings: np.ndarray, outputs: np.ndarray, block: int) -> np.ndarray:
    """Return (replicate, input, meter) slopes on the generators, the sun, the cold and the price.

    `readings` and `outputs` are (series, position). Replicate 0 is the fit to the data as they are. A slope
    that cannot be known is NaN.
    """
    held_fixed = np.vstack((supply_point.solar, supply_point.heating, *_price_terms(supply_point)))
    inputs = len(outputs) + len(held_fixed)
    rows = np.flatnonzero(supply_point.complete & np.isfinite(outputs).all(axis=0))
    blocks = np.flatnonzero(np.diff(rows // block, prepend=-1))
    if len(rows) < MIN_DAYS * supply_point.grid.per_day or len(blocks) < 4:
        return np.full((2, inputs, len(readings)), np.nan)
    cells = ((supply_point.calendar.month - 1) * 24 + supply_point.calendar.minute // 60)[rows]
    columns = np.vstack((outputs, held_fixed, readings))[:, rows]
    counts = np.bincount(cells).clip(1)
    columns -= np.array([np.bincount(cells, column) / counts for column in columns])[:, cells]
    products = np.array([part[:inputs] @ part.T for part in np.split(columns, blocks[1:], axis=1)])
    draws = np.random.default_rng(0).multinomial(
        len(blocks), np.full(len(blocks), 1 / len(blocks)), _REPLICATES
    )
    sums = np.tensordot(np.vstack((np.ones(len(blocks)), draws)), products, 1)
    slopes = np.linalg.pinv(sums[..., :inputs], hermitian=True) @ sums[..., inputs:]
    slopes[:, columns[:inputs].std(axis=1) < 1e-9] = np.nan  # an idle generator shows nothing
    return slopes
