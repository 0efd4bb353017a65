"""The step and phase of a run of stamps."""

from collections.abc import Sequence

import numpy as np

from gridbench.engine.core.clock import HOUR, MINUTE, Grid, to_datetime
from gridbench.engine.core.settings import show_duration
from gridbench.engine.readers.indexing import run_starts

ENOUGH_READINGS = 48  # readings that may be a few of a finer series, and so do not settle its step
_COMMON = 0.05  # a gap this frequent is part of the pattern


def usual_step(times: np.ndarray) -> int | None:
    """The longest step that divides every common gap between increasing stamps, or None for one stamp."""
    gaps = np.diff(times)
    if not len(gaps):
        return None
    middle = int(gaps[len(gaps) // 2])
    if middle % MINUTE == 0 and np.count_nonzero(gaps == middle) > (1 - _COMMON) * len(gaps):
        return middle
    if np.median(gaps) >= 4 * MINUTE:  # loggers stamp a few seconds early or late
        gaps = np.maximum((gaps + MINUTE // 2) // MINUTE, 1) * MINUTE
    sizes, counts = np.unique(gaps, return_counts=True)
    common = sizes[counts >= min(_COMMON * len(gaps), counts.max())]
    return int(np.gcd.reduce(common))


def reading_spans(times: np.ndarray, step: int, stamped_at_start: bool) -> np.ndarray | None:
    """Each reading's period in µs, if the step is coarser for a long spell, and otherwise None."""
    gaps = np.diff(times)
    if step >= HOUR or np.count_nonzero(gaps > step) < ENOUGH_READINGS:
        return None
    gaps = (gaps + step // 2) // step * step
    lengths = np.diff(run_starts(gaps), append=len(gaps))
    coarse = np.repeat(lengths >= ENOUGH_READINGS, lengths) & (gaps > step) & (gaps <= HOUR)
    if not coarse.any():
        return None
    # The reading at the open end of a spell, or beside a hole in it, is like its neighbour.
    told = np.where(coarse, gaps, np.where(gaps == step, step, 0))
    before, after = np.append(0, told), np.append(told, 0)
    own, other = (after, before) if stamped_at_start else (before, after)
    return np.where(own > 0, own, np.maximum(other, step))


def usual_phase(times: np.ndarray, step: int) -> int:
    """The commonest offset of the stamps from a multiple of `step`."""
    sample = times[:: max(len(times) // 1009, 1)]
    if step >= 4 * MINUTE:
        sample = (sample + MINUTE // 2) // MINUTE * MINUTE
    phases, counts = np.unique(sample % step, return_counts=True)
    return int(phases[counts.argmax()])


def show_stamp(time: int) -> str:
    moment = to_datetime(time)
    return f"{moment:%Y-%m-%d %H:%M}{f':{moment:%S}' if time % MINUTE else ''}Z"


def show_stamps(times: Sequence[int] | np.ndarray) -> str:
    return ", ".join(show_stamp(int(time)) for time in times[:3]) + (", ..." if len(times) > 3 else "")


def show_grid(grid: Grid, near: int) -> str:
    first = grid.after(near) - 1
    return f"every {show_duration(grid.step)} ({show_stamps(grid.times(first, first + 4))})"
