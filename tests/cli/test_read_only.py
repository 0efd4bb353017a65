"""Nothing but `--out` need be writable, and cold starts do not trip each other."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
# Root ignores permissions until it gives that power up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.name == "posix" and os.geteuid() == 0 else []
NAMES = ["<script>", "=1+1"]
MAIN = "import sys, gridbench.cli.main as m; assert m.__file__.startswith(sys.argv.pop(1)); m.main()"


def study_in(folder):
    (folder / "forecasts").mkdir(parents=True)
    rows = [f"{name},2024-01-01T0{hour}:00Z" for name in NAMES for hour in (1, 2, 3)]
    (folder / "power.csv").write_text("series_id,time,power\n" + "".join(f"{row},2\n" for row in rows))
    (folder / "forecasts/m.csv").write_text(
        "series_id,time,origin,q0.5\n" + "".join(f"{row},2024-01-01T00:00Z,1\n" for row in rows)
    )


def test_two_cold_starts_at_once(tmp_path):
    if UNPRIVILEGED and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    locked = tmp_path / "locked"
    for package in ("cli", "engine", "kernels"):
        shutil.copytree(
            ROOT / package, locked / "gridbench" / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    (locked / "gridbench/__init__.py").touch()  # so that this copy is found before the installed one
    study_in(locked / "study")
    home = locked / "home"
    home.mkdir()
    before = sorted(locked.rglob("*"))
    for path in (locked, *before):
        path.chmod(0o555)
    hidden = ("NUMBA_", "XDG_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    command = [*UNPRIVILEGED, sys.executable, "-c", MAIN, locked, "score", locked / "study", "--out"]
    runs = [
        subprocess.Popen(
            [*command, tmp_path / out],
            cwd=locked,
            env=environment | {"HOME": str(home)},
            stderr=subprocess.PIPE,
        )
        for out in "ab"
    ]
    errors = [run.communicate()[1].decode() for run in runs]
    for path in (locked, *before):
        path.chmod(0o755)
    assert [run.returncode for run in runs] == [0, 0], errors
    assert sorted(locked.rglob("*")) == before
    assert (tmp_path / "a/scores.csv").read_bytes() == (tmp_path / "b/scores.csv").read_bytes()
    scores = pl.read_csv(tmp_path / "a/scores.csv").filter(slice="all")
    assert set(scores["series_id"]) == {"all", "<script>", "'=1+1"} and set(scores["mae"]) == {50}
