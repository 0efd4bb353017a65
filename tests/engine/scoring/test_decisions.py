"""Costs, peaks, warnings and coherence, held to slow twins that work on joined rows."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import NormalDist, median_low

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import InputError, score, study_from_frames
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast
from gridbench.engine.evaluation import tasks
from gridbench.engine.report.results import report_page
from gridbench.engine.scoring import daily_metrics, metrics
from gridbench.engine.scoring.blocks import MONDAY
from gridbench.engine.scoring.decisions.tables import DECISION_TABLES
from gridbench.engine.scoring.series.purchases import candidate_levels
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import DEFAULT_LEVELS, Config
from gridbench.kernels import energy_score, variogram_score
from tests.scored_studies import START, HeldFile, capped_generator, joined_rows, line, random_study

ZONE, ARMS = "Europe/Paris", ("a", "b", "manual_heuristic")
SIGNS = {"demand": 1, "export": -1}


def shifted(study, by):
    """Lower the readings and the forecasts, so that the first series exports."""
    readings = {key: replace(each, power=each.power - by) for key, each in study.readings.items()}
    files = {
        arm: replace(
            file,
            by_series={
                key: replace(own, quantiles=own.quantiles - by) for key, own in file.by_series.items()
            },
        )
        for arm, file in study.forecasts.items()
    }
    return replace(study, readings=readings, forecasts=files)


def configured(study, **config):
    return replace(study, config=Config.model_validate({"study": {"timezone": ZONE}} | config))


@pytest.fixture(scope="module")
def study():
    """It runs over a change of season and of the clocks. `s2` has a higher limit in spring."""
    meters = [
        Meter("s1", export_limit=3.0, parent_id="s2"),
        Meter("s2", limit=14.0, seasonal_limits=(("limit_spring", 15.0),)),
    ]
    study = random_study(days=95, leads=88, arms=ARMS, meters=meters, holes=0.004)
    readings = {
        key: replace(own, power=np.where(own.power == 0, np.nan, own.power))
        for key, own in study.readings.items()
    }
    return configured(shifted(replace(study, readings=readings), 9.5))


@pytest.fixture(scope="module")
def results(study):
    return score(study, jobs=1)


@pytest.fixture(scope="module")
def rows(study):
    """The joined rows, with each one's limits."""
    earlier = study.series("s1").usable[: 200 + 9 + 1]
    first = pl.col("series_id") == "s1"
    return joined_rows(study).with_columns(
        demand=pl.when(first)
        .then(np.nanpercentile(earlier, 99))
        .when(pl.col("start").dt.month() < 3)
        .then(14.0)
        .otherwise(15.0),
        export=pl.when(first).then(3.0),
        date=pl.col("start").dt.date(),
    )


def quantile_at(quantiles, level):
    """Lines on the normal's scale: between neighbours, and past the ends from the median."""
    above = np.searchsorted(DEFAULT_LEVELS, level - 1e-13)
    one, other = (5, 10) if above == 11 else (0, 5) if above == 0 else (above - 1, above)
    low, at, high = map(NormalDist().inv_cdf, (DEFAULT_LEVELS[one], level, DEFAULT_LEVELS[other]))
    return quantiles[:, one] + (at - low) / (high - low) * (quantiles[:, other] - quantiles[:, one])


