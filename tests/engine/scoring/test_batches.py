"""Series are scored in batches, and no result may depend on the batches or on how the files are laid out."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import InputError, score, study_from_frames
from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.evaluation import tasks
from gridbench.engine.readers.grouping import regrouping, row_groups, scratch
from tests.scored_studies import START

STAMP = pl.Datetime("us", "UTC")
SETTINGS = '[groups]\nsome = ["s1", "s4"]\n[slices]\nlate = "hour > 20 AND capacity > 25"\n'
TABLES = ("scores", "levels", "contrasts", "leave_out", "rows", "freshness")


def ragged_fleet(seed):
    """Series with their own spans, grids and faults. Arms have holes, repeats, strays and a copy."""
    random, power, arms = np.random.default_rng(seed), [], {"a": [], "b": []}
    for number in range(9):
        start = START + int(random.integers(40)) * DAY + 30 * MINUTE * (number == 3)
        days = 200 if number % 4 == 1 else int(random.integers(5, 40))
        values = 10 * (number + 1) + random.normal(size=24 * (days + 6))
        read = (random.random(len(values)) > 0.03) & (np.arange(len(values)) < 24 * (days + 1))
        times = start + np.arange(len(values)) * HOUR
        power.append(pl.DataFrame({"series_id": f"s{number}", "time": times[read], "power": values[read]}))
        for arm, parts in arms.items():
            origin = np.repeat(24 * np.arange(-1, days + 2, 1 + days // 100 * 6), 30)
            period = origin + np.tile(np.arange(30), len(origin) // 30)
            centre = 10 * (number + 1) + random.normal(size=len(period))
            centre = values[period] if (arm, number) == ("b", 2) else centre
            centre[random.random(len(period)) < 0.01] = np.nan
            frame = pl.DataFrame(
                {
                    "series_id": f"s{number}" if (arm, number) != ("a", 6) else "unknown",
                    "origin": start + origin * HOUR - 3000 * DAY * (random.random(len(period)) < 0.002),
                    "time": start + period * HOUR,
                    **{f"q{level}": centre + 4 * level - 2 for level in (0.1, 0.5, 0.9)},
                }
            ).filter(random.random(len(period)) > 0.02)
            parts += [frame, frame.head(3 * (seed % 2))]
    stamps = pl.col("^(origin|time)$").cast(STAMP)
    frames = {
        arm: pl.concat(parts).with_columns(stamps).sort("series_id", "origin") for arm, parts in arms.items()
    }
    return pl.concat(power).with_columns(stamps), frames


def write(folder, power, arms, layout):
    (folder / "forecasts").mkdir(parents=True)
    (folder / "gridbench.toml").write_text(SETTINGS)
    power.write_parquet(folder / "power.parquet")
    for arm, frame in arms.items():
        if layout == "by origin":
            (folder / "forecasts" / arm).mkdir()
            for (number,), part in frame.group_by(pl.col("origin").dt.day() % 5):
                part.write_parquet(folder / "forecasts" / arm / f"{number}.parquet")
        else:
            frame = frame.sample(fraction=1, shuffle=True, seed=0) if layout == "shuffled" else frame
            frame.write_parquet(folder / "forecasts" / f"{arm}.parquet", row_group_size=1000)
    return folder


@pytest.mark.parametrize("seed", range(2))
def test_results_depend_on_neither_the_batches_nor_the_layout(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
    monkeypatch.setattr(row_groups, "BATCH", 300)
    monkeypatch.setattr(scratch, "MEMORY", 100_000)
    found = []
    for layout, size in [("sorted", 1), ("sorted", 9), ("shuffled", 4), ("by origin", 5)]:
        monkeypatch.setattr(tasks, "_BATCH_SERIES", size)
        study = write(tmp_path / f"{layout} {size}", *ragged_fleet(seed), layout)
        found.append(score(study, slices="season,christmas", jobs=1 + size % 2))
    alone, *others = found
    assert alone.totals.copies.sum() == 1 and alone.totals.omitted.all()
    for results in others:
        for table in TABLES:
            assert_frame_equal(getattr(results, table), getattr(alone, table), check_exact=True)
        assert (results.warnings, results.totals.row_set) == (alone.warnings, alone.totals.row_set)
        np.testing.assert_array_equal(results.totals.weekly, alone.totals.weekly)
        for fan, expected in zip(results.fans, alone.fans, strict=True):
            np.testing.assert_array_equal(fan.quantiles["a"], expected.quantiles["a"])


def test_a_mistake_names_its_own_series():
    power, arms = ragged_fleet(0)
    late = pl.col("time") + pl.duration(minutes=10 * (pl.col("series_id") == "s5").cast(int))
    with pytest.raises(InputError, match="series 's5' is forecast for"):
        score(power, forecasts={"a": arms["a"].with_columns(late)})
    clash = arms["a"].filter(series_id="s7").drop_nans().tail(1).with_columns(pl.col("q0.5") + 1)
    with pytest.raises(InputError, match=r"q0\.5 of series 's7'.* appears twice"):
        score(power, forecasts={"a": pl.concat([arms["a"], clash])})


@pytest.mark.parametrize("layout", ["sorted", "by origin"])
def test_a_cluster_gives_the_same_bytes(layout, tmp_path, monkeypatch, cluster):
    monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
    monkeypatch.setattr(scratch, "MEMORY", 100_000)
    monkeypatch.setattr(tasks, "_BATCH_SERIES", 4)
    study = write(tmp_path / "study", *ragged_fleet(0), layout)
    remote = score(study, scheduler=cluster.scheduler_address)
    assert cluster.scheduler.task_prefixes["series"].all_durations
    assert remote.scores.write_csv() == score(study).scores.write_csv()


def test_short_periods_are_averaged_within_each_series():
    times = START + np.arange(200) * HOUR
    power = pl.DataFrame({"time": times, "power": 5 + np.arange(200) % 7}).join(
        pl.DataFrame({"series_id": ["a", "b", "c"]}), how="cross"
    )
    rows = [
        (series_id, times[100], times[100] + start, times[100] + start + span, value + start // span % 2)
        for series_id, span, value in [("a", HOUR // 2, 10.0), ("b", HOUR, 20.0), ("c", HOUR // 2, 30.0)]
        for start in range(0, 4 * HOUR, span)
    ]
    given = pl.DataFrame(rows, ["series_id", "origin", "period_start", "period_end", "q0.5"], orient="row")
    study = study_from_frames(
        power.with_columns(pl.col("time").cast(STAMP)),
        forecasts={"m": given.with_columns(pl.col("^(origin|period_.*)$").cast(STAMP))},
    )
    forecast, _ = study.forecasts["m"].read_batch([study.series(key) for key in "abc"], [0.5])
    assert forecast.quantiles[0].tolist() == [*[10.5] * 4, 20, 21, 20, 21, *[30.5] * 4]


def test_recalled_totals_are_those_that_were_stored(tmp_path):
    study = write(tmp_path / "study", *ragged_fleet(0), "sorted")
    first, again = (score(study, store=tmp_path / "store") for _ in range(2))
    assert again.run["reused"]["results"] == 1
    assert again.totals.sums.tobytes() == first.totals.sums.tobytes()
    for scheme, blocks in first.totals.blocks.items():
        assert again.totals.blocks[scheme].counts.tobytes() == blocks.counts.tobytes()
