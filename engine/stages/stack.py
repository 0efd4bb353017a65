"""A regression on a forecast's own record: what its latest errors and its parts' disagreement foretell.

Each weight is learned for the series at several leads, and so for each time of day in the first hours.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.causal_series import CausalSeries
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.track_record import TrackRecord, revisions, running_record, track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.blend import Blend
from gridbench.engine.models.similar_days import SimilarDays
from gridbench.engine.models.wind_farms import is_wind_farm
from gridbench.kernels import member_quantiles
from gridbench.kernels.internal.regression import interpolated_sums, running_grams

_KNOT_HOURS = np.array([0, 3, 6, 12, 24, 48, 96, 168, 336])  # each weight is linear in the lead between them
# Weights are shrunk by imagined days on which no term helped. Errors at long leads overlap, so need more.
_PRIOR_DAYS, _PRIOR_DAYS_AN_HOUR = 3.0, 0.2
_RIDGE = 0.02  # of each term's own sum of squares, since the terms are much alike
_LARGE = 2.5  # usual errors. Beyond this an error is taken for a step, and only its lasting part counts.
# A step is the median error over each number of hours, and then fades over so many more.
_STEP_LIFETIMES = {4: 12, 24: 300}
_STEP_SHARE = 0.9


class Stack(Stage):
    """Corrects the centre by a regression on its latest errors, its parts and similar days.

    The fit holds the regression's sums up to its month, and each origin adds the rows that came since.
    """

    batched = True
    window: Annotated[Duration, Field(gt=0)] = 240 * DAY

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        past = track_record(view, _terms, self.source, view.time - self.window)
        blank = np.zeros((len(_KNOT_HOURS), len(past.values) - 1, len(past.values) - 1))
        grams = _grams(view, blank, past, past.recency(self.window), np.array([view.cutoff]))
        return {"grams": grams[0], "days": np.array(past.days)}

    def predict(self, batch: Batch) -> Forecast:
        view, terms = batch.view, _terms(batch, self.source)
        fitted_at = view.at(self.fit_time(view))
        try:
            fit = self.fitted(view)
        except TooLittleHistory:
            fit = {"grams": np.zeros((len(_KNOT_HOURS), len(terms) - 1, len(terms) - 1)), "days": np.array(0)}
        since = fitted_at.time - view.leads * view.grid.step - view.settings.reading_delay
        news = running_record(batch, _terms, self.source, since)
        grams = _grams(view, fit["grams"], news, news.positions >= fitted_at.cutoff, batch.cutoffs)
        weights = _solve(grams, fit["days"] + (batch.origins - fitted_at.time) / DAY + 1)
        places = _places(view, np.arange(batch.leads) + batch.silence[:, None])
        centre = terms[0] + interpolated_sums(terms[2:], weights, places)
        made = self.source.forecast(batch)
        return made.shifted(centre - made.centre)


def _places(view: View, leads: np.ndarray) -> np.ndarray:
    """Return where each lead lies among the knots."""
    knots = np.arange(len(_KNOT_HOURS))
    return np.interp(leads * (view.grid.step / HOUR), _KNOT_HOURS, knots).clip(None, knots[-1] - 1e-9)


def _grams(
    view: View, start: np.ndarray, past: TrackRecord, weights: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """Return (cutoff, knot, term + 1, term + 1): weighted sums of products of the terms and then the error.

    Each row is measured in its origin's usual errors, and counts for less if its error is larger than those.
    """
    order = np.argsort(past.positions, kind="stable")
    errors, usual = past.actual - past.values[0], past.values[1].astype(np.float64)
    weights = weights * (usual > 0) / (usual * np.maximum(usual, np.abs(errors)) + 1e-300)
    table, stops = np.vstack((past.values[2:], errors)), np.searchsorted(past.positions[order], cutoffs)
    return running_grams(start, table.take(order, 1), weights[order], _places(view, past.leads[order]), stops)


def _solve(grams: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return (origin, knot, term) the ridge regression's weights."""
    count = grams.shape[-1] - 1
    prior = grams[..., -1, -1] * (_PRIOR_DAYS + _PRIOR_DAYS_AN_HOUR * _KNOT_HOURS) / days[:, None] + 1e-9
    matrix, moments = grams[..., :-1, :-1].copy(), grams[..., :-1, -1:]
    diagonal = np.arange(count)
    matrix[..., diagonal, diagonal] += _RIDGE * matrix[..., diagonal, diagonal] + prior[..., None]
    return np.linalg.solve(matrix, moments)[..., 0].astype(np.float32)


def _advisers(source: Arm) -> list[Arm]:
    """Return the arms whose departures are terms: the parts, also without stages, and similar days."""
    parts = list(source.of) if isinstance(source, Blend) else []
    unrefined = [arm.unrefined for arm in (source, *parts) if isinstance(arm, Stage)]
    return [*parts, *unrefined, SimilarDays()]


def _step(batch: Batch, errors: CausalSeries, revised: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """Return (origin, lead): how much of a step in the latest errors is likely to last.

    One that is a few hours old is often an outage, and one that is a day old is usually a transfer.
    """
    size, step, faded = None, np.zeros(batch.shape, np.float32), np.zeros(batch.leads, np.float32)
    for hours, lasts in _STEP_LIFETIMES.items():
        latest = np.ascontiguousarray(errors.last(hours * HOUR // batch.grid.step).T)
        unanswered = member_quantiles(latest, np.array([0.5]), threads=1).T - revised
        excess = np.nan_to_num(unanswered - unanswered.clip(-bound, bound))
        # A step that has ended is none, however long it lasted.
        size = excess if size is None else excess.clip(np.minimum(size, 0), np.maximum(size, 0))
        remaining = _STEP_SHARE * np.exp(batch.lead_times / (-lasts * HOUR)).astype(np.float32)
        step += size * (remaining - faded)
        faded = remaining
    return step


@cached
def _terms(batch: Batch, source: Arm) -> np.ndarray:
    """Return (2 + term, origin, lead): the source's centre with any step, its usual error, and the terms."""
    centre, errors = source.forecast(batch).centre, batch.history(source.day_ahead_errors)
    usual = errors.sizes().mean(30)
    bound, revised = _LARGE * usual, revisions(batch, source)
    latest = (errors.mean(), errors.mean(0.08), errors.same_time_of_day(1), revised)
    terms = [
        usual,
        *(each.clip(-bound, bound) for each in latest),
        *(arm.forecast(batch).centre - centre for arm in _advisers(source)),
    ]
    out = np.empty((1 + len(terms), *batch.shape), np.float32)
    stays = not is_wind_farm(batch.view.at(batch.view.month_start()))  # the wind makes no lasting steps
    out[0] = centre + _step(batch, errors, revised, bound) if stays else centre
    for row, term in zip(out[1:], terms, strict=True):
        row[...] = term
    np.copyto(out[1:], 0, where=np.isnan(out[1:]))
    return out
