"""Forecasts for a series with a short history, which borrows from mature peers until its own is enough."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.baselines import Climatology
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.peers import MATURE_DAYS, days_of_history, mature_peers
from gridbench.engine.stages.bands import Bands
from gridbench.engine.stages.corrections import ErrorProfile, KalmanFilter

_LENDERS = 5  # the nearest peers, whose bands are borrowed
_LENDER_WINDOW = 91 * DAY
_ERROR_DAYS = 28
_PRIOR_DAYS = 5  # a series' own errors set its bands' width once it has many more days of them than this
_BANDS_HALF_DAYS = 120  # of history, at which its own bands count as much as the fleet's
_POOLED_SHARE, _POOLED_HALF_DAYS = 0.8, 300  # of the centre at first, and the history at which that halves
_STOPGAP_DAYS, _STOPGAP_WIDTH = 28, 1.5  # for how long the readings' spread may stand in, and its multiple


class ColdStartBlend(Stage):
    """Mixes the source's centre with that of a GAM which is pooled with the series' peers."""

    batched = True
    peers: int

    @property
    def schedule(self) -> Refit:
        return "monthly"

    @cached_property
    def pooled(self) -> Arm:
        from gridbench.engine.models.gam.pooled import PooledGAM  # which loads scipy

        return _filtered(PooledGAM(pool="peers", peers=self.peers, refit="weekly"))

    def fit(self, view: View) -> Fit:
        return {"days": np.array(days_of_history(view))}

    def predict(self, batch: Batch) -> Forecast:
        own, pooled = self.source.forecast(batch), self.pooled.forecast(batch)
        share = _POOLED_SHARE * _fading(float(self.fitted(batch.view)["days"]), _POOLED_HALF_DAYS)
        return batch.forecast(_mix(pooled.centre, own.centre, share), None, own.extras)


class ColdStart(Stage):
    """Lends a young series the seasons and the bands of mature ones.

    A series with `until` of history, or with no mature peer, keeps the source's forecasts as they are.
    """

    batched = True
    until: Annotated[Duration, Field(gt=0, le=MATURE_DAYS * DAY)] = 300 * DAY
    peers: int = Field(default=12, ge=1, le=100)

    @property
    def schedule(self) -> Refit:
        return "monthly"

    @property
    def centred_on(self) -> Arm:
        return self.source.centred_on

    @cached_property
    def _blend(self) -> Arm:
        unbanded = self.source.source if isinstance(self.source, Bands) else self.source
        return ColdStartBlend(source=unbanded, peers=self.peers)

    def fit(self, view: View) -> Fit:
        days = days_of_history(view)
        young = days * DAY < self.until and view.meter.kind != "generator"
        peers = mature_peers(view.at(view.month_start()), self.peers) if young else ()
        return {"days": np.array(days), "peers": np.array(peers, str)}

    def predict(self, batch: Batch) -> Forecast:
        fit = self.fitted(batch.view)
        made = self._with_peers(batch, fit) if len(fit["peers"]) else self.source.forecast(batch)
        if isinstance(self.source, Bands) and fit["days"] < _STOPGAP_DAYS:
            return _with_stopgap(batch, made, self.source.source)
        return made

    def _with_peers(self, batch: Batch, fit: Fit) -> Forecast:
        blended = self._blend.forecast(batch)
        if not isinstance(self.source, Bands):
            made = self.source.forecast(batch)
            return made.shifted(blended.centre - made.centre) if self.gives_quantiles else blended
        own, days = self.source.with_changes(source=self._blend).forecast(batch), float(fit["days"])
        # A young model's errors grow with the lead faster than a mature one's.
        borrowed = self._borrowed_offsets(batch, fit["peers"][:_LENDERS].tolist()) * (1 + 2 / (days + 5))
        offsets = _mix(borrowed, own.offsets, _fading(days, _BANDS_HALF_DAYS))
        centre = np.where(np.isnan(offsets[0]), np.float32(np.nan), blended.centre)
        return batch.forecast(centre, centre + offsets, blended.extras)

    def _borrowed_offsets(self, batch: Batch, peers: list[str]) -> np.ndarray:
        """Return (level, origin, lead): the peers' bands at these origins, scaled to this series' errors."""
        filtered, shapes, shares = _filtered(GAM()), [], []
        banded = Bands.model_construct(source=filtered, window=_LENDER_WINDOW)
        for peer in map(batch.peer, peers):
            error, _, size = _recent_errors(peer, filtered)
            error = np.where(error > 0, error, np.nan)
            shapes.append(banded.forecast(peer).offsets / error[:, None].astype(np.float32))
            shares.append(error / np.where(size > 0, size, np.nan))
        error, days, size = _recent_errors(batch, self._blend)
        scale = (days * error + _PRIOR_DAYS * _median(np.array(shares)) * size) / (days + _PRIOR_DAYS)
        return _median(np.array(shapes)) * np.where(scale > 0, scale, np.nan)[:, None].astype(np.float32)


def _filtered(model: Arm) -> Arm:
    return ErrorProfile(source=KalmanFilter(source=model))


def _mix(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Take `share` of the first and the rest of the second. Where either is missing, take the other."""
    mixed = second + np.float32(share) * (first - second)
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, mixed))


def _fading(days: float, half: float) -> float:
    return 1 / (1 + (days / half) ** 2)


def _recent_errors(batch: Batch, arm: Arm) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (origin,) the last weeks' mean absolute day-ahead error, its days, and the mean |reading|."""
    length = _ERROR_DAYS * batch.grid.per_day
    start = int(batch.cutoffs[0]) - length
    sizes = np.abs(
        [batch.history(arm.day_ahead_errors, start).last(length), batch.readings(start).last(length)]
    )
    counts = np.isfinite(sizes).sum(axis=2)
    error, size = np.nansum(sizes, axis=2, dtype=np.float64) / counts.clip(1)
    return error, counts[0] / batch.grid.per_day, size


def _with_stopgap(batch: Batch, made: Forecast, unbanded: Arm) -> Forecast:
    """Until a series has errors to make bands from, let the spread of its readings stand in for them."""
    missing = np.isnan(made.centre)
    if not missing.any():
        return made
    whole = batch.with_default_levels()
    usual, own = Climatology().forecast(whole), unbanded.forecast(batch)
    assert usual.quantiles is not None and made.quantiles is not None
    depths = normal_quantiles(batch.view.levels).astype(np.float32)
    # Bounded, since a few days show nothing of the far tails.
    span = np.ptp(normal_quantiles(whole.view.levels).astype(np.float32).clip(-1.645, 1.645))
    spread = (usual.quantiles[-1] - usual.quantiles[0]) / np.float32(span)
    typical = np.nan_to_num(spread).mean(axis=1, keepdims=True)
    spread = np.where(spread == 0, 0, (spread + typical) / 2)  # a solar farm's night is certain
    centre = _mix(own.centre, usual.centre, 0.5) + 0 * spread
    quantiles = centre + np.float32(_STOPGAP_WIDTH) * depths[:, None, None] * spread
    return batch.forecast(
        np.where(missing, centre, made.centre),
        np.where(missing, quantiles, made.quantiles),
        {**own.extras, **made.extras},
    )


def _median(values: np.ndarray) -> np.ndarray:
    """Take the median along the first axis, skipping NaN, so that one peer's trouble is not passed on."""
    ordered, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)[None]
    low, high = (np.take_along_axis(ordered, rank.clip(0) // 2, 0)[0] for rank in (count - 1, count))
    return (low + high) / 2
