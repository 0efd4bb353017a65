"""Make the feeds of readings or weather late, or stop them, to see how an arm copes."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.evaluation.variants import Episode
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.experiments.setup.periods import with_settings
from gridbench.engine.experiments.setup.transforming import runs_of
from gridbench.engine.experiments.synthetic.overwriting import Input, with_future_removed
from gridbench.engine.study.model import Study

Feed = Literal["fresh", "late", "absent"]


class Degrade(Transform):
    """Makes the readings or the weather late, or stops them.

    A late feed has always been late, so arms have learned with it. An absent one stops without warning.

    It stops `late_by` before the first origin of each episode, and a new episode starts `every` so often.
    """

    arms: Names = Field(min_length=1)
    readings: Feed = "fresh"
    weather: Feed = "fresh"
    late_by: Annotated[Duration, Field(gt=0, le=28 * DAY)] = DAY
    every: Annotated[Duration, Field(ge=DAY)] = 28 * DAY
    fleet_wide: ClassVar[bool] = True

    def apply(self, study: Study) -> Study:
        late = ["reading_delay"] * (self.readings == "late")
        late += ["weather_delay", "run_delay"] * (self.weather == "late")
        return with_settings(study, **{name: getattr(study.settings, name) + self.late_by for name in late})

    def episodes(self, study: Study, series_id: str, origins: np.ndarray) -> list[Episode]:
        stopped: list[Input] = ["power"] if self.readings == "absent" else []
        if self.weather == "absent":
            stopped += ["weather", "weather_forecasts"]
        if not stopped:
            return [(study, origins)]
        return [
            (with_future_removed(study, int(episode[0]) - self.late_by, stopped), episode)
            for episode in runs_of(origins, self.every)
        ]
