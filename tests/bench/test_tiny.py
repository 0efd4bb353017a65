"""Every benchmark runs in its tiny form, untimed, so that none rots. The slow ones need `-m slow`."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BENCHMARKS = sorted(
    path.stem
    for path in (ROOT / "bench").glob("*.py")
    if "from bench.harness import" in (source := path.read_text()) and '__name__ == "__main__"' in source
)
# These spend their time starting processes and compiling peers.
SLOW = {
    "arms",
    "gate",
    "kernels",
    "models",
    "network",
    "network_arms",
    "nightly",
    "openstef",
    "pages",
    "pooling",
    "score_files",
    "survey",
}


@pytest.mark.parametrize("name", sorted(SLOW))
def test_a_slow_benchmark_is_found_and_imports(name):
    assert name in BENCHMARKS and callable(import_module(f"bench.{name}").main)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in BENCHMARKS]
)
def test_runs_in_its_tiny_form(name):
    if name == "gate" and not (ROOT / ".git").exists():
        pytest.skip("the gate needs a git checkout")
    command = [sys.executable, "-m", f"bench.{name}", "--tiny"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
