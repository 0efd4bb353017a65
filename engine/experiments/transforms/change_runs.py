"""Change the weather runs from one day on, as a provider's new model does."""

from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.core.clock import DAY
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study, WeatherRuns
from gridbench.engine.study.patched_table import PatchedTable


class ChangeRuns(Transform):
    """Changes the weather runs from one day on, as a new product would."""

    since: date | None = None  #: unset, the day of the first origin
    warmer: float = Field(default=0, ge=-10, le=10)  #: K
    brighter: float = Field(default=0, gt=-1, le=1)  #: a share of the irradiance

    def apply(self, study: Study) -> Study:
        day = day_number(self.since) if self.since else int(study_origins(study)[0]) // DAY
        return replace(
            study, weather_runs=PatchedTable(study.weather_runs, partial(self._changed, day * DAY))
        )

    def _changed(self, since: int, site: str, runs: WeatherRuns) -> WeatherRuns:
        later, columns = (runs.run_times >= since).astype(np.float32)[:, None, None], dict(runs.columns)
        if "temperature" in columns:
            columns["temperature"] = columns["temperature"] + self.warmer * later
        if "irradiance" in columns:
            columns["irradiance"] = columns["irradiance"] * (1 + self.brighter * later)
        return replace(runs, columns=columns)
