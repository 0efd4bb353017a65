"""Which fit the report describes for a series."""

from collections.abc import Mapping

import numpy as np

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.models.gam.curves import Curves, gams_in
from gridbench.engine.scoring.results import Learned
from gridbench.engine.stages.fold import as_fitted


def learned_by(arms: Mapping[str, Arm], run: SeriesRun, origins: np.ndarray) -> tuple[Learned, ...]:
    """At the last origin, by the first arm that pools, or else the first that holds a convex model at all."""
    models = [(name, model) for name in sorted(arms) for model in gams_in(arms[name])]
    origins = origins[run.servable(origins)]
    if not models or not len(origins):
        return ()
    name, model = min(models, key=lambda pair: not getattr(pair[1], "penalties", None))
    view, meter = run.view(origins[-1]), run.series.meter
    try:
        curves = (as_fitted(view) if meter.unit == "MVA" else view).fit(Curves(model=model))
    except TooLittleHistory:
        return ()
    return (Learned(meter.id, name, meter.unit, meter.kind == "generator", curves),)
