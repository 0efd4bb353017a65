"""The task that scores one series, and the checks that come before any of them runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.labels import HINDSIGHT_LABELS
from gridbench.engine.core.settings import suggest
from gridbench.engine.evaluation.arm_set import ArmSet, SeriesForecasts, describe_failure, study_limits
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import MONDAY
from gridbench.engine.scoring.levels import metrics_to_compare
from gridbench.engine.scoring.metrics import contrast_metric
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Learned
from gridbench.engine.scoring.rows.omissions import Reach
from gridbench.engine.scoring.series.reduce import Scoring, SeriesTotals, score_series
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import ALL, GENERATORS
from gridbench.engine.store.folder import Tally
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.series import Readings
from gridbench.engine.weather.coverage import rows_with_run


@dataclass(frozen=True)
class ScoredSeries:
    """What the task returns for one series."""

    counts: ledger.Counts
    totals: SeriesTotals | None = None
    reach: tuple[Reach | None, ...] = ()  # by arm
    tally: Tally = field(default_factory=Tally)
    unsaved: str | None = None  # why its work could not be stored
    learned: tuple[Learned, ...] = ()
    impossible: int = 0  # readings


@dataclass(frozen=True)
class ScoreTask:
    """Forecasts and scores one series at a time. It is picklable, so that workers can run it."""

    arm_set: ArmSet
    scoring: Scoring
    origins: np.ndarray | None  # the models'; None where they follow the files
    actuals: Mapping[str, Readings]
    detected: tuple[Event, ...] = ()  # switching found in hindsight, for the slices that need it

    @property
    def labels(self) -> tuple[str, ...]:
        return (HINDSIGHT_LABELS,) if self.scoring.slicing.needs_detector else ()

    def __call__(self, series_id: str) -> ScoredSeries:
        try:
            return self._score(series_id)
        except (InputError, MemoryError, OSError):  # the other series would meet these too
            raise
        except Exception as error:
            return self.failed(series_id, describe_failure(error))

    def failed(self, series_id: str, reason: str) -> ScoredSeries:
        """Return the result for a series on which every arm failed."""
        none = np.zeros(len(self.scoring.arms), np.int64)
        return ScoredSeries(
            {ledger.OFFERED: none, ledger.KEPT: none, ledger.Entry("failed", reason): none + 1}
        )

    def _score(self, series_id: str) -> ScoredSeries:
        study, scoring, tally = self.arm_set.study, self.scoring, Tally()
        series = study.series(series_id)
        forecasts = SeriesForecasts(self.arm_set, series, self.origins, scoring.limits)
        sources = forecasts.sources()
        if series_id in self.actuals:  # in the same points as the readings would be
            meter = replace(series.meter, capacity=series.capacity())
            series = replace(series, meter=meter, readings=self.actuals[series_id])
        periods = PeriodAttributes(series, study.settings, study.events, forecasts.expected, self.detected)
        errors = np.array([forecasts.failures.get(arm, "") for arm in scoring.arms])
        row_set, totals = score_series(scoring, periods, sources, errors != "", tally)
        counts = dict(row_set.counts)
        for error in forecasts.failures.values():
            counts[ledger.Entry("failed", error)] = (errors == error).astype(np.int64)
        if totals:
            counts |= totals.counts(scoring.levels)
            models = np.isin(scoring.arms, list(self.arm_set.models)) & (errors == "")
            rows = row_set.segments.joined()
            if models.any() and (reached := rows_with_run(study, series_id, rows)) is not None:
                counts |= {ledger.WITH_RUN: models * reached, ledger.WANTS_RUN: models * len(rows)}
        learned = forecasts.learned() if totals and series_id in scoring.fan_series else ()
        unsaved, whole = forecasts.finish(tally), tally["reused", "weeks"] and not tally["computed", "weeks"]
        tally["reused" if whole else "computed", "series"] += 1
        impossible = int(series.screening.impossible.sum())
        return ScoredSeries(counts, totals, row_set.reach, tally, unsaved, learned, impossible)


def plan_tasks(
    arm_set: ArmSet, request: ScoreRequest
) -> tuple[ScoreTask, list[str], dict[str, ledger.Counts]]:
    """Return the task, the series to run it on, and the ledger of series that only the files know."""
    study, settings = arm_set.study, arm_set.study.settings
    for name in request.block_metrics:
        contrast_metric(name, arm_set.levels)
    for series_id, readings in request.actuals.items():
        if series_id not in study.meters or readings.grid != study.readings[series_id].grid:
            raise InputError(f"actuals: series {series_id!r} must be in the study, with the same periods")
    # Cold nights and sunny middays cost little once a model has prepared the weather.
    usual = FAMILIES["weather"] if arm_set.models and (study.weather or study.weather_runs) else ()
    slicing = Slicing.of(study.config, request, usual)
    ids = chosen_series(arm_set, request.limits.series)
    if taken := next((name for name in (ALL, GENERATORS) if name in ids), None):
        raise InputError(f"power: the series id {taken!r} names a pool of series in the results; rename it")

    limits, origins = study_limits(settings, request.limits), arm_set.model_origins()
    first_origin = day_number(settings.first_origin) * DAY if settings.first_origin else None
    starts = [first_origin, None if origins is None else int(origins[0])]
    starts += [min((first for first, _ in request.limits.origins or ()), default=None)]
    arm_levels = tuple(map(arm_set.levels_of, arm_set.names))
    scoring = Scoring(
        arms=arm_set.names,
        leading=tuple(name in arm_set.files or not arm_set.follows_files for name in arm_set.names),
        built_in=tuple(_is_built_in(arm_set, name) for name in arm_set.names),
        arm_levels=arm_levels,
        levels=arm_set.levels,
        limits=limits,
        slicing=slicing,
        block_schemes=request.block_schemes,
        block_metrics=metrics_to_compare(request.block_metrics, arm_levels),
        anchor=max((start for start in starts if start is not None), default=MONDAY) // DAY * DAY,
        first_origin=first_origin,
        rolling=first_origin is None and origins is not None,
        fan_series=frozenset(ids[:: -(-len(ids) // request.fans) or 1] if request.fans else ()),
    )
    unknown = {} if request.limits.series else unknown_series(arm_set)
    detected = _detected(study) if slicing.needs_detector else ()
    return (
        ScoreTask(arm_set, scoring, origins, request.actuals, detected),
        _running_order(arm_set, ids),
        unknown,
    )


def _is_built_in(arm_set: ArmSet, name: str) -> bool:
    if name in arm_set.files:
        return False
    from gridbench.engine.models.user.adapter import users_models  # a run of files never loads the models

    return not any(users_models(arm_set.models[name]))


def _detected(study: Study) -> tuple[Event, ...]:
    from gridbench.engine.network.switching.detector import find_spells
    from gridbench.engine.network.switching.labels import events_of

    return events_of(find_spells(study))


def chosen_series(arm_set: ArmSet, names: tuple[str, ...] | None = None) -> list[str]:
    """Return the series that some arm may forecast, among those that `names` lists by id or by group."""
    study = arm_set.study
    for group, members in study.config.groups.items():
        _check_series(study, members, f"gridbench.toml: groups.{group}")
    ids = set(study.meters)
    if names is not None:
        ids = {member for name in names for member in study.config.groups.get(name, (name,))}
        _check_series(study, tuple(sorted(ids)), "the row set's series")
    if arm_set.follows_files or not arm_set.models:
        ids &= {series_id for file in arm_set.files.values() for series_id in file.series_rows}
    return sorted(ids)


def _running_order(arm_set: ArmSet, ids: list[str]) -> list[str]:
    """Keep the order of ids, in which files are read fastest, or else group by site to share its weather."""
    meters = arm_set.study.meters
    return ids if arm_set.files else sorted(ids, key=lambda series_id: meters[series_id].site_id or "")


def _check_series(study: Study, ids: tuple[str, ...], place: str) -> None:
    for series_id in ids:
        if series_id not in study.meters:
            raise InputError(
                f"{place}: no series is called {series_id!r}; {suggest(series_id, list(study.meters))}"
            )


def unknown_series(arm_set: ArmSet) -> dict[str, ledger.Counts]:
    """Return the ledger's counts for series that files forecast but that have no readings."""
    offered = [arm_set.files[name].series_rows if name in arm_set.files else {} for name in arm_set.names]
    counts: dict[str, ledger.Counts] = {}
    for series_id in {series_id for rows in offered for series_id in rows} - set(arm_set.study.meters):
        rows = np.array([by_series.get(series_id, 0) for by_series in offered])
        counts[series_id] = {ledger.OFFERED: rows, ledger.KEPT: 0 * rows, ledger.UNKNOWN_SERIES: rows}
    return counts
