"""The alarms of `--fail-on`: failed, missing or stale forecasts, a worse score, and lost calibration."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from gridbench.engine.contrasts.drift import FALSE_ALARM_RATE, Drift, coverage_drift, discoveries, score_drift
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.output import csv_text
from gridbench.engine.core.settings import Settings
from gridbench.engine.core.wording import name_series, show_day, show_length
from gridbench.engine.jobs.history import COVERED, FOLDER, WEEKS, ScoreHistory
from gridbench.engine.jobs.weekly_history import Weeks
from gridbench.engine.scoring.ledger import ANOTHER_LACKS, UNUSABLE
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL, MANY_OMITTED

STALE_AFTER = 3 * DAY  # of readings with no forecast, or two of the arm's gaps between origins if longer
SHRUNK_TO = 0.5  # of a file's usual lead
SERIES_TOLERANCE = 3  # times the pool's, since one series varies more, and matters less
_EXPLAINED = 0.8  # of a pool's excess, which the series that are named account for


class Tolerances(Settings):
    worse_by: float  # a share of the usual score
    coverage_within: float  # of the band's nominal share


def alarms(arm: str, results: Results, history: ScoreHistory, tolerances: Tolerances) -> Iterator[str]:
    """Yield a message for each alarm on an arm, which may be one that only the history knows."""
    if file := results.run.get("empty_arms", {}).get(arm):
        yield f"{arm} is missing: {file} has no rows with values"
        return
    if arm not in results.totals.arms:
        yield f"{arm} is missing: it was scored before, and is not in this run; {_to_forget('its lines')}"
        return
    yield from _absences(arm, results, history)
    totals, weeks, lines = results.totals, history.weeks[arm], history.lines[arm]
    yield from drift_alarms(arm, weeks, totals.series, totals.pools[ALL], lines["band"][-1], tolerances)
    yield from _rescoring_alarms(arm, weeks, totals.series, totals.pools[ALL], tolerances.worse_by)
    if len(lines) > 1 and lines["format"][-2] == 1:  # it kept no weeks, so only whole scores compare
        before, now = lines["score"].tail(2)
        if None not in (before, now) and now > before * (1 + tolerances.worse_by):
            yield f"{arm} has become worse: it scores {now:.4g}, against {before:.4g} in the last run"


def drift_alarms(
    arm: str, weeks: Weeks, series: Sequence[str], pool: np.ndarray, band: int | None, tolerances: Tolerances
) -> Iterator[str]:
    """Yield the alarms for a score or a coverage that has drifted, in a (series,) pool or at any series."""
    sums = weeks.sums

    def examine(
        test: Callable[[np.ndarray, float], Drift], tolerance: float, excess: Callable[[Drift], np.ndarray]
    ) -> Iterator[tuple[float, float, str]]:
        """Yield the figure, what was expected, and when and where, if the test finds a drift."""
        whole, each = (
            test(sums[pool].sum(axis=0, keepdims=True), tolerance),
            test(sums, SERIES_TOLERANCE * tolerance),
        )
        found = np.flatnonzero(discoveries(each.e_value))
        found = found[np.argsort(-each.e_value[found], kind="stable")]
        if whole.e_value[0] >= 1 / FALSE_ALARM_RATE:
            drift, line, where = whole, 0, _mostly_at(series, excess(whole) * pool, found)
        elif len(found):
            drift, line, where = each, found[0], f"at {_named(series, found)}"
            where += " (the figures are the first one's)" * (len(found) > 1)
        else:
            return
        filled = np.flatnonzero(sums[:, drift.onset[line] :, 0].any(axis=0))[0]
        since = show_day(weeks.start(drift.onset[line] + filled))
        yield drift.found[line], drift.expected[line], f"since the week of {since}, {where}"

    def excess_loss(drift: Drift) -> np.ndarray:
        before, after = (part.sum(axis=1).T for part in np.split(sums, drift.onset, axis=1))
        # A series with no past is expected to score as the pool does.
        usual = np.divide(before[1], before[0], out=drift.expected.repeat(len(sums)), where=before[0] > 0)
        return after[1] - after[0] * usual * drift.expected / (before[1, pool].sum() / before[0, pool].sum())

    def excess_misses(drift: Drift) -> np.ndarray:
        covered, banded = sums[:, drift.onset[0] :, 3:].sum(axis=1).T
        return (covered - drift.expected * banded) * np.sign(drift.found - drift.expected)

    for score, expected, place in examine(score_drift, tolerances.worse_by, excess_loss):
        figures = f"it scores {score:.4g}, where {expected:.4g} was expected,"
        yield f"{arm} has become worse in recent weeks: {figures} {place}"
    if band is not None:
        test = partial(coverage_drift, nominal=band / 100)
        for coverage, _, place in examine(test, tolerances.coverage_within, excess_misses):
            yield f"{arm} has lost calibration: its {band}% band covers {coverage:.1%} {place}"


def _rescoring_alarms(
    arm: str, weeks: Weeks, series: Sequence[str], pool: np.ndarray, worse_by: float
) -> Iterator[str]:
    """Yield an alarm if weeks that were scored before now score worse. Chance plays no part in that."""
    rows, now, before = weeks.rescored
    found = np.flatnonzero(now > before * (1 + SERIES_TOLERANCE * worse_by))
    found = found[np.argsort((before - now)[found], kind="stable")]
    if now[pool].sum() > before[pool].sum() * (1 + worse_by):
        chosen, where = pool, _mostly_at(series, (now - before) * pool, found)
    elif len(found):
        chosen, where = found, f"at {_named(series, found)}"
    else:
        return
    score, least = (sums[chosen].sum() / rows[chosen].sum() for sums in (now, before))
    yield (
        f"{arm} has become worse: it scores {score:.4g} on recent weeks where it once scored {least:.4g}, "
        f"{where}; if that is intended, delete its files from {FOLDER}/{WEEKS}"
    )


def _mostly_at(series: Sequence[str], excess: np.ndarray, found: np.ndarray) -> str:
    """Name the fewest series that explain most of a pool's (series,) excess, and any `found` alone."""
    order = np.argsort(-excess, kind="stable")
    running = np.cumsum(excess[order].clip(0))
    named = dict.fromkeys([*order[: np.searchsorted(running, _EXPLAINED * running[-1]) + 1], *found])
    return f"{'mostly ' * (len(named) < len(series))}at {_named(series, named)}"


