"""Leave each series out of its pool's fit while it is forecast, as if the pool had never seen it."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Transform

_SMALL_FLEET, _FOLDS = 12, 6


class HoldOut(Transform):
    """Leaves each series out of its pool's fit while it is forecast."""

    arms: Names = Field(min_length=1)
    folds: int | None = Field(default=None, ge=2)  #: unset, one for each series, or 6 with over 12 series

    def settings_for(self, series_id: str, scored: Sequence[str]) -> Mapping[str, object]:
        """Leave out the series' whole fold. A pool for each would cost the square of a large fleet."""
        ids = sorted({series_id, *scored})
        folds = self.folds or (len(ids) if len(ids) <= _SMALL_FLEET else _FOLDS)
        return {"hold_out": ids[ids.index(series_id) % folds :: folds]}
