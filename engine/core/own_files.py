"""Tells gridbench's output by its marks, where no manifest lists it."""

import re
from pathlib import Path

import polars as pl

from gridbench.engine.core.manifest import read_json

# Version 0.2.0 kept no manifest. Each command wrote one file last, which vouches for those written with it.
_PAGES = {"events": "switching"} | {name: name for name in ("switching", "check", "closure", "index")}
_HEADER = re.compile(rb"series_id,start,end,moved_power,|.*,labels(,page)?\n")
_RECORD_KEYS = {"run.json": "row_set", "experiment.json": "registration", "switching.json": "summary"}
# How many seconds later than that file another may be dated. Copying a folder needs some; more hides an edit.
_RESULTS_SLACK, _SIMULATION_SLACK = 60, 0.1


def is_unlisted_output(folder: Path, name: str, simulation: bool) -> bool:
    """Whether a file that no manifest lists has the marks of gridbench's output, and no sign of an edit."""
    path = folder / name
    try:
        if simulation:
            return _is_simulated(path, folder / "simulated.json")
        if path.suffix == ".parquet":
            return is_export(path)
        if path.suffix == ".html":
            return _is_page(path)
        if path.stem in ("watch_list", "daily_peaks", "group_sums"):  # which go with exports
            return bool(_HEADER.match(_head(path))) and any(
                map(is_export, folder.glob("forecasts/*.parquet"))
            )
        page = folder / f"{_PAGES.get(path.stem.partition('_')[0], 'report')}.html"
        witness = page if _is_page(page) else folder / "run.json"  # a nightly job may move its page away
        if not (witness == page or _is_record(witness)) or _later(path, witness, _RESULTS_SLACK):
            return False
        if path.suffix == ".csv":
            return _HEADER.match(_head(path)) is not None
        return _is_record(path)
    except (OSError, ValueError, pl.exceptions.PolarsError):
        return False


def is_export(path: Path) -> bool:
    """Whether `gridbench forecast` wrote this Parquet file."""
    return '"version"' in _metadata(path).get("gridbench", "")


def _is_page(path: Path) -> bool:
    return path.is_file() and "· gridbench</title>".encode() in _head(path)


def _is_record(path: Path) -> bool:
    return {"format", _RECORD_KEYS.get(path.name)} <= read_json(path).keys()


def _is_simulated(path: Path, marker: Path) -> bool:
    record = read_json(marker)
    if not {"format", "settings", "config"} <= record.keys():
        return False
    if path.suffix == ".toml":
        return bool(path.read_text("utf-8") == record["config"])
    # The simulator leaves out the Arrow schema, which polars, pandas and pyarrow all add.
    rewritten = path.suffix == ".parquet" and "ARROW:schema" in _metadata(path)
    return not rewritten and not _later(path, marker, _SIMULATION_SLACK)


def _metadata(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        return pl.read_parquet_metadata(file)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _later(path: Path, other: Path, slack: float) -> bool:
    return path.stat().st_mtime > other.stat().st_mtime + slack
