"""Forecasts for a series with a short history, which leans on mature peers until its own is enough."""

from functools import cached_property
from typing import Annotated, cast

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, Stage
from gridbench.engine.backtest.fleet import Views
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.baselines import Climatology
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.peers import MATURE_DAYS, days_of_history, mature_peers
from gridbench.engine.stages.bands import Bands
from gridbench.engine.stages.corrections import ErrorProfile, KalmanFilter

_LENDERS = 5  # of bands: the nearest peers
_LENDER_WINDOW = 91 * DAY
_ERROR_DAYS = 28
_DOUBT_DAYS = 5  # a series' own errors set its bands' width once it has many more days of them than this
_BANDS_HALF_DAYS = 120  # of history, at which its own bands count as much as the fleet's
_POOLED_SHARE, _POOLED_HALF_DAYS = 0.8, 300  # of the centre at first, and the history at which that halves
_STOPGAP_DAYS, _STOPGAP_WIDTH = 28, 1.5


def _filtered(model: Arm) -> Arm:
    return ErrorProfile(source=KalmanFilter(source=model))


def _mix(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """`share` of the first; where either is missing, the other."""
    mixed = second + np.float32(share) * (first - second)
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, mixed))


def _fading(days: float, half: float) -> float:
    return 1 / (1 + (days / half) ** 2)


class _Aged(Stage):
    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        return {"days": np.array(days_of_history(view))}


class ColdStartBlend(_Aged):
    """The source's centre, mixed with that of the convex model pooled with the series' peers."""

    peers: int

    @cached_property
    def pooled(self) -> Arm:
        from gridbench.engine.models.gam.pooled import PooledGAM

        return _filtered(PooledGAM(pool="peers", peers=self.peers, refit="weekly"))

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        own, pooled = (view.issued(arm, lattice.origins) for arm in (self.source, self.pooled))
        share = _POOLED_SHARE * _fading(float(view.fit(self)["days"]), _POOLED_HALF_DAYS)
        return ForecastBatch(_mix(pooled.centre, own.centre, share), None, own.extras)


def _recent_errors(view: View, arm: Arm, origins: np.ndarray) -> np.ndarray:
    """(3, origin): the mean size of the last weeks' day-ahead errors, their days, and the readings' size."""
    length, out = _ERROR_DAYS * view.grid.per_day, np.zeros((3, len(origins)))
    stops = view.lattice(origins).known
    start = int(stops[0]) - length
    errors, power = np.abs(view.errors(arm, start)), np.abs(view.power(start, view.known))
    for at, stop in enumerate(stops - start):
        sizes, readings = (part[stop - length : stop] for part in (errors, power))
        sizes, readings = sizes[np.isfinite(sizes)], readings[np.isfinite(readings)]
        if len(sizes):
            out[:2, at] = sizes.mean(dtype=np.float64), len(sizes) / view.grid.per_day
        out[2, at] = readings.mean(dtype=np.float64) if len(readings) else 0
    return out


