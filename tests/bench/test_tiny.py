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
# These start dozens of processes, so by default only one piece of their work is run.
SAMPLES = {
    "arms": "standard arms",
    "nightly": "Nothing changed",
    "pages": "explain",
    "score_files": "Fleet",
    "survey": "Commands",
}
CASES = [(name, SAMPLES.get(name, "")) for name in BENCHMARKS]
CASES += [pytest.param(name, "", marks=pytest.mark.slow) for name in SAMPLES]


def test_benchmarks_are_found():
    assert "kernels" in BENCHMARKS


@pytest.mark.parametrize(("name", "only"), CASES)
def test_runs_in_its_tiny_form(name, only):
    if name == "gate" and not (ROOT / ".git").exists():
        pytest.skip("the gate needs a git checkout")
    command = [sys.executable, "-m", f"bench.{name}", "--tiny", "--only", only]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
