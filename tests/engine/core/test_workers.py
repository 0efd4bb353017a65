import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.tasks import cluster, workers
from gridbench.engine.core.tasks.dispatch import dispatch_tasks
from gridbench.engine.core.tasks.pickling import LOST, pack, unpack
from gridbench.engine.evaluation.arm_set import ArmSet
from tests.fleets import fleet

MODEL = """
import os, time
class Mine:
    def predict(self, item):
        print("chatter")
        time.sleep(0.05)
        return os.getpid()
"""
# No main guard, a model from a file, and a kill while a worker is busy.
SCRIPT = """
import os, pathlib, time
from gridbench.engine.models.user.loading import load_model
from gridbench.engine.core.tasks import dispatch, workers
print("started", flush=True)
workers.WORTHWHILE, parent = 0, os.getpid()
model = load_model("mine.py:Mine", {}, pathlib.Path(), "")
def task(item):
    if model.predict(item) != parent:
        os.kill(parent, 9)
        time.sleep(600)
list(dispatch.dispatch_tasks(task, None, range(2000), 2, None, None, 0))
"""


def spread(task, count=400, scheduler=None, forecasts=0):
    return dispatch_tasks(task, lambda item, reason: reason, range(count), 2, scheduler, None, forecasts)


def where(item):
    time.sleep(0.002)
    return os.getpid()


def test_a_small_job_stays_in_this_process():
    assert set(spread(where, 20)) == {os.getpid()}


def test_a_plainly_large_job_starts_a_worker_at_once():
    assert len(set(spread(where, 20, forecasts=10**6))) == 2


def test_a_dead_worker_is_replaced_and_a_task_that_keeps_killing_them_is_lost_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "WORTHWHILE", 0)
    parent, once = os.getpid(), tmp_path / "once"

    def task(item):
        if item == "always" or (item == "once" and not once.exists()):
            assert os.getpid() != parent
            once.touch()
            os._exit(1)
        if item == "mistake":
            raise InputError("from afar")
        return os.getpid() == parent

    with (
        closing(workers.Workers(task, lambda item, reason: reason, 9, 2, 0)) as pool,
        ThreadPoolExecutor(1) as away,
    ):
        assert pool("first")
        assert list(away.map(pool, ["once", "always", "plain"])) == [False, LOST, False]
        with pytest.raises(InputError, match="from afar"):
            away.submit(pool, "mistake").result()


def test_a_task_that_cannot_be_pickled_stays_on_threads(monkeypatch):
    monkeypatch.setattr(workers, "WORTHWHILE", 0)
    lock = threading.Lock()
    assert set(spread(lambda item: lock and where(item), 20)) == {os.getpid()}


def test_workers_run_users_models_never_the_script_and_end_with_their_parent(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "script.py").write_text(SCRIPT)
    # The pipes close only when the worker, which shares standard error, has ended too.
    with (tmp_path / "log").open("w") as log:
        done = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            stdout=log,
            stderr=subprocess.PIPE,
            text=True,
            timeout=120,
        )
    assert done.returncode == -9 and "chatter" in done.stderr, done.stderr
    assert ((tmp_path / "log").read_text() + done.stderr).count("started") == 1


def test_a_worker_with_other_code_is_refused():
    with pytest.raises(InputError, match="other versions"):
        unpack(("another", pack(abs)[1]))


def test_a_scheduler_that_does_not_answer_is_bad_input(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach"):
            list(spread(abs, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))


def test_blas_is_held_to_one_thread_though_the_environment_claims_it_already_is(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # too late: NumPy has loaded
    with threadpool_limits(2), ArmSet.of(fleet(series=1, years=0.2).study, "gam").running([], None, None, 1):
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
