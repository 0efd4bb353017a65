"""Corrects a forecast for the days being sunnier or duller than those that its lags were read in."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration

_USUAL_DAYS = 7
_FULL_SUN = 1000  # W/m²
_CAUTION = 1.0  # the squared anomalies of imagined rows that show no effect: about two summer days' worth
_LARGEST_ERROR = 5  # mean errors, which bounds one reading's influence


class SolarOffset(Stage):
    """Adds a multiple of the sunshine anomaly, learned each month from the source's earlier errors."""

    batched = True
    window: Annotated[Duration, Field(gt=0)] = 365 * DAY

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        past = track_record(view, _centre_and_anomaly, self.source, view.time - self.window)
        errors, anomaly = (past.actual - past.values[0]).astype(float), past.values[1].astype(float)
        largest = _LARGEST_ERROR * np.abs(errors).sum() / max(len(errors), 1)
        slope = np.sum(errors.clip(-largest, largest) * anomaly) / (np.sum(anomaly**2) + _CAUTION)
        return {"slope": np.array(slope, np.float32)}

    def predict(self, batch: Batch) -> Forecast:
        offset = self.fitted(batch.view)["slope"] * _centre_and_anomaly(batch, self.source)[1]
        return self.source.forecast(batch).shifted(offset)


@cached
def _centre_and_anomaly(batch: Batch, source: Arm) -> np.ndarray:
    """Return (2, origin, lead). The anomaly is the forecast irradiance less the last days' at that time."""
    anomaly = np.zeros(batch.shape, np.float32)
    if "irradiance" in batch.view.weather_columns:
        past = batch.history(lambda view, start, stop: view.nowcast("irradiance", start, stop))
        anomaly = np.nan_to_num(batch.weather("irradiance") - past.same_time_of_day(_USUAL_DAYS)) / _FULL_SUN
    return np.array([source.forecast(batch).centre, anomaly], np.float32)
