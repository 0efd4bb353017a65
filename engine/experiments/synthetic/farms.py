"""Hide a metered farm behind a substation's meter, and measure how much of it an arm finds there."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import window
from gridbench.engine.core.rows import Rows
from gridbench.engine.evaluation.explaining.generation import Separator
from gridbench.engine.study.model import Study

Farm = Literal["solar", "wind"]
FARMS: tuple[Farm, ...] = ("solar", "wind")  # in the order that a `Separator` gives them


def farms_of(study: Study) -> dict[Farm, str]:
    """Return a simulated fleet's first solar farm and its first wind farm, which alternate."""
    return dict(zip(FARMS, (m.id for m in study.meters.values() if m.kind == "generator"), strict=False))


def found_generation(study: Study, series_id: str, arm: Arm, origins: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Return the rows of these origins, and the (2, row) solar and wind output that the arm finds."""
    run = Backtest(study, [0.5]).series(series_id)
    rows = run.batch(origins).rows
    return rows, Separator(run).generation(arm, rows)


@dataclass(frozen=True)
class Recovery:
    """How a found output compares with the true one."""

    energy: float  # found over true
    error: float  # RMS, over the true output's RMS

    @classmethod
    def of(cls, found: np.ndarray, true: np.ndarray) -> Self:
        both = np.isfinite(found + true)
        found, true = found[both].astype(float), true[both].astype(float)
        return cls(
            float(found.sum() / true.sum()), float(np.linalg.norm(found - true) / np.linalg.norm(true))
        )


@dataclass(frozen=True)
class HiddenFarm:
    """A generator's output, scaled to `size` times a substation's capacity and taken from its readings."""

    study: Study
    substation: str
    generator: str
    size: float

    def _output(self, start: int, stop: int) -> np.ndarray:
        farm, host = self.study.series(self.generator), self.study.series(self.substation)
        scale = self.size * host.capacity() / farm.capacity()
        return scale * window(farm.usable, farm.readings.start, start, stop)

    def injected(self) -> Study:
        """Return the study with the farm hidden. The substation's faults are first made gaps."""
        host = self.study.series(self.substation)
        power = host.usable - self._output(host.readings.start, host.readings.stop)
        readings = replace(host.readings, power=power.astype(float))
        return replace(self.study, readings={**self.study.readings, self.substation: readings})

    def recovery(self, arm: Arm, farm: Farm, origins: np.ndarray) -> Recovery:
        """Compare the farm's output with the rise in that part, as the substation may hide some already."""
        rows, before = found_generation(self.study, self.substation, arm, origins)
        _, after = found_generation(self.injected(), self.substation, arm, origins)
        positions = rows.positions()
        true = self._output(positions.min(), positions.max() + 1)[positions - positions.min()]
        return Recovery.of((after - before)[FARMS.index(farm)], true)
