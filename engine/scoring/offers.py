"""A forecast made ready to score: quantiles at the run's levels, and what is wrong with each row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.rows.segments import NO_ROWS, Segments
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.settings import DEFAULT_LEVELS, StudySettings
from gridbench.kernels.arguments import checked, real_type


def choose_levels(settings: StudySettings, files: list[ForecastFile]) -> Levels:
    """The study's levels, or else the files', which must agree: adding an arm may not rescale every score."""
    sets = {file.source: file.levels for file in files if file.levels is not None}
    if settings.levels is not None:
        for source, levels in sets.items():
            if lacking := [level for level in settings.levels if level not in levels]:
                raise InputError(
                    f"{source}: has no quantiles at {_listed(lacking)}, which study.levels in gridbench.toml "
                    f"asks for; choose levels from {_listed(levels)}, or leave this arm out"
                )
        return settings.levels
    if len(set(sets.values())) > 1:
        shared = sorted(set.intersection(*map(set, sets.values())))
        remedy = f"such as levels = {_listed(shared)}" if shared else "but they share none: score them apart"
        raise InputError(
            "the files of forecasts have different quantile levels:\n"
            + "".join(f"  {source}: {_listed(levels)}\n" for source, levels in sets.items())
            + f"set `levels` under [study] in gridbench.toml to levels that they all have, {remedy}"
        )
    return next(iter(sets.values()), DEFAULT_LEVELS)


def _listed(levels: Levels | list[float]) -> str:
    return f"[{', '.join(f'{level:g}' for level in levels)}]"


def no_forecast(levels: Levels) -> Forecast:
    return Forecast(NO_ROWS, np.zeros((len(levels), 0), np.float32))


def quantiles_of(forecast: Forecast, levels: Levels) -> np.ndarray:
    """(level, row)."""
    if forecast.quantiles is not None:
        return forecast.quantiles
    from gridbench.kernels import member_quantiles

    return (
        member_quantiles(forecast.members, levels, threads=1)
        if len(forecast.rows)
        else np.zeros((len(levels), 0))
    )


@dataclass(frozen=True)
class OfferedRows:
    """All that the row set needs to know of a forecast."""

    rows: Rows
    unusable: Rows  # those with a quantile that is not finite
    left_out: Mapping[str, int]


@dataclass(frozen=True)
class ValidatedForecast(OfferedRows):
    quantiles: np.ndarray  # (level, row)
    members: np.ndarray | None  # (member, row)
    flags: np.ndarray  # (row,) uint8

    @classmethod
    def of(cls, forecast: Forecast, levels: Levels) -> "ValidatedForecast":
        from gridbench.kernels.pinball import UNUSABLE, flag_rows

        rows, given, members = forecast.rows, quantiles_of(forecast, levels), forecast.members
        quantiles = checked("quantiles", given, real_type(given), level=len(levels), row=len(rows))
        if members is not None:
            members = checked("members", members, real_type(members), member=None, row=len(rows))
        flags = np.empty(len(rows), np.uint8)
        unusable = NO_ROWS
        if len(rows) and flag_rows(quantiles, flags):
            unusable = Segments.of(rows).where((flags & UNUSABLE).view(bool)).rows
        return cls(rows, unusable, forecast.left_out, quantiles, members, flags)
