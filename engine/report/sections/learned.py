"""What the GAM learned of each series, beside the others."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from gridbench.engine.core.robust import quantile
from gridbench.engine.core.wording import show_day
from gridbench.engine.report.charts import Axis, Band, Chart, Line, Mark
from gridbench.engine.report.page import Block, Picker, Section
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.scoring.results import Learned, Results

_POINTS = "% of capacity"
_FEWEST_FOR_A_FLEET = 3
Curve = Callable[[Learned], tuple[np.ndarray, np.ndarray] | None]


def learned_section(results: Results) -> Section:
    every, title = results.learned, "What the fit learned"
    if not every:
        return Section(title, [])
    intro = f"The GAM of {every[0].arm}, at each series' last refit."
    if len(every) >= _FEWEST_FOR_A_FLEET:
        intro += " The fleet is the median, and the middle 80%, of the series shown; generators are apart."
    if len(every) < len(results.totals.series):
        intro += f" Kept for {len(every):,} of the {len(results.totals.series):,} series."
    options = {
        one.series_id: _charts(one, [other for other in every if other.generator == one.generator])
        for one in every
    }
    return Section(title, [Picker("Series", options), _table(every)], intro)


def _points(one: Learned, name: str) -> np.ndarray:
    return one.curves[name] * 100 / one.curves["capacity"]


def _response(block: str) -> Curve:
    return lambda one: (one.curves["temperatures"], _points(one, block)) if block in one.curves else None


def _profile(day: int) -> Curve:
    def curve(one: Learned) -> tuple[np.ndarray, np.ndarray]:
        profile = _points(one, "profiles")[day]
        return (np.arange(len(profile)) + 0.5) * 24 / len(profile), profile

    return curve


def _charts(one: Learned, fleet: Sequence[Learned]) -> list[Block]:
    temperature, hour = Axis("Steady temperature (°C)"), Axis("Local hour", ticks=range(0, 25, 6))
    load, before = Axis(f"Daily mean ({_POINTS})", include=[0]), Axis(f"Before weather ({_POINTS})")
    charts: list[Block] = []
    for title, curve, x, y in (
        ("Heating", _response("heating"), temperature, load),
        ("Cooling", _response("cooling"), temperature, load),
        ("Working day", _profile(0), hour, before),
        ("Weekend or holiday", _profile(1), hour, before),
    ):
        if (own := curve(one)) is not None:
            marks = [*_fleet(own[0], [curve(other) for other in fleet]), Line(one.series_id, *own, colour=0)]
            charts.append(Chart(f"{title}: {one.series_id}", x, y, marks, half=True, height=230))
    return charts


def _fleet(x: np.ndarray, curves: list[tuple[np.ndarray, np.ndarray] | None]) -> list[Mark]:
    """Return the median and middle 80% of the curves, wherever enough of them have readings."""
    rows = np.array([np.interp(x, *curve, left=np.nan, right=np.nan) for curve in curves if curve])
    kept = np.isfinite(rows).sum(axis=0) >= _FEWEST_FOR_A_FLEET
    if not kept.any():
        return []
    low, middle, high = (quantile(rows.T[kept], level) for level in (0.1, 0.5, 0.9))
    return [
        Band("Fleet, middle 80%", x[kept], low, high, colour="grey"),
        Line("Fleet median", x[kept], middle, colour="grey", dashed=True),
    ]


def _table(every: Sequence[Learned]) -> Table:
    def row(one: Learned) -> dict[str, object]:
        curves = one.curves
        found = {"series": one.series_id, "fitted": show_day(int(curves["time"])), "unit": one.unit}
        figures = {name: _points(one, name).max() for name in ("heating", "cooling") if name in curves}
        if "solar" in curves:
            figures |= {"solar": curves["solar"], "solar share": _points(one, "solar")}
        return found | {name: float(value) for name, value in figures.items()}

    frame = pl.DataFrame([row(one) for one in every], infer_schema_length=None)
    columns = [
        Column("series", "Series"),
        Column("fitted", "Fitted"),
        Column("heating", "Heating when coldest", unit=_POINTS, digits=1, bar=True),
        Column("cooling", "Cooling when hottest", unit=_POINTS, digits=1, bar=True),
        Column("solar share", "Solar capacity", unit=_POINTS, digits=1, bar=True),
        Column("solar", "Solar capacity", unit="own unit", digits=2),
        Column("unit", "Unit"),
    ]
    return Table(
        frame,
        [column for column in columns if column.name in frame.columns],
        picks="series",
        note="Seasonal terms take a part of heating and cooling, which these figures leave out.",
    )
