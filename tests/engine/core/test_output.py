import json
import os
import random
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine import InputError
from gridbench.engine.core.manifest import MANIFEST
from gridbench.engine.core.output import Output, file_name


def write_files(folder, files):
    Output(folder, "results", ["a.txt", "b.txt", *files]).write(files)


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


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
    assert texts(tmp_path) == {"a.txt": "old", "b.txt": "old"}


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
    assert sorted(path.name for path in tmp_path.iterdir()) == [MANIFEST, ".writing-running", "a.txt"]


@pytest.mark.parametrize("renames", range(6))
def test_a_run_stopped_between_renames_is_marked_and_the_next_one_recovers(tmp_path, monkeypatch, renames):
    names = ["a.txt", "run.json", "z.txt"]
    write_files(tmp_path, dict.fromkeys([*names, "b.txt"], "old"))
    rename, allowed = Path.replace, iter(range(renames))

    def until_stopped(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", until_stopped)
        write_files(tmp_path, dict.fromkeys(names, "new"))
    left = texts(tmp_path)
    if not left.pop("INCOMPLETE-results.txt", None):
        assert left == dict.fromkeys([*names, "b.txt"], "old")
    assert "run.json" not in left or len(set(left.values())) == 1
    write_files(tmp_path, dict.fromkeys(names, "next"))
    assert texts(tmp_path) == dict.fromkeys(names, "next")


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_runs_and_edits_loses_a_users_text(tmp_path, seed):
    chance, theirs = random.Random(seed), {}
    for step in range(30):
        name, action = chance.choice(["a.txt", "b.txt"]), chance.random()
        if action < 0.15:
            theirs[name] = f"edit {step}"
            (tmp_path / name).write_text(theirs[name])
        elif action < 0.5:
            theirs.pop(name, None)
            (tmp_path / name).unlink(missing_ok=True)
        elif theirs:
            with pytest.raises(InputError, match="would be lost"):
                write_files(tmp_path, {name: f"run {step}"})
        else:
            write_files(tmp_path, {name: f"run {step}"})
            assert texts(tmp_path) == {name: f"run {step}"}
        assert theirs.items() <= texts(tmp_path).items()


def test_an_edit_made_during_the_work_is_kept(tmp_path):
    write_files(tmp_path, {"a.txt": "old"})
    output = Output(tmp_path, "results", ["a.txt"]).check()
    (tmp_path / "a.txt").write_text("mine")
    with pytest.raises(InputError, match="edited"):
        output.write({"a.txt": "new"})
    assert texts(tmp_path) == {"a.txt": "mine"}


def test_a_newer_manifest_is_refused(tmp_path):
    (tmp_path / MANIFEST).write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer gridbench"):
        write_files(tmp_path, {"a.txt": ""})


@given(st.text("./\\%2Eaé:\0", min_size=1), st.text("./\\%2Eaé:\0", min_size=1))
def test_file_names_are_harmless_and_distinct(one, other):
    assert not set(file_name(one)) & set("/\\:\0")
    assert not file_name(one).startswith(".")
    assert (file_name(one) == file_name(other)) == (one == other)
