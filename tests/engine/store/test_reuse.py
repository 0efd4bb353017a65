"""Whatever the store held, the files are those of a clean run; and only what changed is computed."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine import forecast, score
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.jobs.score import result_files
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Event
from tests.fleets import fleet, with_power, with_settings

ARMS = ["gam_kalman", "manual_heuristic"]
ONE, OTHER = "primary_01", "primary_03"
POOLED = {"pooled": {"model": "boosted", "pool": "all", "rounds": 2, "rows": 300, "quantiles": "per_level"}}


def small(**settings):
    study = fleet(years=0.4, run_years=0.2, members=3).study
    study = replace(
        study, **{key: {s: getattr(study, key)[s] for s in (ONE, OTHER)} for key in ("meters", "readings")}
    )
    usual = {"first_origin": "2026-06-08", "last_origin": None, "horizon": "48h", "levels": [0.05, 0.5, 0.95]}
    return with_settings(study, **usual | settings)


def end_of(study):
    readings = study.readings[ONE]
    return readings.grid.time(readings.stop - 1)


def yesterday(study):
    def cut(table, field):
        count = np.searchsorted(getattr(table, field), end_of(study) - DAY, "right")
        columns = {name: values[:count] for name, values in table.columns.items()}
        return replace(table, **{field: getattr(table, field)[:count]}, columns=columns)

    return replace(
        study,
        readings={key: replace(each, power=each.power[:-24]) for key, each in study.readings.items()},
        weather={site: cut(each, "times") for site, each in study.weather.items()},
        weather_runs={site: cut(each, "run_times") for site, each in study.weather_runs.items()},
    )


def corrected(study, days_ago, series_id=ONE):
    power = study.readings[series_id].power.copy()
    power[-24 * days_ago] += 3
    return with_power(study, series_id, power)


def warmer(study, table, days_ago):
    def warm(each):
        times = each.times if table == "weather" else each.run_times
        temperature = each.columns["temperature"].copy()
        temperature[np.abs(times - end_of(study) + days_ago * DAY) < 20 * HOUR] -= 15
        return replace(each, columns={**each.columns, "temperature": temperature})

    return replace(study, **{table: {site: warm(each) for site, each in getattr(study, table).items()}})


def again(study, store, arms=ARMS, **options):
    """The record of a run on the store, which must agree with one on none."""
    stored, clean = (score(study, arms, store=folder, jobs=1, **options) for folder in (store, None))
    assert not stored.rows.filter(status="failed")["reason"].to_list()
    for name, table in result_files(clean, report=False).items():
        if name != "run.json":
            assert result_files(stored, report=False)[name].write_csv() == table.write_csv(), name
    assert stored.totals.row_set == clean.totals.row_set
    for ours, theirs in zip(stored.fans, clean.fans, strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))
    return stored.run["computed"], stored.run["reused"]


@pytest.mark.parametrize("settings", [{}, {"weather": "hindsight"}])
def test_one_more_day_costs_the_last_weeks(tmp_path, settings):
    study = small(**settings)
    score(yesterday(study), ARMS, store=tmp_path)
    computed, reused = again(corrected(study, 1), tmp_path)
    assert computed["fits"] == 0 and reused["fits"] > 0
    assert (computed["weeks"], reused["weeks"]) == (2 * 2 * 2, 2 * 2 * 4)


def test_a_first_origin_that_follows_the_readings_leaves_earlier_weeks_alone(tmp_path):
    study = small(first_origin=None)
    before = score(yesterday(yesterday(study)), "manual_heuristic", store=tmp_path)
    assert before.totals.span.first_origin < score(study, "manual_heuristic").totals.span.first_origin
    computed, reused = again(study, tmp_path, "manual_heuristic")
    assert computed["weeks"] <= 2 * 3 < reused["weeks"]


CHANGES = {
    "reading": (lambda study: corrected(study, 20), 1),
    "weather": (lambda study: warmer(study, "weather", 22), 2),
    "weather run": (lambda study: warmer(study, "weather_runs", 18), 2),
    "event": (lambda s: replace(s, events=(Event(ONE, end_of(s) - 25 * DAY, end_of(s) - 18 * DAY),)), 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_recomputes_what_could_see_it(tmp_path, name):
    change, series = CHANGES[name]
    score(small(), ARMS, store=tmp_path, slices="switching")
    computed, reused = again(change(small()), tmp_path, slices="switching")
    assert computed["series"] == series and computed["fits"] > 0
    assert reused["weeks"] >= 2 * series + 12 * (2 - series)


def test_settings_limits_and_slices_are_part_of_the_key(tmp_path):
    def sliced(study, condition):
        return replace(study, config=study.config.model_copy(update={"slices": {"mine": condition}}))

    study = sliced(small(), "hour > 6")
    limited = replace(study, meters={key: replace(meter, limit=2.0) for key, meter in study.meters.items()})
    for changed in (sliced(study, "hour > 7"), with_settings(study, reading_delay="30h"), limited):
        score(study, "manual_heuristic", store=tmp_path)
        assert again(changed, tmp_path, "manual_heuristic")[1]["weeks"] == 0


def test_a_new_arm_reuses_the_others_and_forecasts_reuse_fits(tmp_path):
    first = score(small(), ARMS, store=tmp_path).run["computed"]
    computed, reused = again(small(), tmp_path, [*ARMS, {"wide": {"model": "gam_kalman", "spread": 2}}])
    assert (computed["fits"], reused["weeks"]) == (0, first["weeks"])
    stored, clean = (forecast(small(), "gam_kalman", store=store)["gam_kalman"] for store in (tmp_path, None))
    assert stored.equals(clean)


def test_an_arm_that_narrows_the_row_set_has_the_others_summed_again(tmp_path):
    class Patchy:
        def predict_quantiles(self, history, request):
            values = np.ones((len(request.levels), len(request.times)))
            values[:, :5] = np.nan if request.origin > np.datetime64("2026-07-07") else 1
            return values

    score(small(), "manual_heuristic", store=tmp_path)
    assert again(small(), tmp_path, ["manual_heuristic", {"patchy": Patchy()}])[1]["weeks"] == 2 * 4


def test_only_work_that_read_another_series_follows_it(tmp_path):
    score(small(), [POOLED, "manual_heuristic"], store=tmp_path)
    changed = corrected(small(), 20, OTHER)
    assert again(changed, tmp_path, "manual_heuristic")[1]["series"] == 1
    computed, reused = again(changed, tmp_path, POOLED)
    assert computed["series"] == 2 and reused["fits"] > 0
    alone = replace(changed, meters={ONE: changed.meters[ONE]})
    assert again(alone, tmp_path, POOLED)[1]["weeks"] == 0
    assert again(alone, tmp_path, "manual_heuristic")[0]["weeks"] == 0


def test_damaged_files_are_replaced_and_changes_do_not_pile_up(tmp_path):
    score(small(), ARMS, store=tmp_path)
    before = Store(tmp_path).files()
    for file in before[::2]:
        file.path.write_bytes(file.path.read_bytes()[: file.size // 2])
    assert again(corrected(small(), 100), tmp_path)[0]["weeks"] > 0
    after = Store(tmp_path).files()
    assert len(after) == len(before)
    assert sum(file.size for file in after) < 1.05 * sum(file.size for file in before)
    assert score(corrected(small(), 100), ARMS, store=tmp_path).run["computed"]["weeks"] == 0
