"""When each meter was really reporting, for work that covers all of a study's readings."""

from collections.abc import Iterable
from dataclasses import replace

from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.study.series import Readings

_STRAY_BEYOND = DAY  # nearer than this, a few lone readings do no harm
_STOPPED_AFTER = WEEK  # shorter would name every meter whose export is a little late


def without_stray_stamps(study: Study) -> Study:
    """Drop the readings that a mistyped stamp has put long before or after the rest of their series."""
    first, last = reading_span(study)

    def trimmed(series_id: str, readings: Readings) -> Readings:
        spells, grid = study.spells[series_id], readings.grid
        spells = spells[(spells[:, 1] >= first) & (spells[:, 0] <= last)]
        if not len(spells):
            return readings
        start, stop = grid.after(int(spells[0, 0]) - 1), grid.after(int(spells[-1, 1]))
        start = start if (start - readings.start) * grid.step > _STRAY_BEYOND else readings.start
        stop = stop if (readings.stop - stop) * grid.step > _STRAY_BEYOND else readings.stop
        return replace(
            readings, start=start, power=readings.power[start - readings.start : stop - readings.start]
        )

    return replace(study, readings=PatchedTable(study.readings, trimmed))


def stopped_feeds(study: Study, series: Iterable[str], until: int | None = None) -> list[str]:
    """Return the series that have not reported in the week before `until`, or before the study's end."""
    last = reading_span(study)[1]
    until = last if until is None else min(until, last)
    begun = ((name, study.spells[name][study.spells[name][:, 0] <= until]) for name in series)
    return [name for name, spells in begun if len(spells) and spells[-1, 1] < until - _STOPPED_AFTER]
