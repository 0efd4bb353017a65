"""Take injected faults out again, for arms that are controls."""

from pydantic import Field

from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.network.injection import without_faults
from gridbench.engine.study.model import Study


class Restore(Transform):
    """Shows these arms the study without its injected faults."""

    arms: Names = Field(min_length=1)

    def apply(self, study: Study) -> Study:
        return without_faults(study)
