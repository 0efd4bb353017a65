"""The GAM's design matrix. A row has one non-zero for each term: about 35 among some 400."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.cache import KeyedSettings, cached
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import HOUR, MINUTE
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.study.calendar import hour_band
from gridbench.engine.study.days import CHRISTMAS_REACH, OCCASIONS, describe_days
from gridbench.engine.weather.source import PAST_DAYS, SOLAR
from gridbench.engine.weather.wind import DIRECTION, at_hub, speed_column, typical_output
from gridbench.kernels.internal.regression import sparse_gram, sparse_products
from gridbench.kernels.internal.weather import hinge_response, trailing_means

_HALF_BAND_STARTS = np.array([0, 3, 6, 8.5, 11, 13.5, 16, 20]) * 60
_LIGHTING_ELEVATIONS = (-6, 0, 6, 12)
_RAMP_WIDTH, _RAMP_KNOTS = 2, range(2, 16, 2)  # m/s; their sum is a power curve that never falls
_USUAL_OUTPUT = 0.3  # of a wind farm's capacity
_CHILL_KNOT = 15.5  # °C, above which wind and cloud add nothing to heating
_CHUNK_DAYS = 64  # rows are built this many days at a time, and kept

PastWeather = Callable[[str, int, int], np.ndarray]  # a weather column over a span of positions


@dataclass(frozen=True)
class Hinge:
    """A feature: by how many tens of kelvin the temperature's trailing mean over `hours` is past `knot`."""

    hours: float
    knot: float
    direction: int  # −1 heats, +1 cools


@dataclass(frozen=True)
class Wind:
    """A feature of the wind at a turbine's hub.

    By default it is a typical farm's output. With a `knot`, it rises from 0 to 1 over the next few m/s.
    A `wave` is a harmonic of the direction and a phase in degrees, and acts between calm and full output.
    """

    knot: float | None = None
    wave: tuple[int, int] | None = None

    def of(self, speed: np.ndarray, direction: np.ndarray | None) -> np.ndarray:
        if self.knot is not None:
            return ((speed - self.knot) / _RAMP_WIDTH).clip(0, 1)
        output = typical_output(speed)
        if self.wave is None:  # A gap in the wind must not cost a substation the rest of its weather.
            return np.nan_to_num(output, nan=_USUAL_OUTPUT)
        harmonic, phase = self.wave
        angle = np.float32(0) if direction is None else np.radians(harmonic * direction - phase)
        return 4 * output * (1 - output) * np.cos(angle)


@dataclass(frozen=True)
class Chill:
    """A feature: the tens of kelvin of cold, times how far another weather column is from its `usual`."""

    column: str
    usual: float
    unit: float

    def of(self, weather: Mapping[str, np.ndarray]) -> np.ndarray:
        departure = np.nan_to_num((weather[self.column] - self.usual) / self.unit)  # a gap counts as usual
        return np.maximum(_CHILL_KNOT - weather["temperature"], 0) / 10 * departure


_WIND_CHILL, _NIGHT_CLOUD = Chill("wind_speed", 4, 5), Chill("cloud_cover", 50, 50)  # m/s, and per cent


@dataclass(frozen=True)
class Term:
    """Columns of which each row uses exactly one, such as one for each period of the day."""

    block: str
    size: int  # columns
    driver: Hinge | Wind | Chill | str | None = None  # the weather that multiplies it
    non_negative: bool = False


Hinges = tuple[
    tuple[Annotated[float, Field(gt=0, le=168)], float], ...
]  # (hours of trailing mean, knot in °C)
_HEATING = ((1, 15.5), (3, 15.5), (3, 10), (3, 3), (12, 15.5), (24, 8), (48, 15.5), (168, 15.5))
_COOLING = ((1, 16), (1, 24), (3, 20), (6, 27), (12, 18), (48, 18))


