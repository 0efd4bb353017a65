from dataclasses import replace
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
import scoringrules

from gridbench.engine.core.levels import cell_widths
from gridbench.engine.core.rows import Forecast
from gridbench.engine.jobs.score import score_study
from gridbench.engine.scoring.metrics import FORMULAS, Formula, sum_names
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import DEFAULT_LEVELS
from tests.scored_studies import HOURLY, HeldFile, joined_rows, line, random_study, slow_score

LEVELS = np.array(DEFAULT_LEVELS)


@pytest.fixture(scope="module")
def study():
    return random_study()


@pytest.fixture(scope="module")
def results(study):
    return score_study(study)


def arrays(study, arm, series_id):
    rows = joined_rows(study).filter(arm=arm, series_id=series_id)
    return rows["actual"].to_numpy(), rows["quantiles"].to_numpy(), 100 / rows["capacity"][0]


def test_a_new_formula_is_summed_over_the_row_set(study, request):
    worst = Formula(("worst",), lambda forecast, actual: abs(forecast.quantiles - actual).max(axis=0)[None])
    FORMULAS.append(worst)
    request.addfinalizer(FORMULAS.pop)
    sum_names.cache_clear()
    request.addfinalizer(sum_names.cache_clear)
    totals = score_study(study).totals
    actual, quantiles, _ = arrays(study, totals.arms[0], totals.series[0])
    expected = np.abs(quantiles - actual[:, None]).max(axis=1).sum()
    assert totals.sums[0, 0, 0, sum_names(totals.levels).index("worst")] == pytest.approx(expected)


def pinball(actual, quantiles):
    columns = zip(quantiles.T, LEVELS, strict=True)
    return np.array(
        [scoringrules.quantile_score(actual, q, level, backend="numpy").mean() for q, level in columns]
    )


@pytest.mark.parametrize("arm", ["a", "b"])
def test_every_quantile_metric_matches_scoringrules_or_its_definition(study, results, arm):
    actual, quantiles, points = arrays(study, arm, "s1")
    losses, error = pinball(actual, quantiles), quantiles[:, 5] - actual
    expected = {
        "rows": len(actual),
        "score": 2 * losses.mean() * points,
        "score_own": 2 * losses.mean(),
        "score_weighted": 2 * losses @ cell_widths(DEFAULT_LEVELS) * points,
        "mae": np.abs(error).mean() * points,
        "rmse": np.sqrt((error**2).mean()) * points,
        "rmse_own": np.sqrt((error**2).mean()),
        "bias": error.mean() * points,
        "crossings": (np.diff(quantiles) < 0).any(axis=1).sum(),
    }
    for band, low, high in [(98, 0, 10), (90, 1, 9), (80, 2, 8), (50, 3, 7)]:
        expected[f"coverage_{band}"] = ((quantiles[:, low] <= actual) & (actual <= quantiles[:, high])).mean()
        expected[f"width_{band}"] = (quantiles[:, high] - quantiles[:, low]).mean() * points
    found = line(results.scores, arm=arm, series_id="s1")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-11)
    assert found["crps"] is None
    by_level = results.levels.filter(arm=arm, series_id="s1")
    np.testing.assert_allclose(by_level["pinball"], losses * points)
    np.testing.assert_allclose(by_level["under"], (actual[:, None] <= quantiles).mean(axis=0))


@pytest.mark.parametrize("series_id", ["s1", "s2"])
def test_scores_against_the_limit(study, results, series_id):
    actual, quantiles, points = arrays(study, "b", series_id)
    limit = study.meters[series_id].limit or np.nanpercentile(study.series(series_id).usable[:210], 95)
    chance = np.array([1 - np.interp(limit, np.sort(row), LEVELS, left=0, right=1) for row in quantiles])
    expected = {
        "limit": limit,
        "score_threshold": 2 * pinball(actual.clip(limit), quantiles.clip(limit)).mean() * points,
        "brier": scoringrules.brier_score(1.0 * (actual > limit), chance, backend="numpy").mean(),
        "exceedance": (actual > limit).mean(),
        "exceedance_forecast": chance.mean(),
    }
    found = line(results.scores, arm="b", series_id=series_id)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert found["exceedance"] > 0


