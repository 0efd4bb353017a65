"""Registered plans and past results. They are kept apart from the store, and nothing prunes them.

FOLDER/PLAN/registration.json, and for each study that it ran on, FOLDER/PLAN/results/STUDY.json and .html.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Output, file_name, update_files
from gridbench.engine.experiments.outcome import RegistrationStatus
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.registration import (
    PYTHON_ARMS,
    PlanContent,
    compare_with_registered,
    content_of,
    hash_of,
)

RECORDS = "experiments"  # the folder's name under --out
NOT_RUN = "not yet run"  # shown in place of a verdict


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)
    format: Literal[1] = 1


class PlanSummary(BaseModel):
    """What the index shows of a plan. It follows the plan's latest text."""

    model_config = ConfigDict(defer_build=True)
    hypothesis: str
    theme: str
    also_relevant: tuple[str, ...]
    status: str
    take_home: str | None
    depends_on: tuple[str, ...]


class Registration(_Stored):
    """A plan as it was fixed, in registration.json."""

    name: str
    hash: str
    at: str
    content: dict[str, Any]
    summary: PlanSummary
    by_a_run: bool = False  # nobody registered it beforehand
    # By study: what the plan took from the study's settings and models on its first run there.
    borrowed: dict[str, dict[str, Any]] = {}


class IntervalWidth(BaseModel):
    """A contrast's 95% interval, for other experiments on the same rows to compare theirs with."""

    model_config = ConfigDict(defer_build=True)
    contrast: str
    question: tuple[str, ...]  # the row set's hash, the metric, the slice, and the two arms in order of name
    width: float


class PastResult(_Stored):
    """The latest result of a plan on one study."""

    name: str
    study: str
    at: str
    verdict: str
    post_hoc: bool
    finding: str
    labels: tuple[str, ...]
    widths: tuple[IntervalWidth, ...]


Stored = TypeVar("Stored", bound=_Stored)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Records:
    """A folder of registrations and results."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def registration(self, name: str) -> Registration | None:
        path = self._home(name) / "registration.json"
        return _read(Registration, path) if path.exists() else None

    def registrations(self) -> list[Registration]:
        return [_read(Registration, path) for path in sorted(self.folder.glob("*/registration.json"))]

    def results(self) -> list[PastResult]:
        return [_read(PastResult, path) for path in sorted(self.folder.glob("*/results/[!.]*.json"))]

    def page(self, name: str, study: str) -> Path:
        return self._home(name) / "results" / f"{file_name(study)}.html"

    def register(self, plan: Plan) -> Registration:
        """Register a plan. That can be done again until it has a result; then only its summary can change."""
        content, saved = content_of(plan), self.registration(plan.name)
        if saved and saved.hash == hash_of(content):
            return self._save(saved.model_copy(update={"by_a_run": False}), plan)
        if saved and self._has_run(plan.name):
            changes = ", ".join(compare_with_registered(plan, saved.content, saved.at, {}, {}).changes)
            raise InputError(
                f"{plan.source}: {changes}: changed since the plan was registered and run ({saved.at[:10]}); "
                "run it, and the changes are marked post hoc, or save it under a new name as a new experiment"
            )
        fresh = Registration(
            name=plan.name, hash=hash_of(content), at=now(), content=content, summary=_summary(plan)
        )
        return self._save(fresh, plan)

    def before_run(
        self, plan: Plan, study: str, borrowed: PlanContent, as_in_0_2: PlanContent
    ) -> RegistrationStatus:
        """Compare a plan with its registration, registering it first if it has none.

        `as_in_0_2` holds entries of `borrowed` as version 0.2.0 wrote them. Any that the record still has
        are unchanged, and are rewritten in today's form.
        """
        _page_output(self.page(plan.name, study)).check()
        saved = self.registration(plan.name)
        # If the run that registered it failed, no result was seen, and so it may still change.
        if saved is None or (saved.by_a_run and not self._has_run(plan.name)):
            saved = self.register(plan).model_copy(update={"by_a_run": True})
        if not self._has_run(plan.name) or study not in saved.borrowed:
            saved = saved.model_copy(update={"borrowed": {**saved.borrowed, study: borrowed}})
        first_borrowed = saved.borrowed[study]
        first_borrowed |= {
            key: borrowed[key] for key, old in as_in_0_2.items() if first_borrowed.get(key) == old
        }
        if PYTHON_ARMS not in first_borrowed:  # 0.2.0 did not record them, so they are fixed from now on
            first_borrowed |= {key: value for key, value in borrowed.items() if key.startswith(PYTHON_ARMS)}
        self._save(saved, plan)
        return compare_with_registered(plan, saved.content, saved.at, borrowed, first_borrowed)

    def save_result(self, result: PastResult, page: str) -> None:
        """Save a result and its page, in place of the plan's earlier ones on that study."""
        path = self.page(result.name, result.study)
        _page_output(path).write({path.name: page})
        update_files(path.parent, {f"{path.stem}.json": result.model_dump()})

    def _home(self, name: str) -> Path:
        return self.folder / file_name(name)

    def _has_run(self, name: str) -> bool:
        return any(self._home(name).glob("results/[!.]*.json"))

    def _save(self, registration: Registration, plan: Plan) -> Registration:
        registration = registration.model_copy(update={"summary": _summary(plan)})
        update_files(self._home(plan.name), {"registration.json": registration.model_dump()})
        return registration


def _page_output(page: Path) -> Output:
    return Output(page.parent, "page", [page.name])


def _summary(plan: Plan) -> PlanSummary:
    return PlanSummary(**plan.settings.model_dump(include=set(PlanSummary.model_fields)))


def _read(kind: type[Stored], path: Path) -> Stored:
    try:
        saved = kind.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        raise InputError(
            f"{path}: this record is damaged, or from a newer gridbench; restore it, or move it away"
        ) from None
    if isinstance(saved, Registration) and saved.hash != hash_of(saved.content):
        raise InputError(f"{path}: its content no longer matches its hash; restore it, or move it away")
    return saved
