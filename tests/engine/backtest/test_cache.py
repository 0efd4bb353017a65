import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.cache import Cache, Options, cached
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, split_by_month
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.network.expected import Unlogged
from gridbench.engine.store.folder import Store
from tests.fleets import LEVELS, fleet, origins_after, with_power

OWN, OTHER = "primary_01", "primary_02"


def day(number):
    return int(origins_after(fleet().study, OWN, number)[0])


def opened(name=OWN, study=None, store=None):
    return Backtest(study or fleet().study, LEVELS, store).series(name)


def test_a_result_is_kept_by_series_time_transform_and_arguments():
    calls = []

    @cached
    def work(view, arm, number):
        calls.append(number)
        return len(calls)

    backtest = Backtest(fleet().study, LEVELS)
    run = backtest.series(OWN)
    view = run.view(day(50))
    assert work(view, GAM(), 1) == work(run.view(day(50)), GAM(ridge=2.0), 1) == 1
    others = [
        work(view, GAM(), 2),
        work(view, GAM(ridge=3), 1),
        work(view.at(day(49)), GAM(), 1),
        work(Unlogged().over(view), GAM(), 1),
        work(backtest.series(OTHER).view(day(50)), GAM(), 1),
    ]
    assert others == [2, 3, 4, 5, 6]


def test_methods_passed_as_arguments_are_told_apart_by_their_owners():
    @cached
    def owner(view, method):
        return method.__self__.ridge

    view = opened().view(day(50))
    assert [owner(view, GAM(ridge=ridge).fit) for ridge in (1, 5)] == [1, 5]


def test_latest_only_forgets_earlier_times():
    calls = []
    work = cached(latest_only=True)(lambda view: calls.append(view.time))
    run = opened()
    for number in (5, 5, 6, 5):
        work(run.view(day(number)))
    assert calls == [day(5), day(6), day(5)]


def test_fleet_work_is_done_once_for_all_series_and_threads():
    calls = []

    @cached
    def total(fleet):
        calls.append(fleet.time)
        return sum(fleet[name].capacity for name in fleet.meters)

    backtest = Backtest(fleet().study, LEVELS)
    with ThreadPoolExecutor(4) as pool:
        found = set(
            pool.map(lambda name: total(backtest.series(name).view(day(50)).fleet), backtest.study.meters)
        )
    assert len(found) == 1 and calls == [day(50)]


def test_like_backtests_share_only_the_work_that_does_not_read_the_series_that_differs():
    calls = []

    @cached
    def size(fleet, name):
        calls.append(name)
        return fleet[name].capacity

    study, sizes = fleet().study, []
    whole = Backtest(study, LEVELS)
    for factor in (1, 2):
        variant = with_power(study, OWN, factor * study.readings[OWN].power)
        view = Backtest(variant, LEVELS, like=(whole, OWN)).series(OWN).view(day(50))
        sizes.append([size(view.fleet, name) for name in (OWN, OTHER)])
    assert calls == [OWN, OTHER, OWN]
    assert sizes[1] == pytest.approx([2 * sizes[0][0], sizes[0][1]])


def test_a_batch_computes_only_its_missing_origins_a_month_at_a_time():
    calls = []

    @cached
    def days(batch):
        calls.append(len(batch.origins))
        return (batch.origins // DAY)[:, None]

    run, origins = opened(), origins_after(fleet().study, OWN, *range(20, 60))
    days(run.batch(origins[:3]))
    np.testing.assert_array_equal(days(run.batch(origins))[:, 0], origins // DAY)
    np.testing.assert_array_equal(days(run.batch(origins[::3]))[:, 0], origins[::3] // DAY)
    assert calls == [3, *map(len, split_by_month(origins[3:]))] and len(calls) > 2


def test_cached_arrays_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        opened().batch(np.array([day(50)])).weather_path("temperature")[0, 0] = 0


def test_the_least_recently_used_origins_go_first():
    cache, calls = Cache(budget=2 * 8), []

    def ask(*origins):
        def compute(part):
            calls.extend(part.tolist())
            return part[:, None].copy()

        found = cache.by_origin("name", np.array(origins), lambda all: all[:, None], compute, Options())
        assert found[:, 0].tolist() == list(origins)

    for origins in ([1], [2], [1], [3], [1], [2], [4, 5, 6]):
        ask(*origins)
    assert calls == [1, 2, 3, 2, 4, 5, 6]


def test_reusing_a_result_counts_as_reading_its_inputs():
    peer_size = cached(lambda view: view.peer(OTHER).capacity)
    view = opened().view(day(50))
    for _ in range(2):
        assert tracing.SERIES + OTHER in tracing.with_reads(lambda: peer_size(view))[1]


def test_a_stored_result_follows_only_what_it_read_and_knew(tmp_path):
    calls = []

    @cached(store=True)
    def peer_size(view):
        calls.append(view.time)
        return {"size": np.array(view.peer(OTHER).capacity)}

    def is_computed(name=OWN, position=0, change=0):
        study, before = fleet().study, len(calls)
        power = study.readings[name].power.copy()
        power[position] += change
        run = opened(study=with_power(study, name, power), store=Store(tmp_path))
        peer_size(run.view(day(50)))
        assert run.close() is None
        return len(calls) > before

    assert is_computed() and not is_computed()
    assert not is_computed("primary_03", 100, 1) and not is_computed(OTHER, 24 * 60, 1)
    assert is_computed(OTHER, 100, 1)


@pytest.mark.parametrize("arm", ["blend", "gam_members", "gam_pooled", {"model": "gam", "switching": "log"}])
def test_a_series_is_freed_without_the_garbage_collector(arm):
    backtest, origins = Backtest(fleet().study, LEVELS), np.array([day(40)])
    backtest.series(OWN).forecast(as_arm(arm), origins)  # importing and compiling keep frames alive
    gc.disable()
    try:
        run = backtest.series(OWN)
        run.forecast(as_arm(arm), origins)
        held = [weakref.ref(each) for each in (run.data, run.data.weather, run._open.cache)]
        del run
        assert [each() for each in held] == [None] * 3
    finally:
        gc.enable()
