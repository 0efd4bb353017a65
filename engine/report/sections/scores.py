"""The sections on scores: the leaderboard, and where each arm does well or badly."""

from dataclasses import replace

import numpy as np
import polars as pl

from gridbench.engine.core.wording import show_lead
from gridbench.engine.report.charts import Axis, Chart, Line, Mark, Rule
from gridbench.engine.report.page import Block, Section, Text
from gridbench.engine.report.sections.finding import best_arms
from gridbench.engine.report.sections.standings import Standings
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.scoring.ranking import SHARED_SCORE, rank_arms
from gridbench.engine.scoring.totals import ALL

_LEADERBOARD = (
    Column(SHARED_SCORE, "Shared score", unit="points", bar=True),
    Column("score", "Score", unit="points", bar=True),
    Column("skill", "Skill", percent=True, signed=True),
    Column("score_weighted", "Weighted score", unit="points"),
    Column("crps", "Fair CRPS", unit="points"),
    Column("mae", "MAE", unit="points"),
    Column("bias", "Bias", unit="points", signed=True, digits=2),
    Column("coverage_90", "In 90% band", percent=True),
    Column("width_90", "Band width", unit="points"),
)


def _arm_table(
    standings: Standings, columns: tuple[Column, ...], pool: str, title: str, note: str, by: str | None = None
) -> Table:
    """Return a table of arms in the order of their ranking, or of column `by`. Blank columns are left out."""
    totals, ranking = standings.totals, rank_arms(standings.totals, pool)
    values = {c.name: standings.overall(c.name, pool) for c in columns if c.name in totals.metrics}
    if ranking.column == SHARED_SCORE:
        values[SHARED_SCORE] = standings.overall(ranking.metric, pool)
    if len(totals.arms) > 1:
        values["skill"] = standings.results.scores.filter(slice=ALL, series_id=pool)["skill"].to_numpy()
    present = [column for column in columns if np.isfinite(values.get(column.name, np.nan)).any()]
    frame = pl.DataFrame({"arm": totals.arms, **values})[[totals.arms.index(arm) for arm in ranking.arms]]
    ranked = pl.col("arm").is_in(ranking.ranked)
    frame = frame.sort(~ranked, by, maintain_order=True) if by else frame
    frame = frame.with_columns(rank=pl.when(ranked).then(pl.int_range(1, pl.len() + 1)))
    shown = [Column("rank", "#"), Column("arm", "Arm"), *present]
    if by is None and len(ranking.ranked) > 1 and (best := best_arms(standings.results, pool)):
        frame = frame.with_columns(best=pl.when(pl.col("arm").is_in(best)).then(pl.lit("yes")))
        shown.append(Column("best", "Among the best", tones={"yes": "good"}))
    return Table(frame, shown, title=title, note=note, page_size=20)


def leaderboard_section(standings: Standings) -> Section:
    pools = standings.totals.pools
    note = f"Skill is the gain over {standings.results.reference}. MAE and bias are those of the median."
    titles = ["Substations", "Generators"] if len(pools) > 1 else [""]
    notes = [note, "Pooled apart. Coverage counts only rows where the band has width."]
    tables: list[Block] = []
    for pool, title, words in zip(pools, titles, notes, strict=False):
        tables.append(_arm_table(standings, _LEADERBOARD, pool, title, words))
        caveats = Text(" ".join(rank_arms(standings.totals, pool).notes), "warn")
        if caveats.text and caveats not in tables:
            tables.append(caveats)
    intro = (
        "The score is twice the mean pinball loss; lower is better. A point is 1% of a series' capacity. "
        "Every arm is scored on the same rows."
    )
    return Section("Leaderboard", tables, intro + " Charts show the substations." * (len(pools) > 1))


def _family_chart(
    standings: Standings, family: str, title: str, y: Axis, values: np.ndarray, *under: Mark
) -> list[Block]:
    """Return a chart of (arm, slice) `values` across the lead bands or the months."""
    slices = standings.slices(family)
    names = [standings.totals.slice_names[n] for n in slices]
    if not slices or not np.isfinite(values[:, slices]).any():
        return []
    if family == "lead":
        x = Axis("Lead (hours)", categories=[show_lead(name) for name in names])
    else:
        x = Axis("Month", categories=[name.removeprefix("month_") for name in names])
    return [Chart(title, x, y, [*under, *standings.lines(range(len(slices)), values[:, slices])], half=True)]


