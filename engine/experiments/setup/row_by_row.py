"""Rows of the scored period one by one, for what cannot be found from totals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from gridbench.engine.backtest.runner import Backtest, SeriesRun
from gridbench.engine.core.clock import window
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Rows
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.periods import SCORED
from gridbench.engine.experiments.setup.settings import TailSlice
from gridbench.engine.network.switching.detector import find_spells
from gridbench.engine.network.switching.labels import events_of
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.sql import COLUMNS
from gridbench.engine.study.model import Event

_MOST_SERIES = 16  # whose rows set a threshold


def arm_rows(
    setup: ExperimentSetup,
    arm: str,
    slice_name: str,
    describe: Callable[[RowAttributes], dict[str, np.ndarray]] = lambda _: {},
    reduce: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows,
) -> pl.DataFrame:
    """Return an arm's rows in a slice: `series_id`, and `actual`, `centre` and `median` in points.

    `describe` gives further (row,) columns. `reduce` is applied to each series' rows, so that few are held.
    """
    detected = _detected(setup)

    def of_series(series_id: str) -> list[pl.DataFrame]:
        run = Backtest(setup.seen_by(arm), setup.levels, setup.store).series(series_id)
        if not len(origins := _origins(setup, run)):
            return []
        made = run.forecast(setup.arm_for(arm, series_id), origins)
        assert made.quantiles is not None
        attributes, scored = _attributes(run, made.rows, detected), setup.study.series(series_id)
        scored = replace(scored, readings=setup.actuals.get(series_id, scored.readings))
        readings = run.series.readings
        powers = {
            "actual": window(scored.usable, scored.readings.start, readings.start, readings.stop)[
                attributes.index
            ],
            "centre": made.centre,
            "median": median_of(made.quantiles, run.levels),
        }
        kept = _chosen(setup, attributes, slice_name) & np.isfinite(sum(powers.values()))
        columns = {name: 100 * power.astype(float) / scored.capacity() for name, power in powers.items()}
        rows = pl.DataFrame(columns | describe(attributes), nan_to_null=True).filter(kept)
        return [reduce(rows.select(pl.lit(series_id).alias("series_id"), pl.all()))] if kept.any() else []

    parts = [rows for found in run_tasks(of_series, setup.series, setup.jobs, None) for rows in found]
    return pl.concat(parts) if parts else pl.DataFrame()


def with_thresholds(setup: ExperimentSetup) -> ExperimentSetup:
    """Find each tail slice's threshold, pooled over the scored rows of a sample of the series."""
    for name, tail in setup.settings.slices.items():
        if isinstance(tail, TailSlice):
            backtest, values = Backtest(setup.periods[SCORED].of(setup.study), setup.levels), [np.empty(0)]
            detected = _detected(setup)
            for run in map(backtest.series, setup.series[:: -(-len(setup.series) // _MOST_SERIES) or 1]):
                if len(origins := _origins(setup, run)):
                    rows = Rows(origins, run.grid.after(origins), np.full(len(origins), run.leads))
                    attributes = _attributes(run, rows, detected)
                    column = np.asarray(COLUMNS[tail.of][1](attributes))
                    values.append(column[_chosen(setup, attributes, tail.within) & np.isfinite(column)])
            if len(found := np.concatenate(values)):
                setup = replace(setup, thresholds={**setup.thresholds, name: tail.threshold(found)})
    return setup


def _origins(setup: ExperimentSetup, run: SeriesRun) -> np.ndarray:
    """Return the scored origins whose rows all lie within the readings."""
    origins = setup.origins()
    inside = run.grid.after(origins) + run.leads <= run.series.readings.stop
    return origins[inside & run.data.can_forecast(origins)]


def _detected(setup: ExperimentSetup) -> tuple[Event, ...]:
    return events_of(find_spells(setup.study)) if setup.slicing().needs_detector else ()


def _attributes(run: SeriesRun, rows: Rows, detected: tuple[Event, ...]) -> RowAttributes:
    periods = PeriodAttributes(run.series, run.data.settings, tuple(run.data.events), run.expected, detected)
    return RowAttributes(periods, rows)


def _chosen(setup: ExperimentSetup, attributes: RowAttributes, slice_name: str) -> np.ndarray:
    """Return a (row,) mask of the slice, within the plan's `[rows]`."""
    slicing, leads = setup.slicing(), setup.settings.rows.leads
    chosen = [slicing.rule(name).select(attributes) for name in (slice_name, slicing.limit) if name]
    if leads:
        chosen.append((attributes.lead > leads[0]) & (attributes.lead <= leads[1]))
    return np.logical_and.reduce(chosen)
