"""The base classes of a plan's gates, analyses and transforms.

To add a kind, write one module in `gates/`, `analyses/` or `transforms/`. `read_part` finds it by its name.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, ClassVar

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Settings, parse, suggest
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.transforming import StudyTransform
from gridbench.engine.scoring.results import Results


@dataclass(frozen=True)
class GateResult:
    """Whether a gate passed, and the figures that show why."""

    name: str
    kind: str
    required: bool
    passed: bool | None  # None when it could not be run
    detail: str
    table: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def status(self) -> str:
        return {True: "passed", False: "failed", None: "not run"}[self.passed]


@dataclass(frozen=True)
class Plot:
    """How to draw an analysis' figures: a point for each row of `table`, with any interval through it."""

    title: str
    table: pl.DataFrame
    names: tuple[str, ...]  # the columns that name a row
    value: str  # the column to draw
    axis: str  # what that is, with its unit
    interval: tuple[str, str] | None = None  # the columns of its limits
    line: tuple[str, float] | None = None  # a named value to compare with


@dataclass(frozen=True)
class AnalysisResult:
    """What an analysis found."""

    name: str
    summary: str
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # by title
    values: Mapping[str, float] = field(default_factory=dict)  # figures that predictions can name
    verdict: str | None = None  # with one, it counts beside the planned contrasts
    plots: Sequence[Plot] = ()


class Part(Settings):
    """A gate, analysis or transform. Its fields are the keys of its table in the plan."""

    kind: str
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.kind

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        """Return the arms that it names, by key. They are checked before anything is computed."""
        return {}

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        """Return the slices that it reads from the results, by key. They are checked, then scored."""
        return {}

    def named_contrasts(self) -> tuple[str, ...]:
        """Return the contrasts on which its verdict rests, in any period."""
        return ()

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        """Return its other mistakes, each as "key: problem; remedy". This must not run any model."""
        return []


def episode_mistakes(setup: ExperimentSetup, key: str, arm: str) -> list[str]:
    """Return the mistakes in naming an arm to a part that runs it over the whole period in one piece."""
    transforms = [setup.transforms[number] for number in setup.transforms_of(arm)]
    split = any(type(each).episodes is not StudyTransform.episodes for each in transforms)
    problem = f"{key}: {arm!r} sees a transform that starts afresh every so often; name an arm that does not"
    return file_mistakes(setup, key, [arm]) + [problem] * split


def file_mistakes(setup: ExperimentSetup, key: str, arms: Iterable[str]) -> list[str]:
    """Return a mistake for each of `arms` that is a file, for a part that needs to run its arms."""
    files = (name for name in arms if name in setup.study.forecasts)
    return [
        f"{key}: {name!r} is a file of forecasts, which cannot be run again; name a model" for name in files
    ]


def simulation_mistakes(setup: ExperimentSetup, key: str, arms: Iterable[str]) -> list[str]:
    """Return a mistake for each of `arms` that needs a file, for a part that runs them on simulated data."""
    return [
        f"{key}: {name!r} rests on a file, which has no forecasts of a simulated fleet; name a model"
        for name in arms
        if name in setup.study.forecasts or setup.arm(name).files
    ]


class Gate(Part):
    """A check of the method. If a required gate does not pass, the verdict is inconclusive."""

    required: bool = True
    invalidates: ClassVar[bool] = False  # its failure makes the verdict invalid, required or not

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        """Run the gate. `results` are the scored period's, or None if the plan scores no arm."""
        raise NotImplementedError

    def result(
        self, passed: bool | None, detail: str, rows: list[dict[str, Any]] | None = None
    ) -> GateResult:
        """Build this gate's result. `passed` is None if it could not be run, and `rows` become a table."""
        table = pl.DataFrame(rows, infer_schema_length=None)
        return GateResult(self.label, self.kind, self.required, passed, detail, table)


class Analysis(Part):
    """A measurement that is not a contrast of scores."""

    decides: ClassVar[bool] = False  # it gives a verdict, so a change to what it reads is post hoc

    def value_names(self) -> tuple[str, ...]:
        """Return the names of the figures that it gives, which predictions may refer to."""
        return ()

    def block_metrics(self) -> tuple[str, ...]:
        """Return the metrics that it finds intervals for. They are totalled by block, as a contrast's are."""
        return ()

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        """Run the analysis. `results` are the scored period's, or None if the plan scores no arm."""
        raise NotImplementedError


class Transform(StudyTransform, Part):
    """A change to the study. Override whichever of `StudyTransform`'s methods it needs."""

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}


def read_part(package: str, table: object, source: str, key: str) -> Part:
    """Read the part that a table's `kind` names: `noise_floor` is `NoiseFloor`, in noise_floor.py."""
    home = import_module(f"{__package__}.{package}")
    kinds = [module.name for module in iter_modules(home.__path__)]
    kind = table.get("kind") if isinstance(table, dict) else None
    if not isinstance(kind, str) or kind not in kinds:
        problem = "missing" if kind is None else f"unknown kind {kind!r}"
        raise InputError(f"{source}: {key}.kind: {problem}; {suggest(str(kind), kinds)}")
    module = import_module(f"{home.__name__}.{kind}")
    return parse(getattr(module, kind.title().replace("_", "")), table, source, key)