def slices_section(standings: Standings) -> Section:
    totals = standings.totals
    scores, name = totals.pooled(standings.ranking.metric), standings.metric_name
    blocks = _family_chart(standings, "lead", f"{name} by lead", Axis(f"{name} (points)"), scores)
    blocks += _family_chart(standings, "month", f"{name} by month", Axis(f"{name} (points)"), scores)

    def table(title: str, heading: str, names: dict[int, str], **more: list[str]) -> list[Block]:
        """Return a table of the slices whose indices `names` holds, with any `more` columns of text."""
        values, columns = standings.columns(scores[:, list(names)])
        frame = pl.DataFrame(
            {"slice": names.values(), "rows": standings.pool_rows[list(names)], **values, **more}
        )
        columns = [Column("slice", heading), Column("rows", "Rows"), *columns, *map(Column, more)]
        return [Table(frame, columns, title=f"{name} {title}", note=standings.columns_note)] if names else []

    leads = {n: totals.slice_names[n] for n in standings.slices("lead")}
    best = [", ".join(best_arms(standings.results, ALL, band)) for band in leads.values()]
    contest = {"Among the best": best} if len(standings.ranking.ranked) > 1 and all(best) else {}
    blocks += table(
        "in each band of leads", "Lead (hours)", {n: show_lead(band) for n, band in leads.items()}, **contest
    )
    months = {n: totals.slice_names[n].removeprefix("month_") for n in standings.slices("month")}
    others = {
        n: piece.name + " (chosen by the actual)" * piece.by_actual
        for n, piece in enumerate(totals.slices)
        if piece.family not in ("all", "lead", "month") and standings.pool_rows[n]
    }
    blocks += table("in each month", "Month", months) + table("in other slices", "Slice", others)
    return Section("By lead and month", blocks)


def calibration_section(standings: Standings) -> Section:
    levels = 100 * np.array(standings.totals.levels)
    under = np.column_stack([standings.overall(f"under_{level:g}") for level in standings.totals.levels])
    marks: list[Mark] = [Rule("", y=0)]
    for line in standings.lines(levels, 100 * under - levels):
        own = np.isfinite(line.y)  # a level that only other arms have is not a gap in this one's line
        marks.append(replace(line, x=levels[own], y=np.asarray(line.y)[own]))
    x, y = Axis("Quantile level (%)", include=[0, 100]), Axis("Observed − level (% of rows)", include=[-5, 5])
    note = "Above zero the quantile is too high. Falling from left to right, the bands are too narrow."
    blocks: list[Block] = [Chart("Actuals at or under each quantile", x, y, marks, note=note, half=True)]
    coverage = 100 * standings.totals.pooled("coverage_90")
    y = Axis("Actuals inside the band (%)", include=[85, 95])
    blocks += _family_chart(standings, "lead", "Coverage of the 90% band", y, coverage, Rule("", y=90))
    return Section("Calibration", blocks, "A calibrated forecast lies on the dashed lines.")


def exceedance_section(standings: Standings) -> Section:
    title, totals = "Exceeding the limit", standings.totals
    observed = standings.overall("exceedance")[standings.order[0]]
    if not np.isfinite(observed):
        text = (
            "No series has a limit. Give one in the series table, or readings from before the first origin."
        )
        return Section(title, [Text(text)])
    columns = (
        Column("brier", "Brier score", bar=True),
        Column("score_threshold", "Threshold-weighted score", unit="points"),
        Column("exceedance_forecast", "Mean forecast chance", percent=True, digits=2),
        Column("exceedance", "Observed", percent=True, digits=2),
    )
    note = "Lower scores are better. The threshold-weighted score counts only errors above the limit."
    blocks: list[Block] = [_arm_table(standings, columns, ALL, "", note, by="brier")]
    months = standings.slices("month")
    seen = Line(
        "Observed",
        range(len(months)),
        100 * totals.pooled("exceedance")[standings.order[0], months],
        colour="ink",
        dashed=True,
        dots=True,
    )
    y = Axis("Rows over the limit (%)", include=[0])
    blocks += _family_chart(
        standings,
        "month",
        "Forecast and observed exceedance",
        y,
        100 * totals.pooled("exceedance_forecast"),
        seen,
    )
    blocks += _family_chart(
        standings, "lead", "Brier score by lead", Axis("Brier score"), totals.pooled("brier")
    )
    intro = (
        f"Readings passed the limit in {observed:.2%} of rows. The limit is the series' own, or else the "
        "95th percentile of its readings before the first origin."
    )
    return Section(title, blocks, intro)
