"""Where to look: the series and the days on which the leading arm did worst."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gridbench.engine.report.charts import Axis, Calendar, Chart, Line, Mark, Points
from gridbench.engine.report.page import Block, Picker, Section
from gridbench.engine.report.sections.finding import listed
from gridbench.engine.report.sections.standings import Standings
from gridbench.engine.report.tables import Column, Command, Table
from gridbench.engine.scoring.daily_errors import DailyErrors, worst_first
from gridbench.engine.scoring.totals import ALL
from gridbench.engine.study.calendar import day_date

_FEWEST_TO_PLOT = 4  # series, against the reference
_STRAY, _NEVER_STRAY = 10, 10.0  # times as far out as nine in ten series are, and degrees
_NAMED = 3  # series, under the finding


def where_to_look(standings: Standings) -> dict[str, str]:
    """Name the leading arm's worst series and its worst day."""
    totals, daily, places = standings.totals, standings.results.daily, []
    if (count := int(totals.pools[ALL].sum())) > 1:
        worst = standings.worst_series[: _NAMED if count > 2 * _NAMED else 1]
        places.append(f"at {listed([totals.series[index] for index in worst])}")
    if daily and len(days := _worst_days(standings)) > 1:
        places.append(f"on {day_date(daily.days[days[0]])}")
    words = f"{standings.ranking.arms[0]} does worst {', and '.join(places)}."
    return {"Where to look": words} if places else {}


def series_section(standings: Standings, command: Sequence[str] | None, names_study: bool) -> Section:
    """`command` is `explain`, up to the series. Unless it names the study, it works only in its folder."""
    whole, results, leader = standings.totals.whole, standings.results, standings.order[0]
    values, arm_columns = standings.columns(standings.series_scores)
    frame = pl.DataFrame(
        {"series_id": whole.series, "rows": whole.rows[:, 0], "capacity": whole.capacity, **values}
    )
    columns = [
        Column("series_id", "Series"),
        Column("rows", "Rows"),
        Column("capacity", "Capacity", unit="own unit"),
        *arm_columns,
    ]
    filters, charts = [], _against_reference(standings)
    if len(results.meters):
        frame = frame.join(results.meters, on="series_id", how="left", maintain_order="left")
        charts = [*_map(standings, frame), *charts]
        if frame["kind"].n_unique() > 1:
            frame, filters = frame.with_columns(pl.col("kind").fill_null("not stated")), ["kind"]
            columns.append(Column("kind", "Kind"))
    note = standings.columns_note + " A blue name opens its fan charts." * bool(results.fans)
    if command:
        folder = "the folder where you ran score" if names_study else "the study's folder"
        note += f" A row's command shows it up close; run it from {folder}."
    table = Table(
        frame[standings.worst_series],
        columns,
        note=note.strip(),
        filters=filters,
        picks="series_id",
        page_size=10,
        command=Command(command, {"--series": "series_id"}) if command else None,
        opens="Command",
    )
    intro = f"{standings.metric_name} at each series, worst first for {whole.arms[leader]}."
    return Section("By series", [table, *charts], intro + " Generators come last." * (len(whole.pools) > 1))


def _map(standings: Standings, frame: pl.DataFrame) -> list[Block]:
    leader = standings.order[0]
    placed = frame.drop_nulls(["latitude", "longitude"])
    placed = placed.sort(str(leader), maintain_order=True)  # so that the worst are drawn on top
    # A mistyped place, such as 0° 0°, would shrink the rest of the map to a dot.
    offsets = ((pl.col(name) - pl.col(name).median()).abs() for name in ("latitude", "longitude"))
    distance = pl.max_horizontal(offsets)
    placed = placed.filter(distance <= (_STRAY * distance.quantile(0.9, "lower")).clip(_NEVER_STRAY))
    if placed.select("latitude", "longitude").n_unique() < 2:
        return []
    x, y = (placed[name].round(4).to_list() for name in ("longitude", "latitude"))
    name = f"{standings.metric_name} (points)"
    points = Points(name, x, y, labels=placed["series_id"].to_list(), shades=placed[str(leader)])
    note = "It follows the table's filters. Choose a point to open its series."
    if len(placed) < len(frame):
        note += f" It leaves off {len(frame) - len(placed):,} with missing or far-off coordinates."
    title = f"Where {standings.totals.arms[leader]} does worst"
    axes = Axis("Longitude (°)"), Axis("Latitude (°)")
    return [Chart(title, *axes, [points], note=note, half=True, height=380, map=True)]