def slow_purchases(rows, arm, direction, fixed=None):
    """Return each period once, with what was needed, bought and paid, and the level of each week."""
    own = rows.filter(pl.col("lead") >= 15, arm=arm).drop_nulls(direction)
    own = own.filter(pl.col("origin") == pl.col("origin").max().over("series_id", "time"))
    own = own.with_columns(week=(pl.col("origin") - MONDAY) // (7 * DAY))
    sign, limit, week = SIGNS[direction], own[direction].to_numpy(), own["week"].to_numpy()
    need, quantiles = (sign * own["actual"].to_numpy() - limit).clip(0), own["quantiles"].to_numpy()
    levels = [fixed] if fixed else candidate_levels(Config().flexibility)
    offers = {
        at: (sign * quantile_at(quantiles, at if sign > 0 else round(1 - at, 12)) - limit).clip(0)
        for at in levels
    }
    arrived = own.select(pl.col("time").max().over("series_id", "week"))["time"].to_numpy() + 3.5 * HOUR
    bought, chosen = np.zeros(len(own)), []
    for number in np.unique(week):
        past = arrived <= MONDAY + number * 7 * DAY
        safe = [at for at in levels if (need - offers[at]).clip(0)[past].sum() <= 0.05 * need[past].sum()]
        chosen.append(fixed or (0.95 if (need[past] > 0).sum() < 20 else [*safe, levels[-1]][0]))
        bought[week == number] = offers[chosen[-1]][week == number]
    cost = 75 * bought + 750 * np.minimum(bought, need) if sign > 0 else 100 * bought
    return own.with_columns(need=need, bought=bought, unmet=(need - bought).clip(0), cost=cost), chosen


@pytest.mark.parametrize("direction", SIGNS)
@pytest.mark.parametrize(
    ("name", "arm", "fixed"),
    [("a", "a", None), ("manual_heuristic_matched", ARMS[2], None), (ARMS[2], ARMS[2], 0.95)],
)
def test_costs_match_the_twin(results, rows, direction, name, arm, fixed):
    slow, chosen = slow_purchases(rows, arm, direction, fixed)
    assert fixed or len(set(chosen)) > 1
    for series_id, own in (("all", slow), ("s1", slow.filter(series_id="s1"))):
        need, bought, unmet, cost = own.select("need", "bought", "unmet", "cost").sum().row(0)
        expected = {"needed_mwh": need, "bought_mwh": bought, "unmet_fraction": unmet / need, "cost": cost}
        expected |= {"quantile": median_low(chosen), "periods": len(own)}
        found = line(results.flexibility, arm=name, series_id=series_id, direction=direction)
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-5)
        assert "prices are placeholders" in found["note"]
        assert ("synthetic" in found["note"]) == (direction == "demand")
    perfect = line(results.flexibility, arm="perfect_forecast", series_id="s1", direction=direction)
    assert perfect["cost"] == pytest.approx(0.95 * need * (825 if direction == "demand" else 100))
    if fixed:
        curve = line(results.cost_curves, arm=arm, direction=direction, quantile=fixed)
        assert curve["cost"] == pytest.approx(slow["cost"].sum())


def example(reading, limit, **flexibility):
    """The line of one half hour, whose q0.95 is 33 MW."""
    origin = datetime(2025, 1, 1, tzinfo=UTC)
    times = [origin + timedelta(hours=20, minutes=30 * n) for n in range(4)]
    mine = {"series_id": "s", "origin": origin, "time": times[:1], "q0.05": -33.0, "q0.5": 0.0, "q0.95": 33.0}
    results = score(
        pl.DataFrame({"series_id": "s", "time": times, "power": [reading, 20.0, 21.0, 22.0]}),
        series=pl.DataFrame({"series_id": "s", **limit}),
        forecasts={"mine": pl.DataFrame(mine)},
        settings={"flexibility": flexibility},
    )
    return {name: line(results.flexibility, arm="mine", series_id="s", direction=name) for name in SIGNS}


def test_the_worked_example_in_both_directions():
    demand = example(30.6, {"limit": 30.0}, quantile=0.95)["demand"]
    assert [demand[name] for name in ("bought_mwh", "needed_mwh", "cost")] == pytest.approx([1.5, 0.3, 337.5])
    assert demand["unmet_fraction"] == 0
    export = example(-34.0, {"export_limit": 30.0}, quantile=0.95, curtailment_price=10)["export"]
    assert [export[name] for name in ("cost", "unmet_fraction")] == pytest.approx([15, 0.25])
    assert export["note"] is None  # the price and the limit are both stated


def test_a_generators_output_is_export():
    found = example(30.6, {"kind": "generator", "limit": 30.0}, quantile=0.95)
    assert found["export"]["cost"] == pytest.approx(150)
    assert (found["demand"]["cost"], found["demand"]["note"]) == (None, "a generator has no demand")


