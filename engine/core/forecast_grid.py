"""The (origin, lead) rows that a built-in arm forecasts at once, and what it issues for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid, month_number

LEAD_BAND_ENDS = np.array([24, 48, 96, 168, 240]) * HOUR  # the last band is open
LEAD_BANDS = len(LEAD_BAND_ENDS) + 1
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread most evenly over [0, 1)


@dataclass(frozen=True)
class ForecastGrid:
    grid: Grid
    origins: np.ndarray  # (origin,) µs, increasing
    leads: int
    reading_delay: int

    @cached_property
    def first(self) -> np.ndarray:
        """(origin,) the position of the first lead."""
        return self.grid.after(self.origins)

    @cached_property
    def known(self) -> np.ndarray:
        """(origin,) readings before this position are usable."""
        return self.grid.after(self.origins - self.reading_delay)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.origins), self.leads

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.first - self.start

    @cached_property
    def start(self) -> int:
        return int(self.first[0])

    @cached_property
    def stop(self) -> int:
        return int(self.first[-1]) + self.leads

    @cached_property
    def positions(self) -> np.ndarray:
        return self.first[:, None] + np.arange(self.leads)

    @property
    def lead_times(self) -> np.ndarray:
        """(lead,) µs from an origin that lies on the grid."""
        return np.arange(1, self.leads + 1) * self.grid.step

    @property
    def lead_bands(self) -> np.ndarray:
        """(lead,)."""
        return np.searchsorted(LEAD_BAND_ENDS, self.lead_times)

    def by_month(self) -> list["ForecastGrid"]:
        months = month_number(self.origins)
        if months[0] == months[-1]:
            return [self]
        cuts = np.flatnonzero(np.diff(months)) + 1
        return [replace(self, origins=origins) for origins in np.split(self.origins, cuts)]

    def sampled_leads(self, count: int) -> np.ndarray:
        """(origin, count): denser at short leads, where errors change fastest, and different each day."""
        phase = (self.origins / DAY * _GOLDEN % 1)[:, None]
        return (((np.arange(count) + phase) / count) ** 1.5 * self.leads).astype(np.int64)

    def pick(self, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """From (..., origin, column) to (..., origin, lead), given each column over [start, stop)."""
        places = self.spread(columns)
        places += np.arange(len(places))[:, None] * table.shape[-1]
        return table.reshape(*table.shape[:-2], -1).take(places, axis=-1, mode="wrap")

    def spread(self, values: np.ndarray, past: int = 0) -> np.ndarray:
        """From (..., position) over [start − past, stop) to (..., origin, past + lead)."""
        values, width = np.ascontiguousarray(values), past + self.leads
        shape = (*values.shape[:-1], values.shape[-1] - width + 1, width)
        # A sliding window, made directly: this is called thousands of times a series.
        windows = np.ndarray(shape, values.dtype, values, strides=(*values.strides, values.itemsize))
        return np.ascontiguousarray(windows[..., self._offsets, :])


@dataclass(frozen=True)
class ForecastBatch:
    """A forecast of a lattice: float32, in the series' own unit, NaN where there is none."""

    centre: np.ndarray  # (origin, lead)
    quantiles: np.ndarray | None = None  # (level, origin, lead)
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # (origin, lead) further outputs

    def shifted(self, by: np.ndarray) -> "ForecastBatch":
        by = by.astype(np.float32, copy=False)
        return ForecastBatch(
            self.centre + by, None if self.quantiles is None else self.quantiles + by, self.extras
        )

    def arrays(self) -> dict[str, np.ndarray]:
        bands = {} if self.quantiles is None else {"quantiles": self.quantiles}
        return {"centre": self.centre, **bands, **self.extras}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "ForecastBatch":
        extras = dict(arrays)
        return cls(extras.pop("centre"), extras.pop("quantiles", None), extras)
