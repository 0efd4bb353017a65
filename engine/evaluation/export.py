"""Each arm's forecasts as frames, a series at a time, from the same code that is backtested."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gridbench.engine.core import clock
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import STAMP
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.tasks.dispatch import dispatch_tasks
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.core.wording import name_series
from gridbench.engine.evaluation.arm_set import Arms, ArmSet, SeriesForecasts, study_limits
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.evaluation.outlook.paths import MEMORY_DAYS, draw_paths
from gridbench.engine.evaluation.outlook.tables import BuyingLevels, Outlook, OutlookTables, SeriesOutlook
from gridbench.engine.evaluation.selection import chosen_series, named_series, unknown_series
from gridbench.engine.readers.limits import CELLS, MEMBERS, check_limit
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.row_set import within
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.source import quantiles_of
from gridbench.engine.store.folder import Store, Tally, report_unsaved
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.freshness import OVERDUE, StaleInput, stale_inputs, stale_warnings
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import DEFAULT_HORIZON

if TYPE_CHECKING:
    from gridbench.engine.evaluation.explaining.generation import PartsExport

LATEST = "latest"
_MOST_STRAYS = 3  # origins; more than this after a gap are a file that has resumed
_PAST = (MEMORY_DAYS + 1) * clock.DAY

Origin = str | date | datetime | None
_Made = tuple[pl.DataFrame, SeriesOutlook | None]
# What each arm made or why it has no rows; the arms with a stray origin; and any error from saving the fits.
_SeriesFrames = tuple[dict[str, _Made | str], list[str], str | None]


@dataclass(frozen=True)
class Export:
    """One run of `forecast`. Its warnings are complete once `frames` has been read to the end."""

    arm_set: ArmSet
    origins: np.ndarray | None  # the models'; None where they follow the files
    limits: RowLimits
    latest: bool  # whether a file gives only each series' last origin
    with_actuals: bool = False
    paths: int | None = None  # how many to draw, in place of quantiles
    parts: "PartsExport | None" = None
    buying: BuyingLevels = field(default_factory=dict)  # for the watch list
    _gaps: dict[str, dict[str, str]] = field(default_factory=dict)  # by arm, then series: why it has no rows
    _outdated: dict[str, list[str]] = field(default_factory=dict)  # by file: series whose last origin is old
    _strays: dict[str, list[str]] = field(default_factory=dict)  # by file: series with a stray last origin

    @classmethod
    def of(
        cls,
        study: Study,
        arms: Arms,
        origin: Origin,
        store: Store | None,
        series: str | Sequence[str] | None = None,
        with_actuals: bool = False,
        paths: int | None = None,
        parts: bool = False,
    ) -> "Export":
        if paths is not None and not (isinstance(paths, Integral) and 2 <= paths <= MEMBERS):
            raise InputError(f"--paths: give a whole number from 2 to {MEMBERS:,}, not {paths!r}")
        named = None if series is None else named_series(study, series)
        limits = study_limits(study.settings, RowLimits(series=named))
        export = cls._from(ArmSet.of(study, arms, store), origin, limits)
        if paths and export.origins is not None and export.arm_set.models and (ids := export._ids):
            leads = (study.settings.horizon or DEFAULT_HORIZON) // study.readings[ids[0]].grid.step
            _check_size(ids[0], len(export.origins) * leads * paths)  # now, not after the backtest
        if parts:
            from gridbench.engine.evaluation.explaining.generation import PartsExport

            export = replace(export, parts=PartsExport(export.arm_set))
        return replace(export, with_actuals=with_actuals, paths=paths and int(paths))

    @classmethod
    def _from(cls, arm_set: ArmSet, origin: Origin, limits: RowLimits) -> "Export":
        study = arm_set.study
        if origin is None:
            return cls(arm_set, arm_set.model_origins(), limits, False)
        from gridbench.engine.backtest.origins import daily_origins, latest_origin

        limits = replace(limits, cycle=None)
        if origin == LATEST:
            return cls(arm_set, np.array([latest_origin(study)]), replace(limits, origins=None), True)
        moment = _parse_origin(origin)
        if isinstance(moment, datetime):
            first = clock.from_datetime(moment)
            return cls(arm_set, np.array([first]), replace(limits, origins=((first, first + 1),)), False)
        first = clock.from_datetime(datetime.combine(moment, time(), UTC))
        origins = (
            None if arm_set.follows_files else daily_origins(study.settings, first, first + clock.DAY - 1)
        )
        return cls(arm_set, origins, replace(limits, origins=((first, first + clock.DAY),)), False)

    def frames(
        self, jobs: int | None, scheduler: str | None, progress: Progress | None
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each arm's name and frame, a series at a time. It is an error if no arm has any."""
        arm_set, ids, (origins, limits) = self.arm_set, self._ids, self._with_past
        empty, unsaved = set(arm_set.names), None
        workload = arm_set.workload(len(ids), origins)
        with arm_set.running(ids, origins, limits, jobs):
            done = dispatch_tasks(self._series, self._lost, ids, jobs, scheduler, progress, workload)
            for series_id, (by_arm, strays, reason) in zip(ids, done, strict=True):
                unsaved = unsaved or reason
                for name in strays:
                    self._strays.setdefault(name, []).append(series_id)
                for name, made in by_arm.items():
                    if isinstance(made, str):
                        self._gaps.setdefault(name, {})[series_id] = made
                    else:
                        empty.discard(name)
                        frame, outlook = made
                        if outlook:
                            self.outlook.add(name, series_id, outlook)
                        if self.latest and self._is_outdated(frame):
                            self._outdated.setdefault(name, []).append(series_id)
                        yield name, frame
        report_unsaved(arm_set.store, unsaved)
        if len(empty) == len(arm_set.names):
            raise self.lacking(empty)

    def lacking(self, arms: Iterable[str], outcome: str = "") -> InputError:
        """Make the error for arms that have no rows at all."""
        lines = (f"there are no forecasts from {', '.join(sorted(arms))}{outcome}", *self.warnings())
        remedy = "failing another cause, check --origin, and first_origin and last_origin in gridbench.toml"
        return InputError("\n".join((*lines, remedy)))

    @cached_property
    def outlook(self) -> OutlookTables:
        """The watch list and the tables of paths, which are complete once `frames` has been read."""
        latest = int(self.origins[-1]) if self.latest and self.origins is not None else None
        return OutlookTables(self.arm_set.study, self._ids, latest, bool(self.paths))

    def __getstate__(self) -> dict[str, object]:
        """Workers have no use for the lines that are collected here."""
        return {name: value for name, value in vars(self).items() if name != "outlook"}

    @cached_property
    def _first_day(self) -> int:
        from gridbench.engine.backtest.origins import first_day

        return first_day(self.arm_set.study.settings, reading_span(self.arm_set.study))

    @cached_property
    def _ids(self) -> list[str]:
        return chosen_series(
            self.arm_set, self.limits.series, bool(self.arm_set.models) and self.origins is not None
        )

    @cached_property
    def _with_past(self) -> tuple[np.ndarray | None, RowLimits]:
        """The origins to forecast, and their limits. Paths learn from the forecasts before those exported."""
        if not self.paths:
            return self.origins, self.limits
        spans = self.limits.origins and tuple((first - _PAST, stop) for first, stop in self.limits.origins)
        origins = None if self.origins is None else self._and_before(self.origins)
        return origins, replace(self.limits, origins=spans)

    def _and_before(self, origins: np.ndarray) -> np.ndarray:
        """Add the study's origins whose errors the paths of these origins learn from."""
        if not self.paths or not len(origins):
            return origins
        from gridbench.engine.backtest.origins import daily_origins

        settings = self.arm_set.study.settings
        earlier = daily_origins(settings, int(origins[0]) - _PAST, int(origins[-1]) - 1)
        return np.union1d(earlier[clock.in_cycle(earlier, settings.origin_cycle)], origins)

    @cached_property
    def stale(self) -> tuple[StaleInput, ...]:
        """The models' feeds that had stopped by the last origin."""
        study = self.arm_set.study
        if not self.arm_set.models or self.origins is None:
            return ()
        return stale_inputs(
            study, chosen_series(self.arm_set, self.limits.series, True), int(self.origins[-1])
        )

    def labels(self, arm: str) -> tuple[str, ...]:
        """Return the labels, such as "hindsight weather", that one arm's forecasts carry."""
        models = self.arm_set.models
        return labels_of(self.arm_set.study, [arm], [models[arm]] if arm in models else [])

    def warnings(self) -> tuple[str, ...]:
        found = self.arm_set.warnings
        if self.origins is not None:
            found += stale_warnings(self.stale, int(self.origins[-1]))
        for name, ids in sorted(self._outdated.items()):
            found.append(
                f"{name} is stale for {name_series(ids)}: its last origin is over a day before the latest"
            )
        for name, ids in sorted(self._strays.items()):
            found.append(
                f"{name} has a stray origin for {name_series(ids)}, far past the rest; it is passed over"
            )
        if unknown := unknown_series(self.arm_set):
            found.append(f"the forecasts of {name_series(unknown)} are left out: there are no readings")
        for name, gaps in sorted(self._gaps.items()):
            for reason in dict.fromkeys(gaps.values()):
                ids = [series_id for series_id, why in gaps.items() if why == reason]
                found.append(f"{name} has no forecast of {name_series(ids)}: {reason}")
        found += self.parts.warnings(self._ids) if self.parts else []
        return (*found, *self.outlook.warnings())

    def _is_outdated(self, frame: pl.DataFrame) -> bool:
        assert self.origins is not None
        return bool(self.origins[-1] - clock.from_datetime(frame["origin"][-1]) > OVERDUE)

    def _lost(self, series_id: str, reason: str) -> _SeriesFrames:
        return dict.fromkeys(self.arm_set.names, reason), [], None

    def _series(self, series_id: str) -> _SeriesFrames:
        series = self.arm_set.study.series(series_id)
        forecasts = SeriesForecasts(self.arm_set, series, *self._with_past)
        found: dict[str, _Made | str] = {}
        strays, issues = [], self._last_issues(series_id)
        for name, given in forecasts.by_arm(
            {arm: self._and_before(own) for arm, own in issues.items()}
        ).items():
            only = issues.get(name, self.origins) if name in self.arm_set.models else None
            if name in self.arm_set.files and self.latest and self.origins is not None and len(given.rows):
                only = np.array([_last_origin(np.unique(given.rows.origin), int(self.origins[-1]))])
                strays += [name] * int(only[0] < given.rows.origin.max())
            reason = forecasts.failures.get(name) or next(
                iter(given.left_out), "it has no rows at these origins"
            )
            if (
                name in self.arm_set.models
                and self.arm_set.models[name].files
                and name not in forecasts.failures
            ):
                reason += ", or nothing in its file for these periods"
            found[name] = self._made(name, series, forecasts, given, only) or reason
        return found, strays, forecasts.finish(Tally())

    def _last_issues(self, series_id: str) -> dict[str, np.ndarray]:
        """Return the latest origin of each arm that is built on files, which waits for their last issues."""
        if not self.latest or self.origins is None:
            return {}
        latest = int(self.origins[-1])

        def last_issue(file: str) -> int:
            issues = self.arm_set.backtest.issues(file, series_id)
            return max(_last_origin(issues, latest), latest) if len(issues) else latest

        return {
            name: np.array([max(map(last_issue, model.files))])
            for name, model in self.arm_set.models.items()
            if model.files
        }

    def _made(
        self, arm: str, series: Series, forecasts: SeriesForecasts, given: Forecast, only: np.ndarray | None
    ) -> _Made | str | None:
        """Return an arm's frame and outlook, or why it can have none, or None if it has no rows.

        `only` holds the origins to keep, beyond the limits of the run.
        """
        study, arm_levels = self.arm_set.study, self.arm_set.levels_of(arm)
        rows, grid, levels = given.rows, series.readings.grid, arm_levels.given
        quantiles = quantiles_of(given, levels)
        segments, inside = within(Segments.of(rows), grid, self.limits)
        if only is not None:
            inside &= np.isin(segments.rows.origin, only)
        wanted = np.repeat(inside, segments.rows.length) & np.isfinite(quantiles).all(axis=0)
        if not wanted.any():
            return None
        if self.paths and len(arm_levels.own) == 1:
            return "paths need quantiles, and it gives point forecasts; add bands to it under [arms]"
        origins, positions = rows.origins(), rows.positions()
        by_level = {
            f"q{np.format_float_positional(at)}": own for at, own in zip(levels, quantiles, strict=True)
        }
        parts = self.parts.columns(given, wanted, arm, series, forecasts) if self.parts else {}
        columns = {
            "origin": pl.Series(origins).cast(STAMP),
            "time": pl.Series(grid.time(positions)).cast(STAMP),
            **({} if self.paths else by_level),
            **{
                name: pl.Series(values, nan_to_null=True)
                for name, values in {**given.extras, **parts}.items()
            },
            **(_outcomes(series, rows, quantiles, arm_levels) if self.with_actuals else {}),
        }
        frame, paths, outlook = pl.DataFrame(columns).filter(wanted), None, None
        if self.paths or self.latest:
            own = quantiles[[levels.index(level) for level in arm_levels.own]]
            if self.paths:
                _check_size(series.meter.id, len(frame) * self.paths)
                delay = study.settings.reading_delay
                paths = draw_paths(series, Forecast(rows, own), arm_levels.own, wanted, self.paths, delay)
                frame = _by_member(frame, paths.values)
            rolling = arm in self.arm_set.models
            first = self._first_day if rolling else int(rows.origin.min())
            outlook = Outlook(study, self.latest, self.buying, first, rolling).of_series(
                arm,
                series,
                (origins[wanted], positions[wanted]),
                own.compress(wanted, axis=1),
                arm_levels.own,
                paths,
                None if given.members is None or paths else given.members.compress(wanted, axis=1),
            )
        return frame.select(pl.lit(series.meter.id).alias("series_id"), pl.all()), outlook


