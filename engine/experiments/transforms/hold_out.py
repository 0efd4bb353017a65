"""Leave each series out of its pool's fit while it is forecast, as if the pool had never seen it."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Transform


class HoldOut(Transform):
    """Leaves each series out of its pool's fit while it is forecast."""

    arms: Names = Field(min_length=1)
    folds: int = Field(default=12, ge=2)  #: with more series than this, several are left out together

    def settings_for(self, series_id: str, scored: Sequence[str]) -> Mapping[str, object]:
        """A pool for each series would make the work grow with the square of the fleet."""
        ids = sorted({series_id, *scored})
        return {"hold_out": ids[ids.index(series_id) % self.folds :: self.folds]}
