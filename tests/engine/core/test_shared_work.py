import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridbench.engine.core.tasks import workers
from gridbench.engine.core.tasks.dispatch import dispatch_tasks
from gridbench.engine.core.tasks.shared_work import in_any_order, made_once, run_sharing
from gridbench.engine.evaluation.evaluate import score_study
from gridbench.engine.models.boosted.model import Boosted
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.simulation import simulate_study
from gridbench.engine.stages.bands import Bands


def test_the_processes_of_a_job_make_each_result_once_and_leave_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(workers.tempfile, "tempdir", str(scratch))

    def make(name):
        with (tmp_path / "made").open("a") as log:
            log.write(name)
        return os.getpid()

    def task(item):
        (tmp_path / f"at {os.getpid()}").touch()
        while len(list(tmp_path.glob("at *"))) < 2:
            time.sleep(0.01)
        return tuple(in_any_order(lambda name: made_once(name, lambda: make(name)), "abc"))

    assert len(set(dispatch_tasks(task, None, range(6), 2, None, None, 10**6))) == 1
    assert sorted((tmp_path / "made").read_text()) == list("abc")
    assert not list(scratch.glob("gridbench*"))


def test_a_task_does_its_other_work_before_it_waits(tmp_path):
    begun, others_done, order = threading.Event(), threading.Event(), []

    def slow():
        begun.set()
        assert others_done.wait(30)
        return "theirs"

    def ours(name):
        order.append(name)
        if name == "d":
            others_done.set()
        return "ours"

    def nested(groups):
        return in_any_order(lambda own: in_any_order(lambda n: made_once(n, lambda: ours(n)), own), groups)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_sharing, tmp_path, lambda name: made_once(name, slow), "a")
        assert begun.wait(30)
        assert run_sharing(tmp_path, nested, ["ab", "cd"]) == [["theirs", "ours"], ["ours", "ours"]]
    assert order == list("bcd")


def test_a_failure_is_not_kept_and_does_not_hold_the_others_up(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_sharing(tmp_path, lambda name: made_once(name, lambda: 1 / 0), "a")
    assert run_sharing(tmp_path, lambda name: made_once(name, lambda: 2), "a") == 2


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path):
    assert run_sharing(tmp_path / "absent" / "shared", lambda name: made_once(name, lambda: 2), "a") == 2


def test_pooled_models_score_the_same_when_processes_share_their_fits(monkeypatch):
    monkeypatch.setattr(workers, "_LARGE", 0)
    study = simulate_study(series=4, years=0.4, step=60, runs=False).study
    pooled = {"trees": Boosted(pool="all", rounds=3, rows=300), "curves": PooledGAM(pool="all", shapes=2)}
    arms = {name: Bands(source=model) for name, model in pooled.items()}
    alone, shared = (score_study(study, arms, jobs=jobs).scores for jobs in (1, 2))
    assert set(alone["arm"]) == set(arms)
    assert alone.equals(shared)
