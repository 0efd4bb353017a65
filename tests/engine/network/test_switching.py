from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

from gridbench.engine.core.clock import DAY, HOUR, from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.jobs.switching import switching
from gridbench.engine.network.faults import Fault
from gridbench.engine.network.injection import inject
from gridbench.engine.network.switching.detector import find_spells, spells_known_at
from gridbench.engine.network.switching.labels import SwitchingSettings, events_of, moved_power
from gridbench.engine.network.switching.matching import compare_events, matches
from gridbench.engine.network.switching.result import INJECTED, LOG
from gridbench.engine.study.model import Event
from tests.browser import cells, drawn_charts, section
from tests.fleets import fleet, with_power

CLEAN = fleet(series=3, mva_share=0).study
START = from_datetime(datetime(2026, 2, 3, 20, tzinfo=UTC))
TRANSFER = Fault("transfer", "primary_01", START, START + 5 * DAY, 0.25, "primary_03")
INJECTION = inject(CLEAN, [TRANSFER])


@cache
def found(**settings):
    return find_spells(INJECTION.study, SwitchingSettings(**settings))


def the_transfer(spells):
    return [spell for spell in spells if abs(spell.start - START) <= HOUR]


def test_a_transfer_is_found_with_its_direction_and_size():
    (spell,) = the_transfer(found())
    assert (spell.giver, spell.taker, spell.end, spell.ongoing) == (
        "primary_01",
        "primary_03",
        TRANSFER.end,
        False,
    )
    for name in ("primary_01", "primary_03"):
        read = INJECTION.study.readings[name]
        error = read.power - CLEAN.readings[name].power
        assert (
            np.abs(error - moved_power([spell], name, read.start, read.stop)).sum()
            < 0.2 * np.abs(error).sum()
        )


def test_without_links_each_side_stands_alone():
    assert [("primary_01", -1)] in [spell.sides for spell in the_transfer(found(links=False))]
    assert all(len(spell.sides) == 1 for spell in found(links=False))


def test_a_step_at_one_series_does_not_label_its_neighbours():
    spells = find_spells(inject(CLEAN, [replace(TRANSFER, neighbour_id=None)]).study)
    assert [spell.sides for spell in the_transfer(spells)] == [[("primary_01", -1)]]


def test_stuck_meters_gaps_and_pairs_of_spikes_are_not_switching():
    faults = [
        Fault("stuck", "primary_01", START, START + 3 * DAY),
        Fault("gap", "primary_02", START, START + 3 * DAY),
    ]
    read = CLEAN.readings["primary_03"]
    power = read.power.copy()
    power[read.grid.after(START) - read.start + np.array([0, 72])] *= 3
    spells = find_spells(inject(with_power(CLEAN, "primary_03", power), faults).study)
    assert not [spell for spell in spells if spell.start < START + 4 * DAY and spell.end > START - DAY]


def test_a_line_drawn_across_a_gap_is_not_switching():
    read = CLEAN.readings["primary_03"]
    power, first = read.power.copy(), read.grid.after(START + 6 * HOUR) - read.start
    power[first : first + 193] = np.linspace(power[first], 0.6 * power[first + 192], 193)
    spells = find_spells(with_power(CLEAN, "primary_03", power))
    assert not [spell for spell in spells if spell.start < START + 5 * DAY and spell.end > START]


def test_neither_jobs_nor_the_log_nor_the_unit_changes_the_spells():
    assert find_spells(replace(INJECTION.study, events=INJECTION.events), jobs=1) == found()
    in_kw = {name: replace(read, power=1024 * read.power) for name, read in INJECTION.study.readings.items()}
    (spell,) = the_transfer(find_spells(replace(CLEAN, readings=in_kw)))
    np.testing.assert_allclose(spell.moved, 1024 * the_transfer(found())[0].moved, rtol=1e-3)


def test_live_labels_begin_as_ongoing_and_are_kept_once_settled():
    times = [START, START + DAY, START + 7 * DAY, START + 100 * DAY]
    known = spells_known_at(INJECTION.study, times, since=START - DAY)
    states = [{(spell.ongoing, spell.end) for spell in the_transfer(known[time])} for time in times]
    assert states == [set(), {(True, START + 20 * HOUR)}, {(False, TRANSFER.end)}, {(False, TRANSFER.end)}]


