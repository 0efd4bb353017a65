from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from gridbench.engine.core.clock import HOUR, Grid
from gridbench.engine.study import series
from gridbench.engine.study.screening import screen


@pytest.mark.parametrize("name", ["screening", "usable", "trusted", "spells"])
def test_threads_screen_different_series_at_once(monkeypatch, name):
    both_inside = Barrier(2, timeout=20)

    def screen_together(*arguments):
        both_inside.wait()
        return screen(*arguments)

    monkeypatch.setattr(series, "screen", screen_together)
    pair = [series.Series(series.Meter(each), series.Readings(Grid(HOUR), 0, np.ones(99))) for each in "ab"]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda each: getattr(each, name), pair))
    assert all(getattr(each, name) is value for each, value in zip(pair, found, strict=True))
