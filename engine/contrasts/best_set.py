"""The arms that cannot be told from the best, in each pool, each of a pool's slices, and each series."""

import numpy as np
import polars as pl

from gridbench.engine.contrasts.blocks import Spacing, suited_scheme
from gridbench.engine.contrasts.caveats import deciding_series, gain_from_omitting
from gridbench.engine.contrasts.lines import weeks_needed
from gridbench.engine.contrasts.multiplicity import all_pairs_bar, confidence_set
from gridbench.engine.contrasts.paired import Pairing
from gridbench.engine.contrasts.ratio import compare
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.totals import MANY_OMITTED

SCHEMA = pl.Schema(
    dict.fromkeys(("arm", "slice", "series_id"), pl.String())
    | {"score": pl.Float64(), "among_best": pl.Boolean(), "metric": pl.String()}
    | dict.fromkeys(("percent", "percent_low", "percent_high"), pl.Float64())
    | {"weeks_needed": pl.Int64()}
)


def ranking_table(pairing: Pairing) -> pl.DataFrame:
    """Return the content of ranking.csv: pools and then series, each with its best arm first."""
    tables = [_pool_lines(pairing, pool) for pool in pairing.totals.pools]
    of_pool = pl.col("series_id").is_in(list(pairing.totals.pools))
    return pl.concat([pl.DataFrame(schema=SCHEMA), *tables]).sort(~of_pool, maintain_order=True)


def _pool_lines(pairing: Pairing, pool: str) -> pl.DataFrame:
    """Return the lines of one pool and of its series, for the arms that are ranked there."""
    totals, ranking = pairing.totals, rank_arms(pairing.totals, pool)
    if not ranking.ranked:
        return pl.DataFrame(schema=SCHEMA)
    scheme, _ = suited_scheme("auto", totals.span)
    found, spacing = pairing.by_block(ranking.metric, scheme), Spacing.of(scheme, 1, totals.span)
    names, members = sorted(ranking.ranked), np.flatnonzero(totals.pools[pool])
    arms = [totals.arms.index(name) for name in names]
    slices = [
        number
        for number, piece in enumerate(totals.slices)
        if piece.family != "month" and not piece.by_actual and totals.rows[members, number].any()
    ]
    # The last of each is the rows: (arm + 1, line, block) sums, and (arm + 1, series, slice) totals.
    own = (values[members[:, None], slices] for values in (*(found.sums[arm] for arm in arms), found.counts))
    by_line, by_series = zip(
        *((np.vstack([x.sum(axis=0), x[:, 0]]), x.sum(axis=2)) for x in own), strict=True
    )
    sums, whole = np.array(by_line), np.array(by_series)
    scores = sums[:-1].sum(axis=2) / sums[-1].sum(axis=1)  # (arm, line)

    def by_lines(counts: np.ndarray) -> np.ndarray:
        """Turn (arm, series) counts into (arm, line)."""
        return np.hstack([counts.sum(axis=1, keepdims=True).repeat(len(slices), axis=1), counts])

    omitted = by_lines(totals.omitted[:, members])
    omitted = omitted / (omitted + by_lines(whole[-1:, :, 0]))
    worse = _p_values(sums, whole, spacing)
    # An arm is dropped only where the contrast with its rival would have a verdict.
    beaten = scores[:, None] * (1 - gain_from_omitting(omitted[arms]) / 100) > scores
    worse[~beaten | (omitted > MANY_OMITTED).any(axis=0)] = 1
    among_best = confidence_set(worse.transpose(2, 0, 1)).T

    leader, line = scores.argmin(axis=0), np.arange(scores.shape[1])
    behind = compare(_stacked(sums[:-1], sums[leader, line], sums[-1]), spacing)
    follows = (np.arange(len(arms))[:, None] != leader).ravel()
    gaps = np.vstack([(scores - scores.min(axis=0)).ravel(), behind.limits()])
    with np.errstate(divide="ignore", invalid="ignore"):
        percent = np.where(follows & (behind.reference > 0), 100 * gaps / behind.reference, np.nan)
    weeks = weeks_needed(behind, np.tile(all_pairs_bar(among_best.sum(axis=0)), len(arms)))
    arm, line = np.divmod(np.arange(scores.size), scores.shape[1])
    table = pl.DataFrame(
        {
            "arm": pl.Series(names).gather(arm),
            "slice": pl.Series(totals.slice_names).gather(np.pad(slices, (0, len(members)))[line]),
            "series_id": pl.Series([pool] * len(slices) + [totals.series[n] for n in members]).gather(line),
            "score": scores.ravel(),
            "among_best": among_best.ravel(),
            "metric": ranking.column,
            **dict(zip(("percent", "percent_low", "percent_high"), percent, strict=True)),
            "weeks_needed": np.where(follows & among_best.ravel(), weeks, np.nan),
        },
        nan_to_null=True,
    )
    return table.cast(SCHEMA)[np.lexsort((scores.ravel(), line))]


def _p_values(sums: np.ndarray, whole: np.ndarray, spacing: Spacing) -> np.ndarray:
    """Return (arm, rival, line) p-values, with 1 where there is no interval or one series decides a pool."""
    arms, slices = len(sums) - 1, whole.shape[2]
    p_values = np.ones((arms, arms, sums.shape[1]))
    for arm in range(1, arms):
        found = compare(_stacked(sums[:arm], sums[arm], sums[-1]), spacing).p_values().reshape(arm, -1)
        by_slice = whole.transpose(0, 2, 1)
        deciding = deciding_series(_stacked(by_slice[:arm], by_slice[arm], by_slice[-1]).transpose(0, 2, 1))
        found[:, :slices][deciding.reshape(arm, slices) >= 0] = 1
        p_values[arm, :arm] = p_values[:arm, arm] = np.nan_to_num(found, nan=1)
    return p_values


def _stacked(arms: np.ndarray, rival: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (part, arm × line, block) sums that compare each of (arm, line, block) with one rival."""
    return np.stack(np.broadcast_arrays(arms, rival, rows)).reshape(3, -1, rows.shape[-1])
