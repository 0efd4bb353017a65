"""Ensemble members passed through a model's weather terms."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import Fit, Stage
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.core.forecast_grid import LEAD_BANDS, ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import between, cell_widths, normal_quantiles
from gridbench.kernels import pass_through

_VARIED = {"solar": ("irradiance",), "temperature": ("temperature",), "both": ("irradiance", "temperature")}
_FACTORS = np.array([0.5, 0.7, 0.85, 1.0, 1.3], np.float32)
_LIGHTS = 3  # night, twilight, daylight
_CELLS = LEAD_BANDS * _LIGHTS
_ORIGINS_AT_ONCE = 8  # their members stay in the processor's cache
_TRIAL_DAYS = 4  # factors are tried on every fourth day's forecast
_BORROWED_ROWS = 300
_ANCHORS = 11  # of a large set of levels, those at which the members are passed through
_CAUTION = 0.06  # the trial is small, so a factor far from 1 must win by a margin


class Members(Stage):
    """Quantiles of centre + each member's response + factor × each of the source's offsets.

    The source's bands already hold the weather's error, so the factor, by lead band and light, makes room.
    """

    vary: Literal["solar", "temperature", "both"] = "both"
    placebo: Literal["rescale_only", "shuffled", "two_numbers"] | None = None
    months: int = Field(4, ge=1, le=36)

    @model_validator(mode="after")
    def _needs_weather_terms(self) -> Self:
        if not self.source.responds and self.placebo != "rescale_only":
            raise ValueError("this stage follows only gam and the models made from it; remove it")
        return self

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def _responses(self, view: View, lattice: ForecastGrid) -> np.ndarray | None:
        if self.placebo == "rescale_only" or view.member_count == 1:
            return None
        if self.placebo == "shuffled":
            return self._shuffled(view, lattice)
        responses = view.responses(self.source, lattice.origins, _VARIED[self.vary])
        if responses is None or self.placebo is None:
            return responses
        draws = normal_quantiles((np.arange(len(responses)) + 0.5) / len(responses))
        draws = (draws / draws.std()).astype(np.float32)
        return responses.mean(axis=0) + draws[:, None, None] * responses.std(axis=0)

    def _shuffled(self, view: View, lattice: ForecastGrid) -> np.ndarray | None:
        """Each row takes the responses at the same lead and hour from the one of the last 28 days' forecasts
        that was nearest in temperature. Later days are unknown, so they cannot be drawn."""
        out = np.zeros((view.member_count, *lattice.shape), np.float32)
        earlier = lattice.origins[:, None] - np.arange(2, 29, 2) * DAY
        donors = np.unique(earlier[earlier > view.grid.time(view.start) + WEEK])
        responses = view.responses(self.source, donors, _VARIED[self.vary]) if len(donors) else None
        if responses is None:
            return None
        name = "temperature" if "temperature" in view.weather_columns else "irradiance"
        theirs, ours = view.expected(name, view.lattice(donors)), view.expected(name, lattice)
        for row, candidates in enumerate(earlier):
            places = np.flatnonzero(np.isin(donors, candidates))
            if len(places):
                nearest = places[np.nan_to_num(np.abs(theirs[places] - ours[row]), nan=np.inf).argmin(axis=0)]
                out[:, row] = responses[:, nearest, np.arange(lattice.leads)]
        return out

    @staticmethod
    def _cells(view: View, lattice: ForecastGrid) -> np.ndarray:
        light = np.zeros(lattice.stop - lattice.start, np.int64)
        if view.has_sun:
            light = np.searchsorted([0, 5], view.sun("elevation", lattice.start, lattice.stop), "right")
        return lattice.lead_bands * _LIGHTS + lattice.spread(light)

    @staticmethod
    def _combine(view: View, responses: np.ndarray | None, offsets: np.ndarray) -> np.ndarray:
        if responses is None:
            return offsets
        flat = [part.reshape(len(part), -1) for part in (responses, offsets)]
        levels, widths = view.levels, cell_widths(view.levels)
        if len(levels) <= 2 * _ANCHORS:
            return pass_through(*flat, widths, levels, threads=1).reshape(offsets.shape)
        # The cost grows with the square of the levels, and the members' effect varies smoothly over them.
        depths = normal_quantiles(levels)
        anchors = np.unique(np.searchsorted(depths, np.linspace(depths[0], depths[-1], _ANCHORS)))
        effects = pass_through(*flat, widths, levels[anchors], threads=1) - flat[1][anchors]
        places, quantiles = np.interp(depths, depths[anchors], np.arange(len(anchors))), flat[1].copy()
        for at, place in enumerate(places):
            quantiles[at] += between(effects, place)
            np.maximum(quantiles[at], quantiles[max(at - 1, 0)], out=quantiles[at])
        return quantiles.reshape(offsets.shape)

    def _trial(self, view: View, origins: np.ndarray) -> np.ndarray:
        """(factor + 1, cell): each factor's pinball loss over forecasts now observed, then the rows."""
        lattice = view.lattice(origins)
        issue, responses = view.issued(self.source, origins), self._responses(view, lattice)
        assert issue.quantiles is not None
        errors = view.actuals(lattice) - issue.centre
        tried = np.isfinite(errors) & ((lattice.positions + origins[:, None] // DAY) % 5 == 0)
        offsets, cells = issue.quantiles[:, tried] - issue.centre[tried], self._cells(view, lattice)[tried]
        responses = None if responses is None else responses[:, tried]
        totals = []
        for factor in _FACTORS:
            misses = errors[tried] - self._combine(view, responses, factor * offsets)
            losses = (misses * (view.levels[:, None] - (misses < 0))).sum(axis=0)
            totals.append(np.bincount(cells, np.nan_to_num(losses), _CELLS))
        return np.array([*totals, np.bincount(cells, minlength=_CELLS)])

    def fit(self, view: View) -> Fit:
        wait = view.leads * view.grid.step + view.settings.reading_delay + DAY
        totals = np.zeros((len(_FACTORS) + 1, _CELLS))
        if view.member_count > 1 or self.placebo:
            for month in view.practice_months(view.month_start(self.months)):
                origins = month[(month // DAY % _TRIAL_DAYS == 0) & (month + wait <= view.time)]
                # Forecasts made early and late in a month mature at different fits.
                for part in (origins[origins < month[0] + 14 * DAY], origins[origins >= month[0] + 14 * DAY]):
                    if len(part):
                        then = view.at(part[-1] + wait)
                        key = ("member trial", self.key, part[0], then.time)
                        totals += view.remember(key, lambda: self._trial(then, part))  # noqa: B023
        cells = totals.reshape(len(totals), LEAD_BANDS, _LIGHTS)
        by_light = cells.sum(axis=1, keepdims=True)
        losses = cells[:-1] + _BORROWED_ROWS * by_light[:-1] / by_light[-1].clip(1)
        losses *= (1 + _CAUTION * np.abs(_FACTORS - 1))[:, None, None]
        return {"factors": np.where(by_light[-1] > 0, _FACTORS[losses.argmin(axis=0)], np.float32(1)).ravel()}

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue = view.issued(self.source, lattice.origins)
        assert issue.quantiles is not None
        quantiles = (issue.quantiles - issue.centre) * view.fit(self)["factors"][self._cells(view, lattice)]
        for start in range(0, len(lattice.origins), _ORIGINS_AT_ONCE):
            rows = slice(start, start + _ORIGINS_AT_ONCE)
            responses = self._responses(view, view.lattice(lattice.origins[rows]))
            quantiles[:, rows] = self._combine(view, responses, np.ascontiguousarray(quantiles[:, rows]))
        quantiles += issue.centre
        return ForecastBatch(issue.centre, quantiles, issue.extras)