class DesignSettings(KeyedSettings):
    heating: Hinges = _HEATING  #: Hinges of trailing temperature, as `[hours, knot in °C]`.
    cooling: Hinges = _COOLING  #: The same for heat.
    wind_chill: bool = False  #: Add the cold times `wind_speed` to heating.
    night_cloud: bool = False  #: Add the cold times `cloud_cover` (in per cent) at night.


class Design:
    """One series' columns, at any positions. Terms that need what the series lacks are left out."""

    half_band_shares = np.diff([*_HALF_BAND_STARTS, 24 * 60]) / (24 * 60)  # of the day

    def __init__(self, view: View, settings: DesignSettings) -> None:
        self._settings, self._per_day = settings, view.grid.per_day
        self._speed = speed_column(view.weather_columns)
        self._chunks: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.terms = [term for term, _, _ in self._terms(view, view.start, view.start + 1)]
        self.offsets = np.cumsum([0] + [term.size for term in self.terms])
        self.size = int(self.offsets[-1])
        self._driven = [term.driver for term in self.terms if term.driver is not None]  # they come last
        self._fixed = len(self.terms) - len(self._driven)
        # Hinges of one width are put together, so that they share their trailing mean.
        hinges = {at: driver for at, driver in enumerate(self._driven) if isinstance(driver, Hinge)}
        self._hinged = np.array(sorted(hinges, key=lambda at: hinges[at].hours), np.int64)
        hours, knots, directions = np.reshape([astuple(hinges[at]) for at in self._hinged], (-1, 3)).T
        self._widths = np.round(hours * HOUR / view.grid.step).clip(1).astype(np.int64)
        self._knots, self._slopes = knots.astype(np.float32), (directions / 10).astype(np.float32)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(column,) each column's block."""
        return np.repeat([term.block for term in self.terms], np.diff(self.offsets))

    @cached_property
    def non_negative(self) -> np.ndarray:
        return np.repeat([term.non_negative for term in self.terms], np.diff(self.offsets))

    def column(self, block: str) -> int | None:
        """Return the index of a block's first column, if the design has that block."""
        return next(
            (int(self.offsets[at]) for at, term in enumerate(self.terms) if term.block == block), None
        )

    def _terms(
        self, view: View, start: int, stop: int
    ) -> Iterator[tuple[Term, np.ndarray | int, np.ndarray | float]]:
        """Yield each term with its column and its value, before weather, at each position."""
        calendar, periods = view.calendar(start, stop), view.grid.per_day
        days = describe_days(calendar.day, view.settings.holidays)
        period = calendar.minute // (view.grid.step // MINUTE)
        band = hour_band(calendar.minute)
        half_band = np.searchsorted(_HALF_BAND_STARTS, calendar.minute, "right") - 1
        # Each kind of day adds to a commoner one, so a kind not yet seen falls back on that.
        rest = (calendar.weekday >= 5) | days.holiday
        yield Term("level", 1), 0, 1
        yield Term("profile", periods), period, 1
        yield Term("weekend", periods), period, rest
        yield (
            Term("weekday", 6 * 8),
            calendar.weekday % 6 * 8 + half_band,
            (calendar.weekday < 6) & ~days.holiday,
        )
        yield Term("holiday", 8), half_band, days.holiday
        yield Term("holiday", (OCCASIONS - 1) * 4), (days.occasion - 1).clip(0) * 4 + band, days.occasion > 0
        near = (1 - np.abs(days.to_christmas) / (CHRISTMAS_REACH + 1)).clip(0)
        yield Term("christmas", 4), band, near
        yield Term("christmas", 4), band, near * days.to_christmas / (CHRISTMAS_REACH + 1)
        for harmonic in (1, 2):
            for wave in (np.sin, np.cos):
                yield Term("annual", 8), half_band, wave(calendar.day * (2 * np.pi * harmonic / 365.25))
        if view.has_sun:
            for elevation in _LIGHTING_ELEVATIONS:
                darkness = ((elevation - view.sun("elevation", start, stop)) / 6).clip(0, 1)
                yield Term("lighting", 2), calendar.minute >= 12 * 60, darkness
        if "temperature" in view.weather_columns:
            for block, direction in (("heating", -1), ("cooling", 1)):
                for hours, knot in getattr(self._settings, block):
                    yield Term(block, 8, Hinge(hours, knot, direction), non_negative=True), half_band, 1
            if self._settings.wind_chill and _WIND_CHILL.column in view.weather_columns:
                yield Term("heating", 4, _WIND_CHILL, non_negative=True), band, 1
            if self._settings.night_cloud and _NIGHT_CLOUD.column in view.weather_columns and view.has_sun:
                night = view.sun("elevation", start, stop) < 0
                yield Term("heating", 2, _NIGHT_CLOUD), calendar.minute >= 12 * 60, night
        if SOLAR in view.weather_columns:
            sign = 1 if view.meter.kind == "generator" else -1
            yield Term("solar", 1, SOLAR, non_negative=view.meter.kind is not None), 0, sign
            # Real panels face many ways, and dull days switch lights on.
            yield Term("daylight", 8, "irradiance"), half_band, 1e-3
            yield Term("daylight", 1, SOLAR), 0, view.sun("east", start, stop)
            yield Term("daylight", 1, SOLAR), 0, view.sun("up", start, stop) - 0.5
        if view.turbine_wind:
            for knot in _RAMP_KNOTS:
                yield Term("wind", 1, Wind(knot), non_negative=view.meter.kind is not None), 0, 1
            yield Term("wind", 4, Wind(wave=(0, 0))), band, 1
            for turn in product((1, 2, 3), (0, 90)) if DIRECTION in view.weather_columns else ():
                yield Term("wind", 1, Wind(wave=turn)), 0, 1
        elif self._speed and not view.meter.technology:
            # Few substations hide turbines, so a whole curve would mostly learn that wind brings cool air.
            yield Term("wind", 1, Wind(), non_negative=True), 0, -1

    def _pieces(self, view: View, start: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray, int, int]]:
        """Yield each chunk's (term, position) columns and values before weather, and its part of the span."""
        length = _CHUNK_DAYS * self._per_day
        for low in range(start // length * length, stop, length):
            if low not in self._chunks:
                columns = np.empty((len(self.terms), length), np.int16)
                values = np.empty((len(self.terms), length), np.float32)
                for at, (_, column, value) in enumerate(self._terms(view, low, low + length)):
                    columns[at], values[at] = self.offsets[at] + column, value
                self._chunks[low] = columns, values
            yield *self._chunks[low], max(start - low, 0), min(stop - low, length)

    def _rows(self, view: View, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return columns and values before weather, each (term, position)."""
        parts = [
            (at[:, low:high], value[:, low:high]) for at, value, low, high in self._pieces(view, start, stop)
        ]
        columns, values = (np.concatenate(pieces, axis=1) for pieces in zip(*parts, strict=True))
        return columns, values

    def past_paths(self, weather: PastWeather, start: int, stop: int) -> dict[str, np.ndarray]:
        """Return a span of past weather as one path for each column, in the form that `response` takes."""
        past = PAST_DAYS * self._per_day
        return {name: weather(name, start - past, stop)[None] for name in self.drivers}

    @cached_property
    def drivers(self) -> list[str]:
        """The weather columns that the design needs."""

        def columns(driver: Hinge | Wind | Chill | str) -> list[str]:
            if isinstance(driver, Chill):
                return [driver.column]
            if isinstance(driver, Wind):
                return [str(self._speed), *[DIRECTION] * bool(driver.wave and driver.wave[0])]
            return [driver if isinstance(driver, str) else "temperature"]

        return list(dict.fromkeys(name for driver in self._driven for name in columns(driver)))

    def acting_with(self, columns: Collection[str]) -> list[str]:
        """Return these weather columns, and any that a term multiplies them by."""
        joint = ["temperature", *(driver.column for driver in self._driven if isinstance(driver, Chill))]
        return list(dict.fromkeys([*columns, *(() if set(joint).isdisjoint(columns) else joint)]))

    def _features(self, weather: Mapping[str, np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each chill or wind term's index among the driven ones, and its feature."""
        for at, driver in enumerate(self._driven):
            if isinstance(driver, Chill) and {driver.column, "temperature"} <= weather.keys():
                yield at, driver.of(weather)
        if self._speed and self._speed in weather:
            speed = at_hub(self._speed, weather[self._speed])
            for at, driver in enumerate(self._driven):
                if isinstance(driver, Wind):
                    yield at, driver.of(speed, weather.get(DIRECTION))

    def calendar_rows(self, view: View, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return columns and values of the terms that need no weather, each (term, position)."""
        columns, values = self._rows(view, start, stop)
        return columns[: self._fixed], values[: self._fixed]

    def training_rows(self, view: View, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return columns and values with observed weather, each (term, position)."""
        columns, values = self._rows(view, start, stop)
        paths, driven = self.past_paths(view.observed, start, stop), values[self._fixed :]
        for at, driver in enumerate(self._driven):
            if isinstance(driver, str):
                driven[at] *= paths[driver][0, start - stop :]
        for at, feature in self._features({name: path[0, start - stop :] for name, path in paths.items()}):
            driven[at] *= feature
        if "temperature" in paths:
            means = trailing_means(paths["temperature"], self._widths, stop - start)[:, 0]
            driven[self._hinged] *= np.maximum(self._slopes[:, None] * (means - self._knots[:, None]), 0)
            # A trailing mean can outlive the observations.
            values[0, np.isnan(paths["temperature"][0, start - stop :])] = np.nan
        return columns, values

    def gram(
        self, columns: np.ndarray, values: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return [X y]ᵀW[X y], (column + 1, column + 1), over the rows that are complete."""
        last = np.full((1, len(target)), self.size, np.int16)
        return sparse_gram(np.vstack((columns, last)), np.vstack((values, target)), weights, self.size + 1)

    def weights(self, view: View, theta: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (position,) the calendar terms' sum, and (term, position) each weather term's multiplier."""
        theta, fixed = theta.astype(np.float32), self._fixed
        products = np.hstack(
            [
                sparse_products(at, value, theta, fixed, *span)
                for at, value, *span in self._pieces(view, start, stop)
            ]
        )
        return products[0], products[1:]

    def response(
        self,
        weights: np.ndarray,
        paths: Mapping[str, np.ndarray],
        rows: ForecastGrid | None = None,
        members: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return (member, origin, lead): the sum of the terms that the weather `paths` drive.

        weights is (term, position) over the span of `rows`, and each path (origin, past + lead). Without
        `rows`, the span is that of one origin. `members`, each (member, origin, lead), take the place of the
        paths' leads; without them there is one.
        """
        leads = rows.leads if rows else weights.shape[1]
        firsts, spread = (rows.first - rows.start, rows.spread) if rows else (np.zeros(1, int), np.asarray)
        members = {name: path[None, :, -leads:] for name, path in paths.items()} | dict(members or {})
        count = max(map(len, members.values()), default=1)
        if len(self._hinged) and "temperature" in paths:
            past, ahead = (
                paths["temperature"][:, :-leads].copy(),
                np.require(members["temperature"], None, ["C", "W"]),
            )
            total = hinge_response(
                past, ahead, self._widths, self._knots, self._slopes, weights[self._hinged], firsts
            )
            total = total if len(total) == count else total.repeat(count, axis=0)
        else:
            total = np.zeros((count, len(firsts), leads), np.float32)
        for name in (SOLAR, "irradiance"):
            if name in paths:
                own = [driver == name for driver in self._driven]
                total += spread(weights[own].sum(axis=0)) * members[name]
        for at, feature in self._features(members):
            total += spread(weights[at]) * feature
        return total


@cached
def design_of(view: View, settings: DesignSettings) -> Design:
    """Return a series' design, given its `timeless` view."""
    return Design(view, settings)
