"""A file of forecasts as the source of stages, and in blends."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, forecast, score, study_from_frames
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.labels import HINDSIGHT
from gridbench.engine.experiments.gates.leakage import find_leaks
from gridbench.engine.models.from_file import FromFile
from gridbench.engine.scoring.ranking import rank_arms
from tests.fleets import LEVELS, fleet, origins_after, with_settings, with_vendor
from tests.scored_studies import line

START, DAYS = datetime(2024, 1, 1, 1, tzinfo=UTC), 150
ARMS = {"banded": {"model": "vendor"}, "mixed": {"model": "blend", "of": ["vendor", "seasonal_naive"]}}


def tables():
    """Readings, and a point forecast whose errors are as large as those of repeating last week."""
    random, hours = np.random.default_rng(0), np.arange(24 * DAYS)
    times = pl.datetime_range(START, START + timedelta(hours=int(hours[-1])), "1h", eager=True)
    power = 20 + 5 * np.sin(hours * np.pi / 12) + random.normal(size=len(hours))
    keys = pl.DataFrame({"series_id": "a", "time": times})
    return keys.with_columns(power=power), keys.with_columns(value=power + random.normal(0, 1.4, len(hours)))


def study_of(power, vendor, issued="D-1 12:00", arms=ARMS, **study):
    data = {"forecasts": {"vendor": {"issued": issued}}}
    study = {"first_origin": "2024-03-15", "horizon": "48h"} | study
    settings = {"study": study, "data": data, "arms": arms}
    return study_from_frames(power, forecasts={"vendor": vendor}, settings=settings)


@pytest.mark.parametrize("issued", ["D-1 12:00", "6h"])
def test_bands_keep_the_files_values_and_rows_and_cover_as_they_claim(issued):
    study = study_of(*tables(), issued)
    alone, beside = score(study, "vendor"), score(study, "vendor,banded")
    point, banded = (line(beside.scores, arm=arm) for arm in ("vendor", "banded"))
    assert banded["rows"] == line(alone.scores, arm="vendor")["rows"] and not beside.warnings
    assert banded["mae"] == pytest.approx(point["mae"], rel=1e-5)
    assert 0.87 < banded["coverage_90"] < 0.95


def test_an_arm_on_a_file_follows_its_origins_when_run_alone_and_a_blend_beats_both_parts():
    study = study_of(*tables())
    assert set(forecast(study, "banded")["banded"]["origin"].dt.hour()) == {12}
    assert not score(study, "banded").warnings
    scores = score(study, "banded,mixed,seasonal_naive").scores
    mixed, *parts = (line(scores, arm=arm)["score"] for arm in ("mixed", "banded", "seasonal_naive"))
    assert mixed < 0.8 * min(parts)


def test_a_files_quantiles_are_kept_and_other_levels_follow_the_normal():
    power, vendor = tables()
    z = NormalDist().inv_cdf
    vendor = vendor.with_columns(**{f"q{at}": pl.col("value") + z(at) for at in (0.1, 0.5, 0.9)})
    vendor = vendor.drop("value").with_columns(labels=pl.lit(HINDSIGHT))
    arms = {"wide": {"model": "vendor", "spread": 2}, "banded": {"model": "vendor", "bands": True}}
    with pytest.warns(UserWarning, match=r"wide: vendor has no quantiles at \[0.01, 0.05, 0.95, 0.99\]"):
        made = forecast(study_of(power, vendor, arms=arms), "wide")["wide"]
    assert [each[:12] for each in score(study_of(power, vendor, arms=arms), list(arms)).warnings] == [
        "wide: vendor"
    ]
    assert not score(study_of(power, vendor, arms=arms, levels=[0.1, 0.5, 0.9]), "wide").warnings
    made = made.join(vendor, on="time", suffix=" given")
    for level in (0.01, 0.1, 0.5, 0.6, 0.99):
        np.testing.assert_allclose(made[f"q{level}"], made["q0.5 given"] + 2 * z(level), atol=1e-4)
    assert set(made["labels"]) == {HINDSIGHT}


def test_the_store_follows_a_revised_file_and_reuses_the_weeks_before_the_revision(tmp_path):
    power, vendor = tables()
    late = pl.col("time") > START + timedelta(days=DAYS - 10)
    revised = study_of(power, vendor.with_columns(pl.col("value") + 3 * late))
    before = score(study_of(power, vendor), "banded", store=tmp_path)
    after = score(revised, "banded", store=tmp_path)
    assert after.scores.equals(score(revised, "banded").scores) and not after.scores.equals(before.scores)
    assert after.run["reused"]["weeks"] > after.run["computed"]["weeks"]


def test_a_file_with_a_built_in_arms_name_is_not_guessed_at():
    study = study_of(*tables(), arms={"banded": {"model": "persistence"}})
    with pytest.raises(InputError, match="both a built-in arm and"):
        score(replace(study, forecasts={"persistence": study.forecasts["vendor"]}), "banded")


def test_the_gate_passes_a_file_and_catches_an_arm_that_reads_a_later_issue():
    class Peeking(FromFile):
        def predict(self, batch):
            later = replace(batch, origins=batch.origins + 86_400_000_000)
            issued = batch.view._fleet.file("vendor", "primary_01")
            return batch.forecast(issued.latest(later, np.array([0.5]))[0])

    study = with_vendor(with_settings(fleet().study, horizon="48h", first_origin="2025-10-01"))
    arms = {
        "honest": as_arm("vendor", files=study.forecasts),
        "peeking": as_arm("vendor", files=study.forecasts).with_changes(
            source=Peeking(file="vendor", point=True)
        ),
    }
    origins = origins_after(study, "primary_01", 300, 310).tolist()
    honest, peeking = find_leaks(study, tuple(LEVELS), arms, "primary_01", origins)
    assert honest.passed and "changes with forecasts not yet known" in peeking.detail


def test_point_forecasts_are_placed_on_mae_among_all_the_arms():
    study = study_of(*tables())
    power, vendor = tables()
    worse = study_of(power, vendor.with_columns(pl.col("value") + 1)).forecasts["vendor"]
    results = score(replace(study, forecasts={**study.forecasts, "biased": worse}), "vendor,biased,mixed")
    ranking = rank_arms(results.totals)
    assert ranking.arms == ("mixed", "vendor", "biased") and "number 2 of 3" in ranking.unranked["vendor"]


def test_the_latest_forecast_waits_for_the_files_last_issue():
    power, vendor = tables()
    study = study_of(
        power.head(-44), vendor
    )  # the last reading is usable at 07:30, and the issue comes at noon
    made = forecast(study, "vendor,banded", origin="latest")
    banded = made["banded"].join(made["vendor"], on=["origin", "time"])
    assert len(banded) == 24 and np.allclose(banded["q0.5"], banded["q0.5_right"])
