"""The sections on what an operator decides: the cost of flexibility, peaks, warnings and coherence."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.wording import figure, sentence, show_lead, show_percent
from gridbench.engine.report.charts import Axis, Chart, Line, Mark, Points, Rule
from gridbench.engine.report.page import Block, Section, Text
from gridbench.engine.report.sections.standings import Standings
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.scoring.decisions.flexibility import (
    FIXED,
    HEURISTIC,
    MATCHED_HEURISTIC,
    NO_RECORD,
    PERFECT,
    REFERENCE,
)
from gridbench.engine.scoring.limits import DIRECTIONS
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.series.overloads import TOP_DAYS
from gridbench.engine.scoring.tables import NO_WHOLE_DAY
from gridbench.engine.scoring.totals import ALL

_MOST_OF_THE_NEED = 0.5  # one series with more than this share is named, as the costs are mostly its own
_CURVE_REACH = 3  # times the dearest cost in the table; beyond it, curves would flatten the part that matters
_ARM = Column("arm", "Arm")


def priced_pools(results: Results) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Yield each pool and direction that passed a limit, with its lines of `flexibility` in order of rank."""
    for pool in results.totals.pools if len(results.flexibility) else ():
        for direction in DIRECTIONS:
            lines = results.flexibility.filter(pl.col("needed_mwh") > 0, series_id=pool, direction=direction)
            if len(lines):
                yield pool, direction, _by_rank(lines, results, pool)


def cost_title(pool: str, direction: str) -> str:
    return (
        f"{'Flexibility' if direction == DIRECTIONS[0] else 'Curtailment'}{' of generators' * (pool != ALL)}"
    )


def cost_sentences(results: Results, pool: str, direction: str, lines: pl.DataFrame) -> str:
    """Say what the leading arm would have cost, beside the references, in words for a manager."""
    priced = lines.drop_nulls("cost").to_dicts()
    references = {line["arm"]: line for line in priced if line["basis"] == REFERENCE}
    arms = [line for line in priced if line["basis"] != REFERENCE]
    arms.sort(key=lambda line: line["arm"] == MATCHED_HEURISTIC)
    members = np.array(results.totals.series)[results.totals.pools[pool]].tolist()
    own = results.flexibility.filter(basis=REFERENCE).filter(
        pl.col("series_id").is_in(members), arm=PERFECT, direction=direction
    )
    perfect = references[PERFECT]
    needed = perfect["needed_mwh"]

    def outcome(line: dict[str, Any]) -> str:
        return f"{money(line['cost'])} and left {show_percent(100 * line['unmet_fraction'])} unmet"

    said = [f"{direction.capitalize()} went {figure(needed)} MWh over the limits."]
    if len(own) > 2:
        neediest = own.filter(pl.col("needed_mwh") > _MOST_OF_THE_NEED * needed).select(
            "series_id", "needed_mwh"
        )
        said += [f"{most / needed:.0%} of that was at {series_id}." for series_id, most in neediest.rows()]
    if arms:
        rule = f"to leave {show_percent(100 * perfect['unmet_fraction'])} of it unmet"
        rule = f"at q{arms[0]['quantile']:g}" if arms[0]["basis"] == FIXED else rule
        name = HEURISTIC if arms[0]["arm"] == MATCHED_HEURISTIC else arms[0]["arm"]
        said.append(f"Buying {rule}, {name} would have cost {outcome(arms[0])}.")
        said += [f"But {NO_RECORD}."] * (NO_RECORD in (arms[0]["note"] or ""))
    if len(arms) > 1 and arms[-1]["arm"] == MATCHED_HEURISTIC:
        said.append(f"By the same rule, {HEURISTIC} would have cost {outcome(arms[-1])}.")
    if usual := references.get(HEURISTIC):
        said.append(f"At its usual q{usual['quantile']:g}, {HEURISTIC} would have cost {outcome(usual)}.")
    said.append(f"A perfect forecast would have cost {money(perfect['cost'])}.")
    if caveat := perfect["note"]:
        said.append(sentence(caveat[0].upper() + caveat[1:]))
    return " ".join(said)


def money(amount: float) -> str:
    """Format an amount in the currency of the prices."""
    return f"{figure(amount / 1e6)} million" if amount >= 1e6 else figure(amount)


