"""Put faults of known size into the study."""

from dataclasses import replace
from typing import Literal

from gridbench.engine.experiments.parts import Transform
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.network.injection import inject
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Kind


class Inject(Transform, FaultSettings):
    """Injects transfers and meter faults, at rates for each series and year.

    By default, forecasts are scored against the readings without the faults.
    """

    score_against: Literal["changed", "original"] = "original"
    kinds: tuple[Kind, ...] | None = None  #: a series of no declared kind always passes
    log: bool = True  #: add the transfers to the study's events

    def apply(self, study: Study) -> Study:
        settings = {name: getattr(self, name) for name in FaultSettings.model_fields}
        if self.kinds is not None:
            kinds = {name: meter.kind for name, meter in study.meters.items()}
            settings["series"] = tuple(n for n in self.series or kinds if kinds.get(n) in (None, *self.kinds))
            if not settings["series"]:
                return study
        injection = inject(study, FaultSettings.model_construct(**settings))
        return replace(injection.study, events=(*study.events, *(injection.events if self.log else ())))
