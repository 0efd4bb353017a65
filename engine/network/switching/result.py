"""What `switching` found, and how that compares with a log or with injected transfers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, show
from gridbench.engine.core.labels import HINDSIGHT, HINDSIGHT_LABELS
from gridbench.engine.core.output import STAMP, Content
from gridbench.engine.core.wording import counted, name_series
from gridbench.engine.network.reporting import stopped_feeds
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, events_of
from gridbench.engine.network.switching.matching import EventComparison
from gridbench.engine.network.switching.residuals import FEWEST_DAYS
from gridbench.engine.study.survey import Survey
from gridbench.engine.study.topology import switchable

LOG, INJECTED = "the log", "injected transfers"


@dataclass(frozen=True, repr=False)
class SwitchingResult(Survey):
    """The spells that the detector found.

    `events` has a line for each side of a transfer, over the periods that end in (start, end]. `moved_power`
    is the mean load gained. It is `ongoing` if it had not ended by the last reading, and `in_log` if a
    logged event matches it.
    """

    command = "switching"
    file_names = ("events.csv", "switching.json")
    settings: SwitchingSettings
    spells: list[Spell]
    known_at: int | None  # µs; None for hindsight labels
    comparisons: dict[str, EventComparison]  # under LOG and INJECTED, where there are such events

    def __repr__(self) -> str:
        return f"<SwitchingResult of {self.study.name}: {self.headline}>"

    @property
    def warnings(self) -> tuple[str, ...]:
        searched, warnings = switchable(self.study.meters), list(super().warnings)
        reported = {name: np.diff(self.study.spells[name]).sum() for name in searched}
        if short := [name for name in searched if reported[name] < FEWEST_DAYS * DAY]:
            warnings.append(f"under {FEWEST_DAYS} days of readings, so not searched: {name_series(short)}")
        if stopped := stopped_feeds(self.study, searched, self.known_at):
            warnings.append(
                f"readings stopped over a week ago, so later switching is unseen: {name_series(stopped)}"
            )
        return tuple(warnings)

    @property
    def labels(self) -> list[str]:
        if self.known_at is not None:
            hindsight_weather = self.study.settings.weather == "hindsight"
            return [f"as known at {show(self.known_at)}", *super().labels, *[HINDSIGHT] * hindsight_weather]
        return [HINDSIGHT_LABELS, *super().labels]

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
        """A row for each side of each spell. It can be used as a study's `events` table."""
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
        """Recall and false alarms, with a row for the log and one for any injected transfers."""
        return pl.DataFrame([{"against": name, **each.figures} for name, each in self.comparisons.items()])

    def details(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(mode="json"),
            "accuracy": self.accuracy.to_dicts(),
            "events": self.events.drop("labels").to_dicts(),
        }

    def files(self) -> dict[str, Content]:
        return {"events.csv": self.events, "switching.json": self.record}
