"""A file of forecasts as a model, so that stages can refine it and blends can hold it."""

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.core.rows import Forecast


class FromFile(Arm):
    """Gives each period the latest forecast that the file had issued by the origin."""

    batched = True
    file: str  # the name of its arm
    point: bool  # whether it has only one level

    @property
    def gives_quantiles(self) -> bool:
        return not self.point

    @property
    def files(self) -> tuple[str, ...]:
        return (self.file,)

    @property
    def quantile_files(self) -> tuple[str, ...]:
        return () if self.point else self.files

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        levels = np.append([] if self.point else view.levels, 0.5)
        found = view._fleet.file(self.file, view.meter.id).latest(batch, levels)
        return batch.forecast(found[-1], None if self.point else found[:-1])
