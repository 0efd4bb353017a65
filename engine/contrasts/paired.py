"""Two arms' losses side by side, by series, slice and block: all that a contrast is computed from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.contrasts.blocks import Spacing, suited_scheme
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.core.wording import counted
from gridbench.engine.scoring.blocks import WEEKS, BlockScheme, BlockTotals
from gridbench.engine.scoring.daily_metrics import DAILY_METRICS
from gridbench.engine.scoring.levels import comparable_metric
from gridbench.engine.scoring.tables import NO_WHOLE_DAY
from gridbench.engine.scoring.totals import Slice, Totals


@dataclass(frozen=True)
class Paired:
    series: tuple[str, ...]
    slices: tuple[Slice, ...]
    pools: Mapping[str, np.ndarray]  # each (series,) bool
    parts: np.ndarray  # (part, series, slice, block): the arm's loss, the reference's, and rows
    spacing: Spacing
    blocks: str  # the scheme, in words
    metric: str  # the contrast's, unless the arms could be compared only on MAE
    notes: tuple[str, ...]  # where the comparison differs from the one asked for
    omitted: Mapping[str, np.ndarray]  # by arm that omits rows: (series,) how many
    copies: Mapping[str, np.ndarray]  # by arm that copies actuals: (series,) whether it does there
    kept: np.ndarray  # (series,) the rows of the row set, where the arms are compared
    # For a cost, (series,) MWh: what `arm` and `reference` left unmet, what was `allowed`, and `needed`.
    # `periods` counts those that both arms could have bought for.
    risks: Mapping[str, np.ndarray]

    def in_slices(self, names: Sequence[str]) -> np.ndarray:
        """Return `parts` for the named slices. A slice that the totals lack has no rows."""
        numbers = {piece.name: number for number, piece in enumerate(self.slices)}
        parts = self.parts.take([numbers.get(name, 0) for name in names], axis=2)
        parts[:, :, [name not in numbers for name in names]] = 0
        return parts


class Pairing:
    """Pairs arms from one row set's totals, converting each metric and block scheme only once."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self._converted: dict[tuple[str, BlockScheme], BlockTotals] = {}

    def by_block(self, metric: str, scheme: BlockScheme) -> BlockTotals:
        if (metric, scheme) not in self._converted:
            self._converted[metric, scheme] = self.totals.by_block(metric, scheme)
        return self._converted[metric, scheme]

    def pair(self, contrast: ContrastSettings) -> Paired:
        totals = self.totals
        arms = [totals.arms.index(name) for name in (contrast.arm, contrast.reference)]
        scheme, joined = suited_scheme(contrast.blocks, totals.span, contrast.method != "robust")
        metric, note = comparable_metric(contrast.metric, [totals.arm_levels[arm] for arm in arms])
        risks = {}
        if costs := totals.costs.get(contrast.metric):
            # Each week buys at its own level, so blocks are the runs of weeks nearest to those asked for.
            scheme, joined = WEEKS, max(round(Spacing.of(scheme, joined, totals.span).block_days / 7), 1)
            found = BlockTotals(scheme, costs.starts, costs.money[:, :, None], costs.periods[:, None])
            note, needed = costs.caveat, costs.needed * np.isfinite(costs.unmet[arms]).all(axis=0)
            risks = dict(zip(("arm", "reference"), np.where(needed > 0, costs.unmet[arms], 0), strict=True))
            risks |= {"allowed": costs.allowed * needed, "needed": needed}
            risks["periods"] = costs.periods.sum(axis=1) * ~totals.failed[arms].any(axis=0)
        else:
            found = self.by_block(metric or contrast.metric, scheme)
            note = note or self._why_blank(contrast.metric, arms, found)
        parts = np.stack([*(found.sums[arm] for arm in arms), found.counts])
        parts[:, np.isnan(parts[0] + parts[1]) | (metric is None)] = 0  # no row has the metric for both arms
        if joined > 1:
            parts = np.add.reduceat(parts, np.arange(0, parts.shape[-1], joined), axis=-1)
        failures = [
            f"{totals.arms[arm]} failed on {counted(count, 'series')}, where it is not compared"
            for arm, count in zip(arms, totals.failed[arms].sum(axis=1), strict=True)
            if count
        ]
        return Paired(
            series=totals.series,
            slices=totals.slices[: parts.shape[2]],
            pools=totals.pools,
            parts=parts,
            spacing=Spacing.of(scheme, joined, totals.span),
            blocks=str(scheme) + (f", joined in runs of {joined}" if joined > 1 else ""),
            metric=(metric or contrast.metric).partition("@")[0],
            notes=(note, *failures) if note else tuple(failures),
            omitted={name: own for name, own in zip(totals.arms, totals.omitted, strict=True) if own.any()},
            copies={name: own for name, own in zip(totals.arms, totals.copies, strict=True) if own.any()},
            kept=totals.rows[:, 0] * parts[2, :, 0].any(axis=-1),
            risks=risks,
        )

    def _why_blank(self, metric: str, arms: list[int], found: BlockTotals) -> str | None:
        """Return why two arms that have rows cannot be compared on a metric, if that is so."""
        if metric in DAILY_METRICS and not (found.counts > 0).any():
            return NO_WHOLE_DAY
        lacking = [
            self.totals.arms[arm]
            for arm in arms
            if np.isnan(found.sums[arm]).all() and not self.totals.failed[arm].all()
        ]
        return f"there is no {metric} for {' or '.join(lacking)}" if lacking else None


def end_to_end(periods: Sequence[Paired]) -> Paired:
    """Join periods, given in time order. A series or slice that one of them lacks has no rows there."""
    if len(periods) == 1:
        return periods[0]
    series = sorted({name for period in periods for name in period.series})
    slices = list(dict.fromkeys(piece for period in periods for piece in period.slices))
    places = [np.searchsorted(series, period.series) for period in periods]
    pieces = []
    for period, place in zip(periods, places, strict=True):
        pieces.append(np.zeros((len(period.parts), len(series), len(slices), period.parts.shape[-1])))
        pieces[-1][:, place[:, None], [slices.index(piece) for piece in period.slices]] = period.parts

    def added(by_name: Callable[[Paired], Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        sums: dict[str, np.ndarray] = {}
        for period, place in zip(periods, places, strict=True):
            for name, values in by_name(period).items():
                sums.setdefault(name, np.zeros(len(series), values.dtype))[place] += values
        return sums

    days = np.concatenate([[period.spacing.block_days] * period.parts.shape[-1] for period in periods])
    return Paired(
        series=tuple(series),
        slices=tuple(slices),
        pools=added(lambda period: period.pools),
        parts=np.concatenate(pieces, axis=-1),
        spacing=Spacing(days.mean(), max(period.spacing.horizon_days for period in periods)),
        blocks="; ".join(dict.fromkeys(period.blocks for period in periods)),
        metric=periods[0].metric,
        notes=tuple(dict.fromkeys(note for period in periods for note in period.notes)),
        omitted=added(lambda period: period.omitted),
        copies=added(lambda period: period.copies),
        kept=added(lambda period: {"rows": period.kept})["rows"],
        risks=added(lambda period: period.risks),
    )
