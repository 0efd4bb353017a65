import json
import os
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine import InputError
from gridbench.engine.core.output import file_name, write_files


def test_cells_stay_text_and_keep_their_precision(tmp_path):
    table = pl.DataFrame(
        {
            "id": ["=1+1", "@SUM(A1)", "-5", "a-b"],
            "value": [0.1 + 0.2, float("nan"), -1.0, None],
            "time": [datetime(2024, 7, 1, 9, tzinfo=UTC)] * 4,
        }
    )
    write_files(tmp_path, {"t.csv": table, "r.json": {"value": float("nan")}})
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines[1] == "'=1+1,0.30000000000000004,2024-07-01T09:00:00+00:00"
    assert [text.rsplit(",", 1)[0] for text in lines[2:]] == ["'@SUM(A1),", "-5,-1.0", "a-b,"]
    assert json.loads((tmp_path / "r.json").read_text()) == {"value": None}


def test_a_full_disk_leaves_the_earlier_set_whole(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.txt": "old", "b.txt": "old"})
    room = iter([True, False])

    def sync(_):
        if not next(room):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        write_files(tmp_path, {"a.txt": "new", "b.txt": "new"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old", "b.txt": "old"}


def test_what_is_in_the_way_is_named_before_anything_is_replaced(tmp_path):
    write_files(tmp_path, {"a.txt": "old"})
    (tmp_path / "b.txt").mkdir()
    with pytest.raises(InputError, match="a folder is in the way"):
        write_files(tmp_path, {"a.txt": "new", "b.txt": "new"})
    with pytest.raises(InputError, match="choose --out"):
        write_files(tmp_path / "a.txt", {"c.txt": "new"})
    assert (tmp_path / "a.txt").read_text() == "old"


def test_only_long_abandoned_staging_is_swept(tmp_path):
    for name in (".writing-killed", ".writing-running"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / ".writing-killed", (0, 0))
    write_files(tmp_path, {"a.txt": ""})
    assert sorted(path.name for path in tmp_path.iterdir()) == [".writing-running", "a.txt"]


@given(st.text("./\\%2Eaé:\0", min_size=1), st.text("./\\%2Eaé:\0", min_size=1))
def test_file_names_are_harmless_and_distinct(one, other):
    assert not set(file_name(one)) & set("/\\:\0")
    assert not file_name(one).startswith(".")
    assert (file_name(one) == file_name(other)) == (one == other)
