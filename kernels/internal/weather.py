"""Weather on the readings' grid, and the physics that turns it into demand."""

import numpy as np

from gridbench.kernels.compiling import inlined, kernel

TILT = np.radians(35.0)  # of a typical panel
ALBEDO = 0.25
_YIELD_PER_WATT = 1.15e-3  # of capacity, for each W/m² on the panel; output is clipped at capacity
LOSS_PER_DEGREE = 0.004  # of output, as cells warm above their rated temperature
RATED_TEMPERATURE, FULL_SUN_WARMING, USUAL_AIR = 25, 25, 12  # °C; the last stands in for a missing value
_SKY_SHARE = np.float32((1 + np.cos(TILT)) / 2)
_GROUND_SHARE = np.float32(ALBEDO * (1 - np.cos(TILT)) / 2)
_DIM = 20.0  # W/m² of clear sky, under which a step's clear-sky index says little of its neighbours


@kernel
def interpolate(stamps: np.ndarray, values: np.ndarray, times: np.ndarray, longest_gap: int) -> np.ndarray:
    """Interpolate `values` (member, stamp) at increasing `times`, with NaN outside and in longer gaps."""
    left, right = np.zeros(len(times), np.uint32), np.zeros(len(times), np.uint32)
    share = np.empty(len(times), np.float32)
    k = 0
    for i in range(len(times)):
        while k < len(stamps) - 1 and stamps[k] < times[i]:
            k += 1
        left[i], right[i], share[i] = k, k, 0 if stamps[k] == times[i] else np.nan
        if k > 0 and times[i] < stamps[k] and stamps[k] - stamps[k - 1] <= longest_gap:
            left[i], share[i] = k - 1, (times[i] - stamps[k - 1]) / (stamps[k] - stamps[k - 1])
    out = np.empty((len(values), len(times)), np.float32)
    for member in range(len(values)):
        given, row = values[member], out[member]
        for i in range(len(times)):
            row[i] = given[left[i]] + share[i] * (given[right[i]] - given[left[i]])
    return out


@kernel
def spread_means(cuts: np.ndarray, means: np.ndarray, clear_sky: np.ndarray, smooth: bool) -> np.ndarray:
    """Share each step's mean irradiance among its periods, following the clear sky and keeping the mean.

    means is (member, step); step k covers periods cuts[0, k] to cuts[1, k]. With `smooth` the clear-sky
    index is interpolated between the steps' midpoints. Returns (member, period), NaN where no step covers.
    """
    steps = means.shape[1]
    out = np.empty((len(means), len(clear_sky)), np.float32)
    out.fill(np.nan)
    clear = np.zeros(steps)
    for k in range(steps):
        for i in range(cuts[0, k], cuts[1, k]):
            clear[k] += clear_sky[i] / (cuts[1, k] - cuts[0, k])
    for k in range(steps):
        low, high = cuts[0, k], cuts[1, k]
        bright = smooth and clear[k] > _DIM
        before = k - 1 if bright and k > 0 and cuts[1, k - 1] == low and clear[k - 1] > _DIM else k
        after = k + 1 if bright and k + 1 < steps and cuts[0, k + 1] == high and clear[k + 1] > _DIM else k
        to_before, to_after = 2 / (high - cuts[0, before]), 2 / (cuts[1, after] - low)
        for member in range(len(means)):
            mean, row = means[member, k], out[member]
            index, rise, fall = 1.0, 0.0, 0.0
            if bright and mean > 0:
                index = mean / clear[k]
                if means[member, before] >= 0:
                    fall = (index - means[member, before] / clear[before]) * to_before
                if means[member, after] >= 0:
                    rise = (means[member, after] / clear[after] - index) * to_after
            total = 0.0
            for i in range(low, high):
                offset = i + 0.5 - (low + high) / 2
                row[i] = (index + offset * (rise if offset > 0 else fall)) * (clear_sky[i] + 1e-3)
                total += row[i]
            scale = mean * (high - low) / total
            for i in range(low, high):
                row[i] *= scale
    return out


@inlined
def _diffuse_share(k: np.float32) -> np.float32:
    f = np.float32
    diffuse = f(0.9511) + k * (f(-0.1604) + k * (f(4.388) + k * (f(-16.638) + k * f(12.336))))
    return f(1) - f(0.09) * k if k <= f(0.22) else f(0.165) if k > f(0.8) else diffuse


