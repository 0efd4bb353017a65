"""A temporary copy of one git revision, and the means to run it with this environment's libraries."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.harness import Finished, run_process

PACKAGES = ("cli", "engine", "kernels")
COMMANDS = "commands"  # where to plant a slowdown, if not in a kernel

# Uses nothing but the kernels' public names, so that it measures any revision alike.
_PROBE = """
import json, pathlib, pickle, sys, time
from gridbench import kernels

home, folder, calls, *names = sys.argv[1:]
assert kernels.__file__.startswith(home), f"imported {kernels.__file__}, not the copy in {home}"
best = {}
for name in names:
    run, arguments = getattr(kernels, name), pickle.loads(pathlib.Path(folder, name).read_bytes())
    for _ in range(int(calls)):
        began = time.perf_counter()
        run(*arguments, threads=1)
        best[name] = min(time.perf_counter() - began, best.get(name, 1e9))
print(json.dumps(best))
"""
_DAWDLE = """
import atexit, time

def _dawdle(began):
    until = began + (time.perf_counter() - began) * {factor}
    while time.perf_counter() < until:
        pass
"""
_SLOW_COMMANDS = "atexit.register(_dawdle, time.perf_counter())\n"
_SLOW_KERNEL = """
def {name}(*arguments, **options):
    run = __getattr__("{name}")
    began = time.perf_counter()
    result = run(*arguments, **options)
    _dawdle(began)
    return result
"""


class Revision:
    def __init__(self, repository: Path, name: str, folder: Path) -> None:
        """Raises `CalledProcessError` if git does not know `name`. The work tree is never touched."""

        def git(*arguments: str) -> bytes:
            return subprocess.run(
                ["git", "-C", repository, *arguments], check=True, capture_output=True
            ).stdout

        self.commit = git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
        self.folder, self._package = folder, folder / "gridbench"
        self._package.mkdir(parents=True)
        subprocess.run(
            ["tar", "-xC", self._package], input=git("archive", self.commit, *PACKAGES), check=True
        )
        # As a regular package, the copy cannot borrow a missing module from the installed gridbench.
        (self._package / "__init__.py").touch()

    def plant(self, where: str, size: float) -> None:
        """Edit the copy, so that one kernel or every command takes longer by the share `size`."""
        package, code = ("cli", _SLOW_COMMANDS) if where == COMMANDS else ("kernels", _SLOW_KERNEL)
        with (self._package / package / "__init__.py").open("a") as source:
            source.write((_DAWDLE + code).format(factor=1 + size, name=where))

    def run(self, code: str, arguments: Sequence[str | Path], threads: int) -> Finished:
        # The copy keeps its own bytecode and compiled kernels, as an installation does.
        environment = {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": ""}
        return run_process([sys.executable, "-Pc", code, *arguments], threads, environment)

    def time_kernels(self, names: Sequence[str], arguments: Path, calls: int) -> dict[str, float]:
        """Each one's best time in a fresh process; `arguments` holds a pickle named after each."""
        return json.loads(self.run(_PROBE, [self.folder, arguments, str(calls), *names], 1).stdout)
