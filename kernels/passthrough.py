"""Exact quantiles of an ensemble's responses, each dressed with the same band of offsets.

The atoms response[m] + offset[j] are never sorted, or even stored. Once a row's responses are sorted, each
offset makes one sorted list of atoms, and a cut at any value is a count in each list. For each level the
kernel guesses a cut, moves it until the weight beneath is nearly right, then walks over the last few atoms
in order. The walk is exact from any cut, so guesses affect only the time taken.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_shares, real_type
from gridbench.kernels.compiling import inlined, kernel
from gridbench.kernels.lanes import (
    LANES,
    bits,
    gather,
    lanes_of,
    larger,
    load,
    lowest_bit,
    smaller,
    store,
    where,
)
from gridbench.kernels.sorting import ROWS_PER_THREAD, fill_tile, new_tile, sort_tile, sorting_network
from gridbench.kernels.threads import in_parallel

TOLERANCE = 1e-9  # a cumulative weight this close to a level has reached it, whatever the rounding
_BLOCK = 8  # members counted between looks at whether any lane needs more
_MOST_CUTS = 6  # tries at a cut; more would shorten only the rare long walk
_NEAR = 8.0  # atoms of average weight; walking over this many costs less than another cut


class _Tiles(NamedTuple):
    """One thread's working memory, each (place, lane)."""

    fenced: np.ndarray  # −∞, the members, then +∞, so that no search needs to test for an end
    members: np.ndarray  # the same, from the first member
    band: np.ndarray
    places: np.ndarray  # int32: each list's atoms under the cut; in a walk, where its next one is
    heads: np.ndarray  # each list's next atom, negated when walking down
    integers: np.ndarray  # int32, one place: scratch space for counts and choices
    gaps: np.ndarray  # float64, one place: the weight still to walk over
    signs: np.ndarray  # one place: the direction of the walk

    @classmethod
    def of(cls, members: int, offsets: int, dtype: type) -> "_Tiles":
        fenced = new_tile(1 + members + _BLOCK, dtype)
        fenced[0] = -np.inf
        return cls(
            fenced=fenced,
            members=fenced[1:],
            band=new_tile(offsets, dtype),
            places=new_tile(offsets, np.float32).view(np.int32),
            heads=new_tile(offsets, dtype),
            integers=np.empty((1, LANES), np.int32),
            gaps=np.empty((1, LANES)),
            signs=np.empty((1, LANES), dtype),
        )


def pass_through(
    responses: ArrayLike,
    offsets: ArrayLike,
    weights: ArrayLike,
    levels: ArrayLike,
    threads: int | None = None,
) -> np.ndarray:
    """Return exact quantiles of an ensemble in which every member is dressed with the same error band.

    Each response[m] + offset[j] is an atom, which has its offset's weight over the number of members.
    The quantile at level τ is the lowest atom whose cumulative weight reaches τ − 1e-9.

    Args:
        responses: (member, row). Those that are not finite are left out.
        offsets: (offset, row) in the responses' unit. It is fastest when they rise.
        weights: (offset,) summing to 1.
        levels: (level,) from 0 to 1.
        threads: How many to use; every core by default.

    Returns:
        (level, row), float32 if both arrays are and otherwise float64. A row is NaN if it has no member, or
        an atom that is not finite.
    """
    dtype = real_type(responses, offsets)
    members = checked("responses", responses, dtype, member=None, row=None)
    count, rows = members.shape
    band = checked("offsets", offsets, dtype, offset=None, row=rows)
    shares, wanted = checked_shares("weights", weights, len(band)), checked_shares("levels", levels)
    if abs(shares.sum() - 1) > 1e-6:
        raise ValueError(f"weights must sum to 1, not {shares.sum()}")
    wanted = np.where(wanted > TOLERANCE, wanted - TOLERANCE, -TOLERANCE)
    # Each level's offset, were there one member.
    level_offsets = np.searchsorted(np.cumsum(shares)[:-1], wanted)
    quantiles: np.ndarray = np.empty((len(wanted), rows), dtype)
    network = sorting_network(count)

    def work(start: int, stop: int) -> None:
        tiles = _Tiles.of(count, len(band), dtype)
        _pass_through(members, band, shares, wanted, level_offsets, network, tiles, quantiles, start, stop)

    in_parallel(work, rows, ROWS_PER_THREAD, threads)
    return quantiles


