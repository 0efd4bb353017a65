import subprocess
import sys

import numpy as np
import pytest

from gridbench.engine.contrasts.blocks import Spacing, suited_scheme
from gridbench.engine.contrasts.ratio import compare
from gridbench.engine.contrasts.settings import ContrastSettings, default_contrasts, parse_contrasts
from gridbench.engine.contrasts.table import contrast_table, headline_table, leave_out_table
from gridbench.engine.contrasts.verdicts import VERDICTS, overall_verdict, verdict_numbers
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.scoring.blocks import Span
from gridbench.engine.scoring.totals import Slice
from tests.block_totals import totals_of

RANDOM = np.random.default_rng(0)
OLD = 4 + RANDOM.random((4, 3, 12))
NEW = OLD + np.array([-1, -0.2, -0.1, 0.1])[:, None, None] + 0.02 * RANDOM.normal(size=OLD.shape)
COUNTS = RANDOM.integers(80, 120, OLD.shape)
TOTALS = totals_of({"new": NEW, "old": OLD}, COUNTS)


def contrast(**settings):
    return ContrastSettings(arm="new", reference="old", **settings)


def first(totals, **settings):
    return contrast_table(totals, [contrast(**settings)]).row(0, named=True)


@pytest.mark.parametrize(
    ("figures", "rule", "verdict"),
    [
        ((-0.2, -0.3, -0.1), {"min_gain": 0.2}, "supported"),
        ((-0.1, -0.3, -0.01), {"min_gain": 0.2}, "small gain"),
        ((0.2, 0.1, 0.3), {"min_gain": 0.2}, "refuted"),
        ((0.0, -0.1, 0.1), {"min_gain": 0.2}, "not supported"),
        ((-0.1, -0.3, 0.1), {"min_gain": 0.2}, "inconclusive"),
        ((-5.0, np.nan, np.nan), {}, "inconclusive"),
        ((0.15, 0.03, 0.26), {"margin": 0.3}, "supported"),
        ((0.29, 0.1, 0.4), {"margin": 0.3}, "inconclusive"),
        ((0.9, 0.8, 1.0), {"margin": 0.3}, "refuted"),
    ],
)
def test_verdicts(figures, rule, verdict):
    assert VERDICTS[verdict_numbers(*np.array(figures)[:, None], **rule)[0]] == verdict


def test_one_verdict_for_several():
    assert overall_verdict(["supported", "supported"]) == "supported"
    assert overall_verdict(["supported", "refuted"]) == "partly supported"
    assert overall_verdict(["refuted", "inconclusive"]) == "inconclusive"
    assert overall_verdict(["refuted", "small gain"]) == "not supported"


def test_a_pool_is_a_mean_over_rows_and_each_series_has_its_own_line():
    table = contrast_table(TOTALS, [contrast()])
    pooled = table.row(0, named=True)
    assert pooled["difference"] == pytest.approx(np.average((NEW - OLD)[:, 0], weights=COUNTS[:, 0]))
    assert pooled["percent"] == pytest.approx(
        100 * (NEW * COUNTS)[:, 0].sum() / (OLD * COUNTS)[:, 0].sum() - 100
    )
    assert (pooled["rows"], pooled["series_won"], pooled["series_count"]) == (COUNTS[:, 0].sum(), 3, 4)
    low, high = compare(
        np.stack([NEW * COUNTS, OLD * COUNTS, COUNTS])[:, 3, 2:], Spacing(365.25 / 12, 14)
    ).limits()
    line = table.filter(series_id="s3", slice="cut2").row(0, named=True)
    assert (line["low"], line["high"], line["verdict"]) == (
        pytest.approx(low[0]),
        pytest.approx(high[0]),
        "refuted",
    )


def test_planned_contrasts_share_the_error_rate_and_no_line_is_repeated():
    table = contrast_table(TOTALS, [contrast(), contrast(slice="cut1"), contrast(method="t", planned=False)])
    assert table.filter(role="planned")["confidence"].to_list() == [0.975, 0.975]
    assert set(table.filter(role="descriptive")["confidence"]) == {0.95}
    assert len(table) == len(table.unique(["method", "slice", "series_id"])) == 2 * 3 * 5


def test_a_relative_contrast_is_judged_in_per_cent():
    assert (
        -8 < first(TOTALS, relative=True)["percent_low"] < first(TOTALS, relative=True)["percent_high"] < -5
    )
    assert first(TOTALS, relative=True, min_gain=5)["verdict"] == "supported"
    assert first(TOTALS, min_gain=5)["verdict"] == "small gain"


