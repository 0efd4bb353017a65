"""Target transforms let any arm learn and forecast something other than the readings as recorded.

Examples are an MVA meter's signed flow, load without switching, and a parent's load less its children's.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from gridbench.engine.backtest.cache import KeyedSettings
from gridbench.engine.backtest.view import View
from gridbench.engine.study.model import Event
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import DEFAULT_LEVELS

_TAIL = 0.05
_SAME_LEVEL = 1e-3  # closer levels add nothing, and a slope between them is mostly rounding


class TargetTransform(KeyedSettings):
    """Each method stands in for the `View` attribute of its name, and is handed the untransformed view."""

    def power(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop)

    def moved_power(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.moved_power(start, stop)

    def events(self, view: View) -> list[Event]:
        return view.events

    def meter(self, view: View) -> Meter:
        return view.meter

    def levels(self, view: View) -> np.ndarray:
        return view.levels

    def revision(self, view: View) -> Hashable:
        """Return a value that changes whenever the transform revises a past reading."""
        return None

    def over(self, view: View) -> View:
        """Return the view as seen through this transform."""
        return TransformedView(view, self)


class DefaultLevelsAdded(TargetTransform):
    """Asks for the default quantile levels too, where the study's own are fewer or lack a tail."""

    def levels(self, view: View) -> np.ndarray:
        defaults = np.array(DEFAULT_LEVELS)
        if len(view.levels) >= len(defaults) and view.levels[0] <= _TAIL and view.levels[-1] >= 1 - _TAIL:
            return view.levels
        lacking = np.abs(defaults[:, None] - view.levels).min(axis=1) > _SAME_LEVEL
        return np.union1d(view.levels, defaults[lacking])


class TransformedView(View):
    """What arms learn from it is cached and stored apart from what they learn from the view beneath."""

    def __init__(self, beneath: View, transform: TargetTransform) -> None:
        super().__init__(beneath._fleet, beneath._series, beneath.time, beneath._edition)
        self._beneath, self._transform = beneath, transform
        self.meter, self.transforms = transform.meter(beneath), (*beneath.transforms, transform.key)
        self.levels = transform.levels(beneath)

    def at(self, time: int) -> View:
        return self._transform.over(self._beneath.at(time))

    def peer(self, series_id: str) -> View:
        return self._transform.over(self._beneath.peer(series_id))

    @property
    def as_recorded(self) -> View:
        return self._beneath.as_recorded

    def power(self, start: int, stop: int) -> np.ndarray:
        return self._transform.power(self._beneath, start, stop)

    def moved_power(self, start: int, stop: int) -> np.ndarray:
        return self._transform.moved_power(self._beneath, start, stop)

    @cached_property
    def events(self) -> list[Event]:
        return self._transform.events(self._beneath)

    @property
    def revision(self) -> Hashable:
        return self._beneath.revision, self._transform.revision(self._beneath)
