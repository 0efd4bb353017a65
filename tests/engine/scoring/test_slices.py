from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, score
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.jobs.score import score_study
from gridbench.engine.scoring.blocks import ORIGIN_MONTH, TIME_MONTH, BlockScheme
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.study.model import Event
from gridbench.engine.study.series import Meter
from gridbench.engine.weather.sun import sun_at
from tests.scored_studies import START, joined_rows, line, random_study, slow_score

EVENT = Event("s1", START + 30 * DAY, START + 33 * DAY + 5 * HOUR)
start, lead, first_series = pl.col("start").dt, pl.col("lead"), pl.col("series_id") == "s1"


def in_event(time):
    return first_series & time.is_between(EVENT.start, EVENT.end, closed="right")


def lag(cycle):
    """Origins are at 09:00, so the newest usable reading ends at 05:00."""
    newest = pl.col("origin") - 4 * HOUR
    return (
        newest
        if cycle is None
        else pl.col("time") - ((pl.col("time") - newest) / cycle).ceil().cast(int) * cycle
    )


CONDITIONS = {
    "lead_0_24h": lead <= 24,
    "lead_96_168h": lead.is_between(97, 168),
    "lead_over_336h": lead > 336,
    "month_2024-07": (start.year() == 2024) & (start.month() == 7),
    "winter": start.month().is_in([12, 1, 2]),
    "autumn": start.month().is_in([9, 10, 11]),
    "odd_months": start.month() % 2 == 1,
    "even_months": start.month() % 2 == 0,
    "daylight": first_series & (pl.col("sun") >= 5),
    "twilight": first_series & pl.col("sun").is_between(0, 5),
    "night": first_series & (pl.col("sun") < 0),
    "winter_evenings": start.month().is_in([11, 12, 1, 2]) & start.hour().is_between(17, 22),
    "christmas": (start.date() <= date(2024, 1, 4))
    | start.date().is_between(date(2024, 12, 18), date(2025, 1, 4)),
    "holidays": start.strftime("%m-%d").is_in(
        ["01-01", "03-29", "04-01", "05-06", "05-27", "08-26", "12-25", "12-26"]
    ),
    "in_switching": in_event(pl.col("time")),
    "outside_switching": ~in_event(pl.col("time")),
    "lag_in_event": in_event(lag(None)) | in_event(lag(DAY)) | in_event(lag(7 * DAY)),
    "second": ~first_series,
    "peaks": (start.hour() == 17) & (start.weekday() <= 5) & (lead <= 48),
    "late": (pl.col("origin") >= START + 182 * DAY) & first_series,
    "high": pl.col("actual") > 22,
    "high_in_winter": (pl.col("actual") > 22) & start.month().is_in([12, 1, 2]),
}


@pytest.fixture(scope="module")
def study():
    slices = {
        "peaks": "hour = 17 AND weekday <= 5 AND lead_hours <= 48",
        "late": "origin >= '2024-07-01' AND series_id = 's1'",
        "high": "actual > 22",
        "high_in_winter": "high AND winter",
    }
    settings = {"timezone": "Europe/London", "holidays": "GB-ENG"}
    study = random_study(
        days=375, leads=350, every=4, study=settings, slices=slices, groups={"second": ["s2"]}
    )
    return replace(study, events=(EVENT,))


@pytest.fixture(scope="module")
def results(study):
    return score(study, slices="all")


@pytest.fixture(scope="module")
def rows(study):
    rows = joined_rows(study).filter(arm="b")
    return rows.with_columns(sun=sun_at(rows["time"].to_numpy() - HOUR // 2, 51, -3).elevation)


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_slice_holds_the_rows_that_define_it(results, rows, name):
    found, chosen = line(results.scores, arm="b", slice=name), rows.filter(CONDITIONS[name])
    assert (found["rows"], found["score"]) == pytest.approx((len(chosen), slow_score(chosen)), rel=1e-10)


def test_a_slice_chosen_by_the_actual_gets_no_verdict(results):
    assert [piece.name for piece in results.totals.slices if piece.by_actual] == ["high", "high_in_winter"]
    assert line(results.contrasts, slice="high_in_winter")["verdict"] is None


def test_other_slices_and_threads_do_not_change_a_bit(study, results):
    plain = score(study, jobs=1).scores
    assert plain.equals(results.scores.filter(pl.col("slice").is_in(plain["slice"].unique().to_list())))
    assert "winter" not in plain["slice"]


def test_the_study_can_turn_a_built_in_slice_on():
    results = score_study(random_study(days=3, slices={"light": True, "twilight": False}))
    assert results.totals.slice_names[-2:] == ("daylight", "night")


def test_slices_that_are_named_beside_all_still_count():
    study = random_study(days=3)
    assert {"night", "outside_detected"} <= set(score(study, slices="all,outside_detected").scores["slice"])
    with pytest.raises(InputError, match="did you mean 'winter'"):
        score(study, slices=["all", "wintr"])


def test_a_slice_that_the_data_cannot_fill_says_what_it_needs():
    warnings = score(random_study(days=3, holes=0), slices="cold_nights").warnings
    assert warnings == (
        "the slice cold_nights has no rows; it needs weather, and a night forecast under 2 °C",
    )


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        ({"x": "huor > 3"}, "slices.x: no column or slice is called 'huor'; did you mean 'hour'"),
        ({"x": "hour >"}, "slices.x: cannot use 'hour >'"),
        ({"x": "hour + 1"}, "true or false"),
        ({"x": "hour > 'noon'"}, "slices.x: cannot use"),
        ({"x": "y", "y": "x"}, "x -> y -> x"),
        ({"winter": "month = 1"}, "has this name"),
        ({"x": 3}, "in quotes"),
        ({"cold_night": True}, "did you mean 'cold_nights'"),
    ],
)
def test_mistakes_in_slices_are_named(slices, message):
    with pytest.raises(InputError, match=message):
        score_study(random_study(days=2, slices=slices))


