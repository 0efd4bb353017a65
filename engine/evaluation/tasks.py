"""The task that scores a batch of series, and the checks that come before any of them runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gridbench.engine.core.clock import DAY, Grid
from gridbench.engine.core.errors import InputError, describe_failure
from gridbench.engine.core.labels import HINDSIGHT_LABELS
from gridbench.engine.evaluation.arm_set import ArmSet, SeriesForecasts, study_limits
from gridbench.engine.evaluation.reuse import StoredFileSource
from gridbench.engine.evaluation.selection import chosen_series, unknown_series
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import MONDAY
from gridbench.engine.scoring.levels import metrics_to_compare
from gridbench.engine.scoring.metrics import COSTS, DAYS, contrast_metric
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Learned
from gridbench.engine.scoring.series.reduce import BatchTotals, Scoring, score_batch
from gridbench.engine.scoring.series.shortlist import Shortlist
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.scoring.totals import ALL, GENERATORS
from gridbench.engine.store.bundles import Bundle
from gridbench.engine.store.folder import Tally, save_all
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.series import Readings, Series
from gridbench.engine.study.topology import children
from gridbench.engine.weather.coverage import rows_with_run

# What a batch of series may hold. Larger batches spend less of their time in Python, and take more memory.
_BATCH_VALUES = 32_000_000  # of all the files' forecasts
_BATCH_SERIES = 64

Batch = tuple[str, ...]  # ids


@dataclass(frozen=True)
class ScoredBatch:
    """What the task returns for some series."""

    series: Batch
    counts: ledger.Counts
    totals: Sequence[BatchTotals] = ()
    reach: np.ndarray | None = None  # (arm, series, field of `Reach`)
    tally: Tally = field(default_factory=Tally)
    unsaved: str | None = None  # why its work could not be stored
    learned: tuple[Learned, ...] = ()
    impossible: Mapping[str, int] = field(default_factory=dict)  # readings, by series


@dataclass(frozen=True)
class ScoreTask:
    """Forecasts and scores a batch of series. It is picklable, so that workers can run it."""

    arm_set: ArmSet
    scoring: Scoring
    origins: np.ndarray | None  # the models'; None where they follow the files
    actuals: Mapping[str, Readings]
    detected: tuple[Event, ...] = ()  # switching found in hindsight, for the slices that need it

    @property
    def labels(self) -> tuple[str, ...]:
        return (HINDSIGHT_LABELS,) if self.scoring.slicing.needs_detector else ()

    def __call__(self, ids: Batch) -> list[ScoredBatch]:
        try:
            by_grid: dict[Grid, list[Series]] = {}
            for series in map(self.arm_set.study.series, ids):
                by_grid.setdefault(series.readings.grid, []).append(series)
            return [self._score(batch) for batch in by_grid.values()]
        except (InputError, MemoryError, OSError):  # the other series would meet these too
            raise
        except Exception as error:
            if len(ids) == 1:
                return self.failed(ids, describe_failure(error))
        return [scored for series_id in ids for scored in self((series_id,))]  # so that only it is lost

    def failed(self, ids: Batch, reason: str) -> list[ScoredBatch]:
        """Return the result for series on which every arm failed."""
        none = np.zeros((len(self.scoring.arms), len(ids)), np.int64)
        counts = {ledger.OFFERED: none, ledger.KEPT: none, ledger.Entry("failed", reason): none + 1}
        return [ScoredBatch(ids, counts)]

    def _score(self, batch: list[Series]) -> ScoredBatch:
        arm_set, study, scoring, tally = self.arm_set, self.arm_set.study, self.scoring, Tally()
        alone = bool(arm_set.models)  # whether the batch is of one series, as models need
        forecasts = [
            SeriesForecasts(arm_set, series, self.origins, scoring.limits, alone) for series in batch
        ]
        first = forecasts[0]
        bundles = {} if alone else self._bundles(batch)
        sources = (
            first.sources() if alone else [self._read(arm, batch, bundles.get(arm)) for arm in scoring.arms]
        )
        batch = [self._with_actuals(series) for series in batch]
        periods = [
            PeriodAttributes(series, study.settings, study.events, own.expected, self.detected)
            for series, own in zip(batch, forecasts, strict=True)
        ]
        errors = np.array([first.failures.get(arm, "") for arm in scoring.arms])
        row_set, totals = score_batch(scoring, periods, sources, errors != "", tally)
        ids, counts = tuple(series.meter.id for series in batch), dict(row_set.counts)
        for error in first.failures.values():
            counts[ledger.Entry("failed", error)] = (errors == error).astype(np.int64)[:, None]
        models = (np.isin(scoring.arms, list(arm_set.models)) & (errors == ""))[:, None]
        if totals and models.any():
            rows = row_set.segments.rows.joined()
            if (reached := rows_with_run(study, ids[0], rows)) is not None:
                counts |= {ledger.WITH_RUN: models * reached, ledger.WANTS_RUN: models * len(rows)}
        learned = first.learned() if totals and totals[0].fans else ()
        unsaved = next(
            filter(None, [save_all(bundles.values()), *(own.finish(tally) for own in forecasts)]), None
        )
        whole = tally["reused", "weeks"] and not tally["computed", "weeks"]
        tally["reused" if whole else "computed", "series"] += len(ids)
        impossible = {each.meter.id: int(np.count_nonzero(each.screening.impossible)) for each in batch}
        return ScoredBatch(ids, counts, totals, row_set.reach, tally, unsaved, learned, impossible)

    def _bundles(self, batch: list[Series]) -> dict[str, Bundle]:
        """Open the stored totals of each file whose versions are known."""
        store, slicing = self.arm_set.store, self.scoring.slicing
        # A model's key covers the weather that such slices are chosen by, but a file's version does not.
        if not store or any(slicing.rule(name).slice.family == "weather" for name in slicing.names):
            return {}
        place = self.arm_set.study.folder, [series.meter.id for series in batch]
        files = self.arm_set.files.items()
        return {arm: store.bundle("totals", place, arm) for arm, file in files if file.versions is not None}

    def _read(self, arm: str, batch: list[Series], bundle: Bundle | None) -> ForecastSource:
        file, levels = self.arm_set.files[arm], self.arm_set.levels_of(arm).given
        if bundle:
            return StoredFileSource(file, batch, levels, bundle)
        forecast, left_out = file.read_batch(batch, levels)
        return ForecastSource(forecast, levels, left_out)

    def _with_actuals(self, series: Series) -> Series:
        """Swap in any replacement actuals, which are scored in the same points as the readings would be."""
        if (actuals := self.actuals.get(series.meter.id)) is None:
            return series
        return replace(series, meter=replace(series.meter, capacity=series.capacity()), readings=actuals)


def plan_tasks(arm_set: ArmSet, request: ScoreRequest) -> tuple[ScoreTask, list[Batch], list[ScoredBatch]]:
    """Return the task, the batches to run it on, and the account of series that only the files know."""
    study, settings = arm_set.study, arm_set.study.settings
    compared = [contrast_metric(name, arm_set.levels) for name in request.block_metrics]
    summed = [metric.name for metric in compared if metric.name not in COSTS]
    summed += [DAYS] * any(metric.over == DAYS for metric in compared)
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
    first_origin = settings.first_midnight
    starts = [first_origin, None if origins is None else int(origins[0])]
    starts += [min((first for first, _ in request.limits.origins or ()), default=None)]
    arm_levels = tuple(map(arm_set.levels_of, arm_set.names))
    scoring = Scoring(
        arms=arm_set.names,
        leading=tuple(map(arm_set.leads, arm_set.names)),
        built_in=tuple(_is_built_in(arm_set, name) for name in arm_set.names),
        arm_levels=arm_levels,
        levels=arm_set.levels,
        limits=limits,
        slicing=slicing,
        block_schemes=request.block_schemes,
        block_metrics=metrics_to_compare(summed, arm_levels),
        anchor=max((start for start in starts if start is not None), default=MONDAY) // DAY * DAY,
        first_origin=first_origin,
        rolling=first_origin is None and origins is not None,
        shortlist=Shortlist(request.fans),
        flexibility=study.config.flexibility,
        related=frozenset(name for parent, own in children(study.meters).items() for name in (parent, *own)),
    )
    unknown = [] if request.limits.series else _unknown_rows(arm_set)
    detected = _detected(study) if slicing.needs_detector else ()
    return (
        ScoreTask(arm_set, scoring, origins, request.actuals, detected),
        _batches(arm_set, ids),
        unknown,
    )


def _is_built_in(arm_set: ArmSet, name: str) -> bool:
    if name in arm_set.files or arm_set.models[name].files:
        return False
    from gridbench.engine.models.user.adapter import users_models  # a run of files never loads the models

    return not any(users_models(arm_set.models[name]))


def _detected(study: Study) -> tuple[Event, ...]:
    from gridbench.engine.network.switching.detector import find_spells
    from gridbench.engine.network.switching.labels import events_of

    return events_of(find_spells(study))


def _batches(arm_set: ArmSet, ids: list[str]) -> list[Batch]:
    """Cut the series into batches, which never depend on the number of jobs.

    Files are read fastest in order of id. Without files, series are grouped by site to share its weather.
    """
    if not arm_set.files:
        ids = sorted(ids, key=lambda series_id: arm_set.study.meters[series_id].site_id or "")
    # A model takes far longer than scoring does, and each series has members of its own in an ensemble.
    if arm_set.models or any(file.levels is None for file in arm_set.files.values()):
        return [(series_id,) for series_id in ids]
    sizes = [sum(file.size(series_id) for file in arm_set.files.values()) for series_id in ids]

    def halved(start: int, count: int) -> list[Batch]:
        """Halving seldom changes a batch as its files grow, and totals are stored by batch."""
        if count > 1 and sum(sizes[start : start + count]) > _BATCH_VALUES:
            return halved(start, count // 2) + halved(start + count // 2, count - count // 2)
        return [tuple(ids[start : start + count])] if start < len(ids) else []

    return [batch for start in range(0, len(ids), _BATCH_SERIES) for batch in halved(start, _BATCH_SERIES)]


def _unknown_rows(arm_set: ArmSet) -> list[ScoredBatch]:
    if not (ids := tuple(unknown_series(arm_set))):
        return []
    offered = [arm_set.files[name].series_rows if name in arm_set.files else {} for name in arm_set.names]
    rows = np.array([[by_series.get(series_id, 0) for series_id in ids] for by_series in offered])
    return [ScoredBatch(ids, {ledger.OFFERED: rows, ledger.KEPT: 0 * rows, ledger.UNKNOWN_SERIES: rows})]
