"""`report.html` for an experiment: its verdict and audit, around the sections of its scored period."""

import json
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from gridbench.engine.core.wording import counted, sentence
from gridbench.engine.experiments.outcome import Outcome
from gridbench.engine.experiments.parts import AnalysisResult, Plot
from gridbench.engine.report.charts import Axis, Chart, Mark, Points, Rule
from gridbench.engine.report.page import Block, Facts, Page, Picker, Section, Text, label_sentences
from gridbench.engine.report.results import report_page
from gridbench.engine.report.sections.comparisons import (
    VERDICT_TONES,
    contrasts_section,
    estimate_columns,
    leave_out_blocks,
    with_shown_verdicts,
)
from gridbench.engine.report.sections.verdicts import Row, answer, grounds_of, opening
from gridbench.engine.report.tables import Column, Table, Tone

_TONES: dict[str, Tone] = {
    **dict.fromkeys(["passed", "quiet", "held"], "good"),
    **dict.fromkeys(["failed", "fired", "missed"], "bad"),
    **dict.fromkeys(["not run", "does not apply", "no figure"], "plain"),
}
_STATUS = Column("status", "Status", tones=_TONES)
_MOST_PLOTTED = 30  # rows of a plot
_MAX_ROWS = 5_000  # of a gate's or an analysis' table


def experiment_page(outcome: Outcome) -> Page:
    """Build an experiment's page. Call `.html()` on it for the text of report.html."""
    scored = report_page(outcome.results, commands=False) if outcome.results else Page("", "", [])
    sections = [section for section in scored.sections if section.title != "Contrasts"]
    finding, grounds = _finding(outcome)
    fired = [trigger.name[0].lower() + trigger.name[1:] for trigger in outcome.triggers if trigger.fired]
    detail = [sentence(outcome.reason)] if sentence(outcome.reason) not in finding else []
    grounds = {"Hypothesis": " ".join(outcome.plan.settings.hypothesis.split()), **grounds}
    if fired:
        detail.append(f"{counted(len(fired), 'audit trigger')} fired, so look again: {'; '.join(fired)}.")
    return replace(
        scored,
        title=outcome.plan.title,
        kind=f"Experiment · {outcome.study}",
        finding=finding,
        grounds=grounds,
        detail=" ".join(detail),
        verdict=(outcome.marked_verdict, VERDICT_TONES.get(outcome.verdict, "plain")),
        labels=label_sentences(outcome.labels),
        sections=[
            _verdicts(outcome),
            _question(outcome),
            *sections[:1],
            _contrasts(outcome),
            *(_analysis(finding) for finding in outcome.findings),
            _tuning(outcome),
            *sections[1:-1],
            _gates(outcome),
            _audit(outcome),
            _provenance(outcome, sections[-1:]),
        ],
    )


def _deciding(outcome: Outcome) -> Sequence[Row]:
    """Return the planned contrasts of the period that decides."""
    return outcome.headlines.filter(role="planned", period=outcome.plan.settings.decide_on).to_dicts()


def _finding(outcome: Outcome) -> tuple[str, dict[str, str]]:
    """Return the opening sentence and its grounds. Whatever overrides the contrasts comes first."""
    deciding, reason = _deciding(outcome), sentence(outcome.reason)
    if outcome.verdict == "invalid" or any(gate.required and not gate.passed for gate in outcome.gates):
        return reason, {}
    if not all(rule.within_limit for rule in outcome.tuning) and deciding:
        return reason, {}
    if deciding and (deciding[0]["verdict"] is None or not any(row["rows"] for row in deciding)):
        return reason, {}
    if deciding:
        return opening(deciding)
    if "planned" in outcome.headlines["role"]:  # but only in periods that do not decide
        return reason, {}
    return sentence(outcome.findings[0].summary if outcome.findings else outcome.reason), {}


def _verdicts(outcome: Outcome) -> Section:
    """Give every planned contrast in plain words, unless the finding has already given the only one."""
    rows = _deciding(outcome)
    blocks = [Facts(grounds_of(row), title=f"{row['contrast']}. {answer(row)}") for row in rows]
    return Section("Verdicts", blocks if len(rows) > 1 else [], "Each planned contrast, in plain words.")


def _in_brief(arm: object) -> str:
    """Describe an arm's table as its model, and then its other keys."""
    keys = dict(arm) if isinstance(arm, dict) else {"model": arm}
    model = keys.pop("model", "")
    settings = (
        f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}" for key, value in keys.items()
    )
    return ", ".join([model if isinstance(model, str) else type(model).__name__, *settings])


def _question(outcome: Outcome) -> Section:
    settings = outcome.plan.settings
    facts = {
        "Hypothesis": " ".join(settings.hypothesis.split()),
        "Take-home": " ".join((settings.take_home or "").split()),
        **{f"{period.name.capitalize()} period": period.span for period in outcome.periods},
        "Arms": "\n".join(f"{name}: {_in_brief(table)}" for name, table in settings.arms.items()),
        "Theme": settings.theme,
        "Production status": settings.status,
        "Caveats": "\n".join(f"• {sentence(caveat)}" for caveat in settings.caveats),
    }
    blocks: list[Block] = [Facts({name: text for name, text in facts.items() if text})]
    blocks += [Text(sentence(f"This data lacks {lack}"), "warn") for lack in outcome.lacks]
    if outcome.registration.changes:
        changes = ", ".join(outcome.registration.changes)
        blocks.append(Text(f"Changed since the plan was registered, and so post hoc: {changes}.", "warn"))
    return Section("Question", blocks)


