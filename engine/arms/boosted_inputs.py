"""The boosted model's inputs. Power is in the series' own unit here; the fit rescales it."""

from collections.abc import Callable, Mapping

import numpy as np

from gridbench.engine.arms.corrections import by_period, periods_of_day
from gridbench.engine.arms.days import CHRISTMAS_REACH, describe_days
from gridbench.engine.backtest.lattice import Lattice
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.clock import DAY, HOUR
from gridbench.kernels.averages import slot_averages
from gridbench.kernels.weather import hinge_response

Inputs = dict[str, np.ndarray]  # each broadcasts to (origin, lead)
_RUN_IN = 56 * DAY
_FLOOR = -1000.0  # a hinge at this knot is the trailing mean itself, but for a constant


def calendar_inputs(view: View, lattice: Lattice, christmas: bool, extended: bool) -> Inputs:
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


class Recent:
    """Averages of a history as they stood at each origin of one calendar month."""

    def __init__(self, view: View, lattice: Lattice, history: Callable[[int, int], np.ndarray]) -> None:
        self._view, self._lattice = view, lattice
        self._start = min(max(view.start, view.grid.after(view.month_start() - _RUN_IN)), view.known)
        self._values = history(self._start, view.known)
        self._stops = lattice.known - self._start

    def _averages(self, slots: np.ndarray, count: int, half_life: float) -> np.ndarray:
        return slot_averages(
            self._values, slots, count, 0.5 ** (1 / half_life) if half_life else 0.0, 0.0, self._stops
        )

    def overall(self, days: float = 0) -> np.ndarray:
        """(origin, 1). A half-life of 0 gives the latest value, here and below."""
        return self._averages(np.zeros(len(self._values), np.int64), 1, days * self._view.grid.per_day)

    def same_time_of_day(self, days: float = 0) -> np.ndarray:
        view = self._view
        table = self._averages(periods_of_day(view, self._start, view.known), view.grid.per_day, days)
        return by_period(view, self._lattice, table)

    def same_time_of_week(self, weeks: float = 0) -> np.ndarray:
        view, lattice = self._view, self._lattice

        def slots(start: int, stop: int) -> np.ndarray:
            return view.calendar(start, stop).weekday * view.grid.per_day + periods_of_day(view, start, stop)

        table = self._averages(slots(self._start, view.known), 7 * view.grid.per_day, weeks)
        return np.take_along_axis(table, lattice.spread(slots(lattice.start, lattice.stop)), axis=1)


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


def weekly_analogues(view: View, lattice: Lattice) -> Inputs:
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


def weather_inputs(view: View, paths: Mapping[str, np.ndarray], leads: int, extended: bool) -> Inputs:
    """From each column's (member, origin, past + lead) to inputs of (member, origin, lead)."""
    inputs = {name: path[..., -leads:] for name, path in paths.items() if extended or name != SOLAR}
    for name, hours in (("temperature", 6), ("temperature", 24), ("temperature", 72), ("irradiance", 24)):
        if extended and name in paths:
            path = np.array(paths[name])
            hinge = (np.array([hours * HOUR // view.grid.step]), np.float32([_FLOOR]), np.float32([1]))
            ones = np.ones((1, path.shape[1], leads), np.float32)
            inputs[f"{name} {hours}h"] = hinge_response(path, *hinge, ones) + np.float32(_FLOOR)
    return inputs