@pytest.mark.parametrize(
    "scheme", [ORIGIN_MONTH, TIME_MONTH, BlockScheme("origin", 28), BlockScheme("time", 10)]
)
@pytest.mark.parametrize("days", [80, 200])
def test_blocks_hold_their_own_rows(scheme, days):
    study = random_study(days=days, every=3, study={"first_origin": "2024-01-01", "timezone": "Asia/Tokyo"})
    totals = score_study(study, request=ScoreRequest(("winter_evenings",), block_schemes=(scheme,))).totals
    blocks = totals.by_block("score", scheme)
    rows = joined_rows(study).filter(CONDITIONS["winter_evenings"], arm="b", series_id="s2")
    instants = rows["origin"] if scheme.by == "origin" else rows["time"] - HOUR
    block = np.searchsorted(blocks.starts, instants, "right") - 1
    assert blocks.starts[0] == START
    np.testing.assert_array_equal(blocks.counts[1, -1], np.bincount(block, minlength=len(blocks.starts)))
    for number in np.unique(block):
        mean = blocks.sums[1, 1, -1, number] / blocks.counts[1, -1, number]
        assert mean == pytest.approx(slow_score(rows.filter(block == number)))


def test_only_a_short_span_can_be_blocked_afterwards():
    short, long = (score_study(random_study(days=days, every=5)).totals for days in (60, 200))
    assert len(short.by_block("mae", BlockScheme("origin", 10)).starts) == 6
    assert BlockScheme("origin", 1) not in long.blocks


def test_fans_show_a_typical_and_the_worst_origin(results, rows, study):
    typical, worst = (fan for fan in results.fans if fan.series_id == "s1")
    own = joined_rows(study).filter(arm="a", series_id="s1").with_columns(day=start.date())
    median = pl.col("quantiles").arr.get(results.totals.levels.index(0.5))
    last_day = own.filter(pl.col("origin") == pl.col("origin").max())["day"].min()
    latest = own.unique("time", keep="last").filter(pl.col("day") <= last_day)
    latest = latest.select("day", error=(median - pl.col("actual")).abs())
    weeks = own.filter(lead <= 168).group_by("origin").agg(first=pl.min("day"), last=pl.max("day"))
    scores = {
        origin: latest.filter(pl.col("day").is_between(first, last))["error"].mean()
        for origin, first, last in weeks.rows()
    }
    assert (worst.kind, worst.chosen_by, worst.origin) == ("worst", "a", max(scores, key=scores.get))
    assert 0.4 < np.mean(np.array(list(scores.values())) < scores[typical.origin]) < 0.6
    shown = rows.filter(lead <= 168, origin=worst.origin, series_id="s1")
    places = np.searchsorted(worst.times, shown["time"])
    np.testing.assert_allclose(worst.quantiles["b"][:, places].T, shown["quantiles"].to_numpy(), rtol=1e-6)
    np.testing.assert_array_equal(worst.actual[places], shown["actual"])


@pytest.mark.parametrize(
    ("zone", "latitude", "season"),
    [
        ("Australia/Brisbane", None, "summer"),
        ("Australia/Queensland", None, "summer"),
        ("UTC", -27.5, "summer"),
        ("Australia/Brisbane", 51.0, "winter"),
        ("America/Chicago", None, "winter"),
        ("UTC", None, "winter"),
    ],
)
def test_seasons_follow_the_hemisphere(zone, latitude, season):
    study = random_study(
        days=9, meters=[Meter("s", latitude=latitude, longitude=0)], study={"timezone": zone}
    )
    slices = set(score_study(study, request=ScoreRequest(("season", "winter_evenings"))).scores["slice"])
    assert slices & {"winter", "summer"} == {season}
    assert ("winter_evenings" in slices) == (season == "winter")


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        ({"x": " OR ".join(["hour = 1"] * 101)}, "302 names, keywords and operators, and the limit is 300"),
        ({"x": "(" * 500 + "hour = 1" + ")" * 500}, "levels of nesting"),
        ({"x": "night" + " BETWEEN false AND true" * 40}, "uses of BETWEEN"),
        ({"x": f"series_id = '{'a' * 100_000}'"}, "characters"),
        ({f"s{n}": f"s{n + 1}" for n in range(2000)} | {"s2000": "night"}, "nested over 8 deep"),
        ({"x": "y OR z", "y": " OR ".join(["night"] * 90), "z": "NOT y"}, "with the slices that it uses"),
    ],
)
def test_a_huge_sql_slice_is_refused(slices, message):
    with pytest.raises(InputError, match=message):
        score_study(random_study(days=2, slices=slices))


def test_a_long_list_of_values_is_within_the_limit():
    listed = ", ".join(f"'s{n} (OR)'" for n in range(2500))
    scores = score_study(random_study(days=2, slices={"x": f"series_id IN ('s1', {listed})"})).scores
    assert set(scores.filter(slice="x")["series_id"]) == {"all", "s1"}
