"""Which meter carries each generator? One that does falls by 1 MW for each MW generated."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.network.closure.family import FEWEST_DAYS, Family

_PLACEBO_DAYS = 364
_REPLICATES = 1000
Slope = tuple[float, float, float]  # the estimate and its 95% limits
Verdict = Literal["carries", "does not carry", "unclear"]
_UNKNOWN: Slope = (np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class GeneratorAttribution:
    generator_id: str
    series_id: str  # a child, or the parent, which stands for what it reads beyond its children
    slope: Slope
    placebo: Slope  # against the generator's output 364 days earlier, which should give 0
    verdict: Verdict


def generator_test(family: Family, block: int) -> list[GeneratorAttribution]:
    """Intervals resample blocks of `block` µs."""
    if not family.generators:
        return []
    # Rows where an MVA meter may be folded are left out, as the generator would seem to raise its reading.
    targets = {name: family.power[name] for name in family.substations}
    targets = {family.parent.id: family.power[family.parent.id] - sum(targets.values()), **targets}
    readings = np.array(list(targets.values()))
    outputs = np.array([family.power[name] for name in family.generators])
    earlier = np.roll(outputs, _PLACEBO_DAYS * family.grid.per_day, axis=1)
    earlier[:, : _PLACEBO_DAYS * family.grid.per_day] = np.nan
    real, placebo = (
        _slopes(family, readings, shifted, block // family.grid.step) for shifted in (outputs, earlier)
    )
    return [
        GeneratorAttribution(generator_id, series_id, slope, control, _verdict(slope, control, slopes))
        for generator_id, slopes, controls in zip(family.generators, real, placebo, strict=True)
        for series_id, slope, control in zip(targets, slopes, controls, strict=True)
    ]


def _verdict(slope: Slope, placebo: Slope, rivals: list[Slope]) -> Verdict:
    """Rooftop panels under the same clouds pull any meter's slope down, so only the steepest can carry."""
    _, low, high = slope
    if abs(placebo[0]) > 0.25:
        return "unclear"
    if low > -0.5:
        return "does not carry"
    return "carries" if high < -0.5 and slope == min(rivals) else "unclear"


def _slopes(family: Family, readings: np.ndarray, outputs: np.ndarray, block: int) -> list[list[Slope]]:
    """[generator][target]. Sun and cold are held fixed, or a solar farm would stand for rooftops."""
    rows = np.flatnonzero(family.complete & np.isfinite(outputs).all(axis=0))
    blocks = np.flatnonzero(np.diff(rows // block, prepend=-1))
    if len(rows) < FEWEST_DAYS * family.grid.per_day or len(blocks) < 4:
        return [[_UNKNOWN] * len(readings)] * len(outputs)
    cells = ((family.calendar.month - 1) * 24 + family.calendar.minute // 60)[rows]
    columns = np.vstack((outputs, family.solar, family.heating, readings))[:, rows]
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