def flexibility_section(standings: Standings) -> Section:
    results, blocks = standings.results, list[Block]()
    for pool, direction, lines in priced_pools(results):
        columns = [
            _ARM,
            Column("basis", "Buys at"),
            Column("level", "Quantile"),
            Column("bought_mwh", "Bought", unit="MWh"),
            Column("unmet_fraction", "Unmet", percent=True),
            Column("cost", "Cost", bar=True),
            Column("hindsight_cost", "Cost in hindsight"),
        ]
        note = (
            "The quantile is the median week's, and is extrapolated if it lies beyond the arm's levels. The "
            "cost in hindsight is where an arm's curve meets the allowance, and is blank if it never does. "
            "It is conditioned on the outcome, and gets no verdict."
        )
        shown = lines.with_columns(level=pl.col("quantile").cast(pl.String))
        blocks += [
            Text(cost_sentences(results, pool, direction, lines), "plain"),
            Table(shown, columns, title=cost_title(pool, direction), note=note, page_size=20),
            _cost_chart(standings, pool, direction, lines),
        ]
    if len(results.flexibility):
        blank = results.flexibility.filter(
            pl.col("needed_mwh").fill_null(0) == 0, arm=PERFECT, basis=REFERENCE, series_id=ALL
        )
        blocks += [
            Text(sentence(f"There is no cost of {direction} to compare: {note}"))
            for direction, note in blank.select("direction", "note").rows()
        ]
    intro = (
        "An operator buys ahead whatever a quantile of the forecast puts over the limit. At equal risk, "
        "each arm buys each week at the lowest quantile that would have been safe enough in earlier weeks. "
        "The two directions are never added."
    )
    return Section("The cost of flexibility", blocks, intro)


def _cost_chart(standings: Standings, pool: str, direction: str, lines: pl.DataFrame) -> Chart:
    results, most = standings.results, _CURVE_REACH * float(np.nanmax(lines["cost"].to_numpy()))
    curves = results.cost_curves.filter(pl.col("cost") <= most, series_id=pool, direction=direction)
    scale, unit = (1e6, " (millions)") if most >= 1e6 else (1, "")
    perfect = lines.filter(arm=PERFECT, basis=REFERENCE).row(0, named=True)
    marks: list[Mark] = [Rule("Allowance", x=100 * perfect["unmet_fraction"])]
    marks += _by_arm(
        standings, curves.sort("unmet_fraction"), 100 * pl.col("unmet_fraction"), pl.col("cost") / scale
    )
    paid = lines.drop_nulls("cost")
    marks.append(
        Points(
            "As bought",
            100 * paid["unmet_fraction"],
            paid["cost"] / scale,
            colour="ink",
            labels=paid["arm"].to_list(),
        )
    )
    note = "Each curve buys at one quantile throughout. Lower and further left is better"
    return Chart(
        f"{cost_title(pool, direction)}: cost against unmet need",
        Axis("Need left unmet (%)", include=[0]),
        Axis(f"Cost{unit}", include=[0]),
        marks,
        note=sentence("; ".join(filter(None, [note, perfect["note"]]))),
        height=320,
    )


def peaks_section(standings: Standings) -> Section:
    results, title = standings.results, "Daily peaks and minima"
    if not len(results.peaks):
        return Section(title, [])
    pooled = results.peaks.filter(pl.col("days") > 0, series_id=ALL)
    if not len(pooled):
        return Section(title, [Text(sentence(f"There are no peaks to score: {NO_WHOLE_DAY}"))])
    columns = [
        _ARM,
        Column("peak_mae", "Peak MAE", unit="points", bar=True),
        Column("peak_bias", "Peak bias", unit="points", signed=True, digits=2),
        Column("peak_timing", "Peak timing", unit="h"),
        Column("minimum_mae", "Minimum MAE", unit="points"),
        Column("minimum_bias", "Minimum bias", unit="points", signed=True, digits=2),
        Column("minimum_timing", "Minimum timing", unit="h"),
        Column("top_days_percent", f"Top {TOP_DAYS} days", unit="%", signed=True, digits=1),
    ]
    note = (
        f"The last column is the error on each series' {TOP_DAYS} highest days. It is conditioned on the "
        "outcome, where even an ideal forecast is low, so it gets no verdict."
    )
    blocks: list[Block] = [
        Table(_by_rank(pooled.filter(slice=ALL), results, ALL), columns, note=note, page_size=20)
    ]
    bands = [
        name for name in standings.totals.slice_names if name in pooled["slice"] and name.startswith("lead_")
    ]
    if len(bands) > 1:
        x, place = (
            Axis("Lead (hours)", categories=list(map(show_lead, bands))),
            pl.col("slice").cast(pl.Enum(bands)).to_physical(),
        )
        for name, label, unit in (
            ("peak_mae", "Error of the peak", "points"),
            ("peak_timing", "Error in its time", "hours"),
        ):
            marks = _by_arm(standings, pooled.filter(pl.col("slice").is_in(bands)), place, pl.col(name))
            blocks.append(
                Chart(f"{label}, by lead", x, Axis(f"Mean absolute error ({unit})"), marks, half=True)
            )
    scores = results.scores.filter(pl.col("energy_score").is_not_null(), slice=ALL, series_id=ALL)
    if len(scores):
        columns = [
            _ARM,
            Column("energy_score", "Energy score", unit="points", bar=True),
            Column("variogram_score", "Variogram score", unit="points"),
        ]
        note = "Each day's members are judged as whole paths. Lower is better."
        blocks.append(Table(scores.sort("energy_score"), columns, title="Paths and ensembles", note=note))
    return Section(title, blocks, "The extremes of each day's median, against those of the readings.")


