"""Simulated studies whose arms are Parquet files, in the layouts in which forecasts arrive."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.study.settings import DEFAULT_LEVELS

STEP, START = 30 * MINUTE, 20_089 * DAY  # 1 January 2025
STAMP = pl.Datetime("us", "UTC")
HISTORY = 30 * 48  # periods before the first origin's day
LACKING = 200  # rows of each arm

Layout = Literal["sorted", "shuffled", "daily"]  # "daily" is a file for each origin
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


@dataclass(frozen=True)
class FileStudy:
    """Half-hourly series with daily origins. Each arm has 11 float32 levels, and lacks a few rows."""

    arms: int
    series: int
    origins: int
    leads: int
    layout: Layout = "sorted"

    @property
    def rows(self) -> int:
        """The rows that an arm would have if it lacked none."""
        return self.series * self.origins * self.leads

    def write(self, folder: Path) -> None:
        random = np.random.default_rng(0)
        ids = pl.Series([f"s{number:04}" for number in range(self.series)])
        periods = HISTORY + 48 * self.origins + self.leads + 48
        mean = random.uniform(5, 30, (self.series, 1)) * (1 + 0.3 * np.sin(np.arange(periods) * np.pi / 24))
        owner, period = np.indices(mean.shape).reshape(2, -1)
        (folder / "forecasts").mkdir(parents=True)
        power = (mean * random.normal(1, 0.05, mean.shape)).ravel()
        readings = {"series_id": ids.gather(owner), "time": _stamps(period), "power": power}
        pl.DataFrame(readings).write_parquet(folder / "power.parquet")

        owner, day, lead = np.indices((self.series, self.origins, self.leads), np.int32).reshape(3, -1)
        origin = HISTORY + 48 * day + 18
        keys = {"series_id": ids.gather(owner), "origin": _stamps(origin), "time": _stamps(origin + lead + 1)}
        expected = mean[owner, origin + lead + 1]
        widths = normal_quantiles(np.array(DEFAULT_LEVELS))
        for arm in range(self.arms):
            centre = expected * random.normal(1, 0.01 * (arm + 1), len(expected))
            quantiles = {
                f"q{level}": (centre + 0.055 * expected * width).astype(np.float32)
                for level, width in zip(DEFAULT_LEVELS, widths, strict=True)
            }
            kept = np.ones(len(expected), bool)
            kept[random.choice(len(kept), min(LACKING, len(kept) // 1000), replace=False)] = False
            self._write_arm(pl.DataFrame(keys | quantiles).filter(kept), folder / "forecasts" / f"arm{arm}")

    def _write_arm(self, frame: pl.DataFrame, path: Path) -> None:
        if self.layout == "daily":
            path.mkdir()
            for part in frame.partition_by("origin"):
                part.write_parquet(path / f"{part['origin'][0]:%Y-%m-%d}.parquet")
            return
        if self.layout == "shuffled":
            frame = frame.sample(fraction=1, shuffle=True, seed=frame.height + ord(path.name[-1]))
        frame.write_parquet(path.with_suffix(".parquet"))


def _stamps(positions: np.ndarray) -> pl.Series:
    return pl.Series(START + positions.astype(np.int64) * STEP).cast(STAMP)
