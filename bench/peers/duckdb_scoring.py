"""Scoring files of forecasts as a careful DuckDB user would: `python duckdb_scoring.py STUDY OUT THREADS`.

It does the work of `polars_scoring.py` in one query, with the same packed keys, in any order of rows.
"""

import sys
from pathlib import Path

import duckdb
import numpy as np

HALF_HOUR = 1_800_000_000
LEAD_HOURS = (24, 48, 96, 168, 240, 336)
REPLICATES = 20_000
METRICS = ("score", "mae", "coverage_90")


def losses(database: duckdb.DuckDBPyConnection, arm: int, path: Path) -> str:
    database.read_parquet(str(path / "*.parquet" if path.is_dir() else path)).create_view(f"file_{arm}")
    levels = {name: float(name[1:]) for name in database.table(f"file_{arm}").columns if name.startswith("q")}
    # The loss is (level − ½) × error + ½ |error|. Written with `least`, it takes twice as long.
    tilted = " + ".join(f'(actual - "{name}") * ({level - 0.5})::FLOAT' for name, level in levels.items())
    sizes = " + ".join(f'abs(actual - "{name}")' for name in levels)
    pinball = f"{tilted} + ({sizes}) * 0.5::FLOAT"
    return f"""(
        SELECT period * 4096 + (epoch_us(time) - epoch_us(origin)) // {HALF_HOUR} AS key,
            ({pinball}) * {2 / len(levels)}::FLOAT AS score_{arm},
            abs(actual - "q0.5") AS mae_{arm},
            (actual BETWEEN "q0.05" AND "q0.95")::TINYINT AS coverage_90_{arm}
        FROM file_{arm} JOIN capacities USING (series_id)
        JOIN actuals ON period = series * 16777216 + epoch_us(time) // {HALF_HOUR}
    ) AS arm_{arm}"""


def main(study: Path, out: Path, threads: int) -> None:
    database = duckdb.connect(config={"threads": threads, "preserve_insertion_order": False})
    database.read_parquet(str(study / "power.parquet")).create_view("power")
    database.execute(f"""
        CREATE TABLE capacities AS
        SELECT series_id, row_number() OVER () AS series, quantile_cont(abs(power), 0.99) AS capacity
        FROM power GROUP BY series_id;
        CREATE TABLE actuals AS
        SELECT series * 16777216 + epoch_us(time) // {HALF_HOUR} AS period, power::FLOAT AS actual
        FROM power JOIN capacities USING (series_id)""")
    first, *others = (losses(database, *each) for each in enumerate(sorted((study / "forecasts").iterdir())))
    arms = range(len(others) + 1)
    names = [f"{metric}_{arm}" for arm in arms for metric in METRICS]
    in_points = (name if name.startswith("coverage") else f"{name} * 100 / capacity" for name in names)
    database.execute(f"""
        CREATE TABLE totals AS
        SELECT series, date_trunc('month', make_timestamp(day * 48 * {HALF_HOUR})) AS month, band, rows,
            {", ".join(f"{value} AS {name}" for value, name in zip(in_points, names, strict=True))}
        FROM (
            SELECT key >> 36 AS series, ((key >> 12 & 16777215) - (key & 4095)) // 48 AS day,
                {" + ".join(f"((key & 4095) > {2 * hours})::TINYINT" for hours in LEAD_HOURS)} AS band,
                count(*) AS rows, {", ".join(f"sum({name}) AS {name}" for name in names)}
            FROM {first} {" ".join(f"JOIN {other} USING (key)" for other in others)}
            GROUP BY ALL
        ) JOIN capacities USING (series)""")

    out.mkdir(exist_ok=True)
    sums = ", ".join(f"sum({name}) AS {name}" for name in (*names, "rows"))
    database.sql(f"SELECT series, month, band, {sums} FROM totals GROUP BY ALL").write_csv(
        str(out / "totals.csv")
    )
    means = ", ".join(f"sum({name}) / sum(rows) AS {name}" for name in names)
    database.sql(f"SELECT {means}, sum(rows) AS rows FROM totals").write_csv(str(out / "pooled.csv"))
    scores = ", ".join(f"sum(score_{arm})" for arm in arms)
    months = database.sql(f"SELECT sum(rows), {scores} FROM totals GROUP BY month ORDER BY month").fetchall()
    counts, totals = np.hsplit(np.array(months, float), [1])
    drawn = np.random.default_rng(0).multinomial(
        len(counts), np.full(len(counts), 1 / len(counts)), REPLICATES
    )
    replicates = drawn @ (totals[:, 1:] - totals[:, :1]) / (drawn @ counts)
    np.savetxt(out / "intervals.csv", np.quantile(replicates, [0.025, 0.975], axis=0), delimiter=",")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
