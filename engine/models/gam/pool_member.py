"""One series' GAM as a member of a pool: scaled by its size, with its terms matched to the pool's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import WEEK
from gridbench.engine.models.gam.elimination import SeriesEquations
from gridbench.engine.models.gam.model import GAM, SOLAR_BLOCKS, MonthGram
from gridbench.engine.study.calendar import HOUR_BAND_STARTS, hour_band

Block = Literal[
    "profile",
    "weekend",
    "weekday",
    "holiday",
    "christmas",
    "annual",
    "lighting",
    "heating",
    "cooling",
    "solar",
]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=True)]
Penalties = Mapping[Block, float]
TermName = tuple[str, int, int]  # block, which of that block's terms, columns
_SIZE_DAYS = 28
_BAND_RIDGE = 1e-3


def series_scale(view: View, time: int) -> float:
    """Return the scale that makes series' parameters comparable: the high readings of the weeks to `time`.

    Capacity would not do, since a series that has seen only one spring has yet to show its own.
    """
    then = view.at(max(time, view.grid.time(view.start) + 2 * WEEK))
    power = np.abs(then.training_power(then.cutoff - _SIZE_DAYS * view.grid.per_day, then.cutoff))
    power = power[np.isfinite(power)]
    size = float(np.percentile(power, 90)) if len(power) >= view.grid.per_day else 0.0
    return size if size > 0.05 * view.capacity else view.capacity


@dataclass(frozen=True)
class PoolMember:
    """The GAM's normal equations for power ÷ size, then a level for each hour band."""

    gram: np.ndarray
    moments: np.ndarray
    non_negative: np.ndarray
    ridge: np.ndarray  # what the Gram matrix's diagonal holds of it
    terms: Mapping[TermName, slice]
    bands: np.ndarray  # (column of the design, band): the profile's columns that make up each band's level
    size: float
    days: float

    @classmethod
    def of(cls, model: GAM, view: View, time: int, grams: list[MonthGram] | None = None) -> "PoolMember":
        design, equations = model.design(view), model.normal_equations(view, grams)
        seen: Counter[str] = Counter()
        terms = {}
        for term, start in zip(design.terms, design.offsets.tolist(), strict=False):
            # The daylight terms go with the solar one, or they would undo any pull on it.
            block = "solar" if term.block in SOLAR_BLOCKS else term.block
            terms[block, seen[block], term.size] = slice(start, start + term.size)
            seen[block] += 1
        periods, count = view.grid.per_day, len(HOUR_BAND_STARTS)
        band = hour_band(np.arange(periods) * 1440 // periods)
        bands = np.zeros((len(equations.moments), count))
        bands[terms["profile", 0, periods]] = np.eye(count)[band]
        ridge = np.pad(model.ridges(design, equations.days), (0, len(bands) + count - design.size))
        cross = equations.gram @ bands - ridge[:-count, None] * bands
        gram = np.block([[equations.gram, cross], [cross.T, bands.T @ cross + _BAND_RIDGE * np.eye(count)]])
        size = series_scale(view, time)
        return cls(
            gram,
            np.concatenate((equations.moments, equations.moments @ bands)) / size,
            np.pad(equations.non_negative, (0, count)),
            ridge,
            terms,
            bands[: design.size],
            size,
            equations.days,
        )

    def pulls(self, penalties: Penalties, places: Mapping[TermName, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's pull and its place in a mean. A term's penalty is spread over its columns."""
        pulls, where = np.zeros(len(self.moments)), np.zeros(len(self.moments), np.int64)
        for name, columns in self.terms.items():
            if name in places:
                pulls[columns] = penalties.get(name[0], 0) / name[2]  # type: ignore[call-overload]
                where[columns] = places[name] + np.arange(name[2])
        return pulls, where

    def equations(self, penalties: Penalties, places: Mapping[TermName, int]) -> SeriesEquations:
        """Return the penalised equations. A pooled column shrinks to the mean, so its ridge moves there."""
        pulls, where = self.pulls(penalties, places)
        gram = self.gram.copy()
        gram[np.diag_indices_from(gram)] -= self.ridge * (pulls > 0)
        return SeriesEquations(gram, self.moments, self.non_negative, pulls, where)

    def theta(self, solved: np.ndarray) -> np.ndarray:
        """Turn a solution into the design's parameters, in the series' own unit."""
        levels = solved[len(self.moments) - self.bands.shape[1] : len(self.moments)]
        return (solved[: len(self.bands)] + self.bands @ levels) * self.size


@dataclass
class MeanLayout:
    """Where each term lies in a pool's mean. It grows as series with other terms, or other steps, arrive."""

    places: dict[TermName, int] = field(default_factory=dict)
    ridge: np.ndarray = field(default_factory=lambda: np.zeros(0))
    non_negative: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def admit(self, member: PoolMember, penalties: Penalties) -> None:
        """Give each pooled term of this member a place, if it has none yet."""
        for name, span in member.terms.items():
            if not penalties.get(name[0]):  # type: ignore[call-overload]
                continue
            if name not in self.places:
                self.places[name] = len(self.ridge)
                self.ridge = np.concatenate((self.ridge, member.ridge[span]))
                self.non_negative = np.concatenate((self.non_negative, member.non_negative[span]))
            # Short histories have the heavier ridge, and the mean needs only that of the longest.
            held = self.ridge[self.places[name] :][: name[2]]
            np.minimum(held, member.ridge[span], out=held)
