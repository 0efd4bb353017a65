"""Arms that read children or neighbours, through the store and the export."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import forecast
from gridbench.engine.core.clock import DAY, from_datetime
from gridbench.engine.jobs.forecast import export_forecasts
from gridbench.engine.network.faults import Fault
from gridbench.engine.network.injection import inject
from tests.engine.backtest.test_as_of import as_it_stood
from tests.fleets import fleet, origins_after, with_power, with_settings

INFORMED = {"model": "boosted", "rounds": 4, "children": True, "bands": "10d"}


def small(**settings):
    """Its origins span the start of a month, when fits change."""
    study = fleet(years=0.2, **settings).study
    return with_settings(study, horizon="24h", first_origin="2026-06-29", last_origin="2026-07-02")


def rows_of(series_id, study, arm, **options):
    return forecast(study, [{"arm": arm}], jobs=1, **options)["arm"].filter(series_id=series_id)


@pytest.mark.parametrize(
    ("series_id", "other", "arm"),
    [
        ("bsp_01", "primary_02", {"model": "bottom_up", "bands": "10d"}),
        ("bsp_01", "primary_03", INFORMED),
        ("primary_01", "primary_03", {"model": "gam_hint", "bands": "10d"}),
        ("primary_01", "primary_03", {"model": "gam_kalman", "bands": "10d", "switching": "hindsight"}),
        ("primary_03", "primary_01", {"model": "gam_kalman", "bands": "10d", "switching": "live"}),
    ],
)
def test_a_correction_at_another_series_gives_a_clean_runs_forecast(tmp_path, series_id, other, arm):
    start = int(origins_after(small(), "primary_01", 33)[0])
    study = inject(
        small(), [Fault("transfer", "primary_01", start, start + 5 * DAY, 0.4, "primary_03")]
    ).study
    before = rows_of(series_id, study, arm, store=tmp_path)
    power = study.readings[other].power.copy()
    power[24 * 35 : 24 * 35 + 6] *= 1.2
    mended = with_power(study, other, power)
    clean = rows_of(series_id, mended, arm)
    assert not clean.equals(before)
    assert_frame_equal(rows_of(series_id, mended, arm, store=tmp_path), clean, check_exact=True)


def test_childrens_forecasts_as_inputs_are_those_of_a_live_run():
    study = small()
    whole = rows_of("bsp_01", study, INFORMED)
    origin = datetime(2026, 7, 1, 9, tzinfo=UTC)
    live = rows_of("bsp_01", as_it_stood(study, from_datetime(origin)), INFORMED, origin=origin)
    assert len(live) == 24
    assert_frame_equal(live, whole.filter(origin=origin), check_exact=True)


def test_the_export_holds_the_signed_flow_of_mva_meters_alone(tmp_path):
    study = small(solar=1.5)
    for _ in range(2):  # the second run reads the store
        export_forecasts(study, "gam", out=tmp_path, store=tmp_path / "store", jobs=1)
        (path,) = tmp_path.rglob("gam.parquet")
        table = pl.read_parquet(path)
        assert table.drop_nulls("signed_flow")["series_id"].unique().to_list() == ["primary_02"]
        rows, read = table.filter(series_id="primary_02"), study.readings["primary_02"]
        positions = read.grid.after(rows["time"].dt.epoch("us").to_numpy() - 1) - read.start
        flow = fleet(years=0.2, solar=1.5).truth["primary_02"].flow[positions]
        assert rows["signed_flow"].min() < 0 <= rows["q0.05"].min()
        assert np.corrcoef(rows["signed_flow"], flow)[0, 1] > 0.8
