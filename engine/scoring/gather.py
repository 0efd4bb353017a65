"""Combines the batches' totals into the fleet's."""

from collections.abc import Mapping

import numpy as np
import xxhash

from gridbench.engine.scoring.blocks import BlockScheme, Span, week_of
from gridbench.engine.scoring.limits import THRESHOLD
from gridbench.engine.scoring.series.reduce import BatchTotals, Scoring
from gridbench.engine.scoring.totals import WEEKLY_SUMS, BlockSums, Slice, Totals
from gridbench.engine.study.series import Meter


def gather(scoring: Scoring, parts: list[BatchTotals], meters: Mapping[str, Meter]) -> Totals:
    """Stack the totals of the series that have rows, in order of id."""
    ids, order, homes = in_order_of_id(parts)
    slices = _slices(scoring, parts)
    numbers = {piece: number for number, piece in enumerate(slices)}
    places = [np.array([numbers.get(piece, -1) for piece in part.slices]) for part in parts]
    sums = np.zeros((len(scoring.arms), len(ids), len(slices), parts[0].sums.shape[-1]))
    for part, home, place in zip(parts, homes, places, strict=True):
        sums[:, home[:, None], place[place >= 0]] = part.sums[:, :, place >= 0]
    span = Span(
        min(part.span.first_origin for part in parts),
        max(part.span.last_origin for part in parts),
        max(part.span.horizon for part in parts),
    )
    first_week, last_week = week_of(np.array([span.first_origin, span.last_origin]))
    weekly = np.zeros((len(scoring.arms), len(ids), last_week - first_week + 1, len(WEEKLY_SUMS)))
    for home, (weeks, own) in zip(homes, (part.weekly for part in parts), strict=True):
        weekly[:, home[:, None], weeks - first_week] = own
    hashes = [each for part in parts for each in part.row_hashes]
    schemes = parts[0].blocks if span.is_short else scoring.block_schemes
    return Totals(
        arms=scoring.arms,
        series=tuple(ids),
        slices=slices,
        levels=scoring.levels,
        arm_levels=scoring.arm_levels,
        capacity=np.concatenate([part.capacity for part in parts])[order],
        limit=np.concatenate([part.limits.lowest[THRESHOLD] for part in parts])[order],
        generator=np.array([meters[series_id].kind == "generator" for series_id in ids]),
        sums=sums,
        blocks={
            scheme: _block_sums(scoring, scheme, parts, homes, places, len(slices)) for scheme in schemes
        },
        span=span,
        row_set=xxhash.xxh3_128_hexdigest(b"".join(hashes[index] for index in order)),
        weekly=weekly,
        omitted=np.hstack([part.omitted for part in parts])[:, order],
        copies=np.hstack([part.copies for part in parts])[:, order],
    )


def in_order_of_id(parts: list[BatchTotals]) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    """Return the sorted ids, their places with the parts laid end to end, and where each part's series go."""
    given = [series_id for part in parts for series_id in part.series]
    order = np.array(sorted(range(len(given)), key=given.__getitem__))
    homes = np.split(np.argsort(order), np.cumsum([len(part.series) for part in parts])[:-1])
    return [given[index] for index in order], order, homes


def _slices(scoring: Scoring, parts: list[BatchTotals]) -> tuple[Slice, ...]:
    """Return `all`, the lead bands and months that have rows, then the rest in the order asked for."""
    filled = {
        piece
        for part in parts
        for piece, rows in zip(part.slices, part.sums[0, ..., 0].sum(axis=0), strict=True)
        if rows
    }
    named = [scoring.slicing.rule(name).slice for name in scoring.slicing.names]
    months = sorted((piece for piece in filled if piece.family == "month"), key=lambda piece: piece.name)
    leads = [piece for piece in named if piece.family == "lead" and piece in filled]
    return named[0], *leads, *months, *(piece for piece in named[1:] if piece.family != "lead")


def _block_sums(
    scoring: Scoring,
    scheme: BlockScheme,
    parts: list[BatchTotals],
    homes: list[np.ndarray],
    places: list[np.ndarray],
    slices: int,
) -> BlockSums:
    """`homes` and `places` say where each part's series and slices go. A place of −1 is dropped."""
    numbers = np.unique(np.concatenate([part.blocks[scheme][0] for part in parts]))
    arms, metrics = len(scoring.arms), scoring.block_metrics
    values = np.zeros((1 + len(metrics) * arms, sum(map(len, homes)), slices, len(numbers)))
    for part, home, place in zip(parts, homes, places, strict=True):
        own_numbers, own = part.blocks[scheme]
        block = np.searchsorted(numbers, own_numbers)
        # Slices are far quicker than lists of indices, and nearly always serve.
        is_whole = (np.diff(home) == 1).all() and len(block) == len(numbers)
        series, blocks = (slice(home[0], home[-1] + 1), slice(None)) if is_whole else (home[:, None], block)
        for piece in np.flatnonzero(place >= 0):
            values[:, :, place[piece]][:, series, blocks] = np.moveaxis(own[:, piece], -1, 0)
    by_metric = values[1:].reshape(len(metrics), arms, *values.shape[1:])
    return BlockSums(
        scheme.start(numbers, scoring.anchor), dict(zip(metrics, by_metric, strict=True)), values[0]
    )
