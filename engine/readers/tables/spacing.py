"""The step and phase of a run of stamps."""

from collections.abc import Sequence

import numpy as np

from gridbench.engine.core.clock import HOUR, MINUTE, Grid, to_datetime
from gridbench.engine.core.settings import show_duration
from gridbench.engine.readers.indexing import run_starts

ENOUGH_READINGS = 48  # readings that may be a few of a finer series, and so do not settle its step
_COMMON = 0.05  # a gap this frequent is part of the pattern
_SHORT_SPELL = 12  # this many short gaps in a row are a finer step, and not stray stamps
_UNEVEN = 0.2  # a gap that misses a multiple of the step by this share of it is more than a logger's jitter


def usual_step(times: np.ndarray) -> int | None:
    """The longest step that divides every common gap between increasing stamps, or None for one stamp."""
    return common_step(np.diff(times))


def common_step(gaps: np.ndarray) -> int | None:
    """Like `usual_step`, from the gaps."""
    if not len(gaps):
        return None
    middle = int(gaps[len(gaps) // 2])
    if middle % MINUTE == 0 and np.count_nonzero(gaps == middle) > (1 - _COMMON) * len(gaps):
        return _finest_spell(gaps, middle)
    if np.median(gaps) >= 4 * MINUTE:  # loggers stamp a few seconds early or late
        gaps = np.maximum((gaps + MINUTE // 2) // MINUTE, 1) * MINUTE
    sizes, counts = np.unique(gaps, return_counts=True)
    common = counts >= min(_COMMON * len(gaps), counts.max())
    if counts.max() > 1:  # In a short series, the two gaps beside a stray stamp would be common.
        common &= (counts > 1) | (sizes % (5 * MINUTE) == 0)
    return _finest_spell(gaps, int(np.gcd.reduce(sizes[common])))


def _finest_spell(gaps: np.ndarray, step: int) -> int:
    """`step`, or the finer one of a spell too short to be common, as just after a meter is replaced."""
    if np.count_nonzero(gaps < step) < _SHORT_SPELL:
        return step
    starts = run_starts(gaps)
    sizes = gaps[starts[np.diff(starts, append=len(gaps)) >= _SHORT_SPELL]]
    return int(np.gcd.reduce(sizes[(step % sizes == 0) & (sizes >= 5 * MINUTE)], initial=step))


def reading_spans(gaps: np.ndarray, step: int, stamped_at_start: bool) -> np.ndarray | None:
    """Each reading's period in µs, if the step is coarser for a long spell, and otherwise None."""
    long, run = np.flatnonzero(gaps > step), ENOUGH_READINGS - 1
    if step >= HOUR or not (long[run:] - long[:-run] == run).any():
        return None
    gaps = (gaps + step // 2) // step * step
    lengths = np.diff(run_starts(gaps), append=len(gaps))
    coarse = np.repeat(lengths >= ENOUGH_READINGS, lengths) & (gaps > step) & (gaps <= HOUR)
    if not coarse.any():
        return None
    # A spell goes on through its holes, as far as the next gap of the finer step on either side.
    stretches = run_starts(gaps > step)
    sizes = np.maximum.reduceat(gaps * coarse, stretches)
    spell = np.repeat(sizes, np.diff(stretches, append=len(gaps)))
    in_spell = (spell > 0) & (gaps % np.maximum(spell, 1) == 0)
    # The reading at the open end of a spell, or beside a hole between spells, is like its neighbour.
    told = np.where(coarse | (gaps == step), gaps, np.where(in_spell & (gaps == spell), spell, 0))
    before, after = np.append(0, told), np.append(told, 0)
    own, other = (after, before) if stamped_at_start else (before, after)
    alone = np.maximum(np.minimum(np.append(0, spell * in_spell), np.append(spell * in_spell, 0)), step)
    return np.where(own > 0, own, np.where(other > 0, other, alone))


def is_uneven(odd: np.ndarray, regular: int, step: int) -> bool:
    """Whether records come at no one step, as from a logger that writes when the value changes.

    `regular` counts the gaps of one step, and `odd` holds the others, except for long holes.
    """
    if len(odd) < _SHORT_SPELL // 2:
        return False
    missed = np.abs(odd - np.maximum((odd + step // 2) // step, 1) * step) > _UNEVEN * step
    if np.count_nonzero(missed) > 2 * _COMMON * (regular + len(odd)):
        return True
    # Stamps on a fine grid are uneven too, if they would leave most of it empty.
    return step < 5 * MINUTE and 2 * (regular + len(odd)) * step < regular * step + odd.sum()


def record_spans(gaps: np.ndarray, stamped_at_start: bool, longest: int, stated: int | None) -> np.ndarray:
    """How long each uneven record holds: since the one before, or until the next, but not through a hole."""
    ordinary = np.sort(gaps[gaps <= longest])
    # Most of the time is spent in gaps up to this long, however many records a burst may have.
    usual = stated or int(ordinary[np.searchsorted(np.cumsum(ordinary), 0.9 * ordinary.sum())])
    spans = np.where(gaps <= (usual if stated else 2 * usual), gaps, usual)
    return np.append(spans, spans[-1]) if stamped_at_start else np.append(spans[0], spans)


def nearest_positions(times: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each stamp's position, and whether it misses it by more than jitter. 23:59 does not miss 24:00."""
    positions = (times - (grid.phase - grid.step // 2)) // grid.step
    early = grid.time(positions) - times
    missed = np.abs(early) > min(grid.step // 30, MINUTE)
    return positions, missed & (early != MINUTE) if grid.step >= 5 * MINUTE and missed.any() else missed


def lone_stamps(times: np.ndarray, step: int) -> np.ndarray | None:
    """A mask of a few stamps between those of a regular series, or None if there are none, or too many."""
    _, lone = nearest_positions(times, Grid(step, usual_phase(times, step)))
    if not 0 < np.count_nonzero(lone) <= max(_COMMON * len(times), len(times) > 3):
        return None
    # Neighbours that keep the step are a spell on another grid, which would be a loss to leave out.
    return None if (np.diff(times[lone]) == step).any() else lone


def usual_phase(times: np.ndarray, step: int) -> int:
    """The commonest offset of the stamps from a multiple of `step`."""
    sample = times[:: max(len(times) // 1009, 1)]
    if step >= 4 * MINUTE:
        sample = (sample + MINUTE // 2) // MINUTE * MINUTE
    phases, counts = np.unique(sample % step, return_counts=True)
    phase = int(phases[counts.argmax()])
    return 0 if step >= 5 * MINUTE and phase == step - MINUTE else phase  # 00:14 is the last minute to 00:15


def show_stamp(time: int) -> str:
    moment = to_datetime(time)
    return f"{moment:%Y-%m-%d %H:%M}{f':{moment:%S}' if time % MINUTE else ''}Z"


def show_stamps(times: Sequence[int] | np.ndarray) -> str:
    return ", ".join(show_stamp(int(time)) for time in times[:3]) + (", ..." if len(times) > 3 else "")


def show_grid(grid: Grid, near: int) -> str:
    first = grid.after(near) - 1
    return f"every {show_duration(grid.step)} ({show_stamps(grid.times(first, first + 4))})"
