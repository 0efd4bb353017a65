"""The same rise is weather if a series' neighbours share it, and a fault if they do not."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine import check
from gridbench.engine.core.clock import MINUTE, Grid
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import Config

DAYS, PER_DAY = 200, 48
EVENING, SPELL = slice(100 * PER_DAY + 34, 100 * PER_DAY + 39), slice(100 * PER_DAY, 104 * PER_DAY)


def town(count, raised, when, factor, describe=lambda number: {}):
    """A study with no weather, in which the first `raised` series are multiplied for a time."""
    shape = 10 + 3 * np.cos((np.arange(DAYS * PER_DAY) - 36) * 2 * np.pi / PER_DAY)
    power = shape + np.random.default_rng(0).normal(0, 0.1, (count, len(shape)))
    power[:raised, when] *= factor
    names = [f"s{number:02}" for number in range(count)]
    meters = {name: Meter(name, "primary", **describe(number)) for number, name in enumerate(names)}
    readings = [Readings(Grid(30 * MINUTE), 20_000 * PER_DAY + 1, each) for each in power]
    return Study(Config(), meters, dict(zip(names, readings, strict=True)))


def verdict(study):
    [row] = check(study, "s00").findings.filter(series_id="s00").to_dicts()
    assert (row["severity"] == "problem") == bool(row["setting"])
    return row["finding"], row["severity"]


@pytest.mark.parametrize(
    ("count", "raised", "peak", "shift"),
    [
        (6, 1, ("spikes", "problem"), ("level shift", "problem")),
        (6, 6, ("shared peaks", "note"), ("shared shift", "note")),
        (2, 2, ("shared peaks", "note"), ("shared shift", "note")),
        (2, 1, ("possible spikes", "note"), ("possible level shift", "note")),
        (1, 1, ("possible spikes", "note"), ("possible level shift", "note")),
    ],
)
def test_a_rise_is_judged_by_the_neighbours(count, raised, peak, shift):
    assert verdict(town(count, raised, EVENING, 1.4)) == peak
    assert verdict(town(count, raised, SPELL, 1.5)) == shift


@pytest.mark.parametrize("count", [1, 6])
def test_what_no_weather_could_do_is_a_problem_whoever_shares_it(count):
    assert verdict(town(count, count, EVENING, 1.9)) == ("spikes", "problem")
    assert verdict(town(count, count, EVENING, 0.1)) == ("dropouts", "problem")
    assert verdict(town(count, count, SPELL, 0.2)) == ("level shift", "problem")


def test_a_parent_is_no_witness():
    study = town(2, 2, EVENING, 1.4, lambda number: {} if number else {"parent_id": "s01"})
    assert verdict(study) == ("possible spikes", "note")


@pytest.mark.parametrize("count", [8, 80])
def test_only_nearby_series_are_witnesses(count):
    study = town(
        count, count // 2, EVENING, 1.4, lambda n: {"latitude": 50, "longitude": n // (count // 2) * 20}
    )
    assert verdict(study) == ("shared peaks", "note")
    moved = replace(study.meters["s00"], longitude=20)
    assert verdict(replace(study, meters={**study.meters, "s00": moved})) == ("spikes", "problem")
