"""`forecast --paths` and the watch list."""

from dataclasses import replace
from datetime import date
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.cli.printing.decisions import print_watch_list
from gridbench.engine import InputError, export_forecasts, forecast, score, simulate, study_from_frames
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.evaluation.explaining.generation import Separator
from tests.commands import gridbench
from tests.scored_studies import START, capped_generator, line

STAMP, LEVELS = pl.Datetime("us", "UTC"), (0.05, 0.25, 0.5, 0.75, 0.95)
DAYS, LEADS, IDS = 100, 39, ("a", "b", "c")
LAST = date(2024, 4, 9)  # the last origin's day

pytestmark = pytest.mark.filterwarnings("ignore:.*days of past errors")


def study_of(levels=LEVELS, **settings):
    """Errors are standard normal and last for a UTC day. `a` and `b` share theirs, and `c` exports."""
    random = np.random.default_rng(0)
    shared, own = random.normal(size=(2, DAYS)).repeat(24, axis=1)
    times, means = START + (1 + np.arange(24 * DAYS)) * HOUR, np.array([10.0, 20, -10])
    power = means[:, None] + [shared, shared, own] + random.normal(0, 0.05, (3, 24 * DAYS))
    series, day, lead = np.indices((3, DAYS, LEADS)).reshape(3, -1)
    origin = START + day * DAY + 9 * HOUR
    mine = {"series_id": np.take(IDS, series), "origin": origin, "time": origin + (lead + 1) * HOUR}
    mine |= {f"q{at}": means[series] + z for at, z in zip(levels, normal_quantiles(levels), strict=True)}
    readings = {"series_id": np.repeat(IDS, len(times)), "time": np.tile(times, 3), "power": power.ravel()}
    return study_from_frames(
        pl.DataFrame(readings).cast({"time": STAMP}),
        series=pl.DataFrame(
            {"series_id": IDS, "limit": [10.0, 99, None], "export_limit": [None, None, 11.0]}
        ),
        forecasts={"mine": pl.DataFrame(mine).cast({"origin": STAMP, "time": STAMP})},
        settings=settings,
    )


@pytest.fixture(scope="module")
def study():
    return study_of(groups={"alike": ["a", "b"], "apart": ["a", "c"]})


def members_of(frame, count):
    return frame["value"].to_numpy().reshape(len(IDS), -1, count)


def test_paths_keep_the_quantiles_and_move_as_the_errors_did(study):
    frame = forecast(study, origin=LAST, paths=400)["mine"]
    assert frame.columns == ["series_id", "origin", "time", "member", "value"]
    a, b, c = members_of(frame, 400)
    expected = np.tile(10 + normal_quantiles(LEVELS), (LEADS, 1))
    np.testing.assert_allclose(np.quantile(a, LEVELS, axis=1, method="hazen").T, expected, atol=0.002)
    tonight, tomorrow, tomorrow_night = 10, 20, 35
    assert np.corrcoef(a[tomorrow], a[tomorrow_night])[0, 1] > 0.95
    assert np.corrcoef(a[tomorrow], b[tomorrow])[0, 1] > 0.95
    assert (
        abs(np.corrcoef(a[tomorrow], a[tonight])[0, 1])
        < 0.3
        > abs(np.corrcoef(a[tomorrow], c[tomorrow])[0, 1])
    )


def test_paths_depend_on_neither_the_future_nor_the_other_origins_and_series(study):
    day, known = date(2024, 3, 1), 24 * 60 + 5  # the readings that had arrived by 09:00
    alone = forecast(study, origin=day, paths=60, series_ids="b", jobs=1)["mine"]
    whole = forecast(study, paths=60, jobs=2)["mine"]
    assert_frame_equal(alone, whole.filter(series_id="b", origin=alone["origin"][0]))
    for start, same in ((known, True), (known - 3, False)):
        power = study.readings["b"].power.copy()
        power[start:] = 40 - power[start:]
        changed = replace(study, readings={**study.readings, "b": replace(study.readings["b"], power=power)})
        assert forecast(changed, origin=day, paths=60, series_ids="b")["mine"].equals(alone) == same


def test_peaks_sums_and_chances_come_from_the_paths(study, tmp_path):
    exported = export_forecasts(study, out=tmp_path, origin="latest", paths=200)
    a, b, c = members_of(pl.read_parquet(exported.paths["mine"]), 200)[:, 15:]
    peaks, sums = exported.tables["daily_peaks"], exported.tables["group_sums"]
    assert line(peaks, series_id="a")["demand_chance"] == (a.max(axis=0) > 10).mean()
    assert line(peaks, series_id="c")["export_chance"] == (c.min(axis=0) < -11).mean()
    assert line(peaks, series_id="alike")["peak_q0.5"] == pytest.approx(np.median((a + b).max(axis=0)))
    widths = dict(sums.group_by("series_id").agg((pl.col("q0.95") - pl.col("q0.05")).mean()).rows())
    assert widths == pytest.approx({"alike": 2 * 3.29, "apart": 3.29 * 2**0.5}, rel=0.12)
    watched = line(exported.tables["watch_list"], series_id="a", days_ahead=1)
    assert watched["chance"] == (a.max(axis=0) > 10).mean()
    assert {path.name for path in tmp_path.glob("*.csv")} == {f"{name}.csv" for name in exported.tables}


