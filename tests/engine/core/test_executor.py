from threading import Event

import pytest

from gridbench.engine import InputError
from gridbench.engine.core.tasks.executor import run_tasks


def test_results_keep_the_order_of_the_items_whichever_ends_first():
    second_done, told = Event(), []

    def task(item):
        assert item or second_done.wait(30)
        second_done.set()
        return -item

    assert list(run_tasks(task, range(9), 2, lambda *counts: told.append(counts))) == [-n for n in range(9)]
    assert told == [(done, 9) for done in range(10)]


def test_an_error_ends_the_run_without_starting_the_rest():
    started = []

    def task(item):
        started.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        list(run_tasks(task, range(100), 2))
    assert len(started) <= 4


def test_no_threads_is_a_mistake():
    with pytest.raises(InputError, match="1 or more"):
        list(run_tasks(abs, [1], 0))