class ColdStart(_Aged):
    """A series with `until` of history, or with no mature peer, keeps the source's forecasts as they are."""

    until: Annotated[Duration, Field(gt=0, le=MATURE_DAYS * DAY)] = 300 * DAY
    peers: int = Field(12, ge=1, le=100)

    @cached_property
    def _leaning(self) -> Arm:
        banded = isinstance(self.source, Bands)
        return ColdStartBlend(
            source=cast(Bands, self.source).source if banded else self.source, peers=self.peers
        )

    @cached_property
    def _own_bands(self) -> Arm:
        settings = {name: getattr(self.source, name) for name in Bands.model_fields}
        settings["source"] = self._leaning
        return Bands.model_construct(**settings)

    def fit(self, view: View) -> Fit:
        days = days_of_history(view)
        leans = days * DAY < self.until and view.meter.kind != "generator"
        peers = mature_peers(view.at(view.month_start()), self.peers) if leans else ()
        return {"days": np.array(days), "peers": np.array(peers, str)}

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue = self._with_peers(view, lattice)
        if isinstance(self.source, Bands) and view.fit(self)["days"] < _STOPGAP_DAYS:
            return _filled_in(view, lattice, issue, self.source.source)
        return issue

    def _with_peers(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        fit = view.fit(self)
        if not len(fit["peers"]):
            return view.issued(self.source, lattice.origins)
        leaning = view.issued(self._leaning, lattice.origins)
        if not isinstance(self.source, Bands):
            issue = view.issued(self.source, lattice.origins)
            return issue.shifted(leaning.centre - issue.centre) if self.gives_quantiles else leaning
        own, days = view.issued(self._own_bands, lattice.origins), float(fit["days"])
        assert own.quantiles is not None
        # A young model's errors grow with the lead faster than a mature one's.
        borrowed = self._borrowed(view, lattice, fit["peers"][:_LENDERS].tolist()) * (1 + 2 / (days + 5))
        offsets = _mix(borrowed, own.quantiles - own.centre, _fading(days, _BANDS_HALF_DAYS))
        centre = np.where(np.isnan(offsets[0]), np.float32(np.nan), leaning.centre)
        return ForecastBatch(centre, centre + offsets, leaning.extras)

    def _borrowed(self, view: View, lattice: ForecastGrid, peers: list[str]) -> np.ndarray:
        """(level, origin, lead): the peers' bands at the same origins, scaled to this series' errors."""
        filtered = _filtered(GAM())
        banded = Bands.model_construct(source=filtered, window=_LENDER_WINDOW)

        def lend(views: Views) -> tuple[np.ndarray, np.ndarray]:
            shapes, shares = [], []
            for peer in map(views, peers):
                issue = peer.issued(banded, lattice.origins)
                assert issue.quantiles is not None
                error, _, size = _recent_errors(peer, filtered, lattice.origins)
                error = np.where(error > 0, error, np.nan)
                shapes.append((issue.quantiles - issue.centre) / error[:, None].astype(np.float32))
                shares.append(error / np.where(size > 0, size, np.nan))
            return _middle(np.array(shapes)), _middle(np.array(shares))

        shape, share = view.across_fleet(None, lend)
        error, days, size = _recent_errors(view, self._leaning, lattice.origins)
        scale = (days * error + _DOUBT_DAYS * share * size) / (days + _DOUBT_DAYS)
        return shape * np.where(scale > 0, scale, np.nan)[:, None].astype(np.float32)


def _filled_in(view: View, lattice: ForecastGrid, issue: ForecastBatch, unbanded: Arm) -> ForecastBatch:
    """Until a series has errors to make bands from, the spread of its readings stands in for them."""
    missing = np.isnan(issue.centre)
    if not missing.any():
        return issue
    usual, own = (view.issued(arm, lattice.origins) for arm in (Climatology(), unbanded))
    assert usual.quantiles is not None and issue.quantiles is not None
    depths = normal_quantiles(view.levels).astype(np.float32)
    # Bounded, since a few days show nothing of the far tails.
    span = max(float(np.ptp(depths.clip(-1.645, 1.645))), 1e-9)
    spread = (usual.quantiles[-1] - usual.quantiles[0]) / np.float32(span)
    typical = np.nan_to_num(spread).mean(axis=1, keepdims=True)
    spread = np.where(spread == 0, 0, (spread + typical) / 2)  # a solar farm's night is certain
    centre = _mix(own.centre, usual.centre, 0.5) + 0 * spread
    quantiles = centre + np.float32(_STOPGAP_WIDTH) * depths[:, None, None] * spread
    return ForecastBatch(
        np.where(missing, centre, issue.centre),
        np.where(missing, quantiles, issue.quantiles),
        {**own.extras, **issue.extras},
    )


def _middle(values: np.ndarray) -> np.ndarray:
    """The median along the first axis of those that are not NaN, so that one peer's trouble is not lent."""
    ordered, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)[None]
    low, high = (np.take_along_axis(ordered, rank.clip(0) // 2, 0)[0] for rank in (count - 1, count))
    return (low + high) / 2
