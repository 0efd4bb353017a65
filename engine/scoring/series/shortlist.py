"""Chooses the series that the report draws: those at which the leading arm scores worst."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.metrics import Levels, metric_named
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.study.series import Meter

_GENERATORS_SHARE = 4  # generators get one place in this many, unless substations leave more

Entry = tuple[float, str]  # a score, and the series' id


@dataclass(frozen=True)
class Shortlist:
    """The `size` worst substations and generators so far, for each arm.

    A series' forecasts are in memory only while its task runs, before it is known which arm leads or which
    series are worst. So fans are made for any series that enters a list. Whatever the order of the tasks, and
    whether or not they share this object, the worst of all enter, so the final choice is always the same.
    """

    size: int
    _lists: dict[tuple[int, bool], list[Entry]] = field(default_factory=dict, compare=False, repr=False)

    def admit(self, meters: Sequence[Meter], scores: np.ndarray) -> list[int]:
        """Offer some series with their (arm, series) scores. Returns the indices of those that entered."""
        admitted: set[int] = set()
        for (arm, own), generators in product(enumerate(scores.tolist()), (False, True)):
            offered = {
                (own[at], m.id): at for at, m in enumerate(meters) if (m.kind == "generator") == generators
            }
            # A race between threads can only lose entries, which admits more series than were needed.
            held = sorted({*self._lists.get((arm, generators), ()), *offered}, reverse=True)[: self.size]
            self._lists[arm, generators] = held
            admitted.update(offered[entry] for entry in held if entry in offered)
        return sorted(admitted)

    def chosen(self, totals: Totals) -> set[str]:
        """Return the series to draw. All of them were admitted."""
        leader = totals.arms.index(rank_arms(totals).arms[0])
        scores = own_scores(totals.sums[:, :, 0], totals.capacity, totals.arm_levels, totals.levels)[leader]
        worst = sorted(zip(scores.tolist(), totals.series, totals.generator.tolist(), strict=True))[::-1]
        substations, generators = (
            [name for _, name, each in worst if each == kind] for kind in (False, True)
        )
        generators = generators[: max(self.size // _GENERATORS_SHARE, self.size - len(substations))]
        return {*substations[: self.size - len(generators)], *generators}


def own_scores(
    sums: np.ndarray, capacity: np.ndarray, arm_levels: Sequence[ArmLevels], levels: Levels
) -> np.ndarray:
    """Return (arm, series) each arm's main metric over capacity, from (arm, series, sum) sums, or else −1."""
    parts = [
        metric_named(own.main_metric, levels).parts(each, levels)[0] / each[:, 0]
        for own, each in zip(arm_levels, sums, strict=True)
    ]
    return np.nan_to_num(np.array(parts) / capacity, nan=-1)
