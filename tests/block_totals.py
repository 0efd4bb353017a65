"""Totals built straight from each block's mean loss, for tests of what follows scoring."""

import numpy as np

from gridbench.engine.core.clock import DAY, month_start
from gridbench.engine.scoring.blocks import ORIGIN_MONTH, Span
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.metrics import sum_names
from gridbench.engine.scoring.totals import BlockSums, Slice, Totals

LEVELS = (0.5,)


def totals_of(losses, counts=None, slices=None, mae=None, first_month=660, horizon=14 * DAY, series=None):
    """`losses`: by arm, (series, slice, month) in points. Every capacity is 100."""
    means = np.array(list(losses.values()), float)
    _, series_count, slice_count, months = means.shape
    counts = np.full(means.shape[1:], 100.0) if counts is None else np.asarray(counts, float)
    sums = {"score": means * counts, "mae": (means if mae is None else np.array(list(mae.values()))) * counts}
    whole = np.zeros((*means.shape[:3], len(sum_names(LEVELS))))
    whole[..., sum_names(LEVELS).index("rows")] = counts.sum(axis=-1)
    whole[..., sum_names(LEVELS).index("loss_0.5")] = sums["mae"].sum(axis=-1) / 2
    whole[..., sum_names(LEVELS).index("score")] = sums["score"].sum(axis=-1)
    starts = month_start(first_month + np.arange(months))
    return Totals(
        arms=tuple(losses),
        series=series or tuple(f"s{n}" for n in range(series_count)),
        slices=slices or (Slice("all", "all"), *(Slice(f"cut{n}", "sql") for n in range(1, slice_count))),
        levels=LEVELS,
        capacity=np.full(series_count, 100.0),
        limit=np.full(series_count, np.nan),
        generator=np.zeros(series_count, bool),
        sums=whole,
        blocks={ORIGIN_MONTH: BlockSums(starts, sums, counts)},
        span=Span(int(starts[0]), int(starts[0]) + max(months, 7) * 30 * DAY, horizon),
        row_set="rows",
        arm_levels=(ArmLevels(LEVELS, LEVELS),) * len(losses),
        weekly=np.zeros((*means.shape[:2], 0, 5)),
        omitted=np.zeros(means.shape[:2], int),
        copies=np.zeros(means.shape[:2], bool),
    )
