"""The results of an experiment, from which the terminal's summary, the files and the page are made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gridbench.engine.experiments.parts import AnalysisResult, GateResult, Plot
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.scoring.results import Results


@dataclass(frozen=True)
class TuningResult:
    """The value that a tuning rule chose, and how every candidate scored."""

    name: str
    setting: str
    arms: tuple[str, ...]
    chosen: Any
    within_limit: bool  # False when every value did too much harm; the least harmful is then used
    detail: str
    table: pl.DataFrame  # value (as text), score, harm, allowed, chosen
    plots: Sequence[Plot] = ()


@dataclass(frozen=True)
class PredictionResult:
    """A registered prediction, beside the figure that was found."""

    claim: str
    expected: str  # the range, in words
    found: float | None
    held: bool | None  # None when there is no figure to check
    found_in_words: str = ""


@dataclass(frozen=True)
class AuditTrigger:
    """One of the audit's checks. If it fired, the result needs a second look."""

    number: int
    name: str
    fired: bool | None  # None when there was nothing for it to look at
    detail: str

    @property
    def status(self) -> str:
        return {True: "fired", False: "quiet", None: "does not apply"}[self.fired]


@dataclass(frozen=True)
class RegistrationStatus:
    """How a plan as run differs from the plan as registered."""

    hash: str  # of the plan as run
    registered_hash: str | None = None  # None when no records are kept
    registered_at: str | None = None  # ISO 8601, UTC
    changes: tuple[str, ...] = ()  # the keys that differ from what was registered
    post_hoc: tuple[str, ...] = ()  # the labels of the contrasts that those changes touch
    verdict_post_hoc: bool = False


@dataclass(frozen=True)
class PeriodResult:
    """The contrasts and scores of one period."""

    name: str  # "scored", a replicate's name, or "pooled"
    span: str  # its origins, in words
    contrasts: pl.DataFrame = field(repr=False)  # with `post_hoc`
    results: Results | None = field(repr=False)  # None for the pooled estimate


@dataclass(frozen=True, repr=False)
class Outcome:
    """Everything that an experiment found. `verdict` and `reason` are its conclusion."""

    name: str
    plan: Plan
    study: str  # its name
    verdict: str
    reason: str  # why, in a sentence
    registration: RegistrationStatus
    periods: tuple[PeriodResult, ...]  # the scored period first; none in a plan of gates and analyses alone
    headlines: pl.DataFrame  # one row for each of the plan's contrasts in each period, with `period`
    leave_out: pl.DataFrame  # in the period that decides
    gates: tuple[GateResult, ...] = ()
    findings: tuple[AnalysisResult, ...] = ()  # of the analyses
    tuning: tuple[TuningResult, ...] = ()
    predictions: tuple[PredictionResult, ...] = ()
    triggers: tuple[AuditTrigger, ...] = ()
    lacks: tuple[str, ...] = ()  # what the plan would have liked and this data lacks
    labels: tuple[str, ...] = ()  # simulated data, hindsight weather

    def __repr__(self) -> str:
        return f"<Outcome of {self.name} on {self.study}: {self.marked_verdict}. {self.reason}>"

    @property
    def marked_verdict(self) -> str:
        """The verdict as it is shown, followed by ", post hoc" where that applies."""
        return self.verdict + ", post hoc" * self.registration.verdict_post_hoc

    @property
    def results(self) -> Results | None:
        """The scored period's results, if any arm was scored. A failed gate overrides their verdicts."""
        return self.periods[0].results if self.periods else None