@pytest.mark.parametrize(
    ("limit", "settings", "reason"),
    [
        ({"limit": 31.0}, {}, "the limit was never passed"),
        ({"limit": 30.0}, {"notice": "21h"}, "no forecast gives enough notice"),
        ({"kind": "primary"}, {}, "no limit is stated"),
    ],
)
def test_what_cannot_be_judged_is_blank_with_a_reason(limit, settings, reason):
    found = example(30.6, limit, **settings)["demand"]
    assert (found["cost"], found["unmet_fraction"], found["quantile"]) == (None, None, None)
    assert found["note"].startswith(reason)


def test_later_readings_do_not_change_what_was_bought_earlier(study, results):
    monday = 200 + 24 * 56 + 1  # the first reading that ends after the ninth week begins
    later = {
        key: replace(own, power=own.power * np.where(np.arange(len(own.power)) < monday - 3, 1, 1.5))
        for key, own in study.readings.items()
    }
    before, after = (
        each.totals.costs["curtailment_cost"].money
        for each in (results, score(replace(study, readings=later)))
    )
    assert np.array_equal(before[..., :9], after[..., :9]) and (after[:, 0, 11] > before[:, 0, 11]).any()


def slow_days(rows, arm):
    """Return a line for each whole day of each origin."""

    def chance(sign, limit):
        ordered = np.sort(sign * own["quantiles"].to_numpy())
        pairs = zip(ordered, own[limit].fill_null(np.inf), strict=True)
        return [0.0 if at >= row[-1] else 1 - np.interp(at, row, DEFAULT_LEVELS, 0) for row, at in pairs]

    own, actual, median = rows.filter(arm=arm), pl.col("actual"), pl.col("quantiles").arr.get(5)
    own = own.with_columns(pl.Series(f"{name}_chance", chance(sign, name)) for name, sign in SIGNS.items())
    hours = pl.col("time") / HOUR
    days = own.group_by("series_id", "origin", "date", maintain_order=True).agg(
        pl.len(),
        pl.first("lead", "capacity"),
        pl.max("demand_chance", "export_chance"),
        demand=(actual > pl.col("demand")).any(),
        export=(-actual > pl.col("export")).any(),
        peak=actual.max(),
        peak_bias=median.max() - actual.max(),
        minimum_bias=median.min() - actual.min(),
        peak_timing=(hours.get(median.arg_max()) - hours.get(actual.arg_max())).abs(),
        minimum_timing=(hours.get(median.arg_min()) - hours.get(actual.arg_min())).abs(),
    )
    return days.filter(pl.col("len") >= 22)


@pytest.fixture(scope="module")
def days(rows):
    return slow_days(rows, "b")


def test_peaks_match_the_twin(results, days):
    points = 100 / pl.col("capacity")
    figures = [pl.len().alias("days"), pl.mean("peak_timing", "minimum_timing")]
    for name in ("peak", "minimum"):
        error = pl.col(f"{name}_bias") * points
        figures += [error.mean(), error.abs().mean().alias(f"{name}_mae")]
    for keys, own in (
        ({}, days),
        ({"series_id": "s2"}, days.filter(series_id="s2")),
        ({"slice": "lead_24_48h"}, days.filter(pl.col("lead").is_between(25, 48))),
    ):
        expected, found = own.select(figures).row(0, named=True), line(results.peaks, arm="b", **keys)
        assert {key: found[key] for key in expected} == pytest.approx(expected)
    top = days.filter(series_id="s2").unique("date", keep="last").top_k(5, by="peak")
    found = line(results.peaks, arm="b", series_id="s2")
    assert found["top_days_percent"] == pytest.approx(100 * top["peak_bias"].sum() / top["peak"].sum())
    assert "conditioned on the outcome" in found["note"]


@pytest.mark.parametrize("direction", SIGNS)
def test_warnings_match_the_twin(results, days, direction):
    days = days.filter(series_id="s1") if direction == "export" else days
    days = days.with_columns(chance=f"{direction}_chance", passed=direction)
    last = days.unique(["series_id", "date"], keep="last")
    warned, passed = pl.col("chance") >= 0.25, pl.col("passed")
    counts = {"hits": warned & passed, "misses": ~warned & passed, "false_alarms": warned & ~passed}
    for name, own in (("lead_24_48h", days.filter(pl.col("lead").is_between(25, 48))), ("all", last)):
        found = line(results.overloads, arm="b", direction=direction, slice=name)
        expected = own.select(**counts).sum().row(0, named=True)
        assert {key: found[key] for key in counts} == expected and all(expected.values())
    notices = []
    for forecasts in days.filter(passed).partition_by("series_id", "date"):
        unbroken = forecasts.filter(warned.cum_min(reverse=True))
        notices += [(unbroken["lead"][0] - 1) / 24] if len(unbroken) else []
    assert found["notice_days"] == pytest.approx(np.mean(notices))
    chances = last.filter(pl.col("chance").is_between(0.25, 0.5, "left"))
    found = line(results.reliability, arm="b", direction=direction, low=0.25)
    expected = [len(chances), chances["chance"].mean(), chances["passed"].mean()]
    assert [found[name] for name in ("days", "chance", "observed")] == pytest.approx(expected)


