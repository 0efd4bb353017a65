"""A plan as typed objects. `reading.py` makes one from TOML; `checking.py` holds it against a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.core.settings import Duration, Names, Settings
from gridbench.engine.experiments.needs import Needs
from gridbench.engine.experiments.parts import Analysis, Gate, Part, Transform
from gridbench.engine.experiments.periods import SCORED, PeriodSettings
from gridbench.engine.study.series import Kind


class PlanContrast(ContrastSettings):
    """A control says what should happen: no change, no gain (a placebo), or a gain. It is never planned."""

    control: Literal["no_effect", "placebo", "gain"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _controls_describe(cls, given: Any) -> Any:
        return {**given, "planned": False} if isinstance(given, dict) and given.get("control") else given


class RowSettings(Settings):
    leads: tuple[Duration, Duration] | None = None  # over the first, up to and including the second
    series: Names | None = None  # ids or groups
    kinds: tuple[Kind, ...] | None = None  # a series of no declared kind always passes
    slice: str | None = None  # a slice's name, or an SQL condition

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.leads and self.leads[0] >= self.leads[1]:
            raise ValueError('leads must run from shorter to longer, like ["0h", "168h"]')
        return self


class Measure(Settings):
    """An arm's pooled figure."""

    arm: str
    metric: str = "score"
    slice: str = "all"


class Harm(Measure):
    reference: str | None = None  # unset: the same arm at the rule's first value
    limit: float = Field(ge=0)


class TuningRule(Settings):
    """Give `setting` of each of `arms` the value that minimises a figure on the tuning period."""

    arms: Names = Field(min_length=1)
    setting: str  # dotted, for a key inside a table
    values: tuple[Any, ...] = Field(min_length=2, max_length=100)
    minimise: Measure
    harm: Harm | None = None
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.setting


class Prediction(Settings):
    """The range that a figure is expected in: a contrast's, an arm's, a tuned setting, or an analysis'."""

    claim: str | None = None
    contrast: str | None = None
    arm: str | None = None
    metric: str = "score"
    slice: str = "all"
    tuning: str | None = None
    analysis: str | None = None
    value: str | None = None
    period: str = SCORED
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _checkable(self) -> Self:
        if sum(name is not None for name in (self.contrast, self.arm, self.tuning, self.analysis)) != 1:
            raise ValueError("name exactly one of contrast, arm, tuning and analysis")
        if self.arm is None and self.model_fields_set & {"metric", "slice"}:
            raise ValueError("metric and slice go with arm; a contrast has its own")
        if self.low is None and self.high is None:
            raise ValueError("give low, high or both, so that it can fail")
        if self.low is not None and self.high is not None and self.high < self.low:
            raise ValueError("high is under low; swap them")
        return self


class PlanSettings(Settings):
    """A plan's keys. Those typed `Any` are read one by one, so that every mistake is reported at once."""

    hypothesis: str = Field(min_length=1)
    title: str | None = None
    theme: str = "Unfiled"
    also_relevant: Names = ()  # other themes
    status: Literal["undecided", "not-for-production", "candidate", "in-production"] = "undecided"
    take_home: str | None = None  # written after the run; until then the finding stands in
    caveats: Names = ()
    depends_on: Names = ()  # the names of plans whose results this one builds on
    pilot: bool = False  # caps the verdict at "partly supported"

    needs: Needs = Field(default_factory=Needs)  # without these it does not run
    wants: Needs = Field(default_factory=Needs)  # without these it runs, and says so
    fleet: dict[str, Any] = Field(default_factory=dict)  # simulated when no study is given
    study: dict[str, Any] = Field(default_factory=dict)  # over the study's own [study]

    arms: dict[str, Any] = Field(default_factory=dict)
    baselines: Names = ()  # built-in arms, or the study's, to score as well
    contains: dict[str, Names] = Field(default_factory=dict)  # by arm: arms that are special cases of it
    rows: RowSettings = Field(default_factory=RowSettings)
    cuts: Names = ()  # built-in slices, or families of them, to describe
    slices: dict[str, str] = Field(default_factory=dict)
    groups: dict[str, Names] = Field(default_factory=dict)

    periods: dict[str, PeriodSettings] = Field(default_factory=dict)
    pool: Names = ()  # periods to join in one estimate
    decide_on: Literal["scored", "pooled"] = "scored"

    every_contrast: dict[str, Any] = Field(default_factory=dict)
    contrasts: tuple[Any, ...] = ()
    predictions: tuple[Any, ...] = ()
    tuning: tuple[Any, ...] = ()
    gates: tuple[Any, ...] = ()
    transforms: tuple[Any, ...] = ()
    analyses: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Plan:
    name: str
    source: str  # its name in messages
    tables: Mapping[str, Any]  # as written
    settings: PlanSettings
    contrasts: tuple[PlanContrast, ...]
    predictions: tuple[Prediction, ...]
    tuning: tuple[TuningRule, ...]
    gates: tuple[Gate, ...]
    transforms: tuple[Transform, ...]
    analyses: tuple[Analysis, ...]
    folder: Path | None = None  # where its file is

    @property
    def title(self) -> str:
        return self.settings.title or self.name

    @property
    def parts(self) -> dict[str, Part]:
        """By key."""
        lists = {"transforms": self.transforms, "gates": self.gates, "analyses": self.analyses}
        return {f"{key}[{n}]": part for key, parts in lists.items() for n, part in enumerate(parts, 1)}

    def measures(self) -> dict[str, Measure]:
        """By key, the figures that tuning rules read."""
        return {
            f"tuning[{number}].{key}": measure
            for number, rule in enumerate(self.tuning, 1)
            for key, measure in (("minimise", rule.minimise), ("harm", rule.harm))
            if measure
        }

    def named_arms(self) -> dict[str, tuple[str, ...]]:
        """By key, every arm that the plan names."""
        settings = self.settings
        named = {"arms": tuple(settings.arms), "baselines": settings.baselines}
        named |= {f"contains.{outer}": (outer, *inner) for outer, inner in settings.contains.items()}
        for place, entry in self._entries().items():
            named |= {
                f"{place}.{key}": (arm,) for key in ("arm", "reference") if (arm := getattr(entry, key, None))
            }
        return named | {
            f"{at}.{key}": arms for at, p in self.parts.items() for key, arms in p.named_arms().items()
        }

    def named_slices(self) -> dict[str, tuple[str, ...]]:
        named = {"cuts": self.settings.cuts} | {
            f"{at}.slice": (e.slice,) for at, e in self._entries().items()
        }
        return named | {
            f"{at}.{key}": cuts for at, p in self.parts.items() for key, cuts in p.named_slices().items()
        }

    def _entries(self) -> dict[str, PlanContrast | Prediction | Measure]:
        contrasts = {f"contrasts[{number}]": entry for number, entry in enumerate(self.contrasts, 1)}
        predictions = {f"predictions[{number}]": entry for number, entry in enumerate(self.predictions, 1)}
        return {**contrasts, **predictions, **self.measures()}

    @property
    def scored_arms(self) -> tuple[str, ...]:
        """The arms that share the row set."""
        settings = self.settings
        compared = (name for contrast in self.contrasts for name in (contrast.arm, contrast.reference))
        nested = (name for outer, inner in settings.contains.items() for name in (outer, *inner))
        predicted = (prediction.arm for prediction in self.predictions if prediction.arm)
        return tuple(sorted({*settings.arms, *settings.baselines, *compared, *nested, *predicted}))
