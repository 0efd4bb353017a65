"""The keys of a plan, as typed settings."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.core.settings import Duration, Names, Settings
from gridbench.engine.experiments.setup.needs import Needs
from gridbench.engine.experiments.setup.periods import SCORED, PeriodSettings
from gridbench.engine.study.series import Kind


class PlanContrast(ContrastSettings):
    """A plan's contrast. A `control` should show no effect, no gain or a gain, and is never planned."""

    control: Literal["no_effect", "placebo", "gain"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _controls_describe(cls, given: Any) -> Any:
        return {**given, "planned": False} if isinstance(given, dict) and given.get("control") else given


class RowSettings(Settings):
    """Which rows are scored."""

    leads: tuple[Duration, Duration] | None = None  #: over the first, up to and including the second
    series: Names | None = None  #: ids or groups
    kinds: tuple[Kind, ...] | None = None  #: a series of no declared kind always passes
    slice: str | None = None  #: a slice's name, or an SQL condition

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.leads and self.leads[0] >= self.leads[1]:
            raise ValueError('leads must run from shorter to longer, like ["0h", "168h"]')
        return self


class TailSlice(Settings):
    """The share of the rows of `within` whose forecast weather is the `lowest`, or else the `highest`."""

    of: Literal["temperature", "irradiance"]
    lowest: float | None = Field(default=None, gt=0, lt=1)
    highest: float | None = Field(default=None, gt=0, lt=1)
    within: str = "all"

    @model_validator(mode="after")
    def _one_end(self) -> Self:
        if (self.lowest is None) == (self.highest is None):
            raise ValueError("give one of lowest and highest, such as lowest = 0.05")
        return self

    def threshold(self, values: np.ndarray) -> float:
        return float(np.quantile(values, self.lowest or 1 - (self.highest or 0)))

    def condition(self, threshold: float | None) -> str:
        """Return it as SQL. Without a threshold, no row meets that."""
        limit = "NULL" if threshold is None else f"{threshold:.3f}"
        return f'"{self.within}" AND {self.of} {"<=" if self.lowest else ">="} {limit}'


def _read_slice(given: object) -> object:
    """Choose the type by hand, since a union would report each mistake once for each of its types."""
    if isinstance(given, str):
        return given
    if not isinstance(given, dict):
        raise ValueError(
            'give an SQL condition in quotes, or a table like { of = "temperature", lowest = 0.05 }'
        )
    return TailSlice.model_validate(given)


class ArmMetric(Settings):
    """One metric of one arm on one slice, pooled over series."""

    arm: str
    metric: str = "score"
    slice: str = "all"


class HarmLimit(ArmMetric):
    """The most by which a tuned value may worsen a figure."""

    reference: str | None = None  #: unset, the same arm at the rule's first value
    limit: float = Field(ge=0)


class TuningRule(Settings):
    """Give `setting` of each of `arms` the value that minimises a figure on the tuning period."""

    arms: Names = Field(min_length=1)
    setting: str  #: dotted, for a key inside a table
    values: tuple[Any, ...] = Field(min_length=2, max_length=100)
    minimise: ArmMetric
    harm: HarmLimit | None = None
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.setting


class Prediction(Settings):
    """The range in which a contrast, an arm's metric, a tuned setting or an analysis' figure should fall."""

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
    """A plan's top-level keys. Those typed `Any` are read one by one, so that no mistake hides another."""

    hypothesis: str = Field(min_length=1)  #: What the plan claims.
    title: str | None = None  #: Its question, for the page and the index.
    theme: str = "Unfiled"  #: Its heading in the index.
    also_relevant: Names = ()  #: Other themes.
    #: For the index.
    status: Literal["undecided", "not-for-production", "candidate", "in-production"] = "undecided"
    take_home: str | None = None  #: Written after the run. Until then the finding stands in.
    caveats: Names = ()  #: Shown with the verdict.
    depends_on: Names = ()  #: Plans that this one builds on.
    pilot: bool = False  #: Caps the verdict at partly supported.

    needs: Needs = Field(default_factory=Needs)  #: What the data must have.
    wants: Needs = Field(default_factory=Needs)  #: The same keys. Without these it runs, and says so.
    fleet: dict[str, Any] = Field(default_factory=dict)  #: The simulator's settings, for a run with no study.
    study: dict[str, Any] = Field(default_factory=dict)  #: Overrides the study's `[study]`.

    arms: dict[str, Any] = Field(default_factory=dict)  #: As in `gridbench.toml`. All are scored.
    baselines: Names = ()  #: More arms to score: built in, the study's, or files.
    #: By arm, its special cases, which should not beat it.
    contains: dict[str, Names] = Field(default_factory=dict)
    rows: RowSettings = Field(default_factory=RowSettings)  #: Which rows are scored.
    cuts: Names = ()  #: Built-in slices or families to describe.
    #: SQL, or a tail such as `{ of = "temperature", lowest = 0.05, within = "night" }`.
    slices: dict[str, Annotated[str | TailSlice, BeforeValidator(_read_slice)]] = Field(default_factory=dict)
    groups: dict[str, Names] = Field(default_factory=dict)  #: Named sets of series.

    #: "scored", "tuning", and replicates under any other name.
    periods: dict[str, PeriodSettings] = Field(default_factory=dict)
    pool: Names = ()  #: Periods to join in one estimate.
    decide_on: Literal["scored", "pooled"] = "scored"  #: Which estimate gives the verdict.

    every_contrast: dict[str, Any] = Field(default_factory=dict)  #: Keys that all contrasts share.
    #: As in `gridbench.toml`. `control` ("no_effect", "placebo" or "gain") marks a control.
    contrasts: tuple[Any, ...] = ()
    predictions: tuple[Any, ...] = ()  #: Ranges in which figures should fall.
    tuning: tuple[Any, ...] = ()  #: Rules that choose settings, in order.
    gates: tuple[Any, ...] = ()  #: Checks of the method.
    transforms: tuple[Any, ...] = ()  #: Changes to the data.
    analyses: tuple[Any, ...] = ()  #: Measurements other than contrasts.