def overloads_section(standings: Standings) -> Section:
    results, blocks = standings.results, list[Block]()
    for pool in standings.totals.pools if len(results.overloads) else ():
        for direction in DIRECTIONS:
            lines = results.overloads.filter(
                pl.col("overloads") > 0, slice=ALL, series_id=pool, direction=direction
            )
            if len(lines):
                blocks += _warnings(standings, pool, direction, _by_rank(lines, results, pool))
    chance = results.overloads["warning_chance"][0] if blocks else 0
    intro = (
        f"A warning is a chance of {chance:.0%} or more that a day will pass the limit. Each day counts "
        "once, by its last forecast. Quantiles give the chance of the day's likeliest period."
    )
    return Section("Warnings of overloads", blocks, intro)


def _warnings(standings: Standings, pool: str, direction: str, lines: pl.DataFrame) -> list[Block]:
    name, first = f"{direction.capitalize()}{' at generators' * (pool != ALL)}", lines.row(0, named=True)
    columns = [
        _ARM,
        Column("hits", "Hits"),
        Column("misses", "Misses"),
        Column("false_alarms", "False alarms"),
        Column("hit_rate", "Hit rate", percent=True),
        Column("false_alarm_ratio", "Warnings that were false", percent=True),
        Column("notice_days", "Notice", unit="days", digits=1),
    ]
    title = f"{name}: {first['overloads']:,} of {first['days']:,} days passed a limit"
    note = first["note"].replace("hit_rate and notice_days", "The hit rate and the notice")
    bins = standings.results.reliability.filter(series_id=pool, direction=direction)
    marks: list[Mark] = [Line("", [0, 100], [0, 100], colour="grey", dashed=True)]
    marks += _by_arm(standings, bins, 100 * pl.col("chance"), 100 * pl.col("observed"))
    x, y = (
        Axis("Forecast chance (%)", include=[0, 100]),
        Axis("Days that passed the limit (%)", include=[0, 100]),
    )
    return [
        Table(lines, columns, title=title, note=sentence(note), page_size=20),
        Chart(
            f"{name}: reliability", x, y, marks, note="Above the dashed line, an arm understates the risk."
        ),
    ]


def coherence_section(standings: Standings) -> Section:
    lines = standings.results.coherence
    columns = [
        Column("series_id", "Parent"),
        _ARM,
        Column("children", "Children"),
        Column("gap_points", "Gap", unit="points", bar=True),
        Column("gap_mae", "Gap", unit="own unit"),
        Column("metered_gap_mae", "Gap in the readings", unit="own unit"),
        Column("note", "Note"),
    ]
    intro = (
        "The mean distance from a parent's median to the sum of its children's. Where the readings have a "
        "gap too, from losses or unmetered load, a good forecast has one of about that size."
    )
    return Section("Coherence", [Table(lines, columns, filters=["arm"])] if len(lines) else [], intro)


def _by_rank(lines: pl.DataFrame, results: Results, pool: str) -> pl.DataFrame:
    """Put lines in the leaderboard's order, with any references last."""
    ranks = {arm: rank for rank, arm in enumerate(rank_arms(results.totals, pool).arms)}
    ranks[MATCHED_HEURISTIC] = ranks.get(HEURISTIC, 0)
    last = [pl.col("basis") == REFERENCE] if "basis" in lines else []
    return lines.sort(*last, pl.col("arm").replace_strict(ranks, default=len(ranks)), maintain_order=True)


def _by_arm(standings: Standings, lines: pl.DataFrame, x: pl.Expr, y: pl.Expr) -> list[Line]:
    """Return a line for each arm of a frame, in the colour that it has in every chart."""
    points = lines.select("arm", x=x, y=y).drop_nulls().partition_by("arm", as_dict=True)
    styles = standings.lines([0], np.zeros((len(standings.totals.arms), 1)))
    return [
        replace(style, x=own["x"].to_numpy(), y=own["y"].to_numpy())
        for style in styles
        if (own := points.get((style.name,))) is not None
    ]
