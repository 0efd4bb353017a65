"""Compare detected events with a log, or with injected transfers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.topology import switchable

_START_WITHIN, _END_WITHIN, _END_WITHIN_SHARE = 2 * HOUR, 6 * HOUR, 0.1


@dataclass(frozen=True)
class EventComparison:
    """Detected events against reference ones. Each side of a transfer is an event, and 0 / 0 is NaN."""

    reference: tuple[Event, ...]
    found: tuple[bool, ...]  # for each reference event
    confirmed: tuple[bool, ...]  # for each detected event; the others are false alarms
    series_years: float
    reference_periods: int  # with a reading, inside a reference event
    detected_periods: int
    shared_periods: int

    @property
    def recall(self) -> float:
        return _share(sum(self.found), len(self.found))

    @property
    def weighted_recall(self) -> float:
        """Recall weighted by the power moved, over the events that state it."""
        sizes = np.abs([event.moved_power or 0.0 for event in self.reference])
        return _share(float(sizes @ np.array(self.found, float)), float(sizes.sum()))

    @property
    def false_alarm_rate(self) -> float:
        """False alarms per series and year of readings."""
        return _share(self.confirmed.count(False), self.series_years)

    @property
    def reference_covered(self) -> float:
        """The share of the reference's periods that the detector marks too."""
        return _share(self.shared_periods, self.reference_periods)

    @property
    def detected_covered(self) -> float:
        return _share(self.shared_periods, self.detected_periods)

    @property
    def figures(self) -> dict[str, float]:
        shares = ("recall", "weighted_recall", "false_alarm_rate", "reference_covered", "detected_covered")
        counts = {
            "events": len(self.found),
            "detected": len(self.confirmed),
            "series_years": self.series_years,
        }
        return counts | {name: getattr(self, name) for name in shares}


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def matches(detected: Event, reference: Event) -> bool:
    """Require the start within 2 h, the end within 6 h or a tenth of the length, and the same direction."""
    slack = max(_END_WITHIN, _END_WITHIN_SHARE * (reference.end - reference.start))
    return (
        abs(detected.start - reference.start) <= _START_WITHIN
        and abs(detected.end - reference.end) <= slack
        and (detected.moved_power or 0) * (reference.moved_power or 0) >= 0
    )


def compare_events(
    study: Study,
    detected: Sequence[Event],
    reference: Sequence[Event],
    until: int | None = None,
    excused: Sequence[Event] = (),
) -> EventComparison:
    """Compare over the readings up to `until`, leaving out reference events that cover no searched reading.

    Detections of `excused` events are left out too. They are the real switching in a test on injected
    transfers.
    """
    real = defaultdict(list)
    for event in excused:
        real[event.series_id].append(event)
    detected = [ours for ours in detected if not any(matches(ours, event) for event in real[ours.series_id])]
    if until is not None:
        reference = [replace(event, end=min(event.end, until)) for event in reference if event.start < until]
    by_series: dict[str, tuple[list[Event], list[Event]]] = defaultdict(lambda: ([], []))
    for side, events in enumerate((detected, reference)):
        for event in events:
            by_series[event.series_id][side].append(event)
    judged: list[Event] = []
    years, periods = 0.0, np.zeros(3, int)
    for series_id in switchable(study.meters):
        series = study.series(series_id)
        grid = series.readings.grid
        times = grid.time(series.readings.start + np.flatnonzero(np.isfinite(series.usable)))
        times = times if until is None else times[times <= until]
        years += len(times) * grid.step / (365.25 * DAY)
        marked = np.zeros((2, len(times)), bool)
        for side, events in enumerate(by_series[series_id]):
            for event in events:
                low, high = np.searchsorted(times, [event.start, event.end], "right")
                marked[side, low:high] = True
                judged += [event] if side and low < high else []
        periods += [marked[1].sum(), marked[0].sum(), marked.all(axis=0).sum()]
    found = tuple(any(matches(ours, event) for ours in by_series[event.series_id][0]) for event in judged)
    confirmed = tuple(
        any(matches(ours, event) for event in by_series[ours.series_id][1]) for ours in detected
    )
    return EventComparison(tuple(judged), found, confirmed, years, *periods.tolist())