@kernel
def _pass_through(
    responses: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    level_offsets: np.ndarray,
    network: np.ndarray,
    tiles: _Tiles,
    quantiles: np.ndarray,
    start: int,
    stop: int,
) -> None:
    members, band, size = tiles.members, tiles.band, len(responses)
    for first in range(start, stop, LANES):
        fill_tile(offsets, first, band, tiles.integers)
        fill_tile(responses, first, members, tiles.integers)
        count = load(tiles.integers, 0)
        least, most, centre, spread = _describe_members(members, size, count)
        lowest, highest, middle, width, rising = _describe_band(band, weights)
        usable = (least + lowest > -np.inf) & (most + highest < np.inf) & (count > 0)
        # With equal members, as at night, the band is only shifted.
        searching = usable & ((least < most) | (rising == 0))
        if bits(searching):
            sort_tile(members, network)
        for level in range(len(levels)):
            offset = load(band, level_offsets[level] * LANES)
            answer = least + offset
            if bits(searching):
                own = smaller(load(members, int(levels[level] * size) * LANES), most)
                guess = centre + middle + _sum_quantile(offset - middle, width, own - centre, spread)
                # No comparison with NaN holds, so such a lane never keeps a search going.
                bounds = where(searching, least + offset, np.nan), most + offset
                target = lanes_of(count, np.float64) * levels[level]
                excess = _find_cut(tiles, weights, count, target, guess, bounds, centre, spread)
                answer = _walk(tiles, weights, excess, searching, answer)
            answer = where(usable, answer, np.nan)
            if first + LANES <= stop:
                store(quantiles, level * quantiles.shape[1] + first, answer)
            else:
                store(tiles.signs, 0, answer)
                for lane in range(stop - first):
                    quantiles[level, first + lane] = tiles.signs[0, lane]


@inlined
def _describe_members(members: np.ndarray, size: int, count: Any) -> Any:
    """Return the members' minimum, maximum, mean and mean absolute deviation."""
    least = lanes_of(np.inf, members.dtype)
    most = least * -1
    total = distance = lanes_of(0, members.dtype)
    for place in range(size):
        member = load(members, place * LANES)
        least = smaller(least, member)
        most = larger(most, where(member < np.inf, member, -np.inf))
        total = total + where(member < np.inf, member, 0)
    centre = total / count
    for place in range(size):
        member = load(members, place * LANES)
        distance = distance + where(member < np.inf, larger(member - centre, centre - member), 0)
    return least, most, centre, distance / count


@inlined
def _describe_band(band: np.ndarray, weights: np.ndarray) -> Any:
    """Return the offsets' minimum, maximum, mean and mean absolute deviation, and whether they rise."""
    lowest = highest = load(band, 0)
    middle = width = lanes_of(0, band.dtype)
    rising = lowest <= highest
    for which in range(len(band)):
        offset = load(band, which * LANES)
        rising = rising & (offset >= highest)
        lowest, highest = smaller(lowest, offset), larger(highest, offset)
        middle = middle + offset * weights[which]
    for which in range(len(band)):
        offset = load(band, which * LANES)
        width = width + larger(offset - middle, middle - offset) * weights[which]
    return lowest, highest, middle, width, rising


@inlined
def _sum_quantile(offset: Any, width: Any, member: Any, spread: Any) -> Any:
    """Estimate the quantile of a sum of two centred Gaussians, from the quantile and scale of each."""
    wider, narrower = larger(width, spread), smaller(width, spread)
    return (offset * width + member * spread) / (wider + narrower * narrower / wider * 0.43)  # ≈ hypot


