"""Find the meter that carries each generator. Its reading falls by 1 MW for each MW generated."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.network.closure.supply_point import MIN_DAYS, SupplyPoint

_PLACEBO_DAYS = 364  # the same season and weekday, under other weather
_MAX_PLACEBO = 0.25  # a larger placebo slope shows that something else follows the generator
_HALFWAY = -0.5  # between the slopes of a meter that carries the generator and one that does not
_REPLICATES = 1000
Slope = tuple[float, float, float]  # the estimate and its 95% limits
Verdict = Literal["carries", "does not carry", "unclear"]
_UNKNOWN: Slope = (np.nan, np.nan, np.nan)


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
        _slopes(supply_point, readings, shifted, block // supply_point.grid.step)
        for shifted in (outputs, earlier)
    )
    return [
        GeneratorAttribution(generator_id, series_id, slope, control, _verdict(slope, control, slopes))
        for generator_id, slopes, controls in zip(supply_point.generators, real, placebo, strict=True)
        for series_id, slope, control in zip(targets, slopes, controls, strict=True)
    ]


def _verdict(slope: Slope, placebo: Slope, rivals: list[Slope]) -> Verdict:
    """Rooftop panels under the same clouds pull any meter's slope down, so only the steepest can carry."""
    _, low, high = slope
    if abs(placebo[0]) > _MAX_PLACEBO:
        return "unclear"
    if low > _HALFWAY:
        return "does not carry"
    return "carries" if high < _HALFWAY and slope == min(rivals) else "unclear"


def _slopes(
    supply_point: SupplyPoint, readings: np.ndarray, outputs: np.ndarray, block: int
) -> list[list[Slope]]:
    """Return slopes by generator, then by meter. `readings` and `outputs` are (series, position).

    Sun and cold are held fixed, or a solar farm's output would stand in for that of rooftop panels.
    """
    rows = np.flatnonzero(supply_point.complete & np.isfinite(outputs).all(axis=0))
    blocks = np.flatnonzero(np.diff(rows // block, prepend=-1))
    if len(rows) < MIN_DAYS * supply_point.grid.per_day or len(blocks) < 4:
        return [[_UNKNOWN] * len(readings)] * len(outputs)
    cells = ((supply_point.calendar.month - 1) * 24 + supply_point.calendar.minute // 60)[rows]
    columns = np.vstack((outputs, supply_point.solar, supply_point.heating, readings))[:, rows]
    counts = np.bincount(cells).clip(1)
    columns -= np.array([np.bincount(cells, column) / counts for column in columns])[:, cells]
    inputs = len(outputs) + 2
    products = np.array([part[:inputs] @ part.T for part in np.split(columns, blocks[1:], axis=1)])
    draws = np.random.default_rng(0).multinomial(
        len(blocks), np.full(len(blocks), 1 / len(blocks)), _REPLICATES
    )
    sums = np.tensordot(np.vstack((np.ones(len(blocks)), draws)), products, 1)
    slopes = np.linalg.pinv(sums[..., :inputs], hermitian=True) @ sums[..., inputs:]
    summary = np.stack((slopes[0], *np.quantile(slopes[1:], [0.025, 0.975], axis=0)), axis=-1)
    summary[columns[:inputs].std(axis=1) < 1e-9] = np.nan  # an idle generator shows nothing
    return [[tuple(slope) for slope in generator] for generator in summary[: len(outputs)].tolist()]
