"""What an experiment hands to the terminal, the files and the page."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from gridbench.engine.experiments.parts import AnalysisResult, GateResult
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.scoring.results import Results


@dataclass(frozen=True)
class TuningResult:
    name: str
    setting: str
    arms: tuple[str, ...]
    chosen: Any
    within_limit: bool  # False when every value did too much harm; the least harmful is then used
    detail: str
    table: pl.DataFrame  # value (as text), score, harm, allowed, chosen


@dataclass(frozen=True)
class PredictionResult:
    claim: str
    expected: str  # the range, in words
    found: float | None
    held: bool | None  # None when there is no figure to check


@dataclass(frozen=True)
class AuditTrigger:
    number: int
    name: str
    fired: bool | None  # None when there was nothing for it to look at
    detail: str

    @property
    def status(self) -> str:
        return {True: "fired", False: "quiet", None: "does not apply"}[self.fired]


@dataclass(frozen=True)
class RegistrationStatus:
    """A plan against its registration."""

    hash: str  # of the plan as run
    registered_hash: str | None = None  # None when no records are kept
    registered_at: str | None = None  # ISO 8601, UTC
    changes: tuple[str, ...] = ()  # the keys that differ from what was registered
    post_hoc: tuple[str, ...] = ()  # the labels of the contrasts that those changes touch
    verdict_post_hoc: bool = False


@dataclass(frozen=True)
class PeriodResult:
    name: str  # "scored", a replicate's name, or "pooled"
    span: str  # its origins, in words
    contrasts: pl.DataFrame  # the contrasts table, with `post_hoc`
    results: Results | None  # None for the pooled estimate


@dataclass(frozen=True)
class Outcome:
    name: str
    plan: Plan
    study: str  # its name
    verdict: str
    reason: str  # why, in a sentence
    standing: RegistrationStatus
    periods: tuple[PeriodResult, ...]  # the scored period first; none in a plan of gates and analyses alone
    headlines: pl.DataFrame  # one row for each of the plan's contrasts in each period, with `period`
    leave_out: pl.DataFrame  # in the period that decides
    gates: tuple[GateResult, ...] = ()
    findings: tuple[AnalysisResult, ...] = ()
    tuning: tuple[TuningResult, ...] = ()
    predictions: tuple[PredictionResult, ...] = ()
    triggers: tuple[AuditTrigger, ...] = ()
    lacks: tuple[str, ...] = ()  # what the plan would have liked and this data lacks
    labels: tuple[str, ...] = ()  # simulated data, hindsight weather

    @property
    def results(self) -> Results | None:
        """The scored period's, whose contrasts already carry the gates' effect on their verdicts."""
        return self.periods[0].results if self.periods else None
