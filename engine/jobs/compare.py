"""`gridbench compare`: what changed between two results folders."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.contrasts import ratio
from gridbench.engine.contrasts.blocks import MONTH_DAYS, Spacing
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Folder, csv_text
from gridbench.engine.core.wording import counted
from gridbench.engine.evaluation.record import FORMAT
from gridbench.engine.scoring.totals import ALL, GENERATORS

_PARTS = {  # of run.json, by the name that they go under
    "run": ("version", "study", "labels", "weather", "levels", "score_levels"),
    "data": ("input_hashes",),
    "settings": ("settings",),
    "arms": ("arms",),
    "rows": ("row_set",),
}
_BEST = ("conclusions", "among the best")
_LINE = ["arm", "series_id"]
_LOSSES = ("score", "mae", "score_own", "mae_own")
_TABLES: Mapping[str, Mapping[str, type[pl.DataType]]] = {
    "scores": dict.fromkeys((*_LINE, "slice"), pl.String)
    | {"rows": pl.Int64}
    | dict.fromkeys((*_LOSSES, "coverage_90", "capacity"), pl.Float64),
    "rows": dict.fromkeys((*_LINE, "status", "reason"), pl.String) | {"rows": pl.Int64},
    "contrasts": dict.fromkeys(("contrast", "slice", "series_id", "verdict"), pl.String),
    "ranking": dict.fromkeys((*_LINE, "slice", "among_best"), pl.String),
}
_ROUNDING = 1e-7  # per cent; a smaller change is the order of additions


@dataclass(frozen=True)
class Changes:
    """What differs between two runs. Names in the tables are escaped as in the CSV files.

    Attributes:
        summary: A few sentences on what changed.
        labels: Marks such as "simulated data", from either run.
        record: Each difference in the version, data, settings, arms, row set and conclusions, by `part` and
            `name`, with its `old` and `new` values as text.
        rows: Each line of rows.csv whose count differs, with `old` and `new`.
        scores: A line for each arm and series or pool of either run, with the `metric`, its `old` and `new`
            values and the change in `percent`. `same_percent` is the change over the `same_rows`: those of
            the months that have as many rows in both runs. `same_low` and `same_high` are its 95% interval.
    """

    summary: str
    labels: tuple[str, ...]
    record: pl.DataFrame
    rows: pl.DataFrame
    scores: pl.DataFrame

    @property
    def changed_scores(self) -> pl.DataFrame:
        """The lines of `scores` that differ, with the largest changes on the same rows first."""
        return _changed(self.scores)


@dataclass(frozen=True)
class _Run:
    record: Mapping[str, Any]
    tables: Mapping[str, pl.DataFrame]
    levels: dict[str, list[float]]  # by arm, those of its score
    labels: tuple[str, ...]
    horizon_days: float


def compare(old: Folder, new: Folder) -> Changes:
    """Say what changed between two runs of `score`, in data, settings, rows, scores and conclusions.

    Args:
        old: The earlier run's results folder, or a study's folder that holds `results`.
        new: The same for the later run.

    Raises:
        InputError: A folder does not hold a whole run.

    Example:
        >>> compare("monday", "tuesday").changed_scores
    """
    runs = _read(Path(old)), _read(Path(new))
    before, after = (dict(_facts(run)) for run in runs)
    if not all(len(run.tables["ranking"]) for run in runs):
        del before[_BEST], after[_BEST]
    differing = [(*key, before.get(key), after.get(key)) for key in before | after]
    record = pl.DataFrame(
        [line for line in differing if line[2] != line[3]],
        dict.fromkeys(("part", "name", "old", "new"), pl.String),
        orient="row",
    ).sort(pl.col("part").cast(pl.Enum([*_PARTS, _BEST[0]])), "name")
    keys = [*_LINE, "status", "reason"]
    rows = (
        _side_by_side(runs[0].tables["rows"], runs[1].tables["rows"], keys)
        .select(*keys, old=pl.col("old_rows").fill_null(0), new=pl.col("new_rows").fill_null(0))
        .filter(pl.col("old") != pl.col("new"))
    )
    scores = _scores(*runs)
    labels = tuple(dict.fromkeys(label for run in runs for label in run.labels))
    return Changes(_summary(record, rows, scores), labels, record, rows, scores)


def _read(folder: Path) -> _Run:
    if (folder / "results" / "run.json").is_file() and not (folder / "run.json").exists():
        folder /= "results"
    path = folder / "run.json"
    if not path.is_file():
        raise InputError(
            f"{folder}: holds no run.json; give a folder in which `gridbench score` has finished"
        )
    tables = {}
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise ValueError(f"its format is {record['format']}, so a newer gridbench wrote it")
        levels = {arm: record.get("score_levels", {}).get(arm, record["levels"]) for arm in record["arms"]}
        labels, horizon = tuple(record["labels"]), record["row_set"]["longest_lead_hours"] / 24
        lines = len(levels) * record["row_set"]["series"]
        for name, columns in _TABLES.items():
            path = folder / f"{name}.csv"
            if name == "ranking" and not path.exists():  # version 0.2.0 has none
                tables[name] = pl.DataFrame(schema=columns)
                continue
            table = pl.read_csv(path.read_bytes(), infer_schema=False)
            # A run whose levels hold no 90% band has no such column.
            table = table if "coverage_90" in table else table.with_columns(coverage_90=None)
            tables[name] = table.select(pl.col(column).cast(kind) for column, kind in columns.items())
    except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read ({reason}); score the study again") from None
    if len(tables["scores"].filter(slice=ALL).drop_nulls("capacity")) != lines:
        raise InputError(
            f"{folder / 'scores.csv'}: its lines are not those of run.json; score the study again"
        )
    return _Run(record, tables, levels, labels, horizon)


def _facts(run: _Run) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each ((part, name), value) that describes a run."""
    for part, keys in _PARTS.items():
        for key in keys:
            for name, value in _leaves(run.record.get(key), key if part == "run" else ""):
                yield (part, name), value
    best = run.tables["ranking"].filter(
        pl.col("among_best").str.to_lowercase() == "true", slice=ALL, series_id=ALL
    )
    yield _BEST, ", ".join(sorted(best["arm"]))
    headlines = run.tables["contrasts"].filter(series_id=ALL).unique("contrast", keep="first")
    for name, verdict in headlines.select("contrast", "verdict").rows():
        yield (_BEST[0], name), verdict or "withheld"


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and text of each value that is set within nested tables."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else str(key))
    elif value is not None and value != []:
        yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _side_by_side(old: pl.DataFrame, new: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Join two tables, putting old_ and new_ before the names of their other columns."""
    old, new = (
        table.select(*keys, pl.exclude(keys).name.prefix(side))
        for table, side in ((old, "old_"), (new, "new_"))
    )
    pooled = pl.col("series_id").is_in([ALL, GENERATORS])
    return old.join(new, keys, how="full", coalesce=True, nulls_equal=True).sort(~pooled, *keys)


def _scores(old: _Run, new: _Run) -> pl.DataFrame:
    wanted = (pl.col("slice") == ALL) | pl.col("slice").str.contains(r"^month_\d{4}-\d\d$")
    both = _side_by_side(
        old.tables["scores"].filter(wanted), new.tables["scores"].filter(wanted), [*_LINE, "slice"]
    )
    # Scores at different levels do not compare, and point forecasts have none.
    unlike = [
        arm for arm, own in (old.levels | new.levels).items() if not own or old.levels.get(arm, own) != own
    ]
    on_mae = pl.col("arm").is_in(csv_text(pl.DataFrame({"arm": unlike}, {"arm": pl.String}))["arm"].implode())

    def loss(side: str, unit: str = "") -> pl.Expr:
        return pl.when(on_mae).then(f"{side}_mae{unit}").otherwise(f"{side}_score{unit}")

    lines = both.filter(slice=ALL).select(
        *_LINE,
        metric=pl.when(on_mae).then(pl.lit("mae")).otherwise(pl.lit("score")),
        old=loss("old"),
        new=loss("new"),
        percent=_percent(loss("old"), loss("new")),
        **{
            f"{side}_{name}": f"{side}_{name}"
            for name in ("rows", "coverage_90", "capacity")
            for side in ("old", "new")
        },
    )
    # Capacities follow the readings, and would move the points of forecasts that have not changed.
    unit = "" if (lines["old_capacity"] == lines["new_capacity"]).all() else "_own"
    months = (
        both.filter(pl.col("slice") != ALL, pl.col("old_rows") == pl.col("new_rows"))
        .select(*_LINE, "slice", new=loss("new", unit), old=loss("old", unit), rows="new_rows")
        .drop_nulls()
        .join(lines.select(_LINE).with_row_index("line"), _LINE)
    )
    names, month = np.unique(months["slice"].to_numpy(), return_inverse=True)
    parts = np.zeros((3, len(lines), max(len(names), 1)))
    sums = months.select(pl.col("new", "old") * pl.col("rows"), "rows")
    parts[:, months["line"].to_numpy(), month] = sums.to_numpy().T
    found = ratio.compare(parts, Spacing(MONTH_DAYS, new.horizon_days))
    totals = pl.DataFrame(
        dict(zip(("new", "old", "rows", "low", "high"), [*parts.sum(axis=2), *found.limits()], strict=True)),
        nan_to_null=True,
    )
    mean = pl.col("old") / pl.col("rows")
    return lines.hstack(
        totals.select(
            same_rows=pl.col("rows").cast(pl.Int64),
            same_percent=pl.when(pl.col("rows") > 0).then(_percent(pl.col("old"), pl.col("new"))),
            same_low=_percent(mean, mean + pl.col("low")),
            same_high=_percent(mean, mean + pl.col("high")),
        )
    )


def _percent(old: pl.Expr, new: pl.Expr) -> pl.Expr:
    change = 100 * (new / old - 1)
    return pl.when((new == old) | (change.abs() < _ROUNDING)).then(0.0).when(change.is_finite()).then(change)


def _changed(scores: pl.DataFrame) -> pl.DataFrame:
    same = (pl.col("percent") == 0) | pl.col("old").eq_missing(pl.col("new"))
    sizes = pl.col("same_percent", "percent").abs().fill_null(0)
    return scores.filter(~same.fill_null(False)).sort(sizes, descending=True, maintain_order=True)


def _summary(record: pl.DataFrame, rows: pl.DataFrame, scores: pl.DataFrame) -> str:
    changed = _changed(scores)
    if record.is_empty() and rows.is_empty() and changed.is_empty():
        return "Nothing changed."
    parts = [
        *record["part"].unique(maintain_order=True),
        *["rows"] * bool(len(rows)),
        *["scores"] * bool(len(changed)),
    ]
    sentences = [f"Changed: {', '.join(dict.fromkeys(parts))}."]
    series = scores.filter(~pl.col("series_id").is_in([ALL, GENERATORS]))
    for column, noun in (("arm", "arm"), ("series_id", "series")):
        old, new = (set(series.drop_nulls(f"{side}_rows")[column]) for side in ("old", "new"))
        for verb, names in (("Added", sorted(new - old)), ("Removed", sorted(old - new))):
            shown = f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}"
            sentences += [f"{verb} {counted(len(names), noun)}: {shown}."] * bool(names)
    if len(record.filter(part="rows", name="hash")):
        sentences.append("The rows or their readings differ, so the whole scores are not like for like.")
    moved = series.filter(pl.col("same_percent") != 0).group_by("arm").len().sort("arm")
    if len(moved):
        where = ", ".join(f"{arm} at {counted(count, 'series')}" for arm, count in moved.rows())
        sentences.append(f"In months with the same rows, losses moved for {where}.")
    elif series["same_rows"].sum():
        sentences.append("In months with the same rows, no loss moved.")
    return " ".join(sentences)
