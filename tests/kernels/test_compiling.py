import re
import shutil
import subprocess
import sys
from pathlib import Path

from gridbench.kernels import compiling

KERNELS = Path(compiling.__file__).parent
PROBE = """
import logging
from gridbench.kernels.compiling import kernel
from gridbench.kernels.lanes import LANES

logging.basicConfig(level=logging.INFO, format="%(message)s")

@kernel
def lanes():
    return LANES
"""


def test_a_kernel_is_compiled_once_and_again_when_a_shared_file_changes(tmp_path):
    copy = tmp_path / "gridbench/kernels"
    shutil.copytree(KERNELS, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy.parent / "__init__.py").touch()
    (copy / "probe.py").write_text(PROBE)

    def run():
        code = "from gridbench.kernels.probe import lanes; print(lanes())"
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
        return int(done.stdout), b"compiling kernels" in done.stderr

    assert [run(), run()] == [(16, True), (16, False)]
    with (copy / "lanes.py").open("a") as source:
        source.write("LANES = 8\n")
    assert run() == (8, True)


def test_kernels_take_compiled_code_only_from_the_shared_files():
    sources = "".join(path.read_text("utf-8") for path in KERNELS.rglob("*.py"))
    imported = {f"{name}.py" for name in re.findall(r"from gridbench\.kernels\.([\w.]+) import", sources)}
    assert imported - {"arguments.py", "threads.py"} == set(compiling.SHARED_FILES)
