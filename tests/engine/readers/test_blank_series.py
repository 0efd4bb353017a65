import numpy as np
import polars as pl
import pytest

from gridbench.engine.readers.load import load_study

TIMES = [f"2024-01-01T{hour:02}:00Z" for hour in range(24)]
WIDE = pl.DataFrame({"time": TIMES, "a": np.arange(1.0, 25), "b": pl.Series([None] * 24, dtype=pl.Float64)})
WIDE = WIDE.with_columns(c=pl.when(pl.col("a") > 3).then("a"))
LONG = WIDE.unpivot(index="time", variable_name="series_id", value_name="power")


@pytest.mark.parametrize("frame", [WIDE, LONG, LONG.fill_null(np.nan)], ids=["wide", "long", "nan"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_series_with_no_readings_is_named(tmp_path, frame, suffix):
    getattr(frame, f"write_{suffix}")(tmp_path / f"power.{suffix}")
    study = load_study(tmp_path)
    assert (list(study.meters), study.blank_series) == (["a", "c"], ("b",))
    assert any("'b'" in warning and "blank" in warning for warning in study.warnings)
