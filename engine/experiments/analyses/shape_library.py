"""What a library of daily shapes has learned: the shapes, how stable they are, and each series' mix."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.view import View
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.models.gam.shapes import Library, matched, shares_of, within_bands
from gridbench.engine.scoring.results import Results

_MOST_DRAWN = 24  # series


def library_model(setup: ExperimentSetup, arm: str) -> PooledGAM:
    """Return the model in an arm that has a library, or one with no shapes if there is none."""
    models = () if arm in setup.study.forecasts else setup.arm(arm).walk()
    return next((model for model in models if isinstance(model, PooledGAM) and model.shapes), PooledGAM())


def library_mistakes(setup: ExperimentSetup, arm: str, fewest: int) -> list[str]:
    if library_model(setup, arm).shapes >= fewest:
        return []
    return [f'arm: {arm!r} has too few shapes; name a "gam_pooled" arm whose shapes are {fewest} or more']


class ShapeLibrary(Analysis):
    """Gives the shared daily shapes, their `stability`, and each series' mix.

    Describes the library of the first scored series' pool, at the last origin.

    A shape's stability is its correlation with its match in a library that is learned again: without one of
    the series, or at the first origin.
    """

    arm: str
    left_out: int = Field(default=8, ge=1, le=1000)  #: the most series to leave out, one at a time

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def value_names(self) -> tuple[str, ...]:
        return ("stability",)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return library_mistakes(setup, self.arm, 1)

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        model, origins = library_model(setup, self.arm), setup.origins()
        backtest, libraries = Backtest(setup.study, setup.levels), dict[str, Library]()
        for series_id in setup.series:
            with suppress(TooLittleHistory):
                libraries[series_id] = model.library(backtest.series(series_id).view(origins[-1]))
        if not libraries:
            return AnalysisResult(self.label, "No series has enough readings for a library.")
        first, library = next(iter(libraries.items()))
        shapes = within_bands(library.shapes)
        names = [f"shape {number}" for number in range(1, len(shapes) + 1)]
        mixes = pl.DataFrame(
            [
                (series_id, *shares_of(own.mix[None], shapes)[0])
                for series_id, own in libraries.items()
                if np.array_equal(own.shapes, library.shapes)
            ],
            ["series", *names],
            orient="row",
        )
        view = backtest.series(first).view(origins[-1])
        stability = pl.DataFrame(self._stability(model, view, int(origins[0]), names))
        tables = {"Each series' mix": mixes, "The shapes, less each hour band's mean": _table(shapes, names)}
        drawn = mixes.head(_MOST_DRAWN)
        plots = [Plot(f"Share of {name}", drawn, ("series",), name, "Share of the mix") for name in names]
        summary, values = f"The library at the last origin has {len(names)} shapes.", {}
        if len(stability):
            tables["Stability"], least = stability, stability.select(names).to_numpy().min(axis=1)
            values["stability"] = float(np.median(least))
            summary += (
                f" When it is learned again, its least stable shape correlates {np.median(least):.2f} with "
                f"its match in the median, and {least.min():.2f} at worst."
            )
        return AnalysisResult(self.label, summary, tables, values, plots=plots)

    def _stability(
        self, model: PooledGAM, view: View, earlier: int, names: list[str]
    ) -> list[dict[str, Any]]:
        shapes, rows = within_bands(model.library(view).shapes), []
        trials = {"at the first origin": (model, view.at(earlier))}
        for name in model.pool_mean(view).series[: self.left_out]:
            trials[f"without {name}"] = model.with_changes(hold_out=(*model.hold_out, name)), view
        for label, (other, then) in trials.items():
            with suppress(TooLittleHistory):
                likeness = matched(shapes, within_bands(other.library(then).shapes))[1]
                rows.append({"learned": label} | dict(zip(names, likeness.tolist(), strict=True)))
        return rows


def _table(shapes: np.ndarray, names: list[str]) -> pl.DataFrame:
    """Lay out each shape by period, on working days and on rest days, scaled to a largest size of 1."""
    working, added = np.split(shapes / np.abs(shapes).max(axis=1, keepdims=True).clip(1e-12), 2, axis=1)
    minutes = np.arange(working.shape[1]) * 1440 // working.shape[1]
    columns: dict[str, Any] = {"from": [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes]}
    for name, weekday, rest in zip(names, working, working + added, strict=True):
        columns |= {name: weekday, f"{name}, rest days": rest}
    return pl.DataFrame(columns)
