"""Resamples weather from its own stamps to the readings' periods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import HOUR, Grid
from gridbench.engine.study.model import Observations
from gridbench.engine.weather.sun import LOWEST_SUN, Sun, sun_over
from gridbench.kernels.internal.weather import TILT, interpolate, spread_means

LONGEST_GAP = 6 * HOUR  # temperature is not interpolated across more
_FLAT_SKY = 500.0  # stands for the clear sky where there are no coordinates


@dataclass(frozen=True)
class Sky:
    """The sun's geometry over positions [start, stop) of one series."""

    grid: Grid
    start: int
    stop: int
    latitude: float | None
    longitude: float | None

    def span(self, start: int, stop: int) -> slice:
        """Return where positions [start, stop) lie in this sky's arrays."""
        assert self.start <= start and stop <= self.stop
        return slice(start - self.start, stop - self.start)

    @cached_property
    def sun(self) -> Sun | None:
        if self.latitude is None or self.longitude is None:
            return None
        return sun_over(self.grid, self.start, self.stop, self.latitude, self.longitude)

    @cached_property
    def clear(self) -> np.ndarray:
        clear = np.full(self.stop - self.start, _FLAT_SKY) if self.sun is None else self.sun.clear_sky
        return clear.astype(np.float32)

    @cached_property
    def panel(self) -> np.ndarray:
        """(2, position): the geometry that `solar_yield` takes, for panels that face the equator."""
        assert self.sun is not None and self.latitude is not None
        sun = self.sun
        facing = sun.up * np.cos(TILT) - np.copysign(np.sin(TILT), self.latitude) * sun.north
        return np.array([sun.to_clearness, facing.clip(0) / np.maximum(sun.up, LOWEST_SUN)], np.float32)


def observed_on_grid(observations: Observations, name: str, sky: Sky, smooth: bool = True) -> np.ndarray:
    """Return (position,) one column over the sky's span. Smoothing irradiance looks one stamp ahead."""
    grid, step = sky.grid, observations.step
    inside = slice(
        *np.searchsorted(observations.times, [grid.time(sky.start) + step, grid.time(sky.stop - 2)])
    )
    stamps, values = observations.times[inside], observations.columns[name][inside]
    size = sky.stop - sky.start
    if not len(stamps):
        return np.full(size, np.nan, np.float32)
    if name != "irradiance":
        return interpolate(
            stamps.copy(), values[None].copy(), grid.times(sky.start, sky.stop), max(LONGEST_GAP, step)
        )[0]
    if step < grid.step:
        seen = np.isfinite(values)
        periods = grid.after(stamps[seen] - 1) - sky.start
        counts = np.bincount(periods, minlength=size)
        return (np.bincount(periods, values[seen], size) / np.where(counts, counts, np.nan)).astype(
            np.float32
        )
    steps = np.minimum(np.diff(stamps, prepend=stamps[0] - step), step)
    # A period belongs to the step that holds its midpoint.
    cuts = grid.after(np.array([stamps - steps, stamps]) + grid.step // 2) - sky.start
    return spread_means(cuts, values[None].copy(), sky.clear, smooth)[0]
