"""Which of a study's feeds had stopped by an origin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import DAY, show
from gridbench.engine.study.model import Study

OVERDUE = DAY  # beyond a feed's delay and its usual spacing
_MOST_NAMED = 30  # in a warning

Feed = Literal["readings", "weather runs", "weather observations"]


@dataclass(frozen=True)
class StaleInput:
    feed: Feed
    name: str  # of the series, or of the weather's site
    last: int  # µs: its newest stamp that the origin could use


def stale_inputs(study: Study, series_ids: Sequence[str], origin: int) -> tuple[StaleInput, ...]:
    """Find the feeds of these series that had begun by `origin`, but were then over a day overdue."""
    settings = study.settings
    found: dict[tuple[Feed, str], int] = {}

    def check(feed: Feed, name: str, stamps: np.ndarray, delay: int, spacing: float = 0) -> None:
        known = stamps[stamps <= origin - delay]
        if len(known) and origin - delay - known[-1] >= spacing + OVERDUE:
            found[feed, name] = min(int(known[-1]), found.get((feed, name), origin))

    for series_id in series_ids:
        firsts, lasts = study.spells[series_id].T
        usable = origin - settings.reading_delay
        check("readings", series_id, np.minimum(lasts, usable)[firsts <= usable], settings.reading_delay)
    for site in sorted({study.meters[series_id].site_id or "" for series_id in series_ids}):
        if site in study.weather:
            observed = study.weather[site]
            delay = 0 if settings.weather == "hindsight" else settings.weather_delay
            for values in _main_columns(observed.columns):
                check("weather observations", site, observed.times[np.isfinite(values)], delay, observed.step)
        if site in study.weather_runs and not (settings.weather == "hindsight" and site in study.weather):
            runs = study.weather_runs[site]
            spacing = float(np.median(np.diff(runs.run_times))) if len(runs.run_times) > 1 else 0
            for values in _main_columns(runs.columns):
                stamps = runs.run_times[np.isfinite(values).any(axis=(1, 2))]
                check("weather runs", site, stamps, settings.run_delay, spacing)
    return tuple(StaleInput(feed, name, last) for (feed, name), last in found.items())


def _main_columns(columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Return the columns that models rely on most. One may go blank while the others carry on."""
    return [columns[name] for name in ("temperature", "irradiance") if name in columns] or [*columns.values()]


def stale_warnings(stale: Sequence[StaleInput], origin: int) -> Iterator[str]:
    """Yield one warning for each kind of feed, which names the oldest first."""
    for feed in dict.fromkeys(each.feed for each in stale):
        own = sorted((each for each in stale if each.feed == feed), key=lambda each: each.last)
        names = [f"{each.name} ({(origin - each.last) / DAY:.0f} days old)" for each in own[:_MOST_NAMED]]
        more = f" and {len(own) - _MOST_NAMED:,} more" if len(own) > _MOST_NAMED else ""
        owner = "series" if feed == "readings" else "site"
        listed = ", ".join(names).replace("(1 days", "(1 day")
        yield f"at the origin {show(origin)}, the newest {feed} are stale for {owner} {listed}{more}"