def _contrasts(outcome: Outcome) -> Section:
    if not outcome.periods or outcome.headlines.is_empty():
        return Section("Contrasts", [])
    main = outcome.headlines
    periods = {period.name: period for period in outcome.periods}
    deciding = periods.get(outcome.plan.settings.decide_on, outcome.periods[0])
    section = contrasts_section(deciding.contrasts, main.filter(period=deciding.name))
    if not section.blocks:
        return section
    across: list[Block] = []
    if main["period"].n_unique() > 1:
        order = {name: number for number, name in enumerate(main["contrast"].unique(maintain_order=True))}
        rows = main.sort(pl.col("contrast").replace_strict(order), maintain_order=True)
        columns = [
            Column("contrast", "Contrast"),
            Column("period", "Period"),
            *estimate_columns(rows),
            Column("rows", "Rows"),
        ]
        across.append(Table(with_shown_verdicts(rows), columns, title="In each period", filters=["period"]))
    blocks = [*section.blocks[:-1], *across, *leave_out_blocks(outcome.leave_out), section.blocks[-1]]
    intro = section.intro + f" The {deciding.name} period decides." * (len(periods) > 1)
    return Section(section.title, blocks, intro)


def _plain_table(frame: pl.DataFrame, title: str) -> Table:
    """Show a gate's or an analysis' own table, whatever its columns."""
    tones = {**VERDICT_TONES, **_TONES}
    columns = [
        Column(
            name, name.replace("_", " ").capitalize(), tones=tones if name in ("verdict", "status") else {}
        )
        for name in frame.columns
    ]
    note = f"The first {_MAX_ROWS:,} of {len(frame):,} rows." * (len(frame) > _MAX_ROWS)
    return Table(frame.head(_MAX_ROWS), columns, title=title, note=note, page_size=12)


def _charts(plots: Sequence[Plot]) -> list[Block]:
    """Draw each plot that has a figure, with its rows from the top down."""
    charts: list[Block] = []
    for plot in plots:
        if (known := plot.table.drop_nulls(plot.value)).is_empty():
            continue
        rows = known.head(_MOST_PLOTTED)
        names = rows.select(pl.concat_str(plot.names, separator=", ")).to_series().to_list()
        low, high = (rows[name] for name in plot.interval) if plot.interval else (None, None)
        marks: list[Mark] = [Points("", rows[plot.value], range(len(rows)), colour=0, x_low=low, x_high=high)]
        marks += [Rule(plot.line[0], x=plot.line[1])] if plot.line else []
        note = f"The first {len(rows)} of {len(known):,} rows." * (len(rows) < len(known))
        y, height = Axis("", categories=names), 70 + 24 * len(rows)
        charts.append(Chart(plot.title, Axis(plot.axis), y, marks, note=note, half=True, height=height))
    return charts


def _analysis(finding: AnalysisResult) -> Section:
    blocks: list[Block] = [Text(sentence(finding.summary))]
    if finding.verdict:
        blocks.append(Text(f"Verdict: {finding.verdict}.", VERDICT_TONES.get(finding.verdict, "plain")))
    blocks += _charts(finding.plots)
    blocks += [_plain_table(frame, title) for title, frame in finding.tables.items()]
    return Section(finding.name, blocks)


def _tuning(outcome: Outcome) -> Section:
    blocks: list[Block] = []
    for rule in outcome.tuning:
        blocks.append(Text(sentence(rule.detail), None if rule.within_limit else "warn"))
        blocks += _charts(rule.plots)
        blocks.append(_plain_table(rule.table, f"{rule.name}, for {', '.join(rule.arms)}"))
    return Section("Tuning", blocks, "Each setting was chosen on the tuning period alone.")


def _gates(outcome: Outcome) -> Section:
    if not outcome.gates:
        return Section("Gates", [Text("This plan has no gates.")])
    rows = [(gate.name, gate.status, gate.required, sentence(gate.detail)) for gate in outcome.gates]
    frame = pl.DataFrame(rows, ["Gate", "status", "Required", "What it found"], orient="row")
    blocks: list[Block] = [Table(frame, ["Gate", _STATUS, "Required", "What it found"])]
    figures = {gate.name: [_plain_table(gate.table, "")] for gate in outcome.gates if len(gate.table)}
    if figures:
        blocks.append(Picker("Figures of", figures))
    return Section(
        "Gates", blocks, "Checks of the method. The verdict stands only if the required ones pass."
    )


def _audit(outcome: Outcome) -> Section:
    blocks: list[Block] = []
    if outcome.triggers:
        rows = [(t.number, t.name, t.status, sentence(t.detail)) for t in outcome.triggers]
        frame = pl.DataFrame(rows, ["#", "Trigger", "status", "What it found"], orient="row")
        blocks.append(Table(frame, ["#", "Trigger", _STATUS, "What it found"]))
    if outcome.predictions:
        status = {True: "held", False: "missed", None: "no figure"}
        claims = [(p.claim, p.expected, p.found_in_words, status[p.held]) for p in outcome.predictions]
        frame = pl.DataFrame(claims, ["Claim", "Expected", "Found", "status"], orient="row")
        title = "Predictions" + " (post hoc)" * ("predictions" in outcome.registration.changes)
        blocks.append(Table(frame, ["Claim", "Expected", "Found", _STATUS], title=title))
    return Section("Audit triggers", blocks, "A trigger that fires is a reason to look again, not a verdict.")


def _provenance(outcome: Outcome, run_sections: list[Section]) -> Section:
    registration = outcome.registration
    facts = {
        "Plan": outcome.name,
        "Hash as run": registration.hash,
        "Hash as registered": registration.registered_hash or "not registered",
        "Registered at": registration.registered_at or "",
        "Builds on": ", ".join(outcome.plan.settings.depends_on),
    }
    plan = Facts({name: text for name, text in facts.items() if text})
    if not run_sections:
        return Section("Provenance", [plan])
    return replace(run_sections[0], blocks=[plan, *run_sections[0].blocks])
