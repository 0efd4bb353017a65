"""Whether an arm has become worse or lost its calibration, judged from its history."""

from collections.abc import Iterator

import polars as pl

from gridbench.engine.study.settings import Settings

BASELINE_LINES = 28
# Each period's prefix in the history, and its multiple of the tolerances: a few weeks are noisier.
_PERIODS = {"over the whole backtest": ("", 1), "over the recent weeks": ("recent_", 2)}


class Tolerances(Settings):
    worse_by: float  # a share of the usual score
    coverage_within: float  # of the band's nominal share


def alarms(arm: str, lines: pl.DataFrame, tolerances: Tolerances) -> Iterator[str]:
    """`lines` are the arm's comparable history, this run last."""
    now, earlier = lines.row(-1, named=True), lines.head(-1).tail(BASELINE_LINES)
    for period, (prefix, slack) in _PERIODS.items():
        score, usual = now[f"{prefix}score"], earlier.select(pl.median(f"{prefix}score")).item()
        if score is not None and usual is not None and score > usual * (1 + slack * tolerances.worse_by):
            yield f"{arm} has become worse: it scores {score:.4g} {period}, against a usual {usual:.4g}"
        coverage, band = now[f"{prefix}coverage"], now["band"]
        if coverage is not None and abs(coverage - band / 100) > slack * tolerances.coverage_within:
            yield f"{arm} has lost calibration: its {band}% band covers {coverage:.1%} {period}"


def unjudged(arm: str, lines: pl.DataFrame) -> Iterator[str]:
    """What `alarms` could not look at."""
    if len(lines) == 1:
        yield f"{arm} has no earlier scores at these levels, horizon and weather, so it cannot yet be worse"
    if lines["coverage"][-1] is None:
        yield f"{arm} has no central band at these levels, so its calibration is not checked"
