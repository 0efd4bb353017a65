"""Check that a forecast ignores changes to what its origin did not know, and follows what it knew."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, month_number, show
from gridbench.engine.core.errors import InputError, describe_failure
from gridbench.engine.core.settings import Names
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.parts import Gate, GateResult, file_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.flat_inputs import check_with_flat_inputs
from gridbench.engine.experiments.synthetic.overwriting import (
    INPUTS,
    Input,
    with_future_removed,
    with_future_scrambled,
    with_past_scrambled,
)
from gridbench.engine.models.user.adapter import users_models
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.results import Results
from gridbench.engine.study.model import Study

_LATER = np.arange(3) * DAY  # origins run in batches, and none may learn from a later one in its batch


@dataclass(frozen=True)
class LeakCheck:
    """The result for one arm at one series."""

    arm: str
    series_id: str
    passed: bool | None  # None when there was too little to compare
    detail: str


class Leakage(Gate):
    """Checks that no arm's forecast changes when what its origin did not know is scrambled."""

    arms: Names = ()  #: unset, every scored arm that is not a file
    series: int = Field(default=1, ge=1)  #: how many to try, spread over the row set's
    origins: int = Field(default=2, ge=1, le=100)
    hindsight: tuple[Literal["events"], ...] = ()  #: inputs that these arms are declared to see whole
    invalidates: ClassVar[bool] = True

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        if not self._arms(setup):
            return ["arms: there is no model to check; name one, or drop this gate"]
        return file_mistakes(setup, "arms", self.arms)

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        scored = [name for name in setup.series if results is None or name in results.totals.series]
        tried = [scored[n] for n in np.unique(np.linspace(0, len(scored) - 1, self.series).astype(int))]
        sharing: dict[tuple[int, ...], list[str]] = {}
        for name in self._arms(setup):
            sharing.setdefault(setup.transforms_of(name), []).append(name)
        leaks = [
            leak
            for series_id in tried
            for names in sharing.values()
            for leak in find_leaks(
                setup.seen_by(names[0]),
                setup.levels,
                {name: setup.arm_for(name, series_id) for name in names},
                series_id,
                origins_to_test(_within_readings(setup.origins(), setup.study, series_id), self.origins),
                self.hindsight,
                setup.jobs,
            )
        ]
        rows = [asdict(leak) for leak in leaks]
        for outcome in (False, None):
            if worst := [leak for leak in leaks if leak.passed is outcome]:
                detail = "; ".join(f"{leak.arm} at {leak.series_id}: {leak.detail}" for leak in worst[:3])
                return self.result(outcome, f"{detail}.", rows)
        exempt = [*self.hindsight, *["observed weather"] * (setup.study.settings.weather == "hindsight")]
        files = [name for name in setup.scored_arms if name in setup.study.forecasts]
        detail = f"{', '.join(self._arms(setup))}: no sign of the future at {', '.join(tried)}."
        detail += f" Declared hindsight, so exempt: {', '.join(exempt)}." if exempt else ""
        return self.result(
            True, detail + (f" Files cannot be checked: {', '.join(files)}." if files else ""), rows
        )

    def _arms(self, setup: ExperimentSetup) -> Sequence[str]:
        return self.arms or [name for name in setup.scored_arms if name not in setup.study.forecasts]


def origins_to_test(origins: np.ndarray, count: int) -> list[int]:
    """Pick an origin at which monthly models refit, where a fit has most to gain, then some later ones."""
    refits = np.flatnonzero(np.diff(month_number(origins))) + 1
    first = int(refits[0]) if len(refits) else 0
    return list(dict.fromkeys(int(origins[(first + 10 * n) % len(origins)]) for n in range(count)))


def find_leaks(
    study: Study,
    levels: Levels,
    arms: Mapping[str, Arm],
    series_id: str,
    origins: Sequence[int],
    hindsight: Sequence[Input] = (),
    jobs: int | None = 1,
) -> list[LeakCheck]:
    """Check each arm at one series. Set the study's first origin, or a shortened table would move it."""
    try:
        return _find_leaks(study, levels, arms, series_id, origins, hindsight, jobs)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if len(arms) == 1:
            return [
                LeakCheck(name, series_id, None, f"it failed: {describe_failure(error)}") for name in arms
            ]
    alone = ({name: arm} for name, arm in arms.items())
    return [
        leak for own in alone for leak in find_leaks(study, levels, own, series_id, origins, hindsight, jobs)
    ]


