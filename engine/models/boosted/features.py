"""The boosted model's inputs. Power is in the series' own unit here; the fit rescales it."""

from collections.abc import Mapping

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.recent import Recent
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.models.children import children_of, forecasts
from gridbench.engine.study.days import CHRISTMAS_REACH, describe_days
from gridbench.kernels.weather import trailing_means

Inputs = dict[str, np.ndarray]  # each broadcasts to (origin, lead)


def calendar_inputs(view: View, lattice: ForecastGrid, christmas: bool, extended: bool) -> Inputs:
    calendar = view.calendar(lattice.start, lattice.stop)
    days = describe_days(calendar.day, view.settings.holidays)
    inputs = {"minute": calendar.minute, "weekday": calendar.weekday}
    if christmas:
        inputs["christmas"] = np.where(
            np.abs(days.to_christmas) <= CHRISTMAS_REACH, days.to_christmas, np.nan
        )
    if extended:
        inputs["weekday"] = np.where(days.holiday, 7, calendar.weekday)
    for name in ("elevation", "azimuth") if view.has_sun else ():
        inputs[name] = view.sun(name, lattice.start, lattice.stop)
    spread = {name: lattice.spread(values.astype(np.float32)) for name, values in inputs.items()}
    return spread | {"lead": lattice.lead_times / HOUR}


def published_lags(recent: Recent) -> Inputs:
    return {
        "latest": recent.overall(),
        "day lag": recent.same_time_of_day(),
        "week lag": recent.same_time_of_week(),
    }


def departures(recent: Recent, usual: np.ndarray | float) -> Inputs:
    """How recent values stand against `usual`, from the last reading to the last month."""
    level = recent.overall(7)
    return {
        "last hours": recent.overall(0.05) - recent.overall(1),
        "last day": recent.overall(0.5) - level,
        "last days": recent.overall(2) - level,
        "last weeks": recent.overall(21) - level,
        "yesterday": recent.same_time_of_day(0.7) - usual,
        "this month": recent.same_time_of_day(14) - usual,
        "this weekday": recent.same_time_of_week(2) - recent.same_time_of_day(14),
    }


def weekly_analogues(view: View, lattice: ForecastGrid) -> Inputs:
    """The mean and median of the last six usable readings at the target's time of week."""
    from gridbench.kernels import member_quantiles

    week = 7 * view.grid.per_day
    start = int(lattice.known[0]) - 7 * week
    latest = lattice.positions - ((lattice.positions - lattice.known[:, None]) // week + 1) * week
    sample = view.power(start, view.known)[latest.ravel() - start - week * np.arange(6)[:, None]]
    count = np.isfinite(sample).sum(axis=0)
    mean = np.nansum(sample, axis=0) / np.where(count, count, np.nan)
    median = member_quantiles(sample, np.array([0.5]), threads=1)
    return {"weekly mean": mean.reshape(lattice.shape), "weekly median": median.reshape(lattice.shape)}


def child_inputs(view: View, lattice: ForecastGrid, arm: Arm, change: bool) -> Inputs:
    """Each child's forecast from the same origin, so out of sample in training too; and their sum."""
    names = children_of(view, view.meter.id)
    if not names:
        return {}
    parts = forecasts(view, names, arm, lattice, change)
    inputs = {f"child {name}": part for name, part in zip(names, parts, strict=True)}
    return inputs | {"children": np.nansum(parts, axis=0)}


def weather_inputs(view: View, paths: Mapping[str, np.ndarray], leads: int, extended: bool) -> Inputs:
    """From each column's (member, origin, past + lead) to inputs of (member, origin, lead)."""
    inputs = {name: path[..., -leads:] for name, path in paths.items() if extended or name != SOLAR}
    for name, hours in (("temperature", 6), ("temperature", 24), ("temperature", 72), ("irradiance", 24)):
        if extended and name in paths:
            flat = np.array(paths[name]).reshape(-1, paths[name].shape[-1])
            means = trailing_means(flat, np.array([hours * HOUR // view.grid.step]), leads)
            inputs[f"{name} {hours}h"] = means.reshape(inputs[name].shape)
    return inputs
