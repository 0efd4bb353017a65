"""The seven audit triggers: signs that a result needs a second look before anyone acts on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.contrasts.table import headline_table
from gridbench.engine.experiments.loading import same_plan
from gridbench.engine.experiments.outcome import AuditTrigger, Outcome
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.records import IntervalWidth, PastResult
from gridbench.engine.experiments.setup.periods import POOLED, SCORED
from gridbench.engine.scoring.totals import Totals

Row = Mapping[str, Any]
Checks = Iterator[str | None]  # for each thing looked at: what is wrong, or None
_MAX_SHOWN = 4
_ROUNDING = 1e-4  # per cent of a score: what float32 forecasts can differ by and still be the same


@dataclass(frozen=True)
class AuditInputs:
    """The result under audit, and the other experiments that it is compared with."""

    outcome: Outcome
    totals: Sequence[Totals]  # of the period, or the pooled periods, that decide
    past: Sequence[PastResult]
    dependencies: Mapping[str, Sequence[str]]  # by plan: the plans that it depends on

    def rows(self, **values: Any) -> Sequence[Row]:
        """Return the deciding period's contrasts that have these column values, and any rows."""
        outcome = self.outcome
        chosen = outcome.headlines.filter(
            pl.col("rows") > 0, period=outcome.plan.settings.decide_on, **values
        )
        return chosen.to_dicts()

    def measure(self, contrast: ContrastSettings, **changes: Any) -> Row:
        """Estimate a contrast with some settings changed, with a 95% interval."""
        variant = contrast.model_copy(update={"planned": False, "relative": False, **changes})
        return headline_table(self.totals, [variant]).row(0, named=True)


def audit(inputs: AuditInputs) -> tuple[AuditTrigger, ...]:
    """Run every trigger, in the order in which the manual numbers them."""
    triggers = []
    for number, (name, checks, idle) in enumerate(_TRIGGERS, 1):
        found = list(checks(inputs))
        wrong = [problem for problem in found if problem]
        more = f"; and {len(wrong) - _MAX_SHOWN} more" if len(wrong) > _MAX_SHOWN else ""
        detail = "; ".join(wrong[:_MAX_SHOWN]) + more if wrong else f"{len(found)} checked" if found else idle
        triggers.append(AuditTrigger(number, name, bool(wrong) if found else None, f"{detail}."))
    return tuple(triggers)


def interval_widths(plan: Plan, totals: Totals) -> tuple[IntervalWidth, ...]:
    """Return each contrast's width at 95%, so that the number of planned contrasts makes no difference."""
    table = headline_table(totals, [c.model_copy(update={"planned": False}) for c in plan.contrasts])
    return tuple(
        IntervalWidth(
            contrast=row["contrast"],
            question=(totals.row_set, row["metric"], row["slice"], *sorted([row["arm"], row["reference"]])),
            width=row["high"] - row["low"],
        )
        for row in table.drop_nulls("low").iter_rows(named=True)
    )


def _side(row: Row) -> int:
    """Return −1 or 1 if the interval that gives the verdict is wholly under or over zero, or else 0."""
    low, high = (row["percent_low"], row["percent_high"]) if row["relative"] else (row["low"], row["high"])
    return 0 if low is None else (low > 0) - (high < 0)


def _failed_controls(inputs: AuditInputs) -> Checks:
    for gate in inputs.outcome.gates:
        if gate.passed is not None:
            yield None if gate.passed else f"the gate {gate.name} failed"
    for row in inputs.rows(control="placebo"):
        yield f"the placebo {row['contrast']} gains ({row['difference']:+.3g})" if _side(row) < 0 else None
    for row in inputs.rows(control="gain"):
        shown = _side(row) < 0 and -row["percent" if row["relative"] else "difference"] >= row["min_gain"]
        yield None if shown else f"the control {row['contrast']} does not show its gain"


def _failed_predictions(inputs: AuditInputs) -> Checks:
    for prediction in inputs.outcome.predictions:
        if prediction.held is not None:
            problem = (
                f"{prediction.claim}: found {prediction.found_in_words}, but predicted {prediction.expected}"
            )
            yield None if prediction.held else problem


