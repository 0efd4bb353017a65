"""Each arm's recent weeks at each series, kept from night to night, so that alarms can look past one run."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gridbench.engine.contrasts.drift import BASELINE_WEEKS, ONSETS
from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.core.errors import InputError
from gridbench.engine.scoring.blocks import MONDAY, week_of
from gridbench.engine.scoring.totals import WEEKLY_SUMS

FORMAT = 1
KEPT_WEEKS = BASELINE_WEEKS + ONSETS
_SUMS = (*WEEKLY_SUMS, "least_loss")
_ROWS, _LOSS, _PERSISTENCE, _LEAST = (
    _SUMS.index(name) for name in ("rows", "loss", "persistence", "least_loss")
)
_SCHEMA = pl.Schema(
    {"series_id": pl.String(), "week": pl.Date()} | dict.fromkeys(_SUMS, pl.Float32()) | {"format": pl.Int8()}
)
_SAME = 0.01  # a week whose rows and persistence moved by under this share is being scored again


@dataclass(frozen=True)
class Weeks:
    """One arm's record at the series of this run. Losses are in points, by week of origin."""

    first_week: int
    sums: np.ndarray  # (series, week, WEEKLY_SUMS)
    # (3, series) over recent weeks that earlier runs scored too: rows, the loss now, and the least before.
    rescored: np.ndarray

    def start(self, week: int) -> int:
        """Return the time at which a week of `sums` begins."""
        return MONDAY + int(self.first_week + week) * WEEK


def add_weeks(
    path: Path, series: tuple[str, ...], weekly: np.ndarray, last_week: int, points: np.ndarray
) -> Weeks:
    """Merge a run's (series, week, WEEKLY_SUMS) sums, in own units, into the record at `path`.

    `points` is (series,): how many there are to each one's unit. Where the arm failed, its record stands.
    """
    first_week = last_week - KEPT_WEEKS + 1
    stored = _read(path)
    ids = pl.concat([pl.Series(series), stored["series_id"]]).unique(maintain_order=True)
    before = np.zeros((len(ids), KEPT_WEEKS, len(_SUMS)), np.float32)
    week = week_of(stored["week"].cast(pl.Int64).to_numpy() * DAY) - first_week
    owner, kept = (
        stored["series_id"].cast(pl.Enum(ids)).to_physical().to_numpy(),
        (week >= 0) & (week < KEPT_WEEKS),
    )
    before[owner[kept], week[kept]] = stored.select(_SUMS).to_numpy()[kept]

    weekly = weekly[:, -KEPT_WEEKS:]
    scored, begins = np.flatnonzero(np.isfinite(weekly[..., _LOSS]).all(axis=1)), KEPT_WEEKS - weekly.shape[1]
    old, new = before[scored, begins:], np.nan_to_num(weekly[scored][..., [*range(_LEAST), _LOSS]])
    # A window of origins that rolls on has lost part of its first week, which the record still has whole.
    cut = old[:, 0, _ROWS] > new[:, 0, _ROWS]
    new[cut, 0] = old[cut, 0]
    same = np.isclose(new[..., [_ROWS, _PERSISTENCE]], old[..., [_ROWS, _PERSISTENCE]], _SAME, 0).all(axis=2)
    same[:, :-ONSETS] = False
    rescored = np.zeros((3, len(series)))
    rescored[:, scored] = [
        (same * sums).sum(axis=1) for sums in (new[..., _ROWS], new[..., _LOSS], old[..., _LEAST])
    ]
    worse = same & (rescored[1] > rescored[2])[scored, None]
    new[worse, _LEAST] = old[worse, _LEAST]
    after = before.copy()
    after[scored, begins:] = new
    if not np.array_equal(before, after):
        # A run of older origins must not erase later weeks, whose forecasts may be gone.
        _write(path, ids, first_week, after, later=stored.filter(week >= KEPT_WEEKS))

    sums = np.zeros((len(series), KEPT_WEEKS, len(WEEKLY_SUMS)))
    sums[scored] = after[scored, :, :_LEAST]
    sums[..., [_LOSS, _PERSISTENCE]] *= points[:, None, None]
    rescored[1:] *= points
    return Weeks(first_week, sums, rescored)


def _read(path: Path) -> pl.DataFrame:
    if not path.exists():
        return pl.DataFrame(schema=_SCHEMA)
    try:
        table = pl.read_parquet(path.read_bytes()).select(_SCHEMA.names()).cast(_SCHEMA).drop_nulls()
        if (table["format"] > FORMAT).any():
            raise ValueError(f"its format is newer than {FORMAT}")
    except (pl.exceptions.PolarsError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read ({reason}); delete it. This run's results are written"
        ) from None
    return table


def _write(path: Path, ids: pl.Series, first_week: int, sums: np.ndarray, later: pl.DataFrame) -> None:
    owner, week = np.nonzero(sums[..., _ROWS])
    columns = {"series_id": ids.gather(owner), "week": (MONDAY + (first_week + week) * WEEK) // DAY}
    table = pl.DataFrame(columns | dict(zip(_SUMS, sums[owner, week].T, strict=True)))
    table = pl.concat([table.with_columns(format=FORMAT).cast(_SCHEMA), later])
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        table.write_parquet(file, compression="lz4")
        os.fsync(file.fileno())
    partial.replace(path)
