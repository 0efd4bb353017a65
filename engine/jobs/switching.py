"""`gridbench switching`: run the detector, judge it against whatever truth there is, and write the events."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.backtest.origins import latest_origin
from gridbench.engine.core.clock import DAY, from_datetime, show
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.labels import HINDSIGHT, HINDSIGHT_LABELS
from gridbench.engine.core.output import Content
from gridbench.engine.core.settings import parse
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.core.wording import counted
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.jobs.survey import Folder, open_survey, write_survey
from gridbench.engine.network.events import STAMP
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.network.injection import inject
from gridbench.engine.network.switching.detector import find_spells, spells_known_at
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, events_of
from gridbench.engine.network.switching.matching import Comparison, compare_events
from gridbench.engine.network.switching.residuals import FEWEST_DAYS
from gridbench.engine.scoring.ledger import name_series
from gridbench.engine.study.model import Study
from gridbench.engine.study.survey import Survey
from gridbench.engine.study.topology import switchable

LOG, INJECTED = "the log", "injected transfers"


@dataclass(frozen=True)
class SwitchingResult(Survey):
    command = "switching"
    settings: SwitchingSettings
    spells: list[Spell]
    known_at: int | None  # None in hindsight
    comparisons: dict[str, Comparison]  # with LOG and INJECTED, where there are such

    @property
    def warnings(self) -> tuple[str, ...]:
        readings = ((name, self.study.readings[name]) for name in switchable(self.study.meters))
        short = [name for name, read in readings if len(read.power) * read.grid.step < FEWEST_DAYS * DAY]
        unsearched = (
            [f"under {FEWEST_DAYS} days of readings, so not searched: {name_series(short)}"] if short else []
        )
        return *super().warnings, *unsearched

    @property
    def labels(self) -> list[str]:
        if self.known_at is not None:
            return [f"as known at {show(self.known_at)}", *labels_of(self.study)]
        return [HINDSIGHT_LABELS, *(label for label in labels_of(self.study) if label != HINDSIGHT)]

    @property
    def headline(self) -> str:
        searched = counted(len(switchable(self.study.meters)), "series")
        if not self.spells:
            return f"No switching found in {searched}."
        linked = sum(len(spell.sides) == 2 for spell in self.spells)
        between = f", {linked:,} of them between linked neighbours" if linked else ""
        return f"{counted(len(self.spells), 'spell')} of likely switching in {searched}{between}."

    @cached_property
    def events(self) -> pl.DataFrame:
        """Laid out as a study's `events`, with a row for each side of a spell, and some more columns."""
        log = self.comparisons.get(LOG)
        logged = dict(zip(events_of(self.spells), log.confirmed, strict=True)) if log else {}
        rows = [
            {
                **vars(event),
                "neighbour_id": spell.taker if event.series_id == spell.giver else spell.giver,
                "evidence": spell.evidence,
                "ongoing": spell.ongoing,
                "in_log": logged.get(event),
                "labels": "; ".join(self.labels),
            }
            for spell in self.spells
            for event in spell.events
        ]
        schema: dict[str, Any] = {
            "series_id": pl.String,
            "start": STAMP,
            "end": STAMP,
            "moved_power": pl.Float64,
        }
        schema |= {"neighbour_id": pl.String, "evidence": pl.Float64}
        schema |= {"ongoing": pl.Boolean, "in_log": pl.Boolean, "labels": pl.String}
        return pl.DataFrame(rows, schema).sort("series_id", "start")

    @property
    def accuracy(self) -> pl.DataFrame:
        """A row for each comparison."""
        return pl.DataFrame([{"against": name, **each.figures} for name, each in self.comparisons.items()])

    def details(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(mode="json"),
            "accuracy": self.accuracy.to_dicts(),
            "events": self.events.drop("labels").to_dicts(),
        }

    def files(self) -> dict[str, Content]:
        return {"events.csv": self.events, "switching.json": self.record}


def switching(
    study: Any = ".",
    settings: SwitchingSettings | dict[str, Any] | None = None,
    *,
    live: bool = False,
    at: datetime | None = None,
    trial: FaultSettings | dict[str, Any] | None = None,
    out: Folder = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> SwitchingResult:
    """Find spells of switching in all of a study's readings. `.events` is a polars frame.

    study: a study's folder, a Study, or a frame of readings, with its other tables as keywords.
    live: use only what was known `at` a time (UTC unless it has an offset), by default the latest origin.
    trial: also inject these faults into a copy, and report how many of the transfers are found.
    out: a folder to write events.csv, switching.json and switching.html in. By default nothing is written.
    """
    settings = parse(SwitchingSettings, settings or {}, "switching")
    faults = None if trial is None else parse(FaultSettings, trial, "switching", "trial")
    opened = open_survey(study, tables, out)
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
    from gridbench.engine.report.surveys.switching import switching_page

    result = SwitchingResult(opened, settings, spells, known_at, comparisons)
    write_survey(result, out, lambda: switching_page(result, jobs))
    return result