def _opposite_signs(inputs: AuditInputs) -> Checks:
    """Compare each score contrast with its MAE contrast. Two that are both within noise of zero agree."""
    for contrast in inputs.outcome.plan.contrasts if inputs.totals else ():
        if not (contrast.planned and contrast.metric.startswith("score")):
            continue
        score, error = inputs.measure(contrast), inputs.measure(contrast, metric="mae")
        if score["difference"] is not None and error["difference"] is not None:
            beyond_noise = score["low"] is None or _side(score) or _side(error)
            opposite = score["difference"] * error["difference"] < 0 and beyond_noise
            both = f"{score['difference']:+.3g} in score but {error['difference']:+.3g} in MAE"
            yield f"{contrast.label} is {both}" if opposite else None


def _one_series_matters(inputs: AuditInputs) -> Checks:
    for whole in inputs.rows(role="planned"):
        rest = inputs.outcome.leave_out.filter(contrast=whole["contrast"], role="series")
        if rest.is_empty():
            continue
        flipped = pl.col("difference") * whole["difference"] < 0
        changed = rest.filter(flipped | pl.col("verdict").ne_missing(whole["verdict"]))
        shown = [
            f"without {row['without']} it is {row['difference']:+.3g} ({row['verdict'] or 'undecided'})"
            for row in changed.head(2).iter_rows(named=True)
        ] + [f"and so on for {len(changed) - 2} more"] * (len(changed) > 2)
        whole_words = f"{whole['contrast']} is {whole['difference']:+.3g} ({whole['verdict'] or 'undecided'})"
        yield f"{whole_words}, but {', '.join(shown)}" if shown else None


def _impossible_gains(inputs: AuditInputs) -> Checks:
    plan = inputs.outcome.plan
    like = next((c for c in plan.contrasts if c.planned), ContrastSettings(arm="", reference=""))
    for outer, inners in plan.settings.contains.items() if inputs.totals else ():
        for inner in inners:
            row = inputs.measure(like, arm=inner, reference=outer)
            if row["low"] is not None:
                gain = f"{inner} beats {outer}, which contains it, by {-row['difference']:.3g}"
                yield gain if _side(row) < 0 else None
    for row in inputs.rows(control="no_effect"):
        if row["low"] is not None:
            # A lopsided interval can exclude zero with its estimate inside the half-width.
            half = (row["high"] - row["low"]) / 2
            moved = (abs(row["difference"]) > half or _side(row)) and abs(row["percent"] or 0) > _ROUNDING
            size = f"moves by {row['difference']:+.3g} (half-width {half:.3g})"
            yield f"{row['contrast']} should do nothing, but {size}" if moved else None


def _odd_widths(inputs: AuditInputs) -> Checks:
    outcome = inputs.outcome
    others = [
        (past.name, width) for past in inputs.past if past.name != outcome.name for width in past.widths
    ]
    for own in interval_widths(outcome.plan, outcome.results.totals) if outcome.results and others else ():
        for name, other in others:
            if other.question == own.question:
                odd = own.width > 2 * other.width or own.width < other.width / 2
                yield (
                    f"{own.contrast} is {own.width:.3g} wide here, and {other.width:.3g} in {name}"
                    if odd
                    else None
                )


def _unreplicated(inputs: AuditInputs) -> Checks:
    outcome = inputs.outcome
    replicates = outcome.headlines.filter(~pl.col("period").is_in([SCORED, POOLED]), pl.col("rows") > 0)
    for name, needed in inputs.dependencies.items():
        if name != outcome.name and any(same_plan(reference, outcome.name) for reference in needed):
            yield f"{name} depends on this result, which has no replicate" if replicates.is_empty() else None


_TRIGGERS = (
    ("A control, gate or placebo fails", _failed_controls, "The plan has none"),
    ("The result is outside its prediction", _failed_predictions, "No prediction could be checked"),
    ("Score and MAE differ in sign", _opposite_signs, "No planned contrast has both"),
    ("One series changes a sign or verdict", _one_series_matters, "No planned contrast has two series"),
    (
        "An arm or control does what it cannot",
        _impossible_gains,
        "No nested arm or no-effect control has an interval",
    ),
    (
        "An interval's width is unlike another's",
        _odd_widths,
        "No other experiment has such a contrast on these rows",
    ),
    ("Depended on, but not replicated", _unreplicated, "No other plan depends on this one"),
)
