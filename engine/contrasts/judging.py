"""Everything that a run concludes about its arms: the best set, the contrasts, and their sensitivity."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from gridbench.engine.contrasts.best_set import ranking_table
from gridbench.engine.contrasts.multiplicity import all_pairs_bar, hochberg_bar
from gridbench.engine.contrasts.paired import Paired, Pairing
from gridbench.engine.contrasts.ratio import compare
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.contrasts.table import contrast_table, leave_out_table
from gridbench.engine.scoring.totals import ALL, Totals


def judge(
    totals: Totals, contrasts: Sequence[ContrastSettings], groups: Mapping[str, Sequence[str]], chosen: bool
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return the tables `ranking`, `contrasts` and `leave_out`.

    Contrasts that the user has not `chosen` share one error rate, and never part two arms of the best set.
    """
    pairing = Pairing(totals)
    ranking, bars = ranking_table(pairing), None
    if not chosen:
        best = set(ranking.filter("among_best", slice=ALL, series_id=ALL)["arm"])
        shared = hochberg_bar(np.array([_pooled_p_value(pairing.pair(each)) for each in contrasts]))
        tied = min(shared, float(all_pairs_bar(np.array(len(best)))))
        bars = [tied if {each.arm, each.reference} <= best else shared for each in contrasts]
    return ranking, contrast_table(pairing, contrasts, bars), leave_out_table(pairing, contrasts, groups)


def _pooled_p_value(paired: Paired) -> float:
    parts = paired.parts[:, paired.pools[ALL], 0].sum(axis=1, keepdims=True)
    return compare(parts, paired.spacing).p_values().item()
