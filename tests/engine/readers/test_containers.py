"""Each kind of file or folder is opened by its own rules."""

import json
from datetime import UTC, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from gridbench.engine import InputError, load_study
from gridbench.engine.core.clock import show
from gridbench.engine.readers.grouping import regrouping
from gridbench.engine.readers.load import input_files
from gridbench.engine.readers.values.headers import split_unit

T0 = datetime(2024, 5, 1, tzinfo=UTC)
TIMES = [T0 + timedelta(minutes=30 * n) for n in (1, 2, 3)]
POWER = pl.DataFrame({"series_id": "a", "time": TIMES, "power": [1.0, 2.0, 3.0]})
ARM = POWER.rename({"power": "value"}).with_columns(origin=T0)


def load(folder, settings=""):
    (folder / "gridbench.toml").write_text(settings)
    return load_study(folder)


def readings(study, name):
    found = study.readings[name]
    return show(found.grid.time(found.start)), list(found.power)


def quantiles(study, arm="m"):
    table = study.forecasts[arm]
    return table.read(study.series("a"), table.levels).quantiles.tolist()


def write(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_csv(path) if path.suffix == ".csv" else frame.write_parquet(path)


@pytest.mark.parametrize(
    ("fold", "pattern"),
    [
        ("x y", "FOLDER"),
        (7, "FOLDER/*.parquet"),
        (True, "table/**/*.parquet"),
        (T0, "FOLDER"),
        (T0.date(), "table/*"),
        (7, "table/**"),
    ],
)
def test_a_path_inside_a_delta_table_follows_its_log(tmp_path, fold, pattern):
    rows, options = POWER.with_columns(fold=pl.lit(fold)), {"partition_by": ["fold"]}
    rows.with_columns(power=99.0).write_delta(tmp_path / "table", delta_write_options=options)
    (folder,) = (tmp_path / "table").glob("fold=*")
    if "FOLDER" in pattern:
        rows = pl.concat([rows, rows.with_columns(power=50.0, fold=pl.lit(None, rows["fold"].dtype))])
    rows.write_delta(tmp_path / "table", mode="overwrite", delta_write_options=options)
    study = load(tmp_path, f"[data.power]\npath = '{pattern.replace('FOLDER', 'table/' + folder.name)}'")
    assert readings(study, "a")[1] == [1, 2, 3]
    assert {path.parent.name for path in input_files(tmp_path)[1:]} == {"_delta_log"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partitions_are_columns(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
    write(POWER.drop("series_id"), tmp_path / f"power/series_id=a/year=2024/0.{suffix}")
    for fold, level, scale in [("cv", 0.1, 1), ("cv", 0.9, 2), ("live", 0.1, 50)]:
        rows = ARM.select("time", "origin", pl.col("value") * scale)
        write(rows, tmp_path / f"forecasts/m/feeder=a/fold={fold}/level={level}/0.{suffix}")
    write(ARM.drop("origin"), tmp_path / f"forecasts/n/origin=2024-05-01T00%3A00Z/0.{suffix}")
    study = load(tmp_path, '[data.forecasts.m]\ncolumns.series_id = "feeder"\nwhere.fold = "cv"')
    assert quantiles(study) == [[1, 2, 3], [2, 4, 6]] and quantiles(study, "n") == [[1, 2, 3]]
    assert not study.warnings


def test_a_partition_is_not_a_series_of_a_wide_export(tmp_path):
    write(POWER.select("time", a="power", b="power"), tmp_path / "power/year=2024/0.csv")
    assert list(load(tmp_path).readings) == ["a", "b"]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "ndjson"])
def test_a_record_a_line(tmp_path, suffix):
    lines = [json.dumps(row, default=str) for row in POWER.to_dicts()]
    (tmp_path / f"power.{suffix}").write_text("\r\n".join(lines) + "\r\n\r\n")
    assert readings(load(tmp_path), "a") == ("2024-05-01 00:30Z", [1, 2, 3])


def test_text_that_is_named_like_a_workbook(tmp_path):
    POWER.write_csv(tmp_path / "power.xls", separator="\t")
    assert readings(load(tmp_path), "a")[1] == [1, 2, 3]
    (tmp_path / "power.xls").write_text("<html><table></table></html>")
    with pytest.raises(InputError, match="is HTML"):
        load(tmp_path)


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("style", ["hh:mm", "[h]:mm"])
@pytest.mark.parametrize("across", [False, True])
def test_time_cells_are_times(tmp_path, from_1904, style, across):
    with xlsxwriter.Workbook(tmp_path / "power.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        day, clock = (book.add_format({"num_format": form}) for form in ("yyyy-mm-dd", style))
        sheet.write_row(0, 0, ["Date"] if across else ["Date", "Time", "Power"])
        for n in range(1, 49):
            sheet.write(1 if across else n, 0, datetime.combine(T0, time()), day)
            sheet.write(*((0, n) if across else (n, 1)), n / 48, clock)
            sheet.write(*((1, n) if across else (n, 2)), n)
    study = load(tmp_path, '[data]\ntimezone = "UTC"')
    assert readings(study, "power") == ("2024-05-01 00:30Z", list(range(1, 49)))


def test_a_flag_does_not_make_its_row_the_header(tmp_path):
    (tmp_path / "power.csv").write_text("When,Use,Checked\n2024-05-01T00:30Z,1,N\n2024-05-01T01:00Z,2,Y\n")
    study = load(tmp_path, '[data.power]\ncolumns = { time = "When", power = "Use" }')
    assert readings(study, "power")[1] == [1, 2]
    (tmp_path / "power.csv").write_text("When,Use,Kind\n2024-05-01T00:30Z,1,load\n")
    with pytest.raises(InputError, match="its columns are When, Use, Kind"):
        load(tmp_path)


def test_a_point_that_may_group_thousands_is_refused(tmp_path):
    settings = '[data]\ntimezone = "UTC"\n'
    (tmp_path / "power.csv").write_text("time;power\n21.05.2024 00:30;12.000\n21.05.2024 01:00;12.677\n")
    with pytest.raises(InputError, match="set decimal"):
        load(tmp_path, settings)
    assert readings(load(tmp_path, settings + 'decimal = ","'), "power")[1] == [12000, 12677]
    (tmp_path / "power.csv").write_text("time;power\n21.05.2024 00:30;12.000\n21.05.2024 01:00;0.677\n")
    np.testing.assert_allclose(readings(load(tmp_path, settings), "power")[1], [12, 0.677])


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("Load (kW) avg", "kW"),
        ("Netzlast [MWh] Originalauflösungen", "MWh"),
        ("load_kw_mean", "kW"),
        ("Import (kWh, estimated)", "kWh"),
        ("Power [W] (phase 1)", "W"),
        ("kVA total", "kVA"),
        ("Bristol (W) primary", None),
        ("Farm 500 kW export", None),
        ("Price (EUR/MWh) mean", None),
        ("Norfolk VA east", None),
        ("kwinana", None),
    ],
)
def test_a_unit_anywhere_in_a_header(header, unit):
    assert split_unit(header)[1] == unit


def test_a_unit_in_the_middle_of_a_header_scales_the_readings(tmp_path):
    write(
        POWER.select("time", (pl.col("power") * 1000).alias("Load (kW) avg"), "series_id"),
        tmp_path / "power.csv",
    )
    assert readings(load(tmp_path), "a")[1] == [1, 2, 3]


def test_a_column_with_no_header_is_named_unless_it_is_empty(tmp_path):
    (tmp_path / "power.csv").write_text(",time,power,,\n0,2024-05-01T00:30Z,1,7,\n1,2024-05-01T01:00Z,2,8,\n")
    assert ["did not read '#4';" in warning for warning in load(tmp_path).warnings] == [True]
    assert not load(tmp_path, '[data.power]\nignore = "#4"').warnings