def test_row_metrics_use_the_seasons_limit_and_the_export_limit(results, rows):
    first, second = (rows.filter(arm="a", series_id=key) for key in ("s1", "s2"))
    passed = line(results.scores, arm="a", series_id="s2")["exceedance"]
    assert passed == pytest.approx((second["actual"] > second["demand"]).mean())
    assert line(results.scores, arm="a")["exceedance_export"] == pytest.approx((first["actual"] < -3).mean())
    assert line(results.scores, arm="a", series_id="s2")["brier_export"] is None


def test_coherence_matches_the_twin(results, rows):
    slow = rows.filter(arm="b").unique(["series_id", "time"], keep="last")
    slow = slow.with_columns(median=pl.col("quantiles").arr.get(5))
    both = slow.filter(series_id="s2").join(slow.filter(series_id="s1"), ["origin", "time"])
    gaps = both["median"] - both["median_right"], both["actual"] - both["actual_right"]
    found = line(results.coherence, arm="b", series_id="s2")
    expected = [len(both), gaps[0].mean(), gaps[0].abs().mean(), gaps[1].abs().mean()]
    assert [found[name] for name in ("periods", "gap", "gap_mae", "metered_gap_mae")] == pytest.approx(
        expected
    )


def test_coherence_says_when_a_child_has_few_of_its_parents_periods(study, results):
    own = study.readings["s1"]
    dead = replace(own, power=np.where(np.arange(len(own.power)) < 400, own.power, np.nan))
    found = score(replace(study, readings={**study.readings, "s1": dead}), "b").coherence
    assert "most lack one of the children" in line(found, series_id="s2")["note"]
    assert line(results.coherence, arm="b", series_id="s2")["note"] is None


@pytest.mark.parametrize(("earlier", "used"), [(0, 28 * 48), (8, 28 * 48), (48, 48)])
def test_a_synthetic_limit_rests_on_at_least_a_day_of_readings(earlier, used):
    origin = datetime(2025, 1, 2, tzinfo=UTC)
    times = [origin + timedelta(minutes=30 * n) for n in range(1 - earlier, 40 * 48)]
    values = 10 + np.arange(len(times)) / 1000
    power = pl.DataFrame({"series_id": "s", "time": times, "power": values})
    mine = power.slice(earlier, 48).rename({"power": "value"}).with_columns(origin=origin)
    found = line(
        score(power, forecasts={"mine": mine}).flexibility, arm="mine", series_id="s", direction="demand"
    )
    assert found["limit"] == pytest.approx(np.percentile(values[:used], 99))


def test_a_fan_says_whether_its_limit_is_synthetic(results):
    assert {fan.series_id: fan.synthetic_limit for fan in results.fans} == {"s1": True, "s2": False}


def test_costs_and_daily_metrics_can_be_contrasts(study, results):
    tables = [{"arm": "a", "reference": "b", "metric": name} for name in ("cost", "peak_mae", "brier_export")]
    contrasts = score(configured(study, contrasts=tables)).contrasts
    cost, peak, brier = (line(contrasts, metric=each["metric"]) for each in tables)
    own, other = (line(results.flexibility, arm=arm, direction="demand") for arm in "ab")
    assert cost["percent"] == pytest.approx(100 * (own["cost"] / other["cost"] - 1))
    assert cost["low"] < cost["difference"] < cost["high"] and cost["block_scheme"].startswith("7-day")
    assert (
        f"a left {own['unmet_fraction']:.1%} of the need unmet" in cost["note"]
        and "placeholders" in cost["note"]
    )
    for found, table in ((peak, results.peaks), (brier, results.scores)):
        own, other = (line(table, arm=arm)[found["metric"]] for arm in "ab")
        assert found["difference"] == pytest.approx(own - other) and found["low"] < found["high"]


