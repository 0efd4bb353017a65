"""A plan applied to a study: its arms, series and periods, ready to be scored."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.catalogue import resolve_arms
from gridbench.engine.contrasts.settings import ContrastSettings, with_contrasts
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.evaluation.arm_set import ArmSet
from gridbench.engine.evaluation.evaluate import evaluate
from gridbench.engine.evaluation.variants import StudyVariant
from gridbench.engine.experiments.setup.periods import SCORED, Period
from gridbench.engine.experiments.setup.settings import PlanContrast, PlanSettings
from gridbench.engine.experiments.setup.transforming import StudyTransform, split_episodes, transformed_study
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.rows.row_set import origins_within
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Readings

Steps = Callable[[str], AbstractContextManager[Progress | None]]  # opens a progress bar for a named step


def no_steps(label: str) -> AbstractContextManager[None]:
    return nullcontext()


@dataclass(frozen=True)
class ExperimentSetup:
    """What gates, analyses and tuning rules use to build arms and score them."""

    source: str  # the plan's name in messages
    settings: PlanSettings
    contrasts: tuple[PlanContrast, ...]
    transforms: tuple[StudyTransform, ...]
    scored_arms: tuple[str, ...]  # the arms that share the row set
    slices: tuple[str, ...]  # every slice that the plan names
    study: Study  # with the plan's settings, and the transforms that every arm sees
    actuals: Mapping[str, Readings]  # to score against, where they are not the study's readings
    tables: Mapping[str, Any]  # the study's [arms], the plan's, and models from Python
    periods: Mapping[str, Period]  # the scored one first
    series: tuple[str, ...]  # of the row set
    levels: Levels
    jobs: int | None = None
    steps: Steps = no_steps
    store: Store | None = None
    scheduler: str | None = None
    variant_of: Mapping[str, str] = field(default_factory=dict)  # by variant: the arm that it was made from
    block_metrics: tuple[str, ...] = ()  # that analyses need intervals of
    thresholds: Mapping[str, float] = field(default_factory=dict)  # of the tail slices, once they are found
    results: Mapping[str, Results] = field(default_factory=dict)  # by period, once they are scored

    @property
    def conditions(self) -> dict[str, str]:
        """The plan's own slices, as SQL."""
        return {
            name: given if isinstance(given, str) else given.condition(self.thresholds.get(name))
            for name, given in self.settings.slices.items()
        }

    def arm(self, name: str) -> Arm:
        """Return a model by name. Files of forecasts are in `study.forecasts`."""
        if name not in self._arms:
            own = self.variant_of.get(name, name)
            source = "gridbench.toml" if own in self.study.config.arms else self.source
            config = self.study.config.model_copy(update={"arms": self.tables})
            self._arms.update(resolve_arms(config, [name], self.study.folder, source, self.study.forecasts))
        return self._arms[name]

    @cached_property
    def _arms(self) -> dict[str, Arm]:
        return {name: table for name, table in self.tables.items() if isinstance(table, Arm)}

    def contrast(self, label: str) -> PlanContrast:
        return next(contrast for contrast in self.contrasts if contrast.label == label)

    def unknown_contrast(self, key: str, label: str) -> list[str]:
        """Return a mistake under `key` if the plan has no such contrast."""
        labels = [contrast.label for contrast in self.contrasts]
        return (
            [] if label in labels else [f"{key}: no contrast is called {label!r}; {suggest(label, labels)}"]
        )

    def with_setting(self, arm: str, setting: str, value: object) -> "ExperimentSetup":
        """Return a setup in which an arm has another setting. Arms that are built on it change too."""
        return replace(self, tables={**self.tables, arm: _set(self.tables[arm], setting.split("."), value)})

    def with_variant(self, arm: str, setting: str, value: object) -> tuple["ExperimentSetup", str]:
        """Add an arm that differs from `arm` in one setting. Returns the new setup and the new arm's name."""
        name, table = f"{arm} ({setting} = {value})", self.tables.get(arm)
        table = {"model": arm} | (table if isinstance(table, dict) else {})
        tables = {**self.tables, name: _set(table, setting.split("."), value)}
        return replace(
            self, tables=tables, variant_of={**self.variant_of, name: self.variant_of.get(arm, arm)}
        ), name

    def setting_error(self, arm: str, setting: str, value: object) -> str | None:
        """Return the error that this setting would cause, or None if the arm accepts it."""
        varied, name = self.with_variant(arm, setting, value)
        try:
            varied.arm(name)
        except InputError as error:
            return str(error).partition(": ")[2].replace(name, arm)
        return None

    def transforms_of(self, arm: str) -> tuple[int, ...]:
        """Return the indices of the transforms that this arm sees, beyond those already in `study`."""
        own = self.variant_of.get(arm, arm)
        return tuple(number for number, transform in enumerate(self.transforms) if own in transform.arms)

    def seen_by(self, arm: str) -> Study:
        """Return the study as an arm sees it in the scored period."""
        transforms = [self.transforms[number] for number in self.transforms_of(arm)]
        return transformed_study(transforms, self.periods[SCORED].of(self.study))

    def arm_for(self, name: str, series_id: str) -> Arm:
        """Return the arm with any settings that its transforms give it for this series."""
        setup = self
        for number in self.transforms_of(name):
            for setting, value in self.transforms[number].settings_for(series_id, self.series).items():
                setup, name = setup.with_variant(name, setting, value)
        return setup.arm(name)

    def origins(self, period: str = SCORED) -> np.ndarray:
        """Return the period's origins, in µs."""
        placed = self.periods[period]
        origins = study_origins(placed.of(self.study))
        return origins[origins_within(origins, RowLimits(origins=placed.spans))]

    def request(self, period: str = SCORED) -> ScoreRequest:
        """Return the rows and slices to score in a period."""
        rows = self.settings.rows
        request = ScoreRequest(
            slices=self.slices,
            sql_slices=self.conditions,
            limits=RowLimits(rows.leads, self.periods[period].spans, self.series, rows.slice),
            actuals=self.actuals,
        )
        request = replace(request, block_metrics=(*request.block_metrics, *self.block_metrics))
        return with_contrasts(request, self.contrasts)

    def slicing(self) -> Slicing:
        return Slicing.of(self.study.config, self.request())

    def score(self, period: str, arms: Sequence[str], contrasts: Sequence[ContrastSettings] = ()) -> Results:
        """Score any arms on the plan's rows in one period."""
        started, study = time.perf_counter(), self.periods[period].of(self.study)
        files = {name: study.forecasts[name] for name in arms if name in study.forecasts}
        models = {name: self.arm(name) for name in arms if name not in files}
        used = [*files, *(name for model in models.values() for name in model.files)]
        study = replace(
            study,
            forecasts={name: study.forecasts[name] for name in used},
            config=study.config.model_copy(update={"arms": {}}),
        )
        arm_set = ArmSet.of(study, [*files, models], self.store)
        arm_set = replace(arm_set, variants=self._variants(list(models), period))
        with self.steps(f"{period} period") as progress:
            return evaluate(
                arm_set, self.request(period), contrasts, self.jobs, self.scheduler, progress, started
            )

    def _variants(self, arms: Sequence[str], period: str) -> dict[str, StudyVariant]:
        """Return each transformed arm's version of the study. Arms with the same transforms share one."""
        variants: dict[str, StudyVariant] = {}
        for numbers in {self.transforms_of(name) for name in arms} - {()}:
            names = [name for name in arms if self.transforms_of(name) == numbers]
            transforms = tuple(self.transforms[number] for number in numbers)
            files = {file: self.study.forecasts[file] for name in names for file in self.arm(name).files}
            base = replace(self.periods[period].of(self.study), forecasts=files)
            variant = StudyVariant(
                name=", ".join(map(repr, transforms)),
                study=transformed_study(transforms, base),
                split=partial(split_episodes, transforms),
                fleet_wide=any(transform.fleet_wide for transform in transforms),
                overrides={
                    (name, series_id): self.arm_for(name, series_id)
                    for series_id in self.series
                    if any(transform.settings_for(series_id, self.series) for transform in transforms)
                    for name in names
                },
            )
            variants |= dict.fromkeys(names, variant)
        return variants


def pooled_metric(totals: Totals, arm: str, metric: str, slice_name: str) -> float | None:
    """Return an arm's metric on a slice, pooled over series, or None if the slice has no rows."""
    if slice_name not in totals.slice_names:
        return None
    found = float(totals.pooled(metric)[totals.arms.index(arm), totals.slice_names.index(slice_name)])
    return found if np.isfinite(found) else None


def _set(table: Any, path: Sequence[str], value: object) -> Any:
    """Return a copy of a nested table, with `value` at `path`."""
    if not path:
        return value
    table = table if isinstance(table, dict) else {}
    return {**table, path[0]: _set(table.get(path[0]), path[1:], value)}
