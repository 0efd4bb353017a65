"""gridbench's commands as contenders, and the studies that benchmarks write for them."""

import json
import shutil
from collections.abc import Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bench.harness import GRIDBENCH, Contender, run_process


def command(name: str, arguments: list[str | Path], out: Path, threads: int) -> Contender:
    """A whole process, from an empty store."""
    run = partial(run_process, [*GRIDBENCH, *arguments, "--out", out, "--jobs", str(threads)], threads)
    return Contender(name, run, threads, answer=None, prepare=partial(shutil.rmtree, out, ignore_errors=True))


def write_settings(study: Path, tables: Mapping[str, Mapping[str, Any]]) -> None:
    """`tables` are named as in TOML ("study", "arms.mine"). Values that are None are left out."""
    lines = []
    for name, table in tables.items():
        lines.append(f"[{name}]")
        for key, value in table.items():
            if value is not None:
                lines.append(f"{key} = {value if isinstance(value, date) else json.dumps(value)}")
    (study / "gridbench.toml").write_text("\n".join(lines) + "\n")


def headline_scores(out: Path) -> dict[str, dict[str, Any]]:
    """Each arm's row of scores.csv for the whole row set."""
    scores = pl.read_csv(
        out / "scores.csv", schema_overrides={"series_id": pl.String}, infer_schema_length=None
    )
    return {row["arm"]: row for row in scores.filter(slice="all", series_id="all").iter_rows(named=True)}


def describe(row: Mapping[str, Any]) -> str:
    return f"score {row['score']:.3f}, 90% band covers {row['coverage_90']:.1%}, {row['rows']:,} rows"
