"""A backtest must give the very forecast that a live run, holding only what had arrived, would have made."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import STANDARD_ARMS, as_arm
from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.study.model import Event
from tests.fleets import LEVELS, fleet, forecast, origins_after, with_power, with_settings

SMALL = {"model": "boosted", "rounds": 8}
ARMS = [
    *STANDARD_ARMS,
    SMALL | {"train_on": "observed", "analogues": True, "members": "all", "correction": True, "filter": True},
    SMALL | {"pool": "size", "fingerprints": ["location", "training", "recent"], "refit": "monthly"},
    {"model": "gam_members", "members": {"placebo": "shuffled"}},
    {"model": "blend", "of": ["gam", "manual_heuristic"]},
]


def as_it_stood(study, time):
    settings = study.settings
    readings = {
        name: replace(r, power=r.power[: r.grid.after(time - settings.reading_delay) - r.start])
        for name, r in study.readings.items()
    }

    def before(table, field, limit):
        count = np.searchsorted(getattr(table, field), limit, "right")
        columns = {name: values[:count] for name, values in table.columns.items()}
        return replace(table, **{field: getattr(table, field)[:count]}, columns=columns)

    weather = {site: before(o, "times", time - settings.weather_delay) for site, o in study.weather.items()}
    runs = {site: before(r, "run_times", time - settings.run_delay) for site, r in study.weather_runs.items()}
    events = tuple(replace(e, end=min(e.end, time)) for e in study.events if e.start <= time)
    weather = study.weather if settings.weather == "hindsight" else weather
    return replace(study, readings=readings, weather=weather, weather_runs=runs, events=events)


@pytest.mark.parametrize(
    ("simulated", "settings"),
    [
        ({"runs": True}, {}),
        ({"runs": True, "step": 30}, {"weather_delay": "1h", "origin_time": ["03:10", "15:00"]}),
        ({"runs": False}, {}),
        ({"runs": False, "step": 15}, {"weather_delay": "3h30m"}),
        ({"runs": False}, {"weather": "hindsight"}),
    ],
)
def test_a_backtest_equals_a_live_run(simulated, settings):
    study = with_settings(fleet(**simulated).study, horizon="72h", **settings)
    origins = origins_after(study, "primary_01", *range(68, 82)) + 70 * MINUTE
    origin = origins[5]
    study = replace(study, events=(Event("primary_01", origin - 2 * DAY, origin + DAY),))
    whole = Backtest(study, LEVELS).series("primary_01")
    live = Backtest(as_it_stood(study, origin), LEVELS).series("primary_01")
    for arm in map(as_arm, ARMS):
        backtested, alone = whole.forecast(arm, origins), live.forecast(arm, origins[5:6])
        assert np.isfinite(alone.quantiles).all() and len(alone.rows)
        ours = backtested.quantiles[:, backtested.rows.origins() == origin]
        np.testing.assert_array_equal(ours, alone.quantiles, err_msg=repr(arm))


def test_forecasts_depend_on_neither_the_order_of_asking_nor_what_was_cached(monkeypatch):
    study = with_settings(fleet().study, horizon="48h")
    origins = origins_after(study, "primary_01", *range(50, 75))
    expected = forecast(study, "primary_01", "blend", origins).quantiles
    monkeypatch.setattr("gridbench.engine.backtest.fleet._OWN_CACHE_BYTES", 200_000)
    run = Backtest(study, LEVELS).series("primary_01")
    parts = [run.forecast(as_arm("blend"), part).quantiles for part in (origins[11:], origins[:11])]
    np.testing.assert_array_equal(np.concatenate(parts[::-1], axis=1), expected)


def test_a_view_holds_nothing_unknown_and_refuses_later_origins():
    study = fleet().study
    origin = int(origins_after(study, "primary_01", 40)[0])
    view = Backtest(study, LEVELS).series("primary_01").view(origin)
    assert np.isfinite(view.power(view.cutoff - 1, view.cutoff + 9)).tolist() == [True] + [False] * 9
    assert np.isnan(view.observed("temperature", view.cutoff - 4 * 24, view.cutoff + 9)).all()
    assert view.at(origin + DAY).time == origin
    with pytest.raises(ValueError, match="future"):
        Batch.of(view, np.array([origin + 1]))


@pytest.mark.parametrize("settings", [{}, {"weather_delay": "1h"}, {"weather": "hindsight"}])
def test_a_backtest_equals_a_live_run_while_feeds_stop_and_start(settings):
    study = with_settings(fleet().study, horizon="48h", **settings)
    origins = origins_after(study, "primary_01", *range(60, 100))
    power = study.readings["primary_01"].power.copy()
    power[24 * 70 : 24 * 85], power[24 * 90 : 24 * 94] = np.nan, 4 * power[24 * 90 : 24 * 94]

    def paused(table, field, since, until):
        kept = (getattr(table, field) < since) | (getattr(table, field) > until)
        columns = {name: values[kept] for name, values in table.columns.items()}
        return replace(table, **{field: getattr(table, field)[kept]}, columns=columns)

    study = replace(
        with_power(study, "primary_01", power),
        weather={"site_1": paused(study.weather["site_1"], "times", origins[0], origins[22])},
        weather_runs={"site_1": paused(study.weather_runs["site_1"], "run_times", origins[3], origins[30])},
    )
    whole = Backtest(study, LEVELS).series("primary_01")
    for origin in origins[[8, 20, 24, 28, 31]]:
        live = Backtest(as_it_stood(study, origin), LEVELS).series("primary_01")
        for arm in map(as_arm, ("gam_members", "blend")):
            backtested, alone = whole.forecast(arm, origins), live.forecast(arm, np.array([origin]))
            ours = backtested.quantiles[:, backtested.rows.origins() == origin]
            np.testing.assert_array_equal(ours, alone.quantiles)
