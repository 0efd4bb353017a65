"""The boosted model's features. Power is in the series' own unit here, and is rescaled for the fit."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.causal_series import CausalSeries
from gridbench.engine.backtest.covariates import covariate, covariate_names, future_covariates
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import HOUR
from gridbench.engine.models.boosted.linear import COVARIATE_CHANGE, COVARIATE_LAG, WIND_OUTPUT
from gridbench.engine.models.children import child_forecasts, children_of
from gridbench.engine.study.days import CHRISTMAS_REACH, describe_days
from gridbench.engine.weather.source import SOLAR
from gridbench.engine.weather.wind import DIRECTION, at_hub, typical_output
from gridbench.kernels import member_quantiles
from gridbench.kernels.internal.weather import trailing_means

Features = dict[str, np.ndarray]  # each broadcasts to (origin, lead)

_ANALOGUE_WEEKS = 6
_WIND_HOURS = 3  # on each side of the target
_TRAILING_HOURS = (("temperature", 6), ("temperature", 24), ("temperature", 72), ("irradiance", 24))


def calendar_features(batch: Batch, christmas: bool, extended: bool) -> Features:
    view = batch.view
    calendar = view.calendar(batch.start, batch.stop)
    days = describe_days(calendar.day, view.settings.holidays)
    features = {"minute": calendar.minute, "weekday": calendar.weekday}
    if christmas:
        near = np.abs(days.to_christmas) <= CHRISTMAS_REACH
        features["christmas"] = np.where(near, days.to_christmas, np.nan)
    if extended:
        features["weekday"] = np.where(days.holiday, 7, calendar.weekday)
    for name in ("elevation", "azimuth") if view.has_sun else ():
        features[name] = view.sun(name, batch.start, batch.stop)
    spread = {name: batch.spread(values.astype(np.float32)) for name, values in features.items()}
    return spread | {"lead": batch.lead_times / HOUR}


def published_lags(recent: CausalSeries) -> Features:
    """Return the three lags of Open Climate Fix's recipe."""
    return {
        "latest": recent.mean(),
        "day lag": recent.same_time_of_day(),
        "week lag": recent.same_time_of_week(),
    }


def departures(recent: CausalSeries, usual: np.ndarray | float) -> Features:
    """Return how recent values depart from the usual, on scales from the last reading to the last month."""
    level = recent.mean(7)
    return {
        "last hours": recent.mean(0.05) - recent.mean(1),
        "last day": recent.mean(0.5) - level,
        "last days": recent.mean(2) - level,
        "last weeks": recent.mean(21) - level,
        "yesterday": recent.same_time_of_day(0.7) - usual,
        "this month": recent.same_time_of_day(14) - usual,
        "this weekday": recent.same_time_of_week(2) - recent.same_time_of_day(14),
    }


def weekly_analogues(batch: Batch) -> Features:
    """Return the mean and median of the last six readings at the target's time of week."""
    week = 7 * batch.grid.per_day
    latest = batch.latest_in_season(week)
    readings = batch.readings(int(batch.cutoffs[0]) - _ANALOGUE_WEEKS * week)
    sample = readings.at(latest - week * np.arange(_ANALOGUE_WEEKS)[:, None, None])
    count = np.isfinite(sample).sum(axis=0)
    median = member_quantiles(sample.reshape(len(sample), -1), np.array([0.5]), threads=1)
    return {
        "weekly mean": np.nansum(sample, axis=0) / np.where(count, count, np.nan),
        "weekly median": median.reshape(batch.shape),
    }


def child_features(batch: Batch, arm: Arm, as_change: bool) -> Features:
    """Return each child's forecast, and their sum. They are from the same origin, so are out of sample."""
    names = children_of(batch.view)
    if not names:
        return {}
    parts = child_forecasts(batch, names, arm, as_change)
    features = {f"child {name}": part for name, part in zip(names, parts, strict=True)}
    return features | {"children": np.nansum(parts, axis=0)}


def covariate_features(batch: Batch) -> Features:
    """Return each covariate at the target, or else as last seen, and how far that is from its usual value."""
    features, ahead = {}, future_covariates(batch)
    for name in covariate_names(batch.view):
        past = batch.history(partial(covariate, name))
        if name in ahead:
            value, usual = ahead[name], past.same_time_of_day(4)
        else:
            value, usual = past.mean(), past.mean(4)
            features[f"yesterday's covariate {name}"] = past.same_time_of_day()
        features[f"covariate {name}"] = value
        features[f"{COVARIATE_CHANGE if name in ahead else COVARIATE_LAG}{name}"] = value - usual
    return features


def weather_features(paths: Mapping[str, np.ndarray], view: View, leads: int, extended: bool) -> Features:
    """Make (origin, lead) features from each weather column's (origin, past + lead) path."""
    step = view.grid.step
    features = {name: path[:, -leads:] for name, path in paths.items() if extended or name != SOLAR}
    for name, hours in _TRAILING_HOURS:
        if extended and name in paths:
            widths = np.array([hours * HOUR // step])
            features[f"{name} {hours}h"] = trailing_means(np.array(paths[name]), widths, leads)[0]
    if extended and (speed := view.turbine_wind):
        features |= _wind_features(at_hub(speed, paths[speed]), step, leads)
        if DIRECTION in paths:
            angle, around = np.radians(features[DIRECTION]), features["wind around"]
            features |= {
                "wind from the east": around * np.sin(angle),
                "wind from the north": around * np.cos(angle),
            }
        if speed != "wind_speed" and "wind_speed" in paths:  # high in stable air, when forecasts err most
            features["wind shear"] = features[speed] / (features["wind_speed"] + np.float32(0.1))
    return features


def _wind_features(speed: np.ndarray, step: int, leads: int) -> Features:
    """A front often comes some hours early or late, so the speeds on either side of the target matter."""
    hour = HOUR // step
    reach = 2 * _WIND_HOURS * hour
    # Past the last lead, a mean is of the periods that there are.
    padded = np.pad(speed, ((0, 0), (0, reach)), constant_values=np.nan)
    widths = np.array([_WIND_HOURS, 2, 2 * _WIND_HOURS, 4 * _WIND_HOURS]) * hour + 1
    side, near, around, wide = trailing_means(padded, widths, leads + reach)
    before, after, near, around, wide = (
        means[:, hours * hour :][:, :leads]
        for means, hours in (
            (side, 0),
            (side, _WIND_HOURS),
            (near, 1),
            (around, _WIND_HOURS),
            (wide, 2 * _WIND_HOURS),
        )
    )
    return {
        "wind before": before,
        "wind after": after,
        "wind rising": after - before,
        "wind around": around,
        "wind that day": wide,
        WIND_OUTPUT: typical_output(near),
    }
