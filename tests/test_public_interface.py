"""Every public name can be found, read about and type-checked."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gridbench import engine, kernels

ROOT = Path(__file__).parents[1]
NAMES = [(package, name) for package in (engine, kernels) for name in package.__all__]


def test_dir_shows_the_interface_and_loads_none_of_it():
    code = "import sys, gridbench.engine as e, gridbench.kernels as k; print(*dir(e), *dir(k), *sys.modules)"
    found = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"score", "Study", "Results", "fair_crps", *(name for _, name in NAMES)} <= found
    assert not {"numpy", "polars", "numba"} & found


@pytest.mark.parametrize(("package", "name"), NAMES, ids=[name for _, name in NAMES])
def test_each_name_has_a_docstring_of_its_own(package, name):
    text = inspect.cleandoc(getattr(package, name).__doc__ or "")
    assert len(text.split()) >= 7 and not text.startswith(f"{name}(")  # as a dataclass writes for itself


def test_mypy_knows_each_names_type(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "gridbench").mkdir()
    (tmp_path / "gridbench/__init__.py").touch()
    for package in ("engine", "kernels"):
        (tmp_path / "gridbench" / package).symlink_to(ROOT / package)
    lines = [f"from {package.__name__} import {name}; reveal_type({name})" for package, name in NAMES]
    (tmp_path / "use.py").write_text("\n".join(lines))
    options = ["--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "use.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert done.stdout.count('Revealed type is "def (') == len(NAMES), done.stdout


def test_importing_and_scoring_set_no_environment_variable():
    code = """
import os
import polars, threadpoolctl  # Each sets a variable of its own.
before = dict(os.environ)
from gridbench.engine import *
score(simulate_study(series=1, years=0.3).study, "manual_heuristic", jobs=2)
assert dict(os.environ) == before, set(os.environ.items()) - set(before.items())
"""
    clean = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("POLARS", "OPENBLAS", "MKL"))
    }
    subprocess.run([sys.executable, "-c", code], env=clean, check=True)
