"""Faults to inject: what they are, and how a random set of them is drawn."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.settings import Duration, Names, Settings
from gridbench.engine.network.reporting import without_stray_stamps
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study
from gridbench.engine.study.topology import neighbours, require_series, switchable

YEAR = 365 * DAY
FaultKind = Literal["transfer", "gap", "stuck", "scale"]
Rate = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(gt=0, lt=1)]
Length = Annotated[Duration, Field(gt=0)]
_ATTEMPTS = 20  # at finding a free time for one fault, which is then skipped


@dataclass(frozen=True)
class Fault:
    """A distortion of the periods that end in (start, end]. Times are µs since 1970, UTC.

    A transfer moves the share `size` of the series' load to `neighbour_id`, or out of the study if that is
    None. A scale error multiplies readings by 1 + `size`. A stuck meter repeats its last reading.
    """

    kind: FaultKind
    series_id: str
    start: int
    end: int
    size: float | None = None
    neighbour_id: str | None = None


class FaultSettings(Settings):
    """How to draw faults at random.

    Rates are per series and year, and a transfer counts for the series that gives load. Each pair is a range,
    from which a value is drawn uniformly.
    """

    transfers: Rate = 0
    transfer_share: tuple[Share, Share] = (0.15, 0.30)
    transfer_length: tuple[Length, Length] = (2 * DAY, 10 * DAY)
    gaps: Rate = 0
    gap_length: tuple[Length, Length] = (2 * HOUR, 3 * DAY)
    stuck_runs: Rate = 0
    stuck_length: tuple[Length, Length] = (6 * HOUR, 2 * DAY)
    scale_errors: Rate = 0
    scale_size: tuple[Share, Share] = (0.2, 0.3)  #: too high or too low, at random
    scale_length: tuple[Length, Length] = (14 * DAY, 30 * DAY)
    spacing: Duration = 2 * DAY  #: the least time between one series' faults
    series: Names | None = None
    start: date | None = None
    end: date | None = None
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name, value in self:
            if name.endswith(("_share", "_size", "_length")) and value[1] < value[0]:
                raise ValueError(f"{name} ends below its start; swap them")
        if self.start and self.end and self.end < self.start:
            raise ValueError("end is before start; swap them")
        return self


def random_stream(seed: int, *names: str) -> np.random.Generator:
    """Return a generator for one named thing, so that adding another leaves its draws as they were."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def draw_faults(study: Study, settings: FaultSettings) -> tuple[Fault, ...]:
    """Draw faults that never overlap at a series. Transfers follow the study's links, if it has any."""
    require_series(study, settings.series or (), "faults: series")
    chosen = sorted(set(settings.series or study.meters))
    linked, donors = neighbours(study), set(switchable(study.meters))
    trimmed = without_stray_stamps(study)
    spans = {name: _span(trimmed, name, settings) for name in {*chosen, *linked}}
    busy: dict[str, list[tuple[int, int]]] = defaultdict(list)
    kinds: list[tuple[FaultKind, float, tuple[int, int]]] = [
        ("transfer", settings.transfers, settings.transfer_length),
        ("scale", settings.scale_errors, settings.scale_length),
        ("gap", settings.gaps, settings.gap_length),
        ("stuck", settings.stuck_runs, settings.stuck_length),
    ]
    faults = []
    for kind, rate, lengths in kinds:
        for series_id in chosen:
            if kind == "transfer" and series_id not in (linked or donors):
                continue
            random = random_stream(settings.seed, kind, series_id)
            first, last, step = spans[series_id]
            partners = linked.get(series_id, ()) if kind == "transfer" else ()
            for _ in range(int(rate * max(last - first, 0) / YEAR + random.random())):
                for _ in range(_ATTEMPTS):
                    partner = partners[random.integers(len(partners))] if partners else None
                    touched = [series_id] if partner is None else [series_id, partner]
                    start = first + int(random.integers((last - first) // step + 1)) * step
                    end = start + max(round(random.uniform(*lengths) / step), 1) * step
                    inside = all(spans[name][0] <= start and end <= spans[name][1] for name in touched)
                    if inside and all(_free(busy[name], start, end, settings.spacing) for name in touched):
                        size = _size(kind, settings, random)
                        faults.append(Fault(kind, series_id, start, end, size, partner))
                        for name in touched:
                            busy[name].append((start, end))
                        break
    return tuple(sorted(faults, key=lambda fault: (fault.series_id, fault.start)))


def _span(study: Study, series_id: str, settings: FaultSettings) -> tuple[int, int, int]:
    """Return the first and last times that a fault may touch, and the step. Each end keeps a clean day."""
    readings = study.readings[series_id]
    grid = readings.grid
    first, last = grid.time(readings.start) + DAY, grid.time(readings.stop - 1) - DAY
    if settings.start:
        first = max(first, day_number(settings.start) * DAY)
    if settings.end:
        last = min(last, (day_number(settings.end) + 1) * DAY)
    return grid.time(grid.after(first - 1)), last, grid.step


def _free(spells: list[tuple[int, int]], start: int, end: int, spacing: int) -> bool:
    return all(
        end + spacing <= other_start or other_end + spacing <= start for other_start, other_end in spells
    )


def _size(kind: FaultKind, settings: FaultSettings, random: np.random.Generator) -> float | None:
    if kind == "transfer":
        return random.uniform(*settings.transfer_share)
    if kind == "scale":
        return random.uniform(*settings.scale_size) * (1 if random.random() < 0.5 else -1)
    return None