def test_identical_arms_differ_by_nothing():
    line = first(totals_of({"new": OLD, "old": OLD}))
    assert (line["difference"], line["low"], line["high"], line["verdict"]) == (0, 0, 0, "inconclusive")


def test_a_missing_interval_is_explained():
    few = first(totals_of({"new": NEW[..., :3], "old": OLD[..., :3]}))
    assert (few["low"], few["verdict"]) == (None, "inconclusive")
    assert few["note"] == "only 3 blocks, and an interval needs 4; score a longer span"
    in_two_months = COUNTS.copy()
    in_two_months[:, 1, 2:] = 0
    brief = first(totals_of({"new": NEW, "old": OLD}, in_two_months), slice="cut1")
    assert brief["note"] == "only 2 blocks, and an interval needs 4"
    crowded = first(totals_of({"new": NEW, "old": OLD}, COUNTS * np.array([1000, 1000, *[1] * 10])))
    assert crowded["low"] is None and "crowd" in crowded["note"]
    assert first(TOTALS, slice="month_1999-01")["note"] == "no rows"


def test_a_slice_chosen_by_the_actual_gets_no_verdict():
    slices = (Slice("all", "all"), Slice("peaks", "sql", by_actual=True), Slice("other", "sql"))
    line = first(totals_of({"new": NEW, "old": OLD}, slices=slices), slice="peaks")
    assert line["verdict"] is None and "chosen by the actual" in line["note"]


def test_leaving_out_equals_scoring_without():
    table = leave_out_table(TOTALS, [contrast(without=["big", "s3"], without_best=2)], {"big": ["s0"]})
    kept = {"big + s3": [1, 2], "the 2 that gain most (s0, s1)": [2, 3], "s0": [1, 2, 3], "s2": [0, 1, 3]}
    for without, rest in kept.items():
        line, expected = (
            table.filter(without=without).row(0, named=True),
            first(totals_of({"new": NEW[rest], "old": OLD[rest]}, COUNTS[rest])),
        )
        assert [line[key] for key in ("difference", "low", "high")] == pytest.approx(
            [expected[key] for key in ("difference", "low", "high")]
        )
    assert table["role"].to_list() == ["set"] * 2 + ["series"] * 4


def test_pooled_periods_equal_one_long_span_even_when_a_series_joins_late():
    counts = COUNTS.copy()
    counts[0, :, :6] = 0
    early = totals_of(
        {"new": NEW[1:, :, :6], "old": OLD[1:, :, :6]}, counts[1:, :, :6], series=("s1", "s2", "s3")
    )
    late = totals_of({"new": NEW[..., 6:], "old": OLD[..., 6:]}, counts[..., 6:])
    pooled, whole = (
        headline_table([early, late], [contrast()]),
        first(totals_of({"new": NEW, "old": OLD}, counts)),
    )
    assert pooled.select("difference", "low", "rows").row(0) == pytest.approx(
        (whole["difference"], whole["low"], whole["rows"])
    )


@pytest.mark.parametrize(
    ("span", "horizon", "days", "joined"),
    [
        (365, 14, None, 1),
        (365, 17, None, 1),
        (365, 45, None, 2),
        (90, 14, 28, 1),
        (90, 2, 15, 1),
        (10, 1, 2, 1),
    ],
)
def test_textbook_blocks_suit_the_span_and_the_horizon(span, horizon, days, joined):
    scheme, run = suited_scheme("auto", Span(0, (span - 1) * DAY, horizon * DAY), textbook=True)
    assert (scheme.days, run) == (days, joined)


def test_months_are_joined_for_a_long_horizon():
    assert first(totals_of({"new": NEW, "old": OLD}, horizon=45 * DAY), method="t")["blocks"] == 6


def test_mistakes_are_named_by_key():
    tables = [
        {"arm": "a", "reference": "b", "blocks": "weeks"},
        {"arm": "a", "reference": "b", "min_gain": 1, "margin": 1},
    ]
    with pytest.raises(
        InputError, match=r"(?s)contrasts\[1\]\.blocks: unknown blocks.*contrasts\[2\]: give min_gain"
    ):
        parse_contrasts(tables, "gridbench.toml")


def test_default_contrasts():
    assert [(c.arm, c.reference) for c in default_contrasts(["z", "manual_heuristic"])] == [
        ("z", "manual_heuristic")
    ]
    assert [(c.arm, c.reference, c.planned) for c in default_contrasts(["b", "a"])] == [("b", "a", False)]


def test_contrasts_load_neither_scipy_nor_numba():
    code = (
        "import sys, gridbench.engine.contrasts.table; sys.exit(bool({'scipy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
