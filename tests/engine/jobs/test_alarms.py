from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from gridbench.engine.jobs.alarms import Tolerances, accuracy_alarms
from gridbench.engine.jobs.history import figures_of
from tests.commands import run_gridbench

START = datetime(2024, 1, 1, tzinfo=UTC)
DEFAULTS = Tolerances(worse_by=0.1, coverage_within=0.05)


def raised(loss=1.0, persistence=1.0, coverage=0.9, noise=0.0, same_days=False):
    """The alarms after 30 steady weeks, when the last five change."""
    steady = np.tile([100, 100, 200, 90, 100.0], (30, 1))
    steady[:, 1] *= np.exp(noise * (-1) ** np.arange(30))
    changed = steady.copy()
    changed[-5:] *= [1, loss, persistence, coverage / 0.9, 1]
    days = ["1", "1" if same_days else "2"]
    lines = pl.DataFrame([figures_of(steady), figures_of(changed)]).with_columns(
        last_origin=pl.Series(days), band=90
    )
    return " ".join(accuracy_alarms("mine", lines, DEFAULTS))


def test_an_arm_is_worse_only_beyond_the_season_and_its_own_noise():
    assert raised() == raised(loss=2, persistence=2) == raised(persistence=0.5) == ""
    assert "become worse" in raised(loss=1.25)
    assert raised(loss=1.25, noise=0.3) == ""
    assert "become worse" in raised(loss=1.25, noise=0.3, same_days=True)
    assert "become worse" in raised(loss=3, persistence=2, noise=0.3)


def test_calibration_is_lost_only_beyond_the_tolerance():
    assert raised(coverage=0.82) == ""
    assert (
        raised(coverage=0.7) == "mine has lost calibration: its 90% band covers 70.0% over the recent weeks"
    )


class Night:
    """A study of three series and a vendor's file, as it stands on some day."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "forecasts").mkdir()

    def __call__(self, day, last=None, series="abc", leads=24, every=1):
        def table(ids, hours):
            keys = pl.DataFrame({"series_id": list(ids)}).join(hours, how="cross")
            return keys.with_columns(time=pl.lit(START) + pl.duration(hours="hour"))

        power = table("abc", pl.DataFrame({"hour": range(24 * day)}))
        noise = np.random.default_rng(0).normal(size=(3, 24 * 200))[:, : 24 * day].ravel()
        power.select("series_id", "time", power=10 + pl.Series(noise)).write_parquet(
            self.folder / "power.parquet"
        )
        origins = pl.DataFrame({"at": range(0, 24 * (last or day), 24 * every)})
        rows = origins.join(pl.DataFrame({"lead": range(1, leads + 1)}), how="cross")
        rows = table(series, rows.with_columns(hour=pl.col("at") + pl.col("lead")))
        quantiles = {"q0.05": 8.355, "q0.5": 10.0, "q0.95": 11.645}
        rows = rows.select("series_id", "time", origin=pl.lit(START) + pl.duration(hours="at"), **quantiles)
        rows.write_parquet(self.folder / "forecasts" / "vendor.parquet")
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


def test_scores_are_not_compared_once_the_leads_have_changed(night):
    assert night(40, leads=24) == ""
    history = night.folder / "results/history/scores.csv"
    pl.read_csv(history).with_columns(score=0.1, recent_score=0.1).write_csv(history)
    assert night(41, leads=336) == ""
    assert "worse" in night(41, leads=24)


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
