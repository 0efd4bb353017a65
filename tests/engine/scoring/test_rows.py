"""Segments, the row set, cells and omissions, each against plain sets of (origin, position) keys."""

import numpy as np
import pytest

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import DAY, HOUR, month_number
from gridbench.engine.core.rows import Forecast
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import ORIGIN_MONTH, BlockScheme, week_of
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.cells import cut_into_cells
from gridbench.engine.scoring.rows.omissions import count_omitted, reach_of
from gridbench.engine.scoring.rows.row_set import find_row_set, hash_rows
from gridbench.engine.scoring.rows.segments import Segments, overlay
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.scoring.slices.built_in import LEAD_HOURS
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import StudySettings
from tests.scored_studies import HOURLY, START, rows_of

FIRST = START // HOUR
seeds = pytest.mark.parametrize("seed", range(5))


def keyed(pairs):
    """Rows from (day, lead in hours) pairs."""
    days, leads = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
    return BatchRows.of(rows_of(START + days * DAY, FIRST + 24 * days + leads))


def random_rows(random, days=40, leads=60):
    return keyed([(d, lead) for d in range(days) for lead in range(1, leads) if random.random() < 0.8])


def keys(rows):
    return list(zip(rows.origins().tolist(), rows.positions().tolist(), strict=True))


def series_of(power):
    return Series(Meter("s", "primary"), Readings(HOURLY, FIRST, np.array(power, float)))


@seeds
def test_cutting_segments_keeps_their_rows_and_separates_labels(seed):
    random = np.random.default_rng(seed)
    rows, labels = random_rows(random), random.integers(0, 2, 1100).repeat(3)
    cut = Segments.of(rows).cut_at_changes(labels, FIRST).cut_at_leads(HOURLY, np.array([24 * HOUR]))
    assert keys(cut.rows) == keys(rows) and cut.rows.joined().length.tolist() == rows.length.tolist()
    assert (
        labels[cut.rows.positions() - FIRST] == labels[cut.rows.first - FIRST].repeat(cut.rows.length)
    ).all()
    first_day = [HOURLY.time(ends) - cut.rows.origin <= DAY for ends in (cut.rows.first, cut.stop - 1)]
    assert (first_day[0] == first_day[1]).all()
    mask = random.random(len(rows)) < 0.5
    assert keys(cut.where(mask).rows) == [key for key, kept in zip(keys(rows), mask, strict=True) if kept]


@seeds
def test_an_overlay_points_into_each_set(seed):
    random = np.random.default_rng(seed)
    sets = [random_rows(random), keyed([]), random_rows(random, days=20)]
    layers = overlay(sets)
    pieces = layers.pieces.rows
    assert keys(pieces) == sorted({key for rows in sets for key in keys(rows)})
    for rows, holds, shift in zip(sets, layers.holds, layers.shift, strict=True):
        places = (pieces.positions() + shift.repeat(pieces.length))[holds.repeat(pieces.length)]
        assert keys(layers.pieces.take(holds).rows) == keys(rows)
        assert places.tolist() == list(range(len(rows)))


@seeds
def test_the_row_set_is_the_intersection_and_every_row_is_counted(seed):
    random = np.random.default_rng(seed)
    series = series_of(random.choice([5, 6, 0, np.nan], 900, p=[0.45, 0.45, 0.05, 0.05]))
    offered = [random_rows(random), random_rows(random), keyed([])]
    sources = [ForecastSource(Forecast(rows, np.ones((1, len(rows)))), (0.5,)) for rows in offered]
    limits, failed = RowLimits(leads=(0, 48 * HOUR)), np.array([False, False, True])
    found = find_row_set(SeriesBatch([series]), np.array([6]), sources, limits, np.ones(3, bool), failed)
    usable = set((FIRST + np.flatnonzero(series.readings.power > 0)).tolist())
    shared = set(keys(offered[0])) & set(keys(offered[1]))
    expected = sorted((at, p) for at, p in shared if p in usable and p * HOUR - at <= 48 * HOUR)
    assert keys(found.segments.rows) == expected
    assert found.counts[ledger.KEPT][:, 0].tolist() == [len(expected), len(expected), 0]
    lost = sum(rows for entry, rows in found.counts.items() if entry.status == "lost")
    assert (lost + found.counts[ledger.KEPT])[:, 0].tolist() == list(map(len, offered))


