"""Every benchmark runs in its tiny form, untimed, so that none rots."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BENCHMARKS = sorted(
    path.stem
    for path in (ROOT / "bench").glob("*.py")
    if "from bench.harness import" in (source := path.read_text()) and '__name__ == "__main__"' in source
)


def test_benchmarks_are_found():
    assert "kernels" in BENCHMARKS


@pytest.mark.parametrize("name", BENCHMARKS)
def test_runs_in_its_tiny_form(name):
    if name == "gate" and not (ROOT / ".git").exists():
        pytest.skip("the gate needs a git checkout")
    command = [sys.executable, "-m", f"bench.{name}", "--tiny"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
