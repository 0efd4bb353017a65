"""How well the switching detector and the closure monitor find injected faults. Nothing here is timed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridbench.engine.core.clock import DAY, window
from gridbench.engine.network.closure.audit import fit_closure
from gridbench.engine.network.closure.monitor import monitor
from gridbench.engine.network.closure.supply_point import ClosureSettings, SupplyPoint, supply_point_of
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.network.faults import Fault, FaultSettings
from gridbench.engine.network.injection import Injection, inject
from gridbench.engine.network.running import window_mean
from gridbench.engine.network.switching.detector import find_spells, spells_known_at
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, events_of, moved_power
from gridbench.engine.network.switching.matching import compare_events
from gridbench.engine.readers.load import load_study
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter
from gridbench.engine.study.topology import children, switchable

TRANSFERS = 3  # given by each series in a year, so that it takes part in about six
_WINDOW = 30 * DAY
Row = dict[str, float]


def real_networks(folder: Path) -> dict[str, Study]:
    """The real series have no known links, so they are brought to one capacity and linked in a ring."""
    zones, feeders, stentaway = (load_study(folder / name) for name in ("zones", "feeders", "stentaway"))
    merged = {
        table: {**getattr(feeders, table), **getattr(stentaway, table)}
        for table in ("meters", "readings", "weather")
    }
    networks = {"US zones": zones, "GB feeders": replace(feeders, **merged)}
    for name, study in networks.items():
        ids = switchable(study.meters)
        readings = {
            each: replace(
                study.readings[each], power=study.readings[each].power * 10 / study.series(each).capacity()
            )
            for each in ids
        }
        ring = tuple(zip(ids, ids[1:] + ids[:1], strict=True))
        networks[name] = replace(
            study, meters={each: study.meters[each] for each in ids}, readings=readings, links=ring
        )
    return networks


def flattened(injection: Injection, seed: int) -> Study:
    """The same transfers, but unlike what the detector assumes: constant power, switched in mid-period."""
    random = np.random.default_rng(seed)
    readings = {
        name: replace(read, power=read.power.copy()) for name, read in injection.clean.readings.items()
    }
    lateness = {event.start: random.random(2) for event in injection.events}
    for event in injection.events:
        read = readings[event.series_id]
        first, stop = (read.grid.after(time) - read.start for time in (event.start, event.end))
        moved = np.full(stop - first, event.moved_power)
        moved[[0, -1]] *= lateness[event.start]
        read.power[first:stop] += moved * (read.power[first:stop] != 0)
    return replace(injection.clean, readings=readings)


def detector_row(
    study: Study, seeds: Sequence[int], links: bool = True, live: bool = False, flat: bool = False
) -> Row:
    """`removed` is the share of the readings' absolute distortion that subtracting the labels takes away."""
    settings, totals = SwitchingSettings(links=links), np.zeros(6)
    for seed in seeds:
        injection = inject(study, FaultSettings(transfers=TRANSFERS, seed=seed))
        faulty = flattened(injection, seed) if flat else injection.study
        end = max(read.grid.time(read.stop) for read in study.readings.values()) + DAY
        spells = spells_known_at(faulty, [end], settings)[end] if live else find_spells(faulty, settings)
        judged = compare_events(faulty, events_of(spells), injection.events)
        counts = [len(judged.found), sum(judged.found), judged.confirmed.count(False), judged.series_years]
        totals += [*counts, *_distortion(faulty, study, spells)]
    events, found, false, years, before, after = totals
    return {
        "events": events,
        "recall": found / events,
        "false alarms": false / years,
        "removed": 1 - after / before,
    }


def _distortion(faulty: Study, clean: Study, spells: list[Spell]) -> tuple[float, float]:
    before = after = 0.0
    for name, read in faulty.readings.items():
        error = read.power - clean.readings[name].power
        before += np.nansum(np.abs(error))
        after += np.nansum(np.abs(error - moved_power(spells, name, read.start, read.stop)))
    return before, after


