"""Builds arms from their names and from `[arms]` tables.

A table names a model, or an arm to start from, and overrides its keys. A key that is a stage's name adds that
stage (`true`, or its settings) or removes it (`false`). Stages always run in the order of `STAGES`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import parse, suggest
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.settings import Config

Recipe = dict[str, Any]

_FILE = "<file>"
# Classes are named, not imported, so that scoring files alone never loads a model.
_MODELS = {
    "manual_heuristic": "models.baselines.ManualHeuristic",
    "climatology": "models.baselines.Climatology",
    "persistence": "models.baselines.Persistence",
    "seasonal_naive": "models.baselines.SeasonalNaive",
    "gam": "models.gam.model.GAM",
    "gam_pooled": "models.gam.pooled.PooledGAM",
    "gam_hint": "network.closure.hint.HintedGAM",
    "bottom_up": "network.bottom_up.BottomUp",
    "boosted": "models.boosted.model.Boosted",
    "blend": "models.blend.Blend",
    "best_of": "models.best_of.BestOf",
    "neural": "models.neural.model.Neural",
    "physics": "models.neural.physics.Physics",
    "chronos": "models.libraries.chronos.Chronos",
    _FILE: "models.from_file.FromFile",
}
_LEARN_QUANTILES = ("boosted", "neural")  # they may skip the bands stage, but must still widen when stale


@dataclass(frozen=True)
class _StageKind:
    home: str  # the class, by its path under the engine
    shorthand: str | None = None  # the setting that a bare value gives
    needs_quantiles: bool = False


STAGES = {
    "filter": _StageKind("stages.corrections.KalmanFilter"),
    "profile": _StageKind("stages.corrections.ErrorProfile", "share"),
    "correction": _StageKind("stages.corrections.MeanCorrection", "window"),
    "solar_offset": _StageKind("stages.solar_offset.SolarOffset", "window"),
    "stack": _StageKind("stages.stack.Stack", "window"),
    "bands": _StageKind("stages.bands.Bands", "window"),
    "newcomer": _StageKind("stages.cold_start.ColdStart", "until"),
    "mixture": _StageKind("stages.mixture.Mixture"),
    "members": _StageKind("stages.members.Members", "vary", needs_quantiles=True),
    "spread": _StageKind("stages.bands.Spread", "factor", needs_quantiles=True),
    "switching": _StageKind("network.switching.stage.SwitchingCorrection", "labels"),
    "fold": _StageKind("stages.fold.Fold"),
    "reconcile": _StageKind("stages.reconcile.Reconcile", needs_quantiles=True),
    "limits": _StageKind("models.limits.Limits"),
}

_CENTRE_ONLY = {"bands": False, "fold": False, "limits": False}
_AS_METERED = {"fold": True, "limits": True}
_FILTERED = {"model": "gam_kalman", **_CENTRE_ONLY}
BLEND_PARTS: dict[str, Recipe] = {
    "gam_kalman": _FILTERED,
    "boosted": {"model": "boosted", **_CENTRE_ONLY},
}
# The stack weighs the parts, so the blend need not learn to.
BLEND_STAGES = {"learn": False, "stack": True, "newcomer": True, "mixture": True}
_BUILT_IN: dict[str, Recipe] = {
    "manual_heuristic": {"model": "manual_heuristic"},
    "climatology": {"model": "climatology"},
    "persistence": {"model": "persistence"},
    "seasonal_naive": {"model": "seasonal_naive"},
    "gam": {"model": "gam", **_AS_METERED},
    "gam_kalman": {"model": "gam", "filter": True, "profile": True, **_AS_METERED},
    "gam_members": {"model": "gam", "filter": True, "profile": True, "members": True, **_AS_METERED},
    "gam_pooled": {"model": "gam_pooled", "filter": True, "profile": True, **_AS_METERED},
    "gam_hint": {"model": "gam_hint", **_AS_METERED},
    "bottom_up": {"model": "bottom_up", "base": _FILTERED, **_AS_METERED},
    "neural": {"model": "neural", "limits": True},
    "physics": {"model": "physics", "filter": True, "profile": True, **_AS_METERED},
    "boosted": {"model": "boosted", "limits": True},
    "boosted_published": {
        "model": "boosted",
        "quantiles": "per_level",
        "inputs": "published",
        "leads": "all",
        "train_on": "runs",
        "refit": "weekly",
        "half_life": "182.5d",
        "rounds": 150,
        "rate": 0.15,
        "leaves": 64,
        "fewest_rows": 20,
        "row_share": 0.8,
        "column_share": 1.0,
        "bins": 255,
        "spread": 1.15,
        "limits": True,
    },
    "best_of": {"model": "best_of", "of": ["blend", "gam_kalman", "boosted", "climatology"]},
    "blend": {"model": "blend", "of": list(BLEND_PARTS.values()), **BLEND_STAGES, **_AS_METERED},
    "chronos": {"model": "chronos"},
    # The two can differ widely at a series, so the weights are freer than usual. Their errors partly cancel,
    # which the mean of their quantiles does not allow for.
    "blend_chronos": {
        "model": "blend",
        "of": ["blend", "chronos"],
        "caution": 0.01,
        "spread": 0.93,
        "limits": True,
    },
}
BUILT_IN_ARMS = tuple(_BUILT_IN)
STANDARD_ARMS = ("manual_heuristic", "climatology", "gam", "gam_kalman", "gam_members", "boosted", "blend")


def _class(home: str) -> type[Arm]:
    module, name = home.rsplit(".", 1)
    kind: type[Arm] = getattr(import_module(f"gridbench.engine.{module}"), name)
    return kind


@dataclass(frozen=True)
class _Resolver:
    tables: Mapping[str, Any]
    folder: Path | None
    source: str
    files: Mapping[str, ForecastFile]

    def _mistake(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.source}: {key}: {problem}")

    def _refuse_ambiguous(self, table: Recipe, key: str) -> None:
        parts = table["of"] if isinstance(table.get("of"), list | tuple) else ()
        for name in (table.get("model"), table.get("base"), *parts):
            if isinstance(name, str) and name in self.files and name in _BUILT_IN:
                raise self._mistake(
                    key,
                    f"{name!r} is both a built-in arm and {self.files[name].source}; rename the file",
                )

    def recipe(self, given: object, key: str, trail: tuple[str, ...]) -> tuple[Recipe, tuple[str, ...]]:
        """Merge an arm's keys with those of all that it starts from. `trail` lists the tables visited."""
        if isinstance(given, str):
            if given in self.tables and given not in trail:
                table = self.tables[given]
                if not isinstance(table, dict):
                    raise self._mistake(
                        f"arms.{given}", f'write a table, like [arms.{given}] with model = "gam"'
                    )
                self._refuse_ambiguous(table, f"arms.{given}")
                own = {"model": given} if given in _BUILT_IN else {}
                return self.recipe(own | table, f"arms.{given}", (*trail, given))
            if given in _BUILT_IN:
                return _BUILT_IN[given], trail
            if given in self.files:
                levels = self.files[given].levels
                return {
                    "model": _FILE,
                    "file": given,
                    "point": levels is not None and len(levels) == 1,
                }, trail
            if ":" in given:
                return {"model": given}, trail
            if given in trail:
                problem = "it is made from itself" if len(trail) > 1 else "it needs a model other than itself"
                raise self._mistake(key, f"{given!r}: {problem}; set model to one of {', '.join(_BUILT_IN)}")
            raise self._mistake(
                key, f"no arm is called {given!r}; {suggest(given, [*self.tables, *self.files, *_BUILT_IN])}"
            )
        if not isinstance(given, dict):
            return {"model": given}, trail
        if "model" not in given:
            raise self._mistake(key, f"model is missing; choose from {', '.join(_BUILT_IN)}")
        start, trail = self.recipe(given["model"], f"{key}.model", trail)
        merged = start | {name: value for name, value in given.items() if name != "model"}
        if "of" in given and start.get("of") is _BUILT_IN["blend"]["of"]:
            # A blend of the user's arms holds those alone.
            merged = {
                name: value for name, value in merged.items() if name in given or name not in BLEND_STAGES
            }
        for stage in STAGES:
            if isinstance(start.get(stage), dict) and isinstance(given.get(stage), dict):
                merged[stage] = start[stage] | given[stage]
        return merged, trail

    def arm(self, given: object, key: str, trail: tuple[str, ...] = (), scored: bool = True) -> Arm:
        """Build an arm. One that is `scored` must end with quantiles; one that feeds another need not."""
        if isinstance(given, Arm):
            return given
        recipe, trail = self.recipe(given, key, trail)
        fields = dict(recipe)
        model = fields.pop("model")
        if isinstance(model, str) and model in _MODELS:
            kind = _class(_MODELS[model])
            if hasattr(kind, "locate"):
                fields |= kind.locate(fields, self.folder)
        else:
            from gridbench.engine.models.kinds import foreign_model

            kind, own = foreign_model(
                model, fields.pop("options", {}), self.folder, f"{self.source}: {key}.model"
            )
            fields |= own
        stages = {
            name: fields.pop(name) for name in STAGES if name in fields and name not in kind.model_fields
        }
        if fields.get("children") is True:
            fields["children"] = _FILTERED
        for name in ("base", "children"):
            if fields.get(name) is False:
                del fields[name]
            elif name in fields:
                fields[name] = self.arm(fields[name], f"{key}.{name}", trail, scored=False)
        if isinstance(fields.get("of"), list | tuple):
            fields["of"] = [
                self.arm(part, f"{key}.of[{at + 1}]", trail, scored=False)
                for at, part in enumerate(fields["of"])
            ]
        for name in fields.keys() - kind.model_fields.keys():
            raise self._mistake(key, f"unknown key {name!r}; {suggest(name, [*kind.model_fields, *STAGES])}")
        arm = parse(kind, fields, self.source, key)
        if model in _LEARN_QUANTILES and arm.gives_quantiles and not stages.get("bands"):
            arm = parse(_class("stages.staleness.StaleWidening"), {"source": arm}, self.source, key)
        for name, stage in STAGES.items():
            settings = stages.get(name, name == "bands" and not arm.gives_quantiles)
            if settings is False:
                continue
            if not isinstance(settings, dict):
                if settings is not True and stage.shorthand is None:
                    raise self._mistake(
                        f"{key}.{name}", "write true, false, or a table of the stage's settings"
                    )
                settings = {} if settings is True else {stage.shorthand: settings}
            if name == "bands":
                settings = getattr(kind, "usual_bands", {}) | settings
            if stage.needs_quantiles and not arm.gives_quantiles:
                raise self._mistake(f"{key}.{name}", "this stage needs quantiles; remove bands = false")
            arm = parse(_class(stage.home), settings | {"source": arm}, self.source, f"{key}.{name}")
        if scored and not arm.gives_quantiles:
            raise self._mistake(f"{key}.bands", "an arm that is scored needs quantiles; remove bands = false")
        return arm


def resolve_arms(
    config: Config,
    names: Iterable[str],
    folder: Path | None = None,
    source: str = "gridbench.toml",
    files: Mapping[str, ForecastFile] | None = None,
) -> dict[str, Arm]:
    """Build arms by name. Each is a table under `[arms]` or a built-in arm. Models' files are in `folder`."""
    resolver = _Resolver(config.arms, folder, source, files or {})
    return {name: resolver.arm(name, f"arms.{name}") for name in names}


def as_arm(
    given: object,
    config: Config | None = None,
    folder: Path | None = None,
    files: Mapping[str, ForecastFile] | None = None,
) -> Arm:
    """Build an arm from a name, a user's model, or a dictionary like an `[arms]` table."""
    return _Resolver(config.arms if config else {}, folder, "arms", files or {}).arm(given, "arm")
