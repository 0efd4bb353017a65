"""Exact quantiles of an ensemble's responses, each dressed with the same band of offsets.

The atoms response[m] + offset[j] are never sorted, or even stored. Once a row's responses are sorted, each
offset makes one sorted list of atoms, and a cut at any value is a count in each list. For each level the
kernel guesses a cut, moves it until the weight beneath is nearly right, then walks over the last few atoms
in order. The walk is exact from any cut, so guesses affect only the time taken.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_shares, real_type
from gridbench.kernels.compiling import inlined, kernel
from gridbench.kernels.lanes import (
    EVERY_LANE,
    LANES,
    bits,
    gather,
    lanes_of,
    larger,
    load,
    smaller,
    store,
    where,
)
from gridbench.kernels.sorting import ROWS_PER_THREAD, fill_tile, new_tile, sort_tile, sorting_network
from gridbench.kernels.threads import in_parallel

TOLERANCE = 1e-9  # a cumulative weight this close to a level has reached it, whatever the rounding
_BLOCK = 8  # members counted between looks at whether any lane needs more
_MOST_CUTS = 6
_NEAR = 4.0  # atoms of average weight; walking over this many costs less than another cut


def pass_through(
    responses: ArrayLike,
    offsets: ArrayLike,
    weights: ArrayLike,
    levels: ArrayLike,
    threads: int | None = None,
) -> np.ndarray:
    """For each level τ, the lowest atom response[m] + offset[j] whose cumulative weight reaches τ − 1e-9.

    responses: (member, row); those that are not finite are left out. offsets: (offset, row), fastest when
    they rise. weights: (offset,), summing to 1; an atom weighs its offset's weight over the row's members.
    Returns (level, row), float32 if both arrays are, otherwise float64. A row is NaN if it has no member,
    or an atom that is not finite.
    """
    dtype = real_type(responses, offsets)
    members = checked("responses", responses, dtype, member=None, row=None)
    count, rows = members.shape
    band = checked("offsets", offsets, dtype, offset=None, row=rows)
    shares, wanted = checked_shares("weights", weights, len(band)), checked_shares("levels", levels)
    if abs(shares.sum() - 1) > 1e-6:
        raise ValueError(f"weights must sum to 1, not {shares.sum()}")
    wanted = np.where(wanted > TOLERANCE, wanted - TOLERANCE, -TOLERANCE)
    homes = np.searchsorted(np.cumsum(shares)[:-1], wanted)  # each level's offset, were there one member
    quantiles = np.empty((len(wanted), rows), dtype)
    network = sorting_network(count)

    def work(start: int, stop: int) -> None:
        tiles = tuple(new_tile(places, dtype) for places in (count + _BLOCK, len(band), len(band), 2))
        tallies = tuple(np.zeros((places, LANES), np.int32) for places in (1, len(band), 2))
        scratch = (*tiles, *tallies, np.empty(LANES))
        _pass_through(members, band, shares, wanted, homes, network, scratch, quantiles, start, stop)

    in_parallel(work, rows, ROWS_PER_THREAD, threads)
    return quantiles


@kernel
def _pass_through(
    responses: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    homes: np.ndarray,
    network: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    quantiles: np.ndarray,
    start: int,
    stop: int,
) -> None:
    members, band, heads, answers, present, places, choices, excess = scratch
    size = len(responses)
    for first in range(start, stop, LANES):
        fill_tile(offsets, first, band, present)
        fill_tile(responses, first, members, present)
        count = load(present, 0)
        least, most, centre, spread = _describe_members(members, size, count)
        lowest, highest, middle, width, rising = _describe_band(band, weights)
        usable = (least + lowest > -np.inf) & (most + highest < np.inf) & (count > 0)
        # With equal members, as at night, the band is only shifted.
        searching = usable & ((least < most) | (rising == 0))
        if bits(searching):
            sort_tile(members, network)
        for level in range(len(levels)):
            home = load(band, homes[level] * LANES)
            answer = least + home
            if bits(searching):
                own = _member_at(members, levels[level], size, most)
                guess = _first_guess(home - middle, width, own - centre, spread) + centre + middle
                target = lanes_of(count, np.float64) * levels[level]
                bounds = least + home, most + home
                _find_cut(
                    members,
                    band,
                    weights,
                    count,
                    searching,
                    target,
                    guess,
                    bounds,
                    centre,
                    spread,
                    places,
                    excess,
                )
                store(choices, 0, searching)
                _walk(members, band, weights, places, excess, heads, choices, answers)
                answer = where(searching, load(answers, 0), answer)
            answer = where(usable, answer, np.nan)
            if first + LANES <= stop:
                store(quantiles, level * quantiles.shape[1] + first, answer)
            else:
                store(answers, 0, answer)
                for lane in range(stop - first):
                    quantiles[level, first + lane] = answers[0, lane]


@inlined
def _describe_members(members: np.ndarray, size: int, count: Any) -> Any:
    """The least, the most, the mean, and the mean distance from it."""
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
    """As for the members, and whether the offsets never fall."""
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
def _member_at(members: np.ndarray, level: float, size: int, most: Any) -> Any:
    return smaller(load(members, min(int(level * size), size - 1) * LANES), most)


@inlined
def _first_guess(offset: Any, width: Any, member: Any, spread: Any) -> Any:
    """The quantile of a sum of two centred Gaussians, from the quantile and scale of each."""
    both = (
        larger(width, spread) + smaller(width, spread) * smaller(width, spread) / larger(width, spread) * 0.43
    )
    return (offset * width + member * spread) / both


@kernel
def _find_cut(
    members, band, weights, count, searching, target, cut, bounds, centre, spread, places, excess
) -> None:
    """Leave in `places` each list's count of atoms under a cut, and in `excess` their weight less the target."""
    low, high = bounds
    low_miss = high_miss = lanes_of(np.nan, members.dtype)
    near = _NEAR / len(band)
    reach = spread * 3  # half the base of a triangle with the members' spread
    for _ in range(_MOST_CUTS):
        cut = smaller(larger(cut, low), high)
        surplus = target * -1
        density = lanes_of(0, members.dtype)
        for which in range(len(band)):
            offset = load(band, which * LANES)
            under = _count_under(members, offset, cut, count, searching)
            store(places, which * LANES, where(searching, under, 0))
            surplus = surplus + lanes_of(under, np.float64) * weights[which]
            apart = cut - offset - centre
            density = density + larger(reach - larger(apart, apart * -1), 0) * weights[which]
        store(excess, 0, surplus)
        miss = lanes_of(surplus, members.dtype)
        far = searching & (larger(miss, miss * -1) > near)
        if not bits(far):
            break
        low, low_miss = where(miss < 0, cut, low), where(miss < 0, miss, low_miss)
        high, high_miss = where(miss < 0, high, cut), where(miss < 0, high_miss, miss)
        # Interpolate once the answer has been passed on both sides; until then follow the density.
        between = low + (high - low) * low_miss / (low_miss - high_miss)
        onward = cut - miss * reach * reach / (density * count)
        onward = where((onward > low) & (onward < high), onward, (low + high) * 0.5)
        cut = where(between == between, between, onward)