def test_live_labels_owe_nothing_to_the_future_or_to_other_times_asked_for():
    study, now, random = INJECTION.study, START + 3 * DAY, np.random.default_rng(0)
    settings = study.settings

    def garbled(values, unknown):
        return np.where(unknown, random.uniform(1, 30, values.shape), values).astype(values.dtype)

    readings = {
        name: replace(r, power=garbled(r.power, r.grid.times(r.start, r.stop) > now - settings.reading_delay))
        for name, r in study.readings.items()
    }
    seen, runs = study.weather["site_1"], study.weather_runs["site_1"]
    late = (
        seen.times > now - settings.weather_delay,
        (runs.run_times > now - settings.run_delay)[:, None, None],
    )
    seen, runs = (
        replace(table, columns={name: garbled(values, unknown) for name, values in table.columns.items()})
        for table, unknown in zip((seen, runs), late, strict=True)
    )
    other = replace(study, readings=readings, weather={"site_1": seen}, weather_runs={"site_1": runs})
    keen, since = SwitchingSettings(threshold=6), now - 90 * DAY
    alone = spells_known_at(study, [now], keen, since)[now]
    together = spells_known_at(other, [now - DAY, now, now + 9 * DAY], keen, since)[now]
    assert len(alone) > 2 and alone == together
    np.testing.assert_array_equal(
        *(np.concatenate([spell.moved for spell in each]) for each in (alone, together))
    )
    assert find_spells(other, keen) != find_spells(study, keen)


def test_matching_rules_and_overlap():
    true = Event("primary_01", START, START + 5 * DAY, -1.0)
    assert matches(replace(true, start=START + 2 * HOUR, end=true.end - 12 * HOUR), true)
    for wrong in ({"start": START + 3 * HOUR}, {"end": true.end + 13 * HOUR}, {"moved_power": 1.0}):
        assert not matches(replace(true, **wrong), true)
    missed, before_readings = (
        replace(true, series_id="primary_02", moved_power=3.0),
        Event("primary_01", 0, DAY),
    )
    late = replace(missed, start=START + 4 * DAY)
    judged = compare_events(CLEAN, [true, late], [true, missed, before_readings])
    assert (judged.recall, judged.weighted_recall) == (0.5, 0.25)
    assert (judged.reference_covered, judged.detected_covered) == (0.6, 1)
    assert judged.false_alarm_rate == pytest.approx(1 / 3, rel=0.01)


@pytest.mark.parametrize(
    "power", [np.ones(5), np.ones(2000), np.full(2000, np.nan), np.zeros(2000), np.arange(2000)]
)
def test_degenerate_series_do_not_stop_the_others(power):
    spells = find_spells(with_power(INJECTION.study, "primary_02", power))
    assert len(the_transfer(spells)) == 1


def test_the_job_writes_events_and_a_page(tmp_path, open_page):
    study = replace(INJECTION.study, events=INJECTION.events)
    result = switching(study, trial={"transfers": 3}, out=tmp_path)
    assert result.comparisons[LOG].recall == 1 and result.comparisons[INJECTED].recall > 0.7
    events = pl.read_csv(tmp_path / "events.csv", try_parse_dates=True)
    assert events.columns[:4] == ["series_id", "start", "end", "moved_power"]
    assert len(events) == len(events_of(found())) and events["in_log"].sum() == 2
    assert set(events["labels"]) == {"hindsight labels; simulated data"}
    listed = section(open_page((tmp_path / "switching.html").read_text("utf-8")), "Events")
    for toggle in listed.get_by_role("button", name="Close-up").all():
        toggle.click()
    own = [f"{series_id}, {start[:10]}" for series_id, start, *_ in cells(listed)]
    assert [title.partition(":")[0] for title in drawn_charts(listed)] == own and len(own) == len(events)


def test_finding_nothing_is_a_result(tmp_path):
    result = switching(CLEAN, {"threshold": 1000}, at=datetime(2025, 9, 1), out=tmp_path)
    assert result.events.is_empty() and "No switching" in result.headline
    assert result.labels[0] == "as known at 2025-09-01 00:00Z"


def test_the_studys_own_log_is_never_overwritten(tmp_path):
    with pytest.raises(InputError, match="own log"):
        switching(replace(CLEAN, folder=tmp_path), out=tmp_path)


@pytest.mark.parametrize(
    ("study", "series_id", "start", "end"),
    [
        ("stentaway", "stentaway", (2018, 5, 10, 8), (2018, 5, 11, 13)),
        ("feeders", "geevor", (2021, 4, 12, 10), (2021, 4, 16, 13)),
    ],
)
def test_the_real_doublings_are_the_strongest_spells(shared, study, series_id, start, end):
    spell = max(switching(shared / "studies" / study).spells, key=lambda spell: spell.evidence)
    doubling = Event(series_id, *(from_datetime(datetime(*edge, tzinfo=UTC)) for edge in (start, end)), 1.0)
    assert spell.taker == series_id and matches(spell.events[0], doubling)