@kernel
def _find_cut(
    tiles: _Tiles,
    weights: np.ndarray,
    count: Any,
    target: Any,
    cut: Any,
    bounds: Any,
    centre: Any,
    spread: Any,
) -> Any:
    """Count each list's atoms under a cut near the answer, and return their weight less the target."""
    members, band = tiles.members, tiles.band
    size = len(members) - _BLOCK
    low, high = bounds
    low_miss = high_miss = lanes_of(np.nan, band.dtype)
    cut = larger(smaller(cut, high), low)
    slope = _density(band, weights, cut - centre, spread) * count
    excess = target
    for _ in range(_MOST_CUTS):
        for which in range(len(band)):
            store(tiles.places, which * LANES, _count_under(members, size, load(band, which * LANES), cut))
        excess = target * -1
        for which in range(len(band)):
            excess = excess + lanes_of(load(tiles.places, which * LANES), np.float64) * weights[which]
        miss = lanes_of(excess, band.dtype)
        if not bits((larger(miss, miss * -1) > _NEAR / len(band)) & (cut == cut)):
            break
        low, low_miss = where(miss < 0, cut, low), where(miss < 0, miss, low_miss)
        high, high_miss = where(miss < 0, high, cut), where(miss < 0, high_miss, miss)
        # Interpolate once the answer has been passed on both sides; until then follow the slope.
        between = low + (high - low) * low_miss / (low_miss - high_miss)
        onward = cut - miss / slope
        onward = where((onward > low) & (onward < high), onward, (low + high) * 0.5)
        cut = larger(smaller(where(between == between, between, onward), high), low)
    return excess


@inlined
def _density(band: np.ndarray, weights: np.ndarray, at: Any, spread: Any) -> Any:
    """Estimate the atoms' density, taking the members to be spread as a triangle about 0."""
    density, reach = lanes_of(0, band.dtype), spread * 3
    for which in range(len(band)):
        apart = at - load(band, which * LANES)
        density = density + larger(reach - larger(apart, apart * -1), 0) * weights[which]
    return density / reach / reach


@inlined
def _count_under(members: np.ndarray, size: int, offset: Any, cut: Any) -> Any:
    """Count one list's atoms at or under the cut. Blocks on which every lane agrees are skipped."""
    under = lanes_of(0, np.int32)
    if bits(load(members, 0) + offset <= cut):
        under = under + size
        if bits(load(members, (size - 1) * LANES) + offset > cut):
            place = 0
            while not bits(load(members, (place + _BLOCK - 1) * LANES) + offset > cut):
                place += _BLOCK
            under = lanes_of(place, np.int32)
            more = 1
            while more:
                for step in range(_BLOCK):
                    reached = load(members, (place + step) * LANES) + offset <= cut
                    under = under + reached
                place += _BLOCK
                more = bits(reached)
    return under


@kernel
def _walk(tiles: _Tiles, weights: np.ndarray, excess: Any, walking: Any, answer: Any) -> Any:
    """Take atoms in order from the cut, upwards or downwards, until their weight has made up `excess`."""
    band, places, heads = tiles.band, tiles.places, tiles.heads
    down = excess >= 0
    sign = where(down, lanes_of(-1, band.dtype), 1)
    store(tiles.signs, 0, sign)
    store(tiles.gaps, 0, where(down, excess, excess * -1))
    for which in range(len(band)):
        place = load(places, which * LANES) + 1 - down
        store(places, which * LANES, place)
        store(heads, which * LANES, (gather(tiles.fenced, place) + load(band, which * LANES)) * sign)
    while bits(walking):
        nearest, choice = load(heads, 0), lanes_of(0, np.int32)
        for which in range(1, len(band)):
            head = load(heads, which * LANES)
            choice = where(head < nearest, which, choice)
            nearest = smaller(head, nearest)
        walking = walking & (nearest < np.inf)
        answer = where(walking, nearest * sign, answer)
        store(tiles.integers, 0, choice)
        pending = bits(walking)
        while pending:
            # Unsigned indices spare the check for negative ones.
            lane = np.uint64(lowest_bit(pending))
            pending &= pending - 1
            chosen = np.uint32(tiles.integers[0, lane])
            at, step = chosen * np.uint64(LANES) + lane, tiles.signs[0, lane]
            tiles.gaps[0, lane] -= weights[chosen]
            following = np.uint32(places.flat[at] + np.int32(step))
            places.flat[at] = following
            heads.flat[at] = (tiles.fenced.flat[following * np.uint64(LANES) + lane] + band.flat[at]) * step
        walking = walking & (load(tiles.gaps, 0) > 0)
    return answer
