"""The three kinds of part that a plan can use. A new one is a module of its package, and no more."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Names, Settings, parse, suggest
from gridbench.engine.experiments.outcome import AnalysisResult, GateResult

if TYPE_CHECKING:
    from gridbench.engine.experiments.trial import Trial
    from gridbench.engine.scoring.results import Results
    from gridbench.engine.study.model import Study


class Part(Settings):
    """Its fields are the keys of its table in the plan."""

    kind: str
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.kind

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        """By key, the arms that it names. They are checked before anything is computed."""
        return {}

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        """By key, the slices that it reads from the results. They are checked, and scored."""
        return {}

    def mistakes(self, trial: Trial) -> list[str]:
        """Anything else that is wrong with it, each as "key: problem; remedy". It must compute nothing."""
        return []


class Gate(Part):
    """A check of the method. If a required one does not pass, the verdict is inconclusive."""

    required: bool = True
    invalidates: ClassVar[bool] = False  # its failure makes the verdict invalid, required or not

    def check(self, trial: Trial, results: Results | None) -> GateResult:
        """`results` are the scored period's, where the plan has arms to score."""
        raise NotImplementedError

    def result(
        self, passed: bool | None, detail: str, rows: list[dict[str, Any]] | None = None
    ) -> GateResult:
        table = pl.DataFrame(rows, infer_schema_length=None)
        return GateResult(self.label, self.kind, self.required, passed, detail, table)


class Analysis(Part):
    """A question that is not a contrast of scores."""

    def value_names(self) -> tuple[str, ...]:
        """The figures that it gives, for predictions to name."""
        return ()

    def run(self, trial: Trial, results: Results | None) -> AnalysisResult:
        raise NotImplementedError


class Transform(Part):
    """A change to the study. With `arms`, only they see it; the rest and scoring see the study as it was."""

    arms: Names = ()
    score_against: Literal["changed", "original"] = "changed"  # the readings, when every arm sees the change
    in_turn: ClassVar[bool] = False  # it overrides `for_series`

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def apply(self, study: Study) -> Study:
        """Called before the plan is checked, so it should be cheap: change tables as they are read."""
        return study

    def for_series(self, study: Study, series_id: str) -> Study:
        """The study as an arm sees it while forecasting one series."""
        return study

    def episodes(self, study: Study, series_id: str, origins: np.ndarray) -> list[tuple[Study, np.ndarray]]:
        """Split the origins into episodes, each with a study that differs in that series alone."""
        return [(study, origins)]

    def settings_for(self, series_id: str) -> Mapping[str, object]:
        """Settings that its arms take while they forecast one series."""
        return {}


def read_part(package: str, table: object, source: str, key: str) -> Part:
    """The part that a table's `kind` names: `noise_floor` is `NoiseFloor`, in `package`/noise_floor.py."""
    home = import_module(f"{__package__}.{package}")
    kinds = [module.name for module in iter_modules(home.__path__)]
    kind = table.get("kind") if isinstance(table, dict) else None
    if not isinstance(kind, str) or kind not in kinds:
        problem = "missing" if kind is None else f"unknown kind {kind!r}"
        raise InputError(f"{source}: {key}.kind: {problem}; {suggest(str(kind), kinds)}")
    module = import_module(f"{home.__name__}.{kind}")
    return parse(getattr(module, kind.title().replace("_", "")), table, source, key)
