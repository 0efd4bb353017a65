"""Quantiles around any centre, from its earlier out-of-sample errors.

An error is a scale times a draw. The scale is a non-negative sum of signs of trouble (recent errors, sun,
cold, holidays), and the draw's quantiles are found for each lead band.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.arms.base import Fit, Stage, TooShort
from gridbench.engine.arms.corrections import by_period, periods_of_day
from gridbench.engine.arms.days import describe_days
from gridbench.engine.arms.least_squares import solve_non_negative
from gridbench.engine.arms.track_record import track_record
from gridbench.engine.backtest.lattice import LEAD_BANDS, Issue, Lattice
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.clock import DAY, HOUR
from gridbench.engine.study.settings import Duration
from gridbench.kernels.averages import slot_averages

_RUN_IN = 28 * DAY
_FEWEST_ROWS = 40
import os

X = lambda k, d: float(os.environ.get(k, d))


class Bands(Stage):
    window: Annotated[Duration, Field(gt=0)] = 365 * DAY
    half_life: Annotated[Duration, Field(gt=0)] = 180 * DAY
    refit: Refit = "monthly"
    widen: float = Field(1.03, gt=0)

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return True

    def _signs(self, view: View, lattice: Lattice) -> np.ndarray:
        """(sign, origin, lead), each ≥ 0, for origins of one calendar month."""
        view = view.at(lattice.origins[-1])
        start, day = max(view.start, view.grid.after(view.month_start() - _RUN_IN)), view.grid.per_day
        stops = lattice.known - start
        sizes = np.abs(view.power(start, view.known) - view.day_ahead(self.source, start))
        periods = periods_of_day(view, start, max(view.known, start))
        lately = slot_averages(
            sizes, np.zeros_like(periods), 1, 0.5 ** (1 / (X("HL1", 1.5) * day)), 1e-6, stops
        )
        usually = slot_averages(sizes, periods, day, 0.5 ** (1 / X("HL2", 10)), 1e-6, stops)
        reach = day // 24
        usually = sum(np.roll(usually, shift, axis=1) for shift in range(-reach, reach + 1)) / (2 * reach + 1)
        centre = view.issued(self.source, lattice.origins).centre
        calendar = view.calendar(lattice.start, lattice.stop)
        days = describe_days(calendar.day, view.settings.holidays)
        unusual = days.holiday | (np.abs(days.to_christmas - 2) <= 6)
        usual = by_period(view, lattice, usually)
        signs = [np.float32(1), lately, usual, usual * lattice.spread(unusual), np.abs(centre)]
        signs.append(np.abs(np.gradient(centre, axis=1)) if lattice.leads > 1 else np.float32(0))
        if "temperature" in view.weather_columns:
            temperature = view.expected("temperature", lattice)
            signs += [np.fmax(12 - temperature, 0), np.fmax(temperature - 20, 0)]
        if SOLAR in view.weather_columns:
            solar = np.fmax(view.expected(SOLAR, lattice), 0)
            clear = lattice.spread(view.sun("clear_sky", lattice.start, lattice.stop))
            cloud = np.fmax(1 - view.expected("irradiance", lattice) / (clear + 1), 0)
            signs += [solar, solar * cloud, clear * cloud]
        return np.array(np.broadcast_arrays(*signs), np.float32)

    def _by_month(self, view: View, lattice: Lattice) -> np.ndarray:
        return np.concatenate([self._signs(view, month) for month in lattice.by_month()], axis=1)

    def _inputs(self, view: View, lattice: Lattice) -> np.ndarray:
        """(centre + sign, origin, lead)."""
        centre = view.issued(self.source, lattice.origins).centre
        return np.concatenate((centre[None], self._by_month(view, lattice)))

    @staticmethod
    def _lateness(view: View, leads: np.ndarray) -> np.ndarray:
        """From 0 at the origin towards 1. Each sign has an early and a late weight."""
        hours = (leads + 1) * (view.grid.step / HOUR)
        return (hours / (hours + X("LATE", 48))).astype(np.float32)

    def fit(self, view: View) -> Fit:
        past = track_record(
            view,
            ("bands", self.source.key),
            self.window,
            self.half_life,
            lambda part: self._inputs(view, part),
        )
        seen = np.isfinite(past.values[0])
        if seen.sum() < _FEWEST_ROWS:
            raise TooShort
        errors, signs = (past.actual - past.values[0])[seen], past.values[1:, seen]
        leads, recency = past.leads[seen], past.recency[seen]
        late = self._lateness(view, leads)
        design = np.concatenate((signs * (1 - late), signs * late)).astype(np.float64)
        sizes = np.abs(errors)
        floor = max(0.02 * float(sizes.mean()), 1e-6 * view.capacity)
        scale = np.full(len(sizes), sizes.mean() + floor)
        for _ in range(int(X("IT", 2))):  # reweighting stops the few large errors from deciding every weight
            weighted = design * (recency / (scale + X("FL", 0.3) * sizes.mean()) ** X("PW", 2))
            gram = weighted @ design.T
            gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + X("RB", 1e-2)) + 1e-300
            unit = np.sqrt(gram.diagonal())
            weights = (
                solve_non_negative(
                    gram / np.outer(unit, unit), weighted @ np.minimum(sizes, X("CL", 5) * scale) / unit
                )
                / unit
            )
            scale = weights @ design + floor
        table = self._draw_quantiles(
            view, errors / scale, recency * (scale > 2 * floor), past.lead_bands[seen], leads
        )
        return {"weights": weights.reshape(2, -1), "floor": np.array(floor), **table}

    def _draw_quantiles(
        self, view: View, draws: np.ndarray, weights: np.ndarray, bands: np.ndarray, leads: np.ndarray
    ) -> Fit:
        levels = np.append(view.levels, 0.5)
        order = np.argsort(draws)
        draws, weights, bands, leads = draws[order], weights[order] + 1e-9, bands[order], leads[order]
        places, rows = [], []
        for band in range(LEAD_BANDS):
            own = bands == band
            if own.any():
                # Every band borrows a little from the others, which matters only when it is thin.
                shares = weights * np.where(own, 1, X("BOR", 300) / len(draws))
                ranks = np.cumsum(shares)
                found = np.interp(levels * ranks[-1], ranks - shares / 2, draws)
                places.append(leads[own].mean())
                rows.append((found[:-1] - found[-1]) * self.widen)
        return {"leads": np.array(places), "draws": np.array(rows).T}

    def predict(self, view: View, lattice: Lattice) -> Issue:
        fit, issue = view.fit(self), view.issued(self.source, lattice.origins)
        leads = np.arange(lattice.leads)
        late = self._lateness(view, leads)
        weights = (fit["weights"][0, :, None] * (1 - late) + fit["weights"][1, :, None] * late).astype(
            np.float32
        )
        scale = np.full(lattice.shape, fit["floor"], np.float32)
        for weight, sign in zip(weights, self._by_month(view, lattice), strict=True):
            scale += weight * sign
        draws = np.array([np.interp(leads, fit["leads"], row) for row in fit["draws"]], np.float32)
        quantiles = draws[:, None] * scale
        quantiles += issue.centre
        return Issue(issue.centre, quantiles, issue.extras)


class Spread(Stage):
    """Widens the quantiles about the centre."""

    factor: float = Field(1.15, gt=0)

    def predict(self, view: View, lattice: Lattice) -> Issue:
        issue = view.issued(self.source, lattice.origins)
        assert issue.quantiles is not None
        return Issue(
            issue.centre,
            issue.centre + np.float32(self.factor) * (issue.quantiles - issue.centre),
            issue.extras,
        )
