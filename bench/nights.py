"""Nights in a row: a simulated study on two of them, and a replay of real studies through the alarms.

`python -m bench.nights STUDY...` measures false alarms, and how soon faults are caught.
"""

import argparse
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.commands import write_settings
from gridbench.engine import forecast
from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.jobs.alarms import Tolerances, drift_alarms
from gridbench.engine.jobs.weekly_history import KEPT_WEEKS, Weeks
from gridbench.engine.readers.load import load_study
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.simulation import FleetSettings, simulate
from gridbench.engine.study.settings import DEFAULT_LEVELS

SCORE_FILES = ("scores.csv", "ranking.csv", "levels.csv", "contrasts.csv", "leave_out.csv", "rows.csv")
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


_MEDIAN = pl.col("q0.5")
# Each gives a faulty quantile from the sound one. `error` is the sound median's mean absolute error.
_FAULTS = {
    "sound": lambda quantile: quantile,
    "errors half as large again": lambda quantile: 1.5 * quantile - 0.5 * pl.col("actual"),
    "errors doubled": lambda quantile: 2 * quantile - pl.col("actual"),
    "biased by twice the MAE": lambda quantile: quantile + 2 * pl.col("error"),
    "bands halved": lambda quantile: (quantile + _MEDIAN) / 2,
    "errors tripled at one series": lambda quantile: (
        quantile + 2 * (quantile - pl.col("actual")) * (pl.col("series") == 0)
    ),
}
_FAULT_EVERY, _CATCH_WITHIN = 45, 28  # nights


def _actuals(folder: Path) -> pl.LazyFrame:
    study, frames = load_study(folder), []
    substations = [series_id for series_id, meter in study.meters.items() if meter.kind != "generator"]
    for number, series in enumerate(map(study.series, substations or study.meters)):  # the headline pool
        readings, actual = series.readings, pl.Series(series.usable, nan_to_null=True)
        columns = {
            "series_id": series.meter.id,
            "series": number,
            "time": readings.grid.times(readings.start, readings.stop),
            "actual": actual,
            "persistence": (actual - actual.shift(WEEK // readings.grid.step)).abs(),
            "points": 100 / series.capacity(),
        }
        frames.append(pl.DataFrame(columns).drop_nulls("actual"))
    return pl.concat(frames).lazy()


def _daily_sums(forecasts: pl.LazyFrame, actuals: pl.LazyFrame, fault: str) -> np.ndarray:
    """Return (line, 3 + WEEKLY_SUMS): a day of origin, a day of valid time and a series, and their sums."""
    actual, points = pl.col("actual"), pl.col("points")
    rows = forecasts.with_columns(
        pl.col("origin", "time").dt.epoch("us"), pl.col("series_id").cast(pl.String)
    )
    rows = rows.join(actuals, ["series_id", "time"])
    rows = rows.join(rows.group_by("series_id").agg(error=(_MEDIAN - actual).abs().mean()), "series_id")
    errors = {level: actual - _FAULTS[fault](pl.col(f"q{level}")) for level in DEFAULT_LEVELS}
    losses = [pl.max_horizontal(level * error, (level - 1) * error) for level, error in errors.items()]
    sums = rows.group_by(pl.col("origin", "time") // DAY, "series").agg(
        rows=pl.len(),
        loss=(2 * pl.mean_horizontal(losses) * points).sum(),
        persistence=(pl.col("persistence") * points).mean().fill_null(0) * pl.len(),
        covered=((errors[0.05] >= 0) & (errors[0.95] <= 0)).sum(),
        banded=pl.len(),
    )
    return sums.collect(engine="streaming").to_numpy().astype(float)


def _replay(daily: np.ndarray, nights: range) -> Iterator[str]:
    """Yield each night's alarms, from the rows read by then."""
    weeks, series = week_of(daily[:, 0].astype(np.int64) * DAY), daily[:, 2].astype(np.int64)
    ids, tolerances = list(map(str, range(series.max() + 1))), Tolerances(worse_by=0.1, coverage_within=0.05)
    for night in nights:
        first = int(weeks[daily[:, 1] < night].max()) - KEPT_WEEKS + 1
        known = (daily[:, 1] < night) & (weeks >= first)
        cell = series[known] * KEPT_WEEKS + weeks[known] - first
        sums = np.stack([np.bincount(cell, own, len(ids) * KEPT_WEEKS) for own in daily[known, 3:].T], 1)
        record = Weeks(first, sums.reshape(len(ids), KEPT_WEEKS, -1), np.zeros((3, len(ids))))
        yield " ".join(drift_alarms("", record, ids, np.ones(len(ids), bool), 90, tolerances))


def _delays(sound: np.ndarray, faulty: np.ndarray, nights: range) -> Iterator[float]:
    """Yield the nights until the first alarm, or infinity, for faults that begin on various days."""
    for start in nights[_FAULT_EVERY:-_CATCH_WITHIN:_FAULT_EVERY]:
        daily = np.vstack([sound[sound[:, 0] < start], faulty[faulty[:, 0] >= start]])
        alarms = _replay(daily, range(start + 1, start + _CATCH_WITHIN + 1))
        yield next((night for night, raised in enumerate(alarms, 1) if raised), np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay every night of studies through the alarms.")
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--arms", default="gam_kalman,blend,boosted", help="faults are put into the first")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the backtests, as STUDY.ARM.parquet")
    options = parser.parse_args()
    arms, delays = options.arms.split(","), dict[str, list[float]]()
    with tempfile.TemporaryDirectory() as temporary:
        for study in options.studies:
            paths = {arm: Path(options.cache or temporary, f"{study.name}.{arm}.parquet") for arm in arms}
            if absent := [arm for arm in arms if not paths[arm].exists()]:
                for arm, frame in forecast(study, absent, jobs=1).items():
                    frame.write_parquet(paths[arm])
            actuals = _actuals(study)
            for arm, path in paths.items():
                sound = _daily_sums(pl.scan_parquet(path), actuals, "sound")
                nights = range(int(sound[:, 1].min()) + 1, int(sound[:, 0].max()) + 2)
                alarms = list(_replay(sound, nights))
                worse, lost = (sum(word in raised for raised in alarms) for word in ("worse", "calibration"))
                print(
                    f"{study.name}, {arm}: of {len(alarms)} nights, worse on {worse} and miscalibrated on "
                    f"{lost}; its band covers {sound[:, 6].sum() / sound[:, 7].sum():.1%}"
                )
                named = Counter(re.findall(r"at (series [^ ,]+)", " ".join(alarms))).most_common(1)
                print(*(f"  {name} is named first in {count} alarms\n" for name, count in named), end="")
                for fault in list(_FAULTS)[1:] if arm == arms[0] else ():
                    faulty = _daily_sums(pl.scan_parquet(path), actuals, fault)
                    delays.setdefault(fault, []).extend(_delays(sound, faulty, nights))
    for fault, found in delays.items():
        print(
            f"{fault}: {np.isfinite(found).sum()} of {len(found)} caught within {_CATCH_WITHIN} nights, "
            f"half within {np.median(found):g}"
        )


if __name__ == "__main__":
    main()
