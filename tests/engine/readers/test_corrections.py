import tomllib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, check, simulate_study, study_from_frames
from gridbench.engine.core.clock import show
from gridbench.engine.study.corrections import Correction, corrected

POWER = pl.DataFrame(
    {"series_id": "a", "time": [f"2024-01-01T{hour}:00Z" for hour in range(19, 25)], "power": range(1, 7)}
)
SPELL = "start = 2024-01-01T20:00:00Z\nend = 2024-01-01T23:00:00+01:00\n"
NAN = np.nan


def read(*corrections):
    text = "".join(f"[[data.power.corrections]]\n{each}\n" for each in corrections)
    readings = study_from_frames(POWER, settings=tomllib.loads(text)).readings["a"]
    return show(readings.grid.time(readings.start))[11:16], readings.power


@pytest.mark.parametrize(
    ("corrections", "first", "power"),
    [
        ([SPELL + "drop = true"], "19:00", [1, 2, NAN, NAN, 5, 6]),
        ([SPELL + "sign = -1"] * 2, "19:00", [1, 2, -3, -4, 5, 6]),
        ([SPELL + 'shift = "-1h"'], "19:00", [1, 2, 4, NAN, 5, 6]),
        (["end = 2024-01-01\nsign = -1"], "19:00", [-1, -2, -3, -4, -5, -6]),
        (["start = 2024-01-02\ndrop = true"], "19:00", [1, 2, 3, 4, 5, 6]),
        (['start = 2024-01-01T22:00:00Z\nshift = "1h"'], "19:00", [1, 2, 3, 4, NAN, 5, 6]),
        (['series = "a"\nshift = "-30m"', SPELL + "drop = true"], "18:30", [1, 2, NAN, NAN, 5, 6]),
    ],
)
def test_corrections_in_either_order(corrections, first, power):
    np.testing.assert_equal(read(*corrections), (first, power))
    np.testing.assert_equal(read(*corrections[::-1]), (first, power))


@pytest.mark.parametrize(
    ("correction", "message"),
    [
        (SPELL, "changes nothing"),
        ("drop = true", "every reading"),
        ('series = "b"\nsign = -1', "no series is called 'b'"),
        ("start = 2024-01-01T20:00:00\ndrop = true", "with its offset"),
        ("start = 2024-01-03\nend = 2024-01-01\ndrop = true", "end must be after start"),
        (SPELL + 'shift = "30m"', "multiple of the step, 1h"),
    ],
)
def test_mistakes(correction, message):
    with pytest.raises(InputError, match=message):
        read(correction)


def test_checks_advice_mends_spells_one_round_at_a_time():
    clean = simulate_study(series=5, years=1, runs=False, faults=False, mva_share=0).study
    farm, primary = (clean.readings[name].power.copy() for name in ("generator_01", "primary_01"))
    farm[48 * 100 : 48 * 220] = farm[48 * 100 - 2 : 48 * 220 - 2].copy()
    farm[48 * 150 + 24] = 1.8 * farm.max()  # much more would be screened out as impossible
    primary[48 * 50 : 48 * 80] *= -1
    planted = {"generator_01": farm, "primary_01": primary}

    def problems(made):
        readings = {
            name: corrected(
                replace(clean.readings[name], power=power), [c for c in made if name in c.series], ""
            )
            for name, power in planted.items()
        }
        found = check(replace(clean, readings=readings, corrections=tuple(made)), list(planted)).findings
        return {
            kind: [Correction(**table) for table in tomllib.loads(setting)["data"]["power"]["corrections"]]
            for kind, setting in found.filter(severity="problem").select("finding", "setting").rows()
        }

    first = problems([])
    assert set(first) == {"clock offset", "spikes", "reversed sign"}
    moved = first["clock offset"] + first["reversed sign"]
    assert problems(moved) == {"spikes": first["spikes"]}
    assert problems(moved + first["spikes"]) == {}
