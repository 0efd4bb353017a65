"""Two arms' losses side by side, by series, slice and block: all that a contrast is computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.contrasts.blocks import suited_scheme
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.scoring.blocks import BlockTotals
from gridbench.engine.scoring.totals import Slice, Totals


@dataclass(frozen=True)
class Paired:
    series: tuple[str, ...]
    slices: tuple[Slice, ...]
    pools: Mapping[str, np.ndarray]  # each (series,) bool
    parts: np.ndarray  # (part, series, slice, block): arm minus reference, reference, rows
    blocks: str  # the scheme, in words

    def slice_number(self, name: str) -> int | None:
        return next((number for number, piece in enumerate(self.slices) if piece.name == name), None)


class Pairing:
    """Pairs arms from one row set's totals, converting each metric and scheme only once."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self._converted: dict[tuple[str, str], BlockTotals] = {}

    def pair(self, contrast: ContrastSettings) -> Paired:
        totals = self.totals
        scheme, joined = suited_scheme(contrast.blocks, totals.span)
        key = (contrast.metric, contrast.blocks)
        if key not in self._converted:
            self._converted[key] = totals.by_block(contrast.metric, scheme)
        found = self._converted[key]
        arm, reference = (found.sums[totals.arms.index(name)] for name in (contrast.arm, contrast.reference))
        parts = np.stack([arm - reference, reference, found.counts])
        parts[:, np.isnan(parts[0])] = 0  # an arm lacks this metric, so no row has it for both
        if joined > 1:
            parts = np.add.reduceat(parts, np.arange(0, parts.shape[-1], joined), axis=-1)
        words = str(scheme) + (f", joined in runs of {joined}" if joined > 1 else "")
        return Paired(totals.series, totals.slices, totals.pools, parts, words)


def end_to_end(periods: Sequence[Paired]) -> Paired:
    """Periods, in time order, as one span. A series or slice that one of them lacks has no rows there."""
    if len(periods) == 1:
        return periods[0]
    series = {
        name: n for n, name in enumerate(sorted({name for period in periods for name in period.series}))
    }
    slices = {
        piece: n for n, piece in enumerate(dict.fromkeys(s for period in periods for s in period.slices))
    }
    pools = {name: np.zeros(len(series), bool) for period in periods for name in period.pools}
    pieces = []
    for period in periods:
        at_series = np.array([series[name] for name in period.series], np.int64)
        piece = np.zeros((len(period.parts), len(series), len(slices), period.parts.shape[-1]))
        piece[:, at_series[:, None], [slices[s] for s in period.slices]] = period.parts
        pieces.append(piece)
        for name, members in period.pools.items():
            pools[name][at_series[members]] = True
    words = "; ".join(dict.fromkeys(period.blocks for period in periods))
    return Paired(tuple(series), tuple(slices), pools, np.concatenate(pieces, axis=-1), words)
