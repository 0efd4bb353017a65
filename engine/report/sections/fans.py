"""Fan charts of a typical week and the worst one."""

import numpy as np

from gridbench.engine.core.clock import show
from gridbench.engine.report.charts import Axis, Band, Chart, Line, Mark, Rule
from gridbench.engine.report.page import Block, Picker, Section
from gridbench.engine.scoring.metrics import Levels, bands_of
from gridbench.engine.scoring.results import Fan, Results


def fans_section(results: Results) -> Section:
    totals = results.totals
    options: dict[str, list[Block]] = {}
    for fan in results.fans:
        options.setdefault(fan.series_id, []).append(_chart(fan, totals.levels, results.reference))
    intro = "Forecasts by the series' best arm, from an origin near its median score, and its worst."
    if len(options) < len(totals.series):
        intro += f" Kept for {len(options):,} of the {len(totals.series):,} series."
    return Section("Typical and worst week", [Picker("Series", options)] if options else [], intro)


def _bands(levels: Levels) -> list[tuple[int, int]]:
    """Return the 90% and 50% bands where the levels have them, or else the widest that they give."""
    central = bands_of(levels)
    outer = central.get(90, (0, len(levels) - 1))
    return [band for band in dict.fromkeys([outer, central.get(50, outer)]) if band[0] < band[1]]


def _chart(fan: Fan, levels: Levels, reference: str) -> Chart:
    given = np.isfinite(fan.quantiles[fan.chosen_by]).any(axis=1)
    levels = tuple(np.array(levels)[given].tolist())
    times, quantiles, other = fan.times, fan.quantiles[fan.chosen_by][given], fan.quantiles[reference][given]
    marks: list[Mark] = [
        Band(
            f"q{levels[low]:g} to q{levels[high]:g}",
            times,
            quantiles[low],
            quantiles[high],
            colour=0,
            opacity=shade,
        )
        for (low, high), shade in zip(_bands(levels), (0.16, 0.3), strict=False)
    ]
    middle = min(range(len(levels)), key=lambda level: abs(levels[level] - 0.5))
    name = "median" if levels[middle] == 0.5 else f"q{levels[middle]:g}"
    if reference != fan.chosen_by and np.isfinite(other[middle]).any():
        marks.append(Line(f"{reference}, {name}", times, other[middle], colour=1, dashed=True))
    marks.append(Line(f"{fan.chosen_by}, {name}", times, quantiles[middle], colour=0))
    marks.append(Line("Actual", times, fan.actual, colour="ink"))
    if np.isfinite(fan.limit):
        marks.append(Rule("Limit", y=fan.limit, colour="grey"))
    title = f"{fan.kind.capitalize()} week: {fan.series_id}, forecast at {show(fan.origin)}"
    return Chart(title, Axis("End of period (UTC)", time=True), Axis(f"Power ({fan.unit})"), marks)