@kernel
def diffuse_shares(clearness: np.ndarray) -> np.ndarray:
    """Return Erbs's diffuse fraction of the irradiance, at each (row,) clearness index."""
    out = np.empty_like(clearness)
    for i in range(len(out)):
        out[i] = _diffuse_share(clearness[i])
    return out


@kernel
def solar_yield(
    irradiance: np.ndarray, temperature: np.ndarray, to_clearness: np.ndarray, beam_gain: np.ndarray
) -> np.ndarray:
    """Return (member, row) the output of tilted panels per unit of capacity.

    It uses Erbs's diffuse fraction and an isotropic sky. `irradiance` (W/m²) and `temperature` (°C) are
    (member, row). Per row, `to_clearness` is 1 / extraterrestrial horizontal irradiance (0 at night), and
    `beam_gain` is the beam on the panel per unit of horizontal beam.
    """
    f = np.float32  # keeps the arithmetic, and so the vectors, in single precision
    out = np.empty_like(irradiance)
    for member in range(len(irradiance)):
        sky, air, row = irradiance[member], temperature[member], out[member]
        for i in range(len(row)):
            diffuse = _diffuse_share(sky[i] * to_clearness[i])
            on_panel = sky[i] * ((f(1) - diffuse) * beam_gain[i] + diffuse * _SKY_SHARE + _GROUND_SHARE)
            share = f(_YIELD_PER_WATT) * on_panel
            share = f(1) if share > f(1) else share
            warmth = air[i] if air[i] == air[i] else f(USUAL_AIR)
            share *= f(1) - f(LOSS_PER_DEGREE) * (warmth + f(FULL_SUN_WARMING) * share - f(RATED_TEMPERATURE))
            row[i] = share if to_clearness[i] > 0 else f(0)
    return out


