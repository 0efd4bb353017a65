"""Forecasts or reads one series for every arm, and works out what went wrong on each day."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.faults import find_faults
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError, NoRowsError
from gridbench.engine.core.robust import runs
from gridbench.engine.core.rows import Forecast
from gridbench.engine.evaluation.arm_set import ArmSet, SeriesForecasts, study_limits
from gridbench.engine.evaluation.explaining.result import ExplainedArm, Explanation
from gridbench.engine.evaluation.explaining.views import Views
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.scoring.daily_errors import worst_first
from gridbench.engine.scoring.levels import middle_level
from gridbench.engine.scoring.limits import LoadLimits, synthetic_cutoff
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.row_set import within
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.source import quantiles_of
from gridbench.engine.store.folder import Tally, report_unsaved
from gridbench.engine.study.calendar import day_date, day_number
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import StudySettings

if TYPE_CHECKING:
    from gridbench.engine.evaluation.explaining.models import ModelInspector

WORST_DAYS = 10  # always get every origin, if there is room
_MOST_ROWS = 125_000  # of the views by origin, over all the arms; more days would make a larger, slower page
_FURTHEST = 31 * DAY  # past the last reading, so that a stray stamp cannot stretch the page over years


def explain_series(arm_set: ArmSet, series_id: str, day: date | None, order: Sequence[str]) -> Explanation:
    """Explain one series. Arms are shown in the `order` given, and any others from the least error up."""
    study, series = arm_set.study, arm_set.study.series(series_id)
    origins, limits = arm_set.model_origins(), study_limits(study.settings, RowLimits())
    with arm_set.running([series_id], origins, limits, 1):
        source = SeriesForecasts(arm_set, series, origins, limits)
        offered = {
            name: _usable(arm_set, name, each, series, limits) for name, each in source.by_arm().items()
        }
        forecasts = {name: each for name, each in offered.items() if len(each.rows)}
        lacking = [
            f"{name} has no forecast of {series_id}: "
            + (
                source.failures.get(name)
                or next(iter(each.left_out), "it has no rows at the study's origins")
            )
            for name, each in offered.items()
            if name not in forecasts
        ]
        views = _whole_span(series, forecasts, study.settings.timezone, lacking)
        actual = series.usable_at(views.start + np.arange(views.periods))
        misses = {name: _misses(arm_set, name, each, views, actual) for name, each in forecasts.items()}
        names = _in_order(misses, order)
        ranked = _ranked_days(views, misses[names[0]], forecasts[names[0]])
        opening = _opening_day(views, day, ranked)
        nearest = np.argsort(np.abs(np.arange(len(views.days)) - opening), kind="stable")
        preferred = np.array([*dict.fromkeys([*nearest[:3], *ranked[:WORST_DAYS], *nearest])])
        views = views.with_origins(
            [each.rows for each in forecasts.values()], preferred, _MOST_ROWS // len(names)
        )

        inspector, weather = _inspector(arm_set, source, series), {}
        if inspector:
            observations = study.weather.get(series.meter.site_id or "")
            weather = inspector.weather(observations, views, views.keys(forecasts[names[0]].rows))
        weather_source = inspector.weather_source if inspector and weather else None
        # Models fill gaps in the observations with forecasts, which would show no error in the weather.
        observed = np.zeros(views.periods, bool)
        if weather_source in ("runs", "analogues"):
            observed = np.isfinite(next(iter(weather.values()))[1])
        arms = tuple(
            _explained(arm_set, name, forecasts[name], views, actual, inspector, observed) for name in names
        )
        report_unsaved(arm_set.store, source.finish(Tally()))

    return Explanation(
        study=study.name,
        meter=series.meter,
        timezone=study.settings.timezone,
        views=views,
        times=series.readings.grid.times(views.start, views.start + views.periods),
        actual=actual,
        day_index=opening,
        ranked_days=ranked,
        arms=arms,
        weather=weather,
        weather_source=weather_source,
        disturbances=_disturbances(study, series_id),
        limits=_limits(series, study.settings, forecasts, rolling=origins is not None),
        labels=labels_of(study, arm_set.files, arm_set.models.values()),
        warnings=(*study.warnings, *lacking),
    )


def _disturbances(study: Study, series_id: str) -> dict[str, np.ndarray]:
    """Return the logged switching, and the lasting faults of `check` that are still scored."""
    daily = DailySeries.of(study, series_id)
    events = [(event.start, event.end) for event in study.events if event.series_id == series_id]
    return {
        "Readings that look faulty": daily.spells(
            runs(find_faults(daily).lasting & np.isfinite(daily.usable))
        ),
        "Logged switching": np.array(events, np.int64).reshape(-1, 2),
    }


def _limits(
    series: Series, settings: StudySettings, forecasts: Mapping[str, Forecast], rolling: bool
) -> LoadLimits:
    """Work out the limits as `score` does. `rolling` says that the origins are the models' own."""
    until, limits = min(int(each.rows.origin[0]) for each in forecasts.values()), LoadLimits.blank(1)
    limits.fill(
        0, series, settings.timezone, synthetic_cutoff(series, settings.first_midnight, until, rolling)
    )
    return limits


