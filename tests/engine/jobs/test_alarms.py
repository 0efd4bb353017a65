import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from gridbench.engine.contrasts.drift import FALSE_ALARM_RATE, coverage_drift, discoveries, score_drift
from gridbench.engine.jobs.alarms import Tolerances, drift_alarms
from gridbench.engine.jobs.weekly_history import Weeks, add_weeks
from tests.commands import run_gridbench

START = datetime(2024, 1, 1, tzinfo=UTC)
DEFAULTS = Tolerances(worse_by=0.1, coverage_within=0.05)


def steady(series, weeks=30, noise=0.05):
    sums = np.tile([100, 100, 200, 90, 100.0], (series, weeks, 1))
    sums[..., 1] *= np.exp(noise * np.random.default_rng(0).normal(size=(series, weeks)))
    return sums


def raised(loss=1.0, persistence=1.0, coverage=0.9, noise=0.05, at=slice(None), series=3):
    """The alarms after 30 weeks, when the last five change at some series."""
    sums = steady(series, noise=noise)
    sums[at, -5:] *= [1, loss, persistence, coverage / 0.9, 1]
    ids, weeks = [f"s{n}" for n in range(series)], Weeks(2817, sums, np.zeros((3, series)))
    return " ".join(drift_alarms("mine", weeks, ids, np.ones(series, bool), 90, DEFAULTS))


def test_an_arm_is_worse_only_beyond_the_season_and_its_own_noise():
    assert raised() == raised(loss=4, persistence=4) == raised(persistence=0.7) == ""
    assert "become worse" in raised(loss=1.4) and "since the week of 2024-06-24" in raised(loss=1.4)
    assert raised(loss=1.4, noise=0.5) == ""
    assert "become worse" in raised(loss=3, persistence=2)


def test_calibration_is_lost_only_beyond_the_tolerance():
    assert raised(coverage=0.84) == ""
    assert raised(coverage=0.7) == (
        "mine has lost calibration: its 90% band covers 70.0% since the week of 2024-06-24, "
        "at series s0, s1, s2"
    )


@pytest.mark.parametrize("fault", [{"loss": 3}, {"coverage": 0.3}])
def test_an_alarm_names_the_series_responsible_even_if_the_pool_hardly_moves(fault):
    assert raised(at=1, **fault).endswith("mostly at series s1")
    assert raised(at=1234, series=2500, **fault).endswith(", at series s1234")


@pytest.mark.parametrize("noise", [0.15, 0.4])
def test_a_sound_arm_seldom_alarms_though_it_is_checked_every_week_with_no_tolerance(noise):
    sums = steady(2000, 34, noise)
    sums[..., 3] += np.random.default_rng(1).normal(0, 4, sums.shape[:2]).clip(max=10)
    for test in (score_drift, lambda weekly, within: coverage_drift(weekly, within, 0.9)):
        alarmed = np.array(
            [test(sums[:, :weeks], 0).e_value >= 1 / FALSE_ALARM_RATE for weeks in range(1, 35)]
        )
        assert 0 < alarmed.mean() <= 0.01 and alarmed.mean(axis=1).max() <= FALSE_ALARM_RATE


def test_the_bar_for_a_series_falls_as_more_of_them_drift():
    assert discoveries(np.array([79, 1, 1, 39])).tolist() == [False] * 4
    assert discoveries(np.array([40, 1, 1, 40])).tolist() == [True, False, False, True]


