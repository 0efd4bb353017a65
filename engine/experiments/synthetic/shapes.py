"""Simulated Primaries whose daily profiles are known mixes of three shapes."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from gridbench.engine.experiments.synthetic.fleets import plain_pool
from gridbench.engine.study.calendar import calendar
from gridbench.engine.study.days import describe_days
from gridbench.engine.study.model import Study

_HOURS = np.arange(24) + 0.5
_LEVEL, _SWING = 0.5, 0.4  # of a series' capacity: its lowest load, and the height of a shape


def _peak(hour: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * (((_HOURS - hour + 12) % 24 - 12) / width) ** 2)


_BUSINESS = np.minimum(2 * _peak(12.5, 3), 1)
SHAPES = np.array(  # (shape, working or rest day, hour)
    [
        (0.5 * _peak(7.5, 1.2) + _peak(18.5, 2), 0.6 * _peak(10, 2) + _peak(18, 2.2)),  # homes
        (_BUSINESS, 0.3 * _BUSINESS),
        (_peak(2, 1.5), _peak(2, 1.5)),  # night-storage heaters
    ]
)


@dataclass(frozen=True)
class PlantedFleet:
    study: Study
    shapes: np.ndarray  # (shape, column): the hours of a working day, then what a rest day adds to each
    mixes: np.ndarray  # (series, shape)

    @classmethod
    def of(cls, series: int, seed: int, end: date) -> Self:
        """Replace each series' mean daily profiles. It keeps its noise, its seasons and its drift."""
        study = plain_pool(series, seed, end, heating=0, cooling=0, solar=0).study
        mixes, planted = np.random.default_rng(seed).dirichlet(np.ones(len(SHAPES)), series), {}
        for mix, (name, readings) in zip(mixes, study.readings.items(), strict=True):
            local = calendar(readings.grid, readings.start, readings.stop, study.settings.timezone)
            rest = (local.weekday >= 5) | describe_days(local.day, study.settings.holidays).holiday
            slot = rest * len(_HOURS) + local.minute // 60
            own = np.bincount(slot, readings.power) / np.bincount(slot)
            profile = study.series(name).capacity() * (_LEVEL + _SWING * mix @ SHAPES.reshape(len(mix), -1))
            planted[name] = replace(readings, power=readings.power + (profile - own)[slot])
        columns = np.hstack((SHAPES[:, 0], SHAPES[:, 1] - SHAPES[:, 0]))
        return cls(replace(study, readings=planted).with_weather("hindsight"), columns, mixes)
