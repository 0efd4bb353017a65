"""Start-up loads only what it needs. `.importlinter` holds the rules on layers."""

import subprocess
import sys


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, gridbench.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "numba", "polars", "pydantic", "lightgbm", "scipy"} & set(loaded)