class Night:
    """A study of three series and a vendor's file, as it stands on some day."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "forecasts").mkdir()

    def __call__(self, day, last=None, series="abc", leads=24, every=1, first=0, bias=0.0):
        def table(ids, hours):
            keys = pl.DataFrame({"series_id": list(ids)}).join(hours, how="cross")
            return keys.with_columns(time=pl.lit(START) + pl.duration(hours="hour"))

        power = table("abc", pl.DataFrame({"hour": range(24 * day)}))
        noise = np.random.default_rng(0).normal(size=(3, 24 * 200))[:, : 24 * day].ravel()
        power.select("series_id", "time", power=10 + pl.Series(noise)).write_parquet(
            self.folder / "power.parquet"
        )
        origins = pl.DataFrame({"at": range(24 * first, 24 * (last or day), 24 * every)})
        rows = origins.join(pl.DataFrame({"lead": range(1, leads + 1)}), how="cross")
        rows = table(series, rows.with_columns(hour=pl.col("at") + pl.col("lead")))
        quantiles = {"q0.05": 8.355, "q0.5": 10.0, "q0.95": 11.645}
        rows = rows.select("series_id", "time", origin=pl.lit(START) + pl.duration(hours="at"), **quantiles)
        rows.with_columns(pl.col("^q0.*$") + bias).write_parquet(self.folder / "forecasts" / "vendor.parquet")
        return self.again()

    def again(self, watch="vendor"):
        status, logged = run_gridbench("score", self.folder, "--jobs", 1, "--fail-on", watch)
        alarms = " ".join(line for line in logged.splitlines() if line.startswith("alarm: "))
        assert status == (3 if alarms else 0), logged
        return alarms


@pytest.fixture
def night(tmp_path):
    return Night(tmp_path)


def test_a_file_that_stopped_is_stale_even_on_the_first_night(night):
    assert "vendor is stale: readings go on, but it has no origin after 2024-01-30" in night(90, last=30)


def test_a_long_forecast_is_stale_before_its_last_period_has_passed(night):
    assert night(40, leads=336) == night(42, last=40, leads=336) == ""
    assert "vendor is stale" in night(45, last=40, leads=336)
    assert night(46, leads=336) == ""


def test_weekly_forecasts_and_a_study_that_ends_are_not_stale(night):
    assert night(64, every=7) == night(70, every=7) == ""
    (night.folder / "gridbench.toml").write_text("[study]\nlast_origin = 2024-02-26")
    assert night(150, last=60, every=7) == ""


def test_series_that_are_dropped_stay_missing_until_they_return(night):
    assert night(40, series="ab") == night(41) == ""
    for day in (42, 43):
        assert "vendor no longer forecasts series b, c" in night(day, series="a")
    assert night(44) == ""


@pytest.mark.parametrize("watch", ["vendor", "all"])
def test_a_file_that_has_gone_is_missing(night, watch):
    assert night(40) == ""
    (night.folder / "forecasts" / "vendor.parquet").rename(night.folder / "forecasts" / "other.parquet")
    assert "vendor is missing" in night.again(watch=watch)


def test_no_rows_at_all_is_an_alarm(night):
    (night.folder / "gridbench.toml").write_text("[study]\nfirst_origin = 2024-02-01")
    assert "there are no rows to score" in night(40, last=10)


@pytest.mark.parametrize("broken", ["a", "abc"])
def test_a_model_that_crashes_raises_an_alarm_of_its_own(night, broken):
    (night.folder / "mine.py").write_text(
        "import numpy as np\nclass Model:\n    def predict_quantiles(self, history, request):\n"
        f"        assert history.series.id not in {broken!r}\n"
        "        return np.ones((len(request.levels), len(request.times)))"
    )
    (night.folder / "gridbench.toml").write_text(
        '[study]\nhorizon = "24h"\n[arms.mine]\nmodel = "mine.py:Model"'
    )
    assert night(40) == ""
    assert "mine failed on series a" in night.again(watch="mine")


@pytest.mark.parametrize(
    ("on_b", "alarm"),
    [
        ("raise SystemExit(0)", "mine failed on series b: RuntimeError: the model called sys.exit(0)"),
        ("return np.full(len(request.times), np.nan)", "mine is missing 3"),
    ],
)
def test_a_model_that_exits_or_gives_only_blanks_raises_an_alarm(night, on_b, alarm):
    (night.folder / "mine.py").write_text(
        "import numpy as np\nclass Model:\n    def predict(self, history, request):\n"
        f"        if history.series.id == 'b': {on_b}\n"
        "        return np.full(len(request.times), 10.0)"
    )
    (night.folder / "gridbench.toml").write_text(
        '[study]\nhorizon = "24h"\nfirst_origin = 2024-02-10\norigin_time = "00:00"\n'
        '[arms.mine]\nmodel = "mine.py:Model"'
    )
    assert night(60) == ""
    assert alarm in night.again(watch="mine")


def test_readings_that_stop_while_forecasts_go_on_draw_a_warning(night):
    assert night(30, last=40) == ""
    _, logged = run_gridbench("score", night.folder, "--jobs", 1, "--fail-on", "vendor")
    assert "only up to the origin of 2024-01-30, since its later ones have no readings" in logged


def test_weeks_that_now_score_worse_raise_an_alarm_until_they_are_mended(night):
    assert night(40) == ""
    for day in (41, 42):
        alarms = night(day, bias=1.6 * (pl.col("series_id") == "b"))
        assert "where it once scored" in alarms and "mostly at series b;" in alarms
    assert night(43) == ""


def test_scores_are_not_compared_once_the_leads_have_changed(night):
    assert night(40, leads=24) == ""
    assert "worse" not in night(41, leads=336, bias=1)


def test_a_file_that_holds_only_its_last_fortnight_is_judged_against_earlier_nights(night):
    for day in range(14, 99, 14):
        assert night(day, first=day - 14) == ""
    assert "worse in recent weeks" in night(112, first=98, bias=2)


def test_a_file_that_shrinks_to_its_first_lead_is_missing_leads(night):
    assert night(40) == ""
    for day in (41, 42):
        assert "reaches 1 h ahead, not the usual 24 h, for series a, b, c" in night(day, leads=1)
    assert night(43) == ""


@pytest.mark.parametrize(
    ("kept", "alarm"),
    [
        (
            (pl.col("origin") < pl.col("origin").max())
            | (pl.col("time") - pl.col("origin") <= pl.duration(hours=1)),
            True,
        ),
        (pl.col("time") <= pl.col("origin").max() + pl.duration(hours=1), False),
    ],
)
def test_a_last_forecast_is_too_short_unless_the_whole_file_ends_there(night, kept, alarm):
    night(40, leads=72)
    shutil.rmtree(night.folder / "results")
    path = night.folder / "forecasts" / "vendor.parquet"
    pl.read_parquet(path).filter(kept).write_parquet(path)
    assert ("missing leads" in night.again()) == alarm


def test_a_shorter_horizon_in_the_study_is_not_missing_leads(night):
    assert night(40) == ""
    (night.folder / "gridbench.toml").write_text('[study]\nhorizon = "6h"')
    assert night(41) == night(42) == ""


def test_scoring_an_old_file_again_loses_no_later_weeks(tmp_path):
    def weeks_held(weeks, last_week):
        record = add_weeks(tmp_path / "weeks.parquet", ("a",), steady(1, weeks), last_week, np.ones(1))
        return np.count_nonzero(record.sums[0, :, 0])

    assert [weeks_held(20, 2820), weeks_held(2, 2805), weeks_held(2, 2821)] == [20, 5, 21]


def test_a_damaged_record_of_weeks_is_named(night):
    night(30)
    [path] = (night.folder / "results/history/weeks").iterdir()
    path.write_bytes(path.read_bytes()[:99])
    status, logged = run_gridbench("score", night.folder, "--jobs", 1)
    assert status == 2 and f"{path.name}: cannot be read" in logged


@pytest.mark.parametrize(
    ("score", "series", "alarm"), [(3.0, "abc", ""), (1.0, "abc", "worse"), (3.0, "ab", "series c")]
)
def test_a_history_of_format_1_is_kept_and_used(night, score, series, alarm):
    history = night.folder / "results" / "history"
    history.mkdir(parents=True)
    (history / "scores.csv").write_text(
        "last_origin,arm,series,rows,score,coverage,recent_rows,recent_score,recent_coverage,band,levels,"
        "horizon,labels,format\n"
        f"2024-02-08T00:00:00+00:00,vendor,3,99,{score},0.9,9,{score},0.9,90,0.05 0.5 0.95,,,1\n"
    )
    (history / "capacities.csv").write_text("series_id,capacity,format\na,13,1\nb,13,1\nc,13,1\n")
    old, alarms = pl.read_csv(history / "scores.csv"), night(40, series=series)
    assert alarm in alarms and bool(alarm) == bool(alarms)
    new = pl.read_csv(history / "scores.csv")
    assert len(new) == 2 and new.select(old.columns).row(0) == old.row(0)


def test_columns_added_to_the_history_by_hand_are_kept(night):
    night(30)
    paths = sorted((night.folder / "results" / "history").glob("*.csv"))
    for path in paths:
        pl.read_csv(path).with_columns(note=pl.lit("007")).write_csv(path)
    assert night(31) == night.again() == ""
    notes = {path.stem: pl.read_csv(path, infer_schema=False)["note"].to_list() for path in paths}
    assert notes == {"capacities": ["007"] * 3, "covered": ["007"] * 3, "scores": ["007", None]}


def test_a_capacity_is_fixed_anew_only_once_it_is_far_outgrown(night):
    night(30)
    path = night.folder / "results" / "history" / "capacities.csv"
    pl.read_csv(path).with_columns(capacity=pl.Series([0.001, 10, 12])).write_csv(path)
    assert night(31) == ""
    assert pl.read_csv(path)["capacity"].round().to_list() == [12, 10, 12]
