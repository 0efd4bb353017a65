"""Make each series new in turn, while the rest of the fleet keeps its history."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.experiments.setup.transforming import runs_of
from gridbench.engine.study.model import Study
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.study.series import Readings


def with_history_from(study: Study, series_id: str, time: int) -> Study:
    """Drop one series' readings up to `time`. Its last reading is always kept."""

    def cut(name: str, readings: Readings) -> Readings:
        if name != series_id:
            return readings
        start = int(np.clip(readings.grid.after(time), readings.start, readings.stop - 1))
        start += int(np.isfinite(readings.power[start - readings.start :]).argmax())
        return replace(readings, start=start, power=readings.power[start - readings.start :])

    return replace(study, readings=PatchedTable(study.readings, cut))


class CutHistory(Transform):
    """Leaves each series in turn only `keep` of readings, afresh `every` so often.

    A new episode starts `every` so often, so that it is tried as a new series in every season.
    """

    arms: Names = Field(min_length=1)
    keep: Annotated[Duration, Field(ge=7 * DAY)]
    every: Annotated[Duration, Field(ge=DAY)] = 14 * DAY

    def episodes(self, study: Study, series_id: str, origins: np.ndarray) -> list[tuple[Study, np.ndarray]]:
        back = study.settings.reading_delay + self.keep
        return [
            (with_history_from(study, series_id, episode[0] - back), episode)
            for episode in runs_of(origins, self.every)
        ]
