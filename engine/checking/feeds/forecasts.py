"""Checks of the files of forecasts. Each series is outlined alone, and each arm is judged as a whole."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gridbench.engine.checking.feeds.schedule import gaps_in, overdue_after
from gridbench.engine.checking.findings import Finding, Remedy, show_spells
from gridbench.engine.core.clock import window
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.wording import counted, name_series, sentence, show_day
from gridbench.engine.readers.tables.forecasts import NOT_AHEAD
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.series import Series

_LARGEST_RATIO = 3.0  # between the sizes of forecasts and readings; smaller would doubt merely poor forecasts
_OPPOSED = -0.8  # the cosine between forecasts and readings, below which one has the wrong sign
_FEWEST_COMPARED = 24  # rows
_MORE = Remedy("Add the missing forecasts, if you have them. Arms are compared on the rows that they share.")
_IDS = Remedy("Make its ids agree with those of the readings.")
_STAMPS = Remedy("Check timezone and stamps under [data.forecasts], and that the readings cover those days.")
_UNIT = Remedy("Check unit and sign under [data.forecasts] and [data.power].")
_NOT_AHEAD = Remedy(
    "Already left out of scores. If they are forecasts, check timezone and stamps under [data.forecasts]."
)


@dataclass(frozen=True)
class ForecastOutline:
    """What is kept of one arm's forecasts of one series. Times are in µs."""

    origins: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # those with any value
    last_time: int = 0  # that is forecast
    blank: int = 0  # rows with no value
    not_ahead: int = 0  # rows at or before their origin
    compared: int = 0  # rows with a reading
    ratio: float = np.nan  # of the forecasts' size to the readings'; negative if their signs are opposed
    refusal: str = ""  # why they cannot be read


def central_forecast(file: ForecastFile, series: Series) -> tuple[Forecast, np.ndarray]:
    """Read one series' forecasts, and their (row,) level nearest the median, or members' mean."""
    forecast = file.read(series, sorted(file.levels or (), key=lambda level: abs(level - 0.5))[:1])
    values = forecast.members if forecast.quantiles is None else forecast.quantiles
    assert values is not None
    return forecast, row_means(values.T, 0)


def outline_forecasts(file: ForecastFile, series: Series) -> ForecastOutline:
    """Outline one series' forecasts, by their centre."""
    try:
        forecast, centre = central_forecast(file, series)
    except InputError as error:
        return ForecastOutline(refusal=str(error))
    rows, readings = forecast.rows, series.readings
    known, not_ahead = np.isfinite(centre), forecast.left_out.get(NOT_AHEAD, 0)
    if not known.any():
        return ForecastOutline(blank=len(rows), not_ahead=not_ahead)
    positions = rows.positions()[known]
    first = int(positions.min())
    actual = window(series.usable, readings.start, first, int(positions.max()) + 1)[positions - first]
    scored = np.isfinite(actual)
    return ForecastOutline(
        np.unique(rows.origin[np.logical_or.reduceat(known, rows.offsets[:-1])]),
        readings.grid.time(int(positions.max())),
        int(np.sum(~known)),
        not_ahead,
        int(scored.sum()),
        _ratio(centre[known][scored].astype(float), actual[scored]),
    )


def _ratio(forecast: np.ndarray, actual: np.ndarray) -> float:
    if len(actual) < _FEWEST_COMPARED or not actual.any():
        return np.nan
    opposed = forecast @ actual < _OPPOSED * np.linalg.norm(forecast) * np.linalg.norm(actual)
    return float(np.abs(forecast).sum() / np.abs(actual).sum()) * (-1 if opposed else 1)


def unreadable(refusal: str) -> Finding:
    remedy = Remedy("Mend that, and check again. Until then, these forecasts cannot be scored.")
    return Finding("unreadable forecasts", "problem", sentence(refusal), remedy)


def arm_findings(
    outlines: Mapping[str, ForecastOutline], ends: Mapping[str, int], unknown: list[str]
) -> Iterator[Finding]:
    """Check one arm.

    Args:
        outlines: Of each series that the arm forecasts.
        ends: For every series that is checked, the time until which forecasts are wanted, in µs.
        unknown: The series that the arm names but the study lacks.
    """
    if refusal := next((each.refusal for each in outlines.values() if each.refusal), ""):
        yield unreadable(refusal)
    if unknown:
        detail = f"It forecasts {name_series(unknown)}, with no readings to score."
        yield Finding("unknown series", "note", detail, _IDS, size=len(unknown), series=unknown)
    if absent := [name for name in ends if name not in outlines]:
        detail = f"It has no forecasts of {name_series(absent)}."
        yield Finding("series not forecast", "note", detail, _MORE, size=len(absent), series=absent)
    if early := {name: each.not_ahead for name, each in outlines.items() if each.not_ahead}:
        count = sum(early.values())
        detail = f"It has {counted(count, 'row')} for a time at or before the origin."
        yield Finding("rows not ahead", "note", detail, _NOT_AHEAD, size=count, series=list(early))
    if blank := {name: each.blank for name, each in outlines.items() if each.blank}:
        count = sum(blank.values())
        detail = f"It has {counted(count, 'row')} with no value."
        yield Finding("blank forecasts", "note", detail, _MORE, size=count, series=list(blank))
    if outlines and not refusal and not any(each.compared for each in outlines.values()):
        detail = "No forecast is of a time with a reading."
        yield Finding("nothing to score", "problem", detail, _STAMPS, series=list(outlines))
    ratios = {name: each.ratio for name, each in outlines.items()}
    if odd := [
        name for name, ratio in ratios.items() if ratio < 1 / _LARGEST_RATIO or ratio > _LARGEST_RATIO
    ]:
        ratio = ratios[odd[0]]
        detail = f"At {name_series(odd)}, forecasts are far from the readings: {ratio:.3g} times at {odd[0]}."
        yield Finding("forecast unit", "problem", detail, _UNIT, size=ratio, series=odd)
    yield from _schedule({name: each for name, each in outlines.items() if len(each.origins)}, ends)


def _schedule(outlines: Mapping[str, ForecastOutline], ends: Mapping[str, int]) -> Iterator[Finding]:
    """Find the origins that are missing between a series' first and last, and forecasts that end early."""
    gaps = {name: found for name, each in outlines.items() if len(found := gaps_in(each.origins))}
    if gaps:
        spells = np.unique(np.concatenate(list(gaps.values())), axis=0)
        detail = f"It has no origins {show_spells(spells)}, at {name_series(list(gaps))}."
        yield Finding("forecast gaps", "note", detail, _MORE, spells, len(spells), series=list(gaps))
    latest = max((each.origins[-1] for each in outlines.values()), default=0)
    stopped = [
        name
        for name, each in outlines.items()
        if ends[name] - each.last_time > (overdue := overdue_after(each.origins))
        or min(latest, ends[name]) - each.origins[-1] > overdue
    ]
    if stopped:
        stopped.sort(key=lambda name: outlines[name].origins[-1])
        last, end = int(outlines[stopped[0]].origins[-1]), ends[stopped[0]]
        detail = f"Its origins stop early at {name_series(stopped)}, the first on {show_day(last)}."
        spells = np.array([[last, end]])
        yield Finding("forecasts stopped", "note", detail, _MORE, spells, len(stopped), series=stopped)
