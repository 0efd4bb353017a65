"""A user's own model as an arm. It is handed copies of what was known, one origin at a time."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.covariates import covariate, covariate_names, future_covariates
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.user.identity import model_digest
from gridbench.engine.models.user.interface import History, Request
from gridbench.engine.models.user.loading import call_model
from gridbench.engine.store.folder import UNVERSIONED
from gridbench.engine.weather.source import SOLAR

Version = str | int | float


def _history(view: View) -> History:
    stop = max(view.cutoff, view.start)
    weather = {name: view.observed(name, view.start, stop) for name in view.weather_columns if name != SOLAR}
    times = view.grid.times(view.start, stop).astype("datetime64[us]")
    power = view.power(view.start, stop).astype(np.float64)
    covariates = {name: covariate(name, view, view.start, stop) for name in covariate_names(view)}
    return History(
        view.meter, np.datetime64(view.time, "us"), times, power, weather, view.capacity, covariates
    )


class UserModel(Arm):
    """Runs an object that has `predict` or `predict_quantiles`.

    The object could read anything, so its work is stored only if it, or its table, declares a `version`.
    """

    batched = True
    instance: Any = Field(repr=False, exclude=True)
    name: str
    digest: str  # of its source and its state, so that models which differ never share work
    version: Version | None = None  # from its table
    own_version: Version | None = None  # from its attribute
    refit: Refit = "monthly"
    least_history: Duration = 14 * DAY  # warming up would otherwise hand it a series' first hours

    @staticmethod
    def identify(instance: object, where: str) -> dict[str, object]:
        """Return the fields that come from the object itself."""
        if inspect.isclass(instance) or not (
            hasattr(instance, "predict") or hasattr(instance, "predict_quantiles")
        ):
            raise InputError(
                f"{where}: give an object with a predict or predict_quantiles method, not {instance!r}"
            )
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
            call_model(fitted.fit, _history(view))
        holder[()] = fitted
        return {"fitted": holder}

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        # A copy, so that whatever it notes at a later origin cannot reach an earlier one.
        fitted = copy.deepcopy(self.fitted(view)["fitted"].item())
        method = "predict_quantiles" if self.gives_quantiles else "predict"
        shape = (len(view.levels), batch.leads) if self.gives_quantiles else (batch.leads,)
        expected = {name: batch.weather(name) for name in view.weather_columns if name != SOLAR}
        ahead, answers = future_covariates(batch), []
        for row, origin in enumerate(batch.origins.tolist()):
            request = Request(
                np.datetime64(origin, "us"),
                view.grid.time(batch.positions[row]).astype("datetime64[us]"),
                {name: values[row].copy() for name, values in expected.items()},
                view.levels.copy(),
                {name: values[row].copy() for name, values in ahead.items()},
            )
            history = _history(batch.at(batch.origins[row : row + 1]).view)
            answers.append(np.array(call_model(getattr(fitted, method), history, request), np.float32))
            if answers[-1].shape != shape:
                raise InputError(
                    f"{self.name}.{method} returned shape {answers[-1].shape}, not {shape}; "
                    "predict gives one value for each of request.times, "
                    "and predict_quantiles a row of them for each of request.levels"
                )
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


def users_models(*arms: Arm) -> list[UserModel]:
    """Find users' own models, wherever they lie inside these arms."""
    return [inner for arm in arms for inner in arm.walk() if isinstance(inner, UserModel)]