def early_warning_row(study: Study, seed: int, days: int) -> Row:
    """At each of the last days' 09:00: is a transfer that is over a day old labelled as going on?"""
    injection = inject(study, FaultSettings(transfers=TRANSFERS, seed=seed))
    last = min(read.grid.time(read.stop) for read in study.readings.values()) // DAY
    times = (np.arange(last - days, last) * DAY + 9 * DAY // 24).tolist()
    known = spells_known_at(injection.study, times, since=times[0] - 15 * DAY)
    due = caught = wrong = 0
    for time in times:
        flagged = {side for spell in known[time] if spell.ongoing for side in spell.sides}
        going = [e for e in injection.events if e.start < time - study.settings.reading_delay < e.end]
        ages = {(e.series_id, 1 if (e.moved_power or 0) > 0 else -1): time - e.start for e in going}
        due += sum(age > DAY for age in ages.values())
        caught += sum(age > DAY and side in flagged for side, age in ages.items())
        wrong += len(flagged - ages.keys())
    series_days = len(times) * len(switchable(study.meters))
    return {"days due": due, "flagged": caught / max(due, 1), "false flags a series-day": wrong / series_days}


def real_supply_point(zones: Study, metered: int, hidden: int, seed: int) -> Study:
    """A parent of `metered` series of varied size, `hidden` more that no child meters, and 2% of losses."""
    random = np.random.default_rng(seed)
    ids = random.permutation(list(zones.meters))[: metered + hidden].tolist()
    sized = {
        name: replace(zones.readings[name], power=zones.readings[name].power * random.lognormal(0, 0.3))
        for name in ids
    }
    span = sized[ids[0]].start, sized[ids[0]].stop
    total = np.sum([window(read.power, read.start, *span) for read in sized.values()], axis=0)
    total *= (1 + 0.02 * total / np.nanmean(total)) * random.normal(1, 0.003, len(total))
    meters = {name: replace(zones.meters[name], parent_id="parent") for name in sorted(ids[:metered])}
    readings = {name: sized[name] for name in meters} | {"parent": replace(sized[ids[0]], power=total)}
    parent = Meter("parent", "bsp", site_id=zones.meters[ids[0]].site_id)
    return replace(zones, meters={"parent": parent, **meters}, readings=readings, links=())


def monitor_row(studies: Sequence[tuple[Study, int]]) -> Row:
    """One child at a time reads 25% high or low for 30 days, about twice a year from the second year on.

    It is found if an alarm is raised while it lasts. False alarms are the 30-day windows of the clean
    readings that any alarm touches. The frozen monitor is the published one: a fit to the first year, and an
    alarm when a window's mean residual is 3 standard deviations of that year's such means from zero.
    """
    figures: dict[str, list[float]] = {}
    for study, seed in studies:
        for parent, below in children(study.meters).items():
            if study.meters[parent].kind == "bsp":
                for name, value in _monitor_trials(study, parent, below, seed):
                    figures.setdefault(name, []).append(value)
    return {"errors": len(figures["found"])} | {
        name: float(np.mean(figures[name])) for name in sorted(figures)
    }


def _monitor_trials(
    study: Study, parent: str, below: tuple[str, ...], seed: int
) -> Iterator[tuple[str, float]]:
    random = np.random.default_rng(seed)
    clean = supply_point_of(backtest_of(study, hindsight=True), parent, below)
    first, last = int(clean.times[0]) + 365 * DAY, int(clean.times[-1]) - _WINDOW
    starts = [start + int(random.integers(60 * DAY)) for start in range(first, last - 60 * DAY, 180 * DAY)]
    faults = [
        Fault(
            "scale",
            str(random.choice(clean.substations)),
            start,
            start + _WINDOW,
            random.choice([-0.25, 0.25]),
        )
        for start in starts
    ]
    faulty = supply_point_of(backtest_of(inject(study, faults).study, hindsight=True), parent, below)
    alarms, windows = monitor(faulty, ClosureSettings()).alarms, range(first, last, _WINDOW)
    for fault in faults:
        raised = [alarm for alarm in alarms if fault.start < alarm.raised <= fault.end]
        yield "found", bool(raised)
        for alarm in raised[:1]:
            yield "days to alarm", (alarm.raised - fault.start) / DAY
            yield "right meter", alarm.suspect_id == fault.series_id
    false = monitor(clean, ClosureSettings()).alarms
    for start in windows:
        yield "false alarms", any(alarm.start < start + _WINDOW and start < alarm.end for alarm in false)
    yield from (("frozen: found", hit) for hit in _frozen_alarms(faulty, first, starts))
    yield from (("frozen: false alarms", hit) for hit in _frozen_alarms(clean, first, windows))


def _frozen_alarms(family: SupplyPoint, cut: int, starts: Sequence[int]) -> list[bool]:
    length, learned = _WINDOW // family.grid.step, family.complete & (family.times <= cut)
    means = window_mean(fit_closure(family, np.flatnonzero(learned)).residual, 0, length - 1)
    limit = 3 * np.nanstd(means[family.times <= cut - _WINDOW])
    return (np.abs(means[np.searchsorted(family.times, starts)]) > limit).tolist()
