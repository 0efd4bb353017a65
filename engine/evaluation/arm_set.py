"""The arms of a run, and their forecasts of one series at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError, NoRowsError, describe_failure
from gridbench.engine.core.output import file_name
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.settings import suggest
from gridbench.engine.core.tasks.executor import job_count, one_blas_thread
from gridbench.engine.core.tasks.shared_work import in_any_order
from gridbench.engine.evaluation.reuse import StoredForecastSource
from gridbench.engine.scoring.levels import ArmLevels, choose_levels, show_levels
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Learned
from gridbench.engine.scoring.rows.row_set import origins_within
from gridbench.engine.scoring.series.source import ForecastSource, no_forecast
from gridbench.engine.store.folder import Store, Tally
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import StudySettings

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm
    from gridbench.engine.backtest.runner import Backtest, SeriesRun
    from gridbench.engine.evaluation.variants import StudyVariant, VariantRun

EVERY_ARM = "all"
_LONGEST_NAME = 200  # bytes, as a file's name; file systems allow 255, with the suffix
_FOREVER = 2**62
Made = TypeVar("Made")

# Names, as a list or with commas; or a mapping from names to models. A list may hold such mappings too.
Arms = str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any]


@dataclass(frozen=True)
class ArmSet:
    """The arms of one run, with the study and the quantile levels that they share."""

    study: Study
    files: Mapping[str, ForecastFile]
    models: Mapping[str, "Arm"]  # built in, and users' own
    levels: Levels
    store: Store | None = None
    variants: Mapping[str, "StudyVariant"] = field(default_factory=dict)  # for models that see other data
    empty: Mapping[str, str] = field(default_factory=dict)  # arms left out, each with the empty file it needs

    @classmethod
    def of(cls, study: Study, arms: Arms, store: Store | None = None) -> "ArmSet":
        """Resolve and check the arms that were asked for."""
        names, objects = _wanted(study, arms)
        check_arm_names([*names, *objects])
        for name in names:
            if name in study.forecasts and name in study.config.arms:
                raise InputError(
                    f"gridbench.toml: arms.{name}: {study.forecasts[name].source} has this name; rename one"
                )
        files = {name: study.forecasts[name] for name in names if name in study.forecasts}
        empty = {name: study.empty_forecasts[name] for name in names if name in study.empty_forecasts}
        models = _models(study, [name for name in names if name not in (*files, *empty)], objects)
        for name, model in list(models.items()):
            if lacking := sorted(study.empty_forecasts.keys() & model.files):
                empty[name] = study.empty_forecasts[lacking[0]]
                del models[name]
        if not files and not models:
            raise NoRowsError(
                f"{', '.join(sorted(set(empty.values())))}: has no rows with values; export it again"
            )
        # The store's keys cover only gridbench's source, and so not a subclass of `Arm` from elsewhere.
        homes = (type(inner).__module__ for model in models.values() for inner in model.walk())
        store = store if all(home.startswith("gridbench.") for home in homes) else None
        levels = choose_levels(study.settings, files.values(), bool(models))
        return cls(study, files, models, levels, store, empty=empty)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted((*self.files, *self.models)))

    def levels_of(self, arm: str) -> ArmLevels:
        return ArmLevels.of(self.study.settings, self.files.get(arm), self.levels)

    @cached_property
    def files_used(self) -> Mapping[str, ForecastFile]:
        """The files that are arms, and those that models are built on."""
        inside = (name for model in self.models.values() for name in model.files)
        return {**self.files, **{name: self.study.forecasts[name] for name in inside}}

    @property
    def warnings(self) -> list[str]:
        """The study's, and one for each model whose outer quantiles are extended from a file's."""
        found = list(self.study.warnings)
        for name, model in self.models.items():
            for file in dict.fromkeys(model.quantile_files):
                own = self.study.forecasts[file].levels
                if own and (beyond := [at for at in self.levels if not own[0] <= at <= own[-1]]):
                    found.append(
                        f"{name}: {file} has no quantiles at {show_levels(beyond)}, so they are extended as "
                        "a normal's would be; to use only its own, set levels under [study]"
                    )
        return found

    @property
    def follows_files(self) -> bool:
        """Whether models take their origins from the files, because the study sets none."""
        settings = self.study.settings
        if settings.times_origins:
            return False
        undated = not (settings.first_origin or settings.last_origin)
        return any(model.files for model in self.models.values()) or (bool(self.files) and undated)

    def leads(self, arm: str) -> bool:
        """Whether an arm's rows count as offered where no other arm has them."""
        return arm in self.files or not (self.files and self.follows_files)

    @property
    def has_outside_inputs(self) -> bool:
        """Whether some model may read more than the study's tables, such as a file of weights."""
        if not self.models:
            return False
        from gridbench.engine.models.user.adapter import users_models

        return any(model.costly or users_models(model) for model in self.models.values())

    @cached_property
    def backtest(self) -> "Backtest":
        from gridbench.engine.backtest.runner import Backtest

        return Backtest(self.study, self.levels, self.store, name="")

    def __getstate__(self) -> dict[str, Any]:
        """Another process makes a backtest of its own."""
        return {name: value for name, value in vars(self).items() if name != "backtest"}

    def model_origins(self) -> np.ndarray | None:
        """Return the models' origins, or None if each series takes those of its files."""
        if self.follows_files or not self.models:
            return None
        from gridbench.engine.backtest.origins import study_origins

        return study_origins(self.study)

    def workload(self, series: int, origins: np.ndarray | None) -> int | None:
        """Count the forecasts to be made, for `dispatch_tasks`. Baselines cost too little to count.

        Returns None if the run is to stay in one process, as it must to share a model's weights or fit.
        """
        if any(getattr(inner, "one_process", False) for arm in self.models.values() for inner in arm.walk()):
            return None
        staged = sum(hasattr(arm, "source") for arm in self.models.values())
        return series * staged * (0 if origins is None else len(origins)) if self.models else None

    def running(
        self, ids: Sequence[str], origins: np.ndarray | None, limits: RowLimits, jobs: int | None
    ) -> AbstractContextManager[None]:
        """Return the context in which to run the tasks of these series, in this order."""
        if self.models:
            due = [] if origins is None else origins[origins_within(origins, limits)].tolist()
            self.backtest.expect(ids, due, job_count(jobs))
        return one_blas_thread() if self.models else nullcontext()


