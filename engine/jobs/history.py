"""The nightly history: each run's scores, its recent weeks, and the series that each arm has forecast.

A series keeps its first capacity, so that the figures move only when the forecasts do.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.clock import HOUR, to_datetime
from gridbench.engine.core.digests import digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import csv_text, file_name, locked, prepare_folder, update_files
from gridbench.engine.jobs.weekly_history import Weeks, add_weeks
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.metrics import main_band
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL

FORMAT = 2
FOLDER = "history"
_SCORES, _CAPACITIES, COVERED = "scores.csv", "capacities.csv", "covered.csv"
BASIS = ("arm", "levels", "horizon", "labels")  # lines are comparable only where all of these agree
WEEKS = "weeks"  # a folder, with a file for each arm and basis
# A capacity that has grown by this factor is fixed anew, or a series that was idle would decide the pool.
_CAPACITY_RATIO = 4
RECENT_WEEKS = 5  # weeks run from Mondays, so the last is seldom whole

_FIGURES = {"rows": pl.Int64, "score": pl.Float64, "coverage": pl.Float64}
_SINCE_FORMAT_1 = ("longest_lead_hours", "usual_lead_hours")
SCHEMA: dict[str, Any] = {
    "last_origin": pl.String,
    "arm": pl.String,
    "series": pl.Int64,
    **_FIGURES,
    **{f"recent_{name}": dtype for name, dtype in _FIGURES.items()},
    "band": pl.Int64,
    **dict.fromkeys(BASIS[1:], pl.String),
    "longest_lead_hours": pl.Float64,
    "format": pl.Int64,
}
_CAPACITY_SCHEMA: dict[str, Any] = {"series_id": pl.String, "capacity": pl.Float64, "format": pl.Int64}
_COVERED_SCHEMA: dict[str, Any] = {
    "arm": pl.String,
    "series_id": pl.String,
    "file": pl.Boolean,
    "least_lag_hours": pl.Float64,  # the least that its last origin has ever been behind the readings
    "usual_lead_hours": pl.Float64,  # the furthest ahead that its forecasts have usually reached
    "format": pl.Int64,
}


@dataclass(frozen=True)
class ScoreHistory:
    """The history after a run has been added. Names in its tables are escaped as in the CSV files."""

    lines: Mapping[str, pl.DataFrame]  # by arm of this run: the lines comparable with its own, which is last
    weeks: Mapping[str, Weeks]  # by arm of this run
    covered: pl.DataFrame  # every series that each arm has ever forecast

    def covered_by(self, arm: str) -> pl.DataFrame:
        return self.covered.filter(arm=_escaped(arm))

    def absent_files(self) -> list[str]:
        """Return the files of forecasts that earlier runs scored and this one did not."""
        files = self.covered.filter("file")["arm"]
        return sorted(set(files) - set(map(_escaped, self.lines)))


def add_to_history(results: Results, out: Path) -> ScoreHistory:
    """Add a line for each arm under `out`, unless it would repeat the arm's last, and return the history."""
    folder = out / FOLDER
    prepare_folder(folder)
    with locked(folder / ".lock"):
        schemas = {_SCORES: SCHEMA, _CAPACITIES: _CAPACITY_SCHEMA, COVERED: _COVERED_SCHEMA}
        before = {name: _read(folder / name, schema) for name, schema in schemas.items()}
        ids = csv_text(pl.DataFrame({"series_id": results.totals.series}))
        current = ids.with_columns(capacity=results.totals.capacity, format=pl.lit(FORMAT, pl.Int64))
        capacities = _capacities(before[_CAPACITIES], current)
        capacity = ids.join(capacities, "series_id", maintain_order="left")["capacity"].to_numpy()
        if not (capacity > 0).all():
            raise InputError(f"{folder / _CAPACITIES}: a capacity is not above 0; correct or remove its line")
        found, scores, lines = {}, before[_SCORES], csv_text(_lines(results, capacity))
        totals, weeks = results.totals, {}
        last_week = int(week_of(np.array(totals.span.last_origin)))
        for arm, line, weekly in zip(totals.arms, lines.iter_slices(1), totals.weekly, strict=True):
            # Other arms can shorten the leads that are scored, and scores at other leads do not compare.
            basis = digest(*line.select(BASIS).row(0), round(np.log2(max(totals.span.horizon / HOUR, 1))))
            path = folder / WEEKS / f"{file_name(arm)}.{basis[:8]}.parquet"
            weeks[arm] = add_weeks(path, totals.series, weekly, last_week, 100 / capacity)
            alike = scores.select(*SCHEMA).filter(
                *(pl.col(name).eq_missing(line[name].item()) for name in BASIS)
            )
            if not alike.tail(1).equals(line):
                scores, alike = pl.concat([scores, line], how="diagonal"), pl.concat([alike, line])
            found[arm] = alike
        covered = _covered(results, before, lines)
        after = {_CAPACITIES: capacities, COVERED: covered, _SCORES: scores}
        if not all(table.equals(before[name]) for name, table in after.items()):
            update_files(folder, after)
    return ScoreHistory(found, weeks, covered.select(*_COVERED_SCHEMA))


