"""The tables of scores, built a column at a time from the totals."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import polars as pl

from gridbench.engine.scoring.levels import comparable_metric
from gridbench.engine.scoring.metrics import DAYS, metric_named
from gridbench.engine.scoring.ranking import SHARED_SCORE, rank_arms
from gridbench.engine.scoring.totals import ALL, Totals
from gridbench.engine.study.series import Meter

FAILED = "the arm failed"
NO_MEDIAN = "the arm has no median"
NO_WHOLE_DAY = "no origin forecasts a whole local day"


def scores_table(totals: Totals, reference: str, meters: Mapping[str, Meter]) -> pl.DataFrame:
    """Return a line for each arm, slice and pool or series that has rows."""
    lines = _Lines(totals, series_slices=len(totals.slices))
    columns = {name: lines.of(name) for name, metric in totals.metrics.items() if metric.table == "scores"}
    ranking = rank_arms(totals)
    columns["skill"] = _skill(totals, lines, totals.arms.index(reference))
    if ranking.column == SHARED_SCORE:
        columns[SHARED_SCORE] = lines.of(ranking.metric)
    units = [meters[series_id].unit for series_id in totals.series]
    pool_units = ["/".join(sorted(set(np.array(units)[members]))) for members in totals.pools.values()]
    blank = np.full(len(totals.pools), np.nan)
    owners = pl.DataFrame(
        {
            "capacity": np.concatenate([blank, totals.capacity]),
            "limit": np.concatenate([blank, totals.limit]),
            "unit": pool_units + units,
        },
        nan_to_null=True,
    )
    values = pl.DataFrame({name: column.ravel() for name, column in columns.items()}, nan_to_null=True)
    table = lines.keys().hstack(values).hstack(owners[np.tile(lines.owner, len(totals.arms))])
    return table.with_columns(pl.col("crossings").cast(pl.Int64))


def levels_table(totals: Totals) -> pl.DataFrame:
    """Return each level's loss and calibration: for pools in every slice, and for each series as a whole."""
    lines, levels = _Lines(totals, series_slices=1), totals.levels
    keys = lines.keys()
    return (
        keys[np.arange(len(keys)).repeat(len(levels))]
        .with_columns(
            level=np.tile(levels, len(keys)),
            **{
                name: np.stack([lines.of(f"{name}_{level:g}") for level in levels], axis=-1).ravel()
                for name in ("pinball", "under")
            },
        )
        .select("arm", "slice", "series_id", "level", "rows", "pinball", "under")
        .filter(pl.col("pinball").is_not_nan())
    )


def peaks_table(totals: Totals, top_peaks: np.ndarray) -> pl.DataFrame:
    """Return the metrics of whole days: for pools in every slice, and for each series as a whole.

    `top_peaks` is as in `Overloads`.
    """
    lines = _Lines(totals, series_slices=1)
    columns = {
        name: lines.of(name).ravel() for name, metric in totals.metrics.items() if metric.table == "peaks"
    }
    forecast, actual = with_pools(totals, top_peaks.swapaxes(0, 1))[:, lines.owner].reshape(-1, 2).T
    table, days = lines.keys().drop("rows"), columns[DAYS]
    on_top = np.divide(forecast, actual, out=np.full(len(table), np.nan), where=(actual > 0) & (days > 0))
    columns["top_days_percent"] = np.where(table["slice"] == ALL, 100 * (on_top - 1), np.nan)
    note = (
        pl.when(pl.col(DAYS) == 0)
        .then(pl.lit(NO_WHOLE_DAY))
        .when(pl.col(DAYS).is_null())
        .then(pl.lit(FAILED))
        .when(pl.col("peak_mae").is_null())
        .then(pl.lit(NO_MEDIAN))
        .when(pl.col("top_days_percent").is_not_null())
        .then(pl.lit("top_days_percent is conditioned on the outcome, and gets no verdict"))
    )
    table = table.hstack(pl.DataFrame(columns, nan_to_null=True)).cast({DAYS: pl.Int64})
    return table.filter((pl.col("slice") == ALL) | (pl.col(DAYS) > 0)).with_columns(note=note)


def with_pools(totals: Totals, values: np.ndarray) -> np.ndarray:
    """Return (arm, pool + series, ...) from (arm, series, ...) values: each pool's sum comes first."""
    pools = [values[:, members].sum(axis=1, keepdims=True) for members in totals.pools.values()]
    return np.concatenate([*pools, values], axis=1)


def meters_table(meters: list[Meter]) -> pl.DataFrame:
    """Return what kind each series is, and where."""
    schema = {"series_id": pl.String, "kind": pl.String, "latitude": pl.Float64, "longitude": pl.Float64}
    return pl.DataFrame([(m.id, m.kind, m.latitude, m.longitude) for m in meters], schema, orient="row")


def _skill(totals: Totals, lines: "_Lines", reference: int) -> np.ndarray:
    """Return (arm, line) skill, at the levels that each arm shares with the reference."""
    skill, scores = np.full((len(totals.arms), len(lines.owner)), np.nan), cache(lines.of)
    for arm, own in enumerate(totals.arm_levels):
        metric, _ = comparable_metric("score", [own, totals.arm_levels[reference]])
        if metric and metric != "mae":
            loss, base = scores(metric)[[arm, reference]]
            skill[arm, base > 0] = 1 - loss[base > 0] / base[base > 0]
    return skill


class _Lines:
    """The lines that each arm has in a table: pools in every slice, and series in the first `series_slices`.

    A line's owner is its pool or series.
    """

    def __init__(self, totals: Totals, series_slices: int) -> None:
        self._totals = totals
        self._arm_rows = with_pools(totals, totals.rows * ~totals.failed[:, :, None])
        shown = self._arm_rows.max(axis=0) > 0
        shown[len(totals.pools) :, series_slices:] = False
        self.slice, self.owner = np.nonzero(shown.T)

    def keys(self) -> pl.DataFrame:
        totals, arms = self._totals, len(self._totals.arms)
        return pl.DataFrame(
            {
                "arm": pl.Series(totals.arms).gather(np.arange(arms).repeat(len(self.owner))),
                "slice": pl.Series(totals.slice_names).gather(np.tile(self.slice, arms)),
                "series_id": pl.Series([*totals.pools, *totals.series]).gather(np.tile(self.owner, arms)),
                "rows": self._arm_rows[:, self.owner, self.slice].ravel(),
            }
        )

    def of(self, metric: str) -> np.ndarray:
        """Return a metric as (arm, line)."""
        parts = (
            with_pools(self._totals, part)[:, self.owner, self.slice] for part in self._totals.parts(metric)
        )
        return metric_named(metric, self._totals.levels).value(*parts)