def _check_size(series_id: str, values: int) -> None:
    remedy = "ask for fewer paths, or choose one origin with --origin"
    check_limit(f"--paths: series {series_id!r}", values, CELLS, "values", remedy)


def _by_member(frame: pl.DataFrame, values: np.ndarray) -> pl.DataFrame:
    """Repeat each row for each of its (member, row) values."""
    members, rows = values.shape
    return (
        frame[np.arange(rows).repeat(members)]
        .insert_column(2, pl.Series("member", np.tile(np.arange(members, dtype=np.int32), rows)))
        .insert_column(3, pl.Series("value", values.T.ravel()))
    )


def _outcomes(series: Series, rows: Rows, quantiles: np.ndarray, levels: ArmLevels) -> dict[str, pl.Series]:
    """Return each row's reading and its loss, which are blank where the reading would not be scored."""
    actual = series.usable_at(rows.positions())
    scored, loss = levels.own, np.zeros(len(actual))
    for level in scored:
        errors = actual - quantiles[levels.given.index(level)]
        loss += errors * (level - (errors < 0))
    columns = {"actual": actual, "loss": 2 * loss / len(scored)}
    return {name: pl.Series(values, nan_to_null=True) for name, values in columns.items()}


def _last_origin(origins: np.ndarray, latest: int) -> int:
    """Return the last of a file's increasing origins, passing over a few that lie far in the future.

    A file may outrun the readings, whose `latest` origin is given, but it does so at its usual pace.
    """
    gaps = np.diff(origins[origins <= latest + OVERDUE])
    usual = np.quantile(gaps, 0.9, method="lower") if len(gaps) else 0
    leaps = origins[1:] - np.maximum(origins[:-1], latest) > 2 * max(usual, OVERDUE)
    leaps[:-_MOST_STRAYS] = False
    return int(origins[leaps.argmax() if leaps.any() else -1])


def _parse_origin(origin: str | date) -> date:
    """Return a day, or an instant, which is in UTC unless it has an offset."""
    if isinstance(origin, str):
        try:
            is_day = len(origin) <= len("2025-07-01")
            origin = date.fromisoformat(origin) if is_day else datetime.fromisoformat(origin)
        except ValueError:
            raise InputError(
                f"--origin: cannot read {origin!r}; give latest, a day such as 2025-07-01, "
                "or a time such as 2025-07-01T09:00Z"
            ) from None
    return origin.replace(tzinfo=UTC) if isinstance(origin, datetime) and not origin.tzinfo else origin
