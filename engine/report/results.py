"""`report.html`: the page that a scoring run writes."""

from dataclasses import replace

from gridbench.engine.contrasts.verdicts import overall_verdict
from gridbench.engine.core.output import Folder
from gridbench.engine.core.wording import counted, figure, show_day, show_length
from gridbench.engine.report.commands import explain_command
from gridbench.engine.report.page import Page, Section, label_sentences, warnings_section
from gridbench.engine.report.sections import decisions, scores
from gridbench.engine.report.sections.comparisons import (
    VERDICT_TONES,
    WITHHELD,
    contrasts_section,
    headlines,
    leave_out_blocks,
)
from gridbench.engine.report.sections.fans import fans_section
from gridbench.engine.report.sections.finding import best_set_sentences
from gridbench.engine.report.sections.learned import learned_section
from gridbench.engine.report.sections.provenance import provenance_section, rows_section, weather_sentence
from gridbench.engine.report.sections.standings import Standings
from gridbench.engine.report.sections.verdicts import opening
from gridbench.engine.report.sections.where import days_section, series_section, where_to_look
from gridbench.engine.scoring.results import Results

_MOST_NOTES = 3  # on the ranking, under the finding; the leaderboard has them all


def render_report(results: Results, study: Folder | None = None) -> str:
    return report_page(results, study).html()


def report_page(results: Results, study: Folder | None = None, *, commands: bool = True) -> Page:
    """Return the report as a `Page`, whose sections can be changed before `html()` is called.

    With `commands`, each series and day offers its `explain` command, which names the folder `study`.
    """
    standings, totals, span = Standings(results), results.totals, results.totals.span
    finding, grounds, detail, verdict = _finding(standings)
    detail = " ".join(filter(None, [detail, weather_sentence(results)]))
    if results.warnings:
        detail += f" This run has {counted(len(results.warnings), 'warning')}, listed below."
    arms = [*dict.fromkeys([standings.ranking.arms[0], results.reference, *standings.ranking.arms])][:2]
    command = explain_command(study, arms, results.labels) if commands else None
    return Page(
        results.name,
        finding,
        [
            scores.leaderboard_section(standings),
            warnings_section(results.warnings),
            series_section(standings, command, names_study=study is not None),
            days_section(standings, command),
            fans_section(standings),
            _contrasts(results),
            decisions.flexibility_section(standings),
            decisions.overloads_section(standings),
            decisions.peaks_section(standings),
            scores.slices_section(standings),
            scores.calibration_section(standings),
            scores.exceedance_section(standings),
            decisions.coherence_section(standings),
            learned_section(results),
            rows_section(results.rows),
            provenance_section(results.run),
        ],
        grounds=grounds | where_to_look(standings),
        kind="Forecast scores",
        detail=detail.strip(),
        verdict=(verdict, VERDICT_TONES[verdict]) if verdict else None,
        labels=label_sentences(results.labels),
        figures=[
            (f"{len(totals.arms):,}", "arm" if len(totals.arms) == 1 else "arms"),
            (f"{len(totals.series):,}", "series"),
            (f"{totals.rows[:, 0].sum():,}", "rows scored"),
            (f"{show_day(span.first_origin)} to {show_day(span.last_origin)}", "origins"),
            (show_length(span.horizon), "longest lead"),
        ],
    )


def _contrasts(results: Results) -> Section:
    section = contrasts_section(results.contrasts, headlines(results.contrasts))
    if not section.blocks or "planned" not in results.contrasts["role"]:
        return section
    return replace(section, blocks=[*section.blocks, *leave_out_blocks(results.leave_out)])


def _finding(standings: Standings) -> tuple[str, dict[str, str], str, str | None]:
    """Return the opening sentence, its grounds, what follows, and a verdict. Planned contrasts lead."""
    ranking, count = standings.ranking, len(standings.totals.arms)
    best = ranking.arms[0]
    value = figure(standings.overall(ranking.metric)[standings.order[0]])
    metric = "MAE" if ranking.column == "mae" else standings.metric_name.lower()
    if not ranking.ranked:
        leader = "No arm can be ranked."
    elif len(ranking.ranked) == 1:
        leader = (
            f"{best} scores {value} points." if metric == "score" else f"{best} has an MAE of {value} points."
        )
    else:
        ranked = f"{len(ranking.ranked)} {'ranked ' * bool(ranking.unranked)}arms"
        leader = f"{best} has the lowest {metric} of the {ranked}, {value} points."
    if count == 1:
        return leader, {}, "No other arm was scored, so there is no contrast.", None
    best_set, contest = best_set_sentences(standings.results)
    rows = headlines(standings.results.contrasts).to_dicts()
    planned = [row for row in rows if row["role"] == "planned"]
    if planned:
        verdicts = [row["verdict"] or "inconclusive" for row in planned]
        verdict = overall_verdict(verdicts) if any(row["verdict"] for row in planned) else WITHHELD
        return *opening(planned), best_set or leader, verdict
    detail = [contest, leader if best_set else "", *ranking.notes[:_MOST_NOTES]]
    return best_set or leader, {}, " ".join(filter(None, detail)), None
