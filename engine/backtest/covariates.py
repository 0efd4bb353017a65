"""A series' covariates as a model may know them."""

import numpy as np

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.view import View


def covariate_names(view: View, known_ahead: bool | None = None) -> list[str]:
    """Return the series' covariates: those that are known ahead, those that are not, or by default all."""
    columns = view._fleet.covariates(view.meter.id)
    return [name for name, column in columns.items() if known_ahead in (None, column.known_ahead)]


def covariate(name: str, view: View, start: int, stop: int) -> np.ndarray:
    """Return (position,) values. They are NaN from the view's cutoff, unless they are known ahead."""
    column = view._fleet.covariates(view.meter.id)[name]
    values = column.on_grid(view.grid, start, stop)
    known = view.grid.after(view.time) + view.leads if column.known_ahead else view.cutoff
    values[max(known - start, 0) :] = np.nan
    return values


def future_covariates(batch: Batch) -> dict[str, np.ndarray]:
    """Return (origin, lead) for each covariate that is known ahead."""
    return {
        name: batch.spread(covariate(name, batch._latest, batch.start, batch.stop))
        for name in covariate_names(batch.view, known_ahead=True)
    }
