"""Passes each member of the weather ensemble through a model's weather terms."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.arm import Fit, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, WEEK, split_by_month
from gridbench.engine.core.forecast_grid import LEAD_BANDS
from gridbench.engine.core.levels import between, cell_widths, normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.kernels import pass_through

_VARIED = {
    "solar": ("irradiance",),
    "temperature": ("temperature",),
    "both": ("irradiance", "temperature"),
    "heating": ("temperature", "wind_speed", "cloud_cover"),
}
_FACTORS = np.array([0.5, 0.7, 0.85, 1.0, 1.3], np.float32)
_LIGHTS = 4  # night, twilight, daylight, and cold nights if they are set apart
_CELLS = LEAD_BANDS * _LIGHTS
_NIGHT_BEGINS, _NIGHT_ENDS = 17 * 60, 8 * 60  # of a cold night, in local minutes
_ORIGINS_AT_ONCE = 8  # their members stay in the processor's cache
_TRIAL_DAYS, _TRIAL_ROWS = 4, 5  # factors are tried on every fifth row of every fourth day's forecast
_BORROWED_ROWS = 300
_ANCHORS = 11  # of a large set of levels, those at which the members are passed through
_CAUTION = 0.06  # the trial is small, so a factor far from 1 must win by a margin


class Members(Stage):
    """Shapes the bands by each weather member's effect. It can follow only a GAM.

    Quantiles of centre + each member's response + factor × each of the source's offsets.

    The source's bands already include the weather's error, so they are narrowed by a factor that is learned
    for each lead band and light.
    """

    batched = True
    #: "heating" is temperature, wind and cloud
    vary: Literal["solar", "temperature", "both", "heating"] = "both"
    placebo: Literal["rescale_only", "shuffled", "two_numbers"] | None = None
    months: int = Field(default=4, ge=1, le=36)
    cold_nights: float | None = None  #: °C; nights forecast under it have factors of their own

    @model_validator(mode="after")
    def _needs_weather_terms(self) -> Self:
        if not self.source.responds_to_members and self.placebo != "rescale_only":
            raise ValueError("this stage follows only gam and the models made from it; remove it")
        return self

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def _responses(self, batch: Batch) -> np.ndarray | None:
        if self.placebo == "rescale_only" or batch.view.member_count == 1:
            return None
        if self.placebo == "shuffled":
            return self._shuffled(batch)
        responses = self.source.responses(batch, _VARIED[self.vary])
        if responses is None or self.placebo is None:
            return responses
        draws = normal_quantiles((np.arange(len(responses)) + 0.5) / len(responses))
        draws = (draws / draws.std()).astype(np.float32)
        return responses.mean(axis=0) + draws[:, None, None] * responses.std(axis=0)

    def _shuffled(self, batch: Batch) -> np.ndarray | None:
        """Give each row the responses of the recent forecast that was nearest in temperature at that lead.

        Only the last 28 days' forecasts are drawn from, since later ones were not yet known.
        """
        view = batch.view
        earlier = batch.origins[:, None] - np.arange(2, 29, 2) * DAY
        donors = np.unique(earlier[earlier > view.grid.time(view.start) + WEEK])
        responses = self.source.responses(batch.at(donors), _VARIED[self.vary]) if len(donors) else None
        if responses is None:
            return None
        name = "temperature" if "temperature" in view.weather_columns else "irradiance"
        theirs, ours = batch.at(donors).weather(name), batch.weather(name)
        out = np.zeros((view.member_count, *batch.shape), np.float32)
        for row, candidates in enumerate(earlier):
            places = np.flatnonzero(np.isin(donors, candidates))
            if len(places):
                nearest = places[np.nan_to_num(np.abs(theirs[places] - ours[row]), nan=np.inf).argmin(axis=0)]
                out[:, row] = responses[:, nearest, np.arange(batch.leads)]
        return out

    def _cells(self, batch: Batch) -> np.ndarray:
        """Number each (origin, lead) by its lead band, and by its light or as a cold night."""
        light = np.zeros(batch.stop - batch.start, np.int64)
        if batch.view.has_sun:
            light = np.searchsorted([0, 5], batch.view.sun("elevation", batch.start, batch.stop), "right")
        light = batch.spread(light)
        if self.cold_nights is not None and "temperature" in batch.view.weather_columns:
            minute = batch.view.calendar(batch.start, batch.stop).minute
            night = batch.spread((minute >= _NIGHT_BEGINS) | (minute < _NIGHT_ENDS))
            light = np.where(night & (batch.weather("temperature") < self.cold_nights), _LIGHTS - 1, light)
        return batch.lead_bands * _LIGHTS + light

    @staticmethod
    def _combine(view: View, responses: np.ndarray | None, offsets: np.ndarray) -> np.ndarray:
        if responses is None:
            return offsets
        flat = [part.reshape(len(part), -1) for part in (responses, offsets)]
        levels, widths = view.levels, cell_widths(view.levels)
        if len(levels) <= 2 * _ANCHORS:
            return pass_through(flat[0], flat[1], widths, levels, threads=1).reshape(offsets.shape)
        # The cost grows with the square of the levels, and the members' effect varies smoothly over them.
        depths = normal_quantiles(levels)
        anchors = np.unique(np.searchsorted(depths, np.linspace(depths[0], depths[-1], _ANCHORS)))
        effects = pass_through(flat[0], flat[1], widths, levels[anchors], threads=1) - flat[1][anchors]
        places, quantiles = np.interp(depths, depths[anchors], np.arange(len(anchors))), flat[1].copy()
        for at, place in enumerate(places):
            quantiles[at] += between(effects, place)
            np.maximum(quantiles[at], quantiles[max(at - 1, 0)], out=quantiles[at])
        return quantiles.reshape(offsets.shape)

    @cached
    def _trial(self, view: View, origins: tuple[int, ...]) -> np.ndarray:
        """Return (factor + 1, cell): each factor's pinball loss over past forecasts, and then their rows."""
        batch = Batch.of(view, np.array(origins))
        made, responses = self.source.forecast(batch), self._responses(batch)
        assert made.quantiles is not None
        errors = batch.spread(view.training_power(batch.start, batch.stop)) - made.centre
        tried = np.isfinite(errors) & ((batch.positions + batch.origins[:, None] // DAY) % _TRIAL_ROWS == 0)
        offsets, cells = made.quantiles[:, tried] - made.centre[tried], self._cells(batch)[tried]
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
            for month in split_by_month(view.calibration_origins(view.month_start(self.months))):
                origins = month[(month // DAY % _TRIAL_DAYS == 0) & (month + wait <= view.time)]
                # Forecasts made early and late in a month mature at different fits.
                for part in (origins[origins < month[0] + 14 * DAY], origins[origins >= month[0] + 14 * DAY]):
                    if len(part):
                        totals += self._trial(view.at(part[-1] + wait), tuple(part.tolist()))
        cells = totals.reshape(len(totals), LEAD_BANDS, _LIGHTS)
        by_light = cells.sum(axis=1, keepdims=True)
        losses = cells[:-1] + _BORROWED_ROWS * by_light[:-1] / by_light[-1].clip(1)
        losses *= (1 + _CAUTION * np.abs(_FACTORS - 1))[:, None, None]
        return {"factors": np.where(by_light[-1] > 0, _FACTORS[losses.argmin(axis=0)], np.float32(1)).ravel()}

    def predict(self, batch: Batch) -> Forecast:
        whole = batch.with_default_levels()  # any one quantile of a sum depends on all those of its terms
        if whole is not batch:
            made = self.forecast(whole)
            assert made.quantiles is not None
            return batch.forecast(made.centre, batch.at_own_levels(whole, made.quantiles), made.extras)
        made = self.source.forecast(batch)
        quantiles = made.offsets * self.fitted(batch.view)["factors"][self._cells(batch)]
        for start in range(0, len(batch.origins), _ORIGINS_AT_ONCE):
            rows = slice(start, start + _ORIGINS_AT_ONCE)
            responses = self._responses(batch.at(batch.origins[rows]))
            quantiles[:, rows] = self._combine(
                batch.view, responses, np.ascontiguousarray(quantiles[:, rows])
            )
        quantiles += made.centre
        return batch.forecast(made.centre, quantiles, made.extras)
