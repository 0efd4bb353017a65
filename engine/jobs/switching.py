"""`gridbench switching`: find switching, and compare it with the log or with injected transfers."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.backtest.origins import latest_origin
from gridbench.engine.core.clock import from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Folder
from gridbench.engine.core.settings import parse
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.jobs.survey import open_survey, write_survey
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.network.injection import inject
from gridbench.engine.network.switching.detector import find_spells, spells_known_at
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, events_of
from gridbench.engine.network.switching.matching import compare_events
from gridbench.engine.network.switching.result import INJECTED, LOG, SwitchingResult
from gridbench.engine.report.surveys.switching import switching_page
from gridbench.engine.study.model import Study
from gridbench.engine.study.topology import switchable


def switching(
    study: Folder | Study | pl.DataFrame | pl.LazyFrame = ".",
    settings: SwitchingSettings | dict[str, Any] | None = None,
    *,
    live: bool = False,
    at: datetime | None = None,
    trial: FaultSettings | dict[str, Any] | None = None,
    out: Folder | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> SwitchingResult:
    """Find spells in which load was moved between substations, from the readings alone.

    The result's `events` and `accuracy` are polars frames, and its `spells` are the detector's own.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        settings: The detector's threshold, the lengths of spell sought, and whether to use links.
        live: Use only what was known at the latest origin. By default, labels are made in hindsight.
        at: Use only what was known at this time, which is UTC unless it has an offset.
        trial: Also inject these faults into a copy of the study, and report how many transfers are found.
        out: A folder in which to write events.csv, switching.json and switching.html. By default nothing is
            written.
        jobs: How many cores to use. The default is all of them.
        progress: Called with the number of series done, and the number in all.
        **tables: With a frame of readings, the other tables, as `study_from_frames` takes them.

    Raises:
        InputError: The study has no Primary, or the study or settings are invalid.
    """
    settings = parse(SwitchingSettings, settings or {}, "switching")
    faults = None if trial is None else parse(FaultSettings, trial, "switching", "trial")
    opened = open_survey(study, tables, out, SwitchingResult)
    if not switchable(opened.meters):
        raise InputError(
            "series: kind: switching is sought at Primaries, and there are none; set kind to primary"
        )
    if out is not None and opened.folder and Path(out).resolve() == opened.folder.resolve():
        raise InputError(f"{out}: events.csv there is the study's own log; choose another --out")
    known_at = latest_origin(opened) if live else None
    known_at = known_at if at is None else from_datetime(at if at.tzinfo else at.replace(tzinfo=UTC))
    until = None if known_at is None else known_at - opened.settings.reading_delay

    def detect(within: Study) -> list[Spell]:
        if known_at is None:
            return find_spells(within, settings, jobs, progress)
        return spells_known_at(within, [known_at], settings, None, jobs, progress)[known_at]

    spells, comparisons = detect(opened), {}
    if opened.events:
        comparisons[LOG] = compare_events(opened, events_of(spells), opened.events, until)
    if faults is not None:
        injection = inject(opened, faults)
        detected = events_of(detect(injection.study))
        comparisons[INJECTED] = compare_events(
            injection.study, detected, injection.events, until, opened.events
        )
    result = SwitchingResult(opened, settings, spells, known_at, comparisons)
    write_survey(result, out, lambda: switching_page(result, jobs))
    return result