def test_a_row_sets_hash_follows_its_own_rows_and_actuals_only():
    def hashed(power, capacity, segments):
        return hash_rows(SeriesBatch([series_of(power)]), np.array([capacity], float), segments)

    segments = Segments.of(keyed([(0, 1), (0, 2)]))
    plain = hashed([1, 2, 3, 4], 9, segments)
    assert hashed([7, 2, 3, 8], 9, segments.cut_at_leads(HOURLY, np.array([HOUR]))) == plain
    assert plain not in (hashed([1, 2, 5, 4], 9, segments), hashed([1, 2, 3], 8, segments))


@seeds
def test_a_cell_lies_within_one_week_lead_band_month_and_block(seed):
    rows, by_time = random_rows(np.random.default_rng(seed)), BlockScheme("time", 3)
    periods = PeriodAttributes(series_of(np.ones(1100)), StudySettings(), (), lambda *_: None)
    cells = cut_into_cells(Segments.of(rows), periods, [ORIGIN_MONTH, by_time], START)
    cell = cells.cell.repeat(cells.segments.rows.length)

    def labels(rows):
        origins, ends = rows.origins(), HOURLY.time(rows.positions())
        band = np.searchsorted(LEAD_HOURS, (ends - origins) / HOUR)
        months = map(month_number, (origins, ends - HOUR))
        return np.array([week_of(origins), band, *months, by_time.block(ends - HOUR, START)])

    assert (labels(rows) == labels(cells.samples)[:, cell]).all()
    assert (np.diff(week_of(cells.samples.origin)) >= 0).all()
    assert (cells.blocks[by_time] == labels(cells.samples)[-1]).all()


@pytest.mark.parametrize(
    ("lacks", "omitted"),
    [
        (lambda day, lead: day == 2, 0),
        (lambda day, lead: lead > 6 or lead == 3, 0),
        (lambda day, lead: day == 2 and lead in (4, 5), 2),
        (lambda day, lead: day == 2 and lead > 6, 4),
        (lambda day, lead: day != 2 and lead > 6, 0),
        (lambda day, lead: day == lead, 4),
    ],
)
def test_only_holes_within_an_arms_usual_leads_are_omissions(lacks, omitted):
    every = {(day, lead) for day in range(5) for lead in range(1, 11)}
    lacking = {key for key in every if lacks(*key)}
    assert count_omitted(keyed(every - lacking), keyed(lacking), np.False_, HOURLY, 1).tolist() == [omitted]


@pytest.mark.parametrize(("blank_days", "omitted"), [({2}, 10), ({1, 3}, 20), ({0, 1}, 0), ({4}, 0)])
def test_a_blank_forecast_is_an_omission_only_between_others(blank_days, omitted):
    every = {(day, lead) for day in range(5) for lead in range(1, 11)}
    blank = {key for key in every if key[0] in blank_days}
    assert count_omitted(keyed(every - blank), keyed(blank), np.True_, HOURLY, 1).tolist() == [omitted]


def test_a_stray_origin_does_not_hide_a_file_that_stopped():
    batch, stopped = SeriesBatch([series_of(np.ones(24 * 60))]), [(day, 1) for day in range(20)]
    with_stray = reach_of(keyed([*stopped, (300, 1)]), batch, None)
    assert with_stray.tolist() == reach_of(keyed(stopped), batch, None).tolist()
    going_on = keyed([(day, 1) for day in range(0, 99, 7)])
    assert reach_of(going_on, batch, None)[0, 0] == START + 98 * DAY


def test_reach_counts_readings_so_a_stray_stamp_makes_nothing_stale():
    series, rows = series_of([*[1] * 60, *[np.nan] * 9000, 1]), keyed([(0, 1), (2, 1), (2, 5)])
    batch = SeriesBatch([series, series])
    reach, none = reach_of(rows, batch, None).tolist()
    assert reach[:4] == [START + 2 * DAY, 2 * DAY, 12 * HOUR, 7 * HOUR] and none[1] == -1
    assert reach_of(rows, batch, START + 50 * HOUR)[0, 2:4].tolist() == [2 * HOUR, 0]
