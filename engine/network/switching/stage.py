"""Forecasting the normal running arrangement: switched load is taken out of the readings, or masked."""

from collections.abc import Hashable
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.transforms import TargetTransform
from gridbench.engine.backtest.view import View
from gridbench.engine.core.labels import HINDSIGHT_LABELS
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Settings
from gridbench.engine.network.switching.for_arms import spells_in_hindsight, spells_so_far
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, events_of, moved_power
from gridbench.engine.study.model import Event


class LabelSettings(Settings):
    #: "log" is the study's events; "live" and "hindsight" are the detector's
    labels: Literal["log", "live", "hindsight", "none"] = "live"
    correct: bool = True  #: subtract the moved power from the readings
    mask: bool = False  #: train on nothing within a day of an event
    #: a table of `threshold`, `shortest`, `longest` and `links`
    detector: SwitchingSettings = Field(default_factory=SwitchingSettings)


class WithoutSwitching(TargetTransform, LabelSettings):
    """Shows the readings with the labelled transfers taken out."""

    def _spells(self, view: View) -> list[Spell]:
        if self.labels == "live":
            return spells_so_far(view, self.detector)
        return spells_in_hindsight(view, self.detector) if self.labels == "hindsight" else []

    def moved_power(self, view: View, start: int, stop: int) -> np.ndarray:
        """Return the load gained. It is NaN in a logged event of no stated size, which blanks readings."""
        if not self.correct:
            return view.moved_power(start, stop)
        moved = moved_power(self._spells(view), view.meter.id, start, stop)
        for event in view.events if self.labels == "log" else ():
            first, last = (max(view.grid.after(time) - start, 0) for time in (event.start, event.end))
            moved[first:last] += np.nan if event.moved_power is None else event.moved_power
        return moved.astype(np.float32)

    def power(self, view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop) - self.moved_power(view, start, stop)

    def events(self, view: View) -> list[Event]:
        if self.mask and self.labels == "log":
            return view.events
        found = events_of(self._spells(view)) if self.mask else ()
        return [event for event in found if event.series_id == view.meter.id]

    def revision(self, view: View) -> Hashable:
        if self.labels != "live" or not self.correct:
            return None
        return tuple((spell.start, *spell.sides, spell.moved.tobytes()) for spell in self._spells(view))


class SwitchingCorrection(Stage, LabelSettings):
    """Forecasts the normal running arrangement, from readings less the switched load.

    Every stage before this one sees the corrected readings, and only these labels.
    """

    batched = True

    @property
    def foresight(self) -> str | None:
        return HINDSIGHT_LABELS if self.labels == "hindsight" else None

    @cached_property
    def _transform(self) -> TargetTransform:
        return WithoutSwitching(**{name: getattr(self, name) for name in LabelSettings.model_fields})

    def predict(self, batch: Batch) -> Forecast:
        return self.source.forecast(batch.transformed(self._transform))

    def member_responses(self, batch: Batch, vary: tuple[str, ...]) -> np.ndarray | None:
        return self.source.responses(batch.transformed(self._transform), vary)
