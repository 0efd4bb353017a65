"""Series that are chosen by name."""

from dataclasses import replace

import pytest

from gridbench.engine import InputError, check, explain, forecast, score
from tests.scored_studies import line, random_study


@pytest.fixture(scope="module")
def study():
    """The meter `dead` has only blank readings, and the settings still name it."""
    contrast = {"arm": "a", "reference": "b", "without": ["dead"]}
    return replace(
        random_study(days=3, groups={"g": ["s1", "dead"]}, contrasts=[contrast]), blank_series=("dead",)
    )


def test_a_dead_meter_in_a_group_stops_no_run(study):
    scores = score(study).scores
    assert line(scores, arm="a", slice="g")["rows"] == line(scores, arm="a", series_id="s1")["rows"]
    assert set(forecast(study, series_ids="g")["a"]["series_id"]) == {"s1"}
    assert check(study, "g").series["series_id"].to_list() == ["s1"]


@pytest.mark.parametrize("job", [check, explain, lambda study, name: forecast(study, series_ids=name)])
def test_a_dead_meter_is_told_from_a_misspelt_one(study, job):
    with pytest.raises(
        InputError, match=r"^--series: (none of these has readings|every reading .* is blank)"
    ):
        job(study, "dead")
    with pytest.raises(InputError, match=r"^--series: no series is called 's11'; did you mean 's1'"):
        job(study, "s11")