def _usable(arm_set: ArmSet, name: str, forecast: Forecast, series: Series, limits: RowLimits) -> Forecast:
    """Return the quantiles of the rows that have them all, within the study's origins and horizon."""
    quantiles = quantiles_of(forecast, arm_set.levels_of(name).given)
    if not len(forecast.rows):
        return forecast
    segments, inside = within(Segments.of(forecast.rows), series.readings.grid, limits)
    kept = np.repeat(inside, segments.rows.length) & np.isfinite(quantiles).all(axis=0)
    rows = Segments.of(forecast.rows).where(kept).rows
    return Forecast(rows, quantiles if kept.all() else quantiles[:, kept], left_out=forecast.left_out)


def _whole_span(
    series: Series, forecasts: Mapping[str, Forecast], timezone: str, lacking: list[str]
) -> Views:
    grid, (start, stop) = series.readings.grid, series.spells.ravel()[[0, -1]]
    positions = np.concatenate(
        [np.empty(0, np.int64), *(each.rows.positions() for each in forecasts.values())]
    )
    positions = positions[(positions >= start) & (positions < stop + _FURTHEST // grid.step)]
    if not len(positions):
        problem = f"no arm forecasts {series.meter.id} within the span of its readings"
        raise NoRowsError("\n".join([problem, *lacking, "choose other --arms, or check the study's origins"]))
    return Views.covering(series, int(positions.min()), int(positions.max()), timezone)


def _misses(arm_set: ArmSet, name: str, forecast: Forecast, views: Views, actual: np.ndarray) -> np.ndarray:
    """Return (period,) the absolute error of each period's latest median."""
    assert forecast.quantiles is not None
    median = forecast.quantiles[middle_level(arm_set.levels_of(name).given)]
    return np.abs(views.keys(forecast.rows).take(forecast.rows, median) - actual)


def _in_order(misses: Mapping[str, np.ndarray], order: Sequence[str]) -> list[str]:
    shared = np.isfinite([*misses.values()]).all(axis=0)
    by_error = sorted(misses, key=lambda name: misses[name][shared].sum())
    return [name for name in dict.fromkeys([*order, *by_error]) if name in misses]


def _ranked_days(views: Views, misses: np.ndarray, forecast: Forecast) -> np.ndarray:
    """Rank the days up to the last origin's. Later ones have only its longer leads, and would seem worse."""
    last = forecast.rows.first[np.searchsorted(forecast.rows.origin, forecast.rows.origin[-1])] - views.start
    return worst_first(views.means(misses), views.counts(misses) * (views.day_starts[:-1] <= last))


def _opening_day(views: Views, day: date | None, ranked: np.ndarray) -> int:
    if day is None:
        return int(ranked[0]) if len(ranked) else len(views.days) - 1
    if day_number(day) not in views.days:
        first, last = map(day_date, views.days[[0, -1]])
        raise InputError(
            f"--day: {day} is not forecast, or is outside the span of the usable readings; "
            f"choose a day from {first} to {last}"
        )
    return int(np.searchsorted(views.days, day_number(day)))


def _inspector(arm_set: ArmSet, source: SeriesForecasts, series: Series) -> "ModelInspector | None":
    """Return None where there is no model and no weather to look into, which spares loading the models."""
    site, study = series.meter.site_id, arm_set.study
    if arm_set.models or site in study.weather or site in study.weather_runs:
        from gridbench.engine.evaluation.explaining.models import ModelInspector

        with suppress(InputError):  # a file may have a step or a horizon that no model can take
            return ModelInspector(source.run)
    return None


def _explained(
    arm_set: ArmSet,
    name: str,
    forecast: Forecast,
    views: Views,
    actual: np.ndarray,
    inspector: "ModelInspector | None",
    observed: np.ndarray,
) -> ExplainedArm:
    """`observed` marks the periods in which the forecast weather can be set against observations."""
    assert forecast.quantiles is not None
    keys, levels, model = views.keys(forecast.rows), arm_set.levels_of(name).given, arm_set.models.get(name)
    quantiles, actual = keys.take(forecast.rows, forecast.quantiles), actual[views.period]
    median, parts, moved, own = quantiles[middle_level(levels)], {}, None, False
    origins = np.unique(forecast.rows.origin)
    if inspector and model:
        parts = inspector.parts(model, origins, keys, median)
    if inspector and observed.any():
        effect, own = inspector.weather_effect(model, origins, keys)
        moved = None if effect is None else np.where(observed[views.period], median + effect, np.nan)
    error = views.means(np.abs(median - actual))
    # Where weather was observed for only part of a day, the rest keeps the error that it had.
    remaining = error * np.nan
    if moved is not None:
        remaining = views.means(np.abs(np.where(np.isnan(moved), median, moved) - actual))
        remaining[2 * views.counts(moved - actual) < views.counts(median - actual)] = np.nan
    errors = {
        "periods": views.counts(median - actual),
        "error": error,
        "bias": views.means(median - actual),
        "error_with_observed_weather": remaining,
        "weather_share": 1 - remaining / np.where(error > 0, error, np.nan),
    }
    return ExplainedArm(name, levels, quantiles, parts, moved, own, errors)
