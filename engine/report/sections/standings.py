"""The arms in order of score, and the figures about them that several sections share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.report.charts import Line, Values
from gridbench.engine.report.tables import Column
from gridbench.engine.scoring.ranking import SHARED_SCORE, Ranking, rank_arms
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import ALL, Totals

MOST_SHOWN = 7  # arms at once: one turn of the palette


@dataclass(frozen=True)
class Standings:
    """A view of results in which arms are indices into `totals.arms`."""

    results: Results

    @property
    def totals(self) -> Totals:
        return self.results.totals

    @cached_property
    def ranking(self) -> Ranking:
        return rank_arms(self.totals)

    @property
    def metric_name(self) -> str:
        """What the arms are ranked on, as a title gives it."""
        return {"score": "Score", "mae": "MAE", SHARED_SCORE: "Shared score"}[self.ranking.column]

    def overall(self, metric: str, pool: str = ALL) -> np.ndarray:
        """Return (arm,) a metric over all of a pool's rows."""
        return self.totals.whole.pooled(metric, self.totals.pools[pool])[:, 0]

    @cached_property
    def order(self) -> list[int]:
        """The arms' indices: best first, and then those that are not ranked."""
        return [self.totals.arms.index(arm) for arm in self.ranking.arms]

    @cached_property
    def reference(self) -> int:
        return self.totals.arms.index(self.results.reference)

    @cached_property
    def shown(self) -> list[int]:
        """The leading arms and the reference, best first."""
        leaders = [arm for arm in self.order if arm != self.reference][: MOST_SHOWN - 1]
        return [arm for arm in self.order if arm in leaders or arm == self.reference]

    @cached_property
    def pool_rows(self) -> np.ndarray:
        """(slice,) rows in the headline pool."""
        return self.totals.rows[self.totals.pools[ALL]].sum(axis=0)

    def slices(self, family: str) -> list[int]:
        """Return the indices of a family's slices that have rows in the headline pool."""
        return [
            n for n, piece in enumerate(self.totals.slices) if piece.family == family and self.pool_rows[n]
        ]

    @cached_property
    def series_scores(self) -> np.ndarray:
        """(arm, series) the metric that the arms are ranked on."""
        return self.totals.whole.per_series(self.ranking.metric)[:, :, 0]

    @cached_property
    def worst_series(self) -> np.ndarray:
        """The series' indices, from the leading arm's worst. Those outside the headline pool come last."""
        return np.lexsort((-self.series_scores[self.order[0]], ~self.totals.pools[ALL]))

    @cached_property
    def _by_colour(self) -> list[int]:
        return [*self.shown, *(arm for arm in self.order if arm not in self.shown)]

    def colour(self, arm: int) -> int:
        """Return the colour that an arm has in every chart."""
        return self._by_colour.index(arm)

    def lines(self, x: Values, values: np.ndarray) -> list[Line]:
        """Return a line for each arm of `values` (arm, x)."""
        return [
            Line(self.totals.arms[arm], x, values[arm], colour=n, dots=len(x) < 30, hidden=n >= MOST_SHOWN)
            for n, arm in enumerate(self._by_colour)
            if np.isfinite(values[arm]).any()
        ]

    def columns(self, scores: np.ndarray) -> tuple[dict[str, np.ndarray], list[Column]]:
        """Return columns of (arm, row) scores, keyed by number so that no arm's name clashes with another."""
        arms, ranked = self.totals.arms, self.ranking.ranked
        columns = [
            Column(str(arm), arms[arm], unit="points", lowest=len(ranked) > 1 and arms[arm] in ranked)
            for arm in self.shown
        ]
        return {str(arm): scores[arm] for arm in self.shown}, columns

    @property
    def columns_note(self) -> str:
        if len(self.shown) == len(self.order):
            return "The lowest score in each row is in bold." * (len(self.order) > 1)
        return "The leading arms and the reference, the lowest in bold; scores.csv has every arm."