def check_arm_names(names: Iterable[str]) -> None:
    """Refuse names that could not each name a file of their own, on any system."""
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str) or not name:
            raise InputError(f"arms: {name!r} cannot name an arm; give each a name in text")
        if len(file_name(name).encode()) > _LONGEST_NAME:
            raise InputError(
                f"the arm's name {name[:30]!r}... is too long; shorten it to {_LONGEST_NAME} characters, "
                "or fewer if it has accents or symbols"
            )
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise InputError(f"the arms {other!r} and {name!r} differ only in case; rename one")


def _wanted(study: Study, arms: Arms) -> tuple[list[str], dict[str, Any]]:
    """Return the arms that were asked for by name alone, and the models that were given by name."""
    names: list[str] = []
    objects: dict[str, Any] = {}
    known = {*study.forecasts, *study.empty_forecasts, *study.config.arms}
    for entry in [arms] if isinstance(arms, str | Mapping) else arms:
        if isinstance(entry, Mapping):
            objects.update(entry)
        elif isinstance(entry, str):
            names += [entry] if entry in known else filter(None, map(str.strip, entry.split(",")))
        else:
            raise InputError('arms: give each model a name, as in arms=["gam", {"mine": model}]')
    if EVERY_ARM in names:
        if not known:
            from gridbench.engine.catalogue import STANDARD_ARMS

            known = set(STANDARD_ARMS)
        names = [*known, *(name for name in names if name != EVERY_ARM)]
    if not names and not objects:
        raise InputError("no arm is named; give --arms all, or names such as --arms manual_heuristic,gam")
    return sorted(set(names) - set(objects)), objects


def _models(study: Study, names: list[str], objects: Mapping[str, Any]) -> dict[str, "Arm"]:
    if not names and not objects:
        return {}
    from gridbench.engine.catalogue import BUILT_IN_ARMS, as_arm, resolve_arms

    known = [*study.forecasts, *study.config.arms, *BUILT_IN_ARMS]
    for name in names:
        if name not in known:
            raise InputError(
                f"no arm is called {name!r}: it is not in forecasts/, under [arms] in gridbench.toml, "
                f"or built in; {suggest(name, known)}"
            )
    # A model that is built on an empty file is resolved like any other, and then left out.
    files: dict[str, Any] = {
        arm: SimpleNamespace(source=name, levels=None) for arm, name in study.empty_forecasts.items()
    }
    files |= study.forecasts
    return {
        **resolve_arms(study.config, names, study.folder, files=files),
        **{name: as_arm(model, study.config, study.folder, files) for name, model in objects.items()},
    }


def study_limits(settings: StudySettings, limits: RowLimits) -> RowLimits:
    """Narrow the limits to the origins and horizon that the study sets."""
    if settings.origin_every > DAY:
        limits = replace(limits, cycle=settings.origin_cycle)
    if settings.horizon:
        over, up_to = limits.leads or (0, _FOREVER)
        limits = replace(limits, leads=(over, max(min(up_to, settings.horizon), over)))
    if settings.first_origin or settings.last_origin:
        first = -_FOREVER if settings.first_midnight is None else settings.first_midnight
        stop = (day_number(settings.last_origin) + 1) * DAY if settings.last_origin else _FOREVER
        spans = ((-_FOREVER, _FOREVER),) if limits.origins is None else limits.origins
        limits = replace(limits, origins=tuple((max(low, first), min(high, stop)) for low, high in spans))
    return limits