def _against_reference(standings: Standings) -> list[Block]:
    totals, ranked, scores = standings.totals, standings.ranking.ranked, standings.series_scores
    if len(ranked) < 2 or standings.results.reference not in ranked or len(totals.series) < _FEWEST_TO_PLOT:
        return []
    best, reference = next(a for a in standings.order if a != standings.reference), standings.reference
    ends = [float(end(scores[[best, reference]])) for end in (np.min, np.max)]
    marks: list[Mark] = [
        Line("Equal scores", ends, ends, colour="grey", dashed=True),
        Points("One series", scores[reference], scores[best], colour=0, labels=totals.series),
    ]
    x, y = (Axis(f"{standings.metric_name} of {totals.arms[arm]} (points)") for arm in (reference, best))
    title = f"{totals.arms[best]} against {totals.arms[reference]}"
    note = f"{totals.arms[best]} is better at the series below the line."
    return [Chart(title, x, y, marks, note=note, half=True, height=380)]


def _worst_days(standings: Standings) -> np.ndarray:
    daily, pool = standings.results.daily, standings.totals.pools[ALL]
    assert daily is not None
    return worst_first(daily.pooled(standings.order[0], pool), daily.rows[pool].sum(axis=0))


def days_section(standings: Standings, command: Sequence[str] | None) -> Section:
    daily, totals, leader = standings.results.daily, standings.totals, standings.order[0]
    if daily is None or not len(ranked := _worst_days(standings)):
        return Section("By day", [])
    pool = totals.pools[ALL]
    # The days that are too short to rank come last, so that every day of the calendar has its row.
    days = np.append(ranked, np.setdiff1d(np.flatnonzero(daily.rows.any(axis=0)), ranked))
    by_series = np.nan_to_num(daily.per_series(leader)[:, days], nan=-1)
    # A generator is named only on a day when no substation has rows.
    worst = np.where((by_series[pool] >= 0).any(axis=0) & ~pool[:, None], -1, by_series).argmax(axis=0)
    frame = pl.DataFrame(
        {
            "day": pl.Series(daily.days[days]).cast(pl.Date),
            "weekday": pl.Series(daily.days[days]).cast(pl.Date).dt.to_string("%a"),
            "rows": daily.rows[pool].sum(axis=0, dtype=float)[days].astype(int),
            "error": daily.pooled(leader, pool)[days],
            "series": pl.Series(totals.series).gather(worst),
            "its error": daily.per_series(leader)[worst, days],
        }
    )
    columns = [
        Column("day", "Day"),
        Column("weekday", "Weekday"),
        Column("rows", "Rows"),
        Column("error", "Mean error", unit="points", digits=2, bar=True),
        Column("series", "Worst series"),
        Column("its error", "Its error", unit="points", digits=2),
    ]
    table = Table(
        frame,
        columns if len(totals.series) > 1 else columns[:4],
        title="Worst days",
        picks="day",
        page_size=7,
        printed_rows=14,
        command=Command(command, {"--series": "series", "--day": "day"}) if command else None,
        opens="Command",
    )
    intro = (
        f"The mean absolute error of the median of {totals.arms[leader]} on each local day. "
        "Each period counts once, by its latest forecast."
    )
    return Section("By day", [table, _calendars(standings, daily)], intro)


def _calendars(standings: Standings, daily: DailyErrors) -> Block:
    """Return the headline pool's calendar, with a choice of each kind's if there are several."""
    totals, meters = standings.totals, standings.results.meters
    pools = {"Substations" if len(totals.pools) > 1 else "All series": totals.pools[ALL]}
    for kind in meters["kind"].drop_nulls().unique().sort() if len(meters) else ():
        if ((mask := meters["kind"].eq_missing(kind).to_numpy()) != totals.pools[ALL]).any():
            pools[f"Series of kind {kind}"] = mask
    calendars = {
        name: [
            Calendar("Daily error", "Mean error (points)", daily.days, daily.pooled(standings.order[0], mask))
        ]
        for name, mask in pools.items()
    }
    return Picker("Calendar of", calendars) if len(calendars) > 1 else next(iter(calendars.values()))[0]
