"""Imports run one way, and start-up loads only what it needs."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODELS = ["engine.arms", "engine.backtest", "engine.weather.source"]
ABOVE_MODELS = [
    "engine.scoring",
    "engine.contrasts.table",
    "engine.report",
    "engine.jobs",
    "engine.experiments",
]
FORBIDDEN = {
    "kernels": ["cli", "engine", "polars", "pyarrow"],
    "engine": ["cli", "typer", "pandas", "pvlib"],
    "engine/study": MODELS + ABOVE_MODELS,
    "engine/weather": ["engine.arms", *ABOVE_MODELS],
    "engine/arms": ABOVE_MODELS,
    "engine/backtest": ABOVE_MODELS,
    "engine/scoring": [*MODELS, "engine.report", "engine.jobs", "engine.experiments"],
    "engine/contrasts": [*MODELS, "engine.report", "engine.jobs", "engine.experiments"],
    "engine/simulation": MODELS,  # or the models would be tested on their own assumptions
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{home}{alias.name}.".removeprefix("gridbench.") for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder):
    paths, banned = list((ROOT / folder).rglob("*.py")), tuple(f"{name}." for name in FORBIDDEN[folder])
    assert paths
    assert [(path.name, name) for path in paths for name in imported(path) if name.startswith(banned)] == []


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, gridbench.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "numba", "polars", "pydantic", "lightgbm", "scipy"} & set(loaded)
