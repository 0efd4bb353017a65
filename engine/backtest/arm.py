"""What every built-in model and stage is: settings, a fit, and a forecast from that fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gridbench.engine.core.settings import Settings

if TYPE_CHECKING:
    from gridbench.engine.backtest.origins import Refit
    from gridbench.engine.backtest.view import View
    from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid

Fit = Mapping[str, np.ndarray]


class TooLittleHistory(Exception):
    """There is too little history. The origins concerned get no forecast, and the run goes on."""


class Arm(Settings):
    """A fit is a pure function of the view at its time, and a forecast of that fit and what its origin knew.

    So arms hold no state: origins can be run in any order, equal arms share their work, and anything can be
    stored or dropped.
    """

    @cached_property
    def key(self) -> str:
        """Equal for arms that forecast alike."""
        return repr(self)

    def __copy__(self) -> Self:
        """`model_copy` changes settings afterwards, so what was worked out from them must not come along."""
        copied = super().__copy__()
        for name in vars(self).keys() - type(self).model_fields.keys():
            del vars(copied)[name]
        return copied

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """The settings that differ from their defaults, as users write them."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if field.repr and value != field.get_default(call_default_factory=True):
                yield name, self.model_dump(include={name}).get(name, value) if type(value) is int else value

    @property
    def schedule(self) -> Refit:
        return "monthly"

    @property
    def gives_quantiles(self) -> bool:
        return False

    @property
    def responds(self) -> bool:
        """Whether it has a `respond` of its own."""
        return False

    def fit(self, view: View) -> Fit:
        return {}

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        """Origins that share one fit, `view.fit(self)`. The view stands at the last of them, so each earlier
        origin may use readings only up to its own `lattice.known`."""
        raise NotImplementedError

    def explain(self, view: View, start: int) -> np.ndarray:
        """What the arm expected of each reading in [start, view.known), before seeing it."""
        return view.day_ahead(self, start)

    def respond(self, view: View, lattice: ForecastGrid, vary: tuple[str, ...]) -> np.ndarray | None:
        """(member, origin, lead): how each member's values of the weather columns `vary` move the forecast.
        None when they do not."""
        return None


class Stage(Arm):
    """An arm that refines another. By default it learns nothing, and follows its source's refits."""

    source: Arm

    @property
    def schedule(self) -> Refit:
        return self.source.schedule

    @property
    def gives_quantiles(self) -> bool:
        return self.source.gives_quantiles

    @property
    def responds(self) -> bool:
        return self.source.responds

    def respond(self, view: View, lattice: ForecastGrid, vary: tuple[str, ...]) -> np.ndarray | None:
        return view.responses(self.source, lattice.origins, vary)
