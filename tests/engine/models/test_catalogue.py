import tomllib

import pytest

from gridbench.engine.catalogue import as_arm, resolve_arms
from gridbench.engine.core.errors import InputError
from gridbench.engine.study.settings import Config


def resolved(text, name="a"):
    return resolve_arms(Config(**tomllib.loads(text)), [name])[name]


def chain(arm):
    return [*chain(arm.source), type(arm).__name__] if hasattr(arm, "source") else [type(arm).__name__]


def test_stages_are_added_and_removed_by_key_and_run_in_a_fixed_order():
    arm = resolved('[arms.a]\nmodel = "gam_kalman"\nspread = 1.2\nprofile = false\ncorrection = "7d"')
    assert [name for name in chain(arm) if name not in chain(as_arm("gam"))] == [
        "KalmanFilter",
        "MeanCorrection",
        "Spread",
    ]
    assert chain(arm).index("MeanCorrection") < chain(arm).index("Bands") < chain(arm).index("Spread")


def test_an_arm_can_start_from_another_and_equal_arms_have_one_key():
    text = '[arms.b]\nmodel = "boosted"\nrefit = "weekly"\nwindow = "1y"\n[arms.a]\nmodel = "b"\nrefit = "7d"'
    assert resolved(text).key == resolved(text, "b").key != as_arm("boosted").key


def test_a_table_named_after_a_built_in_arm_adjusts_it():
    assert resolved("[arms.gam]\nridge = 9", "gam").key == as_arm({"model": "gam", "ridge": 9}).key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "boostd"', r"arms\.a\.model: .*did you mean 'boosted'"),
        ('model = "boosted"\nrefitt = "weekly"', r"arms\.a: unknown key 'refitt'; did you mean 'refit'"),
        ('model = "boosted"\nrefit = "36h"', r"arms\.a\.refit: .*whole days"),
        ('model = "gam"\nfilter = {clip = -1}', r"arms\.a\.filter\.clip"),
        ('model = "gam"\nfilter = 3', r"arms\.a\.filter: write true"),
        ('model = "gam"\nbands = false', "needs quantiles"),
        ('model = "blend"\nof = ["gam", "b"]\n[arms.b]\nmodel = "a"', "made from itself"),
        ('model = "blend"\nof = []', r"arms\.a\.of"),
        ("refit = 'weekly'", "model is missing"),
        ('model = "absent.py:Model"', r"cannot load 'absent\.py:Model'"),
    ],
)
def test_mistakes_are_named_by_key(text, message):
    with pytest.raises(InputError, match=message):
        resolved(f"[arms.a]\n{text}")


def test_a_changed_copy_has_its_own_key():
    arm = as_arm("manual_heuristic")
    assert arm.key != arm.model_copy(update={"weeks": (1,)}).key
