"""Chooses the arm that can run an object from outside gridbench."""

import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridbench.engine.core.errors import InputError
from gridbench.engine.models.libraries.nixtla import MLForecastModel, StatsForecastModel
from gridbench.engine.models.libraries.regressor import Regressor
from gridbench.engine.models.user.adapter import ForeignModel, UserModel
from gridbench.engine.models.user.fleet import UserFleetModel
from gridbench.engine.models.user.loading import load_model

# Their models read only what they are handed, so a library's version can stand for its models'.
_LIBRARIES = ("sklearn", "statsforecast", "mlforecast", "lightgbm", "xgboost", "catboost")


def foreign_model(
    given: object, options: Any, folder: Path | None, where: str
) -> tuple[type[ForeignModel], dict[str, object]]:
    """Return the class of arm and its fields, for an object or a reference such as "package.module:Name"."""
    libraries: list[str] = []
    instance = (
        _built({"model": given, "options": options}, folder, where, libraries)
        if isinstance(given, str)
        else given
    )
    if _library(type(instance)) == "statsforecast" and hasattr(instance, "models"):
        if len(instance.models) != 1:
            raise InputError(
                f"{where}: an arm has one model, not {len(instance.models)}; make an arm of each"
            )
        (instance,) = instance.models
    fields = ForeignModel.identify(instance)
    if libraries and set(libraries) <= set(_LIBRARIES):
        fields["own_version"] = ", ".join(f"{name} {sys.modules[name].__version__}" for name in libraries)
    return _kind(instance, where), fields


def _built(given: Any, folder: Path | None, where: str, libraries: list[str]) -> Any:
    """Build a table of `model` and `options`. A library's options may hold such tables, or references."""
    if isinstance(given, str) and _is_reference(given):
        given = {"model": given}
    if isinstance(given, list):
        return [_built(each, folder, where, libraries) for each in given]
    if not isinstance(given, Mapping):
        return given
    if not isinstance(given.get("model"), str):  # TOML's keys are text, and mlforecast's lags are numbers
        return {
            int(key) if str(key).isdecimal() else key: _built(value, folder, where, libraries)
            for key, value in given.items()
        }
    reference, options = given["model"], given.get("options", {})
    home = reference.rpartition(":")[0]
    libraries.append(library := home if home.endswith(".py") else home.partition(".")[0])
    if library in _LIBRARIES and isinstance(options, Mapping):
        options = {name: _built(value, folder, where, libraries) for name, value in options.items()}
        if reference.endswith(":MLForecast"):
            options.setdefault("freq", "h")  # which the readings' own replaces
    return load_model(reference, options, folder, where)


def _is_reference(text: str) -> bool:
    """Tell "lightgbm:LGBMRegressor" from an option's own value, such as XGBoost's "reg:squarederror"."""
    home, _, name = text.rpartition(":")
    return bool(home) and name.isidentifier() and ("." in home or name[0].isupper())


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _kind(instance: Any, where: str) -> type[ForeignModel]:
    if not inspect.isclass(instance):
        libraries = set(map(_library, type(instance).__mro__))
        if hasattr(instance, "predict_many") or hasattr(instance, "predict_quantiles_many"):
            return UserFleetModel
        if "mlforecast" in libraries and hasattr(instance, "ts"):
            return MLForecastModel
        if "statsforecast" in libraries and hasattr(instance, "forecast"):
            return StatsForecastModel
        if hasattr(instance, "predict_quantiles") or _takes_a_request(instance):
            return UserModel
        if hasattr(instance, "get_params") and hasattr(instance, "predict"):
            return Regressor
    raise InputError(
        f"{where}: give an object with a predict or predict_quantiles method, or with predict_many or "
        f"predict_quantiles_many, or a model of scikit-learn, statsforecast or mlforecast; not {instance!r}"
    )


def _takes_a_request(instance: Any) -> bool:
    """Tell gridbench's `predict(history, request)` from scikit-learn's `predict(X)`."""
    if not hasattr(instance, "predict") or not hasattr(instance, "get_params"):
        return hasattr(instance, "predict")
    try:
        inspect.signature(instance.predict).bind(None)
    except TypeError:
        return True
    return False