def test_an_arm_that_saves_money_by_running_more_risk_gets_no_verdict(study):
    low = shifted(study, 1.5).forecasts["a"]
    study = replace(study, forecasts={"a": study.forecasts["a"], "low": low})
    contrast = {"arm": "low", "reference": "a", "metric": "cost"}
    found = line(score(configured(study, contrasts=[contrast], flexibility={"quantile": 0.8})).contrasts)
    assert found["high"] < 0 and found["verdict"] is None and "left more of the need unmet" in found["note"]


class FailsAtS2:
    def predict(self, history, request):
        return np.full(len(request.times), 0.5 if np.nanmean(history.power) < 5 else 1 / 0)


def test_an_arm_that_fails_on_a_series_is_blank_there_and_in_its_pool(study):
    study = replace(study, config=Config.model_validate({"study": {"last_origin": "2024-01-30"}}))
    results = score(study, ["a", {"mine": FailsAtS2()}], jobs=1)
    for table, column in (
        (results.flexibility, "cost"),
        (results.overloads, "hits"),
        (results.peaks, "peak_mae"),
    ):
        table = table.filter(direction="demand") if "direction" in table else table
        found = {key: line(table, arm="mine", series_id=key) for key in ("all", "s1", "s2")}
        assert [own[column] is None for own in found.values()] == [True, False, True]
        assert found["s2"]["note"].startswith("the arm failed") and line(table, arm="a")[column] > 0


def test_tables_do_not_depend_on_batches(study, results, monkeypatch):
    monkeypatch.setattr(tasks, "_BATCH_SERIES", 1)
    apart = score(study, jobs=2)
    for name in DECISION_TABLES:
        assert_frame_equal(getattr(apart, name), getattr(results, name), check_exact=True)


def test_a_daily_metric_is_added_in_one_place(study, days, monkeypatch, request):
    highest = daily_metrics.DailyMetric(lambda own: np.maximum.reduceat(own.readings, own.offsets[:-1]), 0)
    monkeypatch.setitem(daily_metrics.DAILY_METRICS, "highest", highest)
    for cached in (metrics.sum_names, metrics.metrics_for, metrics.metric_named):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    assert line(score(study).peaks, arm="b")["highest"] == pytest.approx(days["peak"].mean())


def test_an_ensembles_days_are_scored_as_paths():
    study = random_study(
        days=4, leads=39, arms=("a",), holes=0, meters=[Meter("s", limit=13.5, capacity=100.0)]
    )
    rows = study.forecasts["a"].by_series["s"].rows
    actual = study.series("s").usable_at(rows.positions())
    members = np.nan_to_num(actual) + np.random.default_rng(0).normal(size=(9, len(rows)))
    results = score(replace(study, forecasts={"a": HeldFile({"s": Forecast(rows, None, members)}, None)}))
    tomorrow = [slice(39 * day + 15, 39 * day + 15 + size) for day, size in enumerate((24, 24, 23))]
    sizes, found = np.array([24, 24, 23]), line(results.scores)
    for name, kernel, scale in (
        ("energy", energy_score, sizes**0.5),
        ("variogram", variogram_score, sizes * (sizes - 1)),
    ):
        scores = np.concatenate([kernel(members[:, day], actual[day]) for day in tomorrow])
        assert found[f"{name}_score"] == pytest.approx((scores / scale).mean())
    chances = [(members[:, day].max(axis=1) > 13.5).mean() for day in tomorrow]
    bins = results.reliability
    assert (bins["chance"] * bins["days"]).sum() == pytest.approx(sum(chances))