def test_a_pool_is_a_mean_over_rows(study, results):
    scores = {arm: slow_score(joined_rows(study).filter(arm=arm)) for arm in "ab"}
    found = line(results.scores, arm="b")
    assert (found["score"], found["skill"]) == pytest.approx((scores["b"], 1 - scores["b"] / scores["a"]))
    assert line(results.contrasts, arm="b")["difference"] == pytest.approx(scores["b"] - scores["a"])


def with_forecast(actual, meter, levels, quantiles=None, members=None):
    study = random_study(days=1, leads=len(actual), arms=("a",), meters=[meter], holes=0)
    rows = study.forecasts["a"].by_series[meter.id].rows
    file = HeldFile({meter.id: Forecast(rows, quantiles, members)}, levels)
    readings = Readings(HOURLY, int(rows.first[0]), np.array(actual, float))
    return replace(study, readings={meter.id: readings}, forecasts={"a": file})


def test_a_calibrated_normal_forecast_gives_the_known_figures():
    normal, rows = np.vectorize(NormalDist().inv_cdf), 20_000
    quantiles = np.tile(normal(LEVELS)[:, None], rows)
    study = with_forecast(
        normal((np.arange(rows) + 0.5) / rows), Meter("s", capacity=100), DEFAULT_LEVELS, quantiles
    )
    found = line(score_study(study).scores, arm="a")
    figures = [found[name] for name in ("score", "score_weighted", "mae", "coverage_90")]
    assert figures == pytest.approx([0.4396, 0.5556, 0.7979, 0.9], abs=1e-4)
    assert found["brier"] is None  # no reading precedes the first origin, so there is no limit


def test_an_ensemble_agrees_with_scoringrules():
    random = np.random.default_rng(0)
    actual, members = random.normal(size=5000), random.normal(size=(5, 5000))
    found = line(
        score_study(with_forecast(actual, Meter("s", capacity=50), None, members=members)).scores, arm="a"
    )
    crps = scoringrules.crps_ensemble(actual, members.T, estimator="fair", backend="numpy").mean()
    assert (found["crps"], found["crps_own"]) == pytest.approx((2 * crps, crps))
    assert found["score_own"] == pytest.approx(
        2 * pinball(actual, np.quantile(members, LEVELS, axis=0).T).mean()
    )
    assert found["spread_skill"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("kind", "coverage"), [("generator", 0.5), (None, 0.75)])
def test_a_generators_coverage_counts_only_bands_with_width(kind, coverage):
    quantiles = np.array([[0, 0, 1, 1], [0, 0, 3, 3]], float)
    study = with_forecast([0, 0, 2, 4], Meter("s", kind), (0.05, 0.95), quantiles)
    found = line(score_study(study).scores, arm="a")
    assert (found["coverage_90"], found["mae"]) == (coverage, None)


def test_generators_are_pooled_apart():
    study = random_study(days=5, meters=[Meter("farm", "generator"), Meter("p1", "primary"), Meter("p2")])
    scores, rows = score_study(study).scores, joined_rows(study).filter(arm="a")
    farm = pl.col("series_id") == "farm"
    assert line(scores, arm="a")["score"] == pytest.approx(slow_score(rows.filter(~farm)))
    assert line(scores, arm="a", series_id="all_generators")["score"] == pytest.approx(
        slow_score(rows.filter(farm))
    )


def test_mase_and_mape_match_their_definitions_and_pool_over_rows(study, results):
    ratios = []
    for series_id in study.meters:
        actual, quantiles, _ = arrays(study, "a", series_id)
        errors, found = np.abs(actual - quantiles[:, 5]), line(results.scores, arm="a", series_id=series_id)
        earlier = study.series(series_id).usable[: 200 + 10]
        ratios.append(errors / np.nanmean(np.abs(earlier[24:] - earlier[:-24])))
        assert found["mase"] == pytest.approx(ratios[-1].mean())
        assert found["mape"] == pytest.approx(100 * np.mean(errors / np.abs(actual)))
    assert line(results.scores, arm="a")["mase"] == pytest.approx(np.concatenate(ratios).mean())


def test_mape_leaves_out_actuals_of_zero():
    study = random_study(meters=[Meter("s1", "generator")], holes=0.1)
    actual, quantiles, _ = arrays(study, "a", "s1")
    assert (actual == 0).any()
    shares = np.abs(actual - quantiles[:, 5])[actual != 0] / np.abs(actual[actual != 0])
    assert line(score_study(study).scores, arm="a")["mape"] == pytest.approx(100 * shares.mean())
