"""A user's own model as an arm. It is handed copies of what was known, one origin at a time."""

import ast
import copy
import importlib
import inspect
import pickle
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

import numpy as np
from pydantic import Field
from xxhash import xxh3_128_hexdigest

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.study.series import Meter
from gridbench.engine.weather.source import SOLAR


@dataclass(frozen=True)
class History:
    """One series up to `now`. Arrays are (period,), regular, in the series' own unit, NaN where unknown."""

    series: Meter
    now: np.datetime64
    times: np.ndarray  # period ends, UTC
    power: np.ndarray
    weather: Mapping[str, np.ndarray]  # as observed
    capacity: float


@dataclass(frozen=True)
class Request:
    """The periods to forecast from one origin."""

    origin: np.datetime64
    times: np.ndarray
    weather: Mapping[str, np.ndarray]  # the ensemble mean
    levels: np.ndarray


class PointModel(Protocol):
    """`fit` is optional, and is called on a fresh copy at each refit. The bands stage adds the quantiles."""

    def fit(self, history: History) -> object: ...

    def predict(self, history: History, request: Request) -> np.ndarray:
        """(period,)."""


class QuantileModel(Protocol):
    def fit(self, history: History) -> object: ...

    def predict_quantiles(self, history: History, request: Request) -> np.ndarray:
        """(level, period)."""


def _history(view: View) -> History:
    stop = max(view.cutoff, view.start)
    weather = {name: view.observed(name, view.start, stop) for name in view.weather_columns if name != SOLAR}
    times = view.grid.times(view.start, stop).astype("datetime64[us]")
    power = view.power(view.start, stop).astype(np.float64)
    return History(view.meter, np.datetime64(view.time, "us"), times, power, weather, view.capacity)


def _sources_used(kind: type) -> list[Path]:
    """The user's own modules that a class's module imports, however indirectly; not installed ones."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    waiting, found = [base.__module__ for base in kind.__mro__], dict[str, Path]()
    while waiting:
        name = waiting.pop()
        facts = getattr(sys.modules.get(name), "__dict__", {})
        file = facts.get("__file__")
        if name in found or not file or file.startswith(installed) or name.startswith("gridbench."):
            continue
        found[name] = Path(file)
        if file.endswith(".py"):
            # From the source, since `from settings import RATE` leaves no trace among the module's values.
            for node in ast.walk(ast.parse(found[name].read_bytes())):
                if isinstance(node, ast.Import):
                    waiting += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    with suppress(ImportError):
                        home = resolve_name("." * node.level + (node.module or ""), facts["__package__"])
                        waiting += [home, *(f"{home}.{alias.name}" for alias in node.names)]
    return sorted(found.values())


class UserModel(Arm):
    batched = True
    instance: Any = Field(repr=False, exclude=True)
    name: str
    digest: str  # of its source and its state, so that an edited model is a new arm
    imports: str  # a digest of its own modules; apart, since experiments' records hold the one above
    refit: Refit = "monthly"
    least_history: Duration = 14 * DAY  # warming up would otherwise hand it a series' first hours

    @staticmethod
    def identify(instance: object, where: str) -> dict[str, object]:
        """The fields that an instance fixes."""
        kind = type(instance)
        if inspect.isclass(instance) or not (
            hasattr(instance, "predict") or hasattr(instance, "predict_quantiles")
        ):
            raise InputError(
                f"{where}: give an object with a predict or predict_quantiles method, not {instance!r}"
            )
        contents = imported = uuid4().bytes  # a model that cannot be read is never taken for an earlier one
        with suppress(OSError, TypeError, AttributeError, SyntaxError, pickle.PicklingError):
            files = [inspect.getfile(base) for base in kind.__mro__ if base.__module__ != "builtins"]
            contents = b"".join(Path(file).read_bytes() for file in files) + pickle.dumps(instance)
            imported = b"".join(map(Path.read_bytes, _sources_used(kind)))
        digests = {"digest": xxh3_128_hexdigest(contents), "imports": xxh3_128_hexdigest(imported)}
        return {"instance": instance, "name": kind.__qualname__, **digests}

    @property
    def schedule(self) -> Refit:
        return self.refit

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
            fitted.fit(_history(view))
        holder[()] = fitted
        return {"fitted": holder}

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        # A copy, so that whatever it notes at a later origin cannot reach an earlier one.
        fitted = copy.deepcopy(self.fitted(view)["fitted"].item())
        method = "predict_quantiles" if self.gives_quantiles else "predict"
        shape = (len(view.levels), batch.leads) if self.gives_quantiles else (batch.leads,)
        expected = {name: batch.weather(name) for name in view.weather_columns if name != SOLAR}
        answers = []
        for row, origin in enumerate(batch.origins.tolist()):
            request = Request(
                np.datetime64(origin, "us"),
                view.grid.time(batch.positions[row]).astype("datetime64[us]"),
                {name: values[row].copy() for name, values in expected.items()},
                view.levels.copy(),
            )
            history = _history(batch.at(batch.origins[row : row + 1]).view)
            answers.append(np.array(getattr(fitted, method)(history, request), np.float32))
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


def load_model(reference: str, options: Mapping[str, object], folder: Path | None, where: str) -> object:
    """Build the class that "models.py:Name" (beside the settings) or "package.module:Name" names."""
    home, _, name = reference.rpartition(":")
    try:
        if home.endswith(".py"):
            path = ((folder or Path()) / home).resolve()
            source = path.read_bytes()
            module_name = f"gridbench_model_{xxh3_128_hexdigest(bytes(path) + source)}"
            if module_name not in sys.modules:
                spec = spec_from_file_location(module_name, path)
                assert spec is not None
                sys.modules[module_name] = module = module_from_spec(spec)
                try:
                    # Run directly: the import system would write bytecode into the study.
                    exec(compile(source, path, "exec"), module.__dict__)
                except BaseException:
                    del sys.modules[module_name]
                    raise
            module = sys.modules[module_name]
        else:
            module = importlib.import_module(home)
        return getattr(module, name)(**options)
    except Exception as error:
        raise InputError(
            f"{where}: cannot load {reference!r}: {type(error).__name__}: {error}; "
            "check the file, the class and its options"
        ) from error


def users_models(*arms: Arm) -> list[UserModel]:
    """Find users' own models, wherever they lie inside these arms."""
    return [inner for arm in arms for inner in arm.walk() if isinstance(inner, UserModel)]
