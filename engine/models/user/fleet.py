"""A user's model of the whole fleet as an arm."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.fleet_arm import FleetArm
from gridbench.engine.backtest.view import View
from gridbench.engine.models.user.adapter import ForeignModel, checked_answer
from gridbench.engine.models.user.inputs import histories_of, history_of, requests_of
from gridbench.engine.models.user.loading import call_model

Attributes = dict[str, Any]


class UserFleetModel(FleetArm, ForeignModel):
    """Runs an object that has `predict_many` or `predict_quantiles_many`.

    The attributes that its `load` sets are shared by every fit, and are never copied or stored.
    """

    @property
    def gives_quantiles(self) -> bool:
        return hasattr(self.instance, "predict_quantiles_many")

    @property
    def learns(self) -> bool:
        return hasattr(self.instance, "fit_fleet")

    def load(self) -> tuple[Attributes, Attributes]:
        """Return the attributes that `load` set, and the others."""
        model = copy.deepcopy(self.instance)
        before = dict(vars(model))
        if hasattr(model, "load"):
            call_model(model.load)
        return _changed(before, model), before

    def fit_fleet(self, loaded: tuple[Attributes, Attributes], views: Sequence[View]) -> Attributes:
        model, (weights, _) = copy.deepcopy(self.instance), loaded
        vars(model).update(weights)
        call_model(model.fit_fleet, [history_of(view, training=True) for view in views])
        return _changed(weights, model)

    def predict_batches(
        self, loaded: tuple[Attributes, Attributes], fit: Attributes | None, batches: Sequence[Batch]
    ) -> np.ndarray:
        model, (weights, others) = copy.copy(self.instance), loaded
        vars(model).update(others | weights | (fit or {}))
        histories = [
            history
            for batch in batches
            for part in Arm._parts(self, batch)
            for history in histories_of(part, part.view.at(self.fit_time(part.view)).capacity)
        ]
        requests = [request for batch in batches for request in requests_of(batch)]
        method = model.predict_quantiles_many if self.gives_quantiles else model.predict_many
        answers = call_model(method, histories, requests)
        levels = (len(requests[0].levels),) * self.gives_quantiles
        shape = len(requests), *levels, len(requests[0].times)
        return checked_answer(method, answers, shape).reshape(len(requests), -1, shape[-1])


def _changed(before: Attributes, model: object) -> Attributes:
    return {
        name: value for name, value in vars(model).items() if name not in before or value is not before[name]
    }