def test_the_page_gives_a_manager_the_costs_with_their_caveats(results):
    sections = {section.title: section for section in report_page(results).sections}
    words = sections["The cost of flexibility"].blocks[0].text
    cost = line(results.flexibility, arm="a", direction="demand")
    assert f"a would have cost {cost['cost']:,.0f} and left {cost['unmet_fraction']:.1%} unmet" in words
    assert words.endswith("Prices are placeholders; some of the limits are synthetic.")
    assert all(
        sections[title].blocks for title in ("Warnings of overloads", "Daily peaks and minima", "Coherence")
    )


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [
        ({"export_limit": -3.0}, {}, "export_limit is -3; write its size"),
        ({"limit_winter": 3.0}, {}, "has no limit_spring; give it, or give limit"),
        ({}, {"flexibility": {"unmet": 5}}, "flexibility.unmet"),
        ({}, {"flexibility": {"unmet": 0.1, "quantile": 0.9}}, "not both"),
    ],
)
def test_mistakes_are_named(series, settings, message):
    times = pl.Series(START + np.arange(4) * HOUR).cast(pl.Datetime("us", "UTC"))
    power = pl.DataFrame({"series_id": "s", "time": times, "power": [1.0, 2, 3, 2]})
    with pytest.raises(InputError, match=message):
        study_from_frames(power, series=pl.DataFrame({"series_id": "s", **series}), settings=settings)


def test_seasons_follow_the_hemisphere():
    limits = {"limit": 40.0, "limit_summer": 30.0, "longitude": 0.0}
    south, north = (example(30.6, limits | {"latitude": at}, quantile=0.95)["demand"] for at in (-30.0, 30.0))
    assert (south["needed_mwh"], north["needed_mwh"]) == pytest.approx((0.3, 0))


@pytest.mark.parametrize("precision", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("limit", [4.9, None])
def test_output_that_is_capped_at_its_limit_does_not_pass_it(precision, limit):
    study = capped_generator(precision, limit)
    results = score(study, "manual_heuristic", jobs=1)
    warned = line(results.overloads, series_id="farm", direction="export")
    assert (warned["overloads"], warned["false_alarms"]) == (0, 0)
    paid = line(results.flexibility, arm="manual_heuristic", series_id="farm", direction="export")
    assert (paid["needed_mwh"], paid["cost"]) == (0, None) and limit in (paid["limit"], None)
    assert line(results.scores, series_id="farm")["brier"] == 0


def test_an_mva_meter_is_not_said_to_keep_within_its_export_limit():
    found = example(30.6, {"unit": "MVA", "limit": 30.0, "export_limit": 5.0}, quantile=0.95)["export"]
    assert (found["needed_mwh"], found["note"]) == (None, "an MVA meter cannot show export")


def two_files(hours, contrast):
    """Score `band`, which has no median, and `full`, at a parent and child that are always overloaded."""
    stamps = pl.Series(START + np.arange(1, 73) * HOUR).cast(pl.Datetime("us", "UTC"))
    power = pl.concat(
        pl.DataFrame({"series_id": name, "time": stamps, "power": 5.0 + np.arange(72) % 7}) for name in "pc"
    )
    band = power.filter(pl.col("time").is_between(stamps[24], stamps[23 + hours])).select(
        "series_id", "time", origin=stamps[23], **{"q0.1": 4.0, "q0.9": 12.0}
    )
    return score(
        power,
        series=pl.DataFrame({"series_id": ["p", "c"], "parent_id": [None, "p"], "limit": 1.0}),
        forecasts={"band": band, "full": band.with_columns(**{"q0.5": 8.0})},
        settings={"contrasts": [{"arm": "band", "reference": "full", "metric": contrast}]},
    )


@pytest.mark.parametrize(
    ("hours", "metric", "reason"),
    [
        (12, "cost", "no forecast gives enough notice"),
        (24, "curtailment_cost", "has a limit on export"),
        (12, "peak_mae", "no origin forecasts a whole local day"),
        (24, "peak_mae", "there is no peak_mae for band"),
        (24, "energy_score", "there is no energy_score for band or full"),
    ],
)
def test_a_contrast_with_no_rows_gives_the_true_reason(hours, metric, reason):
    note = two_files(hours, metric).contrasts["note"][0]
    assert reason in note and "never passed" not in note


def test_an_arm_with_no_median_has_that_reason_for_its_blanks():
    results = two_files(24, "score")
    for table in (results.peaks.filter(slice="all", series_id="p"), results.coherence):
        assert [note == "the arm has no median" for note in table["note"]] == [True, False]
