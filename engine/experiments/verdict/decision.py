"""Decide an experiment's verdict. It is the planned contrasts', unless a gate or tuning rule overrides it."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from gridbench.engine.contrasts.verdicts import overall_verdict
from gridbench.engine.experiments.outcome import TuningResult
from gridbench.engine.experiments.parts import AnalysisResult, GateResult
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.scoring.slices.built_in import RULES

Decision = tuple[str, str]  # a verdict, and why
_MAX_NOTES = 2  # in the reason; but a withheld verdict is always explained


def _rows_of(slice_name: str) -> str:
    """Describe a slice's rows, and what data it takes to have any."""
    needs = RULES[slice_name].needs if slice_name in RULES else None
    return f"rows of {slice_name}" + (f", a slice that needs {needs}" if needs else "")


def gates_decision(plan: Plan, gates: Sequence[GateResult]) -> Decision | None:
    """Return the verdict that a gate forces, or None if the gates let the contrasts decide."""
    invalidating = {gate.label for gate in plan.gates if gate.invalidates}
    for gate in gates:
        if gate.passed is False and gate.name in invalidating:
            return "invalid", f"The gate {gate.name} failed: {gate.detail}"
    for gate in gates:
        if gate.required and not gate.passed:
            what = "could not be run" if gate.passed is None else "failed"
            return "inconclusive", f"The required gate {gate.name} {what}: {gate.detail}"
    return None


def override_verdicts(contrasts: pl.DataFrame, decision: Decision | None) -> pl.DataFrame:
    """Replace each verdict with the gates', so that the figures stay but cannot be read as findings."""
    if decision is None:
        return contrasts
    replaced = pl.col("verdict").is_not_null() | (decision[0] == "invalid")  # even a withheld one is invalid
    return contrasts.with_columns(verdict=pl.when(replaced).then(pl.lit(decision[0])))


def decide(
    plan: Plan,
    headlines: pl.DataFrame,
    gates: Sequence[GateResult],
    findings: Sequence[AnalysisResult],
    tuning: Sequence[TuningResult],
) -> Decision:
    """Return the verdict and its reason. A contrast whose verdict is withheld counts as inconclusive."""
    if decision := gates_decision(plan, gates):
        return decision
    for rule in tuning:
        if not rule.within_limit:
            return "not supported", f"The tuning rule {rule.name} found no acceptable value. {rule.detail}"
    planned = headlines.filter(period=plan.settings.decide_on, role="planned")
    verdicts = [*planned["verdict"].fill_null("inconclusive"), *(f.verdict for f in findings if f.verdict)]
    if any(contrast.planned for contrast in plan.contrasts) and planned.is_empty():
        return "inconclusive", "The periods that were to be pooled could not all be run."
    if len(planned) == len(verdicts) > 0 and not planned["rows"].sum():
        slices = "; or ".join(
            _rows_of(slice_name) for slice_name in planned["slice"].unique(maintain_order=True)
        )
        return (
            "inconclusive",
            f"This data cannot test the hypothesis: the {plan.settings.decide_on} period has no {slices}.",
        )
    if verdicts:
        verdict = overall_verdict(verdicts)
        counts = ", ".join(f"{count} {word}" for word, count in Counter(verdicts).most_common())
        reason = f"Planned {'tests' if len(verdicts) > len(planned) else 'contrasts'}: {counts}."
        noted = planned.drop_nulls("note")
        withheld = noted.filter(pl.col("verdict").is_null())
        for row in withheld.to_dicts():
            reason += f" {row['contrast']} is undecided: {row['note'].removeprefix('no verdict: ')}."
        for row in noted.drop_nulls("verdict").head(max(_MAX_NOTES - len(withheld), 0)).to_dicts():
            reason += f" {row['contrast']}: {row['note']}."
    elif gates:
        verdict = overall_verdict(
            [{True: "supported", False: "not supported", None: "inconclusive"}[g.passed] for g in gates]
        )
        reason = f"{sum(gate.passed is True for gate in gates)} of {len(gates)} gates passed."
    else:
        verdict, reason = "inconclusive", "Its analyses describe, and give no verdict."
    if plan.settings.pilot and verdict == "supported":
        return "partly supported", f"{reason} A pilot can be no more than partly supported."
    return verdict, reason
