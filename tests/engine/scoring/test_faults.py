"""Faults that users of other scoring tools have reported, and figures that another tool has published."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, score
from tests.scored_studies import line

ORIGIN = datetime(2024, 1, 1, tzinfo=UTC)


def times(count, minutes=0):
    return [ORIGIN + timedelta(minutes=30 * (period + 1) + minutes) for period in range(count)]


def power(*values):
    """Two readings before the origin fix the step."""
    stamps = [ORIGIN - timedelta(minutes=30), ORIGIN, *times(len(values))]
    return pl.DataFrame({"series_id": "s", "time": stamps, "power": np.array([5, 5, *values], float)})


def quantiles(columns, **keys):
    count = len(next(iter(columns.values())))
    values = {f"q{level}": pl.Series(column, dtype=pl.Float64) for level, column in columns.items()}
    return pl.DataFrame({"series_id": "s", "origin": ORIGIN, "time": times(count), **values, **keys})


def members(*values):
    keys = {"series_id": "s", "origin": ORIGIN, "time": times(1)[0], "member": range(len(values))}
    return pl.DataFrame({**keys, "value": pl.Series(values, dtype=pl.Float64)})


def scored(readings, forecast):
    return line(score(readings, forecasts={"a": forecast}).scores)


def test_levels_match_despite_float_noise():
    noisy = quantiles({0.35000000000000003: [1], float(np.float32(0.65)): [3]})
    results = score(power(2), forecasts={"a": noisy, "b": quantiles({0.35: [1], 0.65: [3]})})
    assert results.totals.levels == (0.35, 0.65)


def test_lopsided_levels_all_count():
    found = scored(power(1), quantiles({0.1: [0], 0.5: [0], 0.6: [0]}))
    assert (found["score_own"] / 2, found["coverage_90"]) == (pytest.approx(0.4), None)


def test_crossed_quantiles_are_scored_as_given_and_counted():
    results = score(power(2), forecasts={"a": quantiles({0.1: [3], 0.5: [2], 0.9: [1]})})
    found = line(results.scores)
    assert (found["score_own"], found["crossings"]) == (pytest.approx(1.2), 1)
    assert line(results.rows, status="note")["rows"] == 1


@pytest.mark.parametrize(("values", "crps"), [((1, 3), 0), ((5,), 3)])
def test_fair_crps(values, crps):
    assert scored(power(2), members(*values))["crps_own"] == crps


@pytest.mark.parametrize("bad", [None, np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_left_out_and_counted(bad):
    ensemble = score(power(2), forecasts={"a": members(1, bad, 3)})
    assert (line(ensemble.scores)["crps_own"], line(ensemble.rows, status="note")["rows"]) == (0, 1)
    bands = score(power(2, 2), forecasts={"a": quantiles({0.5: [3, 3], 0.9: [4, bad]})})
    assert (line(bands.scores)["rows"], line(bands.rows, status="lost")["rows"]) == (1, 1)


def test_a_band_includes_its_ends():
    assert scored(power(1, 2, 3, 4), quantiles({0.05: [1] * 4, 0.95: [3] * 4}))["coverage_90"] == 0.75


def test_float32_losses_add_exactly():
    forecast = quantiles({0.5: [2**24 + 4] + [5] * 1000}).cast({"q0.5": pl.Float32})
    assert scored(power(*[4] * 1001), forecast)["mae_own"] == 16_778_216 / 1001


def test_an_arm_gains_nothing_by_lacking_a_hard_row():
    results = score(power(10, 10), forecasts={"a": quantiles({0.5: [11, 19]}), "b": quantiles({0.5: [12]})})
    assert [line(results.scores, arm=arm)["mae_own"] for arm in "ab"] == [1, 2]
    assert line(results.rows, arm="b", status="missing")["rows"] == 1


def test_order_repeats_and_units_change_nothing():
    values = np.random.default_rng(0).normal(10, 1, (2, 50))
    readings, forecast = power(*values[0]), quantiles({0.5: values[1], 0.9: values[1] + 1})
    plain = scored(readings, forecast)
    assert scored(readings.reverse(), forecast.reverse().select(forecast.columns[::-1])) == plain
    assert scored(readings, pl.concat([forecast, forecast.head(3)]))["score"] == plain["score"]
    in_watts = scored(
        readings.with_columns(pl.col("power") * 1e6), forecast.with_columns(pl.col("^q.*$") * 1e6)
    )
    assert in_watts["score"] == pytest.approx(plain["score"], rel=1e-12)


def test_forecasts_off_the_readings_grid_are_refused():
    with pytest.raises(InputError, match=":04"):
        scored(power(1, 2), quantiles({0.5: [1, 2]}, time=times(2, minutes=4)))


def test_a_time_not_after_its_origin_is_left_out_and_counted():
    results = score(power(1, 2), forecasts={"a": quantiles({0.5: [1, 2]}, origin=times(1)[0])})
    counts = [line(results.rows, status=status)["rows"] for status in ("offered", "kept", "lost")]
    assert counts == [2, 1, 1]


def test_copies_of_a_block_do_not_narrow_its_interval():
    months = pl.DataFrame(
        {
            "origin": pl.datetime_range(ORIGIN, datetime(2025, 8, 1, tzinfo=UTC), "1mo", eager=True),
            "miss": np.random.default_rng(0).uniform(1, 2, 20),
        }
    )

    def interval(periods, series):
        rows = months.join(pl.DataFrame({"lead": range(1, periods + 1)}), how="cross")
        rows = rows.join(pl.DataFrame({"series_id": list("abcdefghij")[:series]}), how="cross")
        rows = rows.with_columns(time=pl.col("origin") + pl.duration(minutes=30 * pl.col("lead")))
        stamps = pl.DataFrame({"time": pl.datetime_range(ORIGIN, rows["time"].max(), "30m", eager=True)})
        readings = stamps.join(rows.select("series_id").unique(), how="cross").with_columns(power=10.0)
        arms = {
            arm: rows.select("series_id", "origin", "time", median.alias("q0.5"))
            for arm, median in {"a": pl.lit(11.0), "b": 10 + pl.col("miss")}.items()
        }
        found = line(score(readings, forecasts=arms).contrasts)
        return found["blocks"], found["low"], found["high"]

    assert interval(48, 10) == pytest.approx((20, *interval(1, 1)[1:]))


@pytest.mark.parametrize(
    ("target", "model", "published"),
    [
        ("Cases", "EuroCOVIDhub-ensemble", 17_900),
        ("Cases", "EuroCOVIDhub-baseline", 28_500),
        ("Cases", "epiforecasts-EpiNow2", 20_800),
        ("Deaths", "EuroCOVIDhub-ensemble", 41.4),
        ("Deaths", "EuroCOVIDhub-baseline", 159),
        ("Deaths", "UMass-MechBayes", 52.7),
        ("Deaths", "epiforecasts-EpiNow2", 66.6),
    ],
)
def test_scores_equal_scoringutils_published_weighted_interval_scores(shared, target, model, published):
    stamp = pl.Datetime("us", "UTC")
    example = (
        pl.read_parquet(shared / "samples/scoringutils/example_quantile.parquet")
        .filter(target_type=target)
        .with_columns(
            series_id="location",
            origin=pl.col("forecast_date").cast(stamp),
            time=pl.col("target_end_date").cast(stamp),
            level=pl.format("q{}", "quantile_level"),
        )
    )
    forecast = example.filter(model=model).pivot(
        "level", index=["series_id", "origin", "time"], values="predicted"
    )
    found = scored(example.select("series_id", "time", power="observed").unique(), forecast)
    assert float(f"{found['score_own']:.3g}") == published