def _capacities(before: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Return each series' first capacity, unless the series has since far outgrown it."""
    now = pl.col("series_id").replace_strict(current["series_id"], current["capacity"], default=None)
    outgrown = now / pl.col("capacity") > _CAPACITY_RATIO
    before = before.with_columns(capacity=pl.when(outgrown).then(now).otherwise("capacity"))
    return pl.concat([before, current], how="diagonal").unique("series_id", keep="first", maintain_order=True)


def _figures(weekly: np.ndarray) -> dict[str, Any]:
    """Return the figures of a line of history from one arm's (week, WEEKLY_SUMS) sums, in points."""
    figures: dict[str, Any] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for prefix, weeks in (("", weekly), ("recent_", weekly[-RECENT_WEEKS:])):
            rows, loss, _, covered, banded = weeks.sum(axis=0)
            figures |= {
                f"{prefix}rows": rows,
                f"{prefix}score": loss / rows,
                f"{prefix}coverage": covered / banded,
            }
    return figures


def _lines(results: Results, capacity: np.ndarray) -> pl.DataFrame:
    totals, pool = results.totals, results.totals.pools[ALL]
    scale = np.ones((len(capacity), totals.weekly.shape[-1]))
    scale[:, 1:3] = 100 / capacity[:, None]  # the two losses
    weekly = (totals.weekly * scale[:, None])[:, pool].sum(axis=1)
    shared = {
        "last_origin": to_datetime(totals.span.last_origin).isoformat(),
        "series": int(pool.sum()),
        "horizon": results.run["settings"]["study"]["horizon"],
        "labels": "; ".join(results.labels) or None,
        "longest_lead_hours": totals.span.horizon / HOUR,
        "format": FORMAT,
    }
    lines = [
        shared
        | _figures(sums)
        | {
            "arm": arm,
            "band": main_band(own.scored),
            "levels": " ".join(f"{level:g}" for level in own.scored or own.given),
        }
        for arm, own, sums in zip(totals.arms, totals.arm_levels, weekly, strict=True)
    ]
    return (
        pl.DataFrame(lines, infer_schema_length=None).select(*SCHEMA).cast(pl.Schema(SCHEMA)).fill_nan(None)
    )


def _covered(results: Results, before: Mapping[str, pl.DataFrame], lines: pl.DataFrame) -> pl.DataFrame:
    """Return the record of the series that each arm forecasts, with this run's added."""
    files = [arm for arm, about in results.run["arms"].items() if "file" in about]
    now = results.freshness.select(
        "arm",
        "series_id",
        file=pl.col("arm").is_in(files),
        least_lag_hours=pl.col("after_origin") / HOUR,
        usual_lead_hours=pl.col("usual_lead") / HOUR,
    )
    # A study's horizon cuts its forecasts short, so a new one starts their reach afresh.
    last = before[_SCORES].unique("arm", keep="last").join(lines, "arm")
    recut = pl.col("arm").is_in(
        last.filter(pl.col("horizon").ne_missing(pl.col("horizon_right")))["arm"].implode()
    )
    earlier = before[COVERED].with_columns(pl.when(~recut).then("usual_lead_hours"))
    # Format 1 has no such record. If an arm's pool has shrunk since, it had covered every series scored.
    shrunk = last.filter(pl.col("series") > pl.col("series_right"), format=1)
    implied = shrunk.select("arm").join(before[_CAPACITIES].select("series_id"), how="cross")
    return (
        pl.concat([implied, earlier, csv_text(now)], how="diagonal")
        .group_by("arm", "series_id")
        .agg(
            pl.col("file").last().fill_null(False),
            pl.min("least_lag_hours"),
            pl.max("usual_lead_hours"),
            pl.lit(FORMAT, pl.Int64).alias("format"),
            pl.exclude(*_COVERED_SCHEMA).drop_nulls().first(),
        )
        .sort("arm", "series_id")
    )


def _escaped(name: str) -> str:
    return str(csv_text(pl.DataFrame({"name": [name]})).item())


def _read(path: Path, schema: Mapping[str, Any]) -> pl.DataFrame:
    """Read a table of the history. Columns that were added by hand come last, as text."""
    if not path.exists():
        return pl.DataFrame(schema=schema)
    try:
        table = pl.read_csv(path.read_bytes(), infer_schema=False)
        added = [pl.lit(None).alias(name) for name in _SINCE_FORMAT_1 if name in schema and name not in table]
        columns = {"file": pl.col("file").str.to_lowercase() == "true"}
        table = table.with_columns(added).select(
            *(columns.get(name, pl.col(name).cast(dtype)) for name, dtype in schema.items()),
            pl.exclude(*schema),
        )
        if not table["format"].fill_null(0).is_between(1, FORMAT).all():
            raise ValueError(f"a line is cut short, or its format is newer than {FORMAT}")
    except (pl.exceptions.PolarsError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read ({reason}); mend it, or move it away to start a new history. "
            "This run's results are written"
        ) from None
    return table
