"""When a study's readings begin and end, leaving aside stamps that were mistyped."""

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.study.model import Study


def reading_span(study: Study) -> tuple[int, int]:
    """Return the ends of the study's first and last periods, in µs."""
    firsts, lasts = np.concatenate(list(study.spells.values())).T
    owners = np.repeat(np.arange(len(study.spells)), [len(spells) for spells in study.spells.values()])
    return -_latest(-lasts, -firsts, owners), _latest(firsts, lasts, owners)


def _latest(firsts: np.ndarray, lasts: np.ndarray, owners: np.ndarray) -> int:
    """Find where the fleet's spells of readings end. Each argument is (spell,).

    A block of readings after a silence of the whole fleet is passed over if it is shorter than that silence,
    and comes from no more than half of the series that reported before it.
    """
    order = np.argsort(firsts, kind="stable")
    firsts, reached, owners = firsts[order], np.maximum.accumulate(lasts[order]), owners[order]
    stop = len(firsts)
    for cut in np.flatnonzero(firsts[1:] - reached[:-1] > DAY)[::-1] + 1:
        brief = reached[stop - 1] - firsts[cut] < firsts[cut] - reached[cut - 1]
        if not brief or 2 * len(set(owners[cut:stop])) > len(set(owners[:cut])):
            break
        stop = cut
    return int(reached[stop - 1])