@inlined
def _count_under(members: np.ndarray, offset: Any, cut: Any, count: Any, searching: Any) -> Any:
    """Atoms of one list at or under the cut. Blocks on which every lane agrees are skipped."""
    wanted = bits(searching)
    size = len(members) - _BLOCK
    under = lanes_of(0, np.int32)
    if bits(load(members, 0) + offset <= cut) & wanted:
        if bits(load(members, (size - 1) * LANES) + offset <= cut) & wanted == wanted:
            under = count
        else:
            place = 0
            while bits(load(members, (place + _BLOCK - 1) * LANES) + offset <= cut) & wanted == wanted:
                place += _BLOCK
            under = under + place
            more = 1
            while more:
                for step in range(_BLOCK):
                    reached = load(members, (place + step) * LANES) + offset <= cut
                    under = under + reached
                place += _BLOCK
                more = bits(reached) & wanted
    return under


@kernel
def _walk(members, band, weights, places, excess, heads, choices, answers) -> None:
    """Take atoms in order from the cut, upwards or downwards, until the weight crosses the target."""
    down = load(excess, 0) >= 0
    sign = where(down, lanes_of(-1, members.dtype), 1)
    for which in range(len(band)):
        place = load(places, which * LANES) - down
        store(places, which * LANES, place)
        atom = gather(members, larger(place, 0)) + load(band, which * LANES)
        store(heads, which * LANES, where(place < 0, np.inf, atom * sign))
    walking = 0
    for lane in range(LANES):
        was = choices[0, lane]
        choices[0, walking] = lane
        walking += was
    while walking:
        nearest, choice = load(heads, 0), lanes_of(0, np.int32)
        for which in range(1, len(band)):
            head = load(heads, which * LANES)
            choice = where(head < nearest, which, choice)
            nearest = smaller(head, nearest)
        store(choices, LANES, choice)
        store(answers, LANES, nearest)
        walkers, walking = walking, 0
        for walker in range(walkers):
            lane = np.uint32(choices[0, walker])
            if answers[1, lane] == np.inf:
                continue
            chosen = np.uint32(choices[1, lane])
            step = -1 if excess[lane] >= 0 else 1
            answers[0, lane] = answers[1, lane] * step
            excess[lane] += weights[chosen] * step
            following = places[chosen, lane] + step
            places[chosen, lane] = following
            value = (members[following, lane] + band[chosen, lane]) * step
            heads[chosen, lane] = value if following >= 0 else np.inf
            choices[0, walking] = lane
            walking += (excess[lane] >= 0) == (step < 0)