def _named(series: Sequence[str], chosen: Iterable[int]) -> str:
    return name_series([series[number] for number in chosen])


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
    shrunk = series.filter(
        "file", pl.col("last_lead") <= SHRUNK_TO * pl.col("usual_lead_hours") * HOUR, pl.col("last_lead") > 0
    )
    if len(shrunk):
        now, usual = shrunk.select("last_lead", pl.col("usual_lead_hours") * HOUR).row(0)
        yield (
            f"{arm} is missing leads: its last forecast reaches {show_length(now)} ahead, not the usual "
            f"{show_length(usual)}, for {name_series(shrunk['series_id'].to_list())}; "
            + _to_forget("their lines")
        )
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
    if lines["score"].count() == 1 and not history.weeks[arm].rescored[0].any():
        yield f"{arm} has no earlier scores at these levels, horizon and weather, so only this run counts"
    if lines["coverage"][-1] is None:
        yield f"{arm} has no central band at these levels, so its calibration is not checked"
    last = results.totals.span.last_origin
    ahead = results.freshness.filter(pl.col("last_origin") - last > _allowed_gap(), arm=arm)
    if len(ahead):
        lacking = ahead["after_origin"].sum()
        why = "the last that every arm forecasts" if lacking else "since its later ones have no readings"
        yield f"{arm} is judged only up to the origin of {show_day(last)}, {why}"
