"""Each night's scores. A series keeps its first capacity, so that the figures move only when forecasts do."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.clock import to_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import csv_text, locked, prepare_folder, write_files
from gridbench.engine.scoring.metrics import bands_of
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL

FORMAT = 1
FOLDER = "history"
_SCORES, _CAPACITIES = "scores.csv", "capacities.csv"
BASIS = ("arm", "levels", "horizon", "labels")  # lines are comparable only where all of these agree
_FIGURES = {"rows": pl.Int64, "score": pl.Float64, "coverage": pl.Float64}
SCHEMA: dict[str, Any] = {
    "last_origin": pl.String,
    "arm": pl.String,
    "series": pl.Int64,
    **_FIGURES,
    **{f"recent_{name}": dtype for name, dtype in _FIGURES.items()},
    "band": pl.Int64,
    **dict.fromkeys(BASIS[1:], pl.String),
    "format": pl.Int64,
}
_CAPACITY_SCHEMA: dict[str, Any] = {"series_id": pl.String, "capacity": pl.Float64, "format": pl.Int64}


def add_to_history(results: Results, out: Path) -> dict[str, pl.DataFrame]:
    """By arm, the lines comparable with this run's, which is the last. A repeated run adds no line."""
    folder = out / FOLDER
    prepare_folder(folder)
    with locked(folder / ".lock"):
        past, fixed = _read(folder / _SCORES, SCHEMA), _read(folder / _CAPACITIES, _CAPACITY_SCHEMA)
        ids = csv_text(pl.DataFrame({"series_id": results.totals.series}))
        current = ids.with_columns(capacity=results.totals.capacity, format=pl.lit(FORMAT, pl.Int64))
        new = current.join(fixed, "series_id", how="anti", maintain_order="left")
        fixed = pl.concat([fixed, new])
        by_id = dict(zip(fixed["series_id"], fixed["capacity"], strict=True))
        capacity = np.array([by_id[series_id] for series_id in ids["series_id"]], np.float64)
        if not (capacity > 0).all():
            raise InputError(f"{folder / _CAPACITIES}: a capacity is not above 0; correct or remove its line")
        found, lines, before = {}, csv_text(_lines(results, capacity)), len(past)
        for arm, line in zip(results.totals.arms, lines.iter_slices(1), strict=True):
            alike = past.filter(pl.col(name).eq_missing(line[name].item()) for name in BASIS)
            if not alike.tail(1).equals(line):
                past, alike = pl.concat([past, line]), pl.concat([alike, line])
            found[arm] = alike
        if len(past) > before or len(new):
            write_files(folder, {_CAPACITIES: fixed, _SCORES: past})
    return found


def _lines(results: Results, capacity: np.ndarray) -> pl.DataFrame:
    whole = replace(results.totals, capacity=capacity)
    assert whole.recent is not None
    band = min(bands_of(whole.levels), key=lambda band: abs(band - 90), default=None)
    columns: dict[str, Any] = {}
    for prefix, sums in (("", whole.sums[:, :, :1]), ("recent_", whole.recent[:, :, None])):
        totals = replace(whole, sums=sums)
        columns[f"{prefix}rows"] = int(totals.rows[totals.pools[ALL]].sum())
        columns[f"{prefix}score"] = totals.pooled("score")[:, 0]
        columns[f"{prefix}coverage"] = totals.pooled(f"coverage_{band or 90}")[:, 0]
    columns |= {
        "last_origin": to_datetime(whole.span.last_origin).isoformat(),
        "arm": whole.arms,
        "series": int(whole.pools[ALL].sum()),
        "band": band,
        "levels": " ".join(f"{level:g}" for level in whole.levels),
        "horizon": results.run["settings"]["study"]["horizon"],
        "labels": "; ".join(results.labels) or None,
        "format": FORMAT,
    }
    return (
        pl.DataFrame(columns)
        .select(pl.col(name).cast(dtype) for name, dtype in SCHEMA.items())
        .fill_nan(None)
    )


def _read(path: Path, schema: Mapping[str, Any]) -> pl.DataFrame:
    if not path.exists():
        return pl.DataFrame(schema=schema)
    try:
        table = pl.read_csv(path.read_bytes(), schema_overrides=schema).select(list(schema))
        if table["format"].ne_missing(FORMAT).any():
            raise ValueError(f"a line is cut short, or its format is not {FORMAT}")
    except (pl.exceptions.PolarsError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read ({reason}); mend it, or move it away to start a new history. "
            "This run's results are written"
        ) from None
    return table
