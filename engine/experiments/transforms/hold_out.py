"""Leave each series out of its pool's fit while it is forecast, as if the pool had never seen it."""

from collections.abc import Mapping

from pydantic import Field

from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Transform


class HoldOut(Transform):
    """Leaves each series out of its pool's fit while it is forecast."""

    arms: Names = Field(min_length=1)

    def settings_for(self, series_id: str) -> Mapping[str, object]:
        return {"hold_out": [series_id]}
