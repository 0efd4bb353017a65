"""Fan charts of the series that score worst: the worst week of each, and a typical one."""

import numpy as np

from gridbench.engine.core.clock import WEEK, show
from gridbench.engine.core.wording import counted, figure
from gridbench.engine.report.charts import Axis, Band, Chart, Line, Mark, Rule
from gridbench.engine.report.page import Block, Picker, Section
from gridbench.engine.report.sections.standings import Standings
from gridbench.engine.scoring.levels import middle_level
from gridbench.engine.scoring.metrics import Levels, bands_of
from gridbench.engine.scoring.results import Fan


def fans_section(standings: Standings) -> Section:
    results, totals = standings.results, standings.totals
    places = {totals.series[index]: place for place, index in enumerate(standings.worst_series)}
    options: dict[str, list[Block]] = {}
    for fan in sorted(results.fans, key=lambda fan: (places.get(fan.series_id, 0), fan.kind != "worst")):
        options.setdefault(fan.series_id, []).append(_chart(fan, standings))
    intro = "The week with the largest daily errors, and a typical one, each forecast from its start."
    if totals.span.horizon < WEEK:
        intro += " These forecasts reach less than a week ahead, so the charts are shorter."
    if len(options) < len(totals.series):
        intro += (
            f" These are the {counted(len(options), 'series')} that score worst, of {len(totals.series):,}."
        )
    return Section("Typical and worst week", [Picker("Series", options)] if options else [], intro)


def named_bands(levels: Levels, quantiles: np.ndarray) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Return the 90% and 50% bands of (level, row) quantiles, or else the widest that the levels give."""
    central = bands_of(levels)
    outer = central.get(90, (0, len(levels) - 1))
    return [
        (f"{100 * levels[low]:g} to {100 * levels[high]:g}%", quantiles[low], quantiles[high])
        for low, high in dict.fromkeys([outer, central.get(50, outer)])
        if low < high
    ]


def _chart(fan: Fan, standings: Standings) -> Chart:
    """Draw the leading arm's fan, with the medians of the series' own best arm and of the reference."""
    arms, bands = standings.totals.arms, []
    medians: list[Line] = []
    for arm in dict.fromkeys([standings.ranking.arms[0], fan.chosen_by, standings.results.reference]):
        given = np.isfinite(fan.quantiles[arm]).any(axis=1)
        if not given.any():  # it failed at this series
            continue
        levels, quantiles = (
            tuple(np.array(standings.totals.levels)[given].tolist()),
            fan.quantiles[arm][given],
        )
        colour, middle = standings.colour(arms.index(arm)), middle_level(levels)
        if not medians:
            bands = [
                Band(name, fan.times, low, high, colour=colour, opacity=0.16 + 0.1 * number)
                for number, (name, low, high) in enumerate(named_bands(levels, quantiles))
            ]
        name = f"{arm}, {'median' if levels[middle] == 0.5 else f'q{levels[middle]:g}'}"
        medians.append(Line(name, fan.times, quantiles[middle], colour=colour, dashed=bool(medians)))
    marks: list[Mark] = [*bands, *medians, Line("Reading", fan.times, fan.actual, colour="ink")]
    if np.isfinite(fan.limit):
        name = "Synthetic limit" if fan.synthetic_limit else "Limit"
        marks.append(Rule(f"{name}, {figure(fan.limit)} {fan.unit}", y=fan.limit, only_if_near=True))
    title = f"{fan.kind.capitalize()} week: {fan.series_id}, forecast at {show(fan.origin)}"
    return Chart(title, Axis("End of period (UTC)", time=True), Axis(f"Power ({fan.unit})"), marks)
