"""A vendor's faulty file misleads no export, and costs the other arms nothing."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import forecast

START = datetime(2024, 1, 1, tzinfo=UTC)
POWER = pl.DataFrame({"hour": range(1, 24 * 40)}).select(
    series_id=pl.lit("a"),
    time=pl.lit(START) + pl.duration(hours="hour"),
    power=pl.Series(np.random.default_rng(0).normal(10, 1, 24 * 40 - 1)),
)


def issued_on(days):
    rows = pl.DataFrame({"day": list(days)}).join(pl.DataFrame({"lead": range(1, 25)}), how="cross")
    origin = pl.lit(START) + pl.duration(days="day")
    quantiles = {"q0.05": 8.355, "q0.5": 10.0, "q0.95": 11.645}
    return rows.select(
        series_id=pl.lit("a"), origin=origin, time=origin + pl.duration(hours="lead"), **quantiles
    )


@pytest.mark.parametrize(
    ("days", "strays"),
    [
        (range(41), [400]),
        (range(41), [50, 51, 900]),
        (range(20), [70]),  # it has stopped, too
        ([40], [400]),
        (range(70), []),  # it outruns the readings
        (range(0, 64, 7), []),
        ([*range(20), 41], []),  # it is back after an outage
        ([*range(40), *range(50, 55)], []),
        ([45], []),
    ],
)
def test_the_latest_origin_of_a_file_is_no_stray(days, strays, recwarn):
    made = forecast(
        POWER, "vendor", origin="latest", forecasts={"vendor": issued_on([*days, *strays])}, jobs=1
    )
    assert made["vendor"]["origin"].to_list() == [START + timedelta(days[-1])] * 24
    said = " ".join(str(each.message) for each in recwarn)
    assert ("vendor has a stray origin for series a" in said) == bool(strays)
    assert ("vendor is stale" in said) == (days[-1] < 30)
