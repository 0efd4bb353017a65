"""The tables of warnings that a day will pass a limit: their outcomes, and how reliable their chances are."""

import numpy as np
import polars as pl

from gridbench.engine.scoring.decisions import reasons
from gridbench.engine.scoring.limits import DIRECTIONS, LoadLimits
from gridbench.engine.scoring.series.overloads import CHANCE_EDGES, Overloads
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.tables import FAILED, NO_WHOLE_DAY, with_pools
from gridbench.engine.scoring.totals import ALL, Totals
from gridbench.engine.study.model import Study

BY_OUTCOME = "hit_rate and notice_days are conditioned on the outcome, and get no verdict"


def overloads_table(
    totals: Totals, counts: Overloads, limits: LoadLimits, study: Study, direction: int
) -> pl.DataFrame:
    """Return a direction's lines of overloads.csv: each pool and series as a whole, and pools by lead."""
    outcomes, notice = (
        _by_owner(totals, each, limits, direction) for each in (counts.outcomes, counts.notice)
    )
    shown = outcomes.sum(axis=(0, 3, 4)) > 0
    shown[len(totals.pools) :], shown[:, 0] = False, True
    arm, band, owner = np.nonzero(np.broadcast_to(shown.T, (len(totals.arms), *shown.T.shape)))
    (quiet, false_alarms), (misses, hits) = outcomes[arm, owner, band].transpose(1, 2, 0)
    table = pl.DataFrame(
        {
            "arm": pl.Series(totals.arms).gather(arm),
            "slice": pl.Series([ALL, *FAMILIES["lead"]]).gather(band),
            "series_id": pl.Series([*totals.pools, *totals.series]).gather(owner),
            "days": quiet + false_alarms + misses + hits,
            "overloads": hits + misses,
            "hits": hits,
            "misses": misses,
            "false_alarms": false_alarms,
            "notice": np.where(band == 0, notice[arm, owner], np.nan),
            "failed": with_pools(totals, totals.failed.astype(np.int64))[arm, owner] > 0,
            "no_limit": reasons.why_no_limit(totals, limits, study.meters, direction).gather(owner),
            "synthetic": reasons.synthetic_notes(totals, limits, direction).gather(owner),
        }
    )
    judged, passed = (pl.col("days") > 0) & ~pl.col("failed"), pl.col("overloads") > 0
    reason = (
        pl.when(pl.col("no_limit").is_not_null())
        .then("no_limit")
        .when("failed")
        .then(pl.lit(FAILED))
        .when(~judged)
        .then(pl.lit(NO_WHOLE_DAY))
        .when(passed)
        .then(pl.lit(BY_OUTCOME))
        .otherwise(pl.lit(reasons.NEVER_PASSED))
    )
    figures = {
        "hit_rate": pl.col("hits") / pl.col("overloads"),
        "false_alarm_ratio": pl.col("false_alarms") / (pl.col("hits") + pl.col("false_alarms")),
        "notice_days": pl.col("notice") / pl.col("hits"),
    }
    return table.select(
        "arm",
        "slice",
        "series_id",
        pl.lit(DIRECTIONS[direction]).alias("direction"),
        *(pl.when(judged).then(name) for name in ("days", "overloads")),
        *(pl.when(judged & passed).then(name) for name in ("hits", "misses")),
        pl.when(judged).then("false_alarms"),
        *(pl.when(judged).then(value.fill_nan(None)).alias(name) for name, value in figures.items()),
        pl.lit(study.config.flexibility.warning_chance).alias("warning_chance"),
        reasons.joined_notes(reason, pl.col("synthetic")).alias("note"),
    )


def reliability_table(totals: Totals, counts: Overloads, limits: LoadLimits, direction: int) -> pl.DataFrame:
    """Return a direction's lines of reliability.csv: each pool's days, in bins of the forecast chance."""
    sums = _by_owner(totals, counts.reliability, limits, direction)[:, : len(totals.pools)]
    arm, pool, bins = np.nonzero(sums[..., 0])
    days, chances, passed = sums[arm, pool, bins].T
    return pl.DataFrame(
        {
            "arm": pl.Series(totals.arms).gather(arm),
            "series_id": pl.Series(list(totals.pools)).gather(pool),
            "direction": pl.Series([DIRECTIONS[direction]] * len(arm), dtype=pl.String),
            "low": np.take(CHANCE_EDGES, bins),
            "high": np.take(CHANCE_EDGES, bins + 1),
            "days": days.astype(np.int64),
            "chance": chances / days,
            "observed": passed / days,
        }
    )


def _by_owner(totals: Totals, values: np.ndarray, limits: LoadLimits, direction: int) -> np.ndarray:
    """Return (arm, pool + series, ...) from an array of `Overloads`, less the series with no limit."""
    own = values[:, :, direction].swapaxes(0, 1).copy()
    own[:, np.isnan(limits.lowest[direction])] = 0
    return with_pools(totals, own)