def _find_leaks(
    study: Study,
    levels: Levels,
    arms: Mapping[str, Arm],
    series_id: str,
    origins: Sequence[int],
    hindsight: Sequence[Input],
    jobs: int | None,
) -> list[LeakCheck]:
    exempt = {*hindsight, *["weather"] * (study.settings.weather == "hindsight")}
    inputs = [name for name in INPUTS if name not in exempt]
    # The two ways of overwriting take turns, because either shows a dependence on the future's values.
    ways = [with_future_scrambled, with_future_removed]
    overwrites = [(origins[n % len(origins)], ways[n % 2]) for n in range(max(len(origins), 2))]
    forecast = partial(_forecasts, levels, arms, series_id)
    studies = [(study, origins), (with_past_scrambled(study, origins[0]), origins[:1])]
    studies += [(way(study, origin, inputs), [origin]) for origin, way in overwrites]
    original, other_past, *other_futures = run_tasks(lambda task: forecast(*task), studies, jobs, None)

    def judge(name: str) -> tuple[bool | None, str]:
        alone = partial(_forecasts, levels, {name: arms[name]}, series_id)
        made = [origin for origin in origins if np.isfinite(original[name, origin]).any()]
        if not made:
            return None, "it made no forecast at the origins tried"
        for (origin, way), found in zip(overwrites, other_futures, strict=True):
            if _same(found[name, origin], original[name, origin]):
                continue
            if not _same(alone(study, [origin])[name, origin], original[name, origin]):
                return (
                    False,
                    "it forecasts differently from the same data, so leaks cannot be ruled out; seed it",
                )
            used = [
                i
                for i in inputs
                if not _same(alone(way(study, origin, [i]), [origin])[name, origin], original[name, origin])
            ]
            return (
                False,
                f"its forecast from {show(origin)} changes with {' and '.join(used) or 'data'} not yet known",
            )
        first = made[0]
        is_users = any(users_models(arms[name]))
        flat_check = check_with_flat_inputs(study, levels, arms[name], series_id, first) if is_users else None
        if flat_check and flat_check[0] is False:
            return flat_check
        changed = other_past if first == origins[0] else alone(with_past_scrambled(study, first), [first])
        if _same(changed[name, first], original[name, first]):
            return False, "its forecast stays the same when everything known is overwritten"
        readings = study.readings[series_id]
        if not np.isfinite(readings.power[max(readings.grid.after(first) - readings.start, 0) :]).any():
            return None, "no reading follows the origins tried, so there was no future to overwrite"
        return flat_check or (True, "it depends on what was known, and on nothing else that was tried")

    return [LeakCheck(name, series_id, *judge(name)) for name in arms]


def _forecasts(
    levels: Levels, arms: Mapping[str, Arm], series_id: str, study: Study, origins: Sequence[int]
) -> dict[tuple[str, int], np.ndarray]:
    run, found = Backtest(study, levels).series(series_id), {}
    for name, arm in arms.items():
        for origin in origins:
            made = run.forecast(arm, origin + _LATER)
            assert made.quantiles is not None
            found[name, origin] = made.quantiles[:, made.rows.origins() == origin]
    return found


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    """Compare to a few units in float32's last place, since rounding can follow an array's length."""
    if one.shape != other.shape:
        return False
    size = np.abs(other[np.isfinite(other)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=1e-6 * size, equal_nan=True))


def _within_readings(origins: np.ndarray, study: Study, series_id: str) -> np.ndarray:
    """Keep the origins at which the meter is reporting and has a month of history, if there are any."""
    firsts, lasts = study.spells[series_id].T
    reporting = ((origins[:, None] >= firsts) & (origins[:, None] + DAY <= lasts)).any(axis=1)
    inside = origins[reporting & (origins > firsts[0] + 30 * DAY)]
    return inside if len(inside) else origins
