"""Each local day that a forecast reaches: the spread of its peak, and its chance of passing a limit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.zones import local_time
from gridbench.engine.evaluation.outlook.paths import Paths
from gridbench.engine.scoring.limits import DIRECTIONS, ROUNDING, LoadLimits
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.rows.days import WHOLE_SHARE
from gridbench.engine.scoring.series.overloads import highest_chances, share_passing
from gridbench.engine.scoring.series.purchases import signed_weights
from gridbench.engine.study.calendar import calendar

Lines = dict[str, np.ndarray]  # a table's columns. Frames would cost more than the sums, series by series.
PATH_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)  # at which the paths' peaks and sums are described


@dataclass(frozen=True)
class DaysAhead:
    """Some rows of one series, in order, by origin and local day. `limits` are of that series alone."""

    grid: Grid
    origins: np.ndarray  # (row,) µs
    positions: np.ndarray  # (row,)
    timezone: str
    limits: LoadLimits

    def peaks(self, paths: Paths) -> Lines:
        """Return the lines of daily_peaks.csv, one for each whole day."""
        lines = dict(self._keys)
        for name, extreme in (("peak", np.maximum), ("minimum", np.minimum)):
            lines |= sample_quantiles(extreme.reduceat(paths.values, self._starts, axis=1), f"{name}_")
        for direction, name in enumerate(DIRECTIONS):
            sizes = self._sizes[direction]
            lines[f"{name}_chance"] = np.where(
                np.isnan(sizes), np.nan, self._share_passing(paths.values, direction)
            )
            lines[f"{name}_limit"] = sizes
        lines["synthetic_limit"] = np.full(len(sizes), self.limits.synthetic.any())
        whole = self._periods >= WHOLE_SHARE * self.grid.per_day
        return {name: values[whole] for name, values in lines.items()}

    def risks(
        self, direction: int, quantiles: np.ndarray, levels: Levels, members: np.ndarray | None, buying: float
    ) -> Lines:
        """Return the watch list's lines in one direction, buying at the level `buying`.

        The chances come from (member, row) whole paths, where there are any.
        """
        sizes, sign, count = self._sizes[direction], self.limits.signs[direction, 0], len(self._starts)
        median, cover = signed_weights(levels, (0.5, buying), sign) @ quantiles
        day = np.arange(count).repeat(self._periods)
        worst, excess = np.lexsort((-cover, day))[self._starts], cover - sizes[day]
        excess[excess <= ROUNDING * sizes[day]] = 0
        if members is not None:
            chance = self._share_passing(members, direction)
        else:
            runs = np.stack([self._starts, self._starts, self._periods, np.arange(count)], axis=1)
            unsorted = np.ones(len(day), np.uint8)
            limits, signs = self._compared[direction], np.full(count, sign)
            chance = highest_chances(quantiles, unsorted, np.array(levels), runs, limits, signs)
        lines = self._keys | {
            "direction": np.full(count, DIRECTIONS[direction]),
            "time": self.grid.time(self.positions[worst]),
            "chance": chance,
            "buy_mwh": np.add.reduceat(excess, self._starts) * self.grid.step / HOUR,
            "quantile": np.full(count, buying if len(levels) > 1 else levels[0]),
            "median": median[worst],
            "limit": sizes,
            "synthetic_limit": np.full(count, self.limits.synthetic[direction, 0]),
            "by_period": np.full(count, members is None),
        }
        at_risk = (chance > 0) | (lines["buy_mwh"] > 0)
        return {name: values[at_risk] for name, values in lines.items()}

    def _share_passing(self, members: np.ndarray, direction: int) -> np.ndarray:
        return share_passing(
            members, self._starts, self._compared[direction], self.limits.signs[direction, 0]
        )

    @cached_property
    def _keys(self) -> Lines:
        origins, dates = self.origins[self._starts], self._local[0, self._starts]
        return {
            "origin": origins,
            "day": dates,
            "days_ahead": dates - local_time(origins, self.timezone) // DAY,
        }

    @cached_property
    def _local(self) -> np.ndarray:
        """(2, row) the local day and month."""
        first = int(self.positions.min())
        local = calendar(self.grid, first, int(self.positions.max()) + 1, self.timezone)
        return np.array([local.day, local.month])[:, self.positions - first]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff([self.origins, self._local[0]], prepend=-1).any(axis=0))

    @cached_property
    def _periods(self) -> np.ndarray:
        return np.diff(self._starts, append=len(self.origins))

    @cached_property
    def _sizes(self) -> np.ndarray:
        """(kind, day) the limits."""
        return self.limits.by_month[:, 0, self._local[1, self._starts] - 1]

    @cached_property
    def _compared(self) -> np.ndarray:
        return self.limits.compared[:, 0, self._local[1, self._starts] - 1]


def sample_quantiles(values: np.ndarray, prefix: str = "") -> Lines:
    """Return (member, item) values' quantiles, by the names of their columns."""
    # Of the usual estimates, this one holds its share of fresh draws however few the members are.
    quantiles = np.quantile(values, PATH_LEVELS, axis=0, method="weibull")
    return {f"{prefix}q{level}": own for level, own in zip(PATH_LEVELS, quantiles, strict=True)}
