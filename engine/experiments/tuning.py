"""Tuning rules: choose a setting on the tuning period alone, optionally under a limit on harm."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.experiments.outcome import TuningResult
from gridbench.engine.experiments.parts import Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.experiments.setup.periods import TUNING
from gridbench.engine.experiments.setup.settings import ArmMetric, TuningRule


def tune(
    setup: ExperimentSetup, rules: Sequence[TuningRule]
) -> tuple[ExperimentSetup, tuple[TuningResult, ...]]:
    """Apply the rules in order, and return the setup with every chosen value in force."""
    results = []
    for number, rule in enumerate(rules, 1):
        result = choose(rule, *_measure(setup, rule, f"tuning[{number}]"))
        for arm in rule.arms:
            setup = setup.with_setting(arm, rule.setting, result.chosen)
        results.append(result)
    return setup, tuple(results)


def choose(rule: TuningRule, scores: Sequence[float], harms: Sequence[float] | None) -> TuningResult:
    """Pick the lowest score within the limit on harm, or else the least harm. Ties go to the first value."""
    allowed = np.ones(len(scores), bool)
    if rule.harm and harms:
        allowed = np.array(harms) <= rule.harm.limit
    best = int(np.argmin(np.where(allowed, scores, np.inf) if allowed.any() else np.array(harms)))
    goal = rule.minimise
    detail = f"{rule.setting} = {rule.values[best]} gives {goal.arm} its lowest {goal.metric} on {goal.slice}"
    if rule.harm and allowed.any():
        detail += (
            f", among the {allowed.sum()} of {len(allowed)} values that harm by at most {rule.harm.limit:g}"
        )
    elif rule.harm:
        detail = (
            f"Every value harms by over {rule.harm.limit:g}; {rule.setting} = {rule.values[best]} harms least"
        )
    table = pl.DataFrame(
        {
            "value": [str(value) for value in rule.values],
            "score": scores,
            "harm": pl.Series(harms or [None] * len(scores), dtype=pl.Float64),
            "allowed": allowed,
            "chosen": np.arange(len(scores)) == best,
        }
    )
    named = table.with_columns(
        value=pl.when("chosen").then(pl.format("{} (chosen)", "value")).otherwise("value")
    )
    plots = [
        Plot(
            f"{goal.arm} for each {rule.setting}",
            named,
            ("value",),
            "score",
            f"{goal.metric} on {goal.slice}",
        )
    ]
    if harm := rule.harm:
        axis, limit = f"Rise in {harm.metric} on {harm.slice}", ("Limit", harm.limit)
        plots.append(Plot(f"Harm to {harm.arm}", named, ("value",), "harm", axis, line=limit))
    return TuningResult(
        rule.label,
        rule.setting,
        rule.arms,
        rule.values[best],
        bool(allowed.any()),
        f"{detail}.",
        table,
        plots,
    )


def _measure(setup: ExperimentSetup, rule: TuningRule, key: str) -> tuple[list[float], list[float] | None]:
    """Return each candidate's score and harm. They are scored in one run, to share rows and stages."""
    harm = rule.harm
    candidates: dict[str, list[str]] = {measure.arm: [] for measure in (rule.minimise, harm) if measure}
    for arm, names in candidates.items():
        for value in rule.values:
            setup, name = setup.with_variant(arm, rule.setting, value)
            names.append(name)
    arms = [name for names in candidates.values() for name in names]
    totals = setup.score(TUNING, arms + ([harm.reference] if harm and harm.reference else [])).totals

    def figure(arm: str, measure: ArmMetric) -> float:
        found = pooled_metric(totals, arm, measure.metric, measure.slice)
        if found is None:
            raise InputError(
                f"{setup.source}: {key}: this data lacks rows of {measure.slice} in the tuning period "
                f"({setup.periods[TUNING]}); move the period, or choose another slice"
            )
        return found

    scores = [figure(name, rule.minimise) for name in candidates[rule.minimise.arm]]
    if harm is None:
        return scores, None
    base = figure(harm.reference or candidates[harm.arm][0], harm)
    return scores, [figure(name, harm) - base for name in candidates[harm.arm]]
