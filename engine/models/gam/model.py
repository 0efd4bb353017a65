"""The generalised additive model (GAM): calendar, heating, cooling and solar terms, by least squares."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.covariates import covariate, covariate_names
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, MINUTE, month_number, month_start
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.gam.design import Design, DesignSettings, PastWeather, design_of
from gridbench.engine.models.least_squares import solve_bounded
from gridbench.kernels.internal.regression import add_entries, lower_entries, mirror_lower

SOLAR_BLOCKS = ("solar", "daylight")
SOLAR_REGISTER = "solar_capacity"  # the covariate that `pin_solar` reads
_PIN = 1e4  # the weight of a pinned capacity, as a multiple of the readings'
_REGISTER_LIFE = 1095 * DAY  # An older entry is not used.
_FEWEST_DAYS = 4
_FEWEST_WEATHER_DAYS = 28
_USUAL_DAYS = 14
# Penalties in half-hours of data, for the blocks that every series has plenty of data to learn.
_LIGHT_RIDGES = {"level": 1e-6, "profile": 1e-3, "weekend": 0.01, "solar": 0.01}


@dataclass(frozen=True)
class NormalEquations:
    """Minimise θᵀ·gram·θ − 2θᵀ·moments. θ is the design's columns, then the steps of those that drift."""

    gram: np.ndarray
    moments: np.ndarray
    non_negative: np.ndarray
    days: float  # of usable readings


@dataclass(frozen=True)
class MonthGram:
    """A month's XᵀX and Xᵀy. Most terms meet only those of their own time of day, so XᵀX is kept sparse."""

    places: np.ndarray  # (entry, 2), in the lower triangle
    values: np.ndarray
    dense_rows: np.ndarray  # (3, column + 1) of [X y]ᵀ[X y]: the level's, the solar term's and the target's

    @property
    def days(self) -> float:
        return float(self.dense_rows[0, 0]) / 48

    def __rmul__(self, times: float) -> "MonthGram":
        return replace(self, values=times * self.values, dense_rows=times * self.dense_rows)


