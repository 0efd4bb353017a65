"""The regression gate: time kernels and whole commands at two git revisions, in turn.

python -m bench.gate main HEAD
python -m bench.gate HEAD HEAD --plant fair_crps --plant commands   # should fail

Both revisions are exported with `git archive`, so uncommitted changes are not timed. They share this
environment's libraries. Work that does not run at the base revision is named and left out.

Exit status: 0 passed; 1 something is slower, or no longer runs; 2 bad usage; 3 too noisy to say.
"""

import argparse
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.forecast_files import LAYOUTS, FileStudy
from bench.harness import FORMAT_VERSION, GRIDBENCH, hardware, option_parser, run_process
from bench.kernels import LEVELS, WEIGHTS, weather_like
from bench.revision import COMMANDS, Revision
from bench.slowdown import LOOKS, Judgement, judge

KERNELS = (
    "pinball_totals",
    "pass_through",
    "fair_crps",
    "member_quantiles",
    "kalman_filter",
    "block_bootstrap",
)
START_UP, FILES, BACKTEST, AGAIN = "start-up", "score files", "score standard arms", "score again"
FLEETS = {f"score {layout} fleet": FileStudy(3, 250, 60, 48, layout) for layout in LAYOUTS}
_FILE_ARMS = "manual_heuristic,climatology"
_CALLS = 5  # of each kernel in a round; the first also loads it


class Workloads:
    """Inputs are made once, by the installed gridbench, so that both revisions get the same bytes."""

    def __init__(self, names: Sequence[str], folder: Path, tiny: bool, threads: int) -> None:
        self.folder, self.threads, self.calls = folder, threads, 1 if tiny else _CALLS
        random, size = np.random.default_rng(0), 1 if tiny else 200
        responses, offsets = weather_like(500 * size)
        quantiles = random.standard_normal((len(LEVELS) + 1, 10_000 * size), np.float32)
        arguments = [
            (quantiles[1:], quantiles[0], LEVELS),
            (responses, offsets, WEIGHTS, LEVELS),
            (responses, offsets[5]),
            (responses, LEVELS),
            (random.standard_normal((200 * size, 64)),),
            (*random.uniform(1, 2, (2, size, 13)), [0.025, 0.975]),
        ]
        for name, values in zip(KERNELS, arguments, strict=True):
            (folder / name).write_bytes(pickle.dumps(values))
        if {FILES, BACKTEST, AGAIN} & set(names):
            run_process([*GRIDBENCH, "simulate", folder / "study", "--series", "2", "--years", "1.5"])
        for name in FLEETS.keys() & names:
            FLEETS[name].write(folder / f"study to {name}")
        if FILES in names:
            shutil.copytree(folder / "study", folder / "files")
            export = ["--arms", _FILE_ARMS, "--out", str(folder / "exported")]
            run_process([*GRIDBENCH, "forecast", folder / "study", *export])
            (folder / "files" / "forecasts").mkdir()
            for path in (folder / "exported" / "forecasts").glob("*.parquet"):
                path.rename(folder / "files" / "forecasts" / f"file_{path.name}")

    def time(self, names: Sequence[str], revision: Revision) -> dict[str, float]:
        """`names` is one command, or any kernels."""
        name = names[0]
        if name in KERNELS:
            return revision.time_kernels(names, self.folder, self.calls)
        out = revision.folder / name
        if name != AGAIN:
            shutil.rmtree(out, ignore_errors=True)
        study = self.folder / (
            f"study to {name}" if name in FLEETS else "files" if name == FILES else "study"
        )
        score = ["score", str(study), "--arms", "all", "--out", str(out), "--jobs", str(self.threads)]
        return {
            name: revision.run(GRIDBENCH[-1], ["--help"] if name == START_UP else score, self.threads).seconds
        }


def warm_up(names: Sequence[str], workloads: Workloads, base: Revision, new: Revision) -> dict[str, str]:
    """Compile both copies. Returns the workloads that cannot be compared, with the reason."""
    left_out = {}
    for name in names:
        print(f"Warming up {name}", file=sys.stderr)
        for revision, reason in ((new, "broken"), (base, "does not run at the base")):
            try:
                workloads.time([name], revision)
            except RuntimeError as error:
                print(f"{name}, at {revision.commit[:10]}: {str(error).splitlines()[-1]}", file=sys.stderr)
                left_out[name] = reason
                break
    return left_out


