"""From one arm's forecast to sums, stored weeks, totals and the ledger, one module at a time."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring import ledger
from gridbench.engine.scoring.blocks import ORIGIN_MONTH
from gridbench.engine.scoring.levels import ArmLevels, comparable_metric, metrics_to_compare
from gridbench.engine.scoring.limits import LoadLimits
from gridbench.engine.scoring.metrics import sum_names
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.scoring.series.weeks import WeekCache
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import StudySettings
from tests.block_totals import totals_of
from tests.scored_studies import HOURLY, START

LEVELS = (0.1, 0.5, 0.9)
ORIGINS = START + np.array([0, 7]) * DAY
ROWS = Rows(ORIGINS, ORIGINS // HOUR + 1, np.array([2, 2]))
SERIES = Series(Meter("s"), Readings(HOURLY, START // HOUR, np.full(200, 10.0)))
WHOLE = (Segments.of(ROWS), np.arange(2))


def sums_of(quantiles, scored, given):
    source = ForecastSource(Forecast(ROWS, np.array(quantiles, float)[:, None].repeat(4, axis=1)), given)
    shift = ROWS.offsets[:-1] - ROWS.first
    batch, dates = SeriesBatch([SERIES]), PeriodAttributes(SERIES, StudySettings(), (), None)
    accumulator = Accumulator(
        batch, source, shift, ArmLevels(scored, given), LEVELS, LoadLimits.blank(1), dates
    )
    accumulator.add([WHOLE], (), sums := np.zeros((1, 2, len(sum_names(LEVELS)))))
    return dict(zip(sum_names(LEVELS), sums[0, 1] / 2, strict=True))


def test_sums_are_at_the_arms_own_levels_and_nan_where_it_has_none():
    full = sums_of([8, 9, 13], LEVELS, LEVELS)
    assert [full[name] for name in ("rows", "score", "error", "width_80")] == pytest.approx([1, 2 / 3, 1, 5])
    outer = sums_of([8, 9, 13], (0.1, 0.9), LEVELS)
    assert [outer[name] for name in ("score", "loss_0.5", "error")] == pytest.approx([0.5, 0.5, 1])
    point = sums_of([9], (), (0.5,))
    assert (
        point["loss_0.5"] == 0.5 and np.isnan([point[n] for n in ("score", "loss_0.1", "covered_80")]).all()
    )
    assert np.isnan(sums_of([8, 13], (0.1, 0.9), (0.1, 0.9))["error"])


def test_a_source_finds_rows_with_a_quantile_that_is_not_finite():
    source = ForecastSource(Forecast(ROWS, np.array([[1, np.nan, 1, np.inf]])), (0.5,))
    assert source.unusable.positions().tolist() == ROWS.positions()[[1, 3]].tolist()


class Remembering(dict):
    stores_weeks = True

    def load(self, *place):
        return self.get(place)

    def save(self, slot, week, key, arrays):
        self[slot, week, key] = arrays


def test_a_week_is_reused_until_its_readings_rows_or_settings_change():
    source, sums = Remembering(), np.array([[1.0, 2], [3, 4]])
    cache, out = WeekCache(SeriesBatch([SERIES]), ORIGINS, [WHOLE], np.ones(1), ""), np.zeros((2, 2))
    cache.save(source, "sums", sums, cache.load(source, "sums", out))
    assert not cache.load(source, "sums", out).any() and (out == sums).all()

    def with_reading(index):
        readings = replace(SERIES.readings, power=SERIES.readings.power + (np.arange(200) == index))
        return {"batch": SeriesBatch([replace(SERIES, readings=readings)])}

    shorter = (Segments.of(replace(ROWS, length=np.array([1, 2]))), WHOLE[1])
    for change, stale in [
        (with_reading(100), [False, False]),
        (with_reading(169), [False, True]),
        ({"passes": [shorter]}, [True, False]),
        ({"settings": "another"}, [True, True]),
        ({"limits": np.zeros(1)}, [True, True]),
        ({"batch": SeriesBatch([replace(SERIES, meter=Meter("s", "generator"))])}, [True, True]),
    ]:
        assert replace(cache, **change).load(source, "sums", out).tolist() == stale


def test_totals_pool_rows_in_points():
    totals = totals_of({"a": [[[1, 3]], [[5, 5]]]}, counts=[[[10, 30]], [[5, 5]]])
    assert totals.per_series("score")[0, :, 0].tolist() == [2.5, 5]
    assert totals.pooled("score").item() == 3
    halved = replace(totals, capacity=np.array([100, 50]), generator=np.array([False, True]))
    assert [halved.pooled("score", pool).item() for pool in halved.pools.values()] == [2.5, 10]
    assert halved.by_block("score", ORIGIN_MONTH).sums[0, :, 0].tolist() == [[10, 90], [50, 50]]


def test_only_arms_that_can_be_trusted_are_ranked():
    totals = totals_of({name: [[[loss]]] for loss, name in enumerate(["copy", "sly", "z", "a"])})
    totals.copies[0], totals.omitted[1] = True, 50
    ranking = rank_arms(totals)
    assert (ranking.ranked, list(ranking.unranked)) == (("z", "a"), ["copy", "sly"])


def test_arms_are_compared_on_what_they_share():
    full, outer, point = ArmLevels(LEVELS, LEVELS), ArmLevels((0.1, 0.9), (0.1, 0.9)), ArmLevels((), (0.5,))
    pairs = [(full, full), (full, outer), (full, point), (outer, point)]
    found = [comparable_metric("score_own", pair)[0] for pair in pairs]
    assert found == ["score_own", "score_own@0.1,0.9", "mae_own", None]
    assert metrics_to_compare(["brier", "score"], [full, point]) == ("brier", "score", "mae")


def test_the_ledger_sums_series_and_warns_only_of_what_is_amiss():
    def counts(offered, kept, **others):
        named = {ledger.OFFERED: offered, ledger.KEPT: kept} | {
            getattr(ledger, k): v for k, v in others.items()
        }
        return {entry: np.array(rows)[:, None] for entry, rows in named.items()}

    by_series = {
        "fine": counts([9, 9], [8, 8], NO_READING=[1, 1], WITH_RUN=[6, 0], WANTS_RUN=[8, 0]),
        "uncovered": counts([9, 0], [0, 0], ANOTHER_LACKS=[9, 0]),
        "unread": counts([9, 9], [0, 0], NO_READING=[9, 9]),
    }
    account = ledger.Ledger(["a", "b"], [([key], own) for key, own in by_series.items()])
    pooled = account.table().filter(arm="a", series_id="all").select("status", "rows").rows()
    assert pooled == [("offered", 27), ("kept", 8), ("lost", 9), ("lost", 10), ("note", 6)]
    assert account.warnings() == ["no rows are scored for series unread; rows.csv says why"]
    assert account.weather_run_share() == 0.75
