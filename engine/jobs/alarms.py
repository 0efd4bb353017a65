"""The alarms of `--fail-on`: failed, missing or stale forecasts, a worse score, and lost calibration."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.output import csv_text
from gridbench.engine.core.settings import Settings
from gridbench.engine.core.wording import name_series, show_day
from gridbench.engine.jobs.history import COVERED, FOLDER, RECENT_WEEKS, ScoreHistory
from gridbench.engine.scoring.ledger import ANOTHER_LACKS, UNUSABLE
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL, MANY_OMITTED

BASELINE_LINES = 28  # of history that set the usual score; a worse score becomes usual after half as many
STALE_AFTER = 3 * DAY  # of readings with no forecast, or two of the arm's gaps between origins if longer
# Standard errors of week-to-week noise that are added to each tolerance. More gives fewer false alarms, and
# misses more real ones; `python -m bench.nights` measures both.
SCORE_ALLOWANCE, COVERAGE_ALLOWANCE = 1.25, 2.5
MOST_EASING = 0.9  # how far easier days lower the usual score; lower catches faults that a mild season hides


class Tolerances(Settings):
    worse_by: float  # a share of the usual score
    coverage_within: float  # of the band's nominal share


def alarms(arm: str, results: Results, history: ScoreHistory, tolerances: Tolerances) -> Iterator[str]:
    """Yield a message for each alarm on an arm, which may be one that only the history knows."""
    if arm not in results.totals.arms:
        yield f"{arm} is missing: it was scored before, and is not in this run; {_to_forget('its lines')}"
        return
    yield from _absences(arm, results, history)
    yield from accuracy_alarms(arm, history.lines[arm], tolerances)


def accuracy_alarms(arm: str, lines: pl.DataFrame, tolerances: Tolerances) -> Iterator[str]:
    """Yield the alarms that follow from an arm's comparable lines of history, the last being this run's."""
    now, earlier = lines.row(-1, named=True), lines.head(-1).tail(BASELINE_LINES)
    if now["score"] is None:
        return
    whole_weeks = max(now["weeks"] - 1, 1 / 7)  # the first and last are partial
    periods = (
        ("over the whole backtest", "", 1, whole_weeks),
        ("over the recent weeks", "recent_", 2, min(whole_weeks, RECENT_WEEKS)),
    )
    for period, prefix, multiple, weeks in periods:
        score, coverage, band = now[f"{prefix}score"], now[f"{prefix}coverage"], now["band"]
        score_noise = SCORE_ALLOWANCE * now["score_noise"] / np.sqrt(weeks)
        coverage_noise = COVERAGE_ALLOWANCE * now["coverage_noise"] / np.sqrt(weeks)
        # Seasons can double a score, so each earlier one is scaled by the change in persistence's error. It
        # is also allowed the noise of new days, unless the same days are being scored again.
        harder = (now[f"{prefix}persistence"] / pl.col(f"{prefix}persistence")).fill_null(1).clip(MOST_EASING)
        new_days = pl.col("last_origin") != now["last_origin"]
        slack = 1 + multiple * tolerances.worse_by + new_days * score_noise
        past = pl.col(f"{prefix}score")
        usual, most = earlier.select(past.median(), most=(past * harder * slack).median()).row(0)
        if None not in (score, most) and score > most:
            yield f"{arm} has become worse: it scores {score:.4g} {period}, against a usual {usual:.4g}"
        allowed = multiple * tolerances.coverage_within + coverage_noise
        if coverage is not None and abs(coverage - band / 100) > allowed:
            yield f"{arm} has lost calibration: its {band}% band covers {coverage:.1%} {period}"


def _absences(arm: str, results: Results, history: ScoreHistory) -> Iterator[str]:
    totals = results.totals
    failures = csv_text(results.rows.filter(arm=arm, status="failed"))
    if len(failures):
        yield f"{arm} failed on {name_series(failures['series_id'].to_list())}: {failures['reason'][0]}"
    series = history.covered_by(arm).join(
        csv_text(results.freshness.filter(arm=arm)), "series_id", how="left", maintain_order="left"
    )
    gone = series.filter(
        pl.col("last_origin").is_null(), ~pl.col("series_id").is_in(failures["series_id"].implode())
    )
    if len(gone):
        names = name_series(gone["series_id"].to_list())
        yield f"{arm} no longer forecasts {names}; {_to_forget('their lines')}"
    # A long forecast that has stopped still covers the readings for a while, but its origin falls behind.
    behind = pl.when("file").then(pl.col("after_origin") - pl.col("least_lag_hours") * HOUR)
    stale = series.filter(pl.max_horizontal("after_end", behind) > _allowed_gap())
    if len(stale):
        last = show_day(stale["last_origin"].to_numpy().max())
        names = name_series(stale["series_id"].to_list())
        yield f"{arm} is stale: readings go on, but it has no origin after {last} for {names}"
    omitted = max(totals.omitted_share()[totals.arms.index(arm)], _blank_share(arm, results))
    if omitted > MANY_OMITTED:
        yield f"{arm} is missing {omitted:.1%} of the rows within its forecasts"


def _blank_share(arm: str, results: Results) -> float:
    """Return the share of an arm's rows that are blank. Unlike holes, these may be whole forecasts."""
    own = results.rows.filter(arm=arm, series_id=ALL)
    given = (pl.col("status") == "kept") | (pl.col("reason") == ANOTHER_LACKS.reason)
    blank, sound = (
        int(own.filter(which)["rows"].sum()) for which in (pl.col("reason") == UNUSABLE.reason, given)
    )
    return blank / max(blank + sound, 1)


def _allowed_gap() -> pl.Expr:
    return pl.max_horizontal(2 * pl.col("origin_gap"), STALE_AFTER)


def _to_forget(lines: str) -> str:
    return f"if that is intended, delete {lines} from {FOLDER}/{COVERED}"


def unchecked(arm: str, results: Results, history: ScoreHistory) -> Iterator[str]:
    """Yield a warning for whatever `alarms` could not judge."""
    if arm not in history.lines or (lines := history.lines[arm])["score"][-1] is None:
        return
    if lines["score"].count() == 1:
        yield f"{arm} has no earlier scores at these levels, horizon and weather, so it cannot yet be worse"
    if lines["coverage"][-1] is None:
        yield f"{arm} has no central band at these levels, so its calibration is not checked"
    last = results.totals.span.last_origin
    ahead = results.freshness.filter(pl.col("last_origin") - last > _allowed_gap(), arm=arm)
    if len(ahead):
        lacking = ahead["after_origin"].sum()
        why = "the last that every arm forecasts" if lacking else "since its later ones have no readings"
        yield f"{arm} is judged only up to the origin of {show_day(last)}, {why}"