class GAM(Arm, DesignSettings):
    """A GAM whose weather terms keep their physical signs, and whose level and solar capacity drift."""

    batched = True
    refit: Refit = "by_age"  #: When it is fitted again.
    window: Annotated[Duration, Field(gt=0)] = 1095 * DAY  #: The history that it learns from.
    half_life: Annotated[Duration, Field(gt=0)] | None = 365 * DAY  #: How fast that history fades.
    #: The penalty on all but the profile and solar capacity, in half-hours of data.
    ridge: float = Field(default=2.0, gt=0)
    drift: float = Field(default=0.01, ge=0)  #: The freedom of the level to step each month.
    solar_growth: float = Field(default=0.01, ge=0)  #: The same for solar capacity.
    pin_solar: bool = False  #: Hold solar capacity at the latest value of the covariate `solar_capacity`.

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def responds_to_members(self) -> bool:
        return True

    @cached_property
    def _design_settings(self) -> DesignSettings:
        return DesignSettings(**{name: getattr(self, name) for name in DesignSettings.model_fields})

    def design(self, view: View) -> Design:
        return design_of(view.timeless, self._design_settings)

    def months(self, view: View) -> list[tuple[int, int, View]]:
        """Split the window by calendar month: start, stop, and the first view that knows it all."""
        first, last = month_number(
            np.array([max(view.time - self.window, view.grid.time(view.start)), view.time])
        )
        edges = month_start(np.arange(first, last + 2))
        earliest = max(view.start, view.grid.after(view.time - self.window - DAY))
        cuts = view.grid.after(edges).clip(earliest, view.cutoff)
        wait = max(view.settings.reading_delay, view.settings.weather_delay) + DAY
        return [
            (int(start), int(stop), view.at(end + wait))
            for start, stop, end in zip(cuts[:-1], cuts[1:], edges[1:], strict=True)
            if start < stop
        ]

    def month_grams(self, view: View) -> list[MonthGram]:
        months = self.months(view)

        def grams(with_weather: bool) -> list[MonthGram]:
            settings = self._design_settings
            return [_month_gram(then, settings, start, stop, with_weather) for start, stop, then in months]

        whole = grams(True)
        days = sum(gram.days for gram in whole)
        if days < _FEWEST_WEATHER_DAYS and self.design(view).drivers:
            # The weather's record may begin long after the readings', which then teach more without it.
            without_weather = grams(False)
            if sum(gram.days for gram in without_weather) > days + _FEWEST_WEATHER_DAYS:
                return without_weather
        return whole

    def ridges(self, design: Design, days: float) -> np.ndarray:
        """Return each column's ridge penalty, for a series with this many days of readings."""
        by_term = [_LIGHT_RIDGES.get(term.block, self.ridge) for term in design.terms]
        ridge = np.array(by_term, float).repeat(np.diff(design.offsets))
        # Less than a year cannot tell the seasons from a trend, and would extrapolate wildly.
        ridge[design.blocks == "annual"] *= 5 * (1 + 300 * max(0, 1 - days / 365))
        return ridge

    def drifting(self, design: Design) -> list[tuple[int, float]]:
        """Return the columns that may step each month, each with its freedom to do so."""
        freedoms = {design.column("level"): self.drift, design.column("solar"): self.solar_growth}
        return [
            (column, freedom) for column, freedom in freedoms.items() if column is not None and freedom > 0
        ]

    def normal_equations(self, view: View, grams: list[MonthGram] | None = None) -> NormalEquations:
        """Add up the months' Gram matrices, each of which is computed once for all the fits that hold it."""
        design, months, grams = self.design(view), self.months(view), grams or self.month_grams(view)
        days = sum(gram.days for gram in grams)
        if days < _FEWEST_DAYS:
            raise TooLittleHistory
        ages = np.array([view.cutoff - (start + stop) / 2 for start, stop, _ in months]) * view.grid.step
        recency = 0.5 ** ((ages - ages[-1]) / (self.half_life or np.inf))

        # A drifting column has one step for each month but the last. The step applies to that month and those
        # before it, so that θ itself describes the present.
        drifting, steps, size = self.drifting(design), len(grams) - 1, design.size
        columns = np.repeat([column for column, _ in drifting], steps).astype(int)
        month = np.tile(np.arange(steps), len(drifting))
        gram = np.zeros((size + len(month),) * 2)
        for weight, own in zip(recency, grams, strict=True):
            add_entries(gram, own.places, own.values, weight)
        dense_rows = np.array(
            list(accumulate(weight * own.dense_rows for weight, own in zip(recency, grams, strict=True)))
        )
        which = (columns > 0).astype(int)
        cross = dense_rows[month, which]
        gram[size:, :size] = cross[:, :size]
        gram[size:, size:] = dense_rows[np.minimum.outer(month, month), which[:, None], columns]
        mirror_lower(gram)
        gram[np.diag_indices_from(gram)] += np.concatenate(
            (self.ridges(design, days), np.repeat([1 / freedom for _, freedom in drifting], steps))
        )
        moments = np.concatenate((dense_rows[-1, -1, :size], cross[:, size]))
        if self.pin_solar:
            self._pin(view, gram[:size, :size], moments[:size], dense_rows[-1, 1, :size])
        return NormalEquations(gram, moments, np.pad(design.non_negative, (0, len(month))), days)

    def _pin(self, view: View, gram: np.ndarray, moments: np.ndarray, with_solar: np.ndarray) -> None:
        """Hold the solar capacity at the register's latest entry, if the series has one, by a stiff penalty.

        The capacity is the one that best matches all the daylight terms, so the readings still decide the
        panels' aspect. `with_solar` is each column's product with the solar column.
        """
        design = self.design(view)
        solar = design.column("solar")
        if solar is None or not with_solar[solar] or SOLAR_REGISTER not in covariate_names(view):
            return
        entries = covariate(SOLAR_REGISTER, view, view.grid.after(view.time - _REGISTER_LIFE), view.cutoff)
        if len(entries := entries[np.isfinite(entries)]):
            line = with_solar * np.isin(design.blocks, SOLAR_BLOCKS) / with_solar[solar]
            gram += _PIN * with_solar[solar] * np.outer(line, line)
            moments += _PIN * with_solar[solar] * entries[-1] * line

    def fit(self, view: View) -> Fit:
        return self.fit_from(view, self.solve(view))

    def solve(self, view: View, grams: list[MonthGram] | None = None) -> np.ndarray:
        """Return the design's parameters, θ. `grams` stands in for the months' own, to resample them."""
        equations = self.normal_equations(view, grams)
        theta = solve_bounded(equations.gram, equations.moments, equations.non_negative)
        return theta[: self.design(view).size]

    def fit_from(self, view: View, theta: np.ndarray) -> Fit:
        """Add to θ the weather terms' recent daily profile, which stands in where weather is missing."""
        design, periods = self.design(view), view.grid.per_day
        stop = max(min(view.cutoff, view.weather_cutoff), view.start + periods) // periods * periods
        start = stop - _USUAL_DAYS * periods
        _, weights = design.weights(view, theta, start, stop)
        recent = design.response(weights, design.past_paths(view.observed, start, stop))
        recent = recent.reshape(-1, periods)
        usual = np.nansum(recent, axis=0) / np.isfinite(recent).sum(axis=0).clip(1)
        return {"theta": theta, "usual": usual.astype(np.float32)}

    def predict(self, batch: Batch) -> Forecast:
        design, fit = self.design(batch.view), self.fitted(batch.view)
        fixed, weights = design.weights(batch.view, fit["theta"], batch.start, batch.stop)
        paths = {name: batch.weather_path(name) for name in design.drivers}
        response = design.response(weights, paths, batch)[0]
        return batch.forecast(batch.spread(fixed) + _filled(fit, response, batch.positions))

    def expected(self, view: View, fit: Fit, weather: PastWeather, start: int, stop: int) -> np.ndarray:
        """Return a fit's mean over past positions, on `view.observed` or `view.nowcast` weather."""
        design = self.design(view)
        fixed, weights = design.weights(view, fit["theta"], start, stop)
        response = design.response(weights, design.past_paths(weather, start, stop))[0, 0]
        return fixed + _filled(fit, response, np.arange(start, stop))

    def fitted_values(self, view: View, start: int, stop: int) -> np.ndarray:
        return self.expected(view, self.fitted(view), view.nowcast, start, stop)

    def member_responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        design = self.design(batch.view)
        members = batch.members([name for name in vary if name in design.drivers])
        if not members:
            return None
        means = {name: batch.weather_path(name) for name in design.acting_with(members)}
        theta = self.fitted(batch.view)["theta"]
        weights = design.weights(batch.view, theta, batch.start, batch.stop)[1]
        responses = design.response(weights, means, batch, members)
        responses -= design.response(weights, means, batch)
        responses[np.isnan(responses)] = 0
        return responses


@cached
def _month_gram(view: View, settings: DesignSettings, start: int, stop: int, with_weather: bool) -> MonthGram:
    design = design_of(view.timeless, settings)
    rows = (design.training_rows if with_weather else design.calendar_rows)(view, start, stop)
    weights = np.full(stop - start, view.grid.step / (30 * MINUTE))
    gram = design.gram(*rows, view.training_power(start, stop), weights)
    places, values = lower_entries(gram)
    inside = np.searchsorted(places[:, 0], design.size)
    return MonthGram(
        places[:inside].copy(), values[:inside].copy(), gram[[0, design.column("solar") or 0, -1]]
    )


def _filled(fit: Fit, response: np.ndarray, positions: np.ndarray) -> np.ndarray:
    missing = np.isnan(response)
    if missing.any():
        response[missing] = fit["usual"][positions[missing] % len(fit["usual"])]
    return response
