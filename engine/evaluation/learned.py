"""Which fit the report describes for a series."""

from collections.abc import Mapping

import numpy as np

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.models.gam.curves import LearnedCurves
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.scoring.results import Learned
from gridbench.engine.stages.fold import as_fitted


def learned_by(arms: Mapping[str, Arm], run: SeriesRun, origins: np.ndarray) -> tuple[Learned, ...]:
    """Describe the fit at the last origin of the first pooled GAM among the arms, or else the first GAM."""
    models = [(name, model) for name in sorted(arms) for model in arms[name].walk() if isinstance(model, GAM)]
    origins = origins[run.data.can_forecast(origins)]
    if not models or not len(origins):
        return ()
    name, model = min(models, key=lambda pair: not getattr(pair[1], "penalties", None))
    view, meter = run.view(origins[-1]), run.series.meter
    try:
        curves = LearnedCurves(model=model).fitted(as_fitted(view))
    except TooLittleHistory:
        return ()
    return (Learned(meter.id, name, meter.unit, meter.kind == "generator", curves),)
