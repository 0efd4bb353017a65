import polars as pl
import pytest

from gridbench.engine.jobs.alarms import Tolerances, alarms


def lines(recent, days):
    steady = {"score": 1.0, "coverage": 0.9, "recent_coverage": 0.9, "band": 90}
    return pl.DataFrame({"last_origin": list(days), "recent_score": [1.0, 1.0, recent], **steady})


@pytest.mark.parametrize(
    ("others", "days", "raised"),
    [
        ({}, "123", True),
        ({"manual_heuristic": 1.4}, "123", False),  # a hard season
        ({"manual_heuristic": 1.4}, "111", True),  # the same days cannot have become harder
        ({"manual_heuristic": 1.0, "theirs": 1.5, "ours": 1.5}, "123", True),  # a shared fault
        ({"theirs": 1.4}, "123", False),
    ],
)
def test_an_arm_is_not_worse_for_a_season_that_is_harder_for_all(others, days, raised):
    history = {arm: lines(recent, days) for arm, recent in {"mine": 1.5, **others}.items()}
    assert bool(list(alarms("mine", history, Tolerances(worse_by=0.1, coverage_within=0.05)))) == raised