def test_the_watch_list_buys_at_the_level_that_score_chose(study, tmp_path):
    lines = export_forecasts(study, out=tmp_path, origin="latest").tables["watch_list"]
    assert lines.select("series_id", "direction", "days_ahead").rows() == [
        ("a", "demand", 1), ("c", "export", 1), ("a", "demand", 0), ("c", "export", 0)
    ]  # fmt: skip
    assert lines["chance"][0] == pytest.approx(0.5) and "no run of score" in lines["note"][0]
    assert lines["buy_mwh"][:2].to_list() == pytest.approx([24 * 1.64485, 24 * 0.64485], rel=1e-4)
    level = line(score(study, out=tmp_path).flexibility, arm="mine", series_id="c", direction="export")[
        "next_quantile"
    ]
    found = export_forecasts(study, out=tmp_path, origin="latest").tables["watch_list"].row(1, named=True)
    assert found["quantile"] == level != 0.95 and "no run of score" not in found["note"]
    assert found["buy_mwh"] == pytest.approx(24 * (normal_quantiles([level])[0] - 1), rel=1e-4)
    stricter = study_of(flexibility={"unmet": 0.01})
    assert set(
        export_forecasts(stricter, out=tmp_path, origin="latest").tables["watch_list"]["quantile"]
    ) == {0.95}


def test_a_risk_is_printed_when_the_horizon_ends_before_tomorrow(tmp_path, capsys):
    exported = export_forecasts(study_of(study={"horizon": "12h"}), out=tmp_path, origin="latest")
    print_watch_list(exported.tables["watch_list"])
    printed = capsys.readouterr().out
    assert "50%" in printed and "No series" not in printed


def test_a_series_younger_than_the_first_origin_is_still_watched(tmp_path):
    study = study_of(study={"first_origin": "2023-01-01"}, flexibility={"quantile": 0.999})
    study = replace(study, meters={**study.meters, "b": replace(study.meters["b"], limit=None)})
    found = line(
        export_forecasts(study, out=tmp_path, origin="latest").tables["watch_list"],
        series_id="b",
        days_ahead=1,
    )
    assert 21.5 < found["limit"] < 23 and "synthetic" in found["note"]


def test_what_cannot_have_paths_is_refused_or_flagged(study):
    for count in (1, 2001, 2.5):
        with pytest.raises(InputError, match="from 2 to 2,000"):
            forecast(study, paths=count)
    with pytest.raises(InputError, match="it gives point forecasts"):
        forecast(study_of((0.5,)), paths=5)
    with pytest.warns(match="under 14 days of past errors"):
        first = forecast(study, origin=date(2024, 1, 1), paths=300)["mine"]
    a, b, _ = members_of(first, 300)
    assert np.corrcoef(a[3], a[4])[0, 1] > 0.8 > 0.2 > abs(np.corrcoef(a[3], b[3])[0, 1])


def test_a_models_paths_are_written_by_the_command_and_can_be_scored(tmp_path):
    simulate(tmp_path, series=1, years=0.3, step=60, runs=False)
    printed = gridbench("forecast", tmp_path, "--arms", "persistence", "--origin", "latest", "--paths", 4)
    assert "watch_list.csv" in printed and "daily_peaks.csv" in printed
    assert pl.read_parquet(tmp_path / "results/forecasts/persistence.parquet")["origin"].n_unique() == 1
    plain, paths = (forecast(tmp_path, "persistence", paths=count)["persistence"] for count in (None, 3))
    assert_frame_equal(paths.filter(member=0).select("origin", "time"), plain.select("origin", "time"))
    results = score(pl.read_parquet(tmp_path / "power.parquet"), forecasts={"paths": paths, "plain": plain})
    assert line(results.scores, arm="paths")["energy_score"] > 0
    assert line(results.scores, arm="plain")["energy_score"] is None


@pytest.mark.parametrize("arm", ["mine", "seasonal_naive"])
def test_the_watch_list_has_the_synthetic_limits_of_score_and_outdates_earlier_peaks(study, tmp_path, arm):
    study = replace(study, meters={**study.meters, "b": replace(study.meters["b"], limit=None)})
    scored = line(score(study, arm).flexibility, arm=arm, series_id="b", direction="demand")
    export_forecasts(study, arm, out=tmp_path, origin="latest", paths=20)
    wary = study.config.flexibility.model_copy(update={"quantile": 0.9999})
    study = replace(study, config=study.config.model_copy(update={"flexibility": wary}))
    watched = export_forecasts(study, arm, out=tmp_path, origin="latest").tables["watch_list"]
    assert set(watched.filter(series_id="b")["limit"]) == {scored["limit"]}
    assert [path.name for path in tmp_path.glob("*.csv")] == ["watch_list.csv"]


