"""What every benchmark shares: options, interleaved timing, the agreement check and the report.

def main(arguments=None):
    bench = Bench.from_arguments(__doc__, arguments)
    data = make_data(100 if bench.tiny else 1_000_000)
    bench.compare("sum", [Contender("gridbench", lambda: ours(data)), Contender("NumPy", data.sum)])
    bench.finish()
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

from gridbench.kernels.threads import core_count

FORMAT_VERSION = 1
# Without -P, the checkout's `kernels` folder would stand in for a library of that name.
GRIDBENCH = (sys.executable, "-P", "-c", "from gridbench.cli.main import main; main()")
_THREAD_VARIABLES = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")

# A child's peak memory starts from its parent's, so commands are started by a fresh, small interpreter.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as record:
    print(time.perf_counter() - began, usage.ru_maxrss, file=record)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Finished:
    """A whole process, from start-up to exit."""

    seconds: float
    peak_bytes: int  # resident
    stdout: str


@dataclass(frozen=True)
class Contender:
    """One way to do the work. Only `run` is timed; if it returns `Finished`, that is its time and memory."""

    name: str
    run: Callable[[], Any]
    threads: int = 1  # BLAS and OpenMP are held to this; the contender must see to the rest
    answer: Callable[[Any], Any] | None = lambda result: result  # of `run`'s result; None if not comparable
    prepare: Callable[[], object] = lambda: None  # before every run
    target: float | None = None  # how many times faster than this one the first contender should be
    share: float = 1.0  # of the work that it does, where all would take too long; its time is scaled up


@dataclass
class Timing:
    name: str
    threads: int
    target: float | None
    share: float
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Comparison:
    work: str
    items: int | None
    unit: str
    timings: list[Timing]
    notes: dict[str, Any] = field(default_factory=dict)  # further figures for the report


def run_process(
    command: Sequence[str | Path], threads: int | None = None, environment: Mapping[str, str] | None = None
) -> Finished:
    """Run to a successful end, with the libraries' thread pools held to `threads`."""
    limits = dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
    with tempfile.NamedTemporaryFile("r") as record:
        done = subprocess.run(
            [sys.executable, "-ISc", _LAUNCHER, record.name, *command],
            env={**os.environ, **limits, **(environment or {})},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
        seconds, peak = record.read().split()
    return Finished(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), done.stdout)


def close_to(rtol: float = 1e-6, atol: float = 0.0) -> Callable[[Any, Any], None]:
    """An agreement check for arrays or numbers."""
    return lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol, atol)


def hardware() -> str:
    details = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in details)}
    flags = facts.get("flags", "").split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else platform.machine()
    model = facts.get("model name") or platform.processor()
    return (
        f"{model}, {core_count()} cores, {vectors}, {platform.system()}, Python {platform.python_version()}"
    )


def option_parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every benchmark. Add your own, then `Bench(parser.parse_args(arguments))`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="only check that it runs and that answers agree")
    parser.add_argument("--repeats", type=positive, help="timed runs of each contender")
    parser.add_argument("--threads", type=positive, default=core_count(), help="default: every core")
    parser.add_argument("--only", default="", metavar="TEXT", help="only work whose name holds this text")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing here")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.tiny: bool = options.tiny
        self.threads: int = options.threads
        self.comparisons: list[Comparison] = []

    @classmethod
    def from_arguments(cls, description: str | None, arguments: Sequence[str] | None = None) -> "Bench":
        return cls(option_parser(description).parse_args(arguments))

    def wants(self, work: str) -> bool:
        """Ask before making costly data."""
        return self.options.only.lower() in work.lower()

    def compare(
        self,
        work: str,
        contenders: Sequence[Contender],
        agree: Callable[[Any, Any], None] | None = None,
        items: int | None = None,
        unit: str = "row",
        repeats: int = 7,
        warm_up: bool = True,
    ) -> Comparison:
        """Time the contenders in turn, so that a change in the machine's speed falls on all alike.

        The first is gridbench. `agree(its answer, another's)` must raise if they differ. The first round
        compiles and fills caches, so it is not timed, unless `warm_up` is off.
        """
        timings = [Timing(each.name, each.threads, each.target, each.share) for each in contenders]
        warm_ups = int(warm_up and not self.tiny)
        print(f"Running {work}", file=sys.stderr)
        for turn in range(warm_ups + (1 if self.tiny else self.options.repeats or repeats)):
            answers = []
            for contender, timing in list(zip(contenders, timings, strict=True))[:: -1 if turn % 2 else 1]:
                result, seconds = _time(contender)
                if turn == 0 and contender.answer:
                    answers.append((contender.name, contender.answer(result)))
                if turn >= warm_ups:
                    timing.seconds.append(seconds / contender.share)
                    if isinstance(result, Finished):
                        timing.peak_bytes = max(timing.peak_bytes or 0, result.peak_bytes)
            for name, answer in answers[1:]:
                try:
                    (agree or close_to())(answers[0][1], answer)
                except AssertionError as error:
                    raise AssertionError(f"{work}: {name} disagrees with {answers[0][0]}: {error}") from error
        self.comparisons.append(Comparison(work, items, unit, timings))
        return self.comparisons[-1]

    def finish(self) -> None:
        """Print the report, and write it as JSON if asked."""
        if not self.comparisons:
            sys.exit(f"No work has {self.options.only!r} in its name.")
        console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 140)
        console.print(hardware())
        for comparison in self.comparisons:
            console.print(f"\n{comparison.work}", style="bold")
            console.print("Ran; tiny runs are not timed." if self.tiny else _table(comparison))
            for name, value in comparison.notes.items():
                console.print(f"{name}: {value}")
        if self.options.json:
            head = {"version": FORMAT_VERSION, "hardware": hardware(), "tiny": self.tiny}
            comparisons = [asdict(comparison) for comparison in self.comparisons]
            self.options.json.write_text(json.dumps(head | {"comparisons": comparisons}, indent=1))


def _time(contender: Contender) -> tuple[Any, float]:
    contender.prepare()
    with threadpool_limits(contender.threads):
        began = time.perf_counter()
        result = contender.run()
        seconds = time.perf_counter() - began
    return result, result.seconds if isinstance(result, Finished) else seconds


def _table(comparison: Comparison) -> Table:
    table = Table("Contender", box=None, pad_edge=False)
    for name in (
        "Threads",
        "Median s",
        "Range s",
        f"ns a {comparison.unit}",
        "Peak MiB",
        "× first",
        "Target",
    ):
        table.add_column(name, justify="right")
    for timing in comparison.timings:
        ratio = timing.median / comparison.timings[0].median
        table.add_row(
            timing.name + (f" (scaled from {timing.share:.1%} of the work)" if timing.share != 1 else ""),
            str(timing.threads),
            f"{timing.median:.4g}",
            f"{min(timing.seconds):.3g} to {max(timing.seconds):.3g}",
            f"{timing.median / comparison.items * 1e9:,.1f}" if comparison.items else "",
            f"{timing.peak_bytes / 2**20:,.0f}" if timing.peak_bytes else "",
            f"{ratio:.2f}",
            f"{timing.target:.3g}: {'met' if ratio >= timing.target else 'MISSED'}" if timing.target else "",
        )
    return table