def race(
    names: Sequence[str], workloads: Workloads, base: Revision, new: Revision, looks: Sequence[int]
) -> tuple[dict[str, Judgement], dict[str, tuple[list[float], list[float]]]]:
    """Each round times both revisions back to back, and the next swaps their order."""
    seconds: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in names}
    judged: dict[str, Judgement] = {}
    unclear = list(names)
    for turn in range(looks[-1]):
        if not unclear:
            break
        print(f"Round {turn + 1}: {', '.join(unclear)}", file=sys.stderr)
        kernels = [name for name in unclear if name in KERNELS]
        for group in filter(None, [kernels, *([name] for name in unclear if name not in KERNELS)]):
            for side in (turn % 2, 1 - turn % 2):
                for name, taken in workloads.time(group, (base, new)[side]).items():
                    seconds[name][side].append(taken)
        if turn + 1 in looks:
            judged |= {name: judge(*seconds[name], len(names)) for name in unclear}
            unclear = [name for name in unclear if judged[name].verdict == "unclear"]
    return judged, seconds


def exit_status(verdicts: Sequence[str]) -> int:
    if "slower" in verdicts or "broken" in verdicts:
        return 1
    return 3 if "unclear" in verdicts or "passed" not in verdicts else 0


def _parser() -> argparse.ArgumentParser:
    parser = option_parser(__doc__)
    parser.add_argument("base", nargs="?", default="HEAD", help="the revision to compare with (default HEAD)")
    parser.add_argument("new", nargs="?", default="HEAD", help="the revision on trial (default HEAD)")
    parser.add_argument("--repository", type=Path, default=Path(__file__).parents[1])
    parser.add_argument(
        "--plant", action="append", default=[], choices=[*KERNELS, COMMANDS], help="slow this in NEW's copy"
    )
    parser.add_argument("--plant-size", type=float, default=0.2, metavar="SHARE", help="default 0.2")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    names = [name for name in (*KERNELS, START_UP, FILES, *FLEETS, BACKTEST, AGAIN) if options.only in name]
    if not names:
        parser.error(f"no workload has {options.only!r} in its name")
    if options.tiny and not options.only:
        names = ["block_bootstrap", START_UP]  # each copy compiles from nothing, so take what is quick
    most = 1 if options.tiny else options.repeats or LOOKS[-1]
    with tempfile.TemporaryDirectory(prefix="gridbench-gate-") as scratch:
        try:
            base = Revision(options.repository, options.base, Path(scratch, "old"))
            new = Revision(options.repository, options.new, Path(scratch, "new"))
        except subprocess.CalledProcessError as error:
            parser.error(f"{' '.join(map(str, error.cmd))}: {(error.stderr or b'').decode().strip()}")
        for where in set(options.plant):
            new.plant(where, options.plant_size)
        workloads = Workloads(names, Path(scratch), options.tiny, options.threads)
        left_out = warm_up(names, workloads, base, new)
        looks = [*(look for look in LOOKS[:-1] if look < most), most]
        judged, seconds = race([name for name in names if name not in left_out], workloads, base, new, looks)

    planted = (
        f", with {options.plant_size:.0%} planted in {', '.join(options.plant)}" if options.plant else ""
    )
    print(f"{hardware()}\n{new.commit[:10]}{planted}, against {base.commit[:10]}")
    print(f"Kernels on 1 thread, commands on {options.threads}\n")
    print(f"{'Workload':22}{'Base s':>9}{'New s':>9}{'Ratio':>7}  {'Interval':15}{'Rounds':>6}  Verdict")
    verdicts = left_out | {name: "passed" if options.tiny else judged[name].verdict for name in judged}
    for name in names:
        if name in left_out or options.tiny:
            print(f"{name:22}{left_out.get(name, 'ran; tiny runs are not timed')}")
            continue
        verdict, ratio, low, high, rounds = judged[name]
        (before, after), interval = np.median(seconds[name], axis=1), f"{low:.2f} to {high:.2f}"
        print(f"{name:22}{before:9.4f}{after:9.4f}{ratio:7.3f}  {interval:15}{rounds:6}  {verdict}")
    if options.json:
        head = {"version": FORMAT_VERSION, "hardware": hardware(), "base": base.commit, "new": new.commit}
        record = {"tiny": options.tiny, "planted": options.plant, "verdicts": verdicts, "seconds": seconds}
        options.json.write_text(json.dumps(head | record, indent=1))
    return exit_status(list(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