@inlined
def _accumulate(path: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> tuple[np.float32, np.float32]:
    """Continue the running sums and counts from their first entries. Return the path's extremes."""
    total, count, least, most = sums[0], counts[0] + 0, np.float32(np.inf), np.float32(-np.inf)
    for i in range(len(path)):
        value = path[i]
        total += value if value == value else 0.0
        count += value == value
        least, most = value if value < least else least, value if value > most else most
        sums[i + 1], counts[i + 1] = total, count
    return least, most


@inlined
def _trailing_mean(sums: np.ndarray, counts: np.ndarray, width: int, mean: np.ndarray) -> None:
    first = len(sums) - len(mean)
    sum_to, count_to = sums[first:], counts[first:]
    sum_from, count_from = sums[first - width :], counts[first - width :]
    if counts[-1] == len(counts) - 1:
        for i in range(len(mean)):
            mean[i] = np.float32(sum_to[i] - sum_from[i]) / np.float32(width)
    else:
        for i in range(len(mean)):
            mean[i] = np.float32(sum_to[i] - sum_from[i]) / np.float32(count_to[i] - count_from[i])


@kernel
def trailing_means(paths: np.ndarray, widths: np.ndarray, leads: int) -> np.ndarray:
    """Return (width, path, lead) the mean of the last `width` values up to each lead.

    `paths` is (path, past + lead), with past ≥ every width − 1. Means skip NaN, and are NaN with no values.
    """
    out = np.empty((len(widths), len(paths), leads), np.float32)
    sums, counts = np.zeros(paths.shape[1] + 1), np.zeros(paths.shape[1] + 1, np.int32)
    for path in range(len(paths)):
        _accumulate(paths[path], sums, counts)
        for at in range(len(widths)):
            _trailing_mean(sums, counts, widths[at], out[at, path])
    return out


@kernel
def hinge_response(
    past: np.ndarray,
    paths: np.ndarray,
    widths: np.ndarray,
    knots: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    firsts: np.ndarray,
) -> np.ndarray:
    """Return (member, origin, lead): Σ over hinges of weight × max(0, slope × (trailing mean − knot)).

    paths is (member, origin, lead), each led in by past (origin, step). weights is (hinge, position), and
    firsts (origin,) the position of each one's first lead.
    Means are as in `trailing_means`, and hinges of one width should be adjacent.
    """
    members, origins, leads = paths.shape
    out = np.zeros((members, origins, leads), np.float32)
    sums, counts = np.zeros(past.shape[1] + leads + 1), np.zeros(past.shape[1] + leads + 1, np.int32)
    mean = np.empty(leads, np.float32)
    for origin in range(origins):
        least_before, most_before = _accumulate(past[origin], sums, counts)
        for member in range(members):
            row, averaged = out[member, origin], 0
            least, most = _accumulate(paths[member, origin], sums[past.shape[1] :], counts[past.shape[1] :])
            # The margin covers a mean's rounding.
            least, most = min(least, least_before) - 0.01, max(most, most_before) + 0.01
            for hinge in range(len(widths)):
                weight, knot, slope = weights[hinge, firsts[origin] :], knots[hinge], slopes[hinge]
                if counts[-1] == len(counts) - 1 and (knot > most if slope > 0 else knot < least):
                    continue  # as cooling is for most of the year
                if widths[hinge] != averaged:
                    averaged = widths[hinge]
                    _trailing_mean(sums, counts, averaged, mean)
                for i in range(leads):
                    excess = slope * (mean[i] - knot)
                    row[i] += weight[i] * (np.float32(0) if excess < 0 else excess)
    return out


@kernel
def analogue_days(table: np.ndarray, shifts: np.ndarray, members: int) -> tuple[np.ndarray, np.ndarray]:
    """For each day of `table` (day, period), find the first complete days that lie `shifts` before it.

    Returns those days as (member, day), with −1 where there are none, and their mean as (day, period). If
    there are fewer than `members`, they are repeated.
    """
    days, periods = table.shape
    whole = np.ones(days, np.bool_)
    for day in range(days):
        for value in table[day]:
            whole[day] &= abs(value) < np.inf
    sources, mean = np.empty((members, days), np.int64), np.zeros((days, periods), np.float32)
    for day in range(days):
        found, line = 0, mean[day]
        for shift in shifts:
            if found < members and shift <= day and whole[day - shift]:
                sources[found, day] = day - shift
                found += 1
        for member in range(members):
            sources[member, day] = sources[member % found, day] if found else -1
            given = table[sources[member, day]]
            for i in range(periods):
                line[i] += given[i]
        for i in range(periods):
            line[i] = line[i] / np.float32(members) if found else np.nan
    return sources, mean


@kernel
def runs_on_grid(
    stamps: np.ndarray,  # (piece, lead) µs after the end of period 0
    steps: np.ndarray,  # (piece, lead) µs since the run's last stamp; 0 where it lacks this one
    values: np.ndarray,  # (piece, member, lead)
    spans: np.ndarray,  # (piece, 3): first period, periods, and first column of `out`
    period: int,  # µs
    clear_sky: np.ndarray,  # (period,) for irradiance; empty for what holds at its stamp
    out: np.ndarray,  # (member, column), left as it is where a run does not reach
) -> None:
    """Upsample a span of each of many weather runs. A span's values are as they would be in the whole run."""
    members, leads = values.shape[1:]
    near = np.empty(leads, np.int64)
    for piece in range(len(spans)):
        start, stop, column = spans[piece, 0], spans[piece, 0] + spans[piece, 1], spans[piece, 2]
        count = 0
        for k in range(leads):
            stamp, step = stamps[piece, k], steps[piece, k]
            inside = stamp - step >= 0 and (stamp // period + 2 < len(clear_sky) or not len(clear_sky))
            if step and inside and stamp + 2 * step >= start * period and stamp - 3 * step <= stop * period:
                near[count] = k
                count += 1
        if not count:
            continue
        given, cuts = np.empty((members, count), np.float32), np.empty((2, count), np.int64)
        at = np.empty(count, np.int64)
        for i in range(count):
            at[i] = stamps[piece, near[i]]
            cuts[0, i] = (at[i] - steps[piece, near[i]] + period // 2) // period + 1
            cuts[1, i] = (at[i] + period // 2) // period + 1
            for member in range(members):
                given[member, i] = values[piece, member, near[i]]
        first = cuts[0, 0] if len(clear_sky) else start
        if len(clear_sky):
            for i in range(count):
                cuts[0, i] -= first
                cuts[1, i] -= first
            # A literal True would compile it a second time.
            found = spread_means(cuts, given, clear_sky[first : first + cuts[1, count - 1]], count > 0)
        else:
            times = np.empty(stop - start, np.int64)
            for i in range(stop - start):
                times[i] = (start + i) * period
            found = interpolate(at, given, times, at[count - 1] - at[0])
        low, high = max(first, start), min(first + found.shape[1], stop)
        for member in range(members):
            source, target = found[member, low - first :], out[member, column + low - start :]
            for i in range(high - low):
                target[i] = source[i] if source[i] == source[i] else target[i]
