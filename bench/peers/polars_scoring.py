"""Scoring files of forecasts as a careful polars user would: `python polars_scoring.py STUDY OUT`.

Lazy and streaming, with each row reduced to its losses before arms are joined, and keys packed into one
integer. It finds the common rows, totals by series, month and lead band, and bootstraps each contrast.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

HALF_HOUR = 1_800_000_000
LEAD_HOURS = (24, 48, 96, 168, 240, 336)
REPLICATES = 20_000


def losses(path: Path, actuals: pl.LazyFrame, ids: pl.Enum) -> pl.LazyFrame:
    frame = pl.scan_parquet(path)  # a file, or a folder of them
    levels = {name: float(name[1:]) for name in frame.collect_schema() if name.startswith("q")}
    actual = pl.col("actual")
    errors = {level: actual - pl.col(name) for name, level in levels.items()}
    pinball = pl.sum_horizontal(error * level - error.clip(upper_bound=0) for level, error in errors.items())
    lead = (pl.col("time").to_physical() - pl.col("origin").to_physical()) // HALF_HOUR
    return (
        frame.with_columns(period=period_key(ids))
        .join(actuals, on="period")
        .select(
            (pinball * (2 / len(levels))).alias(f"score {path.stem}"),
            errors[0.5].abs().alias(f"mae {path.stem}"),
            actual.is_between(pl.col("q0.05"), pl.col("q0.95")).alias(f"coverage_90 {path.stem}"),
            key=pl.col("period") * 2**12 + lead,
        )
    )


def period_key(ids: pl.Enum) -> pl.Expr:
    series = pl.col("series_id").cast(ids).to_physical().cast(pl.Int64)
    return series * 2**24 + pl.col("time").to_physical() // HALF_HOUR


def main(study: Path, out: Path) -> None:
    power = pl.read_parquet(study / "power.parquet")
    capacities = power.group_by("series_id").agg(capacity=pl.col("power").abs().quantile(0.99, "linear"))
    ids = pl.Enum(capacities["series_id"])
    actuals = power.select(period=period_key(ids), actual=pl.col("power").cast(pl.Float32)).lazy()
    paths = sorted((study / "forecasts").iterdir())
    rows, *others = (losses(path, actuals, ids) for path in paths)
    for other in others:
        rows = rows.join(other, on="key")

    lead = pl.col("key") % 2**12
    origin = ((pl.col("key") // 2**12 % 2**24 - lead) * HALF_HOUR).cast(pl.Datetime("us"))
    band = pl.sum_horizontal(lead > 2 * hours for hours in LEAD_HOURS)
    in_points = pl.col("^(score|mae) .*$")
    totals = (
        rows.group_by(series=pl.col("key") // 2**36, month=origin.dt.truncate("1mo"), band=band)
        .agg(pl.exclude("key").cast(pl.Float64).sum(), rows=pl.len())
        .collect(engine="streaming")
        .with_columns(in_points * 100 / pl.lit(capacities["capacity"]).gather(pl.col("series")))
    )

    figures = pl.col("^(score|mae|coverage_90) .*$")
    out.mkdir(exist_ok=True)
    totals.write_csv(out / "totals.csv")
    totals.select(figures.sum() / pl.col("rows").sum(), pl.col("rows").sum()).write_csv(out / "pooled.csv")
    months = totals.group_by("month").agg(pl.col("^score .*$", "rows").sum()).sort("month")
    sums, counts = months.select("^score .*$").to_numpy(), months["rows"].to_numpy()
    drawn = np.random.default_rng(0).multinomial(
        len(counts), np.full(len(counts), 1 / len(counts)), REPLICATES
    )
    replicates = drawn @ (sums[:, 1:] - sums[:, :1]) / (drawn @ counts)[:, None]
    np.savetxt(out / "intervals.csv", np.quantile(replicates, [0.025, 0.975], axis=0), delimiter=",")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
