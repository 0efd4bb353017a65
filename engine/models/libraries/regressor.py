"""Any scikit-learn regressor, trained for each series on the boosted model's inputs."""

from typing import Any

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.pickled_fits import pickled_fit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.boosted.training_rows import ANCHOR, FeatureSettings
from gridbench.engine.models.user.adapter import ForeignModel


class Regressor(ForeignModel, FeatureSettings):
    """Inputs are standardised, and a missing one takes its mean, so that every kind of regressor works."""

    refit: Refit = "monthly"
    rows: int = Field(default=12_000, ge=100)

    @property
    def schedule(self) -> Refit:
        return self.refit

    @cached
    def _fit(self, view: View) -> Fit | None:
        key = self.key + view._edition.key
        return pickled_fit(view, key, view.meter.id, lambda: self._train(view))

    def _train(self, view: View) -> dict[str, Any] | None:
        from sklearn.base import clone
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.utils.validation import has_fit_parameter

        try:
            rows = self.training_rows(view, self.rows)
        except TooLittleHistory:
            return None
        model = clone(self.instance)
        unseeded = [name for name, value in model.get_params().items() if value is None]
        model.set_params(**{name: self.seed for name in unseeded if name.endswith("random_state")})
        steps = [
            ("fill", SimpleImputer(keep_empty_features=True)),
            ("scale", StandardScaler()),
            ("model", model),
        ]
        weights = {"model__sample_weight": rows.weights} if has_fit_parameter(model, "sample_weight") else {}
        fitted = Pipeline(steps).fit(rows.inputs.values.T.astype(np.float64), rows.target, **weights)
        # An input that has hardly varied yet can take a huge weight, so none may leave the range of the fit.
        seen = [bound.reduce(rows.inputs.values, axis=1)[:, None, None] for bound in (np.fmin, np.fmax)]
        return {"names": list(rows.inputs.names), "model": fitted, "range": seen}

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        fit: Any = self.fitted(view)
        fitted_at, (powers, others) = view.at(self.fit_time(view)), self.lagged_features(batch)
        inputs = self.table(fitted_at, powers, others, self.forecast_weather(batch)).aligned(fit["names"])
        inputs = inputs.clip(*fit["range"])
        shares = (
            fit["model"].predict(inputs.reshape(len(inputs), -1).T.astype(np.float64)).reshape(batch.shape)
        )
        return batch.forecast((shares * fitted_at.capacity + powers.get(ANCHOR, 0)).astype(np.float32))
