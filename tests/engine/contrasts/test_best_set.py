from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from gridbench.engine.contrasts.judging import judge
from gridbench.engine.contrasts.multiplicity import confidence_set, false_discovery_bars, hochberg_bar
from gridbench.engine.contrasts.settings import ContrastSettings, default_contrasts
from gridbench.engine.contrasts.table import contrast_table
from gridbench.engine.report.sections.comparisons import outlook
from gridbench.engine.report.sections.finding import best_set_sentences
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import Slice
from tests.block_totals import totals_of


def losses(sizes, series=3, slices=1, months=12, noise=0.05, seed=0):
    """Arms that share a season. `sizes` holds each one's mean loss, which may vary by series or slice."""
    random, shape = np.random.default_rng(seed), (series, slices, months)
    season = 2 + np.cos(np.arange(months) / 2)
    return {arm: size * season * np.exp(noise * random.normal(size=shape)) for arm, size in sizes.items()}


def judged(totals):
    contrasts = default_contrasts(totals.arms)
    ranking, lines, _ = judge(totals, contrasts, {}, chosen=False)
    none = pl.DataFrame()
    return Results("study", totals, none, none, none, contrasts[0].reference, lines, ranking=ranking)


def best(results, **line):
    return (
        results.ranking.filter("among_best", **{"slice": "all", "series_id": "all"} | line)["arm"]
        .sort()
        .to_list()
    )


def test_the_bars_give_the_textbook_procedures():
    random = np.random.default_rng(0)
    p_values, better = random.random((50, 40)) ** 3, random.random((50, 40)) < 0.6
    passed = p_values <= false_discovery_bars(p_values, better)
    for side in (better, ~better):
        expected = stats.false_discovery_control(np.where(side, p_values / 2, 1), axis=1) <= 0.05
        assert np.array_equal(passed & side, expected & (p_values <= 0.05))
    assert hochberg_bar(np.array([0.02, 0.024, 0.3, np.nan])) == 0.025
    assert hochberg_bar(np.array([0.03, 0.3])) == 0.025


def test_the_confidence_set_drops_arms_while_those_left_differ():
    worse = np.ones((3, 3, 3))
    worse[:, 2, 0], worse[:, 2, 1], worse[:, 1, 0] = [0.001, 0.03, 0.03], [0.5, 0.03, 0.5], [0.04, 0.5, 0.5]
    assert confidence_set(worse).tolist() == [[True, False, False], [True, True, False], [True] * 3]


def test_the_finding_names_the_best_set_and_its_gain():
    arms = losses({"a": 0.78, "b": 0.78, "c": 0.9, "manual_heuristic": 1})
    arms["b"] *= 1.002 * arms["a"].sum() / arms["b"].sum()
    finding, contest = best_set_sentences(judged(totals_of(arms)))
    assert finding.startswith("a and b are best, and cannot be told apart. Both beat manual_heuristic by 2")
    assert contest.startswith("b scores 0.2% worse than a") and "is ruled out" in contest
    finding, contest = best_set_sentences(judged(totals_of(losses({"a": 1, "b": 0.5, "c": 0.75}))))
    assert finding.startswith("b is best. It beats a by 49% (")
    assert contest.startswith("It beats the runner-up, c, by 3")


@pytest.mark.parametrize("lowest_gap", [5.0, -5.0])
def test_an_uneven_arm_far_behind_is_not_called_best(lowest_gap):
    results = judged(totals_of(losses({"a": 0.7, "b": 0.75, "c": 0.85, "d": 0.92, "manual_heuristic": 1})))
    kept = pl.col("arm").is_in(["a", "b", "d"])
    ranking = results.ranking.with_columns(among_best=kept, percent_low=lowest_gap)
    finding, _ = best_set_sentences(replace(results, ranking=ranking))
    assert finding.startswith("a and b are best")
    assert finding.endswith("d scored worse, but too unevenly to be ruled out.")


def test_too_short_a_span_crowns_nobody():
    results = judged(totals_of(losses({"a": 1, "b": 0.5}, months=3)))
    assert best(results) == ["a", "b"] and "too few origins" in best_set_sentences(results)[0]


def test_each_lead_band_and_series_has_its_own_set():
    sizes = np.array([[0.7, 0.7, 1.3], [1.3, 0.7, 1.3]])[..., None]
    slices = (Slice("all", "all"), Slice("lead_0_24h", "lead"), Slice("lead_24_48h", "lead"))
    results = judged(totals_of(losses({"a": 1, "b": sizes}, series=2, slices=3), slices=slices))
    assert [best(results, slice=piece.name) for piece in slices] == [["a", "b"], ["b"], ["a"]]
    assert [best(results, series_id=name) for name in ("s0", "s1")] == [["b"], ["a"]]


@pytest.mark.parametrize("months", [6, 12])
def test_seven_equal_arms_are_seldom_told_apart(months):
    results = judged(totals_of(losses(dict.fromkeys("abcdefg", 1), series=3000, months=months, noise=0.2)))
    told_apart = results.ranking.group_by("series_id").agg(~pl.col("among_best").all())["among_best"]
    assert 0.005 < told_apart.mean() <= 0.05


def test_a_default_verdict_never_parts_two_of_the_best():
    held_back = 0
    for seed in range(15):
        results = judged(totals_of(losses(dict.fromkeys("abcde", 1) | {"f": 0.96}, seed=seed)))
        lines = results.contrasts.filter(pl.col("arm").is_in(best(results)), series_id="all")
        if "a" in best(results):
            assert set(lines["verdict"]) <= {"inconclusive"}
            held_back += lines["note"].str.contains("among so many arms").sum()
    assert held_back


def test_few_of_the_series_called_better_are_not():
    gains = np.where(np.arange(2500) < 200, 0.8, 1)[:, None, None]
    totals = totals_of(losses({"new": gains, "old": 1}, series=2500, noise=0.08))
    pool, *series = contrast_table(totals, [ContrastSettings(arm="new", reference="old")]).to_dicts()
    called = np.array([line["verdict"] == "supported" for line in series])
    assert called[:200].mean() > 0.9 and called[200:].sum() <= 0.05 * called.sum()
    assert (pool["series_better"], pool["series_worse"]) == (called.sum(), 0)
    assert sum(line["high"] < 0 for line in series[200:]) > 30  # each interval alone would have passed


def test_the_best_set_heeds_the_reasons_to_withhold_a_verdict():
    totals = totals_of(losses({"a": 0.96, "b": 1}, series=4, noise=0.005))
    assert best(judged(totals)) == ["a"]
    assert best(judged(replace(totals, omitted=np.array([[15] * 4, [0] * 4])))) == ["a", "b"]
    one_series = np.array([0.5, 1.02, 1.02, 1.02])[:, None, None]
    assert best(judged(totals_of(losses({"a": one_series, "b": 1}, series=4, noise=0.005)))) == ["a", "b"]


def test_an_inconclusive_verdict_says_what_is_ruled_out_and_what_it_needs():
    line = judged(totals_of(losses({"a": 1, "b": 0.98}, series=1))).contrasts.row(0, named=True)
    assert line["verdict"] == "inconclusive" and line["weeks_needed"] > 0
    line |= {"percent_low": -5.04, "percent_high": 12.2, "weeks_needed": 9}
    assert outlook(line) == (
        "A gain of more than 5.0% or a loss of more than 12% is ruled out. "
        "About 9 more weeks would settle it, if the gap holds."
    )
