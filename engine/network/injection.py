"""Put faults into any study, and keep the truth."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xxhash

from gridbench.engine.core.clock import show
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.wording import counted
from gridbench.engine.network.faults import Fault, FaultSettings, draw_faults
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.study.series import Readings, Series
from gridbench.engine.study.topology import ancestors, require_series


@dataclass(frozen=True, repr=False)
class Injection:
    """A study with injected faults, the same study without them, and the faults themselves."""

    study: Study  # with the faults; its log of events is unchanged
    clean: Study  # the normal running arrangement, as sound meters would read it
    faults: tuple[Fault, ...]

    def __repr__(self) -> str:
        return f"<Injection of {counted(len(self.faults), 'fault')} into {self.clean.name}>"

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """The transfers as a perfect log would list them, once for each side."""
        events = []
        for fault in self.faults:
            if fault.kind == "transfer":
                moved = float(_moved(self.clean, fault, _times(self.clean, fault)).mean())
                events.append(Event(fault.series_id, fault.start, fault.end, -moved))
                if fault.neighbour_id is not None:
                    events.append(Event(fault.neighbour_id, fault.start, fault.end, moved))
        return tuple(sorted(events, key=lambda event: (event.series_id, event.start)))


def inject(study: Study, faults: FaultSettings | Iterable[Fault]) -> Injection:
    """Return a copy of the study with faults in its readings, to test a detector or a forecast against.

    Args:
        study: The study, which is left unchanged.
        faults: The faults themselves, or the rates and sizes from which to draw them.

    Raises:
        InputError: A fault names an unknown series, has no size, or covers no reading.
    """
    faults = draw_faults(study, faults) if isinstance(faults, FaultSettings) else tuple(faults)
    for fault in faults:
        _check(study, fault)
    hashes = {**study.input_hashes}
    hashes["power"] = xxhash.xxh3_128_hexdigest(repr((hashes.get("power"), faults)).encode())
    faulty = replace(study, readings=_FaultyReadings(study, faults), input_hashes=hashes)
    return Injection(faulty, study, faults)


def without_faults(study: Study) -> Study:
    """Return the study with its readings and log as they were before any injection."""
    while isinstance(study.readings, _FaultyReadings):
        clean = study.readings.clean
        study = replace(study, readings=clean.readings, events=clean.events, input_hashes=clean.input_hashes)
    return study


def _check(study: Study, fault: Fault) -> None:
    place = f"faults: {fault.kind} at {fault.series_id!r} from {show(fault.start)}"
    require_series(study, filter(None, [fault.series_id, fault.neighbour_id]), place)
    if fault.kind not in ("transfer", "gap", "stuck", "scale"):
        raise InputError(f"{place}: unknown kind; choose from transfer, gap, stuck, scale")
    if fault.end <= fault.start:
        raise InputError(f"{place}: it ends at {show(fault.end)}, not after it starts; swap them")
    if fault.kind in ("transfer", "scale") and (fault.size is None or not np.isfinite(fault.size)):
        raise InputError(f"{place}: it has no size; give a share such as 0.2")
    if not len(_times(study, fault)):
        raise InputError(f"{place}: it covers none of that series' periods; move it inside the readings")


def _covered(readings: Readings, fault: Fault) -> slice:
    low, high = (readings.grid.after(time) - readings.start for time in (fault.start, fault.end))
    return slice(min(max(low, 0), len(readings.power)), min(max(high, 0), len(readings.power)))


def _times(study: Study, fault: Fault, series_id: str | None = None) -> np.ndarray:
    readings = study.readings[series_id or fault.series_id]
    covered = _covered(readings, fault)
    return readings.grid.times(readings.start + covered.start, readings.start + covered.stop)


def _moved(study: Study, transfer: Fault, times: np.ndarray) -> np.ndarray:
    """Return the moved load, which keeps flowing while the giver's meter is out, so gaps are bridged."""
    giver = study.series(transfer.series_id)
    known = np.flatnonzero(np.isfinite(giver.usable))
    if not len(known):
        return np.zeros(len(times))
    known_times = giver.readings.grid.time(giver.readings.start + known)
    return (transfer.size or 0.0) * np.interp(times, known_times, giver.usable[known])


class _FaultyReadings(PatchedTable[Readings]):
    """Applies the faults to each series as it is read, so that a large study is never copied whole."""

    def __init__(self, clean: Study, faults: tuple[Fault, ...]) -> None:
        super().__init__(clean.readings, self._with_faults)
        self.clean = clean
        self._transfers: dict[str, list[tuple[Fault, int]]] = defaultdict(list)
        self._meter_faults: dict[str, list[Fault]] = defaultdict(list)
        for fault in faults:
            if fault.kind != "transfer":
                self._meter_faults[fault.series_id].append(fault)
                continue
            # A parent that feeds both sides sees nothing.
            givers, takers = self._path(fault.series_id), self._path(fault.neighbour_id)
            for series_id in givers ^ takers:
                self._transfers[series_id].append((fault, 1 if series_id in takers else -1))

    def _path(self, series_id: str | None) -> set[str]:
        """Return the series, and every series that feeds it."""
        return set() if series_id is None else {series_id, *ancestors(self.clean.meters, series_id)}

    def _with_faults(self, series_id: str, readings: Readings) -> Readings:
        series = Series(self.clean.meters[series_id], readings, self.clean.settings.zeros == "fault")
        power = readings.power.copy()
        for fault, sign in self._transfers.get(series_id, ()):
            covered = _covered(readings, fault)
            moved = power[covered] + sign * _moved(self.clean, fault, _times(self.clean, fault, series_id))
            moved = np.abs(moved) if series.meter.unit == "MVA" else moved
            power[covered] = np.where(np.isfinite(series.usable[covered]), moved, power[covered])
        for fault in self._meter_faults.get(series_id, ()):
            covered, impossible = _covered(readings, fault), series.screening.impossible
            if fault.kind == "scale":
                power[covered] *= np.where(impossible[covered], 1, 1 + (fault.size or 0.0))
            elif fault.kind == "gap":
                power[covered] = np.nan
            else:
                earlier = np.where(impossible, np.nan, power)[: max(covered.start, 1)]
                earlier = earlier[np.isfinite(earlier)]
                power[covered] = earlier[-1] if len(earlier) else np.nan
        return replace(readings, power=power)
