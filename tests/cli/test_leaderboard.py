import pytest

from gridbench.cli.printing.leaderboard import _interval, print_results
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.jobs.score import score_study
from tests.scored_studies import random_study


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(*changes):
        monkeypatch.setenv("COLUMNS", "80")
        contrasts = [ContrastSettings(arm="a", reference="b", **change) for change in changes]
        study = random_study(days=360, every=5, leads=24, arms=("a", "b"))
        results = score_study(study, contrasts=contrasts)
        print_results(results)
        return capsys.readouterr().out, results.contrasts

    return run


def test_contrasts_that_differ_only_in_their_claim_are_each_shown_with_it(printed):
    text, _ = printed({"min_gain": 0.001}, {"min_gain": 50})
    assert "at least 0.001 better?" in text and "at least 50 better?" in text
    assert "small gain" in text and "unplanned" not in text


def test_a_relative_contrast_shows_the_limits_that_decide_it(printed):
    text, contrasts = printed({"relative": True, "margin": 2})
    assert "at most 2% worse?" in text and f"to {contrasts['percent_high'][0]:+.2f}%" in text


def test_an_unplanned_verdict_is_in_plain_words(printed):
    text, contrasts = printed({"planned": False})
    assert "2/2  better" in text and "supported" not in text and contrasts["verdict"][0] == "supported"


def test_a_huge_upper_limit_leaves_the_lower_one_legible():
    line = {"percent_low": -99.93, "percent_high": 42478.0, "relative": False, "margin": None, "min_gain": 0}
    assert _interval(line, 3) == "-99.9% to +4e+04%"
