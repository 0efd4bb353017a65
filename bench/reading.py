"""Reading: CSV beside a bare polars read, and shuffled forecast files beside sorted ones."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from bench.harness import Bench, Contender, close_to
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.jobs.score import score
from gridbench.engine.readers.load import load_study
from gridbench.engine.study.settings import DEFAULT_LEVELS
from gridbench.kernels.threads import core_count

LEADS = 672


def forecasts(series: int, origins: int) -> pl.DataFrame:
    row, random = np.arange(series * origins * LEADS), np.random.default_rng(0)
    origin, middle = (20_000 + row // LEADS % origins) * DAY, random.normal(10, 1, len(row))
    return pl.DataFrame(
        {
            "series_id": pl.Series([f"s{n:02}" for n in range(series)]).gather(row // (LEADS * origins)),
            "origin": origin,
            "time": origin + (row % LEADS + 1) * HOUR // 2,
            **{f"q{level}": (middle + level).astype(np.float32) for level in DEFAULT_LEVELS},
        }
    ).with_columns(pl.col("origin", "time").cast(pl.Datetime("us", "UTC")))


def sum_of_medians(folder: Path) -> float:
    study = load_study(folder)
    parts = (study.forecasts["arm"].read(study.series(key), DEFAULT_LEVELS).quantiles for key in study.meters)
    return sum(float(part[DEFAULT_LEVELS.index(0.5)].sum()) for part in parts if part is not None)


def bare_sum(path: Path, dates: bool) -> float:
    return float(pl.read_csv(path, try_parse_dates=dates)["q0.5"].sum())


def scores(folder: Path) -> np.ndarray:
    return score(folder).scores["score"].to_numpy()


def main(arguments: Sequence[str] | None = None) -> None:
    bench, threads = Bench.from_arguments(__doc__, arguments), core_count()
    arm = forecasts(2, 3) if bench.tiny else forecasts(16, 307)
    with tempfile.TemporaryDirectory() as name:
        text, ordered, shuffled = folders = [Path(name, kind) for kind in ("text", "ordered", "shuffled")]
        for folder in folders:
            (folder / "forecasts").mkdir(parents=True)
            arm.select("series_id", "time", power=10.0).unique().write_parquet(folder / "power.parquet")
        arm.write_csv(path := text / "forecasts/arm.csv")
        for number in range(4):
            arm.write_parquet(ordered / f"forecasts/{number}.parquet")
            arm.sample(fraction=1, shuffle=True, seed=number).write_parquet(
                shuffled / f"forecasts/{number}.parquet"
            )
        reading = [
            Contender("gridbench", partial(sum_of_medians, text), threads),
            Contender("polars, parsing stamps", partial(bare_sum, path, True), threads, target=1 / 1.5),
            Contender("polars, stamps left as text", partial(bare_sum, path, False), threads),
        ]
        scoring = [
            Contender("shuffled", partial(scores, shuffled), threads),
            Contender("sorted", partial(scores, ordered), threads, target=1 / 2),
        ]
        for work, contenders in {"Read a CSV arm": reading, "Score four Parquet arms": scoring}.items():
            if bench.wants(work):
                bench.compare(work, contenders, close_to(), repeats=3)
    bench.finish()


if __name__ == "__main__":
    main()
