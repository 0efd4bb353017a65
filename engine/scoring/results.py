"""What a scoring run hands to the terminal, the files and the page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from gridbench.engine.scoring.totals import Totals


@dataclass(frozen=True)
class Fan:
    """Every arm's forecast from one origin, for up to a week, in the series' own unit."""

    series_id: str
    kind: Literal["typical", "worst"]  # about the median, or the highest, score of `chosen_by`, among origins
    chosen_by: str  # the arm that scores best on this series
    origin: int  # µs
    times: np.ndarray  # (period,) µs, evenly spaced
    actual: np.ndarray  # (period,) NaN where there is no usable reading
    quantiles: Mapping[str, np.ndarray]  # by arm: (level, period), NaN outside the row set
    unit: str
    limit: float  # NaN where there is none


@dataclass(frozen=True)
class Learned:
    """What an arm's convex model had learned of one series by its last origin."""

    series_id: str
    arm: str
    unit: str
    generator: bool
    curves: Mapping[str, np.ndarray]  # the fit of `arms.curves.Curves`


@dataclass(frozen=True)
class Results:
    """The tables are those of the CSV files, less the `labels` column that each file gains.

    scores: arm, slice, series_id, rows, each metric (null where blank), skill, capacity, limit, unit.
    levels: arm, slice, series_id, level, rows, pinball, under. Pools in every slice, series in `all`.
    rows: arm, series_id, status (offered, kept, lost, missing, note or failed), reason, rows.
        Offered = kept + lost; `all` sums over every series.
    """

    name: str  # the study's
    totals: Totals
    scores: pl.DataFrame
    levels: pl.DataFrame
    rows: pl.DataFrame
    reference: str  # the arm that `skill` is measured against
    contrasts: pl.DataFrame = field(default_factory=pl.DataFrame)
    leave_out: pl.DataFrame = field(default_factory=pl.DataFrame)  # each contrast without each series
    fans: tuple[Fan, ...] = ()
    learned: tuple[Learned, ...] = ()  # of the series that have fans
    labels: tuple[str, ...] = ()  # HINDSIGHT, SIMULATED: to be shown wherever the figures are
    warnings: tuple[str, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)  # run.json: version, settings, hashes, timings
