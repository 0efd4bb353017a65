"""Numbers other than the weather that may explain a series, such as a price or a factory's schedule."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gridbench.engine.core.clock import Grid
from gridbench.engine.study.series import Meter

EVERY_SERIES = "*"


@dataclass(frozen=True)
class Covariate:
    """One column for one series or site. Each value covers the `step` that ends at its stamp."""

    times: np.ndarray  # (stamp,) int64 µs, increasing
    values: np.ndarray  # (stamp,) float32, NaN where missing
    step: int
    known_ahead: bool  # otherwise a value is usable `reading_delay` after its stamp

    def on_grid(self, grid: Grid, start: int, stop: int) -> np.ndarray:
        """Return (position,) float32: the mean of each period's values, or the longer one that covers it.

        Unless it is known ahead, a longer value is shown only from its stamp on, when it was first complete.
        """
        ends = grid.times(start, stop)
        if self.step > grid.step:
            if self.known_ahead:
                at = np.searchsorted(self.times, ends).clip(max=len(self.times) - 1)
                gap = self.times[at] - ends
            else:
                at = (np.searchsorted(self.times, ends, "right") - 1).clip(0)
                gap = ends - self.times[at]
            return np.where((gap >= 0) & (gap < self.step), self.values[at], np.float32(np.nan))
        period = grid.after(self.times - 1) - start
        kept = (period >= 0) & (period < len(ends)) & np.isfinite(self.values)
        totals, counts = (np.bincount(period[kept], each, len(ends)) for each in (self.values[kept], None))
        return (totals / np.where(counts, counts, np.nan)).astype(np.float32)


Columns = Mapping[str, Covariate]


@dataclass(frozen=True)
class Covariates:
    """A study's covariates. The mappings may load on access."""

    by_series: Mapping[str, Columns] = field(default_factory=dict)
    by_site: Mapping[str, Columns] = field(default_factory=dict)
    shared: Mapping[str, Columns] = field(default_factory=dict)  # under `EVERY_SERIES`

    def of(self, meter: Meter) -> Columns:
        """Return a series' columns in order of name. Its own replace its site's, and those the fleet's."""
        found = {
            **self.shared.get(EVERY_SERIES, {}),
            **self.by_site.get(meter.site_id or meter.id, {}),
            **self.by_series.get(meter.id, {}),
        }
        return dict(sorted(found.items()))
