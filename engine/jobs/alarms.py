"""Whether an arm has become worse or lost its calibration, judged from its history."""

from collections.abc import Iterator, Mapping
from statistics import median

import polars as pl

from gridbench.engine.contrasts.settings import DEFAULT_REFERENCE
from gridbench.engine.core.settings import Settings

BASELINE_LINES = 28
# Each period's prefix in the history, and its multiple of the tolerances: a few weeks are noisier.
_PERIODS = {"over the whole backtest": ("", 1), "over the recent weeks": ("recent_", 2)}


class Tolerances(Settings):
    worse_by: float  # a share of the usual score
    coverage_within: float  # of the band's nominal share


def _now_and_usual(lines: pl.DataFrame, column: str) -> tuple[float, float] | None:
    now, usual = lines[column][-1], lines.head(-1).tail(BASELINE_LINES).select(pl.median(column)).item()
    return None if now is None or usual is None else (now, usual)


def _hardship(arm: str, history: Mapping[str, pl.DataFrame], column: str) -> float:
    """How many times harder the new days are, going by the other arms. Seasons move scores by half."""
    if history[arm].tail(BASELINE_LINES + 1)["last_origin"].n_unique() == 1:
        return 1
    others = [other for other in history if other != arm]
    witnesses = [DEFAULT_REFERENCE] if DEFAULT_REFERENCE in others else others
    scores = [_now_and_usual(history[other], column) for other in witnesses]
    return max(median([now / usual for now, usual in filter(None, scores) if usual] or [1]), 1)


def alarms(arm: str, history: Mapping[str, pl.DataFrame], tolerances: Tolerances) -> Iterator[str]:
    """`history` holds the comparable lines of each arm of this run, this run last."""
    now = history[arm].row(-1, named=True)
    for period, (prefix, slack) in _PERIODS.items():
        if scores := _now_and_usual(history[arm], f"{prefix}score"):
            score, usual = scores
            if score > usual * _hardship(arm, history, f"{prefix}score") * (1 + slack * tolerances.worse_by):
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