class SeriesForecasts:
    """One series' forecasts from every arm. A model that fails has none, and is named in `failures`."""

    def __init__(
        self,
        arm_set: ArmSet,
        series: Series,
        origins: np.ndarray | None,
        limits: RowLimits,
        read: bool = True,
    ) -> None:
        """Without `read`, the files are left for the caller to read."""
        self._arm_set, self._series_id = arm_set, series.meter.id
        self.failures: dict[str, str] = {}
        self._variant_runs: dict[StudyVariant, VariantRun] = {}
        self._nothing = nothing = no_forecast(arm_set.levels)
        self._read = {
            name: file.read(series, arm_set.levels_of(name).given)
            if series.meter.id in file.series_rows
            else nothing
            for name, file in arm_set.files.items()
            if read
        }
        if origins is None:
            inside = {name for model in arm_set.models.values() for name in model.files}
            issues = [arm_set.backtest.issues(name, series.meter.id) for name in inside]
            issues += [given.rows.origin for given in (nothing, *self._read.values())]
            origins = np.unique(np.concatenate(issues))
        self._origins = origins[origins_within(origins, limits)]

    def by_arm(self, origins: Mapping[str, np.ndarray] | None = None) -> dict[str, Forecast]:
        """Return each arm's whole forecast. `origins` replaces the run's for some models."""

        def of_model(name: str, model: "Arm") -> Forecast:
            if name in self._arm_set.variants:
                return self._variant_run(name).forecast(name, model)
            return self.run.forecast(model, (origins or {}).get(name, self._origins))

        return self._each(lambda _, given: given, of_model)

    def sources(self) -> list[ForecastSource]:
        """Return each arm's forecasts for scoring. With a store, models forecast only the weeks it lacks."""

        def as_source(name: str, given: Forecast) -> ForecastSource:
            return ForecastSource(given, self._arm_set.levels_of(name).given)

        def of_model(name: str, model: "Arm") -> ForecastSource:
            if name in self._arm_set.variants:
                return self._variant_run(name).source(name, model)
            if self.run.store:
                return StoredForecastSource(self.run, model, self._origins)
            return as_source(name, self.run.forecast(model, self._origins))

        return list(self._each(as_source, of_model).values())

    def _each(
        self, given: Callable[[str, Forecast], Made], run: Callable[[str, "Arm"], Made]
    ) -> dict[str, Made]:
        found, models = {name: given(name, own) for name, own in self._read.items()}, self._arm_set.models

        def attempt(name: str) -> Made:
            try:
                if len(self._origins):
                    return run(name, models[name])
            except (InputError, MemoryError):
                raise
            except Exception as error:
                self.failures[name] = describe_failure(error)
            return given(name, self._nothing)

        found |= zip(models, in_any_order(attempt, list(models)), strict=True)
        self.failures = {name: self.failures[name] for name in models if name in self.failures}  # in order
        return {name: found[name] for name in self._arm_set.names}

    def learned(self) -> tuple[Learned, ...]:
        """Return what the models learned of this series, for the report."""
        skipped = {*self.failures, *self._arm_set.variants}
        models = {name: arm for name, arm in self._arm_set.models.items() if name not in skipped}
        if not models or not len(self._origins):
            return ()
        from gridbench.engine.evaluation.learned import learned_by

        return learned_by(models, self.run, self._origins)

    def finish(self, tally: Tally) -> str | None:
        """Add the fits to `tally` and store the new work. Returns the error message, or None on success."""
        errors = [run.close(tally) for run in self._variant_runs.values()]
        self._variant_runs.clear()
        if run := vars(self).pop("run", None):
            tally.update(run.tally)
            errors.append(run.close())
        return next(filter(None, errors), None)

    def _variant_run(self, name: str) -> "VariantRun":
        from gridbench.engine.evaluation.variants import VariantRun

        arm_set, variant = self._arm_set, self._arm_set.variants[name]
        if variant not in self._variant_runs:
            self._variant_runs[variant] = VariantRun(
                variant, self._series_id, self._origins, arm_set.levels, arm_set.store
            )
        return self._variant_runs[variant]

    @cached_property
    def run(self) -> "SeriesRun":
        """The models' work on this series."""
        return self._arm_set.backtest.series(self._series_id)

    def expected(self, column: str, rows: Rows) -> np.ndarray | None:
        """Return the ensemble mean of a weather column, as known at each row's origin."""
        study = self._arm_set.study
        if not study.weather and not study.weather_runs:
            return None
        return self.run.expected(column, rows)
