"""A user's own model as an arm. It is handed copies of what was known, one origin at a time."""

import copy
from collections.abc import Callable, Iterator
from typing import Any
from uuid import uuid4

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import ModelError
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.user.identity import model_digest
from gridbench.engine.models.user.inputs import history_of, requests_of
from gridbench.engine.models.user.loading import call_model, place_of
from gridbench.engine.store.folder import UNVERSIONED

Version = str | int | float


class ForeignModel(Arm):
    """Runs an object from outside gridbench.

    The object could read anything, so its work is stored only if it, or its table, declares a `version`.
    """

    batched = True
    instance: Any = Field(repr=False, exclude=True)
    name: str
    digest: str  # of its source and its state, so that models which differ never share work
    version: Version | None = None  # from its table
    own_version: Version | None = None  # from its attribute, or its library's

    @staticmethod
    def identify(instance: object) -> dict[str, object]:
        """Return the fields that come from the object itself."""
        version = getattr(instance, "version", None)
        return {
            "instance": instance,
            "name": type(instance).__qualname__,
            "digest": model_digest(instance, portable=False) or f"{UNVERSIONED} {uuid4().hex}",
            "own_version": version if isinstance(version, Version) else None,
        }

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """An arm's key is its `repr`, so this mark reaches the key of every arm that is built on this one."""
        yield from super().__repr_args__()
        if self.version is None and self.own_version is None:
            yield "version", UNVERSIONED


class UserModel(ForeignModel):
    """Runs an object that has `predict` or `predict_quantiles`."""

    refit: Refit = "monthly"
    least_history: Duration = 14 * DAY  # warming up would otherwise hand it a series' first hours

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def costly(self) -> bool:
        return True

    @property
    def gives_quantiles(self) -> bool:
        return hasattr(self.instance, "predict_quantiles")

    def fit(self, view: View) -> Fit:
        if np.isfinite(view.power(view.start, view.cutoff)).sum() * view.grid.step < max(
            self.least_history, 1
        ):
            raise TooLittleHistory
        fitted, holder = copy.deepcopy(self.instance), np.empty((), object)
        if hasattr(fitted, "fit"):
            call_model(fitted.fit, history_of(view))
        holder[()] = fitted
        return {"fitted": holder}

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        # A copy, so that whatever it notes at a later origin cannot reach an earlier one.
        fitted = copy.deepcopy(self.fitted(view)["fitted"].item())
        method = fitted.predict_quantiles if self.gives_quantiles else fitted.predict
        shape = (len(view.levels), batch.leads) if self.gives_quantiles else (batch.leads,)
        answers = [
            checked_answer(method, call_model(method, history_of(batch._latest.at(origin)), request), shape)
            for origin, request in zip(batch.origins.tolist(), requests_of(batch), strict=True)
        ]
        if not self.gives_quantiles:
            return batch.forecast(np.array(answers))
        quantiles = np.stack(answers, axis=1)
        return batch.forecast(median_of(quantiles, view.levels), quantiles)

    def declined(self, batch: Batch) -> np.ndarray:
        fitted = [
            self._fit(batch.view.at(self.fit_time(batch.view.at(origin))))
            for origin in batch.origins.tolist()
        ]
        return np.array(list(map(bool, fitted))) & ~np.isfinite(self.forecast(batch).centre).any(axis=1)


def checked_answer(method: Callable[..., Any], answer: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a float32 copy of what a model's method returned, which must have this shape."""
    try:
        values = np.array(answer, np.float32)
        if values.shape == shape:
            return values
        problem = f"shape {values.shape}, not {shape}"
    except (TypeError, ValueError):
        problem = f"a {type(answer).__name__} that is not an array of numbers of shape {shape}"
    raise ModelError(
        f"{getattr(method, '__qualname__', 'the model')} returned {problem}; a request needs a value for "
        f"each of its times, or for quantiles a row of them for each of its levels{place_of(method)}"
    )


def users_models(*arms: Arm) -> list[ForeignModel]:
    """Find users' own models, wherever they lie inside these arms."""
    return [inner for arm in arms for inner in arm.walk() if isinstance(inner, ForeignModel)]