def test_an_export_with_parts_is_read_back_with_no_warning():
    stamps = pl.Series(START + HOUR * np.arange(1, 49)).cast(STAMP)
    power = pl.DataFrame({"series_id": "a", "time": stamps, "power": np.arange(48.0)})
    keys = power.select("series_id", "time", origin=stamps[0], demand=pl.col("power") + 1)
    parts = keys.with_columns(pl.lit(1.0).alias("q0.5"), solar=0.5, wind=0.0)
    assert not study_from_frames(power, forecasts={"mine": parts}).warnings


@pytest.mark.filterwarnings("ignore:wind is 0")
def test_paths_have_the_parts_of_the_quantiles_and_separate_no_earlier_origin(tmp_path):
    simulate(tmp_path, series=1, years=0.3, step=60, runs=False)
    plain = forecast(tmp_path, "gam", origin="latest", parts=True, jobs=1)["gam"]
    with patch.object(Separator, "generation", autospec=True, side_effect=Separator.generation) as generation:
        paths = forecast(tmp_path, "gam", origin="latest", parts=True, paths=2, jobs=1)["gam"]
    columns = "origin", "time", "demand", "solar", "wind"
    assert_frame_equal(paths.filter(member=0).select(columns), plain.select(columns))
    assert [len(call.args[2]) for call in generation.call_args_list] == [len(plain)]


@pytest.mark.parametrize("paths", [None, 400])
def test_output_that_is_capped_at_its_limit_is_not_watched(tmp_path, paths):
    study = capped_generator(pl.Float64, 4.9)
    exported = export_forecasts(study, "manual_heuristic", out=tmp_path, origin="latest", paths=paths)
    assert exported.tables["watch_list"].is_empty()


def with_file(study, frame):
    readings = [
        pl.DataFrame(
            {"series_id": key, "time": own.grid.time(np.arange(own.start, own.stop)), "power": own.power}
        )
        for key, own in study.readings.items()
    ]
    other = study_from_frames(pl.concat(readings).cast({"time": STAMP}), forecasts={"mine": frame})
    return replace(study, forecasts=other.forecasts)


def test_an_ensembles_chance_is_the_share_of_its_members_as_in_score(study, tmp_path):
    keys = forecast(study, origin=LAST, series_ids="a")["mine"].select("series_id", "origin", "time")
    # Three members of four pass the limit of 10, each in an hour of its own.
    members = keys.join(pl.DataFrame({"member": range(4)}), how="cross")
    members = members.with_columns(value=9.0 + 2 * (pl.col("time").dt.hour() == 10 * pl.col("member")))
    lines = export_forecasts(with_file(study, members), out=tmp_path, origin="latest").tables["watch_list"]
    found = line(lines, series_id="a", days_ahead=1)
    assert found["chance"] == 0.75 and "likeliest period" not in found["note"]


def test_a_stale_forecast_is_not_listed_as_tomorrows(study, tmp_path, capsys):
    stopped = forecast(study)["mine"].filter((pl.col("series_id") != "a") | (pl.col("origin").dt.month() < 3))
    lines = export_forecasts(with_file(study, stopped), out=tmp_path, origin="latest").tables["watch_list"]
    assert lines["series_id"].to_list() == ["c", "c", "a", "a"]
    assert lines["note"].str.contains("stale").to_list() == [False, False, True, True]
    print_watch_list(lines)
    tomorrow, stale = capsys.readouterr().out.split("by stale forecasts")
    assert "10 Apr" in tomorrow and "01 Mar" not in tomorrow and "01 Mar" in stale


def test_whatever_has_no_peak_sum_or_watch_is_named(tmp_path):
    groups = {"a": ["a", "b"], "mixed": ["a", "b"], "partial": ["a", "c"], "unasked": ["c"]}
    study = study_of(study={"horizon": "12h"}, groups=groups)
    unsigned = replace(study.meters["b"], unit="MVA", export_limit=3.0)
    study = replace(study, meters={**study.meters, "b": unsigned})
    exported = export_forecasts(study, out=tmp_path, origin="latest", series_ids=["mixed"], paths=5)
    assert exported.warnings == (
        "there is no sum of a: a series has that name; rename the group",
        "the sum of mixed adds MVA to MW, so it is only approximate",
        "there is no sum of partial: it lacks series c",
        "mine has no daily peaks of series a, b, mixed: no origin forecasts a whole local day",
        "the export limit of series b is not watched: an MVA meter cannot show export",
    )
    assert not export_forecasts(study, out=tmp_path, origin=LAST, series_ids=["mixed"]).warnings
