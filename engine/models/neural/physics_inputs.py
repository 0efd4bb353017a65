"""The physics network's inputs. Only solar and wind see irradiance and wind, so demand cannot mimic them."""

from collections.abc import Callable

import numpy as np

from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import HOUR
from gridbench.engine.models.neural.base import calendar_inputs
from gridbench.engine.study.days import CHRISTMAS_REACH, describe_days
from gridbench.engine.weather.source import SOLAR
from gridbench.engine.weather.sun import LOWEST_SUN
from gridbench.engine.weather.wind import at_hub, speed_column
from gridbench.kernels.internal.weather import USUAL_AIR, diffuse_shares, trailing_means

Weather = dict[str, np.ndarray]  # (row,) by column; "temperature" is (row, trailing mean)
_HARMONICS = 6  # of the day
_TRAILING_HOURS = np.array([1, 6, 24, 72, 168])
_DUSK = (-3, 6)  # degrees of sun elevation, about which lights come on
_USUAL_WIND = 7  # m/s at the hub, which stands in for a missing value


def weather_columns(view: View) -> list[str]:
    """Return the columns that the network can use at this series. Irradiance needs coordinates."""
    given = view.weather_columns
    wanted = ("temperature", "irradiance" if SOLAR in given else None, speed_column(given))
    return [name for name in wanted if name and name in given]


def weather_rows(view: View, columns: list[str], path: Callable[[str], np.ndarray], leads: int) -> Weather:
    """Lay out each column's (origin, past + lead) path as rows, origin by origin."""
    rows: Weather = {name: path(name)[:, -leads:].ravel() for name in columns if name != "temperature"}
    if "temperature" in columns:
        widths = (_TRAILING_HOURS * HOUR // view.grid.step).clip(1)
        means = trailing_means(np.require(path("temperature"), None, ["C", "W"]), widths, leads)
        rows["temperature"] = means.reshape(len(widths), -1).T
    return rows


def network_inputs(view: View, positions: np.ndarray, weather: Weather) -> dict[str, np.ndarray]:
    """Return the inputs at (row,) positions. Missing weather counts as mild and dark, with a usual wind."""
    start, stop = int(positions.min()), int(positions.max()) + 1
    at, zeros = positions - start, np.zeros(len(positions), np.float32)

    def sun(name: str) -> np.ndarray:
        return view.sun(name, start, stop)[at] if view.has_sun else zeros

    calendar = view.calendar(start, stop)
    days = describe_days(calendar.day, view.settings.holidays)
    christmas = np.where(np.abs(days.to_christmas) <= CHRISTMAS_REACH, days.to_christmas, np.nan)
    weekday, minute = np.where(days.holiday, 7, calendar.weekday), calendar.minute.astype(np.float32)
    temperature = weather.get("temperature", np.full((len(at), len(_TRAILING_HOURS)), np.nan, np.float32))
    warmth = np.nan_to_num(temperature - USUAL_AIR)
    demand = [
        *calendar_inputs(minute[at], weekday[at], christmas[at], _HARMONICS),
        *(np.tanh((sun("elevation") - dusk) / 6) for dusk in _DUSK),
        *(warmth.T / 8).clip(-5, 5),
    ]

    to_clearness, up = sun("to_clearness"), sun("up")
    irradiance = np.nan_to_num(weather.get("irradiance", zeros)) * (up > 0)
    diffuse = irradiance * diffuse_shares(irradiance * to_clearness)
    speed = speed_column(weather)
    inputs = {
        "demand": np.array(demand, np.float32).T,
        "irradiance": irradiance / 1000,
        "diffuse": diffuse / 1000,
        "beam": (irradiance - diffuse) / np.maximum(up, LOWEST_SUN) / 1000,
        "up": up,
        "east": sun("east"),
        "equatorward": sun("north") * -np.copysign(1, view.meter.latitude or 0),
        "air": USUAL_AIR + warmth[:, 0],
        "wind": np.nan_to_num(at_hub(speed, weather[speed]), nan=_USUAL_WIND) if speed else zeros,
        "age": zeros,  # in years before the fit, and negative; a forecast keeps the fit's own level
    }
    return {name: np.ascontiguousarray(values, np.float32) for name, values in inputs.items()} | {
        "series": np.zeros(len(at), np.int32)
    }
