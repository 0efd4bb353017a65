"""The order of the leaderboard. Arms are ranked only on a metric that means the same for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.wording import counted
from gridbench.engine.scoring.levels import comparable_metric, ranking_metric
from gridbench.engine.scoring.totals import ALL, MANY_OMITTED, Totals

SHARED_SCORE = "score_shared"  # the column of the score at the levels that all the ranked arms have


@dataclass(frozen=True)
class Ranking:
    metric: str  # for `Totals.pooled`
    ranked: tuple[str, ...]  # best first
    unranked: Mapping[str, str]  # the other arms, each with the reason
    note: str | None  # says what the arms are ranked on, if that is not their own `score`

    @property
    def arms(self) -> tuple[str, ...]:
        return *self.ranked, *self.unranked

    @property
    def column(self) -> str:
        """The metric's name in the table of scores."""
        return self.metric if self.metric in ("score", "mae") else SHARED_SCORE

    @property
    def notes(self) -> list[str]:
        """The sentences that go with a leaderboard."""
        reasons = [f"{arm} is not ranked: {reason}." for arm, reason in self.unranked.items()]
        return [f"The ranked arms are {self.note}.", *reasons] if self.note else reasons


def rank_arms(totals: Totals, pool: str = ALL) -> Ranking:
    """Rank the arms on a pool of series, apart from those that failed, copy the actuals or omit rows."""
    members = totals.pools[pool]
    failures, copies = totals.failed[:, members].sum(axis=1), totals.copies[:, members].sum(axis=1)
    omitted = totals.omitted_share(members)
    eligible = (failures == 0) & (copies == 0) & (omitted <= MANY_OMITTED)
    metric, arms = ranking_metric(totals.arm_levels, eligible)
    mae = np.where(eligible, totals.whole.pooled("mae", members)[:, 0], np.nan)
    unranked = {}
    for arm in np.argsort(mae, kind="stable").tolist():
        name = totals.arms[arm]
        if failures[arm]:
            unranked[name] = f"it failed on {counted(failures[arm], 'series')}"
        elif copies[arm]:
            unranked[name] = "it appears to copy the actuals"
        elif omitted[arm] > MANY_OMITTED:
            unranked[name] = f"it leaves out {omitted[arm]:.1%} of the rows within its forecasts"
        elif arm not in arms:
            place = f"{(mae < mae[arm]).sum() + 1} of {np.isfinite(mae).sum()}"
            unranked[name] = f"point forecasts have no score; compared on MAE, it is number {place}"
        elif metric is None:
            unranked[name] = "the arms share no quantile level"
    if metric is None:
        return Ranking("score", (), unranked, None)
    values = totals.whole.pooled(metric, members)[arms, 0]
    ranked = tuple(totals.arms[arms[place]] for place in np.argsort(values, kind="stable"))
    _, note = comparable_metric("score", [totals.arm_levels[arm] for arm in arms])
    return Ranking(metric, ranked, unranked, note)
