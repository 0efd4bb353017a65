"""How an arm's forecast responds to each member of the weather ensemble."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.core.rows import Rows
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes


@dataclass(frozen=True)
class MemberResponses:
    """The change that each member's weather makes to each row's forecast."""

    attributes: RowAttributes  # of the rows, for slices to choose among them
    points: np.ndarray  # (member, row)

    @classmethod
    def of(cls, run: SeriesRun, arm: Arm, origins: np.ndarray, vary: tuple[str, ...]) -> Self | None:
        """Measure them at the origins whose rows all lie within the readings. None if the arm has none."""
        readings = run.series.readings
        first = run.grid.after(origins)
        inside = run.data.can_forecast(origins) & (first + run.leads <= readings.stop)
        found = (
            arm.responses(run.batch(origins[inside]), vary)
            if inside.any() and run.data.weather.member_count > 1
            else None
        )
        if found is None:
            return None
        rows = Rows(origins[inside], first[inside], np.full(inside.sum(), run.leads))
        attributes = RowAttributes(
            PeriodAttributes(run.series, run.data.settings, tuple(run.data.events), run.expected), rows
        )
        return cls(attributes, np.nan_to_num(found.reshape(len(found), -1)) * (100 / run.series.capacity()))
