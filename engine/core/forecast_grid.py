"""The rectangle of origins and leads that a model forecasts in one call."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.rows import Rows

LEAD_BAND_ENDS = np.array([24, 48, 96, 168, 240]) * HOUR  # the last band is open
LEAD_BANDS = len(LEAD_BAND_ENDS) + 1
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread most evenly over [0, 1)


@dataclass(frozen=True, eq=False)
class ForecastGrid:
    """Each origin forecasts the next `leads` periods. Together they span the positions [start, stop)."""

    grid: Grid
    origins: np.ndarray  # (origin,) µs, increasing
    leads: int
    reading_delay: int  # µs

    @cached_property
    def first(self) -> np.ndarray:
        """(origin,) the position of the first lead."""
        return self.grid.after(self.origins)

    @cached_property
    def cutoffs(self) -> np.ndarray:
        """(origin,) the position before which readings had arrived."""
        return self.grid.after(self.origins - self.reading_delay)

    @cached_property
    def start(self) -> int:
        return int(self.first[0])

    @cached_property
    def stop(self) -> int:
        return int(self.first[-1]) + self.leads

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.origins), self.leads

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.origins, self.first, np.full(len(self.origins), self.leads))

    @cached_property
    def positions(self) -> np.ndarray:
        """(origin, lead) the position that each row forecasts."""
        return self.first[:, None] + np.arange(self.leads)

    @property
    def lead_times(self) -> np.ndarray:
        """(lead,) µs from an origin that lies on the grid."""
        return np.arange(1, self.leads + 1) * self.grid.step

    @property
    def lead_bands(self) -> np.ndarray:
        """(lead,) the number of each lead's band."""
        return np.searchsorted(LEAD_BAND_ENDS, self.lead_times)

    def latest_in_season(self, season: int) -> np.ndarray:
        """Return (origin, lead): the last position before the cutoff that is whole seasons before each."""
        return self.positions - ((self.positions - self.cutoffs[:, None]) // season + 1) * season

    def sampled_leads(self, count: int) -> np.ndarray:
        """Return (origin, count) leads, which differ each day and are denser where errors change fastest."""
        phase = (self.origins / DAY * _GOLDEN_RATIO % 1)[:, None]
        return (((np.arange(count) + phase) / count) ** 1.5 * self.leads).astype(np.int64)

    def spread(self, values: np.ndarray, past: int = 0) -> np.ndarray:
        """Lay (..., position) values over [start − past, stop) out as (..., origin, past + lead)."""
        values, width = np.ascontiguousarray(values), past + self.leads
        shape = (*values.shape[:-1], values.shape[-1] - width + 1, width)
        # NumPy's own sliding window is too slow to make thousands of times a series.
        windows = np.ndarray(shape, values.dtype, values, strides=(*values.strides, values.itemsize))
        return np.ascontiguousarray(windows[..., self.first - self.start, :])

    def look_up(self, table: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Return (..., origin, lead) from a (..., origin, slot) table, given the slots over [start, stop)."""
        places = self.spread(slots)
        places += np.arange(len(places))[:, None] * table.shape[-1]
        return table.reshape(*table.shape[:-2], -1).take(places, axis=-1, mode="wrap")
