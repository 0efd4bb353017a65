"""How much of the step in load, as night-storage heaters switch on, each arm forecasts on cold nights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.settings import Names
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, file_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.scoring.results import Results

_NIGHT_STARTS, _NIGHT_HOURS = 22 * 60, 6  # local minutes; tariffs switch heaters on within these hours
_FEWEST_NIGHTS = 8


class NightStep(Analysis):
    """Measures how much of the step from night-storage heaters each arm keeps.

    A series' step is its largest mean rise over an hour, between 22:00 and 04:00 on cold nights.

    Alternate nights choose that hour and measure it, so that noise is not taken for a step.
    """

    arms: Names = Field(min_length=1)
    coldest: float = Field(default=0.2, gt=0, le=1)  #: the share of the scored nights
    least: float = Field(default=1, ge=0)  #: points; a smaller step does not count

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def value_names(self) -> tuple[str, ...]:
        return tuple(f"{arm} share" for arm in self.arms)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        changed = (name for name in self.arms if setup.transforms_of(name))
        return file_mistakes(setup, "arms", self.arms) + [
            f"arms: {name!r} sees a transform of its own; name one that sees the study" for name in changed
        ]

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        backtest, origins = Backtest(setup.study, setup.levels), setup.origins()

        def measured(series_id: str) -> list[dict[str, Any]]:
            view = backtest.series(series_id).view(origins[-1] + DAY)
            return self._one_series(setup, view, int(view.grid.after(origins[0])))

        table = pl.DataFrame(
            [row for rows in run_tasks(measured, setup.series, setup.jobs, None) for row in rows]
        )
        if table.is_empty():
            return AnalysisResult(
                self.label,
                f"No series steps up by {self.least:g}% of its capacity on cold nights. Finding one takes "
                f"temperatures, and {_FEWEST_NIGHTS} cold nights with readings.",
            )
        totals = table.group_by("arm", maintain_order=True).agg(pl.sum("forecast") / pl.sum("step"))
        shares = ", ".join(f"{share:.0%} by {arm}" for arm, share in totals.rows())
        title = "The step on cold nights, in points"
        return AnalysisResult(
            self.label,
            f"{table['series'].n_unique()} of {len(setup.series)} series step up at night. "
            f"The share of that step forecast a day ahead is {shares}.",
            {title: table},
            {f"{arm} share": share for arm, share in totals.rows()},
            plots=[
                Plot("The night step", table, ("series", "arm"), "share", "Share forecast", line=("All", 1))
            ],
        )

    def _cold_nights(self, view: View, start: int) -> np.ndarray:
        """Return (night, period) offsets from `start`, for the coldest nights that have every reading."""
        length = _NIGHT_HOURS * HOUR // view.grid.step
        firsts = np.flatnonzero(view.calendar(start, view.cutoff).minute[:-length] == _NIGHT_STARTS)
        nights = firsts[:, None] + np.arange(length)
        warmth = view.observed("temperature", start, view.cutoff)[nights].mean(axis=1)
        whole = np.flatnonzero(np.isfinite(warmth + view.power(start, view.cutoff)[nights].sum(axis=1)))
        return nights[np.sort(whole[np.argsort(warmth[whole])[: round(self.coldest * len(whole))]])]

    def _one_series(self, setup: ExperimentSetup, view: View, start: int) -> list[dict[str, Any]]:
        if "temperature" not in view.weather_columns or view.cutoff <= start:
            return []
        nights, hour = self._cold_nights(view, start), max(HOUR // view.grid.step, 1)
        if len(nights) < _FEWEST_NIGHTS:
            return []

        def rises(power: np.ndarray) -> np.ndarray:
            return (power[nights[:, hour:]] - power[nights[:, :-hour]]) * (100 / view.capacity)

        actual = rises(view.power(start, view.cutoff))
        at = int(actual[::2].mean(axis=0).argmax())
        if actual[1::2, at].mean() < self.least:
            return []
        minute, rows = int(view.calendar(start, view.cutoff).minute[nights[0, at + hour]]), []
        for arm in self.arms:
            made = rises(setup.arm(arm).centred_on.day_ahead(view, start, view.cutoff))[1::2, at]
            if (seen := np.isfinite(made)).any():
                step, forecast = float(actual[1::2, at][seen].mean()), float(made[seen].mean())
                named = {"series": view.meter.id, "arm": arm, "at": f"{minute // 60:02}:{minute % 60:02}"}
                rows.append(named | {"step": step, "forecast": forecast, "share": forecast / step})
        return rows
