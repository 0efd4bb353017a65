"""Break a night's run in five ways. Results must stay whole or be marked, and the next run must be right."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench.harness import option_parser, positive
from bench.nights import Nights, restore, same_bytes, score_files
from gridbench.engine import forecast, score
from gridbench.engine.store.folder import Store

ARMS = "gam_kalman,manual_heuristic"
# Worker processes start as early as they can, although so small a job would not repay them.
_MAIN = """
import resource, sys
from gridbench.cli.main import main
from gridbench.engine.core.tasks import workers
workers.WORTHWHILE = 0
if room := int(sys.argv.pop(1)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
main()
"""
_PATIENCE = 300  # seconds


class Night:
    """The second night's run, starting each time from the first night's results."""

    def __init__(self, folder: Path, series: int, kills: int, seed: int) -> None:
        nights = Nights.simulated(folder, series=series, years=0.2, members=3, step=60)
        self.study, self.out, self.kills = nights.study, folder / "out", kills
        self._saved, self.random = folder / "saved", random.Random(seed)
        nights.turn_to("first")
        score(self.study, ARMS, out=self._saved, jobs=1)
        nights.turn_to("second")
        score(self.study, ARMS, out=folder / "clean", jobs=1)
        self.earlier, self.clean = score_files(self._saved), score_files(folder / "clean")
        assert self.earlier != self.clean

    def reset(self, empty_store: bool = False) -> None:
        restore(self._saved, self.out)
        if empty_store:
            restore(None, self.out / "store")

    def start(self, room: int = 0) -> "subprocess.Popen[str]":
        arguments = [
            str(room),
            "score",
            str(self.study),
            "--arms",
            ARMS,
            "--out",
            str(self.out),
            "--jobs",
            "2",
        ]
        command = [sys.executable, "-c", _MAIN, *arguments]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def recovers(self, **options: Any) -> None:
        score(self.study, ARMS, out=self.out, **{"jobs": 1, **options})
        same_bytes(score_files(self.out), self.clean)


def ended(process: "subprocess.Popen[str]") -> tuple[int, str]:
    """Workers share its standard error, so this returns only once they have ended too."""
    logged = process.communicate(timeout=_PATIENCE)[1]
    assert "Traceback" not in logged, logged
    return process.returncode, logged


def killed(night: Night) -> str:
    night.reset(empty_store=True)
    began = time.monotonic()
    assert ended(night.start())[0] == 0
    lengths, left = [time.monotonic() - began] * 2, Counter[str]()
    same_bytes(score_files(night.out), night.clean)
    while left.total() < night.kills:
        cold = left.total() % 2
        night.reset(empty_store=bool(cold))
        process, moment = night.start(), night.random.uniform(0, lengths[cold])
        time.sleep(moment)
        process.kill()
        if ended(process)[0] == 0:  # it had finished, so that was no kill
            lengths[cold] = moment
            continue
        if (night.out / "INCOMPLETE-results.txt").exists():
            left["a notice that the results are incomplete"] += 1
        else:
            found = score_files(night.out)
            assert found in (night.earlier, night.clean), "the results are an unmarked mixture of two runs"
            json.loads((night.out / "run.json").read_text())
            left["the earlier results" if found == night.earlier else "the new results"] += 1
        night.recovers()
        print(f"recovered from kill {left.total()}, after {moment:.2f} s", file=sys.stderr)
    return ", ".join(f"{count} left {what}" for what, count in left.items())


def full_disk(night: Night) -> str:
    """A limit on the size of files fails writes part of the way through, as a full disk does."""
    night.reset()
    status, logged = ended(night.start(room=4096))
    assert status == 1 and "cannot store work" in logged and "error: " in logged, logged
    same_bytes(score_files(night.out), night.earlier)
    night.recovers()
    return "exit status 1, with the earlier results whole"


def truncated(night: Night) -> str:
    night.reset()
    night.recovers()
    files = Store(night.out / "store").files()
    chosen = [file for file in files if file.kind == "runs" or night.random.random() < 0.5]
    for file in chosen:
        file.path.write_bytes(file.path.read_bytes()[: night.random.randrange(file.size)])
    night.recovers()
    return f"{len(chosen)} of {len(files)} files cut short"


def two_at_once(night: Night) -> str:
    night.reset()
    for process in [night.start(), night.start()]:
        status, logged = ended(process)
        assert status == 0, logged
    same_bytes(score_files(night.out), night.clean)
    assert len((night.out / "history" / "scores.csv").read_text().splitlines()) == 1 + len(ARMS.split(","))
    restore(None, night.out / "store" / "v1" / "runs")  # so that the next run reads what the two stored
    night.recovers()
    return "both finished, and the history has one line for each arm"


@contextmanager
def cluster(folder: Path) -> Iterator[tuple[str, list["subprocess.Popen[bytes]"]]]:
    """The address of a real scheduler on loopback, and its process, then its two workers'."""
    from distributed import Client

    found = folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as running:

        def start(*arguments: str) -> "subprocess.Popen[bytes]":
            command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", str(found)]
            process = running.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            running.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", str(folder))
        workers = [start("worker", *options) for _ in range(2)]
        with Client(scheduler_file=str(found), timeout=_PATIENCE, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=_PATIENCE)
            address = client.scheduler.address
        yield address, [scheduler, *workers]


def worker_killed(night: Night) -> str:
    night.reset(empty_store=True)
    with cluster(night.out.parent) as (address, (scheduler, *workers)):
        night.recovers(scheduler=address, progress=lambda done, _: done == 1 and workers[0].kill())
        assert workers[0].wait(_PATIENCE) < 0 and workers[1].poll() is None
        there, here = (forecast(night.study, "gam", origin="latest", scheduler=at) for at in (address, None))
        assert there["gam"].equals(here["gam"])
        night.reset(empty_store=True)
        try:
            night.recovers(scheduler=address, progress=lambda done, _: done == 0 and scheduler.kill())
        except ConnectionError:
            same_bytes(score_files(night.out), night.earlier)
        else:
            raise AssertionError("the run outlived its scheduler")
    night.recovers()
    return "the same run finished on the other worker, and killing the scheduler left the earlier results"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--kills", type=positive, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the moments to kill at")
    options = parser.parse_args(arguments)
    checks: dict[str, Callable[[Night], str]] = {
        "kill -9": killed,
        "A full disk": full_disk,
        "Truncated store files": truncated,
        "Two runs at once": two_at_once,
        "A Dask worker killed": worker_killed,
    }
    with tempfile.TemporaryDirectory() as folder:
        night = Night(Path(folder), *((3, 2) if options.tiny else (5, options.kills)), options.seed)
        for name, check in checks.items():
            if options.only.lower() in name.lower():
                print(f"{name}: {check(night)}; the bytes are those of a clean run", flush=True)


if __name__ == "__main__":
    main()
