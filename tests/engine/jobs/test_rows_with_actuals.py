"""`forecast --with-actuals`: the rows behind the scores."""

import polars as pl
import pytest

from gridbench.engine import InputError, forecast, score, simulate
from tests.commands import gridbench
from tests.scored_studies import line, random_study


@pytest.mark.parametrize(("levels", "metric"), [((0.1, 0.5, 0.9), "score_own"), ((0.5,), "mae_own")])
def test_the_mean_loss_is_the_score_and_unusable_readings_are_blank(levels, metric):
    study = random_study(arms=("a",), levels=levels)
    rows = forecast(study, "a", series_ids="s2", with_actuals=True)["a"]
    expected = line(score(study).scores, series_id="s2")
    assert set(rows["series_id"]) == {"s2"} and 0 < rows["actual"].null_count() == rows["loss"].null_count()
    assert rows["loss"].count() == expected["rows"] and rows["loss"].mean() == pytest.approx(expected[metric])


def test_an_unknown_series_is_named():
    with pytest.raises(InputError, match="no series is called 's3'"):
        forecast(random_study(), "a", series_ids=["s1", "s3"])


def test_the_command_writes_them_and_the_file_can_be_scored_again(tmp_path):
    simulate(tmp_path, series=3, years=0.3, runs=False)
    gridbench("forecast", tmp_path, "--arms", "persistence", "--with-actuals", "--series", "primary_01")
    rows = pl.read_parquet(tmp_path / "results/forecasts/persistence.parquet")
    (tmp_path / "forecasts").mkdir(exist_ok=True)
    rows.write_parquet(tmp_path / "forecasts/again.parquet")
    results = score(tmp_path, "again")
    assert line(results.scores, series_id="primary_01")["score_own"] == pytest.approx(rows["loss"].mean())
    assert not any("did not read" in warning for warning in results.warnings)
