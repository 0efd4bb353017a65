import json
import subprocess

import numpy as np
import pytest

from bench.gate import KERNELS, exit_status, main, race
from bench.revision import Revision
from bench.slowdown import LOOKS, judge

NAMES = [*KERNELS, "one", "two", "three", "four"]


class Machine:
    """Synthetic timings: jitter, a speed that drifts, and now and then a stall."""

    def __init__(self, seed, jitter, slowed=()):
        self.random, self.jitter, self.slowed, self.speed = np.random.default_rng(seed), jitter, slowed, 1.0
        self.order = []

    def time(self, names, revision):
        self.order.append(revision)
        self.speed *= self.random.lognormal(0, 0.01)
        noise = self.random.lognormal(0, self.jitter, len(names))
        noise *= np.where(self.random.random(len(names)) < 0.03, 2, 1)
        slow = [1.2 if revision == "new" and name in self.slowed else 1 for name in names]
        return dict(zip(names, self.speed * noise * slow, strict=True))


def verdicts(machine):
    return {name: found.verdict for name, found in race(NAMES, machine, "base", "new", LOOKS)[0].items()}


def test_passes_a_revision_against_itself():
    statuses = [exit_status(list(verdicts(Machine(seed, 0.04)).values())) for seed in range(100)]
    assert statuses.count(0) >= 97


def test_catches_twenty_per_cent_and_names_only_the_culprit():
    found = [verdicts(Machine(seed, 0.04, ["fair_crps"])) for seed in range(100)]
    assert all(run.pop("fair_crps") == "slower" for run in found)
    assert sum("slower" in run.values() for run in found) <= 3


def test_a_noisy_machine_neither_passes_a_slowdown_nor_invents_one():
    found = [verdicts(Machine(seed, 0.4, ["one"])) for seed in range(30)]
    assert all(run.pop("one") != "passed" for run in found)
    assert sum("slower" in run.values() for run in found) <= 1


def test_revisions_swap_order_and_stop_once_clear():
    machine = Machine(0, 0)
    race(["one"], machine, "base", "new", LOOKS)
    assert machine.order == ["base", "new", "new", "base"] * 4


@pytest.mark.parametrize(("ratio", "verdict"), [(0.5, "passed"), (1.03, "passed"), (1.08, "slower")])
def test_steady_timings(ratio, verdict):
    assert judge([2.0] * 8, [2 * ratio] * 8, 10).verdict == verdict


def test_one_round_or_no_workload_is_no_pass():
    assert judge([1], [1], 1).verdict == "unclear"
    assert exit_status(["does not run at the base"]) == 3
    assert exit_status(["unclear", "slower"]) == 1


@pytest.fixture
def repository(tmp_path):
    """Two commits, of which only the first has a kernel that works."""
    folder = tmp_path / "repository"
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for package in ("cli", "engine", "kernels"):
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").touch()
    subprocess.run([*git, "init", "-q"], check=True)
    kernel = "def fair_crps(*_, **__)"
    for answer in ("7", "1 / 0"):
        source = (
            f"__getattr__ = lambda name: getattr(Home, name)\nclass Home:\n    {kernel}: return {answer}\n"
        )
        (folder / "kernels" / "__init__.py").write_text(source)
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", answer], check=True)
    return folder


def test_each_side_runs_its_own_revision(repository, tmp_path):
    options = ["--tiny", "--only", "crps", "--repository", str(repository), "--json", str(tmp_path / "gate")]
    assert main(["HEAD~", "HEAD~", *options]) == 0
    assert main(["HEAD~", "HEAD", *options]) == 1
    assert json.loads((tmp_path / "gate").read_text())["verdicts"] == {"fair_crps": "broken"}


def test_a_planted_kernel_waits_a_fifth_longer_and_only_in_the_copy(repository, tmp_path):
    copy = Revision(repository, "HEAD~", tmp_path / "copy")
    copy.plant("fair_crps", 0.2)
    with_false_clock = (
        "import time; from gridbench import kernels; clock = iter([0, *range(100, 200)]);"
        "time.perf_counter = clock.__next__; print(kernels.fair_crps(), next(clock) - 1)"
    )
    assert copy.run(with_false_clock, [], 1).stdout.split() == ["7", "120"]
    assert not subprocess.check_output(["git", "-C", repository, "status", "--porcelain"])


def test_an_unknown_revision_is_a_usage_error(repository, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["no-such-branch", "--repository", str(repository)])
    assert "no-such-branch" in capsys.readouterr().err
