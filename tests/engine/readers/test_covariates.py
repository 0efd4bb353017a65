from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine import InputError, forecast, load_study, score, study_from_frames
from gridbench.engine.core.clock import HOUR, MINUTE, Grid
from gridbench.engine.study.covariates import Covariate
from tests.scored_studies import line

START, HOURS = datetime(2024, 1, 1, 1, tzinfo=UTC), 24 * 130
TIMES = pl.datetime_range(START, START + timedelta(hours=HOURS - 1), "1h", eager=True)
RANDOM = np.random.default_rng(0)
SHIFTS = RANDOM.integers(0, 2, HOURS // 6).repeat(6)
LOAD = 20 + 3 * np.sin(np.arange(HOURS) * np.pi / 12) + 5 * SHIFTS + RANDOM.normal(0, 0.5, HOURS)
POWER = pl.DataFrame({"series_id": "a", "time": TIMES, "power": LOAD})
TABLE = pl.DataFrame({"time": TIMES, "shift": SHIFTS, "count": np.arange(HOURS)})


def study_of(table=TABLE, power=POWER, series=None, **described):
    study = {"first_origin": "2024-04-10", "horizon": "24h"}
    settings = {"study": study, "data": {"covariates": described}}
    return study_from_frames(power, series=series, covariates=table, settings=settings)


def test_boosted_gains_from_a_covariate_only_if_it_is_known_ahead():
    ahead, past = (
        line(score(study_of(TABLE.drop("count"), known_ahead=names), "boosted").scores, arm="boosted")["mae"]
        for names in (["shift"], [])
    )
    assert ahead < 0.5 * past


def test_a_model_is_handed_the_past_of_all_and_the_future_of_those_known_ahead():
    seen = []

    class Spy:
        def predict_quantiles(self, history, request):
            seen.append((history, request))
            return np.zeros((len(request.levels), len(request.times)))

    forecast(study_of(known_ahead="shift"), {"spy": Spy()}, origin="2024-04-20")
    ((history, request),) = seen
    assert list(request.covariates) == ["shift"] and len(history.times) == 110 * 24 + 5
    np.testing.assert_array_equal(history.covariates["count"], np.arange(len(history.times)))
    np.testing.assert_array_equal(request.covariates["shift"], SHIFTS[110 * 24 + 9 :][:24])


def test_a_series_takes_its_own_columns_then_its_sites_then_the_fleets(tmp_path):
    pl.concat([POWER.with_columns(series_id=pl.lit(name)) for name in "abc"]).write_csv(
        tmp_path / "power.csv"
    )
    (tmp_path / "series.csv").write_text("series_id,site_id\na,north\nb,north\nc,south\n")
    (folder := tmp_path / "covariates").mkdir()
    (folder / "all.csv").write_text("time;price;note\n2024-01-01T01:00Z;1,5;x\n2024-01-01T02:00Z;1,5;y\n")
    (folder / "sites.csv").write_text(
        "site_id,time,price\nnorth,2024-01-01T01:00Z,2\nwest,2024-01-01T01:00Z,9\n"
    )
    (folder / "own.csv").write_text("series_id,time,price,open\na,2024-01-01T01:00Z,3,true\n")
    study = load_study(tmp_path)
    found = [study.covariates.of(meter) for meter in study.meters.values()]
    assert [columns["price"].values[0] for columns in found] == [3, 2, 1.5]
    assert any("no site is called 'west'" in warning for warning in study.warnings)


@pytest.mark.parametrize(
    ("table", "described", "message"),
    [
        (TABLE, {"known_ahead": ["shfit"]}, "no covariate is called 'shfit'; did you mean 'shift'"),
        (TABLE.with_columns(series_id=pl.lit("z")), {}, "no series is called 'z'"),
        (TABLE.select("time", note=pl.lit("x")), {}, "has no column of numbers"),
        (pl.concat([TABLE, TABLE.tail(1).with_columns(pl.col("count") + 1)]), {}, "appears twice"),
    ],
)
def test_mistakes_are_named(table, described, message):
    with pytest.raises(InputError, match=message):
        study_of(table, **described)


def test_daily_values_stamped_at_the_start_cover_their_own_day():
    daily = pl.DataFrame({"time": TIMES[23::24], "day": np.arange(HOURS // 24)})
    study = study_of(daily, known_ahead="day", stamps="start")
    readings, column = study.readings["a"], study.covariates.of(study.meters["a"])["day"]
    found = column.on_grid(readings.grid, readings.start, readings.start + 72)
    np.testing.assert_array_equal(found, np.repeat([np.nan, 0, 1], 24))


@given(st.sampled_from([10, 30, 60, 180]), st.booleans(), st.sets(st.integers(1, 40), min_size=1))
def test_values_reach_the_grid_as_a_slow_search_finds_them(minutes, ahead, stamps):
    step, times = minutes * MINUTE, np.array(sorted(stamps)) * minutes * MINUTE
    values = np.array(sorted(stamps), np.float32)
    for position, found in enumerate(Covariate(times, values, step, ahead).on_grid(Grid(HOUR), 0, 130)):
        since = position * HOUR - times
        if step <= HOUR:
            own = values[(since >= 0) & (since < HOUR)]
        else:
            own = values[(since <= 0) & (since > -step) if ahead else (since >= 0) & (since < step)]
        assert found == pytest.approx(own.mean() if len(own) else np.nan, nan_ok=True)


def test_the_store_follows_a_revised_covariate(tmp_path):
    revised = study_of(TABLE.with_columns(pl.col("shift").reverse()), known_ahead="shift")
    score(study_of(known_ahead="shift"), "boosted", store=tmp_path)
    assert score(revised, "boosted", store=tmp_path).scores.equals(score(revised, "boosted").scores)


def test_rows_with_impossible_stamps_are_left_out():
    strays = TABLE.head(2).with_columns(pl.col("time").dt.offset_by("-124y"))
    columns = (study := study_of(pl.concat([strays, TABLE]))).covariates.of(study.meters["a"])
    np.testing.assert_array_equal(columns["count"].values, TABLE["count"])


def test_a_shift_for_an_unknown_series_is_refused():
    with pytest.raises(InputError, match=r"shift for 'aa'.*did you mean 'a'"):
        study_of(TABLE.with_columns(series_id=pl.lit("a")), shift={"aa": "1h"})
