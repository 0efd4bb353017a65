import json
import sys

import numpy as np
import pytest

from bench.harness import Bench, Contender, Finished, run_process


def test_contenders_take_turns_and_the_warm_up_is_not_timed():
    order = []
    contenders = [Contender(name, lambda name=name: order.append(name) or 1) for name in "ab"]
    comparison = Bench.from_arguments("", ["--repeats", "2"]).compare("work", contenders)
    assert "".join(order) == "abbaab"
    assert [len(timing.seconds) for timing in comparison.timings] == [2, 2]


def test_a_different_answer_stops_the_benchmark():
    bench = Bench.from_arguments("", ["--tiny"])
    bench.compare("work", [Contender("ours", lambda: 1), Contender("floor", lambda: 2, answer=None)])
    with pytest.raises(AssertionError, match="peer disagrees with ours"):
        bench.compare("work", [Contender("ours", lambda: 1), Contender("peer", lambda: 1.01)])


def test_the_report_gives_ratios_beside_targets(tmp_path, capsys):
    bench = Bench.from_arguments("", ["--json", str(tmp_path / "times.json")])
    bench.compare(
        "work",
        [
            Contender("ours", lambda: Finished(1.0, 2**30, ""), answer=None),
            Contender("slow", lambda: Finished(2.0, 1, ""), answer=None, target=3, share=0.5),
            Contender("close", lambda: Finished(2.0, 1, ""), answer=None, target=3),
        ],
    )
    bench.finish()
    ours, slow, close = capsys.readouterr().out.splitlines()[-3:]
    assert "1,024" in ours
    assert slow.split()[-3:] == ["4.00", "3:", "met"]
    assert close.split()[-3:] == ["2.00", "3:", "MISSED"]
    written = json.loads((tmp_path / "times.json").read_text())
    assert written["comparisons"][0]["timings"][1]["seconds"] == [4.0] * 7


def test_peak_memory_is_the_commands_own():
    ballast = np.ones(300 * 2**20, np.uint8)
    done = run_process([sys.executable, "-c", "print(len(b'x' * 100 * 2**20))"])
    assert 100 * 2**20 == int(done.stdout) < done.peak_bytes < ballast.nbytes / 2


def test_a_failed_command_shows_its_message():
    with pytest.raises(RuntimeError, match="exited with 1:\nno good"):
        run_process([sys.executable, "-c", "raise SystemExit('no good')"])
