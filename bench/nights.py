"""A simulated study on two nights running, for the nightly benchmark and the crash checks."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from bench.commands import write_settings
from gridbench.engine.simulation import FleetSettings, simulate

SCORE_FILES = ("scores.csv", "levels.csv", "contrasts.csv", "leave_out.csv", "rows.csv")
_STAMPS = {"power.parquet": "time", "weather.parquet": "time", "weather_forecasts.parquet": "run_time"}


def score_files(out: Path) -> dict[str, bytes]:
    return {name: (out / name).read_bytes() for name in SCORE_FILES}


def same_bytes(ours: dict[str, bytes], theirs: dict[str, bytes]) -> None:
    differing = [name for name in SCORE_FILES if ours[name] != theirs[name]]
    assert not differing, f"{', '.join(differing)} differ"


@dataclass(frozen=True)
class Nights:
    """The second night brings a day of readings and weather, a weather run, and one corrected reading."""

    folder: Path

    @property
    def study(self) -> Path:
        return self.folder / "study"

    @classmethod
    def simulated(cls, folder: Path, **changes: Any) -> "Nights":
        nights, settings = cls(folder), FleetSettings(**changes)
        simulate(nights.study, settings)
        table = settings.study.model_dump(include={"timezone", "holidays", "first_origin"})
        write_settings(nights.study, {"study": table})  # so the last origin follows the readings
        eve = datetime.combine(settings.end, time(), UTC) - timedelta(1)
        for night in ("first", "second"):
            (folder / night).mkdir()
        for name, stamp in _STAMPS.items():
            if (path := nights.study / name).exists():
                second = pl.scan_parquet(path)
                first = second.filter(pl.col(stamp) <= eve)
                if name == "power.parquet":
                    series = pl.col("series_id")
                    wrong = (series == series.last()) & (pl.col("time") == eve - timedelta(hours=60))
                    first = first.with_columns(pl.col("power") + wrong)
                first.sink_parquet(folder / "first" / name)
                second.sink_parquet(folder / "second" / name)
        return nights

    def turn_to(self, night: str) -> None:
        shutil.copytree(self.folder / night, self.study, dirs_exist_ok=True, copy_function=shutil.copyfile)


def restore(saved: Path | None, out: Path) -> None:
    """Put a folder of results back as it was, or with none, empty it."""
    shutil.rmtree(out, ignore_errors=True)
    if saved is not None:
        shutil.copytree(saved, out)
